/* cl_shake MODE [N] [HIP_LIBRARY]: what real programs do that a tracer does not expect. See `main`. */
#include "cl_common.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 64, NOBODY = 65534 };

static Env env;
static long n;
static atomic_int stop;

static void ask(long times) {
    size_t size;
    while (times--) must(clGetDeviceInfo(env.device, CL_DEVICE_VENDOR, 0, NULL, &size), "ask");
}

static void wait_for(pid_t child) {
    int status;
    must(child < 0 || waitpid(child, &status, 0) != child || status, "a child");
}

static void ask_in_child(long times) {
    pid_t child = fork();
    if (child == 0) {
        alarm(100);
        ask(times);
        /* A failure takes the lock under which its status gets a name. */
        _exit(clFlush(NULL) == CL_SUCCESS);
    }
    wait_for(child);
}

/* Launches on a queue and a kernel of its own. The shared counts of calls mean nothing after this. */
static void *launch(void *count) {
    cl_command_queue q = make_queue(&env, 0);
    Counter c = make_counter(&env);
    for (long i = 0; i < (long)count; i++) bump(q, &c, NULL);
    must(read_counter(q, &c) != (long)count, "the count");
    free_counter(&c);
    MUST(clReleaseCommandQueue, q);
    return NULL;
}

static void *keep_busy(void *unused) {
    while (!stop) launch((void *)3);
    return unused;
}

static void in_threads(int count, void *(*work)(void *), void (*meanwhile)(void)) {
    pthread_t threads[THREADS];
    for (int i = 0; i < count; i++) must(pthread_create(&threads[i], NULL, work, (void *)n), "a thread");
    if (meanwhile) meanwhile();
    stop = 1;
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void fork_children(void) {
    for (long i = 0; i < n; i++) ask_in_child(10);
}

static void lower(int resource, rlim_t value) { must(setrlimit(resource, &(struct rlimit){value, value}), "a limit"); }

static long address_space(void) {
    long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    must(!sizes || fscanf(sizes, "%ld", &pages) != 1, "reading the size");
    if (sizes) fclose(sizes);
    return pages * getpagesize();
}

/* With everything warmed up it does itself `harm`, then launches 100 kernels and makes N calls, and N in a child. */
static void go_on_after(const char *harm) {
    cl_command_queue q = make_queue(&env, 0);
    Counter c = make_counter(&env);
    bump(q, &c, NULL);
    MUST(clFinish, q);
    if (!strcmp(harm, "close")) close_range(0, ~0u, 0);
    else if (!strcmp(harm, "clearenv")) clearenv();
    else if (!strcmp(harm, "setuid")) must(setuid(NOBODY), harm);
    else if (!strcmp(harm, "chroot")) must(chroot("."), harm);
    else if (!strcmp(harm, "unlink")) must(system("rm spool/*"), harm);
    else if (!strcmp(harm, "descriptors")) lower(RLIMIT_NOFILE, 0);
    else if (!strcmp(harm, "file-size")) lower(RLIMIT_FSIZE, 0);
    else if (!strcmp(harm, "addresses")) lower(RLIMIT_AS, address_space() + (1 << 20));
    else must(1, "finding the mode");
    for (int i = 0; i < 100; i++) bump(q, &c, NULL);
    must(read_counter(q, &c) != 101, "the count");
    ask(n);
    ask_in_child(n);
    _exit(0);
}

static void *hip;

static void *hip_function(const char *name) {
    void *function = dlsym(hip, name);
    must(!function, name);
    return function;
}

static void run_hip(void) { must(((int (*)(void))hip_function("run_all"))(), "HIP"); }

/* After each wait, prints how many kernels have ended. */
static void go_on_for_ever(void) {
    cl_command_queue q = hip ? NULL : make_queue(&env, 0);
    Counter c = {0};
    if (!hip) c = make_counter(&env);
    void *graph = hip ? ((void *(*)(int))hip_function("capture_graph"))(n) : NULL;
    for (long ended = n;; ended += n) {
        if (hip) {
            ((void (*)(void *, int))hip_function("replay_graph"))(graph, 1);
        } else {
            for (long i = 0; i < n; i++) bump(q, &c, NULL);
            MUST(clFinish, q);
            ask(1000);
        }
        dprintf(1, "%ld\n", ended);
    }
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    const char *mode = argv[1];
    n = arg_long(argc, argv, 2, 1, 0);
    if (argc > 3) must(!(hip = dlopen(argv[3], RTLD_NOW)), "loading HIP");
    if (!strcmp(mode, "clearenv-first")) clearenv();
    if (!hip || !strcmp(mode, "with-hip")) open_device(&env);

    if (!strcmp(mode, "threads")) in_threads(THREADS, launch, NULL);
    else if (!strcmp(mode, "children")) fork_children();
    else if (!strcmp(mode, "busy-forks")) in_threads(3, keep_busy, fork_children);
    else if (!strcmp(mode, "with-hip")) in_threads(2, launch, run_hip);
    else if (!strcmp(mode, "for-ever")) go_on_for_ever();
    else if (!strcmp(mode, "idle") || !strcmp(mode, "clearenv-first")) sleep(n);
    else go_on_after(mode);
    return 0;
}
