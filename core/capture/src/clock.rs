//! Puts ticks and device times on the host's clock.

use std::ops::RangeInclusive;

use prof_spool::Anchor;

/// Anchors closer than this would turn their own noise into a wrong rate.
const MIN_ANCHOR_GAP_NS: u64 = 1_000_000_000;

/// A device's drift is taken to be steady for this long.
const SPAN_NS: u64 = 10_000_000_000;
/// Samples from fewer separate moments cannot tell drift from one slow sample.
const MIN_MOMENTS_FOR_DRIFT: usize = 5;
const MOMENT_NS: f64 = 100e6;
/// Crystals are far better than this, but a slewed system clock is not.
const MAX_DRIFT: f64 = 500e-6;

/// How far outside the run a correct fit may put work, besides its drift.
const RUN_TOLERANCE_NS: u64 = 100_000_000;

/// The host times at which device work of the run from `start_ns` to `end_ns` is plausible.
pub fn get_plausible_times(start_ns: u64, end_ns: u64) -> RangeInclusive<u64> {
    let drift_ns = end_ns.saturating_sub(start_ns) as f64 * 2.0 * MAX_DRIFT;
    let tolerance_ns = RUN_TOLERANCE_NS + drift_ns as u64;
    start_ns.saturating_sub(tolerance_ns)..=end_ns.saturating_add(tolerance_ns)
}

#[derive(Clone, Copy, Debug)]
struct Knot {
    from: u64,
    to: u64,
    rate: f64,
}

/// A piecewise straight line from one clock to another.
#[derive(Clone, Debug, Default)]
pub struct Line(Vec<Knot>);

impl Line {
    /// `points` must rise in both clocks. The outer rates continue; one point gives a rate of 1.
    fn through(points: &[(u64, u64)]) -> Self {
        let mut rate = 1.0;
        let knots = points.iter().enumerate().map(|(index, &(from, to))| {
            if let Some(next) = points.get(index + 1) {
                rate = (next.1 - to) as f64 / (next.0 - from) as f64;
            }
            Knot { from, to, rate }
        });
        Self(knots.collect())
    }

    pub fn through_anchors(anchors: impl Iterator<Item = Anchor>) -> Self {
        let mut anchors: Vec<Anchor> = anchors.filter(|anchor| anchor.ns != 0).collect();
        anchors.sort_unstable_by_key(|anchor| anchor.ns);
        let mut points: Vec<(u64, u64)> = Vec::new();
        for Anchor { ticks, ns } in anchors {
            match points[..] {
                [.., last] if ticks <= last.0 || ns <= last.1 => {}
                // Stretch the last piece until it is long enough, and leave no short one at the end.
                [.., before, ref mut last] if last.1 - before.1 < MIN_ANCHOR_GAP_NS => {
                    *last = (ticks, ns)
                }
                _ => points.push((ticks, ns)),
            }
        }
        if matches!(points[..], [.., _, before, last] if last.1 - before.1 < MIN_ANCHOR_GAP_NS) {
            points.swap_remove(points.len() - 2);
        }
        Self::through(&points)
    }

    #[inline]
    pub fn map(&self, time: u64) -> Option<u64> {
        let knot =
            self.0.get(self.0.partition_point(|knot| knot.from <= time).saturating_sub(1))?;
        let past_knot = time.wrapping_sub(knot.from) as i64 as f64 * knot.rate;
        Some(knot.to.saturating_add_signed(past_knot as i64))
    }
}

/// Fits a device's offset and drift. Each sample is a lower bound on host time minus device time, so
/// the answer for a span is the lowest straight line that no sample rises above.
#[derive(Default)]
pub struct DeviceFit {
    /// Pairs of device and host time.
    samples: Vec<(u64, u64)>,
    span: Vec<(u64, u64)>,
    points: Vec<(u64, u64)>,
}

impl DeviceFit {
    pub fn add(&mut self, device_ns: u64, host_ns: u64) {
        self.samples.push((device_ns, host_ns));
    }

    /// A sample whose device time is far too low would win the fit. It is dropped if its offset puts
    /// the median sample after the end of the run.
    fn drop_impossible_samples(&mut self, run_end_ns: u64) {
        let mut device_times = Vec::from_iter(self.samples.iter().map(|sample| sample.0));
        device_times.sort_unstable();
        let Some(&median_ns) = device_times.get(device_times.len() / 2) else { return };
        // A child process may have outlived the run.
        let end_ns = self.samples.iter().map(|sample| sample.1).fold(run_end_ns, u64::max);
        self.samples.retain(|&(device_ns, host_ns)| {
            let mapped_ns = host_ns.saturating_add(median_ns.saturating_sub(device_ns));
            mapped_ns <= *get_plausible_times(host_ns, end_ns).end()
        });
    }

