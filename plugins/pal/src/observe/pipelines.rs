//! The creation, naming and binding of shader modules, pipelines and shader objects.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use ash::vk::{self, Handle};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Observer, Role};
use crate::api::Arguments;
use crate::device::Device;
use crate::pipeline::{Pipeline, Stage};
use crate::{in_chain, items, lock};

const BIND_POINTS: [vk::PipelineBindPoint; 5] = [
    vk::PipelineBindPoint::GRAPHICS,
    vk::PipelineBindPoint::COMPUTE,
    vk::PipelineBindPoint::RAY_TRACING_KHR,
    vk::PipelineBindPoint::EXECUTION_GRAPH_AMDX,
    vk::PipelineBindPoint::SUBPASS_SHADING_HUAWEI,
];

/// What a command buffer has bound.
#[derive(Default)]
pub struct Bindings {
    pipelines: [Option<Arc<Pipeline>>; BIND_POINTS.len()],
    /// The handles of shader objects, by stage.
    graphics_shaders: BTreeMap<u32, u64>,
}

impl Bindings {
    pub fn get(&self, bind_point: vk::PipelineBindPoint) -> Option<&Arc<Pipeline>> {
        self.pipelines[BIND_POINTS.iter().position(|&point| point == bind_point)?].as_ref()
    }

    fn set(&mut self, bind_point: vk::PipelineBindPoint, pipeline: Option<Arc<Pipeline>>) {
        if let Some(index) = BIND_POINTS.iter().position(|&point| point == bind_point) {
            self.pipelines[index] = pipeline;
        }
    }
}

/// A device's objects that hold shader code, by handle.
#[derive(Default)]
pub struct Pipelines {
    module_hashes: Mutex<FxHashMap<u64, u64>>,
    pipelines: Mutex<FxHashMap<u64, Arc<Pipeline>>>,
    shaders: Mutex<FxHashMap<u64, Arc<Pipeline>>>,
    /// Cleared when a shader object is destroyed or renamed.
    shader_combinations: Mutex<FxHashMap<Vec<u64>, Arc<Pipeline>>>,
}

/// The stages and libraries of a pipeline's create info.
type PipelineParts<'a> =
    (&'a [vk::PipelineShaderStageCreateInfo<'a>], Option<&'a vk::PipelineLibraryCreateInfoKHR<'a>>);

impl Pipelines {
    /// # Safety
    /// `info` must be valid.
    unsafe fn read_stage(&self, info: &vk::PipelineShaderStageCreateInfo) -> Stage {
        // SAFETY: the caller's promise.
        unsafe {
            let module_hash = lock(&self.module_hashes).get(&info.module.as_raw()).copied();
            let identifier =
                in_chain::<vk::PipelineShaderStageModuleIdentifierCreateInfoEXT>(info.p_next)
                    .map(|info| items(info.p_identifier, info.identifier_size))
                    .filter(|identifier| !identifier.is_empty());
            let code_hash = module_hash
                .or_else(|| in_chain(info.p_next).map(|module| hash_module(module)))
                .or_else(|| identifier.map(|identifier| FxBuildHasher.hash_one(identifier)));
            let specialization = info.p_specialization_info.as_ref();
            Stage::new(info.stage, info.name_as_c_str(), code_hash, specialization)
        }
    }

    /// # Safety
    /// `stages` and `library_info` must be valid.
    unsafe fn read_pipeline(&self, (stages, library_info): PipelineParts) -> Pipeline {
        // SAFETY: the caller's promise.
        unsafe {
            let handles =
                library_info.map_or(&[][..], |info| items(info.p_libraries, info.library_count));
            let libraries: Vec<_> = handles
                .iter()
                .filter_map(|handle| lock(&self.pipelines).get(&handle.as_raw()).cloned())
                .collect();
            Pipeline::link(stages.iter().map(|stage| self.read_stage(stage)).collect(), &libraries)
        }
    }

    fn combine_shaders(&self, handles: Vec<u64>) -> Option<Arc<Pipeline>> {
        if handles.is_empty() {
            return None;
        }
        let combine = |handles: &Vec<u64>| {
            let all = lock(&self.shaders);
            let shaders: Vec<_> = handles.iter().filter_map(|key| all.get(key).cloned()).collect();
            Arc::new(Pipeline::combine(&shaders))
        };
        Some(lock(&self.shader_combinations).entry(handles).or_insert_with_key(combine).clone())
    }
}

