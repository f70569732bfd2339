/* vk_lifecycle CASE: unusual ways to create a device or to end a process.
 *   const_features  the feature chain is in read-only memory; it runs 1 dispatch
 *   watch_features  it is writable, and the driver's allocations abort if it has changed; 1 dispatch
 *   transfer_queue  it fills a buffer 3 times on a transfer-only queue
 *   no_wait         it runs 1 dispatch, submits 20 long ones and returns at once
 *   exit_handler    it runs 1 dispatch, and a handler that precedes the device runs 100, without a Vulkan wait */
#include "vk_common.h"
#include <unistd.h>

static const VkPhysicalDeviceVulkan12Features CONST_V12 = {INFO(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)};
static const VkPhysicalDeviceFeatures2 CONST_FEATURES = {INFO(PHYSICAL_DEVICE_FEATURES_2, .pNext = (void *)&CONST_V12)};
static VkPhysicalDeviceVulkan12Features v12 = {INFO(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)};
static VkPhysicalDeviceFeatures2 features = {INFO(PHYSICAL_DEVICE_FEATURES_2, .pNext = &v12)};
static int allocation_count;

#define UNUSED __attribute__((unused))

static void *allocate_checked(void *data UNUSED, size_t size, size_t alignment, VkSystemAllocationScope scope UNUSED) {
    if (v12.hostQueryReset || features.features.pipelineStatisticsQuery) abort();
    allocation_count++;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void *reallocate(void *data UNUSED, void *block, size_t size, size_t alignment UNUSED, VkSystemAllocationScope scope UNUSED) {
    return realloc(block, size);
}

static void deallocate(void *data UNUSED, void *block) { free(block); }

static VkCommandBuffer record_dispatches(int dispatch_count, uint32_t spin_count) {
    VkCommandBuffer commands = begin(0, NULL);
    bind_bump(commands, spin_count);
    while (dispatch_count--) vkCmdDispatch(commands, 1, 1, 1);
    return end(commands);
}

static void dispatch_at_exit(void) {
    submit(1, (VkCommandBuffer[]){record_dispatches(100, 0)}, VK_NULL_HANDLE);
    while (*count < 101) usleep(1000);
    usleep(500000);
}

static int fill_on_transfer_queue(void) {
    VkQueueFamilyProperties families[16];
    uint32_t family_count = 16, family = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(gpu, &family_count, families);
    while (family < family_count && (families[family].queueFlags & ~VK_QUEUE_SPARSE_BINDING_BIT) != VK_QUEUE_TRANSFER_BIT) family++;
    if (family == family_count || !create_device(NULL, NULL, family, NULL)) return 2;
    make_bump();
    VkCommandBuffer commands = begin(0, NULL);
    vkCmdFillBuffer(commands, counter, 0, 64, 7);
    end(commands);
    for (int i = 0; i < 3; i++) run(1, &commands);
    return *count != 7;
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    int is_watched = !strcmp(argv[1], "watch_features");
    if (!strcmp(argv[1], "exit_handler")) atexit(dispatch_at_exit);
    create_instance(VK_API_VERSION_1_2, NULL);
    if (!strcmp(argv[1], "transfer_queue")) return fill_on_transfer_queue();

    static const VkAllocationCallbacks ALLOCATOR = {.pfnAllocation = allocate_checked, .pfnReallocation = reallocate, .pfnFree = deallocate};
    if (!create_device(is_watched ? &features : &CONST_FEATURES, NULL, 0, is_watched ? &ALLOCATOR : NULL)) return 2;
    if (is_watched && !allocation_count) return 3;
    make_bump();
    run(1, (VkCommandBuffer[]){record_dispatches(1, 0)});
    if (!strcmp(argv[1], "no_wait")) submit(1, (VkCommandBuffer[]){record_dispatches(20, 60000)}, VK_NULL_HANDLE);
    return 0;
}
