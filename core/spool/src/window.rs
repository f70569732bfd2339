//! Capture windows: what a run asked for, and what came of it. They are the same for every backend.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

const MAX_PLAN_BYTES: usize = 16 << 10;

/// Numbers from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span {
    pub start: u64,
    pub end: Option<u64>,
}

impl Span {
    pub fn contains(self, number: u64) -> bool {
        self.start <= number && self.end.is_none_or(|end| number < end)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| match text.trim() {
            "" => Ok(None),
            text => text
                .parse::<u64>()
                .map(Some)
                .map_err(|_| "write a range as 3:9 (9 is left out), 3: or 3".to_owned()),
        };
        let (start, end) = match text.split_once(':') {
            Some((start, end)) => (number(start)?.unwrap_or(0), number(end)?),
            None => number(text)?
                .map(|only| (only, only.checked_add(1)))
                .ok_or("the range is missing")?,
        };
        match end {
            Some(end) if end <= start => Err(format!(
                "{start}:{end} is empty: the end must be above the start, and is left out"
            )),
            _ => Ok(Self { start, end }),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:", self.start)?;
        self.end.map_or(Ok(()), |end| write!(out, "{end}"))
    }
}

/// Recording is on while any window is open, or always if there are none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub dispatches: Vec<Span>,
    pub frames: Vec<Span>,
    /// Nanoseconds since the run began.
    pub time: Option<Span>,
    /// Names of ranges and labels.
    pub ranges: Vec<String>,
    pub starts_paused: bool,
    /// Within the windows, only kernels that match this regex.
    pub kernel: Option<String>,
    /// Time one in this many launches of each kernel; 0 and 1 time them all.
    pub sample: u32,
}

impl Plan {
    pub const MAX_RANGES: usize = u64::BITS as usize;

    pub fn has_windows(&self) -> bool {
        !(self.dispatches.is_empty()
            && self.frames.is_empty()
            && self.ranges.is_empty()
            && self.time.is_none())
    }
}

/// What `prof start` and `prof stop` have said. It overrides the windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Untouched,
    On,
    Off,
}

/// Read on every call, so it has a cache line that nothing else writes.
#[repr(C, align(64))]
struct Switches {
    switch: AtomicU8,
    /// The time window is open, or there are no windows at all.
    is_open: AtomicBool,
}

/// The windows' part of the control page.
#[repr(C)]
pub struct Windows {
    switches: Switches,
    /// The most that any one process has reached.
    pub dispatches_seen: AtomicU64,
    pub frames_seen: AtomicU64,
    /// A bit for each of the plan's ranges.
    pub ranges_seen: AtomicU64,
    pub kernel_matched: AtomicBool,
    pub time_seen_ns: AtomicU64,
    starts: AtomicU32,
    /// The flight recorder has dropped records from before this time on the host clock.
    pub kept_from_ns: AtomicU64,
    plan_bytes: AtomicU32,
    plan: [AtomicU8; MAX_PLAN_BYTES],
}

impl Windows {
    /// Before the program starts. False if the plan is too large.
    #[must_use]
    pub fn set_plan(&self, plan: &Plan) -> bool {
        let bytes = postcard::to_vec(plan).expect("plain data always serialises");
        self.plan.iter().zip(&bytes).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
        self.plan_bytes.store(bytes.len() as u32, Relaxed);
        self.set_time(plan, 0);
        if plan.starts_paused {
            self.set_switch(Switch::Off);
        }
        bytes.len() <= MAX_PLAN_BYTES && plan.ranges.len() <= Plan::MAX_RANGES
    }

    pub fn plan(&self) -> Plan {
        let bytes = self.plan.iter().take(self.plan_bytes.load(Relaxed) as usize);
        postcard::from_bytes(&bytes.map(|byte| byte.load(Relaxed)).collect::<Vec<_>>())
            .unwrap_or_default()
    }

    /// Opens or closes the time window. Gives the nanoseconds until it next has to.
    pub fn set_time(&self, plan: &Plan, elapsed_ns: u64) -> Option<u64> {
        self.time_seen_ns.store(elapsed_ns, Relaxed);
        let is_open =
            !plan.has_windows() || plan.time.is_some_and(|time| time.contains(elapsed_ns));
        if self.switches.is_open.load(Relaxed) != is_open {
            self.switches.is_open.store(is_open, Relaxed);
        }
        let edges = plan.time.into_iter().flat_map(|time| [Some(time.start), time.end]).flatten();
        edges.filter_map(|edge| edge.checked_sub(elapsed_ns)).find(|&wait| wait > 0)
    }

