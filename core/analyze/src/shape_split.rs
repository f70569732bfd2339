//! Splits a kernel's row by launch shape, where the shapes' times differ.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::estimate::Estimate;
use crate::launch_shape::LaunchShape;
use crate::share::Share;
use crate::strata::Stratum;

/// Both the means and the minima must differ by this factor. One slow launch changes only a mean.
const MIN_TIME_RATIO: f64 = 1.25;

/// The launches of one kernel with one shape.
#[derive(Debug, Serialize)]
pub struct ShapeRow {
    #[serde(flatten)]
    pub shape: LaunchShape,
    pub count: u64,
    pub timed: u64,
    pub total_ns: u64,
    pub is_estimate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_ns: Option<u64>,
    /// Of the time of all kernels.
    #[serde(flatten)]
    pub share: Share,
    pub mean_ns: u64,
}

struct ShapeTotals {
    timed_count: u64,
    untimed_count: u64,
    timed_ns: u64,
    min_ns: u64,
    untimed: Estimate,
}

/// By name and shape, over all captures.
#[derive(Default)]
pub struct ShapeSplit(FxHashMap<usize, FxHashMap<LaunchShape, ShapeTotals>>);

impl ShapeSplit {
    pub fn add_stratum(&mut self, stratum: &Stratum, untimed: Estimate) {
        let (timed_count, untimed_count, timed_ns) = Default::default();
        let empty = ShapeTotals {
            timed_count,
            untimed_count,
            timed_ns,
            min_ns: u64::MAX,
            untimed: Estimate::default(),
        };
        let totals = self.0.entry(stratum.name).or_default().entry(stratum.shape).or_insert(empty);
        totals.timed_count += stratum.timed_count;
        totals.untimed_count += stratum.sample.untimed_count;
        totals.timed_ns = totals.timed_ns.saturating_add(stratum.timed_ns);
        totals.min_ns = totals.min_ns.min(stratum.min_ns);
        totals.untimed += untimed;
    }

    /// Longest first, and without their shares. Empty if the shapes take similar times.
    pub fn take_rows(&mut self, name: usize) -> Vec<ShapeRow> {
        let mut shapes = self.0.remove(&name).unwrap_or_default();
        shapes.retain(|_, totals| totals.timed_count + totals.untimed_count > 0);
        let differs = |get_ns: fn(&ShapeTotals) -> u64| {
            let times = shapes.values().filter(|totals| totals.timed_count > 0).map(get_ns);
            let extremes = times.clone().min().zip(times.max());
            extremes.is_some_and(|(min, max)| max as f64 > min as f64 * MIN_TIME_RATIO)
        };
        if !(differs(|it| it.min_ns) && differs(|it| it.timed_ns / it.timed_count)) {
            return Vec::new();
        }
        let make_row = |(shape, totals): (LaunchShape, ShapeTotals)| {
            let count = totals.timed_count + totals.untimed_count;
            let (total_ns, is_estimate) =
                (totals.untimed.add_to(totals.timed_ns), totals.untimed_count > 0);
            ShapeRow {
                shape,
                count,
                timed: totals.timed_count,
                total_ns,
                is_estimate,
                error_ns: totals.untimed.error_ns().filter(|_| is_estimate),
                share: Share::default(),
                mean_ns: total_ns / count,
            }
        };
        let mut rows = Vec::from_iter(shapes.into_iter().map(make_row));
        rows.sort_by_key(|row| (Reverse(row.total_ns), row.shape));
        rows
    }
}
