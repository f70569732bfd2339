//! Puts our own command buffers around the program's, in either kind of submit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use ash::vk::{self, Handle};

use crate::device::Device;
use crate::plan::Planner;
use crate::queue::Queue;
use crate::recording::Recording;
use crate::timeline::Batch;
use crate::{BACKEND, api, in_chain, items, layer, rgp};

/// The two kinds of submit info, which differ in how they list command buffers.
trait Submission: Copy + Default {
    type Buffer: Copy;

    fn buffers(&self) -> &[Self::Buffer];
    fn with_buffers(self, buffers: &[Self::Buffer]) -> Self;
    fn handle(buffer: Self::Buffer) -> vk::CommandBuffer;
    fn buffer(handle: vk::CommandBuffer) -> Self::Buffer;

    /// Its chain has a list that must stay as long as the list of buffers.
    fn has_fixed_length(&self) -> bool {
        false
    }
}

impl Submission for vk::SubmitInfo<'_> {
    type Buffer = vk::CommandBuffer;

    fn buffers(&self) -> &[Self::Buffer] {
        // SAFETY: part of the program's valid argument.
        unsafe { items(self.p_command_buffers, self.command_buffer_count) }
    }

    fn with_buffers(self, buffers: &[Self::Buffer]) -> Self {
        Self {
            p_command_buffers: buffers.as_ptr(),
            command_buffer_count: buffers.len() as u32,
            ..self
        }
    }

    fn handle(buffer: Self::Buffer) -> vk::CommandBuffer {
        buffer
    }

    fn buffer(handle: vk::CommandBuffer) -> Self::Buffer {
        handle
    }

    fn has_fixed_length(&self) -> bool {
        // SAFETY: part of the program's valid argument.
        unsafe { in_chain::<vk::DeviceGroupSubmitInfo>(self.p_next) }.is_some()
    }
}

impl<'a> Submission for vk::SubmitInfo2<'a> {
    type Buffer = vk::CommandBufferSubmitInfo<'a>;

    fn buffers(&self) -> &[Self::Buffer] {
        // SAFETY: part of the program's valid argument.
        unsafe { items(self.p_command_buffer_infos, self.command_buffer_info_count) }
    }

    fn with_buffers(self, buffers: &[Self::Buffer]) -> Self {
        Self {
            p_command_buffer_infos: buffers.as_ptr(),
            command_buffer_info_count: buffers.len() as u32,
            ..self
        }
    }

    fn handle(buffer: Self::Buffer) -> vk::CommandBuffer {
        buffer.command_buffer
    }

    fn buffer(handle: vk::CommandBuffer) -> Self::Buffer {
        vk::CommandBufferSubmitInfo::default().command_buffer(handle)
    }
}

pub unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    infos: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    let device = layer::device_of(queue.as_raw());
    // SAFETY: the program's own call, with buffers of ours that are valid on this queue.
    unsafe {
        instrumented(device, queue, items(infos, count), fence, |infos, fence| {
            device.vk.queue_submit(queue, infos, fence)
        })
    }
}

pub unsafe extern "system" fn submit2(
    queue: vk::Queue,
    count: u32,
    infos: *const vk::SubmitInfo2,
    fence: vk::Fence,
) -> vk::Result {
    let device = layer::device_of(queue.as_raw());
    // SAFETY: as above.
    unsafe {
        instrumented(device, queue, items(infos, count), fence, |infos, fence| {
            device.vk.queue_submit2(queue, infos, fence)
        })
    }
}

pub unsafe extern "system" fn present(
    queue: vk::Queue,
    info: *const vk::PresentInfoKHR,
) -> vk::Result {
    let device = layer::device_of(queue.as_raw());
    // SAFETY: the program's own call.
    rgp::trace_present(device.recorder, || unsafe {
        (device.swapchain.queue_present_khr)(queue, info)
    })
}

/// `lists` owns the buffers that `infos` point to.
struct Rewritten<S: Submission> {
    infos: Vec<S>,
    lists: Vec<Vec<S::Buffer>>,
    batches: Vec<Batch>,
}

