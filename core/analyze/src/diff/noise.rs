//! The change between two totals, and how much of it chance could explain.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// Noise never excuses a larger ratio than this: the verdict is then `Uncertain`, not `Same`.
const MAX_SAME_RATIO: f64 = 1.2;
/// A two-sided 99% interval, for the variance within one pair of runs.
const STANDARD_ERRORS: f64 = 2.58;
/// With fewer runs on both sides together, their spread is too uncertain to use alone.
const MIN_RUN_COUNT: usize = 4;
/// The two-sided probability that the spread between runs understates any of the comparisons.
const FALSE_ALARM_RATE: f64 = 0.05;
/// The spread between runs shows most of what the floor stands for, but not drift between the sides.
const FLOOR_FRACTION_WITH_SPREAD: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Slower,
    Faster,
    /// Within the noise.
    Same,
    /// A large change within still larger noise, or totals that do not cover the same work.
    Uncertain,
    New,
    Gone,
}

/// Two totals, each the mean over the runs of its side.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub before: u64,
    pub after: u64,
    /// `after / before - 1`. `None` if `before` is 0.
    pub change: Option<f64>,
    /// A change up to this size could be chance.
    pub noise: Option<f64>,
    pub verdict: Verdict,
}

/// The values of one quantity. Those of disjoint parts of a run add up to those of the whole.
#[derive(Clone, Debug)]
pub struct Measurement {
    /// By side, then by run.
    pub totals: [Vec<f64>; 2],
    /// Of the difference between the sides, from the samples of the first run of each.
    pub variance: f64,
    /// The difference between two runs that their samples cannot show.
    pub floor: f64,
    /// The margin of error, squared, of the time that is estimated for untimed launches. Repeats time
    /// the same launches, so their spread does not show it.
    pub squared_error: f64,
    /// By side: some of its launches were counted and not timed.
    pub is_estimate: [bool; 2],
}

pub fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

impl Measurement {
    pub fn new(totals: [Vec<f64>; 2]) -> Self {
        Self { totals, variance: 0.0, floor: 0.0, squared_error: 0.0, is_estimate: [false; 2] }
    }

    pub fn zero(run_counts: [usize; 2]) -> Self {
        Self::new(run_counts.map(|run_count| vec![0.0; run_count]))
    }

    pub fn add(&mut self, other: &Self) {
        let totals = self.totals.iter_mut().flatten();
        totals.zip(other.totals.iter().flatten()).for_each(|(total, other)| *total += other);
        self.variance += other.variance;
        self.floor += other.floor;
        self.is_estimate = [0, 1].map(|side| self.is_estimate[side] || other.is_estimate[side]);
        self.squared_error += other.squared_error;
    }

    pub fn compute_means(&self) -> [f64; 2] {
        self.totals.each_ref().map(|totals| compute_mean(totals))
    }

    /// Halfway between the sides.
    pub fn compute_midpoint(&self) -> f64 {
        compute_mean(&self.compute_means())
    }

    /// Of the difference of the means, from the pooled spread between the runs of each side.
    fn compute_standard_error(&self) -> f64 {
        let sides = self.totals.iter().zip(self.compute_means());
        let squares =
            sides.flat_map(|(totals, mean)| totals.iter().map(move |it| (it - mean).powi(2)));
        let [before_count, after_count] = self.totals.each_ref().map(|totals| totals.len() as f64);
        let variance = squares.sum::<f64>() / (before_count + after_count - 2.0).max(1.0);
        (variance * (1.0 / before_count + 1.0 / after_count)).sqrt()
    }
}

#[derive(Clone, Copy)]
pub struct NoiseModel {
    /// Student's t for the spread between runs. `None` if there are too few.
    critical_value: Option<f64>,
}

impl NoiseModel {
    /// The false alarm rate is divided among `comparison_count` comparisons.
    pub fn new(run_counts: [usize; 2], comparison_count: usize) -> Self {
        let run_count: usize = run_counts.iter().sum();
        let critical_value = (run_count >= MIN_RUN_COUNT).then(|| {
            let distribution = StudentsT::new(0.0, 1.0, (run_count - 2) as f64)
                .expect("MIN_RUN_COUNT leaves positive degrees of freedom");
            distribution.inverse_cdf(1.0 - FALSE_ALARM_RATE / 2.0 / comparison_count.max(1) as f64)
        });
        Self { critical_value }
    }

    pub fn uses_run_spread(self) -> bool {
        self.critical_value.is_some()
    }

    /// The noise is at least `min_noise`, in the unit of `measurement`.
    pub fn compare(self, measurement: &Measurement, min_noise: f64) -> Comparison {
        let (standard_error, floor) = (measurement.compute_standard_error(), measurement.floor);
        let noise = match self.critical_value {
            Some(t) => (t * standard_error).hypot(floor * FLOOR_FRACTION_WITH_SPREAD),
            None => {
                (STANDARD_ERRORS * standard_error.max(measurement.variance.sqrt())).hypot(floor)
            }
        };
        let noise = noise.hypot(measurement.squared_error.sqrt()).max(min_noise);
        let [before, after] = measurement.compute_means().map(f64::round);
        let verdict = if after - before > noise {
            Verdict::Slower
        } else if before - after > noise {
            Verdict::Faster
        } else if before.max(after) > before.min(after) * MAX_SAME_RATIO {
            Verdict::Uncertain
        } else {
            Verdict::Same
        };
        let relative_to_before = |value: f64| (before > 0.0).then(|| value / before);
        Comparison {
            before: before as u64,
            after: after as u64,
            change: relative_to_before(after - before),
            noise: relative_to_before(noise),
            verdict,
        }
    }
}
