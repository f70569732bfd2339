// One transform with rocFFT, which compiles its kernels as it runs. Its headers are not needed for so little.
#include <stddef.h>

#include "check.h"

int hipMalloc(void **memory, size_t bytes);
int hipDeviceSynchronize(void);
int rocfft_setup(void);
int rocfft_plan_create(void **plan, int placement, int transform, int precision, size_t dimensions,
                       const size_t *lengths, size_t count, void *description);
int rocfft_execute(void *plan, void **input, void **output, void *info);

int main(void) {
    enum { IN_PLACE = 0, COMPLEX_FORWARD = 0, SINGLE = 0 };
    const size_t length = 64;
    void *plan, *data;
    OK(rocfft_setup());
    OK(hipMalloc(&data, length * 2 * sizeof(float)));
    OK(rocfft_plan_create(&plan, IN_PLACE, COMPLEX_FORWARD, SINGLE, 1, &length, 1, NULL));
    OK(rocfft_execute(plan, &data, NULL, NULL));
    OK(hipDeviceSynchronize());
}
