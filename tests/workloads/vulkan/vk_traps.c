/* vk_traps CASE: the uses of Vulkan that a timing layer gets wrong most easily. It prints the number of
 * compute invocations that ran. See `cases` at the end. */
#include "vk_common.h"
#include <signal.h>
#include <unistd.h>

#include "cover.vert.h"
#include "white.frag.h"

enum { SIDE = 8, VIEWS = 2, VIEW_MASK = 3 };
static const VkFormat FORMAT = VK_FORMAT_R8G8B8A8_UNORM;
static const VkRect2D AREA = {{0, 0}, {SIDE, SIDE}};
static const VkCommandBufferInheritanceInfo OUTSIDE_PASS = {INFO(COMMAND_BUFFER_INHERITANCE_INFO)};
#define AT_ONCE VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT

static VkCommandBuffer with_bumps(VkCommandBuffer commands, int n) {
    bind_bump(commands, 0);
    while (n--) vkCmdDispatch(commands, 1, 1, 1);
    return commands;
}

/* 2 dispatches, run 3 times in turn, then 40 times with all of them pending, then twice in one batch. */
static void resubmitted(void) {
    VkCommandBuffer twice[2] = {end(with_bumps(begin(AT_ONCE, NULL), 2))};
    twice[1] = twice[0];
    for (int i = 0; i < 3; i++) run(1, twice);
    for (int i = 0; i < 40; i++) submit(1, twice, VK_NULL_HANDLE);
    run(2, twice);
}

/* One secondary buffer of 3 dispatches runs once, and one of 2 runs twice; then all of it again. */
static void secondaries(void) {
    VkCommandBuffer once = end(with_bumps(begin(0, &OUTSIDE_PASS), 3));
    VkCommandBuffer shared = end(with_bumps(begin(AT_ONCE, &OUTSIDE_PASS), 2)), primary = begin(0, NULL);
    vkCmdExecuteCommands(primary, 1, &once);
    vkCmdExecuteCommands(primary, 2, (VkCommandBuffer[]){shared, shared});
    end(primary);
    for (int i = 0; i < 2; i++) run(1, &primary);
}

/* The work waits for a value that this same thread signals only after the submit has returned. */
static void timeline(void) {
    VkSemaphore semaphore = VK_NULL_HANDLE;
    VkSemaphoreTypeCreateInfo type = {INFO(SEMAPHORE_TYPE_CREATE_INFO, .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE)};
    MUST(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){INFO(SEMAPHORE_CREATE_INFO, .pNext = &type)}, NULL, &semaphore));
    VkSemaphoreSubmitInfo wait = {INFO(SEMAPHORE_SUBMIT_INFO, .semaphore = semaphore, .value = 1,
                                       .stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT)};
    VkSemaphoreSubmitInfo done = wait;
    done.value = 2;
    VkCommandBufferSubmitInfo commands = {INFO(COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = end(with_bumps(begin(0, NULL), 5)))};
    VkSubmitInfo2 info = {INFO(SUBMIT_INFO_2, .waitSemaphoreInfoCount = 1, .pWaitSemaphoreInfos = &wait,
                               .commandBufferInfoCount = 1, .pCommandBufferInfos = &commands,
                               .signalSemaphoreInfoCount = 1, .pSignalSemaphoreInfos = &done)};
    MUST(vkQueueSubmit2(queue, 1, &info, VK_NULL_HANDLE));
    if (getenv("VK_WORKLOAD_HANG")) {
        alarm(1);
    } else {
        MUST(vkSignalSemaphore(device, &(VkSemaphoreSignalInfo){INFO(SEMAPHORE_SIGNAL_INFO, .semaphore = semaphore, .value = 1)}));
    }
    VkSemaphoreWaitInfo until = {INFO(SEMAPHORE_WAIT_INFO, .semaphoreCount = 1, .pSemaphores = &semaphore, .pValues = &done.value)};
    MUST(vkWaitSemaphores(device, &until, UINT64_MAX));
    MUST(vkQueueWaitIdle(queue));
    vkDestroySemaphore(device, semaphore, NULL);
}

/* 3 dispatches end, and it dies during the next, which takes a second or so, in the same command buffer. */
static void stalled(void) {
    VkCommandBuffer commands = with_bumps(begin(0, NULL), 3);
    VkPipelineStageFlags every = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, every, every, 0, 0, NULL, 0, NULL, 0, NULL);
    bind_bump(commands, 200000000); /* lavapipe ends any loop after 65535 turns */
    vkCmdDispatch(commands, 2000, properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? 1000 : 1, 1);
    submit(1, (VkCommandBuffer[]){end(with_bumps(commands, 1))}, VK_NULL_HANDLE);
    while (*count < 3) usleep(1000);
    usleep(150000);
    raise(SIGKILL);
}

