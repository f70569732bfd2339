//! Estimates the time of launches that were counted and not timed, with a margin of error.

use std::ops::AddAssign;
use std::sync::LazyLock;

use statrs::distribution::{ContinuousCDF, StudentsT};

const CONFIDENCE: f64 = 0.99;
/// The recorder times this many launches of each shape before it starts to sample.
const INITIAL_COUNT: usize = 5;
/// With this many later durations, the initial ones count only for themselves.
const MIN_LATER_COUNT: u64 = 4;
const MAX_DEGREES_OF_FREEDOM: usize = 64;

/// Time that was not measured. Adding estimates treats their errors as independent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub ns: f64,
    /// The margin of error, squared. Infinite if it is unknown.
    pub squared_error: f64,
}

impl Estimate {
    pub fn with_unknown_error(ns: f64) -> Self {
        Self { ns, squared_error: f64::INFINITY }
    }

    pub fn error_ns(self) -> Option<u64> {
        self.squared_error.is_finite().then(|| self.squared_error.sqrt().ceil() as u64)
    }

    pub fn add_to(self, measured_ns: u64) -> u64 {
        measured_ns.saturating_add(self.ns.round() as u64)
    }
}

impl AddAssign for Estimate {
    fn add_assign(&mut self, other: Self) {
        self.ns += other.ns;
        self.squared_error += other.squared_error;
    }
}

#[derive(Clone, Copy, Default)]
struct Moments {
    count: u64,
    sum: f64,
    sum_of_squares: f64,
}

impl Moments {
    #[inline]
    fn add_duration(&mut self, ns: u64) {
        let ns = ns as f64;
        self.count += 1;
        self.sum += ns;
        self.sum_of_squares += ns * ns;
    }

    fn mean(self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    /// `count` must be at least 2.
    fn variance(self) -> f64 {
        (self.sum_of_squares - self.sum * self.mean()).max(0.0) / (self.count - 1) as f64
    }
}

/// Two-sided, at `CONFIDENCE`. `degrees_of_freedom` must be at least 1.
fn get_t_quantile(degrees_of_freedom: u64) -> f64 {
    static QUANTILES: LazyLock<[f64; MAX_DEGREES_OF_FREEDOM]> = LazyLock::new(|| {
        std::array::from_fn(|index| {
            let distribution = StudentsT::new(0.0, 1.0, index as f64 + 1.0);
            distribution.expect("the parameters are positive").inverse_cdf(0.5 + CONFIDENCE / 2.0)
        })
    });
    QUANTILES[degrees_of_freedom.min(MAX_DEGREES_OF_FREEDOM as u64) as usize - 1]
}

/// Launches that are expected to take similar times, of which some were timed.
#[derive(Clone, Default)]
pub struct LaunchSample {
    pub untimed_count: u64,
    /// The starts and durations of the earliest timed launches, in order. They are no random sample,
    /// and include any compilation and warm-up.
    initial: Vec<(u64, u64)>,
    later: Moments,
}

impl LaunchSample {
    pub fn add_timed(&mut self, start_ns: u64, duration_ns: u64) {
        let index = self.initial.partition_point(|launch| launch.0 <= start_ns);
        if index == INITIAL_COUNT {
            return self.later.add_duration(duration_ns);
        }
        self.initial.insert(index, (start_ns, duration_ns));
        if let Some((_, displaced_ns)) =
            self.initial.drain(INITIAL_COUNT.min(self.initial.len())..).next()
        {
            self.later.add_duration(displaced_ns);
        }
    }

    pub fn timed_count(&self) -> u64 {
        self.initial.len() as u64 + self.later.count
    }

    /// The durations that stand for the untimed launches. The first is among them only if it is alone.
    fn select_durations(&self) -> Moments {
        let mut moments = self.later;
        if moments.count < MIN_LATER_COUNT {
            let initial = self.initial.iter().skip(usize::from(self.initial.len() > 1));
            initial.for_each(|&(_, ns)| moments.add_duration(ns));
        }
        moments
    }

    pub fn estimate_mean_ns(&self) -> Option<f64> {
        (self.timed_count() > 0).then(|| self.select_durations().mean())
    }

    /// A prediction interval for the sum of the untimed launches. `fallback_mean_ns` is used if none
    /// was timed.
    pub fn estimate_untimed(&self, fallback_mean_ns: f64) -> Estimate {
        self.predict_sum(self.untimed_count, self.untimed_count as f64, fallback_mean_ns)
    }

    /// The same for `subset`, which holds some of these launches: those of one range or device.
    pub fn estimate_subset(&self, subset: &Self, fallback_mean_ns: f64) -> Estimate {
        if subset.timed_count() >= INITIAL_COUNT as u64 {
            return subset.estimate_untimed(fallback_mean_ns);
        }
        // The subset may be unlike the rest, so its launches' deviations need not cancel.
        let count = subset.untimed_count;
        self.predict_sum(count, (count as f64).powi(2), fallback_mean_ns)
    }

    /// `variance_factor` is the variance of the sum of `count` launches, over that of one launch.
    fn predict_sum(&self, count: u64, variance_factor: f64, fallback_mean_ns: f64) -> Estimate {
        if count == 0 {
            return Estimate::default();
        }
        let (sample, count) = (self.select_durations(), count as f64);
        let ns = count * self.estimate_mean_ns().unwrap_or(fallback_mean_ns);
        if sample.count < 2 {
            return Estimate::with_unknown_error(ns);
        }
        let size = sample.count as f64;
        let variance = sample.variance() * (count * count / size + variance_factor);
        // Durations have a long upper tail, which a small sample often misses. This allows for one
        // more sampled launch that takes twice the mean.
        let tail_ns = ns / size;
        let squared_error = get_t_quantile(sample.count - 1).powi(2) * variance + tail_ns * tail_ns;
        Estimate { ns, squared_error }
    }
}
