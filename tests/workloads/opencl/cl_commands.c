/* cl_commands: one of each kind of command, and the calls that must still fail. */
#include "cl_common.h"

#define OK(call) must(call, #call)

int main(void) {
    Env e;
    open_device(&e);
    cl_command_queue q = make_queue(&e, 0);
    static cl_uint host[1024];
    cl_int err;
    cl_mem a, b;
    MAKE(a, clCreateBuffer, e.context, 0, sizeof host, NULL);
    MAKE(b, clCreateBuffer, e.context, 0, sizeof host, NULL);
    size_t origin[3] = {0}, region[3] = {8, 4, 1};
    cl_uint seven = 7;

    OK(clEnqueueWriteBuffer(q, a, CL_FALSE, 0, 4096, host, 0, NULL, NULL));
    OK(clEnqueueFillBuffer(q, a, &seven, sizeof seven, 0, 2048, 0, NULL, NULL));
    OK(clEnqueueCopyBuffer(q, a, b, 0, 0, 1024, 0, NULL, NULL));
    OK(clEnqueueReadBufferRect(q, b, CL_TRUE, origin, origin, region, 0, 0, 0, 0, host, 0, NULL, NULL));
    int ok = host[7] == 7 && host[8] == 0;
    void *mapped = clEnqueueMapBuffer(q, b, CL_TRUE, CL_MAP_READ, 0, 512, 0, NULL, NULL, NULL);
    OK(clEnqueueUnmapMemObject(q, b, mapped, 0, NULL, NULL));
    OK(clEnqueueMigrateMemObjects(q, 1, &b, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL));

    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 4};
    cl_mem image = clCreateImage(e.context, 0, &format, &shape, NULL, &err);
    OK(err);
    OK(clEnqueueWriteImage(q, image, CL_TRUE, origin, region, 0, 0, host, 0, NULL, NULL));

    char *shared = clSVMAlloc(e.context, 0, 256, 0);
    OK(clEnqueueSVMMemcpy(q, CL_TRUE, shared + 16, host, 64, 0, NULL, NULL));
    clSVMFree(e.context, shared);

    cl_kernel scale;
    MAKE(scale, clCreateKernel, e.program, "scale");
    OK(clSetKernelArg(scale, 0, sizeof a, &a));
    OK(clSetKernelArg(scale, 1, sizeof b, &b));
    OK(clSetKernelArg(scale, 2, sizeof seven, &seven));
    OK(clEnqueueNDRangeKernel(q, scale, 2, NULL, (size_t[]){16, 1}, (size_t[]){4, 1}, 0, NULL, NULL));
    OK(clFinish(q));
    OK(clReleaseKernel(scale));
    Counter c = make_counter(&e); /* may get the address that `scale` had */
    OK(clEnqueueTask(q, c.kernel, 0, NULL, NULL));
    OK(clEnqueueBarrierWithWaitList(q, 0, NULL, NULL));

    cl_int marker = clEnqueueMarker(q, NULL);
    ok &= clEnqueueReadBuffer(q, a, CL_TRUE, 0, 8192, host, 0, NULL, NULL) == CL_INVALID_VALUE;
    ok &= clCreateBuffer(e.context, 0, 0, NULL, NULL) == NULL;
    const char *broken = "kernel void f() { nonsense; }";
    cl_program program = clCreateProgramWithSource(e.context, 1, &broken, NULL, NULL);
    ok &= clBuildProgram(program, 0, NULL, "-DSIZE=4", NULL, NULL) == CL_BUILD_PROGRAM_FAILURE;

    cl_queue_properties own[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0}, seen[8];
    cl_command_queue loose = clCreateCommandQueueWithProperties(e.context, e.device, own, NULL);
    size_t size = 0;
    OK(clGetCommandQueueInfo(loose, CL_QUEUE_PROPERTIES_ARRAY, sizeof seen, seen, &size));
    ok &= size == sizeof own && !memcmp(seen, own, sizeof own);

    ok &= read_counter(q, &c) == 1;
    OK(clReleaseMemObject(a));
    return report("cl_commands", &e, ok, "\"marker_status\":%d", marker);
}
