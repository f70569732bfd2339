/* A layer for beneath prof's.
 * It implements the allocation functions of cl_khr_unified_svm, which no packaged driver has, on OpenCL 2.0's SVM.
 * And it counts event queries, and returns the count from the extension function clGetEventQueryCountTEST. */
#include "cl_common.h"
#include <CL/cl_layer.h>

enum { SVM_TYPE_CAPABILITIES = 0x0909, DEVICE_OWNED = 1 << 2, HOST_OWNED = 1 << 5 };

static cl_icd_dispatch table;
static const cl_icd_dispatch *next;
static __thread uint64_t event_query_count;

static cl_int write_result(const void *result, size_t size, void *value, size_t *size_ret) {
    if (value) memcpy(value, result, size);
    if (size_ret) *size_ret = size;
    return CL_SUCCESS;
}

static void *allocate_svm(cl_context context, const cl_properties *properties, cl_uint type, size_t size, cl_int *status) {
    (void)properties, (void)type;
    if (status) *status = CL_SUCCESS;
    return next->clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);
}

static cl_int free_svm(cl_context context, const cl_properties *properties, cl_bitfield flags, void *pointer) {
    (void)properties, (void)flags;
    next->clSVMFree(context, pointer);
    return CL_SUCCESS;
}

static uint64_t get_event_query_count(void) { return event_query_count; }

static void *find_function(cl_platform_id platform, const char *name) {
    if (!strcmp(name, "clSVMAllocWithPropertiesKHR")) return allocate_svm;
    if (!strcmp(name, "clSVMFreeWithPropertiesKHR")) return free_svm;
    if (!strcmp(name, "clGetEventQueryCountTEST")) return get_event_query_count;
    return next->clGetExtensionFunctionAddressForPlatform(platform, name);
}

static cl_int get_platform_info(cl_platform_id platform, cl_uint name, size_t size, void *value, size_t *size_ret) {
    const cl_bitfield types[] = {DEVICE_OWNED, HOST_OWNED};
    if (name == SVM_TYPE_CAPABILITIES) return write_result(types, sizeof types, value, size_ret);
    return next->clGetPlatformInfo(platform, name, size, value, size_ret);
}

static cl_int get_profiling_info(cl_event event, cl_uint name, size_t size, void *value, size_t *size_ret) {
    event_query_count++;
    return next->clGetEventProfilingInfo(event, name, size, value, size_ret);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    (void)size;
    return name == CL_LAYER_API_VERSION ? write_result(&version, sizeof version, value, size_ret) : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret, const cl_icd_dispatch **table_ret) {
    const cl_uint own_count = sizeof table / sizeof(void *);
    next = target;
    table.clGetExtensionFunctionAddressForPlatform = find_function;
    table.clGetPlatformInfo = get_platform_info;
    table.clGetEventProfilingInfo = get_profiling_info;
    *count_ret = count < own_count ? count : own_count;
    *table_ret = &table;
    return CL_SUCCESS;
}
