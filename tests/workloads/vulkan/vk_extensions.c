/* vk_extensions CASE: uses extensions of the Vulkan 1.4 era, and prints the counter. See `cases` at the end.
 * It prints "unsupported" instead if the driver lacks the case's extensions. */
#include "vk_common.h"

#include "add.comp.h"
#include "cover.vert.h"
#include "empty.mesh.h"
#include "origin.vert.h"

#define COMPUTE VK_SHADER_STAGE_COMPUTE_BIT
#define VERTEX VK_SHADER_STAGE_VERTEX_BIT
#define CODE(array) array, sizeof array

static const VkRenderingInfo RENDERING = {INFO(RENDERING_INFO, .renderArea = {{0, 0}, {8, 8}}, .layerCount = 1)};

static VkPipeline create_compute_pipeline(const uint32_t *code, size_t size, const VkSpecializationInfo *constants,
                                          const void *next) {
    VkComputePipelineCreateInfo info = {INFO(COMPUTE_PIPELINE_CREATE_INFO, .pNext = next, .layout = layout,
                                             .stage = stage(COMPUTE, code, size))};
    info.stage.pSpecializationInfo = constants;
    VkPipeline pipeline;
    MUST(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    return pipeline;
}

/* Rasterization is off. With a nonzero `subset` the result is a library. */
static VkPipeline create_graphics_pipeline(const VkPipelineShaderStageCreateInfo *shader,
                                           VkGraphicsPipelineLibraryFlagsEXT subset) {
    VkGraphicsPipelineLibraryCreateInfoEXT library = {INFO(GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT, .flags = subset)};
    VkPipelineRenderingCreateInfo rendering = {INFO(PIPELINE_RENDERING_CREATE_INFO, .pNext = subset ? &library : NULL)};
    VkPipelineVertexInputStateCreateInfo input = {INFO(PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO)};
    VkPipelineInputAssemblyStateCreateInfo assembly = {INFO(PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
                                                            .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST)};
    VkPipelineRasterizationStateCreateInfo raster = {INFO(PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1,
                                                          .rasterizerDiscardEnable = VK_TRUE)};
    VkPipelineMultisampleStateCreateInfo samples = {INFO(PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, .rasterizationSamples = 1)};
    VkGraphicsPipelineCreateInfo info = {INFO(GRAPHICS_PIPELINE_CREATE_INFO, .pNext = &rendering,
                                              .flags = subset ? VK_PIPELINE_CREATE_LIBRARY_BIT_KHR : 0,
                                              .stageCount = shader != NULL, .pStages = shader, .pVertexInputState = &input,
                                              .pInputAssemblyState = &assembly, .pRasterizationState = &raster,
                                              .pMultisampleState = &samples, .layout = layout)};
    VkPipeline pipeline;
    MUST(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    return pipeline;
}

static VkShaderEXT create_shader(VkShaderStageFlagBits kind, const uint32_t *code, size_t size) {
    LOAD(vkCreateShadersEXT);
    VkShaderCreateInfoEXT info = {INFO(SHADER_CREATE_INFO_EXT, .stage = kind, .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT,
                                       .codeSize = size, .pCode = code, .pName = "main", .setLayoutCount = 1,
                                       .pSetLayouts = &set_layout, .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &(VkPushConstantRange){COMPUTE, 0, 4})};
    VkShaderEXT shader;
    MUST(vkCreateShadersEXT(device, 1, &info, NULL, &shader));
    return shader;
}

typedef struct {
    VkDeviceAddress address;
    uint32_t *words;
} MappedBuffer;

static MappedBuffer create_mapped_buffer(VkDeviceSize size, VkBufferUsageFlags2 usage) {
    VkBufferUsageFlags2CreateInfo flags = {INFO(BUFFER_USAGE_FLAGS_2_CREATE_INFO,
                                                .usage = usage | VK_BUFFER_USAGE_2_SHADER_DEVICE_ADDRESS_BIT)};
    VkBuffer buffer = VK_NULL_HANDLE;
    MUST(vkCreateBuffer(device, &(VkBufferCreateInfo){INFO(BUFFER_CREATE_INFO, .pNext = &flags, .size = size)}, NULL, &buffer));
    VkMemoryRequirements requirements;
    vkGetBufferMemoryRequirements(device, buffer, &requirements);
    VkMemoryPropertyFlags mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkMemoryAllocateFlagsInfo addressable = {INFO(MEMORY_ALLOCATE_FLAGS_INFO, .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)};
    VkDeviceMemory memory = allocate(requirements, mappable, &addressable);
    MUST(vkBindBufferMemory(device, buffer, memory, 0));
    MappedBuffer mapped;
    MUST(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&mapped.words));
    mapped.address = vkGetBufferDeviceAddress(device, &(VkBufferDeviceAddressInfo){INFO(BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer)});
    return mapped;
}

/* 1 dispatch of `bump`, 5 of a shader object, 2 of `bump`; then draws of two vertex shader objects. */
static void record_shader_objects(VkCommandBuffer commands) {
    LOAD(vkCmdBindShadersEXT);
    LOAD(vkCmdSetVertexInputEXT);
    LOAD(vkSetDebugUtilsObjectNameEXT);
    vkCmdDispatch(commands, 1, 1, 1);
    vkCmdBindShadersEXT(commands, 1, &(VkShaderStageFlagBits){COMPUTE}, &(VkShaderEXT){create_shader(COMPUTE, CODE(add_comp))});
    for (int i = 0; i < 5; i++) vkCmdDispatch(commands, 1, 1, 1);
    bind_bump(commands, 0);
    for (int i = 0; i < 2; i++) vkCmdDispatch(commands, 1, 1, 1);

    VkShaderEXT shaders[] = {create_shader(VERTEX, CODE(cover_vert)), create_shader(VERTEX, CODE(origin_vert))};
    VkDebugUtilsObjectNameInfoEXT name = {INFO(DEBUG_UTILS_OBJECT_NAME_INFO_EXT, .objectType = VK_OBJECT_TYPE_SHADER_EXT,
                                               .objectHandle = (uint64_t)shaders[1], .pObjectName = "origin")};
    MUST(vkSetDebugUtilsObjectNameEXT(device, &name));
    vkCmdBeginRendering(commands, &RENDERING);
    vkCmdSetViewportWithCount(commands, 1, &(VkViewport){0, 0, 8, 8, 0, 1});
    vkCmdSetScissorWithCount(commands, 1, &RENDERING.renderArea);
    vkCmdSetRasterizerDiscardEnable(commands, VK_TRUE);
    vkCmdSetVertexInputEXT(commands, 0, NULL, 0, NULL);
    vkCmdSetPrimitiveTopology(commands, VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST);
    vkCmdSetPrimitiveRestartEnable(commands, VK_FALSE);
    vkCmdBindShadersEXT(commands, 1, &(VkShaderStageFlagBits){VK_SHADER_STAGE_FRAGMENT_BIT}, NULL);
    for (int i = 0; i < 2; i++) {
        vkCmdBindShadersEXT(commands, 1, &(VkShaderStageFlagBits){VERTEX}, &shaders[i]);
        vkCmdDraw(commands, 3, 1, 0, 0);
    }
    vkCmdEndRendering(commands);
}

/* Draws with two vertex shaders, each linked from libraries, and with the first in a complete pipeline. */
static void record_libraries(VkCommandBuffer commands) {
    VkPipelineShaderStageCreateInfo shaders[] = {stage(VERTEX, CODE(cover_vert)), stage(VERTEX, CODE(origin_vert))};
    VkPipeline input = create_graphics_pipeline(NULL, VK_GRAPHICS_PIPELINE_LIBRARY_VERTEX_INPUT_INTERFACE_BIT_EXT);
    VkGraphicsPipelineLibraryFlagsEXT other_subsets = VK_GRAPHICS_PIPELINE_LIBRARY_PRE_RASTERIZATION_SHADERS_BIT_EXT |
                                                      VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_SHADER_BIT_EXT |
                                                      VK_GRAPHICS_PIPELINE_LIBRARY_FRAGMENT_OUTPUT_INTERFACE_BIT_EXT;
    VkPipeline pipelines[3] = {[2] = create_graphics_pipeline(&shaders[0], 0)};
    for (int i = 0; i < 2; i++) {
        VkPipeline parts[] = {input, create_graphics_pipeline(&shaders[i], other_subsets)};
        VkPipelineLibraryCreateInfoKHR libraries = {INFO(PIPELINE_LIBRARY_CREATE_INFO_KHR, .libraryCount = 2, .pLibraries = parts)};
        VkGraphicsPipelineCreateInfo info = {INFO(GRAPHICS_PIPELINE_CREATE_INFO, .pNext = &libraries, .layout = layout)};
        MUST(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipelines[i]));
    }
    vkCmdBeginRendering(commands, &RENDERING);
    for (int i = 0; i < 3; i++) {
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, pipelines[i]);
        vkCmdDraw(commands, 3, 1, 0, 0);
    }
    vkCmdEndRendering(commands);
}

