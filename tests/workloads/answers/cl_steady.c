/* cl_steady [PERCENT=100] [ROUNDS=100]: rounds of a write, two kernels and a read. `slow_bump` does
 * PERCENT of its usual work. Built with -DWITH_MPI, the ranks meet after each round; then PERCENT is
 * rank 1's, and the others share what is left of the job's work. */
#include "../opencl/cl_common.h"
#ifdef WITH_MPI
#include <mpi.h>
#endif

enum { SPINS = 1000000, ITEMS = 1 << 18 };

int main(int argc, char **argv) {
    long percent = arg_long(argc, argv, 1, 100, 1), rounds = arg_long(argc, argv, 2, 100, 1);
#ifdef WITH_MPI
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks < 2 || percent >= 100 * ranks) MPI_Abort(MPI_COMM_WORLD, 2);
    if (rank != 1) percent = (100 * ranks - percent) / (ranks - 1);
#endif
    Env env;
    open_device(&env);
    cl_command_queue queue = make_queue(&env, 0);
    Counter counter = make_slow_counter(&env, SPINS / 100 * percent);
    static cl_uint words[ITEMS];
    cl_uint add = 0;
    cl_mem buffer;
    cl_kernel scale;
    MAKE(buffer, clCreateBuffer, env.context, 0, sizeof words, NULL);
    MAKE(scale, clCreateKernel, env.program, "scale");
    MUST(clSetKernelArg, scale, 0, sizeof buffer, &buffer);
    MUST(clSetKernelArg, scale, 1, sizeof buffer, &buffer);
    MUST(clSetKernelArg, scale, 2, sizeof add, &add);

    int ok = 1;
    uint64_t start = 0;
    for (long round = 0; round < rounds; round++) {
#ifdef WITH_MPI
        MPI_Barrier(MPI_COMM_WORLD);
#endif
        if (round == 0) start = now_ns();
        size_t items = ITEMS;
        MUST(clEnqueueWriteBuffer, queue, buffer, CL_FALSE, 0, sizeof words, words, 0, NULL, NULL);
        MUST(clEnqueueNDRangeKernel, queue, scale, 1, NULL, &items, NULL, 0, NULL, NULL);
        bump(queue, &counter, NULL);
        ok &= read_counter(queue, &counter) == round + 1;
    }
    uint64_t loop_ns = now_ns() - start;
    free_counter(&counter);
#ifdef WITH_MPI
    MPI_Finalize();
    if (rank != 0) return !ok;
#endif
    return report("steady", &env, ok, "\"loop_ns\":%lu", loop_ns);
}
