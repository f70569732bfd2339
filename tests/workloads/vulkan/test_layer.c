/* A layer for one instance and one device. It gives lavapipe what no installable driver has:
 *   - the commands of test_layer.h;
 *   - with TEST_LAYER_TRANSFER_ONLY, a queue family that can neither reset queries nor copy their results;
 *   - with MESA_VK_TRACE=rgp, RADV's thread traces: a file that holds the process id, for each submit or
 *     triggered frame. It runs the shell command TEST_LAYER_DURING_TRACE before the call returns. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vk_layer.h>

#include "test_layer.h"

#define NEXT(name) ((PFN_##name)next_device_lookup(device, #name))

static PFN_vkGetInstanceProcAddr next_instance_lookup;
static PFN_vkGetDeviceProcAddr next_device_lookup;
static PFN_vkGetPhysicalDeviceQueueFamilyProperties next_get_families;
static VkInstance instance;
static VkDevice device;

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator, VkInstance *created) {
    VkLayerInstanceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO) link = (void *)link->pNext;
    next_instance_lookup = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateInstance)next_instance_lookup(NULL, "vkCreateInstance"))(info, allocator, created);
    instance = *created;
    next_get_families = (void *)next_instance_lookup(instance, "vkGetPhysicalDeviceQueueFamilyProperties");
    return result;
}

static VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator,
                              VkDevice *created) {
    VkLayerDeviceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO) link = (void *)link->pNext;
    next_device_lookup = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateDevice)next_instance_lookup(instance, "vkCreateDevice"))(gpu, info, allocator, created);
    device = *created;
    return result;
}

static void dispatch(VkCommandBuffer commands, uint64_t a, float b, uint64_t c, float d, uint64_t e, float f, uint64_t g,
                     float h, uint64_t i, float j, uint64_t k, float l, uint64_t m, float n, float o, float p) {
    printf("%lu %g %lu %g %lu %g %lu %g %lu %g %lu %g %lu %g %g %g\n", a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);
    NEXT(vkCmdDispatch)(commands, 1, 1, 1);
}

static VkResult set_state(VkCommandBuffer commands) { return commands ? VK_INCOMPLETE : VK_ERROR_UNKNOWN; }

static void get_transfer_families(VkPhysicalDevice gpu, uint32_t *count, VkQueueFamilyProperties *families) {
    next_get_families(gpu, count, families);
    for (uint32_t i = 0; families && i < *count; i++) families[i].queueFlags = VK_QUEUE_TRANSFER_BIT;
}

static void write_trace(void) {
    char path[256];
    snprintf(path, sizeof path, "/tmp/%s_2027.01.01_00.00.00.rgp", program_invocation_short_name);
    FILE *file = fopen(path, "w");
    if (!file) abort();
    fprintf(file, "%d\n", getpid());
    fclose(file);
    const char *command = getenv("TEST_LAYER_DURING_TRACE");
    if (command && system(command)) abort();
}

static VkResult trace_submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    if (count && getenv("MESA_VK_TRACE_PER_SUBMIT")) write_trace();
    return NEXT(vkQueueSubmit)(queue, count, infos, fence);
}

static VkResult trace_present(VkQueue queue, const VkPresentInfoKHR *info) {
    static int is_tracing;
    const char *trigger = getenv("MESA_VK_TRACE_TRIGGER");
    if (is_tracing) write_trace();
    is_tracing = trigger && !unlink(trigger);
    return NEXT(vkQueuePresentKHR)(queue, info);
}

#define PROVIDE(command, function) if (!strcmp(name, #command)) return (PFN_vkVoidFunction)(function)

static PFN_vkVoidFunction look_up_device(VkDevice handle, const char *name) {
    PROVIDE(vkGetDeviceProcAddr, look_up_device);
    PROVIDE(vkCmdDispatchTEST, dispatch);
    PROVIDE(vkCmdSetStateTEST, set_state);
    PROVIDE(vkCmdBindPipelineTEST, NEXT(vkCmdBindPipeline));
    PROVIDE(vkCmdBeginRenderingTEST, NEXT(vkCmdBeginRendering));
    PROVIDE(vkCmdEndRenderingTEST, NEXT(vkCmdEndRendering));
    PROVIDE(vkQueueSubmitTEST, NEXT(vkQueueSubmit));
    if (getenv("TEST_LAYER_TRANSFER_ONLY")) {
        PROVIDE(vkCmdResetQueryPool, abort);
        PROVIDE(vkCmdCopyQueryPoolResults, abort);
    }
    const char *trace = getenv("MESA_VK_TRACE");
    if (trace && !strcmp(trace, "rgp")) {
        PROVIDE(vkQueueSubmit, trace_submit);
        PROVIDE(vkQueuePresentKHR, trace_present);
    }
    return next_device_lookup(handle, name);
}

static PFN_vkVoidFunction look_up_instance(VkInstance handle, const char *name) {
    PROVIDE(vkGetInstanceProcAddr, look_up_instance);
    PROVIDE(vkCreateInstance, create_instance);
    PROVIDE(vkCreateDevice, create_device);
    if (getenv("TEST_LAYER_TRANSFER_ONLY")) PROVIDE(vkGetPhysicalDeviceQueueFamilyProperties, get_transfer_families);
    return next_instance_lookup(handle, name);
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *interface) {
    interface->pfnGetInstanceProcAddr = look_up_instance;
    interface->pfnGetDeviceProcAddr = look_up_device;
    return VK_SUCCESS;
}