    pub fn set_switch(&self, switch: Switch) {
        self.starts.fetch_add((switch == Switch::On).into(), Relaxed);
        self.switches.switch.store(switch as u8, Relaxed);
    }

    /// `is_open_here` tells whether one of the process's own windows is.
    #[inline(always)]
    pub fn is_open(&self, is_open_here: impl FnOnce() -> bool) -> bool {
        match self.switches.switch.load(Relaxed) {
            switch if switch == Switch::Untouched as u8 => {
                self.switches.is_open.load(Relaxed) || is_open_here()
            }
            switch => switch == Switch::On as u8,
        }
    }

    /// A line for each window and filter, saying what came of it.
    pub fn labels(&self) -> Vec<String> {
        let plan = self.plan();
        let (dispatches, frames) =
            (self.dispatches_seen.load(Relaxed), self.frames_seen.load(Relaxed));
        let counts = format!("saw {dispatches} dispatches and {frames} frames");
        let label = |what: String, span: Span, seen: u64, shown: String| match span.end {
            _ if seen <= span.start && span.start > 0 => {
                format!("asked for {what}, saw {shown}: the window never opened")
            }
            Some(end) if seen < end => format!("asked for {what}, saw {shown}"),
            _ => format!("recorded {what} of {shown}"),
        };
        let mut labels = Vec::new();
        for (name, spans, seen) in
            [("dispatches", &plan.dispatches, dispatches), ("frames", &plan.frames, frames)]
        {
            labels.extend(
                spans
                    .iter()
                    .map(|&span| label(format!("{name} {span}"), span, seen, seen.to_string())),
            );
        }
        if let Some(time) = plan.time {
            let (seconds, seen) = (
                |ns: u64| format!("{} s", (ns / 1_000_000) as f64 / 1e3),
                self.time_seen_ns.load(Relaxed),
            );
            let what = format!(
                "the time from {} to {}",
                seconds(time.start),
                time.end.map_or("the end".into(), seconds)
            );
            labels.push(label(what, time, seen, seconds(seen)));
        }
        labels.extend(plan.ranges.iter().enumerate().map(|(bit, name)| {
            match self.ranges_seen.load(Relaxed) >> bit & 1 {
                0 => format!("asked for the range `{name}`, which never began; {counts}"),
                _ => format!("recorded inside the range `{name}`"),
            }
        }));
        labels.extend(plan.kernel.iter().map(|regex| match self.kernel_matched.load(Relaxed) {
            true => format!("recorded only the kernels that match `{regex}`"),
            false => format!("asked for kernels that match `{regex}`, and none did; {counts}"),
        }));
        match (
            self.starts.load(Relaxed),
            self.switches.switch.load(Relaxed) == Switch::Untouched as u8,
        ) {
            (_, true) => {}
            (0, false) if plan.starts_paused => {
                labels.push(format!("waited for `prof start`, which never came; {counts}"))
            }
            _ => labels.push("recording was switched with `prof start` or `prof stop`".into()),
        }
        labels.extend((plan.sample > 1).then(|| {
            format!("timed one in {} launches of each kernel, and counted them all", plan.sample)
        }));
        labels
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_back_as_they_print_and_nonsense_is_refused() {
        assert_eq!(
            ["3:9", " 3 ", ":9", "3:"].map(|text| text.parse::<Span>().unwrap().to_string()),
            ["3:9", "3:4", "0:9", "3:"]
        );
        assert!(
            ["9:3", "3:3", "", "a:b", "-1:2", "1:2:3", "1-5"]
                .iter()
                .all(|text| text.parse::<Span>().is_err())
        );
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..6))
                .map(|_| random.choice(['0', '7', '9', ':', ' ', '-']).unwrap())
                .collect();
            if let Ok(span) = text.parse::<Span>() {
                assert!(
                    span.contains(span.start) && span.to_string().parse() == Ok(span),
                    "{text}"
                );
            }
        }
    }
}
