//! The GPU counts at 100 MHz from its own epoch, so that ticks which nobody translated stand out.

use crate::os;

pub const TICK_NS: u64 = 10;
const EPOCH_TICKS: u64 = 777_000_000;

/// `CLOCK_BOOTTIME`, in whole ticks' worth of nanoseconds.
pub fn now() -> u64 {
    os::clock_ns(libc::CLOCK_BOOTTIME) / TICK_NS * TICK_NS
}

/// What a GPU that runs fast by `drift_ppm` reads at `ns`.
pub fn ticks(ns: u64, drift_ppm: i64) -> u64 {
    let steady = ns / TICK_NS;
    (steady + EPOCH_TICKS).wrapping_add_signed(steady as i64 * drift_ppm / 1_000_000)
}
