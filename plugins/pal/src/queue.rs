//! A queue's batches in flight, and the command buffers and fences that we lend them.

use std::collections::VecDeque;
use std::sync::Mutex;

use ash::prelude::VkResult;
use ash::vk;
use prof_abi::{NameId, QueueId, lock_patiently};

use crate::device::{Device, Family};
use crate::timeline::{Batch, TRACKS, Timeline, Track};
use crate::{fetch, lock};

/// A fence beside the program's own costs a submission, so one is sent only this often.
const BATCHES_PER_FENCE: usize = 16;

/// Our command buffers for before and after a batch, where the host cannot do their work.
pub struct Carrier {
    pub buffers: [vk::CommandBuffer; 2],
    /// Set by the first of them.
    pub reset_done: vk::Event,
}

pub struct Queue {
    pub handle: vk::Queue,
    pub id: QueueId,
    pub family: Family,
    sending: Mutex<Sending>,
    flight: Mutex<Flight>,
}

/// Used only inside the program's calls on the queue, which it must not make two at a time.
#[derive(Default)]
struct Sending {
    pool: Option<vk::CommandPool>,
    carriers: Vec<Carrier>,
    events: Vec<vk::Event>,
    spare_fences: Vec<vk::Fence>,
    /// Each with the number of batches that were sent up to it.
    fences: VecDeque<(vk::Fence, u64)>,
    sent: u64,
    unfenced: usize,
    /// The frame, and how many command buffers it has had.
    buffers_in_frame: (u64, u64),
    labels: [Vec<NameId>; TRACKS],
    /// For each open container, whether it is timed.
    containers: Vec<bool>,
}

/// A batch's results can be read as soon as they arrive, but its buffers are ours again only once a
/// fence says so.
#[derive(Default)]
struct Flight {
    batches: VecDeque<Batch>,
    /// How many of those, from the front, are recorded.
    recorded: usize,
    recycled: u64,
    timeline: Timeline,
}

impl Queue {
    pub fn new(device: &Device, handle: vk::Queue, family: Family, index: u32) -> Self {
        let kinds = [(vk::QueueFlags::GRAPHICS, "graphics"), (vk::QueueFlags::COMPUTE, "compute")];
        let kind = kinds
            .into_iter()
            .find(|kind| family.flags.contains(kind.0))
            .map_or("transfer", |kind| kind.1);
        let id =
            device.recorder.queue(device.id, &format!("{kind} queue {}.{index}", family.index));
        Self { handle, id, family, sending: Mutex::default(), flight: Mutex::default() }
    }

    pub fn next_buffer_number(&self, frame: u64) -> u64 {
        let counted = &mut lock(&self.sending).buffers_in_frame;
        let number = if counted.0 == frame { counted.1 } else { 0 };
        *counted = (frame, number + 1);
        number
    }

    /// Opens a label, or with `None` closes one. Gives its name.
    pub fn pass_label(&self, track: Track, name: Option<NameId>) -> Option<NameId> {
        let labels = &mut lock(&self.sending).labels[track as usize];
        name.inspect(|&name| labels.push(name)).or_else(|| labels.pop())
    }

    pub fn open_container(&self, is_timed: bool) {
        lock(&self.sending).containers.push(is_timed);
    }

    /// Whether it is timed.
    pub fn close_container(&self) -> bool {
        lock(&self.sending).containers.pop().unwrap_or(false)
    }

    pub fn carrier(&self, device: &Device) -> VkResult<Carrier> {
        let mut sending = lock(&self.sending);
        if let Some(carrier) = sending.carriers.pop() {
            // SAFETY: a fence has shown that nothing uses it.
            return unsafe { device.vk.reset_event(carrier.reset_done) }.map(|()| carrier);
        }
        let set_loader_data =
            device.set_loader_data.ok_or(vk::Result::ERROR_FEATURE_NOT_PRESENT)?;
        let info = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(self.family.index);
        // SAFETY: the device is alive, and the lock guards the pool.
        unsafe {
            let pool =
                sending.pool.map_or_else(|| device.vk.create_command_pool(&info, None), Ok)?;
            sending.pool = Some(pool);
            let buffers = device.vk.allocate_command_buffers(
                &vk::CommandBufferAllocateInfo::default()
                    .command_pool(pool)
                    .command_buffer_count(2),
            )?;
            buffers
                .iter()
                .try_for_each(|&buffer| set_loader_data(device.vk.handle(), buffer).result())?;
            let reset_done = device.vk.create_event(&vk::EventCreateInfo::default(), None)?;
            sending.events.push(reset_done);
            Ok(Carrier { buffers: [buffers[0], buffers[1]], reset_done })
        }
    }

