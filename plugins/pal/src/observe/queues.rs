//! Queues, frames, and the calls by which a program learns that work has ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk::{self, Handle};
use prof_abi::{Field, Kind, StaticName};

use super::{Observer, Role, passes};
use crate::api::Arguments;
use crate::device::{Device, FRAME};
use crate::queue::Queue;
use crate::{BACKEND, lock, plan};

static MARKS: Kind = Kind::new(BACKEND, "mark", &[Field::number("frame")]);
pub static FRAME_END: StaticName = StaticName::new(&MARKS, "frame");

pub fn observer(command: &str) -> Option<Observer> {
    let collect = Observer::after(|device, _| device.collect());
    Some(match command {
        "vkGetDeviceQueue" => Observer::after(|device, call| {
            add(device, call.words[1] as u32, call.words[2] as u32, *call.pointee(3))
        }),
        "vkGetDeviceQueue2" => Observer::after(|device, call| {
            let info: &vk::DeviceQueueInfo2 = call.pointee(1);
            add(device, info.queue_family_index, info.queue_index, *call.pointee(2));
        }),
        "vkQueuePresentKHR" => Observer::before(end_frame),
        "vkQueueBeginDebugUtilsLabelEXT" => Observer::after(|device, call| {
            plan::queue_label(device, call.words[0], Some(passes::label(device, call)))
        }),
        "vkQueueEndDebugUtilsLabelEXT" => {
            Observer::after(|device, call| plan::queue_label(device, call.words[0], None))
        }
        "vkWaitForFences"
        | "vkQueueWaitIdle"
        | "vkDeviceWaitIdle"
        | "vkWaitSemaphores"
        | "vkWaitForPresentKHR"
        | "vkWaitForPresent2KHR" => collect.as_role(Role::Sync),
        "vkGetFenceStatus"
        | "vkGetSemaphoreCounterValue"
        | "vkGetQueryPoolResults"
        | "vkGetEventStatus" => collect,
        _ => return None,
    })
}

fn add(device: &Device, family: u32, index: u32, handle: vk::Queue) {
    let mut queues = lock(&device.queues);
    if !handle.is_null() && !queues.iter().any(|queue| queue.handle == handle) {
        queues.push(Arc::new(Queue::new(device, handle, device.families[family as usize], index)));
    }
}

fn end_frame(device: &Device, _: Arguments) {
    let (recorder, name) = (device.recorder, device.recorder.static_name(&FRAME_END));
    recorder.mark(name, &[FRAME.fetch_add(1, Relaxed)]);
    recorder.next_frame();
}
