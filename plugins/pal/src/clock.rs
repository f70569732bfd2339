//! Turns a device's timestamps into nanoseconds, and ties them to the host's clock.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk;
use prof_abi::{DeviceClock, DeviceId, Recorder};

use crate::BACKEND;

const CALIBRATION_INTERVAL_NS: u64 = 50_000_000;
/// Where the first timestamp is put, so that earlier ones are positive too.
const ORIGIN_NS: u64 = 1 << 50;

pub struct Clock {
    fit: DeviceClock,
    device: vk::Device,
    ns_per_tick: f64,
    calibrate: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    calibrated_ns: AtomicU64,
    /// The first timestamp seen, and about when that was on the host.
    origin: OnceLock<(u64, u64)>,
}

impl Clock {
    pub fn new(
        id: DeviceId,
        device: vk::Device,
        period: f32,
        load: &dyn Fn(&CStr) -> *const c_void,
    ) -> Self {
        let found = [c"vkGetCalibratedTimestampsEXT", c"vkGetCalibratedTimestampsKHR"]
            .into_iter()
            .map(load)
            .find(|function| !function.is_null());
        // SAFETY: both names are this function.
        let calibrate = found.map(|function| unsafe {
            std::mem::transmute::<*const c_void, vk::PFN_vkGetCalibratedTimestampsKHR>(function)
        });
        let (calibrated_ns, origin) = Default::default();
        Self {
            fit: DeviceClock::new(id),
            device,
            ns_per_tick: period.into(),
            calibrate,
            calibrated_ns,
            origin,
        }
    }

    /// Counters of few `bits` wrap, so `host_ns` says roughly when `ticks` was read.
    pub fn ns(&self, ticks: u64, bits: u32, host_ns: u64) -> u64 {
        let &(origin_ticks, origin_ns) = self.origin.get_or_init(|| (ticks, host_ns));
        let expected = (host_ns.wrapping_sub(origin_ns) as i64 as f64 / self.ns_per_tick) as i64;
        let unused = u64::BITS - bits.clamp(1, u64::BITS);
        let surprise = (ticks.wrapping_sub(origin_ticks).wrapping_sub(expected as u64) << unused)
            as i64
            >> unused;
        ORIGIN_NS.saturating_add_signed(
            (expected.wrapping_add(surprise) as f64 * self.ns_per_tick) as i64,
        )
    }

    /// The device's clock read `device_ns` no earlier than `host_ns`.
    pub fn observe(&self, recorder: Recorder, device_ns: u64, host_ns: u64) {
        self.fit.observe(recorder, device_ns, host_ns);
    }

    pub fn calibrate(&self, recorder: Recorder, bits: u32, now_ns: u64) {
        let last_ns = self.calibrated_ns.load(Relaxed);
        if now_ns.saturating_sub(last_ns) < CALIBRATION_INTERVAL_NS {
            return;
        }
        self.calibrated_ns.store(now_ns, Relaxed);
        let Some(calibrate) = self.calibrate else {
            let note = "this device has no calibrated timestamps: durations are exact, but its work is placed on the host's clock by estimate";
            return recorder.note(BACKEND, note);
        };
        // The first call of all is slow, which makes a poor sample.
        for _ in 0..if last_ns == 0 { 2 } else { 1 } {
            let (domain, mut ticks, mut deviation) = (
                vk::CalibratedTimestampInfoKHR::default().time_domain(vk::TimeDomainKHR::DEVICE),
                0,
                0,
            );
            let host_ns = recorder.now_ns();
            // SAFETY: the extension is enabled, and there is room for one result.
            if unsafe { calibrate(self.device, 1, &domain, &mut ticks, &mut deviation) }
                == vk::Result::SUCCESS
            {
                self.observe(recorder, self.ns(ticks, bits, host_ns), host_ns);
            }
        }
    }
}
