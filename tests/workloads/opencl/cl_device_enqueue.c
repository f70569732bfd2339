/* cl_device_enqueue: a short kernel enqueues a long one on the device. Prints the driver's time for both together. */
#include "cl_common.h"

int main(void) {
    const char *source = "kernel void parent(global uint *c) {\n"
                         "  enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(1),\n"
                         "    ^{ uint x = c[0] | 1; for (uint i = 0; i < 1000000; i++) x = x * x + 2 * i; c[0] = x; }); }";
    const cl_queue_properties on_device[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT, 0};
    Env env;
    open_device(&env);
    cl_command_queue queue = make_queue(&env, CL_QUEUE_PROFILING_ENABLE), device_queue;
    MAKE(device_queue, clCreateCommandQueueWithProperties, env.context, env.device, on_device);
    cl_program program;
    MAKE(program, clCreateProgramWithSource, env.context, 1, &source, NULL);
    MUST(clBuildProgram, program, 1, &env.device, "-cl-std=CL2.0", NULL, NULL);
    Counter counter = make_counter(&env);
    MAKE(counter.kernel, clCreateKernel, program, "parent");
    MUST(clSetKernelArg, counter.kernel, 0, sizeof counter.word, &counter.word);
    cl_event event;
    bump(queue, &counter, &event);
    int ok = read_counter(queue, &counter) != 0;
    cl_ulong start, end, complete;
    MUST(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    MUST(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    MUST(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_COMPLETE, sizeof complete, &complete, NULL);
    MUST(clReleaseCommandQueue, device_queue);
    return report("cl_device_enqueue", &env, ok, "\"parent_ns\":%lu,\"total_ns\":%lu", end - start, complete - start);
}