pub fn observer(command: &str) -> Option<Observer> {
    let observe_build = |after| Observer::after(after).as_role(Role::Build);
    Some(match command {
        "vkCreateShaderModule" => Observer::after(|device, call| {
            // SAFETY: the driver has accepted the create info.
            let hash = unsafe { hash_module(call.pointee(1)) };
            lock(&device.pipelines.module_hashes).insert(*call.pointee(3), hash);
        }),
        "vkDestroyShaderModule" => Observer::before(|device, call| {
            lock(&device.pipelines.module_hashes).remove(&call.words[1]);
        }),
        "vkCreateComputePipelines" => {
            observe_build(|device, call| add_pipelines(device, call, 2, get_compute_parts))
        }
        "vkCreateGraphicsPipelines" => {
            observe_build(|device, call| add_pipelines(device, call, 2, get_graphics_parts))
        }
        "vkCreateRayTracingPipelinesKHR" => {
            observe_build(|device, call| add_pipelines(device, call, 3, get_ray_tracing_parts))
        }
        "vkCreateRayTracingPipelinesNV" => {
            observe_build(|device, call| add_pipelines(device, call, 2, get_ray_tracing_nv_parts))
        }
        "vkCreateExecutionGraphPipelinesAMDX" => {
            observe_build(|device, call| add_pipelines(device, call, 2, get_graph_parts))
        }
        "vkDestroyPipeline" => Observer::before(|device, call| {
            lock(&device.pipelines.pipelines).remove(&call.words[1]);
        }),
        "vkCreateShadersEXT" => observe_build(add_shaders),
        "vkDestroyShaderEXT" => Observer::before(|device, call| {
            lock(&device.pipelines.shaders).remove(&call.words[1]);
            lock(&device.pipelines.shader_combinations).clear();
        }),
        "vkSetDebugUtilsObjectNameEXT" => Observer::after(set_debug_name),
        "vkCmdBindPipeline" | "vkCmdBindPipelineShaderGroupNV" => Observer::after(bind_pipeline),
        "vkCmdBindShadersEXT" => Observer::after(bind_shaders),
        _ => return None,
    })
}

/// # Safety
/// `info` must be valid.
unsafe fn hash_module(info: &vk::ShaderModuleCreateInfo) -> u64 {
    // SAFETY: the caller's promise.
    FxBuildHasher.hash_one(unsafe { items(info.p_code, (info.code_size / 4) as u32) })
}

fn get_compute_parts<'a>(info: &'a vk::ComputePipelineCreateInfo) -> PipelineParts<'a> {
    (std::slice::from_ref(&info.stage), None)
}

/// # Safety
/// `info` must be valid. The same holds for the three functions below.
unsafe fn get_graphics_parts<'a>(info: &'a vk::GraphicsPipelineCreateInfo) -> PipelineParts<'a> {
    use vk::GraphicsPipelineLibraryFlagsEXT as Subset;
    // SAFETY: the caller's promise. `pStages` may dangle if the pipeline has no shader state.
    unsafe {
        let libraries = in_chain::<vk::PipelineLibraryCreateInfoKHR>(info.p_next);
        let has_stages = match in_chain::<vk::GraphicsPipelineLibraryCreateInfoEXT>(info.p_next) {
            Some(subset) => {
                subset.flags.intersects(Subset::PRE_RASTERIZATION_SHADERS | Subset::FRAGMENT_SHADER)
            }
            None => {
                !info.flags.contains(vk::PipelineCreateFlags::LIBRARY_KHR)
                    && libraries.is_none_or(|libraries| libraries.library_count == 0)
            }
        };
        (if has_stages { items(info.p_stages, info.stage_count) } else { &[] }, libraries)
    }
}

unsafe fn get_ray_tracing_parts<'a>(
    info: &'a vk::RayTracingPipelineCreateInfoKHR,
) -> PipelineParts<'a> {
    // SAFETY: the caller's promise.
    unsafe { (items(info.p_stages, info.stage_count), info.p_library_info.as_ref()) }
}

unsafe fn get_ray_tracing_nv_parts<'a>(
    info: &'a vk::RayTracingPipelineCreateInfoNV,
) -> PipelineParts<'a> {
    // SAFETY: the caller's promise.
    (unsafe { items(info.p_stages, info.stage_count) }, None)
}

unsafe fn get_graph_parts<'a>(
    info: &'a vk::ExecutionGraphPipelineCreateInfoAMDX,
) -> PipelineParts<'a> {
    // SAFETY: the caller's promise.
    unsafe { (items(info.p_stages, info.stage_count), info.p_library_info.as_ref()) }
}