/* A dispatch of 6 inside the program's own statistics query, and one of 4 after it. */
static void own_queries(void) {
    VkQueryPool queries = make_queries(VK_QUERY_TYPE_PIPELINE_STATISTICS, 1,
                                       VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT);
    VkCommandBuffer commands = with_bumps(begin(0, NULL), 0);
    vkCmdResetQueryPool(commands, queries, 0, 1);
    vkCmdBeginQuery(commands, queries, 0, 0);
    vkCmdDispatch(commands, 3, 2, 1);
    vkCmdEndQuery(commands, queries, 0);
    vkCmdDispatch(commands, 4, 1, 1);
    run(1, (VkCommandBuffer[]){end(commands)});
    uint64_t seen = 0;
    MUST(vkGetQueryPoolResults(device, queries, 0, 1, sizeof seen, &seen, sizeof seen, VK_QUERY_RESULT_64_BIT));
    must(seen == 6 ? VK_SUCCESS : VK_ERROR_UNKNOWN, "the program's own statistics");
    vkDestroyQueryPool(device, queries, NULL);
}

/* Copies, an indirect and a base dispatch, in a device-group submit; then the pool is reset under them. */
static void commands_of_all_kinds(void) {
    VkCommandBuffer commands = with_bumps(begin(0, NULL), 0);
    count[4] = 2, count[5] = count[6] = 1;
    vkCmdDispatchIndirect(commands, counter, 16);
    vkCmdDispatchBase(commands, 0, 0, 0, 3, 1, 1);
    vkCmdFillBuffer(commands, counter, 192, VK_WHOLE_SIZE, 7);
    vkCmdUpdateBuffer(commands, counter, 64, 8, (uint32_t[]){1, 2});
    vkCmdCopyBuffer(commands, counter, counter, 2, (VkBufferCopy[]){{96, 128, 16}, {112, 160, 8}});
    VkDeviceGroupSubmitInfo group = {INFO(DEVICE_GROUP_SUBMIT_INFO, .commandBufferCount = 1,
                                          .pCommandBufferDeviceMasks = &(uint32_t){1})};
    VkSubmitInfo info = {INFO(SUBMIT_INFO, .pNext = &group, .commandBufferCount = 1,
                              .pCommandBuffers = (VkCommandBuffer[]){end(commands)})};
    MUST(vkQueueSubmit(queue, 1, &info, VK_NULL_HANDLE));
    MUST(vkDeviceWaitIdle(device));
    MUST(vkResetCommandPool(device, pool, 0));
    vkFreeCommandBuffers(device, pool, 1, &commands);
}

/* 1 dispatch, then `step` around 2 and 3 more in two submits, then 4; `all` is around everything. */
static void labels(void) {
    LOAD(vkCmdBeginDebugUtilsLabelEXT);
    LOAD(vkCmdEndDebugUtilsLabelEXT);
    LOAD(vkQueueBeginDebugUtilsLabelEXT);
    LOAD(vkQueueEndDebugUtilsLabelEXT);
    VkCommandBuffer first = with_bumps(begin(0, NULL), 1), second = with_bumps(begin(0, NULL), 3);
    vkCmdBeginDebugUtilsLabelEXT(first, &(VkDebugUtilsLabelEXT){INFO(DEBUG_UTILS_LABEL_EXT, .pLabelName = "step")});
    vkCmdEndDebugUtilsLabelEXT(second);
    vkQueueBeginDebugUtilsLabelEXT(queue, &(VkDebugUtilsLabelEXT){INFO(DEBUG_UTILS_LABEL_EXT, .pLabelName = "all")});
    run(1, (VkCommandBuffer[]){end(with_bumps(first, 2))});
    run(1, (VkCommandBuffer[]){end(with_bumps(second, 4))});
    vkQueueEndDebugUtilsLabelEXT(queue);
}

typedef struct {
    VkImage image;
    VkDeviceMemory memory;
    VkImageView view;
    VkPipeline pipeline;
} Target;

