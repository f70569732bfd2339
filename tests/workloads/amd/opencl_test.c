// Ten kernels and two transfers on AMD's OpenCL. Prints each kernel's duration as its event gives it.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include "check.h"

enum { BYTES = 4 << 20, LAUNCHES = 10 };

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    OK(status);
    const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, properties, &status);
    OK(status);
    const char *source = "kernel void step_70us(global int *p) { p[get_global_id(0)] += 1; }";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    OK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "step_70us", &status);
    OK(status);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, &status);
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));

    static char host[BYTES];
    const size_t work_items = 1024;
    cl_event events[LAUNCHES];
    OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    for (int i = 0; i < LAUNCHES; i++)
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &work_items, NULL, 0, NULL, &events[i]));
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    OK(clFinish(queue));
    for (int i = 0; i < LAUNCHES; i++) {
        cl_ulong start, end;
        OK(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
        OK(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        printf("%lu\n", (unsigned long)(end - start));
    }
}
