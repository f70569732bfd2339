//! Decides which work of a submission is wanted, and records the commands that fetch its results.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use ash::vk;
use prof_abi::{Correlation, Gate, NameId, WorkId};

use crate::BACKEND;
use crate::device::{self, Device};
use crate::queries::Page;
use crate::queue::{Carrier, Queue};
use crate::recording::{Recording, Slot, Stamp, Step, Subject};
use crate::timeline::{Batch, Item, Place, Track};

const NO_MEMORY: &str = "the driver had no memory for its results";

/// Walks the recordings of one run in the order that they will execute.
pub struct Planner<'a> {
    device: &'a Device,
    queue: &'a Queue,
    call: Correlation,
    batch: Batch,
    /// The frame, the primary buffer's number in the frame, and how deeply the work is nested.
    position: [u64; 3],
}

impl<'a> Planner<'a> {
    pub fn new(device: &'a Device, queue: &'a Queue) -> Self {
        let batch = Batch::new(device.recorder.now_ns());
        Self {
            device,
            queue,
            call: device.recorder.current_call(),
            batch,
            position: [device::frame(), 0, 0],
        }
    }

    pub fn add_primary(&mut self, recording: &Arc<Recording>) {
        self.position[1] = self.queue.next_buffer_number(self.position[0]);
        self.add(recording);
    }

    fn add(&mut self, recording: &Arc<Recording>) {
        let (recorder, first_block) = (self.device.recorder, self.batch.page_of_block.len());
        self.batch.page_of_block.resize(first_block + recording.blocks.len(), None);
        self.batch.recordings.push(recording.clone());
        let place = |planner: &mut Self, slot: Stamp| planner.place(recording, first_block, slot?);
        for step in &recording.steps {
            match step {
                Step::Work(work) => {
                    let (name, is_kernel) = match &work.subject {
                        Subject::Named(name) => (*name, false),
                        Subject::Kernel(pipeline) => (pipeline.get_name(recorder), true),
                    };
                    let Some(id) = self.submit(name, is_kernel, &work.values) else { continue };
                    match place(self, work.begin)
                        .and_then(|begin| Ok((begin, place(self, work.end)?)))
                    {
                        Ok((begin, end)) => {
                            let statistics =
                                work.statistics.and_then(|slot| place(self, Ok(slot)).ok());
                            self.batch.items.push_back(Item::Work { id, begin, end, statistics });
                        }
                        Err(reason) => self.untimed(id, reason),
                    }
                }
                Step::Open { name, at } => {
                    let id = self.submit(*name, false, &[]);
                    let at = id.and_then(|id| {
                        place(self, *at).inspect_err(|reason| self.untimed(id, reason)).ok()
                    });
                    self.queue.open_container(at.is_some());
                    self.batch.items.push_back(Item::Open {
                        track: Track::Containers,
                        id: at.and(id),
                        at,
                    });
                }
                Step::Close { at } => {
                    let at = self.queue.close_container().then(|| {
                        place(self, *at).inspect_err(|reason| self.count_loss(reason)).ok()
                    });
                    let at = at.flatten();
                    self.batch.items.push_back(Item::Close { track: Track::Containers, at });
                }
                Step::BeginLabel(name) => self.label(Track::BufferLabels, Some(*name)),
                Step::EndLabel => self.label(Track::BufferLabels, None),
                Step::Execute(secondary) => {
                    self.position[2] += 1;
                    self.add(secondary);
                    self.position[2] -= 1;
                }
            }
        }
    }

    /// `None` ends the innermost label.
    fn label(&mut self, track: Track, name: Option<NameId>) {
        let Some(passed) = self.queue.pass_label(track, name) else { return };
        self.device.recorder.pass_label(passed, name.is_some());
        let item = match name {
            Some(name) => Item::Open { track, id: self.submit(name, false, &[]), at: None },
            None => Item::Close { track, at: None },
        };
        self.batch.items.push_back(item);
    }

    /// Records the work unless it is not wanted, and gives it back if it is to be timed.
    fn submit(&self, name: NameId, is_kernel: bool, own_values: &[u64]) -> Option<WorkId> {
        let recorder = self.device.recorder;
        let gate = if is_kernel {
            recorder.gate_kernel(name, own_values)
        } else {
            recorder.gate(name, false)
        };
        if gate == Gate::Skip {
            return None;
        }
        let mut values = [0; 10];
        values[..3].copy_from_slice(&self.position);
        values[3..][..own_values.len()].copy_from_slice(own_values);
        let id = recorder.submit(name, self.queue.id, self.call, &values[..3 + own_values.len()]);
        if gate == Gate::Count {
            recorder.complete_untimed(id, 0);
        }
        (gate == Gate::Time).then_some(id)
    }

    fn untimed(&self, id: WorkId, reason: &str) {
        self.device.recorder.complete_untimed(id, 0);
        self.count_loss(reason);
    }

    fn count_loss(&self, reason: &str) {
        self.device.recorder.lost(
            BACKEND,
            &format!("work was counted but not timed, because {reason}"),
            1,
        );
    }

