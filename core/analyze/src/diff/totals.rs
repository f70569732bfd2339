//! Compares the quantities that describe a run as a whole.

use serde::Serialize;

use super::filters::list_selecting_filters;
use super::noise::{Comparison, Measurement, NoiseModel, Verdict};
use super::run::Run;

/// How much the active times of two runs of one program differ, beyond what their samples show.
const ACTIVE_FLOOR_FRACTION: f64 = 0.05;
const ACTIVE_FLOOR_NS: f64 = 100_000.0;
/// The same for start-up and shutdown, which have no samples.
const INACTIVE_FLOOR_FRACTION: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    /// The summed durations of kernels, copies and other commands.
    DeviceWork,
    /// From the start of the first device work to the end of the last, in the slowest rank.
    ActiveTime,
    RunTime,
    LaunchCount,
    BytesCopied,
    /// Of the process that has the highest.
    PeakMemory,
}

impl Quantity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DeviceWork => "device work",
            Self::ActiveTime => "active time",
            Self::RunTime => "run time",
            Self::LaunchCount => "launch count",
            Self::BytesCopied => "bytes copied",
            Self::PeakMemory => "peak memory",
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::DeviceWork | Self::ActiveTime | Self::RunTime)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Total {
    pub quantity: Quantity,
    /// For a count or a size, `Slower` is more and `Faster` is less.
    pub verdict: Verdict,
    pub before: u64,
    pub after: u64,
    pub change: Option<f64>,
    pub noise: Option<f64>,
    pub is_before_estimate: bool,
    pub is_after_estimate: bool,
}

/// `None` unless every run has a value.
fn measure(sides: &[Vec<&Run>; 2], get_value: impl Fn(&Run) -> Option<f64>) -> Option<Measurement> {
    let [before, after] =
        sides.each_ref().map(|runs| runs.iter().map(|run| get_value(run)).collect::<Option<_>>());
    Some(Measurement::new([before?, after?]))
}

fn measure_active_time(sides: &[Vec<&Run>; 2], is_sampled: [bool; 2]) -> Option<Measurement> {
    let mut measurement = measure(sides, Run::get_active_ns)?;
    let [before, after] = sides.each_ref().map(|runs| runs[0].active_time.as_ref());
    let (before, after) = (&before?.series, &after?.series);
    let ([before_ns, after_ns], midpoint_ns) =
        (measurement.compute_means(), measurement.compute_midpoint());
    measurement.variance = before.estimate_ratio_variance(after) * before_ns.max(after_ns).powi(2);
    measurement.floor = ACTIVE_FLOOR_FRACTION * midpoint_ns + ACTIVE_FLOOR_NS;
    measurement.is_estimate = is_sampled;
    if is_sampled.contains(&true) {
        // The launches after the last timed one are not in the extent.
        measurement.floor += midpoint_ns / before.count().min(after.count()) as f64;
    }
    Some(measurement)
}

fn measure_run_time(sides: &[Vec<&Run>; 2], active: Option<&Measurement>) -> Option<Measurement> {
    let mut measurement = measure(sides, |run| Some(run.report.duration_ns as f64))?;
    let inactive_ns =
        measurement.compute_midpoint() - active.map_or(0.0, |it| it.compute_midpoint());
    measurement.variance = active.map_or(0.0, |it| it.variance);
    measurement.floor =
        active.map_or(0.0, |it| it.floor) + INACTIVE_FLOOR_FRACTION * inactive_ns.max(0.0);
    Some(measurement)
}

fn sum_bytes_copied(run: &Run) -> Option<f64> {
    Some(run.report.copies.iter().filter_map(|row| row.bytes).map(|bytes| bytes as f64).sum())
}

fn get_peak_memory(run: &Run) -> Option<f64> {
    let memory = &run.report.memory;
    if memory.is_empty() {
        // A filter may have left out every allocation.
        return list_selecting_filters(&run.report).is_empty().then_some(0.0);
    }
    let peak_bytes = memory.iter().map(|usage| usage.peak_bytes).max()?;
    memory.iter().all(|usage| usage.withheld.is_none()).then_some(peak_bytes as f64)
}

/// A quantity that the captures cannot show is left out.
pub fn compare_totals(
    sides: &[Vec<&Run>; 2],
    device_work: Measurement,
    noise_model: NoiseModel,
    is_comparable: bool,
) -> Vec<Total> {
    let active_time = measure_active_time(sides, device_work.is_estimate);
    let run_time = measure_run_time(sides, active_time.as_ref());
    let measurements = [
        (Quantity::DeviceWork, Some(device_work)),
        (Quantity::ActiveTime, active_time),
        (Quantity::RunTime, run_time),
        (Quantity::LaunchCount, measure(sides, |run| Some(run.count_launches()))),
        (Quantity::BytesCopied, measure(sides, sum_bytes_copied)),
        (Quantity::PeakMemory, measure(sides, get_peak_memory)),
    ];
    let compare = |(quantity, measurement): (Quantity, Option<Measurement>)| {
        let measurement = measurement?;
        let Comparison { before, after, change, noise, verdict } =
            noise_model.compare(&measurement, 0.0);
        let verdict = if is_comparable { verdict } else { Verdict::Uncertain };
        let [is_before_estimate, is_after_estimate] = measurement.is_estimate;
        Some(Total {
            quantity,
            verdict,
            before,
            after,
            change,
            noise,
            is_before_estimate,
            is_after_estimate,
        })
    };
    measurements.into_iter().filter_map(compare).collect()
}
