//! Picks the few clock samples worth storing from the many that a plugin can offer.

use std::sync::Mutex;

use crate::{DeviceId, Recorder};

/// A short run needs samples close together to show its drift. A run of days must store few.
const EARLY_NS: u64 = 2_000_000_000;
const EARLY: Pace = Pace { period_ns: 100_000_000, urgent_gain_ns: 50 };
const LATER: Pace = Pace { period_ns: 1_000_000_000, urgent_gain_ns: 20_000 };

/// Each period stores its first sample and its best. One that is much better is stored at once.
struct Pace {
    period_ns: u64,
    urgent_gain_ns: i64,
}

#[derive(Clone, Copy)]
struct Sample {
    device_ns: u64,
    host_ns: u64,
}

impl Sample {
    /// Each sample is a lower bound on the clocks' offset, so the largest is the best.
    fn gain_over(self, other: Self) -> i64 {
        self.host_ns
            .wrapping_sub(other.host_ns)
            .wrapping_sub(self.device_ns.wrapping_sub(other.device_ns)) as i64
    }
}

struct Period {
    first_ever_ns: u64,
    start_ns: u64,
    stored: Sample,
    best: Sample,
}

/// Ties a device's clock to the host's. The host fits offset and drift to the samples.
pub struct DeviceClock {
    device: DeviceId,
    period: Mutex<Option<Period>>,
}

impl DeviceClock {
    pub fn new(device: DeviceId) -> Self {
        Self { device, period: Mutex::new(None) }
    }

    /// The device's clock read `device_ns` at, or as soon as possible after, [`Recorder::now_ns`]
    /// gave `host_ns`. Cheap enough for every launch. Offer one before completing the first work.
    #[inline]
    pub fn observe(&self, recorder: Recorder, device_ns: u64, host_ns: u64) {
        // If another thread is offering one, that will do.
        let Ok(mut period) = self.period.try_lock() else { return };
        let sample = Sample { device_ns, host_ns };
        let store =
            |sample: Sample| recorder.clock_sample(self.device, sample.device_ns, sample.host_ns);
        let first_ever_ns = period.as_ref().map_or(host_ns, |period| period.first_ever_ns);
        let pace = if host_ns.saturating_sub(first_ever_ns) < EARLY_NS { EARLY } else { LATER };
        match &mut *period {
            Some(current) if host_ns.saturating_sub(current.start_ns) < pace.period_ns => {
                if sample.gain_over(current.best) > 0 {
                    current.best = sample;
                }
                if sample.gain_over(current.stored) >= pace.urgent_gain_ns {
                    current.stored = sample;
                    store(sample);
                }
            }
            ended => {
                ended
                    .iter()
                    .filter(|old| old.best.gain_over(old.stored) > 0)
                    .for_each(|old| store(old.best));
                *ended =
                    Some(Period { first_ever_ns, start_ns: host_ns, stored: sample, best: sample });
                store(sample);
            }
        }
    }
}
