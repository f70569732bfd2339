/* cl_launch_floor [N=100000] [K=1000]: cl_launch_storm with the least that any tracer must ask of the
 * driver: a profiling queue and one event a launch, released unread. */
#include "cl_common.h"

int main(int argc, char **argv) {
    long n = arg_long(argc, argv, 1, 100000, 1), k = arg_long(argc, argv, 2, 1000, 1);
    Env e;
    open_device(&e);
    cl_command_queue q = make_queue(&e, CL_QUEUE_PROFILING_ENABLE);
    Counter c = make_counter(&e);
    bump(q, &c, NULL);
    MUST(clFinish, q);

    uint64_t loop = now_ns();
    for (long i = 1; i <= n; i++) {
        cl_event event;
        bump(q, &c, &event);
        MUST(clReleaseEvent, event);
        if (i % k == 0 || i == n) MUST(clFinish, q);
    }
    loop = now_ns() - loop;
    return report("cl_launch_floor", &e, read_counter(q, &c) == (cl_uint)(n + 1), "\"loop_ns\":%lu", loop);
}
