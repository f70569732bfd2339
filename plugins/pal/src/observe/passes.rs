//! Render passes, secondary buffers and labels: the things that contain other work.

use std::sync::Arc;

use ash::vk::{self, Handle};
use prof_abi::{Kind, NameId, StaticName};

use super::{Observer, work_kind};
use crate::api::Arguments;
use crate::device::Device;
use crate::recording::{Buffer, Recording, Step};

static CONTAINERS: Kind = work_kind!("command");
static RENDER_PASS: StaticName = StaticName::new(&CONTAINERS, "RenderPass");
static SECONDARIES: StaticName = StaticName::new(&CONTAINERS, "ExecuteCommands");
static LABELS: Kind = work_kind!("range");

pub fn observer(command: &str) -> Option<Observer> {
    Some(match command {
        "vkCmdBeginRenderPass" | "vkCmdBeginRenderPass2" => Observer::before(begin_pass),
        "vkCmdNextSubpass" | "vkCmdNextSubpass2" => Observer::after(|device, call| {
            _ = device.with_buffer(call.words[0], |buffer| buffer.draft.view_masks.pop())
        }),
        "vkCmdBeginRendering" => Observer::before(begin_rendering),
        "vkCmdEndRenderPass"
        | "vkCmdEndRenderPass2"
        | "vkCmdEndRendering"
        | "vkCmdEndRendering2KHR" => Observer::after(end_pass),
        "vkCmdBeginPerTileExecutionQCOM" => Observer::after(|device, call| {
            restrict_queries(device, call, Some("it is executed for each tile"))
        }),
        "vkCmdEndPerTileExecutionQCOM" => {
            Observer::after(|device, call| restrict_queries(device, call, None))
        }
        "vkCmdExecuteCommands" => Observer::around(before_secondaries, after_secondaries),
        "vkCmdBeginDebugUtilsLabelEXT" => Observer::after(|device, call| {
            device.with_buffer(call.words[0], |buffer| {
                buffer.push(Step::BeginLabel(label(device, call)))
            });
        }),
        "vkCmdEndDebugUtilsLabelEXT" => Observer::after(|device, call| {
            _ = device.with_buffer(call.words[0], |buffer| buffer.push(Step::EndLabel))
        }),
        _ => return None,
    })
}

pub fn label(device: &Device, call: Arguments) -> NameId {
    // SAFETY: the name is a C string.
    let text = unsafe { call.pointee::<vk::DebugUtilsLabelEXT>(1).label_name_as_c_str() };
    device.recorder.name(&LABELS, &text.unwrap_or_default().to_string_lossy())
}

fn restrict_queries(device: &Device, call: Arguments, reason: Option<&'static str>) {
    device.with_buffer(call.words[0], |buffer| buffer.draft.query_restriction = reason);
}

fn open(device: &Device, call: Arguments, buffer: &mut Buffer, name: &StaticName) {
    let at = buffer.stamp(device, vk::CommandBuffer::from_raw(call.words[0]));
    buffer.push(Step::Open { name: device.recorder.static_name(name), at });
}

fn close(device: &Device, call: Arguments, buffer: &mut Buffer) {
    let at = buffer.stamp(device, vk::CommandBuffer::from_raw(call.words[0]));
    buffer.push(Step::Close { at });
}

fn begin_pass(device: &Device, call: Arguments) {
    let mut masks =
        device.objects.view_masks(call.pointee::<vk::RenderPassBeginInfo>(1).render_pass);
    masks.reverse();
    device.with_buffer(call.words[0], |buffer| {
        buffer.close_abandoned_pass();
        open(device, call, buffer, &RENDER_PASS);
        (buffer.draft.view_masks, buffer.draft.must_close_pass) = (masks, true);
    });
}

/// Nothing may stand between a pass's suspension and its resumption, so it is timed as a whole.
fn begin_rendering(device: &Device, call: Arguments) {
    let info: &vk::RenderingInfo = call.pointee(1);
    let [resumes, suspends] = [vk::RenderingFlags::RESUMING, vk::RenderingFlags::SUSPENDING]
        .map(|flag| info.flags.contains(flag));
    device.with_buffer(call.words[0], |buffer| {
        buffer.close_abandoned_pass();
        if !resumes {
            open(device, call, buffer, &RENDER_PASS);
        }
        if resumes || suspends {
            buffer.draft.recording.leaves_suspended = Some(suspends);
        }
        (buffer.draft.view_masks, buffer.draft.must_close_pass) = (vec![info.view_mask], !suspends);
    });
}

fn end_pass(device: &Device, call: Arguments) {
    device.with_buffer(call.words[0], |buffer| {
        buffer.draft.view_masks.clear();
        if std::mem::take(&mut buffer.draft.must_close_pass) {
            close(device, call, buffer);
        }
    });
}

fn secondaries(device: &Device, call: Arguments) -> Vec<Arc<Recording>> {
    let finished = |&handle: &u64| device.with_buffer(handle, |buffer| buffer.finished.clone())?;
    call.array(1, 2).iter().filter_map(finished).collect()
}

/// Secondary buffers with no queries of their own are timed together, where a timestamp may stand.
fn times_them_together(buffer: &Buffer, secondaries: &[Arc<Recording>]) -> bool {
    buffer.draft.view_masks.is_empty()
        && secondaries.iter().any(|secondary| secondary.untimed.is_some())
        && secondaries.iter().all(|secondary| secondary.leaves_suspended.is_none())
}

fn before_secondaries(device: &Device, call: Arguments) {
    let secondaries = secondaries(device, call);
    device.with_buffer(call.words[0], |buffer| {
        times_them_together(buffer, &secondaries).then(|| open(device, call, buffer, &SECONDARIES))
    });
}

fn after_secondaries(device: &Device, call: Arguments) {
    let secondaries = secondaries(device, call);
    device.with_buffer(call.words[0], |buffer| {
        for secondary in &secondaries {
            let recording = &mut buffer.draft.recording;
            recording.leaves_suspended = secondary.leaves_suspended.or(recording.leaves_suspended);
            buffer.push(Step::Execute(secondary.clone()));
        }
        if times_them_together(buffer, &secondaries) {
            close(device, call, buffer);
        }
    });
}
