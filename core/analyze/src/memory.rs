//! Device memory over time, from `alloc` and `free` events.

use std::ops::Range;

use prof_capture::{Category, Event, Progress};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Job;
use crate::completeness::Completeness;

/// Threads' events arrive a chunk at a time, so this many are held back and put in order of time.
const HELD_BACK: usize = 1 << 19;
const LEAKS_LISTED: usize = 10;
const HISTORY_POINTS: usize = 4096;

#[derive(Clone, Debug, Serialize)]
pub struct Leak {
    pub name: String,
    pub address: String,
    pub bytes: u64,
    pub start_ns: u64,
}

/// Of one process.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MemoryUse {
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub allocations: u64,
    /// Of the recorded allocations, whether or not others are missing.
    #[serde(skip)]
    pub peak_bytes: u64,
    /// `peak_bytes`, unless allocations or frees may be missing.
    #[serde(rename = "peak_bytes")]
    pub verified_peak_bytes: Option<u64>,
    pub peak_ns: u64,
    /// Allocated in the filter's window, and not freed by the end of the capture.
    pub never_freed: Option<u64>,
    pub never_freed_bytes: Option<u64>,
    pub largest_never_freed: Vec<Leak>,
    /// Why the figures that are `None` are. Completes "because ...".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    #[serde(skip)]
    pub process: usize,
    /// Times and the bytes in use from then on, thinned so as to keep the peaks.
    #[serde(skip)]
    pub history: Vec<(u64, u64)>,
}

#[derive(Clone, Copy)]
struct Change {
    ns: u64,
    address: u64,
    /// `None` frees.
    bytes: Option<u64>,
    process: u32,
    name: u32,
}

#[derive(Default)]
struct Heap {
    live: FxHashMap<u64, Change>,
    bytes: u64,
    usage: MemoryUse,
    /// Changes closer together than this share a point of the history.
    resolution_ns: u64,
}

/// It is given the events outside the filter's window too.
pub struct Memory {
    window: Range<u64>,
    held: Vec<Change>,
    heaps: FxHashMap<u32, Heap>,
}

impl Memory {
    pub fn new(window: Range<u64>) -> Self {
        Self { window, held: Vec::new(), heaps: FxHashMap::default() }
    }

    pub fn is_about(category: &Category) -> bool {
        matches!(category.as_str(), "alloc" | "free")
    }

    pub fn add(&mut self, event: &Event) {
        let Some(address) = event.fields.number("address") else { return };
        if event.fields.text("memory") == Some("host") {
            return;
        }
        if self.held.len() == HELD_BACK {
            self.apply_oldest(HELD_BACK / 2);
        }
        let (bytes, process, name) =
            (event.fields.number("bytes"), event.process as u32, event.name as u32);
        self.held.push(Change { ns: event.start_ns, address, bytes, process, name });
    }

    fn apply_oldest(&mut self, count: usize) {
        self.held.sort_by_key(|change| change.ns);
        for change in self.held.drain(..count) {
            self.heaps.entry(change.process).or_default().apply(change, &self.window);
        }
    }

    pub(crate) fn finish(mut self, job: &Job, completeness: &[Completeness]) -> Vec<MemoryUse> {
        self.apply_oldest(self.held.len());
        let usage = |(process, heap): (u32, Heap)| {
            let process = process as usize;
            let missing = completeness[job.processes[process].source].explain_missing_allocations();
            let is_imported = job.capture_of(process).progress == Progress::Imported;
            let withheld = missing.cloned().or_else(|| {
                is_imported.then(|| "another tool's files may end before the program".into())
            });
            let has_leaks = withheld.is_none();
            let is_leak = |change: &Change| has_leaks && self.window.contains(&change.ns);
            let mut live = Vec::from_iter(heap.live.into_values().filter(is_leak));
            let leaked_bytes = live.iter().filter_map(|it| it.bytes).fold(0, u64::saturating_add);
            live.sort_unstable_by_key(|change| (std::cmp::Reverse(change.bytes), change.ns));
            let leak = |change: &Change| Leak {
                name: job.names[change.name as usize].text.clone(),
                address: format!("{:#x}", change.address),
                bytes: change.bytes.unwrap_or(0),
                start_ns: change.ns,
            };
            MemoryUse {
                process,
                pid: job.processes[process].item.pid,
                rank: job.capture_of(process).run.rank,
                verified_peak_bytes: missing.is_none().then_some(heap.usage.peak_bytes),
                never_freed: has_leaks.then_some(live.len() as u64),
                never_freed_bytes: has_leaks.then_some(leaked_bytes),
                withheld,
                largest_never_freed: live.iter().take(LEAKS_LISTED).map(leak).collect(),
                ..heap.usage
            }
        };
        let mut all: Vec<MemoryUse> = self.heaps.into_iter().map(usage).collect();
        all.retain(|usage| usage.allocations > 0 || usage.peak_bytes > 0);
        all.sort_by_key(|usage| usage.process);
        all
    }
}

impl Heap {
    fn apply(&mut self, change: Change, window: &Range<u64>) {
        let replaced = match change.bytes {
            Some(_) => self.live.insert(change.address, change),
            None => self.live.remove(&change.address),
        };
        let freed = replaced.and_then(|old| old.bytes).unwrap_or(0);
        self.bytes = self.bytes.saturating_sub(freed).saturating_add(change.bytes.unwrap_or(0));
        if change.ns < window.start {
            (self.usage.peak_bytes, self.usage.peak_ns) = (self.bytes, window.start);
            self.usage.history = vec![(window.start, self.bytes)];
        }
        if !window.contains(&change.ns) {
            return;
        }
        self.usage.allocations += u64::from(change.bytes.is_some());
        if self.bytes > self.usage.peak_bytes {
            (self.usage.peak_bytes, self.usage.peak_ns) = (self.bytes, change.ns);
        }
        self.remember((change.ns, self.bytes));
        if self.usage.history.len() > HISTORY_POINTS {
            let history = std::mem::take(&mut self.usage.history);
            self.resolution_ns =
                change.ns.saturating_sub(history[0].0) / HISTORY_POINTS as u64 * 4 + 1;
            history.into_iter().for_each(|point| self.remember(point));
        }
    }

    /// A burst of changes leaves two points: its highest level, and the level that it ends on.
    fn remember(&mut self, point: (u64, u64)) {
        match &mut self.usage.history[..] {
            [.., first, last] if point.0.saturating_sub(first.0) < self.resolution_ns => {
                first.1 = first.1.max(last.1);
                *last = point;
            }
            _ => self.usage.history.push(point),
        }
    }
}
