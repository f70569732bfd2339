// roctx_late N LIBRARY: N ranges while no roctx library is loaded, then nested ranges once LIBRARY is.
#include <dlfcn.h>

#include "check.h"

// The preloaded plugin defines them.
int roctxRangePushA(const char *message) __attribute__((weak));
int roctxRangePop(void) __attribute__((weak));

int main(int argc, char **argv) {
    EXPECT(argc == 3 && roctxRangePushA && roctxRangePop);
    for (int i = 0; i < atoi(argv[1]); i++) {
        roctxRangePushA("early");
        roctxRangePop();
    }
    EXPECT(dlopen(argv[2], RTLD_NOW | RTLD_LOCAL));
    EXPECT(roctxRangePushA("outer") == 0);
    // Only the library counts the levels.
    EXPECT(roctxRangePushA("inner") == 1);
    EXPECT(roctxRangePop() == 1);
    EXPECT(roctxRangePop() == 0);
}