/* 3 passes of one draw. */
static void record_end_rendering2(VkCommandBuffer commands) {
    LOAD(vkCmdEndRendering2KHR);
    VkPipelineShaderStageCreateInfo shader = stage(VERTEX, CODE(cover_vert));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, create_graphics_pipeline(&shader, 0));
    for (int i = 0; i < 3; i++) {
        vkCmdBeginRendering(commands, &RENDERING);
        vkCmdDraw(commands, 3, 1, 0, 0);
        vkCmdEndRendering2KHR(commands, NULL);
    }
}

/* A dispatch and a mesh draw. */
static void record_mesh(VkCommandBuffer commands) {
    LOAD(vkCmdDrawMeshTasksEXT);
    VkPipelineShaderStageCreateInfo shader = stage(VK_SHADER_STAGE_MESH_BIT_EXT, CODE(empty_mesh));
    vkCmdDispatch(commands, 1, 1, 1);
    vkCmdBeginRendering(commands, &RENDERING);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, create_graphics_pipeline(&shader, 0));
    vkCmdDrawMeshTasksEXT(commands, 2, 1, 1);
    vkCmdEndRendering(commands);
}

/* Executes one sequence that dispatches 4 workgroups. With `execution_set`, it first selects member 0. */
static void execute_generated_dispatch(VkCommandBuffer commands, VkPipeline pipeline, VkIndirectExecutionSetEXT execution_set) {
    LOAD(vkCreateIndirectCommandsLayoutEXT);
    LOAD(vkGetGeneratedCommandsMemoryRequirementsEXT);
    LOAD(vkCmdExecuteGeneratedCommandsEXT);
    VkIndirectCommandsExecutionSetTokenEXT selection = {VK_INDIRECT_EXECUTION_SET_INFO_TYPE_PIPELINES_EXT, COMPUTE};
    VkIndirectCommandsLayoutTokenEXT tokens[] = {
        {INFO(INDIRECT_COMMANDS_LAYOUT_TOKEN_EXT, .type = VK_INDIRECT_COMMANDS_TOKEN_TYPE_EXECUTION_SET_EXT, .data.pExecutionSet = &selection)},
        {INFO(INDIRECT_COMMANDS_LAYOUT_TOKEN_EXT, .type = VK_INDIRECT_COMMANDS_TOKEN_TYPE_DISPATCH_EXT, .offset = 4)}};
    VkIndirectCommandsLayoutCreateInfoEXT layout_info = {INFO(INDIRECT_COMMANDS_LAYOUT_CREATE_INFO_EXT, .shaderStages = COMPUTE,
                                                              .indirectStride = 16, .tokenCount = execution_set ? 2 : 1,
                                                              .pTokens = execution_set ? tokens : tokens + 1)};
    VkIndirectCommandsLayoutEXT commands_layout;
    MUST(vkCreateIndirectCommandsLayoutEXT(device, &layout_info, NULL, &commands_layout));

    VkGeneratedCommandsPipelineInfoEXT bound = {INFO(GENERATED_COMMANDS_PIPELINE_INFO_EXT, .pipeline = pipeline)};
    VkGeneratedCommandsMemoryRequirementsInfoEXT query = {INFO(GENERATED_COMMANDS_MEMORY_REQUIREMENTS_INFO_EXT,
                                                               .pNext = execution_set ? NULL : &bound, .indirectExecutionSet = execution_set,
                                                               .indirectCommandsLayout = commands_layout, .maxSequenceCount = 1)};
    VkMemoryRequirements2 requirements = {INFO(MEMORY_REQUIREMENTS_2)};
    vkGetGeneratedCommandsMemoryRequirementsEXT(device, &query, &requirements);
    VkDeviceSize size = requirements.memoryRequirements.size;
    MappedBuffer sequence = create_mapped_buffer(16, VK_BUFFER_USAGE_2_INDIRECT_BUFFER_BIT);
    memcpy(sequence.words, (uint32_t[]){0, 4, 1, 1}, 16);
    VkGeneratedCommandsInfoEXT info = {INFO(GENERATED_COMMANDS_INFO_EXT, .pNext = query.pNext, .shaderStages = COMPUTE,
                                            .indirectExecutionSet = execution_set, .indirectCommandsLayout = commands_layout,
                                            .indirectAddress = sequence.address, .indirectAddressSize = 16,
                                            .preprocessSize = size, .maxSequenceCount = 1)};
    if (size) info.preprocessAddress = create_mapped_buffer(size, VK_BUFFER_USAGE_2_PREPROCESS_BUFFER_BIT_EXT).address;
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdExecuteGeneratedCommandsEXT(commands, VK_FALSE, &info);
}

