//! What a full report gathers and a summary does not.
//!
//! The distributions and the evidence for advice need only a few numbers of each event, so another
//! thread works them out while this one decodes.

use prof_capture::{Event, State};

use crate::advice::{BusCopy, Evidence, Role, Sample, Watch, What};
use crate::tally::Class;
use crate::transfers::{Transfer, Transfers};
use crate::{Batches, Distribution, Job, Memory, Worker};

const BATCH: usize = 1 << 13;

/// It runs on from one capture to the next.
pub struct Details {
    pub distributions: Vec<Distribution>,
    pub transfers: Transfers,
    pub memory: Memory,
    /// By capture.
    pub evidence: Vec<Evidence>,
}

/// For one capture's events.
pub struct Gatherer<'a> {
    details: &'a mut Details,
    batch: Vec<Sample>,
    worker: Worker<Vec<Sample>, (Vec<Distribution>, Evidence)>,
}

impl Details {
    pub fn new(job: &Job) -> Self {
        let (transfers, evidence) = Default::default();
        Self {
            distributions: vec![Distribution::default(); job.names.len()],
            transfers,
            memory: Memory::new(job.window()),
            evidence,
        }
    }

    pub fn gather(&mut self, job: &Job) -> Gatherer<'_> {
        let (mut distributions, mut watch) =
            (std::mem::take(&mut self.distributions), Watch::new(job));
        let worker = Worker::start(move |batches: Batches<Vec<Sample>>| {
            batches.for_each(|batch| {
                for sample in batch.drain(..) {
                    if !matches!(sample.what, What::Unselected) {
                        distributions[sample.name()].add(sample.duration_ns());
                    }
                    watch.add(&sample);
                }
                Ok(())
            })?;
            Ok((distributions, watch.finish()))
        });
        Gatherer { details: self, batch: Vec::new(), worker }
    }
}

impl Gatherer<'_> {
    #[inline(always)]
    pub fn add(&mut self, event: &Event, class: Class) {
        if event.state != State::Timed {
            return;
        }
        let what = match class {
            Class::Call if event.fields.is_empty() => What::Call(None),
            Class::Kernel if event.launch.is_some() => What::Kernel,
            _ => self.add_rarer(event, class),
        };
        self.push_sample(event, what);
    }

    /// An event that the filter leaves out still changes the memory in use, and keeps the host or the
    /// device from being idle.
    #[inline(never)]
    pub fn add_unselected(&mut self, event: &Event, class: Class) {
        match class {
            _ if event.state != State::Timed => {}
            Class::Memory => self.details.memory.add(event),
            Class::Range | Class::Pause => {}
            Class::Other if event.launch.is_none() => {}
            _ => self.push_sample(event, What::Unselected),
        }
    }

    #[inline(always)]
    fn push_sample(&mut self, event: &Event, what: What) {
        let (call_ns, queue) =
            event.launch.as_ref().map_or((event.start_ns, 0), |it| (it.call_ns, it.queue as u32));
        let Event { name, process, tid, start_ns, end_ns, .. } = *event;
        let (name, thread) = (name as u32, (process as u32, tid));
        self.batch.push(Sample { what, name, thread, queue, call_ns, start_ns, end_ns });
        if self.batch.len() == BATCH {
            self.pass_on();
        }
    }

    fn add_rarer(&mut self, event: &Event, class: Class) -> What {
        let transfer = if class == Class::Copy { Transfer::of(event) } else { None };
        if let Some(transfer) = transfer {
            self.details.transfers.add(transfer, event.duration_ns());
        }
        match class {
            Class::Call => What::Call(event.fields.text("role").and_then(Role::new)),
            Class::Memory => {
                self.details.memory.add(event);
                What::Other
            }
            _ if event.launch.is_none() || class == Class::Range => What::Other,
            Class::Copy => {
                What::Copy(transfer.filter(|it| it.crosses_the_bus()).map(|it| BusCopy {
                    bytes: it.bytes.try_into().unwrap_or(u32::MAX),
                    is_blocking: event.fields.number("blocking") > Some(0),
                }))
            }
            _ => What::OtherWork,
        }
    }

    #[cold]
    fn pass_on(&mut self) {
        self.worker.send(&mut self.batch, || Vec::with_capacity(BATCH)).expect("it does no I/O");
    }

    pub fn finish(mut self) {
        self.pass_on();
        let (distributions, evidence) = self.worker.finish().expect("it does no I/O");
        self.details.distributions = distributions;
        self.details.evidence.push(evidence);
    }
}
