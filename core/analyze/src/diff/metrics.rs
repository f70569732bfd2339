//! What changed in a kernel's counters and occupancy.

use serde::Serialize;

use crate::{Counter, Row};

/// Counts of cycles differ by this much between runs, however steady they are within one.
const LEAST_CHANGE: f64 = 0.02;
/// The same where too few dispatches were counted to show their scatter.
const LEAST_CHANGE_OF_FEW: f64 = 0.1;
const FEW: u64 = 3;
const STANDARD_ERRORS: f64 = 3.0;

#[derive(Debug, Serialize)]
pub struct MetricChange {
    pub name: String,
    pub unit: String,
    /// Means over the counted dispatches.
    pub before: f64,
    pub after: f64,
    /// 0.1 is 10% more. `None` from 0.
    pub change: Option<f64>,
    pub is_changed: bool,
}

impl MetricChange {
    fn new(name: &str, unit: &str, before: f64, after: f64, noise: f64) -> Self {
        let change = (before != 0.0).then(|| (after - before) / before.abs());
        let is_changed = (after - before).abs() > noise;
        Self { name: name.into(), unit: unit.into(), before, after, change, is_changed }
    }

    fn of_counter(before: &Counter, after: &Counter) -> Option<Self> {
        let (old, new) = (before.values?, after.values?);
        let error = |stddev: f64, counter: &Counter| stddev / (counter.dispatches as f64).sqrt();
        let scatter = STANDARD_ERRORS * error(old.stddev, before).hypot(error(new.stddev, after));
        let is_few = before.dispatches.min(after.dispatches) < FEW;
        let floor = old.mean.abs() * if is_few { LEAST_CHANGE_OF_FEW } else { LEAST_CHANGE };
        Some(Self::new(&before.name, &before.unit, old.mean, new.mean, scatter.hypot(floor)))
    }
}

/// Of those that both rows have, and that either run asked for.
pub fn compare(before: &Row, after: &Row) -> Vec<MetricChange> {
    let later = rustc_hash::FxHashMap::from_iter(after.counters().iter().map(|it| (&it.name, it)));
    let pairs = before.counters().iter().filter_map(|it| Some((it, *later.get(&it.name)?)));
    let pairs = pairs.filter(|(before, after)| before.is_asked_for || after.is_asked_for);
    let occupancy =
        before.occupancy.as_ref().zip(after.occupancy.as_ref()).map(|(before, after)| {
            MetricChange::new(
                "Theoretical occupancy",
                "%",
                before.share * 100.0,
                after.share * 100.0,
                0.0,
            )
        });
    pairs
        .filter_map(|(before, after)| MetricChange::of_counter(before, after))
        .chain(occupancy)
        .collect()
}
