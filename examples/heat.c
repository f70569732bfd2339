/* Heat spreading over a plate, by Jacobi steps on the first OpenCL device. It knows nothing of prof.
 * Exits with 3 if there is no device. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 512, STEPS = 400, STEPS_PER_CHECK = 50 };

static const char *SOURCE =
    "kernel void diffuse(global const float *old, global float *next) {\n"
    "  int side = get_global_size(0) + 2, at = (get_global_id(1) + 1) * side + get_global_id(0) + 1;\n"
    "  next[at] = (old[at - 1] + old[at + 1] + old[at - side] + old[at + side]) / 4;\n"
    "}\n"
    "kernel void sum_rows(global const float *plate, global float *sums) {\n"
    "  int side = get_global_size(0), row = get_global_id(0);\n"
    "  float sum = 0;\n"
    "  for (int column = 0; column < side; column++) sum += plate[row * side + column];\n"
    "  sums[row] = sum;\n"
    "}\n";

static void check(cl_int status, const char *what) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s failed with status %d\n", what, status);
    exit(1);
}

static cl_device_id first_device(void) {
    cl_platform_id platforms[16];
    cl_device_id device;
    cl_uint count = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (cl_uint i = 0; i < count && i < 16; i++)
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS) return device;
    fputs("there is no OpenCL device\n", stderr);
    exit(3);
}

static void launch(cl_command_queue queue, cl_kernel kernel, cl_mem in, cl_mem out, cl_uint axes, size_t side) {
    check(clSetKernelArg(kernel, 0, sizeof in, &in), "clSetKernelArg");
    check(clSetKernelArg(kernel, 1, sizeof out, &out), "clSetKernelArg");
    check(clEnqueueNDRangeKernel(queue, kernel, axes, NULL, (size_t[]){side, side}, NULL, 0, NULL, NULL), "a launch");
}

int main(void) {
    enum { EDGED = SIDE + 2 };
    static float plate[EDGED * EDGED], sums[EDGED];
    for (int column = 0; column < EDGED; column++) plate[column] = 100;

    cl_int status;
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "clCreateCommandQueue");
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "clBuildProgram");
    cl_kernel diffuse = clCreateKernel(program, "diffuse", NULL), sum_rows = clCreateKernel(program, "sum_rows", NULL);
    cl_mem plates[2], row_sums = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof sums, NULL, NULL);
    for (int i = 0; i < 2; i++) {
        plates[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof plate, NULL, NULL);
        check(clEnqueueWriteBuffer(queue, plates[i], CL_FALSE, 0, sizeof plate, plate, 0, NULL, NULL), "a write");
    }

    double heat = 0;
    for (int step = 1; step <= STEPS; step++) {
        launch(queue, diffuse, plates[1 - step % 2], plates[step % 2], 2, SIDE);
        if (step % STEPS_PER_CHECK) continue;
        launch(queue, sum_rows, plates[step % 2], row_sums, 1, EDGED);
        check(clEnqueueReadBuffer(queue, row_sums, CL_TRUE, 0, sizeof sums, sums, 0, NULL, NULL), "a read");
        heat = 0;
        for (int row = 0; row < EDGED; row++) heat += sums[row];
    }
    printf("mean temperature after %d steps: %.2f\n", STEPS, heat / (EDGED * EDGED));

    for (int i = 0; i < 2; i++) clReleaseMemObject(plates[i]);
    clReleaseMemObject(row_sums);
    return 0;
}
