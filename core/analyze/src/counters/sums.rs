//! Each counter's values over the dispatches of each name.

use std::collections::BTreeMap;
use std::sync::Arc;

use prof_abi::CounterPlan;
use prof_capture::Event;
use prof_counters::{Description, Entry};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::validity::{Dispatches, Validator, WAVE_CYCLES};

/// One counter or metric, over the dispatches of one name.
#[derive(Clone, Debug, Serialize)]
pub struct Counter {
    pub name: Arc<str>,
    pub unit: Arc<str>,
    /// False for what was collected only because a metric needs it.
    pub is_asked_for: bool,
    /// Those that have a value of it. A ratio has none where its divisor is 0, and a withheld
    /// counter has none at all.
    pub dispatches: u64,
    #[serde(flatten)]
    pub values: Option<Values>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Values {
    pub mean: f64,
    /// `None` for the sum of metrics that different dispatches have.
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub stddev: f64,
}

#[derive(Debug, Serialize)]
pub struct Counted {
    /// Those that have any counters.
    #[serde(rename = "counted")]
    pub dispatches: u64,
    /// Those asked for come first, and each group is in order of name.
    pub counters: Vec<Counter>,
    /// Asked for, but in passes that none of its dispatches got.
    pub missing_counters: Vec<String>,
    /// To and from the device's memory.
    pub bytes_per_second: Option<f64>,
}

impl Counted {
    /// Adds a metric that fits no pass, and so was collected as its `parts`.
    pub(super) fn add_sum(&mut self, sum: &Description, parts: &[Entry]) -> Option<()> {
        let find = |name: &str| self.counters.iter().find(|counter| *counter.name == *name);
        find(&sum.name).is_none().then_some(())?;
        let (mut all, mut dispatches) =
            (Values { mean: 0.0, min: None, max: None, stddev: 0.0 }, u64::MAX);
        for part in parts {
            let part = find(&part.description.name)?;
            let values = part.values.filter(|_| part.is_asked_for)?;
            (all.mean, all.stddev) = (all.mean + values.mean, all.stddev.hypot(values.stddev));
            dispatches = dispatches.min(part.dispatches);
        }
        let (name, unit) = (sum.name.as_str().into(), sum.unit.as_str().into());
        let counter = Counter { name, unit, is_asked_for: true, dispatches, values: Some(all) };
        let place = self.counters.partition_point(|it| it.is_asked_for && it.name < counter.name);
        self.counters.insert(place, counter);
        Some(())
    }
}

/// By name: the unit, and whether it was asked for.
pub struct Readings<'a>(FxHashMap<&'a str, (Arc<str>, bool)>);

impl<'a> Readings<'a> {
    pub fn new(plans: impl Iterator<Item = &'a CounterPlan>) -> Self {
        let passes = plans.flat_map(|plan| plan.targets.values().flatten());
        let mut all = FxHashMap::default();
        for reading in passes.flat_map(|pass| &pass.readings) {
            let first = || (reading.unit.as_str().into(), false);
            all.entry(&*reading.name).or_insert_with(first).1 |= reading.is_asked_for;
        }
        Self(all)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}

#[derive(Clone, Copy)]
struct Sum {
    count: u64,
    total: f64,
    squares: f64,
    min: f64,
    max: f64,
    /// Over the timed dispatches: their time, their values, and their values times their time.
    ns: f64,
    timed_total: f64,
    weighted: f64,
}

impl Sum {
    const EMPTY: Self = Self { count: 0, min: f64::MAX, max: f64::MIN, ..Self::of(0.0, 0.0) };

    const fn of(value: f64, ns: f64) -> Self {
        let (squares, weighted) = (value * value, value * ns);
        let timed_total = if ns > 0.0 { value } else { 0.0 };
        Self { count: 1, total: value, squares, min: value, max: value, ns, timed_total, weighted }
    }

    #[inline]
    fn add(&mut self, other: Self) {
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.count += other.count;
        self.total += other.total;
        self.squares += other.squares;
        self.ns += other.ns;
        self.timed_total += other.timed_total;
        self.weighted += other.weighted;
    }

