/* Shared by the Vulkan workloads: a device, a counter, and a compute pipeline that adds 1 to it.
 * VK_WORKLOAD_DEVICE picks the device by part of its name. */
#ifndef VK_COMMON_H
#define VK_COMMON_H
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <vulkan/vulkan.h>

#include "bump.comp.h"

#define MUST(call) must(call, #call)
#define INFO(type, ...) .sType = VK_STRUCTURE_TYPE_##type, ##__VA_ARGS__
#define LOAD(name) PFN_##name name = (PFN_##name)vkGetInstanceProcAddr(instance, #name)

static VkInstance instance;
static VkPhysicalDevice gpu;
static VkPhysicalDeviceProperties properties;
static VkDevice device;
static VkQueue queue;
static VkCommandPool pool;
static VkBuffer counter;
static VkDeviceMemory counter_memory;
static volatile uint32_t *count;
static VkDescriptorSetLayout set_layout;
static VkDescriptorPool descriptors;
static VkDescriptorSet set;
static VkPipelineLayout layout;
static VkPipeline bump;
static VkFence fence;

static inline void must(VkResult result, const char *what) {
    if (result == VK_SUCCESS) return;
    fprintf(stderr, "%s failed: %d\n", what, result);
    exit(2);
}

static inline uint64_t now_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (uint64_t)t.tv_sec * 1000000000u + t.tv_nsec;
}

static inline VkDeviceMemory allocate(VkMemoryRequirements needs, VkMemoryPropertyFlags flags, const void *next) {
    VkPhysicalDeviceMemoryProperties all;
    vkGetPhysicalDeviceMemoryProperties(gpu, &all);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (all.memoryTypes[type].propertyFlags & flags) != flags) type++;
    VkDeviceMemory memory;
    VkMemoryAllocateInfo info = {INFO(MEMORY_ALLOCATE_INFO, .pNext = next, .allocationSize = needs.size, .memoryTypeIndex = type)};
    MUST(vkAllocateMemory(device, &info, NULL, &memory));
    return memory;
}

static inline VkPipelineShaderStageCreateInfo stage(VkShaderStageFlagBits kind, const uint32_t *code, size_t size) {
    VkPipelineShaderStageCreateInfo made = {INFO(PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = kind, .pName = "main")};
    VkShaderModuleCreateInfo info = {INFO(SHADER_MODULE_CREATE_INFO, .codeSize = size, .pCode = code)};
    MUST(vkCreateShaderModule(device, &info, NULL, &made.module));
    return made;
}

/* Also selects `gpu`. */
static inline void create_instance(uint32_t version, const void *next) {
    const char *extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME, *wanted = getenv("VK_WORKLOAD_DEVICE");
    VkApplicationInfo program = {INFO(APPLICATION_INFO, .apiVersion = version)};
    VkInstanceCreateInfo info = {INFO(INSTANCE_CREATE_INFO, .pNext = next, .pApplicationInfo = &program, .enabledExtensionCount = 1,
                                      .ppEnabledExtensionNames = &extension)};
    MUST(vkCreateInstance(&info, NULL, &instance));
    VkPhysicalDevice gpus[16];
    uint32_t found = 16;
    MUST(vkEnumeratePhysicalDevices(instance, &found, gpus));
    for (uint32_t i = 0; i < found && !gpu; i++) {
        vkGetPhysicalDeviceProperties(gpus[i], &properties);
        if (!wanted || strstr(properties.deviceName, wanted)) gpu = gpus[i];
    }
    must(gpu ? VK_SUCCESS : VK_ERROR_UNKNOWN, "finding the device");
}

static inline int has_extension(const char *name) {
    static VkExtensionProperties extensions[1024];
    uint32_t extension_count = 1024;
    MUST(vkEnumerateDeviceExtensionProperties(gpu, NULL, &extension_count, extensions));
    for (uint32_t i = 0; i < extension_count; i++)
        if (!strcmp(extensions[i].extensionName, name)) return 1;
    return 0;
}

/* `extensions` is null or ends in null. Returns 0 if the driver lacks one of them. */
static inline int create_device(const void *features, const char *const *extensions, uint32_t family,
                                const VkAllocationCallbacks *allocator) {
    VkDeviceQueueCreateInfo one = {INFO(DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = family, .queueCount = 1,
                                        .pQueuePriorities = &(float){1})};
    VkDeviceCreateInfo logical = {INFO(DEVICE_CREATE_INFO, .pNext = features, .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &one, .ppEnabledExtensionNames = extensions)};
    for (; extensions && extensions[logical.enabledExtensionCount]; logical.enabledExtensionCount++)
        if (!has_extension(extensions[logical.enabledExtensionCount])) return 0;
    MUST(vkCreateDevice(gpu, &logical, allocator, &device));
    vkGetDeviceQueue(device, family, 0, &queue);
    VkCommandPoolCreateInfo resettable = {INFO(COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family,
                                               .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT)};
    MUST(vkCreateCommandPool(device, &resettable, NULL, &pool));
    MUST(vkCreateFence(device, &(VkFenceCreateInfo){INFO(FENCE_CREATE_INFO)}, NULL, &fence));
    return 1;
}

