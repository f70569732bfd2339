//! Gathers the evidence for advice while one capture's events go by.
//!
//! Calls are known only by the `role` that their plugin gives them, never by name.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Job;
use crate::coverage::Coverage;

/// A shorter pause is the cost of making calls; in a longer one the host does work of its own.
pub const HOST_WORK_NS: u64 = 100_000;
pub const TINY_KERNEL_NS: u64 = 20_000;
pub const SMALL_COPY_BYTES: u64 = 64 << 10;

const ACTIVITY_SPANS: usize = 1 << 18;
/// Per thread. Device work is recorded later than its calls, but rarely this much later.
const PAUSES_KEPT: usize = 1 << 14;

/// Occurrences of one pattern.
#[derive(Default)]
pub struct Pattern {
    pub count: u64,
    pub ns: u64,
    by_name: Vec<u64>,
}

impl Pattern {
    #[inline]
    fn add(&mut self, name: usize, ns: u64) {
        if name >= self.by_name.len() {
            self.by_name.resize(name + 1, 0);
        }
        self.count += 1;
        self.ns = self.ns.saturating_add(ns);
        self.by_name[name] = self.by_name[name].saturating_add(ns);
    }

    /// The name that cost the most.
    pub fn worst(&self) -> usize {
        (0..self.by_name.len()).max_by_key(|&name| self.by_name[name]).unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Evidence {
    /// From the start of the first device work to the end of the last.
    pub active: Range<u64>,
    /// Within that, time with no call in progress and no work outstanding.
    pub host_only_ns: u64,
    /// The time in the filter's window with either.
    pub engaged_ns: u64,
    pub longest_host_only: Option<Range<u64>>,
    pub kernel_ns: u64,
    /// The device's idle time before each tiny kernel of a stream, and their own time.
    pub launch_gaps: Pattern,
    pub tiny_kernel_ns: u64,
    /// The device's idle time after each wait that only led to another kernel.
    pub idle_waits: Pattern,
    /// Their time and the idle time before them.
    pub small_copies: Pattern,
    pub small_copy_bytes: u64,
    pub large_copies: Pattern,
    pub blocking_copies: u64,
    /// How often a kernel that had run before followed a large copy.
    pub copy_rounds: u64,
    /// Calls made before a kernel that had run before, and how many such kernels there were.
    pub allocations: Pattern,
    pub allocation_rounds: u64,
    pub builds: Pattern,
    pub build_rounds: u64,
}

#[derive(Clone, Copy)]
pub enum Role {
    Sync,
    Allocation,
    Build,
}

impl Role {
    pub fn new(name: &str) -> Option<Self> {
        match name {
            "sync" => Some(Self::Sync),
            "alloc" | "free" => Some(Self::Allocation),
            "build" => Some(Self::Build),
            _ => None,
        }
    }
}

/// Between host and device.
#[derive(Clone, Copy)]
pub struct BusCopy {
    /// Only those of small copies matter.
    pub bytes: u32,
    pub is_blocking: bool,
}

#[derive(Clone, Copy)]
pub enum What {
    Call(Option<Role>),
    Kernel,
    Copy(Option<BusCopy>),
    OtherWork,
    /// A call or device work that the filter leaves out.
    Unselected,
    Other,
}

/// What is needed of a timed event. `queue` and `call_ns` are those of device work; otherwise
/// `call_ns` is `start_ns`.
#[derive(Clone, Copy)]
pub struct Sample {
    pub what: What,
    pub name: u32,
    /// The process and the tid.
    pub thread: (u32, u32),
    pub queue: u32,
    pub call_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Sample {
    pub fn name(&self) -> usize {
        self.name as usize
    }

    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }
}

/// A call that holds a thread up between launches.
struct Pause {
    role: Role,
    name: usize,
    start_ns: u64,
    end_ns: u64,
}

#[derive(Default)]
struct Thread {
    pauses: VecDeque<Pause>,
    /// When it launched its latest kernel.
    last_launch_ns: Option<u64>,
    has_copied: bool,
    has_copied_much: bool,
    /// Names.
    has_run: FxHashSet<u32>,
}

/// Events come in long runs from one thread, so the latest is kept out of the map.
#[derive(Default)]
struct Threads {
    latest: ((u32, u32), Thread),
    others: FxHashMap<(u32, u32), Thread>,
}

impl Threads {
    #[inline(always)]
    fn of(&mut self, event: &Sample) -> &mut Thread {
        if self.latest.0 != event.thread {
            self.switch_to(event.thread);
        }
        &mut self.latest.1
    }

    #[cold]
    fn switch_to(&mut self, key: (u32, u32)) {
        let thread = self.others.remove(&key).unwrap_or_default();
        self.others.extend([std::mem::replace(&mut self.latest, (key, thread))]);
    }
}

pub struct Watch {
    /// By queue.
    devices: Vec<usize>,
    /// The filter's.
    window: Range<u64>,
    evidence: Evidence,
    active: Option<Range<u64>>,
    activity: Coverage,
    threads: Threads,
    /// By device: the latest end of any work so far.
    busy_until: Vec<Option<u64>>,
}

impl Watch {
    pub fn new(job: &Job) -> Self {
        let (evidence, active, threads) = Default::default();
        let (activity, busy_until) = (Coverage::new(ACTIVITY_SPANS), vec![None; job.devices.len()]);
        let devices = job.queues.iter().map(|queue| queue.device).collect();
        Self { devices, window: job.window(), evidence, active, activity, threads, busy_until }
    }

    #[inline]
    pub fn add(&mut self, event: &Sample) {
        match event.what {
            What::Call(role) => self.call(event, role),
            What::Kernel | What::Copy(_) | What::OtherWork => self.work(event),
            What::Unselected => {
                self.activity.add(event.call_ns, event.end_ns.saturating_add(HOST_WORK_NS))
            }
            What::Other => {}
        }
    }

    #[inline]
    fn call(&mut self, call: &Sample, role: Option<Role>) {
        self.activity.add(call.start_ns, call.end_ns.saturating_add(HOST_WORK_NS));
        let Some(role) = role else { return };
        let pauses = &mut self.threads.of(call).pauses;
        if pauses.len() == PAUSES_KEPT {
            pauses.pop_front();
        }
        pauses.push_back(Pause {
            role,
            name: call.name(),
            start_ns: call.start_ns,
            end_ns: call.end_ns,
        });
    }

    #[inline]
    fn work(&mut self, work: &Sample) {
        self.activity.add(work.call_ns, work.end_ns.saturating_add(HOST_WORK_NS));
        let active = self.active.get_or_insert(work.start_ns..work.end_ns);
        *active = active.start.min(work.start_ns)..active.end.max(work.end_ns);
        let busy_until = &mut self.busy_until[self.devices[work.queue as usize]];
        let idle_ns = busy_until.map_or(0, |until| work.start_ns.saturating_sub(until));
        *busy_until = (*busy_until).max(Some(work.end_ns));

        let thread = self.threads.of(work);
        match work.what {
            What::Kernel => self.evidence.kernel(thread, work, work.call_ns, idle_ns),
            What::Copy(copy) => self.evidence.copy(thread, work, copy, idle_ns),
            _ => {}
        }
    }

    pub fn finish(self) -> Evidence {
        let (active, activity) = (self.active.unwrap_or_default(), self.activity.finish());
        Evidence {
            host_only_ns: activity.uncovered_in(&active),
            engaged_ns: self.window.end - self.window.start - activity.uncovered_in(&self.window),
            longest_host_only: activity.longest_gap_in(&active),
            active,
            ..self.evidence
        }
    }
}

impl Evidence {
    #[inline]
    fn kernel(&mut self, thread: &mut Thread, kernel: &Sample, call_ns: u64, idle_ns: u64) {
        // What comes before a kernel's first launch is its set-up, not a cost of the loop.
        let is_repeat = !thread.has_run.insert(kernel.name);
        let last_launch_ns = thread.last_launch_ns.replace(call_ns);
        let (mut wait, mut has_allocated, mut has_built) = (None, false, false);
        while let Some(pause) = thread.pauses.front().filter(|pause| pause.end_ns <= call_ns) {
            let ns = pause.end_ns - pause.start_ns;
            if is_repeat && Some(pause.start_ns) >= last_launch_ns {
                match pause.role {
                    Role::Sync => wait = Some((pause.name, pause.end_ns)),
                    Role::Allocation => {
                        self.allocations.add(pause.name, ns);
                        has_allocated = true;
                    }
                    Role::Build => {
                        self.builds.add(pause.name, ns);
                        has_built = true;
                    }
                }
            }
            thread.pauses.pop_front();
        }
        self.kernel_ns = self.kernel_ns.saturating_add(kernel.duration_ns());
        self.allocation_rounds += u64::from(has_allocated);
        self.build_rounds += u64::from(has_built);
        self.copy_rounds += u64::from(std::mem::take(&mut thread.has_copied_much) && is_repeat);
        if std::mem::take(&mut thread.has_copied) || has_allocated || has_built || !is_repeat {
            return;
        }
        match wait {
            Some((name, end_ns)) if call_ns - end_ns < HOST_WORK_NS => {
                self.idle_waits.add(name, idle_ns)
            }
            None if kernel.duration_ns() < TINY_KERNEL_NS && idle_ns < HOST_WORK_NS => {
                self.launch_gaps.add(kernel.name(), idle_ns);
                self.tiny_kernel_ns += kernel.duration_ns();
            }
            _ => {}
        }
    }

    fn copy(&mut self, thread: &mut Thread, event: &Sample, copy: Option<BusCopy>, idle_ns: u64) {
        thread.has_copied = true;
        let Some(copy) = copy else { return };
        if u64::from(copy.bytes) < SMALL_COPY_BYTES {
            let overhead_ns = if idle_ns < HOST_WORK_NS { idle_ns } else { 0 };
            self.small_copies.add(event.name(), event.duration_ns().saturating_add(overhead_ns));
            self.small_copy_bytes += u64::from(copy.bytes);
        } else {
            self.large_copies.add(event.name(), event.duration_ns());
            self.blocking_copies += u64::from(copy.is_blocking);
            thread.has_copied_much = true;
        }
    }
}
