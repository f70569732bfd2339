// What the AMD workloads share: checks that end the program, and the timing loop of the benchmarks.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void fail_if(long status, int line, const char *what) {
    if (!status) return;
    printf("FAIL line %d: %s: status %#lx\n", line, what, (unsigned long)status);
    exit(1);
}
#define OK(call) fail_if((long)(call), __LINE__, #call)
#define EXPECT(condition) fail_if(!(condition), __LINE__, #condition)

enum { BATCH = 1000 };

static inline double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static inline int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline long peak_kib(void) {
    long kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) return 0;
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kib);
    fclose(status);
    return kib;
}

// Runs `batch`, which does BATCH steps, until `steps` are done. The median batch is steadier than the mean.
static inline void bench(int steps, void (*batch)(void)) {
    int count = (steps + BATCH - 1) / BATCH;
    double *ns = (double *)calloc(count, sizeof *ns);
    if (!ns) abort();
    for (int i = 0; i < count; i++) {
        double begin = now_ns();
        batch();
        ns[i] = (now_ns() - begin) / BATCH;
    }
    qsort(ns, count, sizeof *ns, by_value);
    printf("{\"ns\": %.1f, \"peak_kib\": %ld}\n", ns[count / 2], peak_kib());
    free(ns);
}