/// The arguments from `count_index` on are the count, the create infos, an allocator and the handles.
fn add_pipelines<'a, Info: 'a>(
    device: &Device,
    call: Arguments<'a>,
    count_index: usize,
    get_parts: unsafe fn(&'a Info) -> PipelineParts<'a>,
) {
    let infos = call.array::<Info>(count_index, count_index + 1);
    let handles = call.array::<u64>(count_index, count_index + 3);
    for (info, &handle) in infos.iter().zip(handles).filter(|(_, handle)| **handle != 0) {
        // SAFETY: the driver has accepted the create info.
        let pipeline = unsafe { device.pipelines.read_pipeline(get_parts(info)) };
        lock(&device.pipelines.pipelines).insert(handle, Arc::new(pipeline));
    }
}

fn add_shaders(device: &Device, call: Arguments) {
    let (infos, handles) = (call.array::<vk::ShaderCreateInfoEXT>(1, 2), call.array::<u64>(1, 4));
    for (info, &handle) in infos.iter().zip(handles).filter(|(_, handle)| **handle != 0) {
        let (code, size) = (info.p_code, info.code_size as u32);
        // SAFETY: the driver has accepted the create info.
        let stage = unsafe {
            if info.code_type == vk::ShaderCodeTypeEXT::SPIRV {
                let hash = FxBuildHasher.hash_one(items(code.cast::<u32>(), size / 4));
                let specialization = info.p_specialization_info.as_ref();
                Stage::new(info.stage, info.name_as_c_str(), Some(hash), specialization)
            } else {
                let hash = FxBuildHasher.hash_one(items(code.cast::<u8>(), size));
                Stage::new(info.stage, None, Some(hash), None)
            }
        };
        lock(&device.pipelines.shaders).insert(handle, Arc::new(Pipeline::link(vec![stage], &[])));
    }
}

fn set_debug_name(device: &Device, call: Arguments) {
    let info: &vk::DebugUtilsObjectNameInfoEXT = call.pointee(1);
    let objects = match info.object_type {
        vk::ObjectType::PIPELINE => &device.pipelines.pipelines,
        vk::ObjectType::SHADER_EXT => &device.pipelines.shaders,
        _ => return,
    };
    // SAFETY: the name is null or a C string.
    let text = unsafe { info.object_name_as_c_str() }.filter(|text| !text.is_empty());
    if let Some(object) = lock(objects).get(&info.object_handle) {
        object.set_debug_name(device.recorder, text.map(|text| text.to_string_lossy()).as_deref());
    }
    if info.object_type == vk::ObjectType::SHADER_EXT {
        lock(&device.pipelines.shader_combinations).clear();
    }
}

fn bind_pipeline(device: &Device, call: Arguments) {
    let bind_point = vk::PipelineBindPoint::from_raw(call.words[1] as i32);
    let pipeline = lock(&device.pipelines.pipelines).get(&call.words[2]).cloned();
    device.with_buffer(call.words[0], |buffer| {
        let bindings = &mut buffer.draft.bindings;
        bindings.set(bind_point, pipeline);
        if bind_point == vk::PipelineBindPoint::GRAPHICS {
            bindings.graphics_shaders.clear();
        }
    });
}

fn bind_shaders(device: &Device, call: Arguments) {
    // A null `pShaders` unbinds each stage.
    let handles = call.array::<u64>(1, 3).iter().copied().chain(std::iter::repeat(0));
    device.with_buffer(call.words[0], |buffer| {
        let (bindings, mut has_graphics_stage) = (&mut buffer.draft.bindings, false);
        for (&stage, handle) in call.array::<vk::ShaderStageFlags>(1, 2).iter().zip(handles) {
            if stage == vk::ShaderStageFlags::COMPUTE {
                let shader = lock(&device.pipelines.shaders).get(&handle).cloned();
                bindings.set(vk::PipelineBindPoint::COMPUTE, shader);
            } else {
                bindings.graphics_shaders.insert(stage.as_raw(), handle);
                has_graphics_stage = true;
            }
        }
        if has_graphics_stage {
            let handles = bindings.graphics_shaders.values().copied().filter(|&handle| handle != 0);
            let combination = device.pipelines.combine_shaders(handles.collect());
            bindings.set(vk::PipelineBindPoint::GRAPHICS, combination);
        }
    });
}

/// lavapipe has neither module identifiers nor pipeline binaries.
#[test]
fn stages_without_code_are_distinguished_by_identifier_or_creation_order() {
    let pipelines = Pipelines::default();
    let compute_hash = |identifier: &[u8]| {
        let mut identifier =
            vk::PipelineShaderStageModuleIdentifierCreateInfoEXT::default().identifier(identifier);
        let stage = vk::PipelineShaderStageCreateInfo::default().push_next(&mut identifier);
        // SAFETY: every pointer in `stage` is null or live.
        unsafe { pipelines.read_pipeline((&[stage], None)) }.hash
    };
    assert_eq!(compute_hash(b"first"), compute_hash(b"first"));
    assert_ne!(compute_hash(b"first"), compute_hash(b"second"));
    assert_ne!(compute_hash(b""), compute_hash(b""));
}