    /// `run_end_ns` is `None` while the program's end is unknown.
    pub fn finish(mut self, run_end_ns: Option<u64>) -> Line {
        if let Some(end_ns) = run_end_ns {
            self.drop_impossible_samples(end_ns);
        }
        for (device_ns, host_ns) in std::mem::take(&mut self.samples) {
            if self.span.first().is_some_and(|first| host_ns.saturating_sub(first.1) > SPAN_NS) {
                self.fit_span();
            }
            self.span.push((device_ns, host_ns));
        }
        if let Some((last, drift)) = self.fit_span() {
            // A point far ahead carries the last span's drift, rather than the noise between two spans.
            self.push(last, SPAN_NS as f64, drift * SPAN_NS as f64);
        }
        Line::through(&self.points)
    }

    fn push(&mut self, origin: (u64, u64), later: f64, offset: f64) -> (u64, u64) {
        let point = (
            origin.0.saturating_add(later as u64),
            origin.1.saturating_add_signed((later + offset) as i64),
        );
        if self.points.last().is_none_or(|last| point.0 > last.0 && point.1 > last.1) {
            self.points.push(point);
        }
        point
    }

    /// Gives the span's middle point and its drift.
    fn fit_span(&mut self) -> Option<((u64, u64), f64)> {
        self.span.sort_unstable();
        let origin = *self.span.first()?;
        let relative = |(device, host): (u64, u64)| {
            let later = device - origin.0;
            (later as f64, host.wrapping_sub(origin.1).wrapping_sub(later) as i64 as f64)
        };
        let samples: Vec<(f64, f64)> = self.span.drain(..).map(relative).collect();
        let middle = samples.last()?.0 / 2.0;
        let drift = drift(&samples, middle).clamp(-MAX_DRIFT, MAX_DRIFT);
        let offset =
            samples.iter().map(|(later, offset)| offset - drift * later).fold(f64::MIN, f64::max);
        if self.points.is_empty() {
            self.push(origin, 0.0, offset);
        }
        Some((self.push(origin, middle, offset + drift * middle), drift))
    }
}

/// The slope of the samples' upper hull at `middle`, or 0 if they are too few to trust.
fn drift(samples: &[(f64, f64)], middle: f64) -> f64 {
    let moment = |sample: &(f64, f64)| (sample.0 / MOMENT_NS) as u64;
    if samples.chunk_by(|a, b| moment(a) == moment(b)).count() < MIN_MOMENTS_FOR_DRIFT {
        return 0.0;
    }
    let slope = |a: (f64, f64), b: (f64, f64)| (b.1 - a.1) / (b.0 - a.0).max(1.0);
    let mut hull: Vec<(f64, f64)> = Vec::new();
    for &sample in samples {
        while matches!(hull[..], [.., a, b] if slope(a, b) <= slope(a, sample)) {
            hull.pop();
        }
        hull.push(sample);
    }
    hull.windows(2).find(|edge| edge[1].0 > middle).map_or(0.0, |edge| slope(edge[0], edge[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offset_and_drift_are_found_among_slow_samples() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (offset, drift) = (random.u64(..1 << 60), (random.f64() - 0.5) * 100e-6);
            let device =
                |host: u64| (offset + host).wrapping_add_signed((host as f64 * drift) as i64);
            let mut fit = DeviceFit::default();
            for step in 10..610 {
                let host = step * 100_000_000;
                let slowness =
                    if step == 10 || random.u8(..4) == 0 { 2_000_000 } else { random.u64(..1000) };
                fit.add(device(host + slowness), host);
            }
            let line = fit.finish(Some(61_000_000_000));
            for host in (1..=65).map(|second| second * 1_000_000_000) {
                let error = line.map(device(host)).unwrap().abs_diff(host);
                assert!(error < 1000, "seed {seed}: {error} ns off at {host}");
            }
        }
    }

    #[test]
    fn two_samples_give_the_better_offset_and_no_drift() {
        let mut fit = DeviceFit::default();
        fit.add(5_001_000_000, 1_000_000_000);
        fit.add(7_000_000_000, 3_000_000_000);
        assert_eq!(fit.finish(None).map(104_000_000_000), Some(100_000_000_000));
    }

    #[test]
    fn sample_with_zero_device_time_is_dropped() {
        const UPTIME_NS: u64 = 3_000_000_000_000;
        let mut fit = DeviceFit::default();
        fit.add(UPTIME_NS + 500, UPTIME_NS);
        fit.add(0, UPTIME_NS + 300_000_000);
        let line = fit.finish(Some(UPTIME_NS + 350_000_000));
        assert_eq!(line.map(UPTIME_NS + 1500), Some(UPTIME_NS + 1000));
    }

    #[test]
    fn close_anchors_do_not_spoil_the_rate() {
        let anchors = [
            (0, 1000),
            (30, 1050),
            (3_000_000_000, 1_000_001_000),
            (6_000_000_000, 2_000_001_000),
            (6_000_000_030, 2_000_001_050),
        ];
        let line =
            Line::through_anchors(anchors.into_iter().map(|(ticks, ns)| Anchor { ticks, ns }));
        assert!(line.map(9_000_000_000).unwrap().abs_diff(3_000_001_000) < 100);
    }
}
