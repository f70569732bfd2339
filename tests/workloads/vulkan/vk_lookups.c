/* vk_lookups COMMAND...: prints whether the instance and the device have each COMMAND, then calls a
 * device command that it found through the instance, as volk does. It aborts on the loader's first error. */
#include "vk_common.h"

static VkBool32 abort_on_error(VkDebugUtilsMessageSeverityFlagBitsEXT severity, VkDebugUtilsMessageTypeFlagsEXT type,
                               const VkDebugUtilsMessengerCallbackDataEXT *message, void *user_data) {
    fprintf(stderr, "severity %d, type %u, data %p: %s\n", severity, type, user_data, message->pMessage);
    abort();
}

int main(int argc, char **argv) {
    VkDebugUtilsMessengerCreateInfoEXT messenger = {INFO(DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT, .pfnUserCallback = abort_on_error,
                                                         .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
                                                         .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT)};
    create_instance(VK_API_VERSION_1_3, &messenger);
    LOAD(vkMapMemory2KHR);
    for (int i = 1; i < argc; i++) printf("instance %s %d\n", argv[i], vkGetInstanceProcAddr(instance, argv[i]) != NULL);
    if (!create_device(NULL, (const char *[]){"VK_KHR_map_memory2", NULL}, 0, NULL)) return puts("unsupported") < 0;
    for (int i = 1; i < argc; i++) printf("device %s %d\n", argv[i], vkGetDeviceProcAddr(device, argv[i]) != NULL);

    VkMemoryRequirements requirements = {.size = 4096, .memoryTypeBits = ~0u};
    VkMemoryMapInfo info = {INFO(MEMORY_MAP_INFO, .memory = allocate(requirements, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT, NULL),
                                 .size = VK_WHOLE_SIZE)};
    void *address;
    MUST(vkMapMemory2KHR(device, &info, &address));
    return puts("mapped") < 0;
}
