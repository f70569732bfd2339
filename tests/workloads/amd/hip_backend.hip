// The HIP backend of ../transparency/program.c.
#include <hip/hip_runtime.h>

#include "../transparency/backend.h"
#include "check.h"

__global__ void bump_10us() {}

void backend_open(void) { OK(hipSetDevice(0)); }

void backend_launch(int count) {
    for (int i = 0; i < count; i++) bump_10us<<<1, 1>>>();
    OK(hipGetLastError());
}

void backend_wait(void) { OK(hipDeviceSynchronize()); }

void backend_close(void) {}
