/* program BACKEND_LIBRARY STEP...: runs the steps in order, and prints what a profiler must not change.
 * Its output is buffered, so it is lost if an exit handler crashes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend.h"

enum { BATCH_SIZE = 10, THREAD_COUNT = 3, MAX_DESCRIPTOR = 1024, MAX_POLL_COUNT = 20000 };

static __typeof__(backend_open) *open_backend;
static __typeof__(backend_launch) *launch_kernels;
static __typeof__(backend_wait) *wait_for_kernels;
static __typeof__(backend_close) *close_backend;

static void launch_batch(void) { launch_kernels(BATCH_SIZE); }

/* Long enough for a profiler's thread to poll several times. */
static void sleep_briefly(void) { usleep(150000); }

static void *launch_from_thread(void *unused) {
    for (int i = 0; i < 3; i++) {
        launch_batch();
        wait_for_kernels();
    }
    launch_batch();
    return unused;
}

static void launch_from_threads(void) {
    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) pthread_create(&threads[i], NULL, launch_from_thread, NULL);
    for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], NULL);
}

/* It never waits through the API. The test creates the file once the capture has the kernels, or beforehand. */
static void launch_and_linger(void) {
    launch_batch();
    for (int poll = 0; poll < MAX_POLL_COUNT && access("may_exit", F_OK) != 0; poll++) usleep(5000);
    puts("exit handler");
}

static void register_launching_handler(void) { atexit(launch_and_linger); }

static void print_descriptors(void) {
    printf("descriptors:");
    for (int descriptor = 0; descriptor < MAX_DESCRIPTOR; descriptor++)
        if (fcntl(descriptor, F_GETFD) != -1) printf(" %d", descriptor);
    putchar('\n');
}

static void print_signal_state(void) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0) continue;
        if (sigismember(&mask, number)) printf("signal %d is blocked\n", number);
        if (action.sa_handler == SIG_IGN) printf("signal %d is ignored\n", number);
        else if (action.sa_handler != SIG_DFL) printf("signal %d is handled\n", number);
    }
}

static void register_signal_state_handler(void) { atexit(print_signal_state); }

/* Like CLONE_NEWUSER it needs a process with one thread, but no privilege. */
static void try_unshare(void) { printf("unshare: %d\n", unshare(CLONE_THREAD)); }

static void exit_main_thread(void) { pthread_exit(NULL); }

static void fork_and_wait(void) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) exit(0);
    int status = 0;
    waitpid(child, &status, 0);
    printf("child: %d\n", status);
}

static int racy_count;

static void *increment_racy_count(void *unused) {
    racy_count++;
    return unused;
}

/* A fault of the program's own, which ThreadSanitizer must still report. */
static void cause_data_race(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, increment_racy_count, NULL);
    sleep_briefly();
    increment_racy_count(NULL);
    pthread_join(thread, NULL);
}

static int signal_count;

static void count_signal(int number) {
    (void)number;
    __atomic_add_fetch(&signal_count, 1, __ATOMIC_RELAXED);
}

/* Real-time signals are queued, so a second delivery cannot merge with the first. */
static void send_and_count_signal(pid_t target) {
    __atomic_store_n(&signal_count, 0, __ATOMIC_RELAXED);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL);
    /* From another process: a profiler does not return to the program what the program sent it. */
    pid_t sender = fork();
    if (sender == 0) {
        setpgid(0, 0);
        kill(target, SIGRTMIN);
        _exit(0);
    }
    waitpid(sender, NULL, 0);
    while (__atomic_load_n(&signal_count, __ATOMIC_RELAXED) == 0) usleep(1000);
    sleep_briefly();
    printf("signals received: %d\n", __atomic_load_n(&signal_count, __ATOMIC_RELAXED));
}

/* The test gives each run a process group of its own, led by the profiler if there is one. */
static void signal_group(void) { send_and_count_signal(-getpgrp()); }

static void signal_leader(void) { send_and_count_signal(getpgrp()); }

static void terminate_group(void) {
    fflush(stdout);
    kill(0, SIGTERM);
    pause();
}

static void exit_with_7(void) { exit(7); }

int main(int argc, char **argv) {
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library) {
        fprintf(stderr, "cannot load the backend: %s\n", dlerror());
        return 2;
    }
    *(void **)&open_backend = dlsym(library, "backend_open");
    *(void **)&launch_kernels = dlsym(library, "backend_launch");
    *(void **)&wait_for_kernels = dlsym(library, "backend_wait");
    *(void **)&close_backend = dlsym(library, "backend_close");
    const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {
        {"open", open_backend},
        {"launch", launch_batch},
        {"wait", wait_for_kernels},
        {"close", close_backend},
        {"sleep", sleep_briefly},
        {"threads", launch_from_threads},
        {"launch-at-exit", register_launching_handler},
        {"descriptors", print_descriptors},
        {"signal-state", print_signal_state},
        {"signal-state-at-exit", register_signal_state_handler},
        {"unshare", try_unshare},
        {"pthread_exit", exit_main_thread},
        {"fork", fork_and_wait},
        {"race", cause_data_race},
        {"signal-group", signal_group},
        {"signal-leader", signal_leader},
        {"terminate-group", terminate_group},
        {"exit-7", exit_with_7},
    };
    const size_t step_count = sizeof steps / sizeof *steps;

    for (char **name = argv + 2; *name; name++) {
        size_t index = 0;
        while (index < step_count && strcmp(steps[index].name, *name) != 0) index++;
        if (index == step_count) {
            fprintf(stderr, "unknown step %s\n", *name);
            return 2;
        }
        printf("step %s\n", *name);
        steps[index].run();
    }
    return 0;
}
