//! Query pools, render passes, buffers and memory, and the formats that a device supports.

use std::sync::Mutex;

use ash::vk::{self, Handle};
use prof_abi::{Kind, StaticName};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Observer, Role};
use crate::api::Arguments;
use crate::device::{Device, Family};
use crate::{BACKEND, in_chain, items, lock};

static ALLOCATIONS: Kind = Kind::allocations(BACKEND);
static FREES: Kind = Kind::frees(BACKEND);
static ALLOCATED: StaticName = StaticName::new(&ALLOCATIONS, "device memory");
static FREED: StaticName = StaticName::new(&FREES, "device memory");

/// By handle.
#[derive(Default)]
pub struct Objects {
    pub pools: Mutex<FxHashMap<u64, Family>>,
    pub statistics_pools: Mutex<FxHashSet<u64>>,
    buffer_sizes: Mutex<FxHashMap<u64, u64>>,
    view_masks: Mutex<FxHashMap<u64, Vec<u32>>>,
}

impl Objects {
    pub fn buffer_size(&self, buffer: u64) -> u64 {
        lock(&self.buffer_sizes).get(&buffer).copied().unwrap_or(0)
    }

    /// One for each subpass.
    pub fn view_masks(&self, pass: vk::RenderPass) -> Vec<u32> {
        lock(&self.view_masks).get(&pass.as_raw()).cloned().unwrap_or_default()
    }
}

pub fn observer(command: &str) -> Option<Observer> {
    Some(match command {
        "vkGetPhysicalDeviceImageFormatProperties"
        | "vkGetPhysicalDeviceImageFormatProperties2"
        | "vkGetPhysicalDeviceVideoCapabilitiesKHR"
        | "vkGetPhysicalDeviceVideoFormatPropertiesKHR" => Observer::default().as_role(Role::Probe),
        "vkCreateRenderPass" => Observer::after(render_pass),
        "vkCreateRenderPass2" => Observer::after(render_pass2),
        "vkDestroyRenderPass" => Observer::before(|device, call| {
            _ = lock(&device.objects.view_masks).remove(&call.words[1])
        }),
        "vkCreateBuffer" => Observer::after(|device, call| {
            lock(&device.objects.buffer_sizes)
                .insert(*call.pointee(3), call.pointee::<vk::BufferCreateInfo>(1).size);
        }),
        "vkDestroyBuffer" => Observer::before(|device, call| {
            _ = lock(&device.objects.buffer_sizes).remove(&call.words[1])
        }),
        "vkCreateQueryPool" => Observer::after(|device, call| {
            if call.pointee::<vk::QueryPoolCreateInfo>(1).query_type
                == vk::QueryType::PIPELINE_STATISTICS
            {
                lock(&device.objects.statistics_pools).insert(*call.pointee(3));
            }
        }),
        "vkDestroyQueryPool" => Observer::before(|device, call| {
            _ = lock(&device.objects.statistics_pools).remove(&call.words[1])
        }),
        "vkAllocateMemory" => Observer::after(|device, call| {
            let values =
                [*call.pointee(3), call.pointee::<vk::MemoryAllocateInfo>(1).allocation_size];
            device.recorder.mark(device.recorder.static_name(&ALLOCATED), &values);
        })
        .as_role(Role::Alloc),
        "vkFreeMemory" => Observer::before(|device, call| {
            if call.words[1] != 0 {
                device.recorder.mark(device.recorder.static_name(&FREED), &[call.words[1]]);
            }
        })
        .as_role(Role::Free),
        _ => return None,
    })
}

fn render_pass(device: &Device, call: Arguments) {
    let info: &vk::RenderPassCreateInfo = call.pointee(1);
    // SAFETY: the driver has just read the same chain and array.
    let masks = unsafe {
        in_chain::<vk::RenderPassMultiviewCreateInfo>(info.p_next)
            .map(|views| items(views.p_view_masks, views.subpass_count))
    };
    let mut masks = masks.unwrap_or_default().to_vec();
    masks.resize(info.subpass_count as usize, 0);
    lock(&device.objects.view_masks).insert(*call.pointee(3), masks);
}

fn render_pass2(device: &Device, call: Arguments) {
    let info: &vk::RenderPassCreateInfo2 = call.pointee(1);
    // SAFETY: the driver has just read the same array.
    let masks = unsafe { items(info.p_subpasses, info.subpass_count) }
        .iter()
        .map(|subpass| subpass.view_mask);
    lock(&device.objects.view_masks).insert(*call.pointee(3), masks.collect());
}
