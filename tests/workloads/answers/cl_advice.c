/* cl_advice PATTERN slow|repaired: one mistake that `prof report` gives advice on, or its twin that
 * follows the advice. Both do the same work and check the same result. */
#include "../opencl/cl_common.h"

static Env env;
static cl_command_queue queue;
static int repaired;

static cl_mem make_buffer(size_t bytes, void *contents) {
    cl_mem buffer;
    MAKE(buffer, clCreateBuffer, env.context, contents ? CL_MEM_COPY_HOST_PTR : 0, bytes, contents);
    return buffer;
}

static cl_uint *make_words(size_t count) {
    cl_uint *words = malloc(count * sizeof *words);
    if (!words) exit(2);
    for (size_t i = 0; i < count; i++) words[i] = i;
    return words;
}

static void write_buffer(cl_command_queue q, cl_mem to, cl_bool blocking, size_t offset, size_t bytes,
                         const void *from, cl_event *done) {
    MUST(clEnqueueWriteBuffer, q, to, blocking, offset, bytes, from, 0, NULL, done);
}

/* Launches out[i] = in[i] * 3 + 1 over the items first..first+count. */
static void scale(cl_kernel kernel, cl_mem in, cl_mem out, size_t first, size_t count) {
    cl_uint add = 1;
    MUST(clSetKernelArg, kernel, 0, sizeof in, &in);
    MUST(clSetKernelArg, kernel, 1, sizeof out, &out);
    MUST(clSetKernelArg, kernel, 2, sizeof add, &add);
    size_t local = 1;
    MUST(clEnqueueNDRangeKernel, queue, kernel, 1, &first, &count, &local, 0, NULL, NULL);
}

static int is_scaled(cl_mem out, size_t index) {
    cl_uint value = 0;
    MUST(clEnqueueReadBuffer, queue, out, CL_TRUE, index * sizeof value, sizeof value, &value, 0, NULL, NULL);
    return value == index * 3 + 1;
}

static cl_kernel make_scale(void) {
    cl_kernel kernel;
    MAKE(kernel, clCreateKernel, env.program, "scale");
    return kernel;
}

static int host_bound(void) {
    enum { ROUNDS = 30, SPINS = 3000000 };
    Counter counter = make_slow_counter(&env, SPINS);
    for (int i = 0; repaired && i < ROUNDS; i++) bump(queue, &counter, NULL);
    MUST(clFlush, queue);
    volatile cl_uint result = 1;
    for (int i = 0; i < ROUNDS; i++) {
        cl_uint x = result;
        for (cl_uint spin = 0; spin < SPINS; spin++) x = x * x + 2 * spin;
        result = x;
        if (repaired) continue;
        bump(queue, &counter, NULL);
        MUST(clFinish, queue);
    }
    return read_counter(queue, &counter) == ROUNDS;
}

static int launch_bound(void) {
    enum { ITEMS = 30000 };
    cl_uint *words = make_words(ITEMS);
    cl_mem in = make_buffer(ITEMS * sizeof *words, words), out = make_buffer(ITEMS * sizeof *words, NULL);
    cl_kernel kernel = make_scale();
    size_t step = repaired ? ITEMS : 1;
    for (size_t first = 0; first < ITEMS; first += step) scale(kernel, in, out, first, step);
    free(words);
    return is_scaled(out, ITEMS - 1);
}

static int needless_sync(void) {
    enum { ROUNDS = 4000 };
    Counter counter = make_slow_counter(&env, 25000);
    for (int i = 0; i < ROUNDS; i++) {
        bump(queue, &counter, NULL);
        if (!repaired) MUST(clFinish, queue);
    }
    return read_counter(queue, &counter) == ROUNDS;
}