/* A generated dispatch of `bump`, and one from an execution set. */
static void record_generated_commands(VkCommandBuffer commands) {
    LOAD(vkCreateIndirectExecutionSetEXT);
    VkPipelineCreateFlags2CreateInfo bindable = {INFO(PIPELINE_CREATE_FLAGS_2_CREATE_INFO,
                                                      .flags = VK_PIPELINE_CREATE_2_INDIRECT_BINDABLE_BIT_EXT)};
    VkIndirectExecutionSetPipelineInfoEXT members = {INFO(INDIRECT_EXECUTION_SET_PIPELINE_INFO_EXT, .maxPipelineCount = 1,
                                                          .initialPipeline = create_compute_pipeline(CODE(add_comp), NULL, &bindable))};
    VkIndirectExecutionSetCreateInfoEXT info = {INFO(INDIRECT_EXECUTION_SET_CREATE_INFO_EXT, .info.pPipelineInfo = &members)};
    VkIndirectExecutionSetEXT execution_set;
    MUST(vkCreateIndirectExecutionSetEXT(device, &info, NULL, &execution_set));
    execute_generated_dispatch(commands, bump, VK_NULL_HANDLE);
    execute_generated_dispatch(commands, members.initialPipeline, execution_set);
}

/* VK_KHR_device_address_commands is newer than the headers. */
enum { MEMORY_COPY = 1000318000, COPY_MEMORY_INFO = 1000318001, ADDRESS_FEATURES = 1000318006, DISPATCH_INFO = 1000318011 };
typedef struct { VkDeviceAddress address; VkDeviceSize size; } AddressRange;
typedef struct { uint32_t type; void *next; VkBool32 enabled; } AddressFeatures;
typedef struct { uint32_t type; void *next; AddressRange range; VkFlags flags; } DispatchInfo;
typedef struct { uint32_t type; void *next; AddressRange source; VkFlags source_flags; AddressRange target; VkFlags target_flags; } MemoryCopy;
typedef struct { uint32_t type; void *next; uint32_t region_count; const MemoryCopy *regions; } CopyMemoryInfo;
typedef void (*PFN_vkCmdDispatchIndirect2KHR)(VkCommandBuffer, const DispatchInfo *);
typedef void (*PFN_vkCmdCopyMemoryKHR)(VkCommandBuffer, const CopyMemoryInfo *);
typedef void (*PFN_vkCmdFillMemoryKHR)(VkCommandBuffer, const AddressRange *, VkFlags, uint32_t);
typedef void (*PFN_vkCmdUpdateMemoryKHR)(VkCommandBuffer, const AddressRange *, VkFlags, VkDeviceSize, const void *);

