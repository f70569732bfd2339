// Ranges and a mark around launches, the first from before HIP starts. One launch is made while paused.
#include <pthread.h>
#include <stdint.h>

#include "check.h"

void launch_one(void);
int hipDeviceSynchronize(void);
void roctxMarkA(const char *message);
int roctxRangePushA(const char *message);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *message);
void roctxRangeStop(uint64_t id);
// Only rocprofiler-sdk's roctx has these two.
int roctxProfilerPause(uint64_t thread) __attribute__((weak));
int roctxProfilerResume(uint64_t thread) __attribute__((weak));

static void *stop(void *id) {
    roctxRangeStop(*(const uint64_t *)id);
    return NULL;
}

int main(void) {
    EXPECT(roctxRangePushA("outer") == 0);
    launch_one();
    EXPECT(roctxRangePushA("inner") == 1);
    launch_one();
    EXPECT(roctxRangePop() == 1);
    EXPECT(roctxRangePop() == 0);
    EXPECT(roctxRangePop() < 0);
    roctxMarkA("halfway");

    pthread_t other;
    uint64_t id = roctxRangeStartA("across threads");
    OK(pthread_create(&other, NULL, stop, &id));
    OK(pthread_join(other, NULL));

    if (roctxProfilerPause) OK(roctxProfilerPause(0));
    launch_one();
    roctxMarkA("paused");
    if (roctxProfilerResume) OK(roctxProfilerResume(0));
    launch_one();
    OK(hipDeviceSynchronize());
}
