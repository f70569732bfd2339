//! The life of command buffers.

use std::sync::Mutex;

use ash::vk::{self, Handle};

use super::Observer;
use crate::api::Arguments;
use crate::device::{Device, Family};
use crate::recording::Buffer;
use crate::{in_chain, items, lock};

pub fn observer(command: &str) -> Option<Observer> {
    Some(match command {
        "vkCreateCommandPool" => Observer::after(create_pool),
        "vkDestroyCommandPool" => Observer::before(destroy_pool),
        "vkAllocateCommandBuffers" => Observer::after(allocate),
        "vkFreeCommandBuffers" => Observer::before(|device, call| {
            device.change_buffers(|buffers| {
                call.array::<u64>(2, 3).iter().for_each(|buffer| _ = buffers.remove(buffer))
            });
        }),
        "vkBeginCommandBuffer" => Observer::after(begin),
        "vkEndCommandBuffer" => {
            Observer::after(|device, call| _ = device.with_buffer(call.words[0], Buffer::end))
        }
        "vkCmdBeginQuery" | "vkCmdBeginQueryIndexedEXT" => {
            Observer::after(|device, call| own_query(device, call, true))
        }
        "vkCmdEndQuery" | "vkCmdEndQueryIndexedEXT" => {
            Observer::after(|device, call| own_query(device, call, false))
        }
        _ => return None,
    })
}

fn create_pool(device: &Device, call: Arguments) {
    let info: &vk::CommandPoolCreateInfo = call.pointee(1);
    let family = device.families[info.queue_family_index as usize];
    let protected = info
        .flags
        .contains(vk::CommandPoolCreateFlags::PROTECTED)
        .then_some("its command buffer is protected");
    lock(&device.objects.pools)
        .insert(*call.pointee(3), Family { untimed: family.untimed.or(protected), ..family });
}

fn destroy_pool(device: &Device, call: Arguments) {
    lock(&device.objects.pools).remove(&call.words[1]);
    device.change_buffers(|buffers| buffers.retain(|_, buffer| lock(buffer).pool != call.words[1]));
}

fn allocate(device: &Device, call: Arguments) {
    let info: &vk::CommandBufferAllocateInfo = call.pointee(1);
    let (pool, is_secondary) =
        (info.command_pool.as_raw(), info.level == vk::CommandBufferLevel::SECONDARY);
    let Some(family) = lock(&device.objects.pools).get(&pool).copied() else { return };
    // SAFETY: the driver has just filled in this many.
    let handles = unsafe { items(call.words[2] as *const u64, info.command_buffer_count) };
    let buffer = || Mutex::new(Buffer { pool, is_secondary, family, ..Buffer::default() });
    device
        .change_buffers(|buffers| buffers.extend(handles.iter().map(|&handle| (handle, buffer()))));
}

fn begin(device: &Device, call: Arguments) {
    let info: &vk::CommandBufferBeginInfo = call.pointee(1);
    device.with_buffer(call.words[0], |buffer| {
        buffer.begin(info.flags);
        if !buffer.is_secondary {
            return;
        }
        // SAFETY: a secondary buffer's inheritance is valid; a primary's may be anything.
        let Some(inherited) = (unsafe { info.p_inheritance_info.as_ref() }) else { return };
        buffer.draft.has_own_statistics = !inherited.pipeline_statistics.is_empty();
        if info.flags.contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE) {
            // SAFETY: part of the same valid argument.
            let dynamic =
                unsafe { in_chain::<vk::CommandBufferInheritanceRenderingInfo>(inherited.p_next) };
            let of_subpass = device
                .objects
                .view_masks(inherited.render_pass)
                .get(inherited.subpass as usize)
                .copied();
            buffer.draft.view_masks =
                vec![of_subpass.or(dynamic.map(|rendering| rendering.view_mask)).unwrap_or(0)];
        }
    });
}

fn own_query(device: &Device, call: Arguments, is_active: bool) {
    if device.additions.statistics
        && lock(&device.objects.statistics_pools).contains(&call.words[1])
    {
        device.with_buffer(call.words[0], |buffer| buffer.draft.has_own_statistics = is_active);
    }
}
