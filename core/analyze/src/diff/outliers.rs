//! Leaves out the repeats that something else on the machine slowed down.

use super::run::Run;

/// Three standard deviations of a normal distribution, in median absolute deviations.
const MAX_DEVIATIONS: f64 = 4.45;
/// A run this close to the median is kept, however close the others are.
const MIN_OUTLIER_RATIO: f64 = 1.05;

fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn compute_limit(values: &[f64]) -> f64 {
    let median = compute_median(values.to_vec());
    let deviation = compute_median(values.iter().map(|value| (value - median).abs()).collect());
    (median + MAX_DEVIATIONS * deviation).max(median * MIN_OUTLIER_RATIO)
}

/// Whole runs are left out, so that the means of the rows still add up to the mean of their total.
/// Each of the two times excludes fewer than half of `runs`, so at least one remains.
pub fn exclude_outliers(runs: &[Run]) -> Vec<&Run> {
    let device_times = Vec::from_iter(runs.iter().map(Run::sum_device_ns));
    let active_times = Vec::from_iter(runs.iter().map(|run| run.get_active_ns().unwrap_or(0.0)));
    let (device_limit, active_limit) = (compute_limit(&device_times), compute_limit(&active_times));
    let is_typical =
        |&index: &usize| device_times[index] <= device_limit && active_times[index] <= active_limit;
    (0..runs.len()).filter(is_typical).map(|index| &runs[index]).collect()
}
