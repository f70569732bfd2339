//! Joins the records of one dispatch, and ties each activity to the call that launched it.
//!
//! Both take events in the order of `Trace::by_correlation`.

use prof_capture::{Category, Key};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::trace::{Coverage, Event, Metadata, Summary};

/// An activity that ends earlier than this before a call is another run's, with the same id.
const MAX_CLOCK_SKEW_NS: u64 = 100_000_000;

/// Adds `next` to `event` if it describes the same dispatch, and otherwise returns it.
pub fn merge_dispatch(event: &mut Event, mut next: Event) -> Option<Event> {
    let (Some(activity), Some(more)) = (&mut event.activity, &mut next.activity) else {
        return Some(next);
    };
    let is_same_kernel = (event.scope, event.correlation, event.name)
        == (next.scope, next.correlation, next.name)
        && (activity.agent, activity.queue) == (more.agent, more.queue)
        && is_compatible(event.tid, next.tid);
    let is_same_id = activity.dispatch_id == more.dispatch_id;
    let is_same_dispatch = match (activity.coverage, more.coverage) {
        // Before ROCm 6.3 a kernel trace has no dispatch ids.
        (Coverage::Dispatch, Coverage::Counters) => is_same_id || activity.dispatch_id.is_none(),
        (Coverage::Counters, Coverage::Counters) => is_same_id && event.times == next.times,
        (Coverage::Pass, Coverage::Pass) => is_same_id,
        _ => false,
    };
    if !(is_same_kernel && is_same_dispatch) {
        return Some(next);
    }
    activity.counters.append(&mut more.counters);
    activity.resources = activity.resources.or(more.resources);
    (event.pid, event.tid) = (event.pid.or(next.pid), event.tid.or(next.tid));
    None
}

fn is_compatible(id: Option<u32>, other_id: Option<u32>) -> bool {
    id.zip(other_id).is_none_or(|(id, other_id)| id == other_id)
}

#[derive(Serialize, Deserialize)]
pub struct CorrelatedEvent {
    pub event: Event,
    /// When an activity was launched, or else when the event started.
    pub host_ns: u64,
    /// The activity was launched by the latest call.
    pub has_call: bool,
}

pub struct Correlator<'a> {
    metadata: &'a Metadata,
    summary: &'a Summary,
    /// The latest call or range and its key, until an event with another correlation id.
    parent: Option<(Event, Key)>,
    /// By scope and tid: the key of the latest call or range that has a correlation id.
    latest_keys: FxHashMap<(u16, Option<u32>), Key>,
}

impl<'a> Correlator<'a> {
    pub fn new(metadata: &'a Metadata, summary: &'a Summary) -> Self {
        Self { metadata, summary, parent: None, latest_keys: FxHashMap::default() }
    }

    /// Also returns a key for a stable sort that puts each range before the launches inside it,
    /// and keeps each call next to its activities.
    pub fn correlate(&mut self, event: Event) -> (Key, CorrelatedEvent) {
        match event.activity {
            Some(_) => self.correlate_activity(event),
            None => self.correlate_host_event(event),
        }
    }

    fn correlate_host_event(&mut self, event: Event) -> (Key, CorrelatedEvent) {
        let (start_ns, end_ns) = event.times.unwrap_or_default();
        let key = (start_ns, if self.is_call(&event) { u64::MAX } else { u64::MAX - end_ns });
        self.parent = (event.correlation != 0).then_some((Event { activity: None, ..event }, key));
        if self.summary.has_correlated_ranges && event.correlation != 0 {
            self.latest_keys.insert((event.scope, event.tid), key);
        }
        (key, CorrelatedEvent { event, host_ns: start_ns, has_call: false })
    }

    fn correlate_activity(&mut self, mut event: Event) -> (Key, CorrelatedEvent) {
        let start_ns = event.times.map(|times| times.0).or(self.summary.earliest_ns).unwrap_or(0);
        let queued_ns = event.activity.as_ref().and_then(|activity| activity.queued_ns);
        let mut host_ns = start_ns.min(queued_ns.unwrap_or(u64::MAX));
        self.parent.take_if(|(parent, _)| !is_launched_in(&event, parent));
        let Some((parent, key)) = &self.parent else {
            // Correlation ids rise in order of launch, so a range with a higher one began too late.
            let key = match self.summary.has_correlated_ranges {
                true => {
                    self.latest_keys.get(&(event.scope, event.tid)).copied().unwrap_or_default()
                }
                false => (host_ns, u64::MAX),
            };
            return (key, CorrelatedEvent { event, host_ns, has_call: false });
        };
        let (parent_start_ns, parent_end_ns) = parent.times.unwrap_or_default();
        let has_call = self.is_call(parent);
        (event.pid, event.tid) = (parent.pid.or(event.pid), parent.tid.or(event.tid));
        if has_call {
            event.sizes = parent.sizes.or(event.sizes);
            event.bytes = event.bytes.or(parent.bytes);
            host_ns = parent_start_ns;
        } else {
            // Without an API trace, rocprofv3 gives a kernel the id of the enclosing range.
            host_ns = host_ns.min(parent_end_ns.saturating_sub(1));
        }
        (*key, CorrelatedEvent { event, host_ns, has_call })
    }

    fn is_call(&self, event: &Event) -> bool {
        *self.metadata.get_category(event.name) == Category::Call
    }
}

fn is_launched_in(activity: &Event, parent: &Event) -> bool {
    let is_plausible = |((_, end_ns), (parent_start_ns, _)): ((u64, u64), (u64, u64))| {
        end_ns.saturating_add(MAX_CLOCK_SKEW_NS) >= parent_start_ns
    };
    (activity.scope, activity.correlation) == (parent.scope, parent.correlation)
        && is_compatible(activity.pid, parent.pid)
        && is_compatible(activity.tid, parent.tid)
        && activity.times.zip(parent.times).is_none_or(is_plausible)
}
