//! Dispatches, draws and copies.

use std::sync::{Arc, OnceLock};

use ash::vk::{self, Handle, PipelineBindPoint as BindPoint};
use prof_abi::{Field, Kind, NameId};

use super::{Observer, work_kind};
use crate::api::structures::{CopyDeviceMemoryInfo, DeviceAddressRange, GeneratedCommandsInfo};
use crate::api::{Arguments, COMMANDS, Command, CommandClass};
use crate::device::Device;
use crate::items;
use crate::pipeline::Pipeline;
use crate::recording::Subject;

/// `groups` counts workgroups. For a draw, `vertices` may be indices. Indirect commands have neither.
pub static KERNEL: Kind = work_kind!(
    "kernel",
    Field::text("command"),
    Field::address("pipeline"),
    Field::size("groups"),
    Field::number("vertices"),
    Field::number("instances")
);
static BUFFER_COPY: Kind = work_kind!("copy", Field::text("direction"), Field::number("bytes"));
/// Only the driver knows the size of an image, and only the device that of an indirect copy.
static UNSIZED_COPY: Kind = work_kind!("copy", Field::text("direction"));
pub static OTHER: Kind = work_kind!("command");

/// Action commands that delimit or measure other work, by a part of their name. They are not timed.
const BOOKKEEPING_WORDS: [&str; 9] =
    ["Begin", "End", "Next", "Query", "Timestamp", "Marker", "Checkpoint", "Control", "Gpa"];

pub fn observer(command: &Command) -> Option<Observer> {
    let name = command.canonical_name.strip_prefix("vkCmd")?;
    if command.class != CommandClass::Action
        || BOOKKEEPING_WORDS.iter().any(|word| name.contains(word))
    {
        return None;
    }
    let has_prefix = |prefix| name.starts_with(prefix);
    let before: super::Observe = match name {
        "ExecuteGeneratedCommandsEXT" => begin_generated_commands,
        "ExecuteGeneratedCommandsNV" => |device, call| {
            let info: &vk::GeneratedCommandsInfoNV = call.pointee(2);
            begin_kernel(device, call, Shaders::Selected(info.pipeline_bind_point), false);
        },
        "CuLaunchKernelNVX" | "CudaLaunchKernelNV" | "DispatchDataGraphARM" => {
            |device, call| begin_kernel(device, call, Shaders::Unknown, false)
        }
        "SubpassShadingHUAWEI" => |device, call| {
            begin_kernel(device, call, Shaders::Bound(BindPoint::SUBPASS_SHADING_HUAWEI), false)
        },
        _ if has_prefix("DispatchGraph") => |device, call| {
            begin_kernel(device, call, Shaders::Bound(BindPoint::EXECUTION_GRAPH_AMDX), false)
        },
        _ if has_prefix("Dispatch") => {
            |device, call| begin_kernel(device, call, Shaders::Bound(BindPoint::COMPUTE), true)
        }
        // A statistics query with vertex counters must not be active around these (VUID 07076).
        _ if has_prefix("DrawMeshTasks") || has_prefix("DrawCluster") => {
            |device, call| begin_kernel(device, call, Shaders::Bound(BindPoint::GRAPHICS), false)
        }
        _ if has_prefix("Draw") => {
            |device, call| begin_kernel(device, call, Shaders::Bound(BindPoint::GRAPHICS), true)
        }
        _ if has_prefix("TraceRays") => |device, call| {
            begin_kernel(device, call, Shaders::Bound(BindPoint::RAY_TRACING_KHR), true)
        },
        _ if direction(name).is_some() => copy,
        _ => other,
    };
    Some(Observer::around(before, |device, call| {
        _ = device.with_buffer(call.words[0], |buffer| buffer.end_work(device, handle(call)))
    }))
}

fn handle(call: Arguments) -> vk::CommandBuffer {
    vk::CommandBuffer::from_raw(call.words[0])
}

/// The command without its `vkCmd`, the same for its aliases.
fn short_name(call: Arguments) -> &'static str {
    &COMMANDS[call.command].canonical_name["vkCmd".len()..]
}

/// What is defined once for each command.
#[derive(Default)]
struct Defined {
    name: OnceLock<NameId>,
    text: OnceLock<u64>,
    /// Names the kernels whose shaders are unknown.
    pipeline: OnceLock<Arc<Pipeline>>,
}

fn defined(call: Arguments) -> &'static Defined {
    static ALL: OnceLock<Vec<Defined>> = OnceLock::new();
    &ALL.get_or_init(|| COMMANDS.iter().map(|_| Defined::default()).collect())[call.command]
}

/// Which shaders a kernel executes.
#[derive(Clone, Copy)]
enum Shaders {
    Bound(BindPoint),
    /// The device selects them from a set that contains the bound ones.
    Selected(BindPoint),
    Unknown,
}

