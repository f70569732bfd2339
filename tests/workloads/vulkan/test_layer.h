/* The commands that test_layer.c invents, which no registry has. */
#ifndef TEST_LAYER_H
#define TEST_LAYER_H
#include <vulkan/vulkan.h>

/* It has more integer and floating-point arguments than there are registers. */
typedef void (*PFN_vkCmdDispatchTEST)(VkCommandBuffer, uint64_t, float, uint64_t, float, uint64_t, float, uint64_t, float,
                                      uint64_t, float, uint64_t, float, uint64_t, float, float, float);
typedef VkResult (*PFN_vkCmdSetStateTEST)(VkCommandBuffer);
typedef PFN_vkCmdBindPipeline PFN_vkCmdBindPipelineTEST;
typedef PFN_vkCmdBeginRendering PFN_vkCmdBeginRenderingTEST;
typedef PFN_vkCmdEndRendering PFN_vkCmdEndRenderingTEST;
typedef PFN_vkQueueSubmit PFN_vkQueueSubmitTEST;
#endif
