//! Follows a command buffer as it is recorded, and puts queries around its work.
//!
//! Which executions are wanted is known only when it is submitted, so all work gets its queries,
//! unless the buffer runs only once and no window is near.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ash::vk;
use prof_abi::NameId;

use crate::device::{Device, Family};
use crate::observe::Bindings;
use crate::pipeline::Pipeline;
use crate::queries::{Block, Measure};

/// A query: its block in the recording, and its place in that.
#[derive(Clone, Copy)]
pub struct Slot {
    pub block: u32,
    pub index: u32,
}

/// A timestamp, or why there is none.
pub type Stamp = Result<Slot, &'static str>;

#[derive(Clone)]
pub enum Subject {
    Named(NameId),
    /// Named when it is submitted, as the program may name the pipeline later.
    Kernel(Arc<Pipeline>),
}

pub struct Work {
    pub subject: Subject,
    /// The fields that come after the frame, the buffer and the nesting.
    pub values: [u64; 7],
    pub begin: Stamp,
    pub end: Stamp,
    pub statistics: Option<Slot>,
}

pub enum Step {
    Work(Work),
    /// A render pass, or a run of secondary buffers. It may end in a later command buffer.
    Open {
        name: NameId,
        at: Stamp,
    },
    Close {
        at: Stamp,
    },
    /// Labels take their times from the work inside them: they may stand where no query can.
    BeginLabel(NameId),
    EndLabel,
    Execute(Arc<Recording>),
}

#[derive(Default)]
pub struct Recording {
    pub steps: Vec<Step>,
    pub blocks: Vec<Block>,
    /// Whether it leaves a render pass suspended. `None` if it neither suspends nor resumes one.
    pub leaves_suspended: Option<bool>,
    /// Why none of it has queries.
    pub untimed: Option<&'static str>,
    pub usage: vk::CommandBufferUsageFlags,
    pub was_submitted: AtomicBool,
}

#[derive(Default)]
pub struct Buffer {
    pub pool: u64,
    pub is_secondary: bool,
    pub family: Family,
    pub finished: Option<Arc<Recording>>,
    pub draft: Draft,
}

/// The state of a buffer that is being recorded.
#[derive(Default)]
pub struct Draft {
    pub recording: Recording,
    pub bindings: Bindings,
    /// The view masks of the current subpass and those after it, last first. Empty outside a render pass.
    pub view_masks: Vec<u32>,
    /// The current render pass ends in this buffer, and is not suspended.
    pub must_close_pass: bool,
    /// Why no query may be recorded at this point.
    pub query_restriction: Option<&'static str>,
    /// The program's own statistics query is active, and only one may be.
    pub has_own_statistics: bool,
    /// The work whose command is being recorded now.
    current: Option<Work>,
}

const OUT_OF_QUERIES: &str = "the driver had no memory for queries";
const UNKNOWN_PASS_END: &str = "an unknown command ended its render pass";
const UNFORESEEN: &str = "it was recorded before its window opened";

/// How many kernels of other buffers may be submitted while one is being recorded.
const KERNELS_OVERTAKING: usize = 1 << 16;