/* An indirect dispatch of 3 workgroups, a fill of 64 bytes, an update of 8 and a copy of 24. */
static void record_address_commands(VkCommandBuffer commands) {
    LOAD(vkCmdDispatchIndirect2KHR);
    LOAD(vkCmdCopyMemoryKHR);
    LOAD(vkCmdFillMemoryKHR);
    LOAD(vkCmdUpdateMemoryKHR);
    MappedBuffer buffer = create_mapped_buffer(512, VK_BUFFER_USAGE_2_INDIRECT_BUFFER_BIT | VK_BUFFER_USAGE_2_TRANSFER_SRC_BIT |
                                                        VK_BUFFER_USAGE_2_TRANSFER_DST_BIT);
    VkDeviceAddress base = buffer.address;
    memcpy(buffer.words, (uint32_t[]){3, 1, 1}, 12);
    vkCmdDispatchIndirect2KHR(commands, &(DispatchInfo){DISPATCH_INFO, .range = {base, 12}});
    vkCmdFillMemoryKHR(commands, &(AddressRange){base + 64, 64}, 0, 7);
    vkCmdUpdateMemoryKHR(commands, &(AddressRange){base + 128, 8}, 0, 8, (uint32_t[]){1, 2});
    MemoryCopy regions[] = {{MEMORY_COPY, .source = {base + 192, 16}, .target = {base + 256, 16}},
                            {MEMORY_COPY, .source = {base + 320, 8}, .target = {base + 384, 8}}};
    vkCmdCopyMemoryKHR(commands, &(CopyMemoryInfo){COPY_MEMORY_INFO, NULL, 2, regions});
}