/* With no render pass, the pipeline is for dynamic rendering. */
static Target make_target(VkRenderPass pass) {
    Target t;
    VkImageCreateInfo image = {INFO(IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = FORMAT,
                                    .extent = {SIDE, SIDE, 1}, .mipLevels = 1, .arrayLayers = VIEWS, .samples = 1,
                                    .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT)};
    MUST(vkCreateImage(device, &image, NULL, &t.image));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(device, t.image, &needs);
    MUST(vkBindImageMemory(device, t.image, t.memory = allocate(needs, 0, NULL), 0));
    VkImageSubresourceRange all = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, VIEWS};
    VkImageViewCreateInfo view = {INFO(IMAGE_VIEW_CREATE_INFO, .image = t.image, .viewType = VK_IMAGE_VIEW_TYPE_2D_ARRAY,
                                       .format = FORMAT, .subresourceRange = all)};
    MUST(vkCreateImageView(device, &view, NULL, &t.view));
    VkCommandBuffer commands = begin(0, NULL);
    VkImageMemoryBarrier general = {INFO(IMAGE_MEMORY_BARRIER, .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = t.image,
                                         .subresourceRange = all)};
    VkPipelineStageFlags every = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, every, every, 0, 0, NULL, 0, NULL, 1, &general);
    run(1, (VkCommandBuffer[]){end(commands)});

    VkPipelineShaderStageCreateInfo stages[] = {stage(VK_SHADER_STAGE_VERTEX_BIT, cover_vert, sizeof cover_vert),
                                                stage(VK_SHADER_STAGE_FRAGMENT_BIT, white_frag, sizeof white_frag)};
    VkPipelineRenderingCreateInfo dynamic = {INFO(PIPELINE_RENDERING_CREATE_INFO, .colorAttachmentCount = 1,
                                                  .pColorAttachmentFormats = &FORMAT)};
    VkPipelineVertexInputStateCreateInfo input = {INFO(PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO)};
    VkPipelineInputAssemblyStateCreateInfo assembly = {INFO(PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
                                                            .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST)};
    VkPipelineViewportStateCreateInfo viewport = {INFO(PIPELINE_VIEWPORT_STATE_CREATE_INFO, .viewportCount = 1,
                                                       .pViewports = &(VkViewport){0, 0, SIDE, SIDE, 0, 1},
                                                       .scissorCount = 1, .pScissors = &AREA)};
    VkPipelineRasterizationStateCreateInfo raster = {INFO(PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1)};
    VkPipelineMultisampleStateCreateInfo samples = {INFO(PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, .rasterizationSamples = 1)};
    VkPipelineColorBlendStateCreateInfo blend = {INFO(PIPELINE_COLOR_BLEND_STATE_CREATE_INFO, .attachmentCount = 1,
                                                      .pAttachments = &(VkPipelineColorBlendAttachmentState){.colorWriteMask = 15})};
    VkGraphicsPipelineCreateInfo info = {INFO(GRAPHICS_PIPELINE_CREATE_INFO, .pNext = pass ? NULL : &dynamic, .stageCount = 2,
                                              .pStages = stages, .pVertexInputState = &input, .pInputAssemblyState = &assembly,
                                              .pViewportState = &viewport, .pRasterizationState = &raster,
                                              .pMultisampleState = &samples, .pColorBlendState = &blend, .layout = layout,
                                              .renderPass = pass)};
    MUST(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &t.pipeline));
    for (int i = 0; i < 2; i++) vkDestroyShaderModule(device, stages[i].module, NULL);
    return t;
}

static void destroy_target(Target t) {
    vkDestroyPipeline(device, t.pipeline, NULL);
    vkDestroyImageView(device, t.view, NULL);
    vkDestroyImage(device, t.image, NULL);
    vkFreeMemory(device, t.memory, NULL);
}

static VkCommandBuffer with_draws(VkCommandBuffer commands, Target t, int n) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, t.pipeline);
    while (n--) vkCmdDraw(commands, 3, 1, 0, 0);
    return commands;
}