    fn place(
        &mut self,
        recording: &Recording,
        first_block: usize,
        slot: Slot,
    ) -> Result<Place, &'static str> {
        let page = match &mut self.batch.page_of_block[first_block + slot.block as usize] {
            Some(page) => *page,
            absent => {
                self.batch.pages.push(self.device.stock.page().map_err(|_| NO_MEMORY)?);
                *absent.insert(self.batch.pages.len() as u32 - 1)
            }
        };
        let words = recording.blocks[slot.block as usize].measure.words();
        Ok(Place { page, word: slot.index * words, words })
    }

    /// Gives our command buffers for before and after the run, where it needs them.
    pub fn finish(mut self) -> (Batch, [Option<vk::CommandBuffer>; 2]) {
        if self.batch.page_of_block.is_empty() {
            return (self.batch, [None; 2]);
        }
        let recordings = || self.batch.recordings.iter();
        if recordings().filter(|recording| recording.was_submitted.swap(true, Relaxed)).count() > 0
        {
            // The last execution's results, before they are reset.
            self.device.collect();
        }
        // Other buffers may be submitted only once their last execution has ended.
        let may_be_running = recordings().any(|recording| {
            recording.usage.contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)
        });
        // On a queue without query commands, only buffers that cannot be running have queries.
        let resets_on_host = !self.queue.family.has_query_commands
            || (self.device.can_reset_on_host() && !may_be_running);
        if !self.batch.pages.is_empty() {
            self.device.clock.calibrate(
                self.device.recorder,
                self.queue.family.timestamp_bits,
                self.batch.host_ns,
            );
        }
        if resets_on_host {
            for block in self.batch.blocks() {
                // SAFETY: the feature is enabled, and nothing that uses these queries is running.
                unsafe { self.device.vk.reset_query_pool(block.pool, block.first, block.taken) };
            }
            self.batch.is_fetched = self.device.answers_at_once;
            if self.batch.is_fetched || self.batch.pages.is_empty() {
                return (self.batch, [None; 2]);
            }
        }
        self.batch.carrier = self.queue.carrier(self.device).ok();
        let around = self.batch.carrier.as_ref().and_then(|carrier| {
            let before = (!resets_on_host).then(|| self.record_resets(carrier));
            let after = (!self.batch.pages.is_empty()).then(|| self.record_copies(carrier));
            Some([before.transpose().ok()?, after.transpose().ok()?])
        });
        if around.is_none() {
            let has_work = |item: &&Item| matches!(item, Item::Work { .. });
            self.batch.items.iter().filter(has_work).for_each(|_| self.count_loss(NO_MEMORY));
            self.batch.abandon(0);
        }
        (self.batch, around.unwrap_or_default())
    }

    /// Resets are not allowed inside a render pass, and every execution needs them: so they go first.
    fn record_resets(&self, carrier: &Carrier) -> VkResult<vk::CommandBuffer> {
        let (vk, [before, _]) = (&self.device.vk, carrier.buffers);
        // SAFETY: the buffer is ours and idle, and the batch keeps the blocks until it is again.
        unsafe {
            vk.begin_command_buffer(before, &once())?;
            self.batch.blocks().for_each(|block| {
                vk.cmd_reset_query_pool(before, block.pool, block.first, block.taken)
            });
            if self.device.answers_at_once && !self.batch.pages.is_empty() {
                vk.cmd_set_event(before, carrier.reset_done, vk::PipelineStageFlags::ALL_COMMANDS);
            }
            vk.end_command_buffer(before).map(|()| before)
        }
    }

    fn record_copies(&self, carrier: &Carrier) -> VkResult<vk::CommandBuffer> {
        let (vk, [_, after]) = (&self.device.vk, carrier.buffers);
        // SAFETY: as for the resets, and the batch keeps the pages too.
        unsafe {
            vk.begin_command_buffer(after, &once())?;
            for (block, page) in self.batch.copies() {
                let (Page { buffer, offset, .. }, stride) =
                    (page, 8 * u64::from(block.measure.words()));
                for &(start, len) in &block.written {
                    let (at, flags) = (
                        offset + u64::from(start) * stride,
                        vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT,
                    );
                    vk.cmd_copy_query_pool_results(
                        after,
                        block.pool,
                        block.first + start,
                        len,
                        *buffer,
                        at,
                        stride,
                        flags,
                    );
                }
            }
            let to_host = vk::MemoryBarrier::default()
                .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
                .dst_access_mask(vk::AccessFlags::HOST_READ);
            let (from, to) = (vk::PipelineStageFlags::TRANSFER, vk::PipelineStageFlags::HOST);
            vk.cmd_pipeline_barrier(
                after,
                from,
                to,
                vk::DependencyFlags::empty(),
                &[to_host],
                &[],
                &[],
            );
            vk.end_command_buffer(after).map(|()| after)
        }
    }
}

fn once() -> vk::CommandBufferBeginInfo<'static> {
    vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT)
}

/// A label on the queue itself, between submissions. `None` ends the innermost one.
pub fn queue_label(device: &Device, queue: u64, name: Option<NameId>) {
    if let Some(queue) = device.queue(queue) {
        let mut planner = Planner::new(device, &queue);
        planner.label(Track::QueueLabels, name);
        queue.add(device, vec![planner.finish().0], Ok(()), None);
    }
}
