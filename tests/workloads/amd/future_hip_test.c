// Four calls to future_hip.cpp, of which the third fails.
#include "check.h"

int hipGetDeviceCount(int *count);
int hipDeviceGet(int *device, int index);
int hipMalloc(void **pointer, size_t bytes);
int hipMemcpyOfTheFuture(void);
int hipGetLastError(void);

int main(void) {
    int number;
    void *memory;
    OK(hipGetDeviceCount(&number));
    OK(hipGetLastError());
    OK(hipMalloc(&memory, 4096));
    EXPECT(hipDeviceGet(&number, 7) == 101);
    OK(hipMemcpyOfTheFuture());
}
