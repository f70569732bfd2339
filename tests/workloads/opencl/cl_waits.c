/* cl_waits MODE: learns in a roundabout way that 100 `bump` kernels have ended, then dies at once.
 * One `slow_bump` waits for a user event that is never set, so it never runs.
 *   loose     on an out-of-order queue behind the stuck kernel, it waits for all 100 events
 *   across    it finishes a second queue that depends on the last kernel
 *   callback  it dies inside the last kernel's callback
 *   linger    it waits until there is a file called `go`, and then finishes the 100
 *   hang      it finishes the 100, then dies by alarm inside a clFinish on the stuck kernel */
#include "cl_common.h"
#include <signal.h>
#include <unistd.h>

enum { KERNELS = 100 };

static void CL_CALLBACK die(cl_event event, cl_int status, void *data) {
    (void)event, (void)status, (void)data;
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int loose = !strcmp(mode, "loose");
    Env e;
    open_device(&e);
    cl_command_queue q = make_queue(&e, loose ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    cl_command_queue stuck_queue = loose ? q : make_queue(&e, 0), other = make_queue(&e, 0);
    Counter c = make_counter(&e), stuck = make_slow_counter(&e, 1);
    cl_event never = clCreateUserEvent(e.context, NULL), events[KERNELS];
    size_t one = 1;
    MUST(clEnqueueNDRangeKernel, stuck_queue, stuck.kernel, 1, NULL, &one, &one, 1, &never, NULL);
    for (int i = 0; i < KERNELS; i++) bump(q, &c, &events[i]);
    MUST(clFlush, q);

    if (loose) {
        MUST(clWaitForEvents, KERNELS, events);
    } else if (!strcmp(mode, "across")) {
        must(clEnqueueMarkerWithWaitList(other, 1, &events[KERNELS - 1], NULL), "marker");
        MUST(clFinish, other);
    } else if (!strcmp(mode, "callback")) {
        must(clSetEventCallback(events[KERNELS - 1], CL_COMPLETE, die, NULL), "callback");
        pause();
    } else if (!strcmp(mode, "linger")) {
        while (access("go", F_OK)) usleep(10000);
        MUST(clFinish, q);
    } else if (!strcmp(mode, "hang")) {
        MUST(clFinish, q);
        alarm(1);
        MUST(clFinish, stuck_queue);
    }
    raise(SIGKILL);
}
