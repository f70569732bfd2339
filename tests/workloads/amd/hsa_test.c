// hsa_test                    lists the agents
// hsa_test CODE_OBJECT        dispatches and copies, and checks the times of its own signals
// hsa_test CODE_OBJECT MODE   counters:  reads counters around a dispatch; needs a libhsa-amd-aqlprofile64.so
//                             again:     does it all twice, with a shutdown between
//                             shared:    kernels and copies that count one signal down, or reuse it at once
//                             burst:     many more packets than the queue holds, with few doorbells
//                             untimed:   dispatches that get no timestamps among others, with each kind of signal
//                             clusters:  a dispatch in the vendor's extended packet, as on gfx1250
//                             blits:     copies that ROCr does with its own kernels, with a used signal
//                             handles:   dispatches through three queues in turn, which it then destroys one by one
//                             series:    ten dispatches with no signal, and one with a signal
//                             stuck:     exits while a kernel waits behind a barrier that never opens
//                             beside:    a short kernel while a collective runs on another queue, and one after it
//                             with-hip LIBRARY: a kernel, one through `launch_one` of that HIP library, and a third
//                             signals N: the time of a dispatch that has a signal of its own
//                             groups-of-G N, counted-groups-of-G N: the time of a dispatch when the host waits after
//                                        every G, without and with the counter packets of the mode `counters`
#include <dlfcn.h>
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_aqlprofile.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { BYTES = 1 << 20, QUEUE_SIZE = 1024, BARRIER_BIT = 1 << HSA_PACKET_HEADER_BARRIER };

static hsa_agent_t cpu, gpu;
static hsa_executable_t executable;
static hsa_queue_t *queue;
static char *host_in, *host_out, *device_buffer;
static void **arguments;

static hsa_status_t on_agent(hsa_agent_t agent, void *unused __attribute__((unused))) {
    char name[64];
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name));
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    printf("agent %s: %s\n", type == HSA_DEVICE_TYPE_GPU ? "GPU" : "CPU", name);
    *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t first_pool(hsa_amd_memory_pool_t pool, void *out) {
    *(hsa_amd_memory_pool_t *)out = pool;
    return HSA_STATUS_INFO_BREAK;
}

static void *allocate(hsa_agent_t owner, size_t bytes) {
    hsa_amd_memory_pool_t pool;
    void *memory;
    hsa_amd_agent_iterate_memory_pools(owner, first_pool, &pool);
    OK(hsa_amd_memory_pool_allocate(pool, bytes, 0, &memory));
    OK(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
    return memory;
}

static hsa_signal_t new_signal(int value) {
    hsa_signal_t signal;
    OK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

static bool ends_within(hsa_signal_t signal, uint64_t ns) {
    return !hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, ns, HSA_WAIT_STATE_BLOCKED);
}

static void await(hsa_signal_t signal) {
    while (!ends_within(signal, UINT64_MAX)) {}
}

static uint64_t enqueue(const void *packet) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(100);
    uint32_t head, *slot = (uint32_t *)queue->base_address + index % queue->size * 16;
    memcpy(slot + 1, (const char *)packet + 4, 60);
    memcpy(&head, packet, 4);
    __atomic_store_n(slot, head, __ATOMIC_RELEASE);
    return index;
}

static void submit(const void *packet) { hsa_signal_store_screlease(queue->doorbell_signal, enqueue(packet)); }

static hsa_kernel_dispatch_packet_t dispatch_of(const char *name, hsa_signal_t signal) {
    hsa_kernel_dispatch_packet_t packet = {
        .header = HSA_PACKET_TYPE_KERNEL_DISPATCH | BARRIER_BIT, .setup = 1,
        .workgroup_size_x = 64, .workgroup_size_y = 1, .workgroup_size_z = 1,
        .grid_size_x = 256, .grid_size_y = 1, .grid_size_z = 1,
        .kernarg_address = arguments, .completion_signal = signal};
    hsa_executable_symbol_t symbol;
    OK(hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &packet.kernel_object));
    return packet;
}

static hsa_amd_profiling_dispatch_time_t expect_duration(hsa_signal_t signal, long ns) {
    hsa_amd_profiling_dispatch_time_t time;
    OK(hsa_amd_profiling_get_dispatch_time(gpu, signal, &time));
    EXPECT(labs((long)(time.end - time.start) - ns) <= 2);
    return time;
}

