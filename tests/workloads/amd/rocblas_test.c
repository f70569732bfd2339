// Vector and matrix products with rocBLAS, which searches its modules for each kernel. No headers are needed for so little.
#include <stddef.h>

#include "check.h"

int hipMalloc(void **memory, size_t bytes);
int hipDeviceSynchronize(void);
int rocblas_create_handle(void **handle);
int rocblas_destroy_handle(void *handle);
int rocblas_saxpy(void *handle, int n, const float *alpha, const void *x, int x_stride, void *y, int y_stride);
int rocblas_sgemm(void *handle, int a_operation, int b_operation, int m, int n, int k, const float *alpha, const void *a,
                  int a_stride, const void *b, int b_stride, const float *beta, void *c, int c_stride);

int main(void) {
    enum { NO_TRANSPOSE = 111, SIZE = 256 };
    const float one = 1;
    void *handle, *matrices[3];
    OK(rocblas_create_handle(&handle));
    for (int i = 0; i < 3; i++) OK(hipMalloc(&matrices[i], SIZE * SIZE * sizeof(float)));
    for (int i = 0; i < 10; i++) {
        OK(rocblas_saxpy(handle, SIZE, &one, matrices[0], 1, matrices[1], 1));
        OK(rocblas_sgemm(handle, NO_TRANSPOSE, NO_TRANSPOSE, SIZE, SIZE, SIZE, &one, matrices[0], SIZE, matrices[1], SIZE, &one,
                         matrices[2], SIZE));
    }
    OK(hipDeviceSynchronize());
    OK(rocblas_destroy_handle(handle));
}
