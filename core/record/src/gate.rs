//! Applies the run's windows, kernel filter and sampling to this process.

mod sampler;

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use prof_abi::table::Slice;
use prof_spool::{Plan, Span, Windows, demangle};
use regex_lite::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::run::Run;
use crate::table::TABLE;
use sampler::Sampler;

const SKIP: u32 = 0;
const COUNT: u32 = 1;
const TIME: u32 = 2;

const SOON_FRAMES: u64 = 8;
const SOON_NS: u64 = 1_000_000_000;

const MATCH_CACHE_SIZE: usize = 1 << 12;

pub struct Gate {
    plan: Plan,
    /// False for most runs, which then skip all of the counting.
    has_plan: bool,
    is_paused: AtomicBool,
    dispatches: AtomicU64,
    frames: AtomicU64,
    open_ranges: AtomicU64,
    sampler: Option<Sampler>,
    /// Indexed by a kernel's name id modulo its length, and empty without a kernel filter. An entry
    /// is the id times 2, plus 1 if the kernel matches.
    match_cache: Box<[AtomicU64]>,
}

/// What the plan says about each name. It is kept with the definitions, under their lock.
#[derive(Default)]
pub struct Names {
    regex: Option<Regex>,
    pub kernel_kinds: FxHashSet<u32>,
    excluded_kernels: FxHashSet<u32>,
    /// To the range's index in the plan.
    triggers: FxHashMap<u32, usize>,
    open_triggers: FxHashSet<u64>,
}

impl Gate {
    pub fn new(windows: &Windows) -> Self {
        let plan = windows.plan();
        let (is_paused, dispatches, frames, open_ranges) = Default::default();
        let has_plan = plan != Plan::default();
        let sampler = (plan.sample > 1).then(|| Sampler::new(plan.sample));
        let cache_size = if plan.kernel.is_some() { MATCH_CACHE_SIZE } else { 0 };
        let match_cache = std::iter::repeat_with(AtomicU64::default).take(cache_size).collect();
        Self { has_plan, plan, is_paused, dispatches, frames, open_ranges, sampler, match_cache }
    }

    /// A dispatch window opens once the kernel before its first is launched, so it has that one's calls.
    #[inline(always)]
    pub fn is_open(&self, windows: &Windows) -> bool {
        self.is_open_at(windows, || self.dispatches.load(Relaxed))
    }

    #[inline(always)]
    fn is_open_at(&self, windows: &Windows, dispatch: impl Fn() -> u64) -> bool {
        let is_open_here = || {
            self.open_ranges.load(Relaxed) > 0
                || self.plan.dispatches.iter().any(|span| span.contains(dispatch()))
                || self.plan.frames.iter().any(|span| span.contains(self.frames.load(Relaxed)))
        };
        windows.is_open(is_open_here) && !self.is_paused.load(Relaxed)
    }

    /// Nothing foretells a range, so a plan that has any may open at any moment.
    pub fn may_open_soon(&self, windows: &Windows, kernels_ahead: u64) -> bool {
        let is_near = |spans: &[Span], now: &AtomicU64, ahead: u64| {
            let now = now.load(Relaxed);
            let reach = now.saturating_add(ahead);
            spans.iter().any(|span| span.contains(now) || (now..=reach).contains(&span.start))
        };
        windows.is_open(|| {
            !self.plan.ranges.is_empty()
                || is_near(&self.plan.dispatches, &self.dispatches, kernels_ahead)
                || is_near(&self.plan.frames, &self.frames, SOON_FRAMES)
                || is_near(self.plan.time.as_slice(), &windows.time_seen_ns, SOON_NS)
        })
    }

    pub fn set_paused(&self, paused: bool) {
        if paused && !self.is_paused.load(Relaxed) {
            record_pause();
        }
        self.is_paused.store(paused, Relaxed);
    }

    /// Each process counts from 0.
    pub fn restart_after_fork(&self) {
        self.dispatches.store(0, Relaxed);
        self.frames.store(0, Relaxed);
        self.sampler.iter().for_each(Sampler::reset_counts);
    }

    pub fn learn_name(&self, names: &mut Names, id: u32, kind: u32, text: &str) {
        if names.kernel_kinds.contains(&kind) {
            names.regex =
                names.regex.take().or_else(|| Regex::new(self.plan.kernel.as_ref()?).ok());
            if names.regex.as_ref().is_some_and(|regex| !regex.is_match(&demangle(text))) {
                names.excluded_kernels.insert(id);
            }
        } else if let Some(index) = self.plan.ranges.iter().position(|range| range == text) {
            names.triggers.insert(id, index);
        }
    }

    pub fn admit(&self, run: &Run, name: u32, is_kernel: bool) -> u32 {
        if is_kernel { self.admit_kernel(run, name, &[]) } else { self.admit_if_open(run) }
    }

    #[inline(always)]
    fn admit_if_open(&self, run: &Run) -> u32 {
        if self.is_open(run.windows()) { TIME } else { SKIP }
    }

