//! What changed between two sets of runs. `docs/diff.md` has the method.
//!
//! Every change is that of the two totals beside it. Samples only decide how large its noise is.

mod filters;
mod gate;
mod message;
mod metrics;
mod noise;
mod outliers;
mod pairing;
mod rows;
mod run;
mod series;
#[cfg(test)]
mod tests;
mod totals;
mod validity;

use std::cmp::Reverse;

use serde::Serialize;

pub use gate::Thresholds;
pub use message::{Message, format_change};
pub use metrics::MetricChange;
pub use noise::Verdict;
pub use rows::{Change, RankChange, ShapeChange, Side, TimeChange};
pub use run::Run;
pub use totals::{Quantity, Total};

use noise::NoiseModel;
use rows::{Criteria, EventTotals, RowTotals};
use run::is_device_work;

/// A row's noise is at least this fraction of all device work, or of the run time for a host row.
const MIN_DEVICE_NOISE_FRACTION: f64 = 0.002;
const MIN_HOST_NOISE_FRACTION: f64 = 0.02;

/// The runs of one side.
#[derive(Debug, Serialize)]
pub struct Input {
    pub run_count: usize,
    /// Runs that were far slower than the others of their side, and are in no total.
    pub outlier_count: usize,
    /// The flags that left events out.
    pub filters: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    pub before: Input,
    pub after: Input,
    /// The noise comes from the spread between runs, not from the events within them.
    pub uses_run_spread: bool,
    /// Why the sides cannot be compared. With any, no verdict is `Slower`, `Faster` or `Same`.
    pub problems: Vec<Message>,
    pub before_ns: u64,
    pub after_ns: u64,
    pub device_before_ns: u64,
    pub device_after_ns: u64,
    pub device_change: f64,
    pub totals: Vec<Total>,
    /// The device work of each, if there are several.
    pub ranks: Vec<RankChange>,
    /// Those that changed come first: device work, then the host's, each by the time gained or lost.
    pub rows: Vec<Change>,
}

impl Diff {
    /// Panics if `before` or `after` is empty.
    pub fn new(before: &[Run], after: &[Run]) -> Self {
        let problems = validity::find_problems([before, after]);
        let is_comparable = problems.is_empty();
        let sides = [before, after].map(outliers::exclude_outliers);
        let run_counts = sides.each_ref().map(Vec::len);
        let groups = pairing::group_rows(&sides).into_iter();
        let rows = Vec::from_iter(groups.map(|group| RowTotals::new(group, &sides)));
        let is_on_device = |row: &RowTotals| is_device_work(&row.group.get_latest().kind);

        let device_rows = || rows.iter().filter(|row| is_on_device(row));
        let mut device_work = EventTotals::zero(run_counts);
        device_rows().for_each(|row| device_work.add(&row.sum));
        let noise_model = NoiseModel::new(run_counts, 1);
        let totals = totals::compare_totals(&sides, device_work.time, noise_model, is_comparable);
        let [device_total, run_total] = [Quantity::DeviceWork, Quantity::RunTime].map(|quantity| {
            *totals.iter().find(|total| total.quantity == quantity).expect("every run has both")
        });

        let get_min_noise_ns = |row: &RowTotals| match is_on_device(row) {
            true => MIN_DEVICE_NOISE_FRACTION * device_total.before as f64,
            false => MIN_HOST_NOISE_FRACTION * run_total.before as f64,
        };
        let can_change = |row: &&RowTotals| row.sum.time.compute_midpoint() > get_min_noise_ns(row);
        let comparison_count =
            rows.iter().filter(can_change).count() + before[0].report.captures.len();
        let noise_model = NoiseModel::new(run_counts, comparison_count);
        let criteria = Criteria { noise_model, min_noise_ns: 0.0, is_comparable };
        let ranks = rows::compare_ranks(device_rows().flat_map(RowTotals::list_strata), criteria);
        let mut changes =
            Vec::from_iter(rows.iter().map(|row| {
                row.compare(Criteria { min_noise_ns: get_min_noise_ns(row), ..criteria })
            }));
        changes.sort_by_key(|Change { time, kind, is_minor, .. }| {
            let added_ns = if time.is_beyond_noise() { time.added_ns().abs() } else { 0 };
            let total_ns = time.before.total_ns.max(time.after.total_ns);
            Reverse((time.is_beyond_noise(), !is_minor, is_device_work(kind), added_ns, total_ns))
        });

        let describe_input = |runs: &[Run], included_count: usize| Input {
            run_count: runs.len(),
            outlier_count: runs.len() - included_count,
            filters: runs[0].report.filters.clone(),
        };
        Self {
            before: describe_input(before, run_counts[0]),
            after: describe_input(after, run_counts[1]),
            uses_run_spread: noise_model.uses_run_spread(),
            problems,
            before_ns: run_total.before,
            after_ns: run_total.after,
            device_before_ns: device_total.before,
            device_after_ns: device_total.after,
            device_change: device_total.change.unwrap_or(device_total.after as f64),
            totals,
            ranks,
            rows: changes,
        }
    }

    pub fn get_total(&self, quantity: Quantity) -> Option<&Total> {
        self.totals.iter().find(|total| total.quantity == quantity)
    }

    pub fn has_common_rows(&self) -> bool {
        self.rows.iter().any(|row| !matches!(row.time.verdict, Verdict::New | Verdict::Gone))
    }
}
