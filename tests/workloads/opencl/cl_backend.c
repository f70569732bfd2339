/* The OpenCL backend of ../transparency/program.c. */
#include "cl_common.h"

#include "../transparency/backend.h"

static Env env;
static cl_command_queue queue;
static Counter counter;

void backend_open(void) {
    open_device(&env);
    queue = make_queue(&env, 0);
    counter = make_counter(&env);
}

void backend_launch(int count) {
    size_t one = 1;
    for (int i = 0; i < count; i++)
        must(clEnqueueNDRangeKernel(queue, counter.kernel, 1, NULL, &one, &one, 0, NULL, NULL), "launch");
    must(clFlush(queue), "clFlush");
}

void backend_wait(void) { must(clFinish(queue), "clFinish"); }

void backend_close(void) {
    free_counter(&counter);
    MUST(clReleaseCommandQueue, queue);
    close_device(&env);
}
