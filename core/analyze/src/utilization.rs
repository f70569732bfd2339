//! How long each device was busy and idle: measured, estimated with an error, or withheld.

use std::ops::Range;

use serde::Serialize;

use crate::coverage::Coverage;
use crate::estimate::Estimate;
use crate::units::share;

const HISTORY_BINS: u64 = 2000;
/// Overlaps that a sample may miss: a Poisson count of 0 has this upper bound at 99%.
const UNSEEN_OVERLAP_COUNT: f64 = 4.6;

#[derive(Debug, Default, Serialize)]
pub struct DeviceUse {
    pub backend: String,
    pub number: u32,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// The union of its work's intervals. This and the next two are `None` if `withheld` is set.
    pub busy_ns: Option<u64>,
    /// Between the start of its first work and the end of its last.
    pub idle_ns: Option<u64>,
    /// Of its capture's duration.
    pub busy_share: Option<f64>,
    /// Some of its work was only counted, or was recorded far out of order.
    pub is_estimate: bool,
    #[serde(flatten)]
    pub errors: Option<UtilizationErrors>,
    /// Completes "because ...".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// The union of the work that has times, and the time from its first start to its last end.
    pub timed_busy_ns: u64,
    pub timed_span_ns: u64,
    #[serde(skip)]
    pub source: usize,
    /// Times, and the percentage busy from then on. Empty unless all work has times.
    #[serde(skip)]
    pub history: Vec<(u64, u64)>,
}

/// The margins of error under sampling.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct UtilizationErrors {
    pub busy_error_ns: u64,
    pub idle_error_ns: u64,
    pub busy_share_error: f64,
}

/// What the estimate needs to know of a queue. Kept only under sampling.
#[derive(Clone, Default)]
pub struct QueueActivity {
    pub has_untimed_work: bool,
    timed_ns: f64,
    overlap_ns: f64,
    latest: Range<u64>,
}

pub struct DeviceActivity {
    pub timed: Coverage,
    pub untimed_count: u64,
    pub has_unfinished_work: bool,
    /// The rest is kept only under sampling.
    pub untimed: Estimate,
    timed_kernel_count: u64,
    timed_ns: f64,
    sum_of_squares: f64,
    pub last_timed_launch_ns: u64,
    pub last_untimed_launch_ns: u64,
    /// An upper bound on the untimed work launched after the last timed work.
    pub trailing_ns: f64,
}

impl DeviceActivity {
    pub fn new(span_capacity: usize) -> Self {
        Self {
            timed: Coverage::new(span_capacity),
            untimed_count: 0,
            has_unfinished_work: false,
            untimed: Estimate::default(),
            timed_kernel_count: 0,
            timed_ns: 0.0,
            sum_of_squares: 0.0,
            last_timed_launch_ns: 0,
            last_untimed_launch_ns: 0,
            trailing_ns: 0.0,
        }
    }

    pub fn add_sampled_work(
        &mut self,
        queue: &mut QueueActivity,
        work: Range<u64>,
        is_kernel: bool,
    ) {
        let ns = (work.end - work.start) as f64;
        self.timed_kernel_count += u64::from(is_kernel);
        self.timed_ns += ns;
        self.sum_of_squares += ns * ns;
        queue.timed_ns += ns;
        let overlap = work.start.max(queue.latest.start)..work.end.min(queue.latest.end);
        queue.overlap_ns += overlap.end.saturating_sub(overlap.start) as f64;
        if work.end >= queue.latest.end {
            queue.latest = work;
        }
    }

    /// Bounds the union of all work, were the untimed work's sum known. It is at most the sum, and
    /// less by as much as the work may overlap.
    fn bound_union(&self, timed_union_ns: f64, queues: &[&QueueActivity]) -> Range<f64> {
        let timed_count = self.timed_kernel_count.max(1) as f64;
        // An overlap shows only if both launches were timed.
        let inverse_pair_probability = (1.0 + self.untimed_count as f64 / timed_count).powi(2);
        let upper = timed_union_ns + self.untimed.ns;

        // The busiest of the sampled queues has at least their mean.
        let sampled = Vec::from_iter(queues.iter().filter(|queue| queue.has_untimed_work));
        let serial_ns =
            sampled.iter().map(|it| it.timed_ns - it.overlap_ns * inverse_pair_probability);
        let by_queue = (serial_ns.sum::<f64>() + self.untimed.ns) / sampled.len().max(1) as f64;

        let time_weighted_mean_ns = self.sum_of_squares / self.timed_ns.max(1.0);
        let seen_overlap_ns = (self.timed_ns - timed_union_ns).max(0.0);
        let overlap_ns = 2.0 * seen_overlap_ns + UNSEEN_OVERLAP_COUNT * time_weighted_mean_ns;
        let by_overlap = upper - overlap_ns * inverse_pair_probability;
        by_queue.max(by_overlap).clamp(timed_union_ns, upper)..upper
    }

    /// Fills in the figures of `usage`. `run` is the capture's time within the filter's window.
    /// Returns `None` if the device did no work.
    pub fn finish(
        mut self,
        mut usage: DeviceUse,
        run: Range<u64>,
        queues: &[&QueueActivity],
        has_history: bool,
    ) -> Option<DeviceUse> {
        let timed = std::mem::replace(&mut self.timed, Coverage::new(0)).finish();
        let extent = timed.extent().or((self.untimed_count > 0).then_some(0..0))?;
        (usage.timed_busy_ns, usage.timed_span_ns) = (timed.total(), extent.end - extent.start);
        let untimed_error_ns = self.untimed.error_ns();
        let own_reason = match untimed_error_ns {
            None => Some("some of its work has no times"),
            Some(_) => self.has_unfinished_work.then_some("some of its work has not finished"),
        };
        usage.withheld = usage.withheld.or(own_reason.map(Into::into));
        if usage.withheld.is_some() {
            return Some(usage);
        }
        let run_ns = run.end.saturating_sub(run.start);
        let (mut busy_ns, mut span_ns) = (usage.timed_busy_ns, usage.timed_span_ns);
        if self.untimed_count > 0 {
            let error_ns = untimed_error_ns.unwrap_or(0) as f64;
            let min_span = (extent.end.max(self.last_untimed_launch_ns) - extent.start) as f64;
            let until_run_end = run.end.saturating_sub(extent.start) as f64;
            let max_span = (min_span + self.trailing_ns).min(until_run_end).max(min_span);
            let union = self.bound_union(busy_ns as f64, queues);
            let busy = (union.start.min(max_span) + union.end.min(max_span)) / 2.0;
            let lowest = (union.start.min(max_span) - error_ns).max(busy_ns as f64);
            let busy_error = (busy - lowest).max((union.end + error_ns).min(max_span) - busy);
            (busy_ns, span_ns) = (busy.round() as u64, ((min_span + max_span) / 2.0) as u64);
            usage.errors = Some(UtilizationErrors {
                busy_error_ns: busy_error.ceil() as u64,
                idle_error_ns: (busy_error + (max_span - min_span) / 2.0).ceil() as u64,
                busy_share_error: share(busy_error.ceil() as u64, run_ns).min(1.0),
            });
        } else if has_history {
            usage.history = timed.history(HISTORY_BINS);
        }
        Some(DeviceUse {
            busy_ns: Some(busy_ns),
            idle_ns: Some(span_ns.saturating_sub(busy_ns)),
            busy_share: Some(share(busy_ns, run_ns).min(1.0)),
            is_estimate: timed.is_estimate || self.untimed_count > 0,
            ..usage
        })
    }
}