impl Buffer {
    pub fn begin(&mut self, flags: vk::CommandBufferUsageFlags) {
        // Two executions at once would write the same queries. On one queue we can copy between them.
        let is_shared = flags.contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)
            && (self.is_secondary
                || self.family.queues_made > 1
                || !self.family.has_query_commands);
        let untimed =
            self.family.untimed.or(is_shared.then_some("its command buffer may run twice at once"));
        (self.finished, self.draft) = (
            None,
            Draft {
                recording: Recording { untimed, usage: flags, ..Recording::default() },
                ..Draft::default()
            },
        );
    }

    /// Closes the last render pass if no known command has ended it.
    pub fn close_abandoned_pass(&mut self) {
        if std::mem::take(&mut self.draft.must_close_pass) {
            self.push(Step::Close { at: Err(UNKNOWN_PASS_END) });
        }
    }

    pub fn end(&mut self) {
        self.close_abandoned_pass();
        self.finished = Some(Arc::new(std::mem::take(&mut self.draft).recording));
    }

    pub fn push(&mut self, step: Step) {
        self.draft.recording.steps.push(step);
    }

    fn views(&self) -> u32 {
        self.draft.view_masks.last().map_or(1, |mask| mask.count_ones().max(1))
    }

    /// Under multiview a query takes a slot for each view, and its result is in the first.
    fn take(
        &mut self,
        device: &Device,
        measure: Measure,
    ) -> Result<(Slot, vk::QueryPool, u32), &'static str> {
        self.draft.query_restriction.map_or(Ok(()), Err)?;
        let (views, Recording { blocks, untimed, usage, steps, .. }) =
            (self.views(), &mut self.draft.recording);
        untimed.map_or(Ok(()), Err)?;
        if usage.contains(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT)
            && !device.recorder.may_record_soon((steps.len() + KERNELS_OVERTAKING) as u64)
        {
            return Err(UNFORESEEN);
        }
        let latest = blocks.iter().rposition(|block| block.measure == measure);
        let at = match latest.filter(|&at| blocks[at].taken + views <= measure.per_block()) {
            Some(at) => at,
            None => {
                blocks.push(device.stock.block(measure).map_err(|_| OUT_OF_QUERIES)?);
                blocks.len() - 1
            }
        };
        let block = &mut blocks[at];
        let index = block.taken;
        block.taken += views;
        match block.written.last_mut() {
            Some((start, len)) if *start + *len == index => *len += 1,
            _ => block.written.push((index, 1)),
        }
        Ok((Slot { block: at as u32, index }, block.pool, block.first + index))
    }

    /// Both ends of a piece of work are taken at the bottom of the pipe, so that durations add up.
    pub fn stamp(&mut self, device: &Device, buffer: vk::CommandBuffer) -> Stamp {
        let (slot, pool, query) = self.take(device, Measure::Time)?;
        // SAFETY: the program is recording this buffer, at a place where work may stand.
        unsafe {
            device.vk.cmd_write_timestamp(
                buffer,
                vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                pool,
                query,
            )
        };
        Ok(slot)
    }

    pub fn begin_work(
        &mut self,
        device: &Device,
        buffer: vk::CommandBuffer,
        subject: Subject,
        values: [u64; 7],
        allows_statistics: bool,
    ) {
        let begin = self.stamp(device, buffer);
        let needs_statistics = device.additions.statistics && allows_statistics && begin.is_ok();
        let statistics = needs_statistics.then(|| self.begin_statistics(device, buffer)).flatten();
        self.draft.current = Some(Work { subject, values, begin, end: begin, statistics });
    }

    fn begin_statistics(&mut self, device: &Device, buffer: vk::CommandBuffer) -> Option<Slot> {
        if self.draft.has_own_statistics || self.views() > 1 {
            device.recorder.note(crate::BACKEND, "no pipeline statistics inside the program's own statistics queries, or under multiview");
            return None;
        }
        let is_graphics = self.family.flags.contains(vk::QueueFlags::GRAPHICS);
        let (slot, pool, query) = self
            .take(
                device,
                if is_graphics { Measure::GraphicsStatistics } else { Measure::ComputeStatistics },
            )
            .ok()?;
        // SAFETY: as for a timestamp, and no other statistics query is active.
        unsafe { device.vk.cmd_begin_query(buffer, pool, query, vk::QueryControlFlags::empty()) };
        Some(slot)
    }

    pub fn end_work(&mut self, device: &Device, buffer: vk::CommandBuffer) {
        let Some(work) = self.draft.current.take() else { return };
        if let Some(Slot { block, index }) = work.statistics {
            let block = &self.draft.recording.blocks[block as usize];
            // SAFETY: `begin_statistics` began it, one command ago.
            unsafe { device.vk.cmd_end_query(buffer, block.pool, block.first + index) };
        }
        let end = self.stamp(device, buffer);
        self.push(Step::Work(Work { end, ..work }));
    }
}
