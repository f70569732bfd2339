//! Collects the events of one run, in any order and in bounded memory.

mod event;
mod metadata;

use anyhow::{Context, Result};
use prof_capture::{Category, Key, Sorter};
use rustc_hash::{FxHashMap, FxHashSet};

pub use event::{Activity, Coverage, Event, Queue, Resources};
pub use metadata::{Family, Interner, Metadata, Total};

pub const TEMP_FILE_ERROR: &str =
    "cannot write a temporary file: set TMPDIR to a directory with free space";

/// A scope's index goes above this many bits of a correlation id, which makes it unique in the run.
const SCOPE_SHIFT: u32 = 40;

/// The order of events that share a correlation id. Activities follow in order of dispatch id, each
/// before its counters.
const RANGE_ORDER: u64 = 0;
const CALL_ORDER: u64 = 1;
const ACTIVITY_ORDER: u64 = 2;

/// What the converter needs to know of all events before it sees the first.
#[derive(Default)]
pub struct Summary {
    pub event_count: u64,
    pub earliest_ns: Option<u64>,
    /// The first pid of each scope.
    pub pids: FxHashMap<u16, u32>,
    /// The counters that have a value that is not a count.
    pub real_counters: FxHashSet<u32>,
    pub has_register_counts: bool,
    pub has_ranges: bool,
    pub has_correlated_ranges: bool,
}

pub struct Trace {
    pub metadata: Metadata,
    pub summary: Summary,
    /// In this order a call, its activities and their counters are adjacent.
    pub by_correlation: Sorter<Event>,
    pub input_bytes: u64,
}

impl Trace {
    pub fn new(input_bytes: u64) -> Result<Self> {
        let mut metadata = Metadata::default();
        // AMD's profilers see all device work as HSA's.
        metadata.device_backend = "hsa";
        let by_correlation = Sorter::new().context(TEMP_FILE_ERROR)?;
        Ok(Self { metadata, summary: Summary::default(), by_correlation, input_bytes })
    }

    pub fn add_event(&mut self, mut event: Event) -> Result<()> {
        // An activity whose times cannot be right is kept as untimed.
        event.times = event.times.filter(|&(start, end)| start <= end);
        if event.activity.is_some() {
            event.times = event.times.filter(|&times| times != (0, 0));
        } else if event.times.is_none() {
            self.metadata.count_skipped("calls or ranges without valid timestamps", 1);
            return Ok(());
        }
        let is_call = *self.metadata.get_category(event.name) == Category::Call;
        self.summary.add_event(&event, is_call);
        let scoped = event.correlation.wrapping_add(u64::from(event.scope) << SCOPE_SHIFT);
        if event.correlation != 0 {
            event.correlation = scoped;
        }
        let key: Key = match &event.activity {
            None => (scoped, if is_call { CALL_ORDER } else { RANGE_ORDER }),
            Some(Activity { coverage: Coverage::Pass, dispatch_id, agent, .. }) => {
                (dispatch_id.unwrap_or(0), u64::from(*agent) << 32 | u64::from(event.name))
            }
            Some(Activity { dispatch_id, coverage, .. }) => {
                let id = dispatch_id.map_or(0, |id| id.saturating_add(1));
                let is_counters = *coverage == Coverage::Counters;
                (
                    scoped,
                    id.saturating_mul(2).saturating_add(ACTIVITY_ORDER + u64::from(is_counters)),
                )
            }
        };
        self.by_correlation.push(key, &event).context(TEMP_FILE_ERROR)
    }
}

impl Summary {
    fn add_event(&mut self, event: &Event, is_call: bool) {
        self.event_count += 1;
        if let Some(pid) = event.pid {
            self.pids.entry(event.scope).or_insert(pid);
        }
        if let Some((start_ns, _)) = event.times {
            self.earliest_ns = Some(start_ns.min(self.earliest_ns.unwrap_or(u64::MAX)));
        }
        if let Some(activity) = &event.activity {
            let real = activity.counters.iter().filter(|(_, value)| *value as u64 as f64 != *value);
            self.real_counters.extend(real.map(|(counter, _)| counter));
            self.has_register_counts |= activity.resources.vgprs.is_some();
        } else if !is_call {
            self.has_ranges = true;
            self.has_correlated_ranges |= event.correlation != 0;
        }
    }
}
