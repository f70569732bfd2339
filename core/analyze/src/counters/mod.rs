//! What counters and a kernel's resources say of device work.

mod remarks;
mod rotation;
mod shapes;
mod sums;
mod validity;

use std::cell::LazyCell;
use std::collections::BTreeSet;

use prof_abi::CounterPlan;
use prof_capture::{Event, Launch};
use prof_counters::{Catalogue, Description, Entry, target_in};
use serde::Deserialize;

pub use remarks::Remark;
pub use shapes::KernelOccupancy;
pub use sums::{Counted, Counter, Values};

use crate::tally::Class;
use crate::{Job, Report};
use rotation::Rotation;
use shapes::Shapes;
use sums::{Readings, Sums};
use validity::Validator;

pub struct Counters<'a> {
    job: &'a Job,
    /// By source.
    plans: Vec<Option<CounterPlan>>,
    has_occupancy: bool,
    rotation: Option<Rotation>,
    shapes: Shapes<'a>,
    sums: Sums,
    /// By device.
    counted_kernels: Vec<u64>,
}

impl<'a> Counters<'a> {
    /// Without `has_occupancy`, only the dispatches that were counted get theirs.
    pub fn new(job: &'a Job, has_occupancy: bool) -> Self {
        let settings = job.sources.iter().map(|source| &source.capture.run.settings);
        let plans =
            Vec::from_iter(settings.map(|it| CounterPlan::deserialize(&it["counter_plan"]).ok()));
        let shapes = Shapes::new(job);
        Self {
            job,
            has_occupancy: has_occupancy && shapes.knows_a_device(),
            rotation: Rotation::new(&plans),
            plans,
            shapes,
            sums: Sums::default(),
            counted_kernels: vec![0; job.devices.len()],
        }
    }

    #[inline(always)]
    pub fn add(&mut self, event: &Event, class: Class) {
        if let Some(launch) = &event.launch
            && (!event.counters.is_empty() || self.has_occupancy || self.rotation.is_some())
        {
            self.add_work(event, launch, class);
        }
    }

    fn add_work(&mut self, event: &Event, launch: &Launch, class: Class) {
        let device = self.job.queues[launch.queue].device;
        let is_counted = !event.counters.is_empty();
        if class == Class::Kernel {
            if let Some(rotation) = &mut self.rotation
                && let Some(plan) = &self.plans[self.job.devices[device].source]
            {
                rotation.add(self.job, plan, event, device);
            }
            self.counted_kernels[device] += u64::from(is_counted);
            if self.has_occupancy || is_counted {
                self.shapes.add(event, device);
            }
        }
        if is_counted {
            self.sums.add(event, device);
        }
    }

    pub fn finish(mut self, report: &mut Report) {
        let readings = Readings::new(self.plans.iter().flatten());
        let mut wanted =
            self.rotation.map(|it| it.finish(self.job, &self.plans)).unwrap_or_default();
        let mut targets = BTreeSet::new();
        for (device, counted) in self.job.devices.iter().zip(self.counted_kernels) {
            // Vulkan's pipeline statistics are in no plan, and an import's plan is for any target.
            let target = target_in(&device.item.name).unwrap_or_default();
            let is_planned =
                |plan: &CounterPlan| [target, ""].iter().any(|it| plan.targets.contains_key(*it));
            if counted > 0 && self.plans[device.source].as_ref().is_some_and(is_planned) {
                report.serialised += counted;
                targets.insert(target);
            }
        }
        let catalogue: LazyCell<Catalogue> = LazyCell::new(Catalogue::built_in);
        let mut validator = Validator::new(self.job, &self.plans, &catalogue);
        let (sums, mut too_few) = (sums_of_metrics(&catalogue, &targets), Vec::new());
        for row in report.tables_mut().into_iter().flatten() {
            row.occupancy = self.shapes.take(row.index).map(Box::new);
            let counted = self.sums.take(row.index, &row.name, &readings, &mut validator);
            let Some(mut counted) = counted else { continue };
            let wanted = wanted.remove(&row.index).unwrap_or_default();
            let is_missing = |name: &String| counted.counters.iter().all(|it| *it.name != **name);
            counted.missing_counters = wanted.readings.into_iter().filter(is_missing).collect();
            if wanted.had_too_few_turns && !counted.missing_counters.is_empty() {
                too_few.push(row.name.clone());
            }
            sums.iter().for_each(|(sum, parts)| _ = counted.add_sum(sum, parts));
            row.counted = Some(counted.into());
        }

        let mut planned = self.plans.iter().flatten().flat_map(|plan| plan.targets.keys());
        let were_asked_for = planned.any(|target| !target.is_empty());
        report.counter_remarks =
            remarks::all(report, were_asked_for, &too_few, &targets, |name| readings.has(name));
        report.counter_remarks.extend(validator.into_remarks());
    }
}

/// The metrics that are plain sums of others, each with its parts.
fn sums_of_metrics(
    catalogue: &LazyCell<Catalogue>,
    targets: &BTreeSet<&str>,
) -> Vec<(Description, Vec<Entry>)> {
    let mut sums = Vec::new();
    for chip in targets.iter().flat_map(|target| catalogue.chip(target)) {
        let all = chip.metrics().filter_map(|it| Some((it.description.clone(), chip.parts(it)?)));
        sums.extend(
            all.filter(|(_, parts)| parts.len() > 1 && parts.iter().all(|it| it.written.is_some())),
        );
    }
    sums
}