fn instrumented<S: Submission>(
    device: &Device,
    queue: vk::Queue,
    own: &[S],
    own_fence: vk::Fence,
    send: impl Fn(&[S], vk::Fence) -> VkResult<()>,
) -> vk::Result {
    let recorder = device.recorder;
    let send = |infos: &[S], fence| rgp::trace_submit(recorder, || send(infos, fence));
    let prepare = || {
        let queue = device.queue(queue.as_raw())?;
        queue.recycle(device);
        let rewritten = rewrite(device, &queue, own);
        let fence = queue.fence_for(device, &rewritten.batches, own_fence.is_null());
        Some((queue, rewritten, fence))
    };
    let Some((queue, Rewritten { infos, lists: _lists, batches }, fence)) =
        recorder.guard(BACKEND, prepare).flatten()
    else {
        return send(own, own_fence).err().unwrap_or_default();
    };
    let sent = send(&infos, fence.filter(|_| own_fence.is_null()).unwrap_or(own_fence));
    recorder.guard(BACKEND, || {
        // The program's fence is its own to reset, so ours follows in a submission of its own.
        let fenced = sent.and_then(|()| {
            fence.filter(|_| !own_fence.is_null()).map_or(Ok(()), |fence| send(&[], fence))
        });
        if let Err(failure) = sent {
            api::name_status(recorder, failure.as_raw());
        }
        queue.add(device, batches, sent, fence.map(|fence| (fence, fenced.is_ok())));
        device.watcher.resume();
    });
    sent.err().unwrap_or_default()
}

fn rewrite<S: Submission>(device: &Device, queue: &Queue, own: &[S]) -> Rewritten<S> {
    let mut rewritten = Rewritten { infos: Vec::new(), lists: Vec::new(), batches: Vec::new() };
    for info in own {
        let recorded = |&buffer: &S::Buffer| {
            (
                buffer,
                device
                    .with_buffer(S::handle(buffer).as_raw(), |buffer| buffer.finished.clone())
                    .flatten(),
            )
        };
        let buffers: Vec<_> = info.buffers().iter().map(recorded).collect();
        let mut list = Vec::new();
        if info.has_fixed_length() {
            device.has_late_copies.store(true, Relaxed);
        }
        for run in runs(&buffers, info.has_fixed_length()) {
            let mut planner = Planner::new(device, queue);
            run.iter()
                .flat_map(|(_, recording)| recording)
                .for_each(|recording| planner.add_primary(recording));
            let (batch, around) = planner.finish();
            let [before, after] = around.map(|ours| ours.map(S::buffer));
            list.extend(
                before.into_iter().chain(run.iter().map(|(buffer, _)| *buffer)).chain(after),
            );
            rewritten.batches.push(batch);
        }
        if info.has_fixed_length() && list.len() > buffers.len() {
            let (before, after) = (&list[..1], &list[1 + buffers.len()..]);
            rewritten.infos.extend([
                S::default().with_buffers(before),
                *info,
                S::default().with_buffers(after),
            ]);
        } else {
            rewritten.infos.push(info.with_buffers(&list));
        }
        rewritten.lists.push(list);
    }
    rewritten
}

type Listed<B> = (B, Option<Arc<Recording>>);

/// Splits a batch where a buffer comes again, so that its results are copied before it overwrites them.
fn runs<B>(buffers: &[Listed<B>], is_whole: bool) -> Vec<&[Listed<B>]> {
    let (mut runs, mut start, mut is_suspended) = (Vec::new(), 0, false);
    let mut seen = rustc_hash::FxHashSet::default();
    for (at, recording) in buffers
        .iter()
        .enumerate()
        .filter_map(|(at, (_, recording))| Some((at, recording.as_ref()?)))
    {
        if buffers.len() > 1 && !seen.insert(Arc::as_ptr(recording)) && !is_suspended && !is_whole {
            runs.push(&buffers[std::mem::replace(&mut start, at)..at]);
            seen.retain(|&kept| kept == Arc::as_ptr(recording));
        }
        is_suspended = recording.leaves_suspended.unwrap_or(is_suspended);
    }
    runs.push(&buffers[start..]);
    runs
}
