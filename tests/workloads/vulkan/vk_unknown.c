/* vk_unknown CASE: looks up the commands of test_layer.h, and uses some. The command buffer begins and ends
 * with a dispatch of `bump`, and is executed twice. It prints the counter. The cases:
 *   lookup       uses none
 *   unsubmitted  records a dispatch into a buffer that is never submitted
 *   dispatch, state, bind, begin, end, submit   use that command once */
#include "vk_common.h"

#include "test_layer.h"

#define LOAD_FROM_DEVICE(name) PFN_##name name = (PFN_##name)vkGetDeviceProcAddr(device, #name)

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    const char *name = argv[1];
    open_device(VK_API_VERSION_1_3, &(VkPhysicalDeviceVulkan13Features){INFO(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .dynamicRendering = 1)});
    make_bump();
    LOAD_FROM_DEVICE(vkCmdDispatchTEST);
    LOAD_FROM_DEVICE(vkCmdSetStateTEST);
    LOAD_FROM_DEVICE(vkCmdBindPipelineTEST);
    LOAD_FROM_DEVICE(vkCmdBeginRenderingTEST);
    LOAD_FROM_DEVICE(vkCmdEndRenderingTEST);
    LOAD_FROM_DEVICE(vkQueueSubmitTEST);
    VkRenderingInfo rendering = {INFO(RENDERING_INFO, .renderArea = {{0, 0}, {8, 8}}, .layerCount = 1)};

    VkCommandBuffer commands = begin(0, NULL), unsubmitted = begin(0, NULL);
    bind_bump(unsubmitted, 0);
    bind_bump(commands, 0);
    vkCmdDispatch(commands, 1, 1, 1);
    if (!strcmp(name, "dispatch") || !strcmp(name, "unsubmitted"))
        vkCmdDispatchTEST(strcmp(name, "dispatch") ? unsubmitted : commands, 1, 2.5, 3, 4.5, 5, 6.5, 7, 8.5, 9, 10.5, 11, 12.5, 13, 14.5, 15.5, 16.5);
    if (!strcmp(name, "state") && vkCmdSetStateTEST(commands) != VK_INCOMPLETE) return 1;
    if (!strcmp(name, "bind")) vkCmdBindPipelineTEST(commands, VK_PIPELINE_BIND_POINT_COMPUTE, bump);
    if (!strcmp(name, "begin")) {
        vkCmdBeginRenderingTEST(commands, &rendering);
        vkCmdEndRendering(commands);
    }
    if (!strcmp(name, "end")) {
        vkCmdBeginRendering(commands, &rendering);
        vkCmdEndRenderingTEST(commands);
    }
    vkCmdDispatch(commands, 1, 1, 1);
    end(unsubmitted);
    end(commands);
    for (int i = 0; i < 2; i++) run(1, &commands);
    if (!strcmp(name, "submit")) {
        MUST(vkQueueSubmitTEST(queue, 1, &(VkSubmitInfo){INFO(SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands)}, VK_NULL_HANDLE));
        MUST(vkQueueWaitIdle(queue));
    }
    printf("%u\n", *count);
    close_device();
    return 0;
}
