//! Where events go in a timeline: which track, which lane, and over what time.

use prof_analyze::Job;
use prof_capture::{Category, Event, State};
use rustc_hash::FxHashMap;

/// Above any real pid or tid.
pub const FIRST_INVENTED_ID: u32 = 5_000_000;

/// With more lanes than this, the rest are tried one an event.
const LANES_TRIED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Content {
    Calls {
        tid: u32,
    },
    /// Ranges, marks and whatever else a thread records.
    Markers {
        tid: u32,
    },
    Work {
        queue: usize,
    },
}

pub struct Track {
    pub content: Content,
    /// The first of the job's processes with its pid: an `exec` goes on in the same tracks.
    pub process: usize,
    pub title: String,
    lanes: Lanes,
}

impl Track {
    /// For viewers that stack what nests. A new lane is always the next in number.
    #[inline]
    pub fn lane(&mut self, start: u64, end: u64) -> usize {
        let is_alone = start != end && !matches!(self.content, Content::Calls { .. });
        if is_alone { self.lanes.place(start, end) } else { 0 }
    }
}

pub struct Tracks<'a> {
    job: &'a Job,
    pub all: Vec<Track>,
    indices: FxHashMap<(usize, Content), usize>,
    /// By process: the one that stands for it, and a pid that no other host's process shares.
    processes: Vec<(usize, u32)>,
}

impl<'a> Tracks<'a> {
    pub fn new(job: &'a Job) -> Self {
        let (mut firsts, mut owners) = (FxHashMap::default(), FxHashMap::default());
        let processes = job.processes.iter().enumerate().map(|(index, process)| {
            let pid = process.item.pid;
            let first = *firsts.entry((process.source, pid)).or_insert(index);
            let is_taken = *owners.entry(pid).or_insert(first) != first;
            (first, if is_taken { FIRST_INVENTED_ID + first as u32 } else { pid })
        });
        Self { job, all: Vec::new(), indices: FxHashMap::default(), processes: processes.collect() }
    }

    pub fn pid(&self, process: usize) -> u32 {
        self.processes[process].1
    }

    pub fn process_title(&self, process: usize) -> String {
        let (name, run) =
            (&self.job.processes[process].item.name, &self.job.capture_of(process).run);
        run.rank.map_or(name.clone(), |rank| format!("{name} (rank {rank} on {})", run.host))
    }

    pub fn index(&mut self, event: &Event) -> usize {
        let (job, tid, process) = (self.job, event.tid, self.processes[event.process].0);
        let content = match event.launch {
            Some(launch) => Content::Work { queue: launch.queue },
            None if job.names[event.name].category == Category::Call => Content::Calls { tid },
            None => Content::Markers { tid },
        };
        *self.indices.entry((process, content)).or_insert_with(|| {
            let title = match content {
                Content::Calls { .. } => event.thread_name.into(),
                Content::Markers { .. } => format!("Markers of thread {tid}"),
                Content::Work { queue } => {
                    let (device, label) = (job.device_of(queue), &job.queues[queue].label);
                    format!("Device {}, {label} ({})", device.number, device.name)
                }
            };
            self.all.push(Track { content, process, title, lanes: Lanes::default() });
            self.all.len() - 1
        })
    }
}

/// Unfinished calls and ranges last until the capture's end; work with no times is an instant.
#[inline]
pub fn extent(job: &Job, event: &Event) -> (u64, u64) {
    match (event.launch, event.state) {
        // Viewers draw an arrow from whichever begins first.
        (Some(launch), _) if event.start_ns == launch.call_ns => {
            (event.start_ns.saturating_add(1), event.end_ns.saturating_add(1))
        }
        (None, State::Unfinished) => {
            let source = &job.sources[job.processes[event.process].source];
            (event.start_ns, source.end_ns().max(event.start_ns))
        }
        _ => (event.start_ns, event.end_ns),
    }
}

/// What joins a call and its work, unique in the job.
#[inline]
pub fn flow(job: &Job, event: &Event) -> Option<u64> {
    let is_linked = event.correlation != 0 && (event.has_work || event.launch.is_some());
    is_linked.then(|| event.correlation ^ (job.processes[event.process].source as u64) << 44)
}

#[derive(Default)]
struct Lane {
    free_from: u64,
    /// The largest free stretch before that, for events that arrive late.
    hole: (u64, u64),
}

impl Lane {
    #[inline]
    fn take(&mut self, start: u64, end: u64) -> bool {
        let larger = |a: (u64, u64), b: (u64, u64)| if a.1 - a.0 > b.1 - b.0 { a } else { b };
        if start >= self.free_from {
            (self.hole, self.free_from) = (larger(self.hole, (self.free_from, start)), end);
        } else if self.hole.0 < start && end < self.hole.1 {
            self.hole = larger((self.hole.0, start), (end, self.hole.1));
        } else {
            return false;
        }
        true
    }
}

/// Spreads intervals over lanes so that none overlap, in whatever order they come.
#[derive(Default)]
pub struct Lanes {
    lanes: Vec<Lane>,
    turn: usize,
}

impl Lanes {
    #[inline]
    pub fn place(&mut self, start: u64, end: u64) -> usize {
        let mut tried = self.lanes.iter_mut().take(LANES_TRIED);
        if let Some(lane) = tried.position(|lane| lane.take(start, end)) {
            return lane;
        }
        if let Some(others @ 1..) = self.lanes.len().checked_sub(LANES_TRIED) {
            let lane = LANES_TRIED + self.turn % others;
            self.turn += 1;
            if self.lanes[lane].take(start, end) {
                return lane;
            }
        }
        self.lanes.push(Lane { free_from: end, hole: (0, start) });
        self.lanes.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_lane_overlaps() {
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut lanes, mut placed) = (Lanes::default(), Vec::new());
            for step in 0..2000 {
                let start = step * 10 + random.u64(..500);
                let end = start + random.u64(1..2 + seed * 100);
                placed.push((lanes.place(start, end), start, end));
            }
            placed.sort_unstable();
            assert!(placed.windows(2).all(|it| it[0].0 != it[1].0 || it[0].2 <= it[1].1));
        }
    }

    #[test]
    fn work_that_arrives_backwards_needs_one_lane() {
        let mut lanes = Lanes::default();
        assert!((1000..2000).rev().all(|step| lanes.place(step * 10, step * 10 + 5) == 0));
    }
}