enum { EVENTS = 4 };
#define EVENT(block, id) {HSA_VEN_AMD_AQLPROFILE_BLOCK_NAME_##block, 0, id}
// On gfx90a: SQ_WAVES, SQ_INST_CYCLES_SALU, GRBM_COUNT, GRBM_GUI_ACTIVE.
static const hsa_ven_amd_aqlprofile_event_t events[EVENTS] = {EVENT(SQ, 4), EVENT(SQ, 112), EVENT(GRBM, 0), EVENT(GRBM, 2)};

static hsa_status_t add_sample(hsa_ven_amd_aqlprofile_info_type_t type __attribute__((unused)),
                               hsa_ven_amd_aqlprofile_info_data_t *data, void *sums) {
    for (int i = 0; i < EVENTS; i++)
        if (!memcmp(&data->pmc_data.event, &events[i], sizeof *events)) ((uint64_t *)sums)[i] += data->pmc_data.result;
    return HSA_STATUS_SUCCESS;
}

static hsa_ven_amd_aqlprofile_pfn_t aql;

typedef struct {
    hsa_ven_amd_aqlprofile_profile_t profile;
    hsa_ext_amd_aql_pm4_packet_t start, read, stop;
    bool reads_apart; // Otherwise the stop packet reads.
} Probe;

static Probe new_probe(void) {
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_AQLPROFILE, 1, sizeof aql, &aql));
    Probe p = {.profile = {.agent = gpu, .type = HSA_VEN_AMD_AQLPROFILE_EVENT_TYPE_PMC, .events = events, .event_count = EVENTS}};
    OK(aql.hsa_ven_amd_aqlprofile_start(&p.profile, NULL)); // Without buffers it only fills in their sizes.
    p.profile.command_buffer.ptr = allocate(cpu, p.profile.command_buffer.size);
    p.profile.output_buffer.ptr = allocate(cpu, p.profile.output_buffer.size);
    OK(aql.hsa_ven_amd_aqlprofile_start(&p.profile, &p.start));
    OK(aql.hsa_ven_amd_aqlprofile_stop(&p.profile, &p.stop));
    p.reads_apart = !aql.hsa_ven_amd_aqlprofile_read(&p.profile, &p.read);
    p.start.header = p.read.header = p.stop.header = HSA_PACKET_TYPE_VENDOR_SPECIFIC | BARRIER_BIT;
    return p;
}

static void submit_counted(Probe *probe, const hsa_kernel_dispatch_packet_t *kernel, hsa_signal_t done) {
    probe->stop.completion_signal = done;
    enqueue(&probe->start);
    enqueue(kernel);
    if (probe->reads_apart) enqueue(&probe->read);
    submit(&probe->stop);
}

static void expect_counts(const Probe *probe, uint64_t waves, uint64_t ns) {
    uint64_t sums[EVENTS] = {0};
    OK(aql.hsa_ven_amd_aqlprofile_iterate_data(&probe->profile, add_sample, sums));
    EXPECT(sums[0] == waves && sums[1] == waves * 112 && sums[2] == ns * 17 / 10 && sums[3] == sums[2]);
}

static void read_counters(void) {
    Probe probe = new_probe();
    hsa_kernel_dispatch_packet_t kernel = dispatch_of("short_50us.kd", (hsa_signal_t){0});
    submit_counted(&probe, &kernel, new_signal(1));
    await(probe.stop.completion_signal);
    expect_counts(&probe, 4, 50000);
}

static int group_size;
static Probe *probes;

// Kernels must take 10 ns.
static void group_batch(void) {
    static hsa_signal_t done;
    if (!done.handle) done = new_signal(1);
    hsa_kernel_dispatch_packet_t kernel = dispatch_of("empty.kd", (hsa_signal_t){0});
    for (int group = 0; group < BATCH / group_size; group++) {
        hsa_signal_silent_store_relaxed(done, 1);
        for (int i = 0; i < group_size; i++) {
            hsa_signal_t signal = {i + 1 == group_size ? done.handle : 0};
            if (probes) submit_counted(&probes[i], &kernel, signal);
            else kernel.completion_signal = signal, submit(&kernel);
        }
        await(done);
        for (int i = 0; probes && i < group_size; i++) expect_counts(&probes[i], 4, 10);
    }
}

