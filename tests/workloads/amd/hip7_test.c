// hip7_test work                  HIP 7's launches, copies and fills, and copies described by a structure, on one stream
// hip7_test probes CODE_OBJECT    calls whose error status is an answer, then a launch and calls that really fail
#include <hip/hip_runtime_api.h>
#include <string.h>

#include "check.h"

enum { MIB = 1 << 20, PITCH = 1024 };

// hip_test.hip's kernel `empty`.
extern char empty_kernel[] __asm__("_Z5emptyv");

static void launch(hipStream_t stream) {
    hipLaunchConfig_t config = {.gridDim = {1, 1, 1}, .blockDim = {64, 1, 1}, .stream = stream};
    OK(hipLaunchKernelExC(&config, empty_kernel, NULL));
    hipFunction_t function;
    OK(hipGetFuncBySymbol(&function, empty_kernel));
    HIP_LAUNCH_CONFIG driver_config = {2, 1, 1, 64, 1, 1, 0, stream, NULL, 0};
    OK(hipDrvLaunchKernelEx(&driver_config, function, NULL, NULL));
}

static void copy_pair(char *targets[2], char *sources[2], size_t first_size, size_t second_size, hipStream_t stream) {
    size_t sizes[] = {first_size, second_size}, failed_index;
    OK(hipMemcpyBatchAsync((void **)targets, (void **)sources, sizes, 2, NULL, NULL, 0, &failed_index, stream));
}

static void transfer(hipStream_t stream) {
    char *a, *b, *host;
    OK(hipMalloc((void **)&a, 4 * MIB));
    OK(hipMalloc((void **)&b, 4 * MIB));
    OK(hipHostMalloc((void **)&host, 4 * MIB, 0));
    OK(hipMemsetD2D32Async(a, PITCH, 7, 256, 3, stream));

    copy_pair((char *[]){b, b + MIB}, (char *[]){a, a + MIB}, 1024, 4096, stream);
    copy_pair((char *[]){a, a + MIB}, (char *[]){host, host + MIB}, MIB, 2 * MIB, stream);
    copy_pair((char *[]){a, b}, (char *[]){host, a}, MIB, 2048, stream);

    hipMemcpy3DParms cube = {.srcPtr = {a, PITCH, PITCH, 8}, .dstPtr = {b, PITCH, PITCH, 8}, .extent = {64, 4, 2},
                             .kind = hipMemcpyDeviceToDevice};
    OK(hipMemcpy3DAsync(&cube, stream));
    hipMemcpy3DPeerParms peer = {.srcPtr = cube.srcPtr, .dstPtr = cube.dstPtr, .extent = {64, 4, 3}};
    OK(hipMemcpy3DPeerAsync(&peer, stream));
    hip_Memcpy2D plane = {.srcMemoryType = hipMemoryTypeDevice, .srcDevice = a, .srcPitch = PITCH,
                          .dstMemoryType = hipMemoryTypeDevice, .dstDevice = b, .dstPitch = PITCH,
                          .WidthInBytes = 128, .Height = 5};
    OK(hipMemcpyParam2DAsync(&plane, stream));

    hipMemcpy3DBatchOp operations[2] = {0};
    for (int i = 0; i < 2; i++) {
        operations[i].src = (hipMemcpy3DOperand){hipMemcpyOperandTypePointer, {{.ptr = a + i * MIB}}};
        operations[i].dst = (hipMemcpy3DOperand){hipMemcpyOperandTypePointer, {{.ptr = b + i * MIB}}};
        operations[i].extent = (hipExtent){32, 2, 1 + i};
    }
    size_t failed_index;
    OK(hipMemcpy3DBatchAsync(2, operations, &failed_index, 0, stream));
}

static void pass_null_arguments(hipStream_t stream) {
    EXPECT(hipMemcpy3DAsync(NULL, stream) != hipSuccess);
    EXPECT(hipMemcpyBatchAsync(NULL, NULL, NULL, SIZE_MAX, NULL, NULL, 0, NULL, stream) != hipSuccess);
}

static void probe(const char *code_object) {
    hipModule_t module;
    hipFunction_t function;
    void *base;
    size_t size;
    OK(hipModuleLoad(&module, code_object));
    EXPECT(hipModuleGetFunction(&function, module, "missing") == hipErrorNotFound);
    EXPECT(hipGetLastError() == hipErrorNotFound);
    EXPECT(hipMemGetAddressRange(&base, &size, &size) != hipSuccess);
    EXPECT(hipHostGetDevicePointer(&base, &size, 0) != hipSuccess);
    launch(NULL);
    EXPECT(hipSetDevice(99) == hipErrorInvalidDevice);
}

int main(int argc, char **argv) {
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    OK(hipGetLastError());
    if (argc == 3 && !strcmp(argv[1], "probes")) {
        probe(argv[2]);
        pass_null_arguments(stream);
    } else {
        launch(stream);
        transfer(stream);
    }
    OK(hipDeviceSynchronize());
}