    /// The fence to send with these batches, if one is due.
    pub fn fence_for(
        &self,
        device: &Device,
        batches: &[Batch],
        is_free: bool,
    ) -> Option<vk::Fence> {
        let mut sending = lock(&self.sending);
        sending.unfenced += batches.iter().filter(|batch| batch.carrier.is_some()).count();
        (sending.unfenced >= if is_free { 1 } else { BATCHES_PER_FENCE }).then_some(())?;
        // SAFETY: the device is alive.
        let new = || unsafe { device.vk.create_fence(&vk::FenceCreateInfo::default(), None) }.ok();
        sending.spare_fences.pop().or_else(new)
    }

    /// `fence` is the one from [`Self::fence_for`], and whether it was sent.
    pub fn add(
        &self,
        device: &Device,
        mut batches: Vec<Batch>,
        sent: VkResult<()>,
        fence: Option<(vk::Fence, bool)>,
    ) {
        batches.retain(|batch| batch.carrier.is_some() || !batch.items.is_empty());
        sent.err().into_iter().for_each(|failure| {
            batches.iter_mut().for_each(|batch| batch.abandon(failure.as_raw()))
        });
        let mut sending = lock(&self.sending);
        sending.sent += batches.len() as u64;
        match fence {
            Some((fence, true)) => {
                let sent = sending.sent;
                sending.fences.push_back((fence, sent));
                sending.unfenced = 0;
            }
            Some((fence, false)) => sending.spare_fences.push(fence),
            None => {}
        }
        lock(&self.flight).batches.extend(batches);
        if sent.is_err() {
            self.collect(device);
        }
    }

    pub fn collect(&self, device: &Device) {
        if let Some(mut flight) = lock_patiently(&self.flight) {
            flight.record(device, self.family, 0);
        }
    }

    /// The same, and looks inside the oldest batch if it was submitted before `before_ns`.
    pub fn collect_slow(&self, device: &Device, before_ns: u64) {
        let Some(mut flight) = lock_patiently(&self.flight) else { return };
        flight.record(device, self.family, 0);
        if let Some(batch) =
            flight.batches.get(flight.recorded).filter(|batch| batch.host_ns < before_ns)
        {
            fetch::everything(device, batch);
            flight.record(device, self.family, 0);
        }
    }

    pub fn count_pending_items(&self, before_ns: u64) -> usize {
        let Some(flight) = lock_patiently(&self.flight) else { return 0 };
        let batches = flight.batches.range(flight.recorded..);
        batches.filter(|batch| batch.host_ns < before_ns).map(|batch| batch.items.len()).sum()
    }

    /// Takes back what ended batches were lent. It never waits.
    pub fn recycle(&self, device: &Device) {
        let (mut sending, mut ended) = (lock(&self.sending), 0);
        // SAFETY: the fences are ours, and were sent.
        while let Some(&(fence, sent)) = sending.fences.front().filter(|(fence, _)| unsafe {
            device.vk.get_fence_status(*fence) == Ok(true)
                && device.vk.reset_fences(&[*fence]).is_ok()
        }) {
            sending.fences.pop_front();
            sending.spare_fences.push(fence);
            ended = sent;
        }
        let mut flight = lock(&self.flight);
        let ended = ended.saturating_sub(flight.recycled) as usize;
        flight.record(device, self.family, ended);
        let needs_no_fence = flight
            .batches
            .range(ended..flight.recorded)
            .take_while(|batch| batch.carrier.is_none())
            .count();
        let idle = ended + needs_no_fence;
        sending.carriers.extend(flight.batches.drain(..idle).filter_map(|batch| batch.carrier));
        flight.recorded -= idle;
        flight.recycled += idle as u64;
    }

    /// The device must be idle.
    pub fn destroy(&self, device: &Device) {
        let sending = lock(&self.sending);
        let fences =
            sending.spare_fences.iter().chain(sending.fences.iter().map(|(fence, _)| fence));
        // SAFETY: these are ours, and nothing uses them any more.
        unsafe {
            sending.events.iter().for_each(|&event| device.vk.destroy_event(event, None));
            fences.for_each(|&fence| device.vk.destroy_fence(fence, None));
            sending.pool.into_iter().for_each(|pool| device.vk.destroy_command_pool(pool, None));
        }
    }
}

impl Flight {
    /// Records the first `known_ended` batches, and of the rest what has its results.
    fn record(&mut self, device: &Device, family: Family, known_ended: usize) {
        while let Some(batch) = self.batches.get_mut(self.recorded) {
            fetch::until_unfinished(device, batch);
            self.timeline.record(device, family.timestamp_bits, batch, self.recorded < known_ended);
            if !batch.items.is_empty() {
                return;
            }
            self.recorded += 1;
        }
    }
}