    fn values(&self) -> Option<Values> {
        let Self { min, max, .. } = *self;
        let count = Some(self.count as f64).filter(|&count| count > 0.0)?;
        // Rounding must not make a constant look like anything else.
        let mean = (self.total / count).max(min).min(max);
        let variance = (self.squares - self.total * mean).max(0.0) / (count - 1.0).max(1.0);
        let stddev = if min == max { 0.0 } else { variance.sqrt() };
        Some(Values { mean, min: Some(min), max: Some(max), stddev })
    }
}

/// The address of a layout, and how many values it was given.
type Layout = (usize, usize);

/// The dispatches of one name, on one device, that have one set of counters.
struct Set {
    layout: Layout,
    device: usize,
    dispatches: u64,
    max_duration_ns: u64,
    sums: Vec<Sum>,
}

#[derive(Default)]
pub struct Sums {
    names: FxHashMap<Layout, Vec<Arc<str>>>,
    /// By the events' name, and the index there of each device and layout.
    sets: FxHashMap<usize, Vec<Set>>,
    indices: FxHashMap<(usize, usize, Layout), usize>,
}

impl Sums {
    pub fn add(&mut self, event: &Event, device: usize) {
        let (layout, values) = event.counters.identity();
        let (layout, sets) = ((layout, values.len()), self.sets.entry(event.name).or_default());
        let index = *self.indices.entry((event.name, device, layout)).or_insert_with(|| {
            let names = || event.counters.declared().map(|(name, _)| name.into()).collect();
            let sums = vec![Sum::EMPTY; self.names.entry(layout).or_insert_with(names).len()];
            sets.push(Set { layout, device, dispatches: 0, max_duration_ns: 0, sums });
            sets.len() - 1
        });
        let (set, ns) = (&mut sets[index], event.duration_ns() as f64);
        set.dispatches += 1;
        set.max_duration_ns = set.max_duration_ns.max(event.duration_ns());
        for (sum, (_, value)) in set.sums.iter_mut().zip(event.counters.declared()) {
            if let Some(value) = value.and_then(|value| value.quantity()) {
                sum.add(Sum::of(value, ns));
            }
        }
    }

    /// `kernel` is the text of the name `name`.
    pub fn take(
        &mut self,
        name: usize,
        kernel: &str,
        readings: &Readings,
        validator: &mut Validator,
    ) -> Option<Counted> {
        let sets = self.sets.remove(&name)?;
        let (mut sums, mut withheld) = (BTreeMap::new(), Vec::new());
        for &Set { layout, device, max_duration_ns, sums: ref set_sums, .. } in &sets {
            let counters = self.names[&layout].iter().zip(set_sums);
            let has_zero_wave_cycles =
                counters.clone().any(|(name, sum)| **name == *WAVE_CYCLES && sum.max == 0.0);
            let dispatches = Dispatches { kernel, device, max_duration_ns, has_zero_wave_cycles };
            for (name, sum) in counters {
                sums.entry(name.clone()).or_insert(Sum::EMPTY).add(*sum);
                if !validator.is_valid(&dispatches, name) {
                    withheld.push((name.clone(), Sum::EMPTY));
                }
            }
        }
        // A mean of only the shorter dispatches would not be the kernel's.
        sums.extend(withheld);
        let counter = |(name, sum): (&Arc<str>, &Sum)| {
            let (unit, is_asked_for) =
                readings.0.get(&**name).cloned().unwrap_or((Arc::default(), true));
            Counter {
                name: name.clone(),
                unit,
                is_asked_for,
                dispatches: sum.count,
                values: sum.values(),
            }
        };
        let mut counters = Vec::from_iter(sums.iter().map(counter));
        counters.sort_by_key(|counter| !counter.is_asked_for);
        Some(Counted {
            dispatches: sets.iter().map(|set| set.dispatches).sum(),
            counters,
            missing_counters: Vec::new(),
            bytes_per_second: bandwidth(&sums),
        })
    }
}

/// Reads and writes may have been counted in different dispatches, so each goes by its own time.
fn bandwidth(sums: &BTreeMap<Arc<str>, Sum>) -> Option<f64> {
    let find = |spellings: &[&str]| {
        spellings.iter().filter_map(|name| sums.get(*name)).find(|sum| sum.ns > 0.0)
    };
    let rate = |name| find(&[name]).map(|sum| sum.weighted / sum.ns);
    let rate_of_kib = |names: [_; 2]| find(&names).map(|sum| sum.timed_total * 1024e9 / sum.ns);
    rate("Bandwidth").or_else(|| {
        let read = rate("ReadBandwidth").or(rate_of_kib(["FetchSize", "FETCH_SIZE"]))?;
        Some(read + rate("WriteBandwidth").or(rate_of_kib(["WriteSize", "WRITE_SIZE"]))?)
    })
}