/* Two multiview passes: 70 draws inline, which take more than one block of queries, and 2 in a secondary. */
static void multiview(void) {
    VkAttachmentDescription colour = {.format = FORMAT, .samples = 1, .loadOp = VK_ATTACHMENT_LOAD_OP_DONT_CARE,
                                      .initialLayout = VK_IMAGE_LAYOUT_GENERAL, .finalLayout = VK_IMAGE_LAYOUT_GENERAL};
    VkSubpassDescription subpass = {.colorAttachmentCount = 1,
                                    .pColorAttachments = &(VkAttachmentReference){0, VK_IMAGE_LAYOUT_GENERAL}};
    VkRenderPassMultiviewCreateInfo views = {INFO(RENDER_PASS_MULTIVIEW_CREATE_INFO, .subpassCount = 1,
                                                  .pViewMasks = &(uint32_t){VIEW_MASK})};
    VkRenderPassCreateInfo info = {INFO(RENDER_PASS_CREATE_INFO, .pNext = &views, .attachmentCount = 1,
                                        .pAttachments = &colour, .subpassCount = 1, .pSubpasses = &subpass)};
    VkRenderPassBeginInfo start = {INFO(RENDER_PASS_BEGIN_INFO, .renderArea = AREA)};
    MUST(vkCreateRenderPass(device, &info, NULL, &start.renderPass));
    Target t = make_target(start.renderPass);
    VkFramebufferCreateInfo frame = {INFO(FRAMEBUFFER_CREATE_INFO, .renderPass = start.renderPass, .attachmentCount = 1,
                                          .pAttachments = &t.view, .width = SIDE, .height = SIDE, .layers = 1)};
    MUST(vkCreateFramebuffer(device, &frame, NULL, &start.framebuffer));

    VkCommandBufferInheritanceInfo inside = {INFO(COMMAND_BUFFER_INHERITANCE_INFO, .renderPass = start.renderPass)};
    VkCommandBuffer secondary = end(with_draws(begin(VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT, &inside), t, 2));
    VkCommandBuffer commands = begin(0, NULL);
    vkCmdBeginRenderPass(commands, &start, VK_SUBPASS_CONTENTS_INLINE);
    vkCmdEndRenderPass(with_draws(commands, t, 70));
    vkCmdBeginRenderPass(commands, &start, VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS);
    vkCmdExecuteCommands(commands, 1, &secondary);
    vkCmdEndRenderPass(commands);
    run(1, (VkCommandBuffer[]){end(commands)});
    vkDestroyFramebuffer(device, start.framebuffer, NULL);
    vkDestroyRenderPass(device, start.renderPass, NULL);
    destroy_target(t);
}

/* One dynamic render pass, suspended in one command buffer and resumed in the next, with a draw in each. */
static void suspended(void) {
    Target t = make_target(VK_NULL_HANDLE);
    VkRenderingAttachmentInfo colour = {INFO(RENDERING_ATTACHMENT_INFO, .imageView = t.view,
                                             .imageLayout = VK_IMAGE_LAYOUT_GENERAL)};
    VkRenderingFlags flags[] = {VK_RENDERING_SUSPENDING_BIT, VK_RENDERING_RESUMING_BIT};
    VkCommandBuffer halves[2];
    for (int i = 0; i < 2; i++) {
        VkRenderingInfo info = {INFO(RENDERING_INFO, .flags = flags[i], .renderArea = AREA, .layerCount = 1,
                                     .colorAttachmentCount = 1, .pColorAttachments = &colour)};
        vkCmdBeginRendering(halves[i] = begin(0, NULL), &info);
        vkCmdEndRendering(with_draws(halves[i], t, 1));
        end(halves[i]);
    }
    run(2, halves);
    destroy_target(t);
}

/* Two buffers are recorded before the command $VK_WORKLOAD_BETWEEN is run, and submitted after it. */
static void early(void) {
    VkCommandBuffer both[] = {end(with_bumps(begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, NULL), 3)),
                              end(with_bumps(begin(0, NULL), 4))};
    if (system(getenv("VK_WORKLOAD_BETWEEN"))) exit(2);
    run(2, both);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"resubmitted", resubmitted}, {"secondaries", secondaries}, {"timeline", timeline},
                 {"own_queries", own_queries}, {"commands", commands_of_all_kinds}, {"labels", labels},
                 {"multiview", multiview}, {"suspended", suspended}, {"stalled", stalled}, {"early", early}};
    VkPhysicalDeviceVulkan13Features v13 = {INFO(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .dynamicRendering = 1, .synchronization2 = 1)};
    VkPhysicalDeviceVulkan12Features v12 = {INFO(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .pNext = &v13, .timelineSemaphore = 1)};
    VkPhysicalDeviceVulkan11Features v11 = {INFO(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &v12, .multiview = 1)};
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name)) continue;
        VkPhysicalDeviceFeatures2 features = {INFO(PHYSICAL_DEVICE_FEATURES_2, .pNext = &v11,
                                                   .features.pipelineStatisticsQuery = cases[i].run == own_queries)};
        open_device(VK_API_VERSION_1_3, &features);
        make_bump();
        cases[i].run();
        printf("%u\n", *count);
        close_device();
        return 0;
    }
    return 2;
}