static void time_groups(const char *mode, int count) {
    group_size = atoi(strrchr(mode, '-') + 1);
    if (strstr(mode, "counted")) {
        EXPECT(probes = calloc(group_size, sizeof *probes));
        for (int i = 0; i < group_size; i++) probes[i] = new_probe();
    }
    bench(count, group_batch);
}

static void create_queue(void) {
    OK(hsa_queue_create(gpu, QUEUE_SIZE, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
}

static void run_beside_collective(void) {
    hsa_kernel_dispatch_packet_t collective = dispatch_of("nccl_300000us.kd", new_signal(1));
    hsa_kernel_dispatch_packet_t kernel = dispatch_of("long_2000us.kd", new_signal(1));
    hsa_queue_t *first = queue;
    create_queue();
    hsa_queue_t *second = queue;
    submit(&collective);
    queue = first;
    submit(&kernel);
    await(kernel.completion_signal);
    await(collective.completion_signal);
    kernel = dispatch_of("short_50us.kd", new_signal(1));
    submit(&kernel);
    await(kernel.completion_signal);
    OK(hsa_queue_destroy(second));
}

static void run_with_hip(const char *library) {
    void *hip = dlopen(library, RTLD_NOW);
    EXPECT(hip);
    for (int i = 0; i < 2; i++) {
        hsa_kernel_dispatch_packet_t kernel = dispatch_of("short_50us.kd", new_signal(1));
        submit(&kernel);
        await(kernel.completion_signal);
        if (i == 0) ((void (*)(void))dlsym(hip, "launch_one"))();
        OK(((int (*)(void))dlsym(hip, "hipDeviceSynchronize"))());
    }
}

// The kernel sits behind a barrier that the host opens.
static void dispatch_behind(hsa_packet_type_t barrier_type, const char *name, long ns) {
    hsa_barrier_and_packet_t barrier = {.header = barrier_type, .dep_signal = {new_signal(1)}};
    if (barrier_type == HSA_PACKET_TYPE_BARRIER_OR) barrier.dep_signal[1] = new_signal(1);
    hsa_kernel_dispatch_packet_t kernel = dispatch_of(name, new_signal(1));
    submit(&barrier);
    submit(&kernel);
    EXPECT(!ends_within(kernel.completion_signal, 10000000));
    uint64_t before, after;
    OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &before));
    hsa_signal_store_screlease(barrier.dep_signal[0], 0);
    await(kernel.completion_signal);
    OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &after));
    hsa_amd_profiling_dispatch_time_t time = expect_duration(kernel.completion_signal, ns);
    EXPECT(before <= time.start + 10 && time.end <= after);
    OK(hsa_signal_destroy(kernel.completion_signal));
}

static void copy_and_fill(void) {
    for (int i = 0; i < BYTES; i++) host_in[i] = (char)(i * 7);
    hsa_signal_t up = new_signal(1), down = new_signal(1);
    hsa_amd_profiling_async_copy_time_t time;
    OK(hsa_amd_profiling_async_copy_enable(true));
    OK(hsa_amd_memory_async_copy(device_buffer, gpu, host_in, cpu, BYTES, 0, NULL, up));
    OK(hsa_amd_memory_async_copy(host_out, cpu, device_buffer, gpu, BYTES, 1, &up, down));
    await(down);
    EXPECT(!memcmp(host_in, host_out, BYTES));
    OK(hsa_amd_profiling_get_async_copy_time(down, &time));
    EXPECT(time.start < time.end);
    OK(hsa_amd_memory_fill(device_buffer, 0x01010101, BYTES / 4));
    OK(hsa_memory_copy(host_out + 1, device_buffer, 999));
    EXPECT(host_out[0] == host_in[0] && host_out[1] == 1 && host_out[999] == 1 && host_out[1000] == host_in[1000]);
}

