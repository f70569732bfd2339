/* cl_family CHILDREN THREADS CALLS: while THREADS short threads come and go, it forks CHILDREN
 * children. Each thread and each child makes CALLS clGetPlatformInfo calls; a child then closes every
 * descriptor, makes as many again, and execs `cl_family 0 1 CALLS`. */
#include "cl_common.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static cl_platform_id platform;
static long calls, threads;

static void *ask(void *unused) {
    size_t size;
    for (long i = 0; i < calls; i++) must(clGetPlatformInfo(platform, CL_PLATFORM_NAME, 0, NULL, &size), "ask");
    return unused;
}

static void *churn(void *unused) {
    for (long i = 0; i < threads; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, ask, NULL) || pthread_join(thread, NULL)) exit(2);
    }
    return unused;
}

int main(int argc, char **argv) {
    long children = arg_long(argc, argv, 1, 2, 0);
    threads = arg_long(argc, argv, 2, 2, 0);
    calls = arg_long(argc, argv, 3, 10, 1);
    must(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
    pthread_t churner;
    if (pthread_create(&churner, NULL, churn, NULL)) return 2;
    for (long i = 0; i < children; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            ask(NULL);
            for (int fd = 3; fd < 1024; fd++) close(fd);
            ask(NULL);
            execl("/proc/self/exe", argv[0], "0", "1", argv[3], (char *)NULL);
            _exit(2);
        }
        if (child < 0 || waitpid(child, &status, 0) != child || status) return 1;
    }
    return pthread_join(churner, NULL);
}
