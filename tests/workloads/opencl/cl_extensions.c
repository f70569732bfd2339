/* cl_extensions MODE: uses extension functions, checks their results, and prints one JSON line.
 *   buffers   replays three command buffers, and prints the lower bound of the slow one's duration
 *   unordered replays a command buffer on an out-of-order queue
 *   usm       Intel's unified shared memory, on a queue from cl_khr_create_command_queue if there is one
 *   svm       Khronos's unified SVM
 *   unknown   three commands of a vendor's extension */
#include "cl_common.h"
#include <CL/cl_ext.h>

enum { REPLAY_COUNT = 3, BYTE_COUNT = 4096 };

static Env env;
static cl_platform_id platform;

static void *find_function(const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    must(function ? CL_SUCCESS : CL_INVALID_OPERATION, name);
    return function;
}

#define EXTENSION(name) ((name##_fn)find_function(#name))
#define MUST_EXTENSION(name, ...) must(EXTENSION(name)(__VA_ARGS__), #name)

static cl_version get_command_buffer_revision(void) {
    cl_name_version extensions[256] = {0};
    must(clGetDeviceInfo(env.device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof extensions, extensions, NULL), "list");
    for (int i = 0; i < 256; i++)
        if (!strcmp(extensions[i].name, "cl_khr_command_buffer")) return extensions[i].version;
    return 0;
}

/* Revision 0.9.5 added the parameter `properties`. */
static void record_fill(cl_command_buffer_khr buffer, cl_mem memory) {
    typedef cl_int (*OldFill)(void *, void *, cl_mem, const void *, size_t, size_t, size_t, cl_uint, void *, void *, void *);
    typedef cl_int (*NewFill)(void *, void *, void *, cl_mem, const void *, size_t, size_t, size_t, cl_uint, void *, void *,
                              void *);
    void *fill = find_function("clCommandFillBufferKHR");
    cl_uint pattern = 100;
    if (get_command_buffer_revision() < CL_MAKE_VERSION(0, 9, 5))
        must(((OldFill)fill)(buffer, NULL, memory, &pattern, 4, 0, 4, 0, NULL, NULL, NULL), "fill");
    else
        must(((NewFill)fill)(buffer, NULL, NULL, memory, &pattern, 4, 0, 4, 0, NULL, NULL, NULL), "fill");
}

static void record_kernel(cl_command_buffer_khr buffer, const Counter *counter) {
    size_t one = 1;
    MUST_EXTENSION(clCommandNDRangeKernelKHR, buffer, NULL, NULL, counter->kernel, 1, NULL, &one, &one, 0, NULL, NULL, NULL);
}

static cl_command_buffer_khr create_buffer(cl_command_queue queue) {
    cl_int status;
    cl_command_buffer_khr buffer = EXTENSION(clCreateCommandBufferKHR)(1, &queue, NULL, &status);
    must(status, "clCreateCommandBufferKHR");
    return buffer;
}

/* Replays and releases it. PoCL may call a buffer pending for a moment after clFinish. */
static void replay_buffer(cl_command_buffer_khr buffer, cl_command_queue queue) {
    enum { STATE_QUERY = 0x1297, EXECUTABLE = 1 };
    MUST_EXTENSION(clFinalizeCommandBufferKHR, buffer);
    for (int i = 0; i < REPLAY_COUNT; i++) {
        MUST_EXTENSION(clEnqueueCommandBufferKHR, 0, NULL, buffer, 0, NULL, NULL);
        MUST(clFinish, queue);
        cl_uint state = 0;
        while (state != EXECUTABLE)
            MUST_EXTENSION(clGetCommandBufferInfoKHR, buffer, STATE_QUERY, sizeof state, &state, NULL);
    }
    MUST_EXTENSION(clReleaseCommandBufferKHR, buffer);
}

static int run_buffers(void) {
    enum { SPIN_COUNT = 5000000, MAX_SPINS_PER_NS = 5 };
    cl_command_queue queue = make_queue(&env, 0);
    Counter slow = make_slow_counter(&env, SPIN_COUNT), fast = make_counter(&env);
    cl_command_buffer_khr fill = create_buffer(queue), single = create_buffer(queue), mixed = create_buffer(queue);
    record_fill(fill, slow.word);
    record_kernel(single, &slow);
    record_fill(mixed, fast.word);
    record_kernel(mixed, &slow);
    record_kernel(mixed, &fast);
    record_kernel(mixed, &fast);
    cl_int unfinalized_status = EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, single, 0, NULL, NULL);
    replay_buffer(fill, queue);
    replay_buffer(single, queue);
    replay_buffer(mixed, queue);
    int ok = unfinalized_status == CL_INVALID_OPERATION && read_counter(queue, &slow) == 100 + 2 * REPLAY_COUNT &&
             read_counter(queue, &fast) == 102;
    return report("cl_extensions", &env, ok, "\"min_slow_ns\":%d", SPIN_COUNT / MAX_SPINS_PER_NS);
}

