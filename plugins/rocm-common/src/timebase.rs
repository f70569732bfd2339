//! Turns a GPU's ticks into nanoseconds of ROCr's system clock.
//!
//! ROCr does this itself, drift included, but takes a lock for each time. Its answer is a straight
//! line, so two answers serve for all the kernels that ended near one another.

use crate::rocr::queries;
use crate::session::Session;

/// About 20 ms at the usual 100 MHz, and less than ROCr lets pass between its own clock readings.
const REACH_TICKS: u64 = 1 << 21;

#[derive(Clone, Copy, Default)]
pub struct Timebase {
    ticks: u64,
    ns: u64,
    ns_per_tick: f64,
}

impl Timebase {
    /// The start and end of a dispatch.
    #[inline]
    pub fn convert(
        &mut self,
        session: &Session,
        agent: u64,
        [start, end]: [u64; 2],
    ) -> Option<[u64; 2]> {
        let ask = |ticks| queries::system_ticks_at(agent, ticks).map(|ticks| session.to_ns(ticks));
        if start == 0 || end < start {
            return None;
        }
        if end - start > REACH_TICKS {
            // The end first, as ROCr does: it may read its clocks again for that.
            return ask(end).and_then(|end| Some([ask(start)?, end]));
        }
        if self.ticks.abs_diff(end) > REACH_TICKS {
            let earlier = end.checked_sub(REACH_TICKS)?;
            let ns = ask(end)?;
            let ns_per_tick = ns.checked_sub(ask(earlier)?)? as f64 / REACH_TICKS as f64;
            *self = Self { ticks: end, ns, ns_per_tick };
        }
        let span = |ticks: u64| (ticks as i64 as f64 * self.ns_per_tick + 0.5) as i64;
        let end_ns = self.ns.wrapping_add_signed(span(end.wrapping_sub(self.ticks)));
        Some([end_ns.wrapping_sub(span(end - start) as u64), end_ns])
    }
}