static void share_signals(void) {
    hsa_signal_t signal = new_signal(4);
    hsa_kernel_dispatch_packet_t slow = dispatch_of("long_2000us.kd", signal), quick = dispatch_of("short_50us.kd", signal);
    for (int i = 0; i < 3; i++) submit(&slow);
    submit(&quick);
    await(signal);
    expect_duration(signal, 50000);

    for (int i = 0; i < 100; i++) {
        hsa_signal_store_relaxed(signal, 1);
        submit(&quick);
        await(signal);
        expect_duration(signal, 50000);
    }

    hsa_signal_t gate = new_signal(1);
    hsa_signal_store_relaxed(signal, 3);
    for (int i = 1; i <= 3; i++) OK(hsa_amd_memory_async_copy(device_buffer, gpu, host_in, cpu, i * 4096, 1, &gate, signal));
    hsa_signal_store_screlease(gate, 0);
    await(signal);

    hsa_signal_store_relaxed(gate, 1);
    for (int i = 4; i <= 5; i++) {
        hsa_signal_add_relaxed(signal, 1);
        OK(hsa_amd_memory_async_copy(device_buffer, gpu, host_in, cpu, i * 4096, 1, &gate, signal));
    }
    hsa_signal_store_screlease(gate, 0);
    await(signal);
    OK(hsa_signal_destroy(signal));
}

// As a large graph does: hundreds of packets behind each doorbell, across the end of the ring.
static void burst(void) {
    hsa_kernel_dispatch_packet_t kernel = dispatch_of("empty.kd", (hsa_signal_t){0});
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < 599; i++) enqueue(&kernel);
        if (round == 9) kernel.completion_signal = new_signal(1);
        submit(&kernel);
        EXPECT(hsa_queue_load_write_index_relaxed(queue) == (round + 1) * 600u);
        if (round < 9) while ((round + 1) * 600u - hsa_queue_load_read_index_relaxed(queue) > 400) usleep(100);
    }
    await(kernel.completion_signal);
}

static void dispatch_series(void) {
    hsa_kernel_dispatch_packet_t kernel = dispatch_of("short_50us.kd", (hsa_signal_t){0});
    for (int i = 0; i < 10; i++) submit(&kernel);
    kernel.completion_signal = new_signal(1);
    submit(&kernel);
    await(kernel.completion_signal);
}

static void submit_kernel(const char *name, hsa_signal_t signal) {
    hsa_kernel_dispatch_packet_t kernel = dispatch_of(name, signal);
    submit(&kernel);
}

// Runs 5 kernels without timestamps and 8 with them.
static void dispatch_without_timestamps(void) {
    const char *timed = "long_2000us.kd", *untimed = "short_untimed_50us.kd";
    const hsa_signal_t signal = new_signal(1), none = {0};
    for (int i = 0; i < 4; i++) {
        hsa_signal_store_relaxed(signal, 1);
        submit_kernel(i == 1 ? untimed : timed, signal);
        await(signal);
    }
    // The second round reuses the profiler's signal of the first.
    for (int i = 0; i < 2; i++) {
        hsa_signal_store_relaxed(signal, 1);
        submit_kernel(i ? untimed : timed, none);
        submit_kernel(timed, signal);
        await(signal);
    }
    // The signal reaches 0 only through the dispatches behind the untimed ones.
    hsa_signal_t other = new_signal(2);
    hsa_signal_store_relaxed(signal, 2);
    submit_kernel(untimed, signal);
    submit_kernel(untimed, other);
    submit_kernel(timed, signal);
    await(signal);
    submit_kernel(timed, other);
    await(other);
    // The program destroys a signal that was never at 0.
    hsa_signal_store_relaxed(other, 2);
    submit_kernel(untimed, other);
    while (hsa_signal_load_scacquire(other) == 2) usleep(100);
    OK(hsa_signal_destroy(other));
}

// 5 x 3 x 2 clusters of 4 x 2 x 1 workgroups.
static void dispatch_clusters(void) {
    hsa_kernel_dispatch_packet_t kernel = dispatch_of("short_50us.kd", new_signal(1));
    kernel.header = HSA_PACKET_TYPE_VENDOR_SPECIFIC | BARRIER_BIT;
    kernel.setup = 3 | 3 << 8;
    kernel.grid_size_x = 5, kernel.grid_size_y = 3 | 2 << 16, kernel.grid_size_z = 4 | 2 << 8 | 1 << 16;
    submit(&kernel);
    await(kernel.completion_signal);
}