static int run_unordered(void) {
    cl_command_queue queue = make_queue(&env, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    Counter counter = make_counter(&env);
    cl_command_buffer_khr buffer = create_buffer(queue);
    record_kernel(buffer, &counter);
    replay_buffer(buffer, queue);
    return report("cl_extensions", &env, read_counter(queue, &counter) == REPLAY_COUNT, "\"kernels\":%d", REPLAY_COUNT);
}

static int run_usm(void) {
    clCreateCommandQueueWithPropertiesKHR_fn create_queue =
        clGetExtensionFunctionAddressForPlatform(platform, "clCreateCommandQueueWithPropertiesKHR");
    cl_command_queue queue = create_queue ? create_queue(env.context, env.device, NULL, NULL) : make_queue(&env, 0);
    cl_uint *host = EXTENSION(clHostMemAllocINTEL)(env.context, NULL, BYTE_COUNT, 0, NULL);
    cl_uint *device = EXTENSION(clDeviceMemAllocINTEL)(env.context, env.device, NULL, 2 * BYTE_COUNT, 0, NULL);
    cl_uint *shared = EXTENSION(clSharedMemAllocINTEL)(env.context, env.device, NULL, 3 * BYTE_COUNT, 0, NULL);
    must(host && device && shared ? CL_SUCCESS : CL_OUT_OF_RESOURCES, "allocation");
    cl_int empty_status = CL_SUCCESS;
    EXTENSION(clDeviceMemAllocINTEL)(env.context, env.device, NULL, 0, 0, &empty_status);
    Counter counter = make_counter(&env);
    cl_uint pattern = 7, result[2] = {0};
    host[0] = 41;
    MUST_EXTENSION(clEnqueueMemFillINTEL, queue, device, &pattern, sizeof pattern, 2048, 0, NULL, NULL);
    MUST_EXTENSION(clEnqueueMemcpyINTEL, queue, CL_FALSE, device + 1, host, 4, 0, NULL, NULL);
    MUST_EXTENSION(clEnqueueMemcpyINTEL, queue, CL_FALSE, shared, device, 1024, 0, NULL, NULL);
    MUST_EXTENSION(clEnqueueMigrateMemINTEL, queue, shared, 512, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL);
    MUST_EXTENSION(clSetKernelArgMemPointerINTEL, counter.kernel, 0, shared);
    bump(queue, &counter, NULL);
    MUST_EXTENSION(clEnqueueMemcpyINTEL, queue, CL_TRUE, result, shared, sizeof result, 0, NULL, NULL);
    MUST_EXTENSION(clMemFreeINTEL, env.context, host);
    MUST_EXTENSION(clMemBlockingFreeINTEL, env.context, device);
    return report("cl_extensions", &env, result[0] == 8 && result[1] == 41, "\"empty_status\":%d", empty_status);
}

static int run_svm(void) {
    typedef void *(*clSVMAllocWithPropertiesKHR_fn)(cl_context, const cl_properties *, cl_uint, size_t, cl_int *);
    typedef cl_int (*clSVMFreeWithPropertiesKHR_fn)(cl_context, const cl_properties *, cl_bitfield, void *);
    enum { DEVICE_TYPE, HOST_TYPE };
    cl_command_queue queue = make_queue(&env, 0);
    void *device = EXTENSION(clSVMAllocWithPropertiesKHR)(env.context, NULL, DEVICE_TYPE, BYTE_COUNT, NULL);
    void *host = EXTENSION(clSVMAllocWithPropertiesKHR)(env.context, NULL, HOST_TYPE, 2 * BYTE_COUNT, NULL);
    must(clEnqueueSVMMemcpy(queue, CL_TRUE, host, device, 256, 0, NULL, NULL), "clEnqueueSVMMemcpy");
    MUST_EXTENSION(clSVMFreeWithPropertiesKHR, env.context, NULL, 0, device);
    return report("cl_extensions", &env, 1, "\"kernels\":0");
}

static int run_unknown(void) {
    typedef cl_int (*clEnqueueSVMMemcpyRectPOCL_fn)(cl_command_queue, cl_bool, void *, const void *, const size_t *,
                                                    const size_t *, const size_t *, size_t, size_t, size_t, size_t, cl_uint,
                                                    const cl_event *, cl_event *);
    cl_command_queue queue = make_queue(&env, 0);
    char *source = clSVMAlloc(env.context, CL_MEM_READ_WRITE, BYTE_COUNT, 0);
    char *target = clSVMAlloc(env.context, CL_MEM_READ_WRITE, BYTE_COUNT, 0);
    const size_t origin[3] = {0}, region[3] = {4, 1, 1};
    cl_event event = NULL;
    strcpy(source, "abc");
    for (int i = 0; i < 3; i++)
        MUST_EXTENSION(clEnqueueSVMMemcpyRectPOCL, queue, CL_FALSE, target, source, origin, origin, region, 0, 0, 0, 0, 0, NULL,
                       &event);
    MUST(clWaitForEvents, 1, &event);
    cl_int null_status = EXTENSION(clEnqueueSVMMemcpyRectPOCL)(queue, CL_FALSE, NULL, source, origin, origin, region, 0, 0, 0,
                                                               0, 0, NULL, NULL);
    return report("cl_extensions", &env, !strcmp(target, "abc"), "\"null_status\":%d", null_status);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    open_device(&env);
    MUST(clGetDeviceInfo, env.device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    if (!strcmp(mode, "buffers")) return run_buffers();
    if (!strcmp(mode, "unordered")) return run_unordered();
    if (!strcmp(mode, "usm")) return run_usm();
    if (!strcmp(mode, "svm")) return run_svm();
    if (!strcmp(mode, "unknown")) return run_unknown();
    return 2;
}