fn begin_generated_commands(device: &Device, call: Arguments) {
    use vk::ShaderStageFlags as Stage;
    let &GeneratedCommandsInfo { shader_stages, indirect_execution_set, .. } = call.pointee(2);
    let has_mesh_stage = shader_stages.intersects(Stage::TASK_EXT | Stage::MESH_EXT);
    let bind_point = if shader_stages.contains(Stage::COMPUTE) {
        BindPoint::COMPUTE
    } else if has_mesh_stage || shader_stages.intersects(Stage::ALL_GRAPHICS) {
        BindPoint::GRAPHICS
    } else {
        BindPoint::RAY_TRACING_KHR
    };
    let shaders = match indirect_execution_set {
        0 => Shaders::Bound(bind_point),
        _ => Shaders::Selected(bind_point),
    };
    begin_kernel(device, call, shaders, !has_mesh_stage);
}

fn begin_kernel(device: &Device, call: Arguments, shaders: Shaders, allows_statistics: bool) {
    let (name, words, defined) = (short_name(call), call.words, defined(call));
    let [x, y, z, vertices, instances] = match name {
        "Dispatch" | "DrawMeshTasksEXT" => [words[1], words[2], words[3], 0, 0],
        "DispatchBase" => [words[4], words[5], words[6], 0, 0],
        "Draw" | "DrawIndexed" => [0, 0, 0, words[1], words[2]],
        _ => [0; 5],
    };
    let command = *defined.text.get_or_init(|| device.recorder.text(name));
    device.with_buffer(words[0], |buffer| {
        let bindings = &buffer.draft.bindings;
        let pipeline = match shaders {
            Shaders::Bound(point) => bindings.get(point).cloned(),
            Shaders::Selected(point) => bindings.get(point).map(|bound| bound.get_execution_set()),
            Shaders::Unknown => None,
        };
        let pipeline = pipeline.unwrap_or_else(|| {
            defined.pipeline.get_or_init(|| Arc::new(Pipeline::from_text(0, name.into()))).clone()
        });
        let values = [command, pipeline.hash, x, y, z, vertices, instances];
        let subject = Subject::Kernel(pipeline);
        buffer.begin_work(device, handle(call), subject, values, allows_statistics);
    });
}

fn direction(command: &str) -> Option<&'static str> {
    Some(match command.trim_end_matches('2') {
        "CopyBuffer" | "CopyMemoryKHR" | "CopyMemoryIndirectKHR" | "CopyMemoryIndirectNV" => {
            "buffer-to-buffer"
        }
        "CopyImage" => "image-to-image",
        name if name == "CopyBufferToImage" || name.starts_with("CopyMemoryToImage") => {
            "buffer-to-image"
        }
        "CopyImageToBuffer" | "CopyImageToMemoryKHR" => "image-to-buffer",
        "UpdateBuffer" | "UpdateMemoryKHR" => "host-to-device",
        "FillBuffer" | "FillMemoryKHR" => "fill",
        _ => return None,
    })
}

fn copy(device: &Device, call: Arguments) {
    let name = short_name(call);
    let bytes = match name {
        "CopyBuffer" => {
            Some(call.array::<vk::BufferCopy>(3, 4).iter().map(|region| region.size).sum())
        }
        "CopyBuffer2" => {
            let info: &vk::CopyBufferInfo2 = call.pointee(1);
            // SAFETY: part of the program's valid argument.
            Some(
                unsafe { items(info.p_regions, info.region_count) }
                    .iter()
                    .map(|region| region.size)
                    .sum(),
            )
        }
        "FillBuffer" if call.words[3] == vk::WHOLE_SIZE => {
            Some(device.objects.buffer_size(call.words[1]).saturating_sub(call.words[2]) & !3)
        }
        "FillBuffer" | "UpdateBuffer" | "UpdateMemoryKHR" => Some(call.words[3]),
        "FillMemoryKHR" => Some(call.pointee::<DeviceAddressRange>(1).size),
        "CopyMemoryKHR" => {
            let info: &CopyDeviceMemoryInfo = call.pointee(1);
            // SAFETY: part of the program's valid argument.
            let regions = unsafe { items(info.regions, info.region_count) };
            Some(regions.iter().map(|region| region.source_range.size).sum())
        }
        _ => None,
    };
    let direction = *defined(call)
        .text
        .get_or_init(|| device.recorder.text(direction(name).unwrap_or_default()));
    named(
        device,
        call,
        if bytes.is_some() { &BUFFER_COPY } else { &UNSIZED_COPY },
        [direction, bytes.unwrap_or(0), 0, 0, 0, 0, 0],
    );
}

fn other(device: &Device, call: Arguments) {
    named(device, call, &OTHER, [0; 7]);
}

fn named(device: &Device, call: Arguments, kind: &Kind, values: [u64; 7]) {
    let name = *defined(call).name.get_or_init(|| device.recorder.name(kind, short_name(call)));
    device.with_buffer(call.words[0], |buffer| {
        buffer.begin_work(device, handle(call), Subject::Named(name), values, false)
    });
}