static int small_copies(void) {
    enum { ITEMS = 1 << 18, PIECE = 64 };
    cl_uint *words = make_words(ITEMS);
    cl_mem in = make_buffer(ITEMS * sizeof *words, NULL), out = make_buffer(ITEMS * sizeof *words, NULL);
    size_t step = repaired ? ITEMS : PIECE;
    for (size_t first = 0; first < ITEMS; first += step)
        write_buffer(queue, in, CL_TRUE, first * sizeof *words, step * sizeof *words, words + first, NULL);
    scale(make_scale(), in, out, 0, ITEMS);
    free(words);
    return is_scaled(out, ITEMS - 1);
}

/* The kernel takes a batch's first word, which is 0, and adds 1. */
static int serial_copies(void) {
    enum { BATCHES = 24, ITEMS = 1 << 23 };
    cl_uint *words = make_words(ITEMS);
    size_t bytes = ITEMS * sizeof *words;
    cl_command_queue copier = repaired ? make_queue(&env, 0) : queue;
    Counter counter = make_slow_counter(&env, 3000000);
    cl_mem buffers[2] = {make_buffer(bytes, NULL), make_buffer(bytes, NULL)};
    write_buffer(copier, buffers[0], CL_TRUE, 0, bytes, words, NULL);
    for (int batch = 0; batch < BATCHES; batch++) {
        counter.word = buffers[batch % 2];
        MUST(clSetKernelArg, counter.kernel, 0, sizeof counter.word, &counter.word);
        bump(queue, &counter, NULL);
        MUST(clFlush, queue);
        if (batch + 1 < BATCHES)
            write_buffer(copier, buffers[(batch + 1) % 2], !repaired, 0, bytes, words, NULL);
        MUST(clFinish, copier);
        MUST(clFinish, queue);
    }
    free(words);
    return read_counter(queue, &counter) == 1;
}

static int allocation_in_loop(void) {
    enum { ROUNDS = 30, ITEMS = 1 << 22, USED = 1 << 14 };
    cl_uint *words = make_words(ITEMS);
    cl_mem table = NULL, out = make_buffer(USED * sizeof *words, NULL);
    cl_kernel kernel = make_scale();
    int ok = 1;
    for (int i = 0; i < ROUNDS; i++) {
        if (!table) table = make_buffer(ITEMS * sizeof *words, words);
        scale(kernel, table, out, 0, USED);
        ok &= is_scaled(out, i);
        if (repaired) continue;
        MUST(clReleaseMemObject, table);
        table = NULL;
    }
    free(words);
    return ok;
}

static int build_in_loop(void) {
    enum { ROUNDS = 8 };
    const char *source = "kernel void count(global uint *c) { c[0] += 1; }";
    Counter counter = make_counter(&env);
    for (int i = 0; i < ROUNDS; i++) {
        if (i == 0 || !repaired) {
            cl_program program;
            MAKE(program, clCreateProgramWithSource, env.context, 1, &source, NULL);
            MUST(clBuildProgram, program, 1, &env.device, "", NULL, NULL);
            MAKE(counter.kernel, clCreateKernel, program, "count");
            MUST(clSetKernelArg, counter.kernel, 0, sizeof counter.word, &counter.word);
        }
        bump(queue, &counter, NULL);
        MUST(clFinish, queue);
    }
    return read_counter(queue, &counter) == ROUNDS;
}

static const struct {
    const char *name;
    int (*run)(void);
} patterns[] = {
    {"host-bound", host_bound},       {"launch-bound", launch_bound},
    {"needless-sync", needless_sync}, {"small-copies", small_copies},
    {"serial-copies", serial_copies}, {"allocation-in-loop", allocation_in_loop},
    {"build-in-loop", build_in_loop},
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 3 && i < sizeof patterns / sizeof *patterns; i++) {
        if (strcmp(argv[1], patterns[i].name)) continue;
        repaired = !strcmp(argv[2], "repaired");
        open_device(&env);
        queue = make_queue(&env, 0);
        uint64_t start = now_ns();
        int ok = patterns[i].run();
        return report("advice", &env, ok, "\"loop_ns\":%lu", now_ns() - start);
    }
    fprintf(stderr, "usage: cl_advice PATTERN slow|repaired\n");
    return 2;
}
