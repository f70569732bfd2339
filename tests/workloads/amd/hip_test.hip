// hip_test              memory, launches, streams, events, a graph and threads on every device
// hip_test status       one line with the status of each step up to a first kernel
// hip_test one          one kernel, and no wait for it
// hip_test copies       one copy or fill of each kind
// hip_test end HOW N    N kernels, a wait, then HOW: return, _exit, abort or kill; nosync returns without the wait,
//                       and atexit launches them in an exit handler, without the wait
// hip_test hang, fault  two good kernels, one that never ends or that faults, and one behind it
// hip_test graph N      a graph of N kernels, launched 10 times
// hip_test sizes N      N kernels of 1 to N workgroups of two waves, then the same on three streams in turn
// hip_test meet N       N pairs of kernels that wait for each other on two streams, and then a plain kernel
// hip_test collective N the same with a collective's name
// hip_test launches N   the time of an empty launch
// hip_test calls N      the time of hipGetDevice
#include <hip/hip_runtime.h>
#include <hip/hip_ext.h>

#include <algorithm>
#include <csignal>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#include "check.h"

// The simulator reads what each kernel does from its name.
__global__ void scale_100us(float *p, float k) { p[blockIdx.x * blockDim.x + threadIdx.x] *= k; }
__global__ void slow_5000us(float *p) { p[threadIdx.x] = 0; }
template <class T> __global__ void add_30us(T *p, T k) { p[threadIdx.x] += k; }
__global__ void empty() {}
__global__ void sized_10us() {}
__global__ void streamed_200us() {}
__global__ void kernel_that_meets() {}
__global__ void ncclDevKernel_that_meets() {}
__global__ void kernel_that_hangs() {}
__global__ void kernel_that_faults() {}
__global__ void reverse_20us(float *p) {
    __shared__ float tile[256];
    tile[threadIdx.x] = p[threadIdx.x];
    __builtin_amdgcn_s_barrier();
    p[threadIdx.x] = tile[255 - threadIdx.x];
}

static float *device_floats(size_t count) {
    float *p;
    OK(hipMalloc(&p, count * sizeof *p));
    return p;
}

static void round_trips() {
    int intact = 0;
    for (size_t n : {size_t(3), size_t(1) << 12, size_t(1) << 18, size_t(1) << 21}) {
        std::vector<float> in(n), out(n);
        for (size_t i = 0; i < n; i++) in[i] = i + 1;
        float *a = device_floats(n), *b = device_floats(n);
        OK(hipMemcpy(a, in.data(), n * 4, hipMemcpyHostToDevice));
        OK(hipMemcpy(b, a, n * 4, hipMemcpyDeviceToDevice));
        OK(hipMemset(b, 0, n / 2 * 4));
        OK(hipMemcpy(out.data(), b, n * 4, hipMemcpyDeviceToHost));
        std::fill_n(in.begin(), n / 2, 0);
        intact += in == out;
        OK(hipFree(a));
        OK(hipFree(b));
    }
    printf("copy and fill round trips intact: %d of 4\n", intact);
}

static void streams_and_events(float *p) {
    float *pinned, ms;
    hipStream_t first, second;
    hipEvent_t begin, middle, end;
    OK(hipHostMalloc(&pinned, 1 << 20));
    for (hipStream_t *stream : {&first, &second}) OK(hipStreamCreate(stream));
    for (hipEvent_t *event : {&begin, &middle, &end}) OK(hipEventCreate(event));
    scale_100us<<<4, 64>>>(p, 2);
    OK(hipMemcpyAsync(p, pinned, 1 << 20, hipMemcpyHostToDevice, first));
    OK(hipEventRecord(begin, first));
    slow_5000us<<<1, 64, 0, first>>>(p);
    OK(hipEventRecord(middle, first));
    OK(hipStreamWaitEvent(second, middle, 0));
    for (int i = 0; i < 10; i++) add_30us<<<1, 64, 0, second>>>(p, 1.0f);
    OK(hipEventRecord(end, second));
    OK(hipEventSynchronize(end));
    OK(hipEventElapsedTime(&ms, begin, end));
    EXPECT(ms >= 5.29f);

    // An event that a launch is given takes its times from the dispatch's own signal.
    hipExtLaunchKernelGGL(slow_5000us, dim3(1), dim3(64), 0, first, begin, end, 0, p);
    OK(hipEventSynchronize(end));
    OK(hipEventElapsedTime(&ms, begin, end));
    printf("a kernel's own event: %.4f ms\n", ms);
    OK(hipHostFree(pinned));
}

// A graph of `kernels` kernels on the current device, and the stream to launch it on.
struct Graph {
    hipGraphExec_t exec;
    hipStream_t stream;
};

extern "C" Graph *capture_graph(int kernels) {
    Graph *made = new Graph;
    hipGraph_t graph;
    OK(hipStreamCreate(&made->stream));
    OK(hipStreamBeginCapture(made->stream, hipStreamCaptureModeGlobal));
    for (int i = 0; i < kernels; i++) empty<<<2, 64, 0, made->stream>>>();
    OK(hipStreamEndCapture(made->stream, &graph));
    OK(hipGraphInstantiate(&made->exec, graph, nullptr, nullptr, 0));
    return made;
}

extern "C" void replay_graph(const Graph *graph, int times) {
    for (int i = 0; i < times; i++) OK(hipGraphLaunch(graph->exec, graph->stream));
    OK(hipStreamSynchronize(graph->stream));
}

