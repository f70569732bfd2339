//! Withholds counter values that cannot be trusted, and remarks on those that are in doubt.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use prof_abi::{CounterEvent, CounterPlan};
use prof_counters::{Catalogue, Chip, Reliability, list_inputs, target_in};
use rustc_hash::FxHashMap;

use super::Remark;
use crate::Job;
use crate::names::{listed, shortened};

pub const WAVE_CYCLES: &str = "SQ_WAVE_CYCLES";

/// The dispatches of one kernel, on one device, that have one set of counters.
pub struct Dispatches<'a> {
    pub kernel: &'a str,
    pub device: usize,
    pub max_duration_ns: u64,
    /// Whether they have [`WAVE_CYCLES`], and it is 0 in all of them.
    pub has_zero_wave_cycles: bool,
}

#[derive(Default)]
struct Withheld {
    kernels: BTreeSet<String>,
    counters: BTreeSet<String>,
}

impl Withheld {
    fn add(&mut self, kernel: &str, counter: &str) {
        self.kernels.insert(kernel.into());
        self.counters.insert(counter.into());
    }

    fn into_remark(self, id: &'static str, reason: &str) -> Option<Remark> {
        self.counters.first()?;
        let kernels = listed(self.kernels.iter().map(|kernel| shortened(kernel, 40)));
        let text =
            format!("Withheld for {kernels}: {}. {reason}", listed(self.counters.into_iter()));
        Some(Remark { id, text, names: self.kernels.into_iter().collect() })
    }
}

pub struct Validator<'a> {
    job: &'a Job,
    /// By source.
    plans: &'a [Option<CounterPlan>],
    catalogue: &'a LazyCell<Catalogue>,
    /// By target.
    chips: FxHashMap<&'a str, Option<Chip<'a>>>,
    /// By source, target and counter.
    reliabilities: FxHashMap<(usize, &'a str, String), Reliability>,
    overflowed: Withheld,
    without_wave_cycles: Withheld,
    /// By an erratum's id and explanation, the counters that it concerns.
    doubted: BTreeMap<(&'static str, &'static str), BTreeSet<String>>,
}

/// The plan knows the user's own definitions. An import's has no events.
fn list_events(
    plan: Option<&CounterPlan>,
    target: &str,
    chip: &Chip,
    name: &str,
) -> Vec<CounterEvent> {
    let mut passes = plan.and_then(|plan| plan.targets.get(target)).into_iter().flatten();
    let planned = passes.find_map(|pass| {
        let reading = pass.readings.iter().find(|reading| reading.name == name)?;
        let inputs = list_inputs(&reading.formula).into_iter();
        let events = inputs.filter_map(|(index, _)| pass.events.get(index).cloned());
        Some(Vec::from_iter(events)).filter(|events| !events.is_empty())
    });
    let built_in = || Some(chip.list_events(&chip.find(name).ok()??));
    planned.or_else(built_in).unwrap_or_default()
}

impl<'a> Validator<'a> {
    pub fn new(
        job: &'a Job,
        plans: &'a [Option<CounterPlan>],
        catalogue: &'a LazyCell<Catalogue>,
    ) -> Self {
        let (chips, reliabilities, overflowed, without_wave_cycles, doubted) = Default::default();
        Self {
            job,
            plans,
            catalogue,
            chips,
            reliabilities,
            overflowed,
            without_wave_cycles,
            doubted,
        }
    }

    /// Whether the values that `counter` has in `dispatches` may be shown.
    pub fn is_valid(&mut self, dispatches: &Dispatches, counter: &str) -> bool {
        let (device, catalogue) = (&self.job.devices[dispatches.device], self.catalogue);
        let Some(target) = target_in(&device.item.name) else { return true };
        let chip = self.chips.entry(target).or_insert_with(|| catalogue.chip(target).ok());
        let Some(chip) = chip else { return true };
        let plan = self.plans[device.source].as_ref();
        let reliability = (self.reliabilities.entry((device.source, target, counter.into())))
            .or_insert_with(|| {
                Reliability::assess(chip, &list_events(plan, target, chip, counter))
            });

        if reliability.max_duration_ns.is_some_and(|limit| dispatches.max_duration_ns > limit) {
            self.overflowed.add(dispatches.kernel, counter);
            return false;
        }
        // The zero itself stays, for the remark that gives its likely cause.
        if reliability.uses_wave_cycles && dispatches.has_zero_wave_cycles && counter != WAVE_CYCLES
        {
            self.without_wave_cycles.add(dispatches.kernel, counter);
            return false;
        }
        for erratum in &reliability.errata {
            self.doubted
                .entry((erratum.id, erratum.explanation))
                .or_default()
                .insert(counter.into());
        }
        true
    }

    pub fn into_remarks(self) -> impl Iterator<Item = Remark> + use<> {
        let overflow = self.overflowed.into_remark(
            "overflow",
            "This GPU's SQ counters have 32 bits, and a dispatch ran long enough to overflow them \
             (19 ms for wave and wait cycles, 306 ms for the rest). Count a shorter launch.",
        );
        let zero_wave_cycles = self.without_wave_cycles.into_remark(
            "zero-wave-cycles",
            "The GPU reported 0 for SQ_WAVE_CYCLES, which is impossible for a kernel that ran.",
        );
        let doubts = self.doubted.into_iter().map(|((id, explanation), counters)| {
            let text = format!("In doubt: {}. {explanation}", listed(counters.iter().cloned()));
            Remark { id, text, names: counters.into_iter().collect() }
        });
        overflow.into_iter().chain(zero_wave_cycles).chain(doubts)
    }
}
