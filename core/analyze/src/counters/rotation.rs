//! Which passes each kernel should have had, where passes take turns at its launches.

use std::ops::Range;

use prof_abi::{CounterPlan, Pass, Selection};
use prof_capture::Event;
use prof_counters::target_in;
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use crate::Job;

/// One kernel in one process.
#[derive(Default)]
struct Kernel {
    launches: u64,
    counted: u64,
    /// By device: for each of its passes, whether it would have taken a launch that was counted.
    admitted: Vec<(usize, Vec<bool>)>,
}

#[derive(Default)]
pub struct Rotation {
    /// By process.
    dispatches: FxHashMap<usize, u64>,
    /// By name and process.
    kernels: FxHashMap<(usize, usize), Kernel>,
}

#[derive(Default)]
pub struct Wanted {
    pub readings: Vec<String>,
    pub had_too_few_turns: bool,
}

fn passes<'a>(job: &Job, plan: &'a CounterPlan, device: usize) -> &'a [Pass] {
    let passes = target_in(&job.devices[device].item.name).and_then(|it| plan.targets.get(it));
    passes.filter(|_| plan.only_pass.is_none()).map_or(&[], |passes| passes)
}

impl Rotation {
    /// `None` if no passes take turns.
    pub fn new(plans: &[Option<CounterPlan>]) -> Option<Self> {
        let rotating = plans.iter().flatten().filter(|plan| plan.only_pass.is_none());
        rotating.flat_map(|plan| plan.targets.values()).any(|it| it.len() > 1).then(Self::default)
    }

    pub fn add(&mut self, job: &Job, plan: &CounterPlan, event: &Event, device: usize) {
        let next = |count: &mut u64| std::mem::replace(count, *count + 1);
        let kernel = self.kernels.entry((event.name, event.process)).or_default();
        let dispatch = next(self.dispatches.entry(event.process).or_default());
        let launch = next(&mut kernel.launches);
        if event.counters.is_empty() {
            return;
        }
        kernel.counted += 1;
        let known = kernel.admitted.iter().position(|it| it.0 == device);
        if known.is_some_and(|place| !kernel.admitted[place].1.contains(&false)) {
            return;
        }
        let passes = passes(job, plan, device);
        let place = known.unwrap_or_else(|| {
            kernel.admitted.push((device, vec![false; passes.len()]));
            kernel.admitted.len() - 1
        });
        // A part that all passes share admitted it, however a window has changed the numbering.
        let admits = |own: &Selection, part: fn(&Selection) -> &[Range<u64>], index| {
            part(own).is_empty()
                || part(own).iter().any(|range| range.contains(&index))
                || passes.iter().all(|pass| part(&pass.selection) == part(own))
        };
        let number = job.devices[device].item.number;
        for (is_admitted, Pass { selection, .. }) in kernel.admitted[place].1.iter_mut().zip(passes)
        {
            *is_admitted |= (selection.devices.is_empty() || selection.devices.contains(&number))
                && admits(selection, |it| &it.dispatches, dispatch)
                && admits(selection, |it| &it.launches, launch);
        }
    }

    /// By name. The launches outside a filter's times may have had the other passes.
    pub fn finish(self, job: &Job, plans: &[Option<CounterPlan>]) -> FxHashMap<usize, Wanted> {
        let mut wanted: FxHashMap<usize, Wanted> = FxHashMap::default();
        if job.window() != (0..u64::MAX) {
            return wanted;
        }
        let mut patterns = FxHashMap::default();
        let mut kernels = Vec::from_iter(self.kernels);
        kernels.sort_unstable_by_key(|kernel| kernel.0);
        for ((name, process), kernel) in kernels {
            let Some(plan) = &plans[job.processes[process].source] else { continue };
            for (device, admitted) in kernel.admitted {
                let (wanted, mut turns) = (wanted.entry(name).or_default(), 0);
                for (pass, is_admitted) in passes(job, plan, device).iter().zip(admitted) {
                    let [chosen, excepted] =
                        [&pass.selection.kernel, &pass.selection.except_kernel].map(|pattern| {
                            let pattern = pattern.as_deref()?;
                            let regex =
                                patterns.entry(pattern).or_insert_with(|| Regex::new(pattern).ok());
                            Some(regex.as_ref()?.is_match(&job.names[name].text))
                        });
                    if !is_admitted || chosen == Some(false) || excepted == Some(true) {
                        continue;
                    }
                    turns += 1;
                    for reading in pass.readings.iter().filter(|reading| reading.is_asked_for) {
                        if !wanted.readings.contains(&reading.name) {
                            wanted.readings.push(reading.name.clone());
                        }
                    }
                }
                wanted.had_too_few_turns |= kernel.counted < turns;
            }
        }
        wanted
    }
}