// More streams than HIP has hardware queues, so that threads share them. Thread t launches t + 1 workgroups.
static void launch_from_threads(int device, float *p) {
    std::vector<std::thread> threads;
    for (int t = 0; t < 6; t++)
        threads.emplace_back([=] {
            hipStream_t stream;
            OK(hipSetDevice(device));
            OK(hipStreamCreate(&stream));
            for (int i = 0; i < 50; i++) add_30us<<<t + 1, 64, 0, stream>>>((int *)p, i);
            OK(hipStreamSynchronize(stream));
            OK(hipStreamDestroy(stream));
        });
    for (auto &thread : threads) thread.join();
}

extern "C" int run_all() {
    int count;
    OK(hipGetDeviceCount(&count));
    for (int device = 0; device < count; device++) {
        OK(hipSetDevice(device));
        float *p = device_floats(1 << 18);
        round_trips();
        streams_and_events(p);
        replay_graph(capture_graph(3), 2);
        launch_from_threads(device, p);
        OK(hipGetLastError());
        OK(hipDeviceSynchronize());
        OK(hipFree(p));
    }
    puts("hip_test ok");
    return fflush(stdout);
}

extern "C" void launch_one() {
    static float *p = device_floats(256);
    reverse_20us<<<dim3(3, 2), 256, 512>>>(p);
}

static void copies() {
    const size_t mib = 1 << 20;
    float *a = device_floats(mib), *b = device_floats(mib), *pinned;
    OK(hipHostMalloc(&pinned, 4 * mib));
    OK(hipMemcpy(a, pinned, 4 * mib, hipMemcpyHostToDevice));
    OK(hipMemcpy(b, a, 3 * mib, hipMemcpyDefault));
    OK(hipMemcpyAsync(pinned, b, 2 * mib, hipMemcpyDeviceToHost, nullptr));
    OK(hipMemsetD32((hipDeviceptr_t)a, 7, mib / 4));
    OK(hipDeviceSynchronize());
    OK(hipFree(a));
}

static void launch_and_end(const std::string &how, int count) {
    if (how == "atexit") {
        static const int handler_count = count;
        // Not with <<<>>>, which would write to a thread-local stack that HIP has freed by then.
        atexit([] {
            float *p = device_floats(256), factor = 2;
            void *arguments[] = {&p, &factor};
            for (int i = 1; i < handler_count; i++) OK(hipLaunchKernel((const void *)scale_100us, 1, 64, arguments, 0, nullptr));
        });
        return launch_and_end("nosync", 1);
    }
    float *p = device_floats(256);
    for (int i = 0; i < count; i++) scale_100us<<<1, 64>>>(p, 2);
    if (how != "nosync") OK(hipDeviceSynchronize());
    if (how == "_exit") _exit(0);
    if (how == "abort") abort();
    if (how == "kill") raise(SIGKILL);
    EXPECT(how == "return" || how == "nosync");
}

static void get_stuck(void (*kernel)()) {
    float *p = device_floats(256);
    for (int i = 0; i < 2; i++) slow_5000us<<<1, 64>>>(p);
    kernel<<<1, 64>>>();
    empty<<<1, 64>>>();
    OK(hipDeviceSynchronize());
}

static void launch_sizes(int count) {
    hipStream_t streams[3];
    for (hipStream_t &stream : streams) OK(hipStreamCreate(&stream));
    for (int i = 1; i <= count; i++) sized_10us<<<i, 128>>>();
    OK(hipDeviceSynchronize());
    for (int i = 1; i <= count; i++) streamed_200us<<<i, 128, 0, streams[i % 3]>>>();
    OK(hipDeviceSynchronize());
}

static void meet(void (*kernel)(), int count) {
    hipStream_t streams[2];
    for (hipStream_t &stream : streams) OK(hipStreamCreate(&stream));
    for (int i = 0; i < count; i++) {
        for (hipStream_t stream : streams) kernel<<<1, 64, 0, stream>>>();
        OK(hipDeviceSynchronize());
    }
    sized_10us<<<5, 128>>>();
    OK(hipDeviceSynchronize());
}

static int status() {
    int count = -1, failed = 0;
    void *p;
    auto step = [&](const char *name, hipError_t e) {
        printf(e ? "%s: %d %s (%s); " : "%s: ok; ", name, e, hipGetErrorName(e), hipGetErrorString(e));
        fflush(stdout);
        failed |= e != hipSuccess;
    };
    step("count", hipGetDeviceCount(&count));
    step("malloc", hipMalloc(&p, 256));
    empty<<<1, 64>>>();
    step("launch", hipGetLastError());
    step("sync", hipDeviceSynchronize());
    printf("%d device(s)\n", count);
    return failed;
}

static void launch_batch() {
    for (int i = 0; i < BATCH; i++) empty<<<1, 64>>>();
    OK(hipDeviceSynchronize());
}

static void call_batch() {
    for (int i = 0, device; i < BATCH; i++) OK(hipGetDevice(&device));
}

int main(int argc, char **argv) {
    if (argc == 1) return run_all();
    std::string mode = argv[1];
    int n = atoi(argv[argc - 1]);
    if (mode == "status") return status();
    if (mode == "one") launch_one();
    else if (mode == "copies") copies();
    else if (mode == "end" && argc == 4) launch_and_end(argv[2], n);
    else if (mode == "hang") get_stuck(kernel_that_hangs);
    else if (mode == "fault") get_stuck(kernel_that_faults);
    else if (mode == "graph" && n > 0) replay_graph(capture_graph(n), 10);
    else if (mode == "sizes") launch_sizes(n);
    else if (mode == "meet") meet(kernel_that_meets, n);
    else if (mode == "collective") meet(ncclDevKernel_that_meets, n);
    else if (mode == "launches" && n > 0) bench(n, launch_batch);
    else if (mode == "calls" && n > 0) bench(n, call_batch);
    else return fputs("unknown mode: see the top of hip_test.hip\n", stderr), 2;
}