static void copy_with_blit_kernels(void) {
    hsa_signal_t signal = new_signal(1);
    submit_kernel("long_2000us.kd", signal);
    await(signal);
    for (int i = 1; i <= 2; i++) {
        hsa_signal_store_relaxed(signal, 1);
        OK(hsa_amd_memory_async_copy(device_buffer + BYTES / 2, gpu, device_buffer, gpu, i * 4096, 0, NULL, signal));
        await(signal);
    }
}

static void dispatch_through_handles(void) {
    hsa_queue_t *queues[3] = {queue};
    for (int i = 1; i < 3; i++) create_queue(), queues[i] = queue;
    hsa_kernel_dispatch_packet_t kernel = dispatch_of("short_50us.kd", (hsa_signal_t){0});
    for (int first = 0; first < 3; first++) {
        uint64_t indices[3];
        for (int i = first; i < 3; i++) queue = queues[i], indices[i] = enqueue(&kernel);
        for (int i = first; i < 3; i++) hsa_signal_store_screlease(queues[i]->doorbell_signal, indices[i]);
        for (int i = first; i < 3; i++) queue = queues[i], dispatch_series();
        if (first < 2) OK(hsa_queue_destroy(queues[first]));
    }
}

static void exit_while_stuck(void) {
    hsa_barrier_and_packet_t barrier = {.header = HSA_PACKET_TYPE_BARRIER_AND, .dep_signal = {new_signal(1)}};
    hsa_kernel_dispatch_packet_t kernel = dispatch_of("short_50us.kd", (hsa_signal_t){0});
    submit(&barrier);
    submit(&kernel);
    exit(0);
}

static void signal_batch(void) {
    static hsa_kernel_dispatch_packet_t kernels[BATCH];
    for (int i = 0; i < BATCH; i++) {
        if (!kernels[i].header) kernels[i] = dispatch_of("empty.kd", new_signal(1));
        hsa_signal_silent_store_relaxed(kernels[i].completion_signal, 1);
        submit(&kernels[i]);
    }
    await(kernels[BATCH - 1].completion_signal);
}

static void load(const char *code_object) {
    hsa_code_object_reader_t reader;
    OK(hsa_code_object_reader_create_from_file(open(code_object, O_RDONLY), &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
    OK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    OK(hsa_executable_freeze(executable, NULL));
    host_in = allocate(cpu, BYTES), host_out = allocate(cpu, BYTES), device_buffer = allocate(gpu, BYTES);
    arguments = allocate(cpu, 4096);
    arguments[0] = device_buffer;
    create_queue();
}

static void run(const char *code_object, const char *mode, const char *argument) {
    int count = argument ? atoi(argument) : BATCH;
    OK(hsa_init());
    OK(hsa_iterate_agents(on_agent, NULL));
    EXPECT(gpu.handle);
    if (code_object) {
        load(code_object);
        if (!strcmp(mode, "counters")) read_counters();
        else if (!strcmp(mode, "shared")) share_signals();
        else if (!strcmp(mode, "burst")) burst();
        else if (!strcmp(mode, "untimed")) dispatch_without_timestamps();
        else if (!strcmp(mode, "clusters")) dispatch_clusters();
        else if (!strcmp(mode, "blits")) copy_with_blit_kernels();
        else if (!strcmp(mode, "handles")) dispatch_through_handles();
        else if (!strcmp(mode, "series")) dispatch_series();
        else if (!strcmp(mode, "stuck")) exit_while_stuck();
        else if (!strcmp(mode, "beside")) run_beside_collective();
        else if (!strcmp(mode, "with-hip")) run_with_hip(argument);
        else if (strstr(mode, "groups-of-")) time_groups(mode, count);
        else if (!strcmp(mode, "signals")) bench(count, signal_batch);
        else {
            dispatch_behind(HSA_PACKET_TYPE_BARRIER_AND, "short_50us.kd", 50000);
            dispatch_behind(HSA_PACKET_TYPE_BARRIER_OR, "long_2000us.kd", 2000000);
            copy_and_fill();
        }
        OK(hsa_amd_memory_pool_free(device_buffer));
        OK(hsa_queue_destroy(queue));
        OK(hsa_executable_destroy(executable));
    }
    OK(hsa_shut_down());
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[2] : "";
    run(argv[1], mode, argc > 3 ? argv[3] : NULL);
    if (!strcmp(mode, "again")) run(argv[1], mode, NULL);
    if (strcmp(mode, "signals")) puts("hsa_test ok");
}
