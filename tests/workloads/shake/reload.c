/* reload TIMES LIBRARY ARGUMENT...: opens the library, runs its `main` and closes it, TIMES times. That
 * also closes the runtime, which only the library links. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    for (int left = argc > 2 ? atoi(argv[1]) : 0; left > 0; left--) {
        void *library = dlopen(argv[2], RTLD_NOW);
        if (!library) return puts(dlerror()), 2;
        int status = ((int (*)(int, char **))dlsym(library, "main"))(argc - 2, argv + 2);
        if (dlclose(library) || status) return 1;
        usleep(40000); /* a thread that was left behind runs now */
    }
    return 0;
}