    /// Launches with equal `name` and `shape` are sampled together.
    #[inline]
    pub fn admit_kernel(&self, run: &Run, name: u32, shape: &[u64]) -> u32 {
        if !self.has_plan {
            return self.admit_if_open(run);
        }
        let windows = run.windows();
        let dispatch = count(&self.dispatches, &windows.dispatches_seen);
        if !(self.is_open_at(windows, || dispatch) && self.matches_filter(run, name)) {
            return SKIP;
        }
        let is_timed = self.sampler.as_ref().is_none_or(|it| it.sample_launch(name, shape));
        if is_timed { TIME } else { COUNT }
    }

    /// Takes the definitions' lock only on a cache miss: normally once for each kernel.
    fn matches_filter(&self, run: &Run, name: u32) -> bool {
        let Some(slot) = self.match_cache.get(name as usize % MATCH_CACHE_SIZE) else {
            return true;
        };
        let entry = slot.load(Relaxed);
        if entry >> 1 == u64::from(name) {
            return entry & 1 == 1;
        }
        let is_match = !run.definitions().names.excluded_kernels.contains(&name);
        run.windows().kernel_matched.fetch_or(is_match, Relaxed);
        slot.store(u64::from(name) << 1 | u64::from(is_match), Relaxed);
        is_match
    }

    pub fn next_frame(&self, windows: &Windows) {
        count(&self.frames, &windows.frames_seen);
    }

    /// True if `name` is one of the plan's ranges.
    pub fn enter_range(&self, run: &Run, name: u32) -> bool {
        let Some(index) = self.trigger(run, name) else { return false };
        run.windows().ranges_seen.fetch_or(1 << index, Relaxed);
        self.open_ranges.fetch_add(1, Relaxed);
        true
    }

    pub fn leave_range(&self, run: &Run, name: u32) {
        if self.trigger(run, name).is_some() {
            self.close_range();
        }
    }

    fn trigger(&self, run: &Run, name: u32) -> Option<usize> {
        (!self.plan.ranges.is_empty())
            .then(|| run.definitions().names.triggers.get(&name).copied())?
    }

    fn close_range(&self) {
        let _ = self.open_ranges.try_update(Relaxed, Relaxed, |open| open.checked_sub(1));
    }

    /// Keeps the window that `enter_range` opened until `end_range(range)`.
    pub fn hold_open(&self, run: &Run, range: u64) {
        if range == 0 {
            // It was not recorded, so nothing will tell us of its end.
            return self.close_range();
        }
        run.definitions().names.open_triggers.insert(range);
    }

    pub fn end_range(&self, run: &Run, range: u64) {
        if !self.plan.ranges.is_empty() && run.definitions().names.open_triggers.remove(&range) {
            self.close_range();
        }
    }
}

/// Without this event a report would take the pause for idle time.
fn record_pause() {
    static NAME: AtomicU32 = AtomicU32::new(0);
    if NAME.load(Relaxed) == 0 {
        let kind = (TABLE.kind)(Slice::new(b"prof"), Slice::new(b"pause"), Slice::new(&[]));
        NAME.store((TABLE.name)(kind, Slice::new(b"recording paused")), Relaxed);
        (TABLE.note)(Slice::new(b"window"), Slice::new(b"the program paused recording"));
    }
    (TABLE.mark)(NAME.load(Relaxed), Slice::new(&[]));
}

/// Gives the number of the thing just counted.
fn count(own: &AtomicU64, most_in_any_process: &AtomicU64) -> u64 {
    let number = own.fetch_add(1, Relaxed);
    if most_in_any_process.load(Relaxed) <= number {
        most_in_any_process.fetch_max(number + 1, Relaxed);
    }
    number
}

#[cfg(test)]
mod tests {
    use super::Sampler;

    fn list_timed(sampler: &Sampler, shape: u64, launch_count: u64) -> Vec<u64> {
        (0..launch_count).filter(|_| sampler.sample_launch(1, &[shape])).collect()
    }

    #[test]
    fn each_shape_has_first_five_launches_and_one_in_period_timed() {
        for period in [2, 3, 5, 6, 16, 100] {
            let sampler = Sampler::new(period);
            for (shape, group_count) in [(0, 8), (1, 9), (2, 100)] {
                let timed = list_timed(&sampler, shape, group_count * u64::from(period));
                assert_eq!((&timed[..5], timed.len() as u64), (&[0, 1, 2, 3, 4][..], group_count));
            }
        }
    }

    #[test]
    fn timed_launches_cover_every_phase_of_period() {
        let timed = list_timed(&Sampler::new(16), 0, 160_000);
        for phase in 0..16 {
            let count = timed.iter().filter(|&launch| launch % 16 == phase).count();
            assert!((525..725).contains(&count), "phase {phase}: {count}");
        }
    }

    #[test]
    fn shapes_beyond_table_capacity_are_still_timed() {
        let sampler = Sampler::new(16);
        assert!((0..40_000).all(|shape| list_timed(&sampler, shape, 5).len() == 5));
    }
}