/* One shader with the constants (2, 3), the same in another layout, (4, 3), and none. */
static void record_specializations(VkCommandBuffer commands) {
    VkSpecializationMapEntry packed[] = {{0, 0, 4}, {1, 4, 4}}, padded[] = {{1, 0, 4}, {0, 8, 4}};
    VkSpecializationInfo constants[] = {{2, packed, 8, (uint32_t[]){2, 3}}, {2, padded, 12, (uint32_t[]){3, 99, 2}},
                                        {2, packed, 8, (uint32_t[]){4, 3}}, {0, NULL, 0, NULL}};
    for (int i = 0; i < 4; i++) {
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, create_compute_pipeline(CODE(add_comp), &constants[i], NULL));
        vkCmdDispatch(commands, 1, 1, 1);
    }
}

int main(int argc, char **argv) {
    VkPhysicalDeviceDeviceGeneratedCommandsFeaturesEXT generated = {INFO(PHYSICAL_DEVICE_DEVICE_GENERATED_COMMANDS_FEATURES_EXT,
                                                                         .deviceGeneratedCommands = 1)};
    const struct {
        const char *name;
        void (*record)(VkCommandBuffer);
        const char *extensions[3];
        void *features;
    } cases[] = {
        {"shader_objects", record_shader_objects, {"VK_EXT_shader_object"},
         &(VkPhysicalDeviceShaderObjectFeaturesEXT){INFO(PHYSICAL_DEVICE_SHADER_OBJECT_FEATURES_EXT, .shaderObject = 1)}},
        {"libraries", record_libraries, {"VK_KHR_pipeline_library", "VK_EXT_graphics_pipeline_library"},
         &(VkPhysicalDeviceGraphicsPipelineLibraryFeaturesEXT){INFO(PHYSICAL_DEVICE_GRAPHICS_PIPELINE_LIBRARY_FEATURES_EXT,
                                                                    .graphicsPipelineLibrary = 1)}},
        {"end_rendering2", record_end_rendering2, {"VK_KHR_maintenance10"},
         &(VkPhysicalDeviceMaintenance10FeaturesKHR){INFO(PHYSICAL_DEVICE_MAINTENANCE_10_FEATURES_KHR, .maintenance10 = 1)}},
        {"mesh", record_mesh, {"VK_EXT_mesh_shader"},
         &(VkPhysicalDeviceMeshShaderFeaturesEXT){INFO(PHYSICAL_DEVICE_MESH_SHADER_FEATURES_EXT, .meshShader = 1)}},
        {"generated_commands", record_generated_commands, {"VK_KHR_maintenance5", "VK_EXT_device_generated_commands"},
         &(VkPhysicalDeviceMaintenance5Features){INFO(PHYSICAL_DEVICE_MAINTENANCE_5_FEATURES, .maintenance5 = 1,
                                                      .pNext = &generated)}},
        {"address_commands", record_address_commands, {"VK_KHR_maintenance5", "VK_KHR_device_address_commands"},
         &(VkPhysicalDeviceMaintenance5Features){INFO(PHYSICAL_DEVICE_MAINTENANCE_5_FEATURES, .maintenance5 = 1,
                                                      .pNext = &(AddressFeatures){ADDRESS_FEATURES, NULL, 1})}},
        {"specializations", record_specializations, {NULL}, NULL},
    };
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name)) continue;
        VkPhysicalDeviceVulkan13Features v13 = {INFO(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .pNext = cases[i].features,
                                                     .dynamicRendering = 1, .maintenance4 = 1)};
        VkPhysicalDeviceVulkan12Features v12 = {INFO(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .pNext = &v13, .bufferDeviceAddress = 1)};
        create_instance(VK_API_VERSION_1_3, NULL);
        if (!create_device(&v12, cases[i].extensions, 0, NULL)) return puts("unsupported") < 0;
        make_bump();
        VkCommandBuffer commands = begin(0, NULL);
        bind_bump(commands, 0);
        cases[i].record(commands);
        run(1, (VkCommandBuffer[]){end(commands)});
        printf("%u\n", *count);
        return 0;
    }
    return 2;
}
