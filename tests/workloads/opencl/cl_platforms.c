/* cl_platforms: prints each platform's version, in order, and fills one buffer on its first device. */
#include "cl_common.h"

int main(void) {
    cl_platform_id platforms[8];
    cl_uint count = 0;
    MUST(clGetPlatformIDs, 8, platforms, &count);
    for (cl_uint i = 0; i < count && i < 8; i++) {
        char version[256];
        Env e;
        cl_mem buffer;
        MUST(clGetPlatformInfo, platforms[i], CL_PLATFORM_VERSION, sizeof version, version, NULL);
        MUST(clGetDeviceIDs, platforms[i], CL_DEVICE_TYPE_ALL, 1, &e.device, NULL);
        MAKE(e.context, clCreateContext, NULL, 1, &e.device, NULL, NULL);
        MAKE(buffer, clCreateBuffer, e.context, 0, 64, NULL);
        cl_command_queue q = make_queue(&e, 0);
        must(clEnqueueFillBuffer(q, buffer, &i, sizeof i, 0, 64, 0, NULL, NULL), "clEnqueueFillBuffer");
        MUST(clFinish, q);
        puts(version);
    }
    return 0;
}
