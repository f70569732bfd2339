// Preloaded, it keeps the HIP plugin from measuring the layout of a release that it does not know.
#include <stddef.h>

void *_Unwind_FindEnclosingFunction(void *address) {
    (void)address;
    return NULL;
}
