/* cl_blocked MODE BLOCKED_COUNT: blocks that many `slow_bump` kernels on an out-of-order queue behind a user event.
 *   queries  makes each kind of query and wait 20 times, and prints how often cl_test_layer saw this thread read an event
 *   chain    waits, on another queue, for the last of a chain of 100 `bump` kernels behind them, then dies at once */
#include "cl_common.h"
#include <signal.h>

enum { ROUND_COUNT = 20, CHAIN_LENGTH = 100 };

static Env env;
static cl_command_queue queue;

static cl_event launch_after(const Counter *counter, cl_event dependency) {
    size_t one = 1;
    cl_event event;
    MUST(clEnqueueNDRangeKernel, queue, counter->kernel, 1, NULL, &one, &one, dependency ? 1 : 0,
         dependency ? &dependency : NULL, &event);
    return event;
}

static uint64_t count_event_queries(Counter *counter, cl_event old, cl_event blocked) {
    cl_platform_id platform;
    MUST(clGetDeviceInfo, env.device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    uint64_t (*get_count)(void) = clGetExtensionFunctionAddressForPlatform(platform, "clGetEventQueryCountTEST");
    uint64_t count_before = get_count();
    for (int i = 0; i < ROUND_COUNT; i++) {
        cl_ulong time;
        cl_uint count;
        MUST(clGetEventProfilingInfo, old, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
        MUST(clGetEventInfo, old, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof count, &count, NULL);
        MUST(clGetEventInfo, blocked, CL_EVENT_REFERENCE_COUNT, sizeof count, &count, NULL);
        MUST(clGetContextInfo, env.context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL);
        must(clRetainContext(env.context), "clRetainContext");
        MUST(clReleaseContext, env.context);
        cl_event events[] = {launch_after(counter, NULL), launch_after(counter, NULL)};
        MUST(clWaitForEvents, 1, events);
        MUST(clWaitForEvents, 2, events);
    }
    return get_count() - count_before;
}

int main(int argc, char **argv) {
    long blocked_count = arg_long(argc, argv, 2, 1, 1);
    open_device(&env);
    queue = make_queue(&env, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE);
    Counter counter = make_counter(&env), stuck = make_slow_counter(&env, 1);
    cl_event last = launch_after(&counter, NULL), never = clCreateUserEvent(env.context, NULL), blocked = NULL;
    MUST(clFinish, queue);
    for (long i = 0; i < blocked_count; i++) blocked = launch_after(&stuck, never);

    if (argc > 1 && !strcmp(argv[1], "queries")) {
        report("cl_blocked", &env, 1, "\"event_queries\":%lu", count_event_queries(&counter, last, blocked));
    } else {
        for (int i = 1; i < CHAIN_LENGTH; i++) last = launch_after(&counter, last);
        for (long i = 0; i < blocked_count; i++) launch_after(&stuck, never);
        cl_command_queue other = make_queue(&env, 0);
        must(clEnqueueMarkerWithWaitList(other, 1, &last, NULL), "marker");
        MUST(clFinish, other);
    }
    raise(SIGKILL);
}
