// Another HSA tool, loaded beside prof. OTHER_TOOL says what it does:
//   intercept      makes every queue an intercept queue, and counts the dispatches
//   move_signals   the same, and moves the signal of every second dispatch to a barrier, as rocprofiler-sdk does
//   interpose      hooks the doorbell, and replaces the signal of each dispatch in the ring
//   watch_doorbell hooks the doorbell, and changes nothing
//   own_queues     counts the queues that ROCr creates for itself
//   callback       takes HIP's tracer callback and wraps an HSA function, as roctracer does
//   no_intercept   makes ROCr refuse intercept queues
//   new_table      gives the AMD extension table a major version from the future
//   other_creator  makes queues past the tools between two copies of it, as hsa_amd_queue_create does
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct table { uint32_t major, bytes, step, reserved; void *slots[]; };
struct api_table { uint32_t header[4]; struct table *core, *extension; };
enum { AGENT_GET_INFO = 6, QUEUE_CREATE = 7, SIGNAL_CREATE = 37, STORE_SCRELEASE = 42 };
enum { ASYNC_HANDLER = 7, INTERCEPT_CREATE = 37, INTERCEPT_REGISTER = 38, RUNTIME_QUEUE_REGISTER = 41 };
enum { DOMAIN_API = 3 };

typedef __typeof__(hsa_queue_create) create_t;
typedef void writer_t(const void *packets, uint64_t count);
typedef void handler_t(const void *packets, uint64_t count, uint64_t index, void *data, writer_t *write);

static create_t *create_intercepted, *next_create;
static __typeof__(hsa_signal_create) *create_signal;
static __typeof__(hsa_signal_store_screlease) *next_store;
static __typeof__(hsa_amd_signal_async_handler) *set_handler;
static hsa_queue_t *last_queue;
static hsa_status_t (*add_handler)(hsa_queue_t *, handler_t *, void *);
static __typeof__(hsa_agent_get_info) *next_get_info;
static volatile hsa_status_t last_status;
static _Atomic long seen;

static bool is_mode(const char *name) {
    const char *mode = getenv("OTHER_TOOL");
    return mode && !strcmp(mode, name);
}

static bool is_dispatch(const hsa_kernel_dispatch_packet_t *packet) {
    return (packet->header & 255) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
}

// Returns the signal that the packet had.
static hsa_signal_t replace_signal(hsa_kernel_dispatch_packet_t *packet) {
    hsa_signal_t original = packet->completion_signal;
    if (create_signal(1, 0, NULL, &packet->completion_signal)) abort();
    return original;
}

static void on_packets(const void *packets, uint64_t count, uint64_t index, void *data, writer_t *write) {
    (void)index, (void)data;
    hsa_kernel_dispatch_packet_t *rewritten = calloc(2 * count, sizeof *rewritten), *next = rewritten;
    if (!rewritten) abort();
    for (uint64_t i = 0; i < count; i++) {
        hsa_kernel_dispatch_packet_t *packet = next++;
        *packet = ((const hsa_kernel_dispatch_packet_t *)packets)[i];
        if (is_dispatch(packet) && ++seen % 2 == 0 && is_mode("move_signals")) {
            next->header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
            next++->completion_signal = replace_signal(packet);
        }
    }
    write(rewritten, next - rewritten);
    free(rewritten);
}

static hsa_status_t create_and_remember(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                                        void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                                        uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
    hsa_status_t status = next_create(agent, size, type, on_error, data, scratch, lds, queue);
    last_queue = *queue;
    return status;
}

// Gives the original signal times that are not the kernel's, as a barrier behind it would.
static bool forward_completion(hsa_signal_value_t value, void *original) {
    (void)value;
    amd_signal_t *signal = original;
    signal->start_ts = 1ull << 40, signal->end_ts = signal->start_ts + 1;
    next_store((hsa_signal_t){(uint64_t)original}, 0);
    return false;
}

static void ring_doorbell(hsa_signal_t signal, hsa_signal_value_t index) {
    if (last_queue && signal.handle == last_queue->doorbell_signal.handle && is_mode("interpose")) {
        hsa_kernel_dispatch_packet_t *packet = (hsa_kernel_dispatch_packet_t *)last_queue->base_address + index % last_queue->size;
        if (is_dispatch(packet)) {
            void *original = (void *)replace_signal(packet).handle;
            if (set_handler(packet->completion_signal, HSA_SIGNAL_CONDITION_LT, 1, forward_completion, original)) abort();
        }
    }
    next_store(signal, index);
}

static void count_queue(const hsa_queue_t *queue, hsa_agent_t agent, void *data) {
    (void)queue, (void)agent, (void)data;
    seen++;
}

static hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                           void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t scratch,
                           uint32_t lds, hsa_queue_t **queue) {
    hsa_status_t status = create_intercepted(agent, size, type, on_error, data, scratch, lds, queue);
    return status ? status : add_handler(*queue, on_packets, NULL);
}

static hsa_status_t refuse(void) { return HSA_STATUS_ERROR_OUT_OF_RESOURCES; }

static int on_hip_call(uint32_t domain, uint32_t operation, void *data) {
    (void)operation, (void)data;
    seen += domain == DOMAIN_API;
    return -1;
}

static hsa_status_t get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
    hsa_status_t status = next_get_info(agent, attribute, value);
    last_status = status;
    return status;
}

// The first copy leaves ROCr's own function in the environment, and the second puts it back.
static void bypass(void **slot) {
    char text[32];
    const char *left = getenv("OTHER_TOOL_SLOT");
    if (left) sscanf(left, "%p", slot);
    snprintf(text, sizeof text, "%p", *slot);
    setenv("OTHER_TOOL_SLOT", text, 1);
}

static void report(void) { printf("the other tool saw %ld\n", seen); }

bool OnLoad(struct api_table *table) {
    void **core = table->core->slots, **extension = table->extension->slots;
    create_signal = core[SIGNAL_CREATE];
    if (is_mode("interpose") || is_mode("watch_doorbell")) {
        set_handler = extension[ASYNC_HANDLER];
        next_create = core[QUEUE_CREATE], core[QUEUE_CREATE] = create_and_remember;
        next_store = core[STORE_SCRELEASE], core[STORE_SCRELEASE] = ring_doorbell;
    }
    if (is_mode("own_queues") && ((hsa_status_t (*)(void *, void *))extension[RUNTIME_QUEUE_REGISTER])(count_queue, NULL)) abort();
    if (is_mode("intercept") || is_mode("move_signals")) {
        create_intercepted = extension[INTERCEPT_CREATE];
        add_handler = extension[INTERCEPT_REGISTER];
        core[QUEUE_CREATE] = create;
    }
    if (is_mode("callback")) {
        ((void (*)(void *))dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback"))(on_hip_call);
        next_get_info = core[AGENT_GET_INFO];
        core[AGENT_GET_INFO] = get_info;
    }
    if (is_mode("no_intercept")) extension[INTERCEPT_CREATE] = refuse;
    if (is_mode("new_table")) table->extension->major = 9;
    if (is_mode("other_creator")) bypass(&core[QUEUE_CREATE]);
    atexit(report);
    return true;
}
