//! Records are stamped in ticks, which cost less to read than the host clock.

use serde::{Deserialize, Serialize};

pub use crate::sys::now_ns;

/// The same moment in ticks and on the host clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Anchor {
    pub ticks: u64,
    pub ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ticker {
    CycleCounter,
    HostClock,
}

impl Ticker {
    /// The cycle counter where the kernel trusts it to be steady and the same on every core.
    pub fn best() -> Self {
        if crate::sys::cycle_counter_is_steady() { Self::CycleCounter } else { Self::HostClock }
    }

    #[inline(always)]
    pub fn now(self) -> u64 {
        match self {
            Self::CycleCounter => crate::sys::cycle_counter(),
            Self::HostClock => now_ns(),
        }
    }

    pub fn anchor(self) -> Anchor {
        if self == Self::HostClock {
            let ns = now_ns();
            return Anchor { ticks: ns, ns };
        }
        let attempt = || {
            let (before, ns, after) = (self.now(), now_ns(), self.now());
            let width = after.wrapping_sub(before);
            (width, Anchor { ticks: before.wrapping_add(width / 2), ns })
        };
        // The narrowest of three was not interrupted.
        attempt().min(attempt()).min(attempt()).1
    }
}
