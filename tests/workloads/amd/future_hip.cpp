// Stands for the HIP releases after 7.2, which no distribution packages. As in those, each exported function calls
// through a dispatch table inside a try block, so it stays on the stack. The trace data is larger than 7.2's.
// FUTURE_HIP selects a variant that departs further from the known releases.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline, noipa))

extern "C" int hsa_init();

namespace {

enum Variant { LARGER, SHIFTED_ARGUMENTS, OVERWRITTEN_DATA, STATIC_DATA, INTERNAL_FUNCTION };
enum Operation { GET_DEVICE_COUNT = 1, DEVICE_GET, MALLOC, MEMCPY_OF_THE_FUTURE = 900 };

struct TraceData {
    uint64_t correlation_id, phase, arguments[230], timestamp, phase_data;
    void (*enter)(uint32_t, TraceData *), (*exit)(uint32_t, TraceData *);
};

int (*tracer)(uint32_t, uint32_t, void *);
thread_local volatile int last_status;
// Outside the thread-local block, where the plugin cannot restore it.
int sticky_error;

int finish(int status) {
    if (status) sticky_error = status;
    last_status = status;
    return status;
}

NOINLINE void initialize() {
    static int status = hsa_init();
    if (status) abort();
}

// Traces a call whose result is `status`.
template <Variant variant>
__attribute__((always_inline)) inline int trace(Operation operation, void *pointer, uint64_t size, int status) {
    initialize();
    static TraceData static_data;
    TraceData local_data, &data = variant == STATIC_DATA ? static_data : local_data;
    if (variant == OVERWRITTEN_DATA || variant == STATIC_DATA) memset(&data, 0x5a, sizeof data);
    bool is_traced = tracer && tracer(3, operation, &data) == 0;
    if (is_traced && data.enter) {
        // A plugin that used its table here would follow the pointer 8.
        data.arguments[0] = 8;
        data.arguments[variant == SHIFTED_ARGUMENTS] = (uint64_t)pointer;
        data.arguments[2] = size;
        data.enter(operation, &data);
    }
    finish(status);
    if (is_traced && data.exit) data.exit(operation, &data);
    return status;
}

// Crashes if it is called like hipGetDeviceCount.
NOINLINE int count_internally(const int *, const int *required, int *count) {
    return trace<LARGER>(GET_DEVICE_COUNT, count, 0, count ? 0 : *required);
}

template <Variant variant> NOINLINE int count_devices(int *count) {
    const int invalid_value = 1;
    if (count) *count = 1;
    if (variant == INTERNAL_FUNCTION) return finish(count_internally(nullptr, &invalid_value, count));
    return trace<variant>(GET_DEVICE_COUNT, count, 0, count ? 0 : invalid_value);
}

template <Variant variant> NOINLINE int call(Operation operation, void *pointer, uint64_t size, int status) {
    return trace<variant>(operation, pointer, size, status);
}

struct Table {
    const char *name;
    int (*count_devices)(int *);
    int (*call)(Operation, void *, uint64_t, int);
};

// It leaves stale words on the stack, where the next function's hooks will lie.
NOINLINE const Table *get_table() {
    static const Table tables[] = {
        {"larger", count_devices<LARGER>, call<LARGER>},
        {"shifted-arguments", count_devices<SHIFTED_ARGUMENTS>, call<SHIFTED_ARGUMENTS>},
        {"overwritten-data", count_devices<OVERWRITTEN_DATA>, call<OVERWRITTEN_DATA>},
        {"static-data", count_devices<STATIC_DATA>, call<STATIC_DATA>},
        {"internal-function", count_devices<INTERNAL_FUNCTION>, call<LARGER>},
    };
    volatile char stale[256];
    for (volatile char &byte : stale) byte = 0x5a;
    const char *name = getenv("FUTURE_HIP");
    for (const Table &table : tables)
        if (name && !strcmp(table.name, name)) return &table;
    abort();
}

} // namespace

#define DISPATCH(expression) try { return get_table()->expression; } catch (...) { return 999; }

extern "C" {

int hipGetDeviceCount(int *count) { DISPATCH(count_devices(count)) }
int hipDeviceGet(int *device, int index) { DISPATCH(call(DEVICE_GET, device, 0, index ? 101 : 0)) }
int hipMemcpyOfTheFuture() { DISPATCH(call(MEMCPY_OF_THE_FUTURE, nullptr, 0, 0)) }

int hipMalloc(void **pointer, size_t bytes) {
    *pointer = &sticky_error;
    DISPATCH(call(MALLOC, pointer, bytes, 0))
}

int hipPeekAtLastError() { return sticky_error; }

int hipGetLastError() {
    int error = sticky_error;
    sticky_error = 0;
    return error;
}

int hipRuntimeGetVersion(int *version) {
    *version = 100100000;
    return 0;
}

void hipGetDevicePropertiesR0600() {}

// Operation 450 has no name, as in 7.2, so that only the version shows that this release is newer.
const char *hipApiName(uint32_t operation) {
    switch (operation) {
    case GET_DEVICE_COUNT: return "hipGetDeviceCount";
    case DEVICE_GET: return "hipDeviceGet";
    case MALLOC: return "hipMalloc";
    case MEMCPY_OF_THE_FUTURE: return "hipMemcpyOfTheFuture";
    default: return "unknown";
    }
}

void hipRegisterTracerCallback(int (*callback)(uint32_t, uint32_t, void *)) { tracer = callback; }
}