static inline void open_device(uint32_t version, const void *features) {
    create_instance(version, NULL);
    create_device(features, NULL, 0, NULL);
}

static inline void make_bump(void) {
    VkBufferCreateInfo buffer = {INFO(BUFFER_CREATE_INFO, .size = 256, .usage = 0x1ff)};
    MUST(vkCreateBuffer(device, &buffer, NULL, &counter));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, counter, &needs);
    counter_memory = allocate(needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, NULL);
    MUST(vkBindBufferMemory(device, counter, counter_memory, 0));
    MUST(vkMapMemory(device, counter_memory, 0, VK_WHOLE_SIZE, 0, (void **)&count));
    *count = 0;

    VkDescriptorType storage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkDescriptorSetLayoutBinding binding = {0, storage, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo bindings = {INFO(DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1,
                                                     .pBindings = &binding)};
    MUST(vkCreateDescriptorSetLayout(device, &bindings, NULL, &set_layout));
    VkDescriptorPoolCreateInfo room = {INFO(DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1, .poolSizeCount = 1,
                                            .pPoolSizes = &(VkDescriptorPoolSize){storage, 1})};
    MUST(vkCreateDescriptorPool(device, &room, NULL, &descriptors));
    VkDescriptorSetAllocateInfo one = {INFO(DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = descriptors,
                                            .descriptorSetCount = 1, .pSetLayouts = &set_layout)};
    MUST(vkAllocateDescriptorSets(device, &one, &set));
    VkWriteDescriptorSet write = {INFO(WRITE_DESCRIPTOR_SET, .dstSet = set, .descriptorCount = 1,
                                       .descriptorType = storage, .pBufferInfo = &(VkDescriptorBufferInfo){counter, 0, 4})};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    VkPipelineLayoutCreateInfo shape = {INFO(PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &set_layout,
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, 4})};
    MUST(vkCreatePipelineLayout(device, &shape, NULL, &layout));
    VkComputePipelineCreateInfo info = {INFO(COMPUTE_PIPELINE_CREATE_INFO, .layout = layout,
                                             .stage = stage(VK_SHADER_STAGE_COMPUTE_BIT, bump_comp, sizeof bump_comp))};
    MUST(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &bump));
    vkDestroyShaderModule(device, info.stage.module, NULL);
    LOAD(vkSetDebugUtilsObjectNameEXT);
    VkDebugUtilsObjectNameInfoEXT name = {INFO(DEBUG_UTILS_OBJECT_NAME_INFO_EXT, .objectType = VK_OBJECT_TYPE_PIPELINE,
                                               .objectHandle = (uint64_t)bump, .pObjectName = "bump")};
    MUST(vkSetDebugUtilsObjectNameEXT(device, &name));
}

static inline void close_device(void) {
    vkDestroyPipeline(device, bump, NULL);
    vkDestroyPipelineLayout(device, layout, NULL);
    vkDestroyDescriptorPool(device, descriptors, NULL);
    vkDestroyDescriptorSetLayout(device, set_layout, NULL);
    vkDestroyBuffer(device, counter, NULL);
    vkFreeMemory(device, counter_memory, NULL);
    vkDestroyFence(device, fence, NULL);
    vkDestroyCommandPool(device, pool, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}

/* A new command buffer, begun. It is a secondary one if it inherits. */
static inline VkCommandBuffer begin(VkCommandBufferUsageFlags flags, const VkCommandBufferInheritanceInfo *inherits) {
    VkCommandBuffer commands;
    VkCommandBufferAllocateInfo one = {INFO(COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1,
                                            .level = inherits ? VK_COMMAND_BUFFER_LEVEL_SECONDARY : 0)};
    MUST(vkAllocateCommandBuffers(device, &one, &commands));
    VkCommandBufferBeginInfo info = {INFO(COMMAND_BUFFER_BEGIN_INFO, .flags = flags, .pInheritanceInfo = inherits)};
    MUST(vkBeginCommandBuffer(commands, &info));
    return commands;
}

static inline VkCommandBuffer end(VkCommandBuffer commands) {
    MUST(vkEndCommandBuffer(commands));
    return commands;
}

static inline void bind_bump(VkCommandBuffer commands, uint32_t spins) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, bump);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof spins, &spins);
}

static inline void submit(uint32_t n, const VkCommandBuffer *commands, VkFence signalled) {
    VkSubmitInfo info = {INFO(SUBMIT_INFO, .commandBufferCount = n, .pCommandBuffers = commands)};
    MUST(vkQueueSubmit(queue, 1, &info, signalled));
}

static inline void run(uint32_t n, const VkCommandBuffer *commands) {
    submit(n, commands, fence);
    MUST(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
    MUST(vkResetFences(device, 1, &fence));
}

static inline VkQueryPool make_queries(VkQueryType type, uint32_t n, VkQueryPipelineStatisticFlags statistics) {
    VkQueryPool queries;
    VkQueryPoolCreateInfo info = {INFO(QUERY_POOL_CREATE_INFO, .queryType = type, .queryCount = n,
                                       .pipelineStatistics = statistics)};
    MUST(vkCreateQueryPool(device, &info, NULL, &queries));
    return queries;
}
#endif
