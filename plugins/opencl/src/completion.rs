//! Finds the commands that have ended.
//!
//! It runs whenever the program learns that something ended, before the program can act on that, and
//! from a thread for what the program never asks about. It sets no event callbacks, and queries no event on
//! the launch path while the thread polls: on NVIDIA either costs more than everything else together.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use prof_abi::{Occasion, Recorder, WATCH_INTERVAL, Watcher, lock, lock_patiently};

use crate::api::{Api, Handle, clReleaseEvent};
use crate::backlog::{Backlog, Pending};
use crate::queue::Queue;
use crate::state::{self, state};
use crate::{BACKEND, exit, timing};

/// How many commands or queues a call of the program checks when nothing says which have ended.
const SCAN_LIMIT: usize = 32;
/// How many commands of an out-of-order queue the polling thread checks before it unlocks the queue.
const POLL_BATCH_SIZE: usize = 256;

#[derive(Default)]
pub struct Collector {
    /// The queues that may have commands pending, by number.
    busy_queues: Mutex<BTreeMap<u32, Arc<Queue>>>,
    watcher: OnceLock<&'static Watcher>,
    queue_count: AtomicU32,
    /// Only then are wait lists kept.
    pub has_out_of_order_queue: AtomicBool,
    /// A command without an event of ours breaks the chain of wait lists.
    pub has_untracked_commands: AtomicBool,
}

impl Collector {
    pub fn next_queue_number(&self) -> u32 {
        self.queue_count.fetch_add(1, Relaxed)
    }

    pub fn get_watcher(&self, recorder: Recorder) -> &'static Watcher {
        self.watcher.get_or_init(|| Watcher::new_suspended(recorder, BACKEND, poll))
    }

    pub fn list_busy_queues(&self) -> Vec<Arc<Queue>> {
        lock(&self.busy_queues).values().cloned().collect()
    }

    fn get_only_busy_queue(&self) -> Option<Arc<Queue>> {
        let queues = lock(&self.busy_queues);
        if queues.len() == 1 { queues.values().next().cloned() } else { None }
    }
}

#[inline(always)]
pub fn add(queue: &Arc<Queue>, pending: Pending) {
    let mut incoming = lock(&queue.incoming);
    incoming.commands.push_back(pending);
    if !std::mem::replace(&mut incoming.is_listed, true) {
        list_as_busy(queue);
    }
    drop(incoming);
    if !queue.watcher.is_polling() {
        start_polling(queue);
    }
}

#[cold]
fn list_as_busy(queue: &Arc<Queue>) {
    lock(&state().collector.busy_queues).insert(queue.number, queue.clone());
}

/// A driver that runs commands inside the enqueue call has no threads, and then neither have we.
#[cold]
fn start_polling(queue: &Arc<Queue>) {
    collect_with_dependencies(queue, &[]);
    if !unlist_if_idle(queue) {
        exit::register_wait();
        queue.watcher.resume();
    }
}

/// The program has released its last context, after which some drivers end their threads.
pub fn suspend_polling_if_idle() {
    let collector = &state().collector;
    let Some(&watcher) = collector.watcher.get() else { return };
    if collector.list_busy_queues().iter().all(unlist_if_idle) {
        watcher.suspend();
        // Another thread may have enqueued a command while the watcher still polled.
        if !lock(&collector.busy_queues).is_empty() {
            watcher.resume();
        }
    }
}

/// The loader is about to unload its drivers.
pub fn stop_polling() {
    if let Some(watcher) = state::existing().and_then(|state| state.collector.watcher.get()) {
        watcher.stop();
    }
}

/// The program has learnt that `events` of `queue` have ended; if there are none, that all its commands have.
pub fn collect_with_dependencies(queue: &Queue, events: &[Handle]) {
    let mut pass = Pass::default();
    let last_event = if let &[only] = events { Some(only) } else { None };
    let Some(removed_count) = pass.collect(queue, events, last_event) else { return };
    if queue.has_dependencies.load(Relaxed)
        && (queue.resolved_count.load(Acquire) != removed_count
            || state().collector.has_untracked_commands.load(Relaxed))
    {
        pass.collect_dependencies();
        queue.resolved_count.store(removed_count, Release);
    }
}

/// The program has learnt that `events` have ended.
pub fn collect_events(api: &Api, events: &[Handle]) {
    if let Some(queue) = state().collector.get_only_busy_queue() {
        let last_event = if let &[only] = events { Some(only) } else { None };
        Pass::default().collect(&queue, events, last_event);
        return;
    }
    let mut by_queue: BTreeMap<Handle, Vec<Handle>> = BTreeMap::new();
    for &event in events {
        by_queue.entry(api.event_queue(event).unwrap_or(0)).or_default().push(event);
    }
    for (handle, events) in by_queue {
        if let Some(queue) = Queue::known(handle) {
            collect_with_dependencies(&queue, &events);
        }
    }
}

/// Releases the events of commands that have ended, so that reference counts are what they would be without
/// us. It need not find them all: those that the program knows to have ended are already collected.
pub fn release_completed_events() {
    let queues: Vec<_> =
        lock(&state().collector.busy_queues).values().take(SCAN_LIMIT).cloned().collect();
    for queue in queues {
        collect_with_dependencies(&queue, &[]);
    }
}

/// Whether we hold a reference to `event` even after releasing what has ended.
pub fn holds_event(api: &Api, event: Handle) -> bool {
    let Some(queue) = api.event_queue(event).and_then(Queue::known) else { return false };
    collect_with_dependencies(&queue, &[event]);
    lock_backlog(&queue).is_some_and(|mut backlog| backlog.contains(event))
}

/// All of the queue's pending commands. `None` if another thread keeps the lock, and will record them.
#[inline(always)]
pub fn lock_backlog(queue: &Queue) -> Option<MutexGuard<'_, Backlog>> {
    let mut backlog = queue.backlog.try_lock().ok().or_else(|| {
        queue.is_contended.store(true, Relaxed);
        lock_patiently(&queue.backlog)
    })?;
    backlog.append(&mut lock(&queue.incoming).commands);
    Some(backlog)
}

/// One collection, over one queue or several.
#[derive(Default)]
struct Pass {
    /// Events of ours on the current queue, to release once it is unlocked.
    finished_events: Vec<Handle>,
    /// The latest of them. A wait for one command then allocates nothing.
    last_finished_event: Option<Handle>,
    /// What the collected commands waited for, which has therefore ended too.
    dependencies: Vec<Handle>,
}

impl Pass {
    /// Collects from the front of `queue` up to `last_event` or the first unfinished command, then `events`
    /// and their dependencies on this queue. Returns the backlog's `removed_count`.
    fn collect(
        &mut self,
        queue: &Queue,
        events: &[Handle],
        last_event: Option<Handle>,
    ) -> Option<u64> {
        let mut backlog = lock_backlog(queue)?;
        let first_dependency = self.dependencies.len();
        self.collect_front(queue, &mut backlog, |_| true, last_event);
        if queue.is_out_of_order.load(Relaxed) && !backlog.is_empty() {
            let mut candidates = events.to_vec();
            if state().collector.has_untracked_commands.load(Relaxed) {
                let events = || backlog.iter().map(|pending| pending.event);
                candidates.extend(events().take(SCAN_LIMIT).chain(events().rev().take(SCAN_LIMIT)));
            }
            self.collect_candidates(queue, &mut backlog, &candidates, first_dependency);
        }
        let removed_count = backlog.removed_count();
        self.unlock_and_release(queue, backlog);
        Some(removed_count)
    }

    #[inline(always)]
    fn collect_front(
        &mut self,
        queue: &Queue,
        backlog: &mut Backlog,
        is_selected: impl Fn(&Pending) -> bool,
        last_event: Option<Handle>,
    ) {
        while let Some(pending) = backlog
            .pop_front_if(|pending| is_selected(pending) && timing::record_end(queue, pending))
        {
            if Some(self.retire(pending)) == last_event {
                break;
            }
        }
    }

    /// Collects `candidates`, and then the dependencies from `next_dependency` on, as their list grows.
    fn collect_candidates(
        &mut self,
        queue: &Queue,
        backlog: &mut Backlog,
        candidates: &[Handle],
        mut next_dependency: usize,
    ) {
        let mut collect_event = |pass: &mut Self, event| {
            if let Some(pending) =
                backlog.remove_if(event, |pending| timing::record_end(queue, pending))
            {
                pass.retire(pending);
            }
        };
        for &event in candidates {
            collect_event(self, event);
        }
        while let Some(&event) = self.dependencies.get(next_dependency) {
            collect_event(self, event);
            next_dependency += 1;
        }
    }

    /// Collects on every queue what the commands so far waited for.
    fn collect_dependencies(&mut self) {
        let queues = state().collector.list_busy_queues();
        loop {
            let events = std::mem::take(&mut self.dependencies);
            for queue in &queues {
                self.collect(queue, &events, None);
            }
            if self.dependencies.is_empty() {
                return;
            }
        }
    }

    /// Collects every finished command of `queue` that was enqueued before `host_ns`.
    fn collect_older_than(&mut self, queue: &Queue, host_ns: u64) {
        let is_old = |pending: &Pending| pending.host_ns < host_ns;
        let mut next_sequence_number = 0;
        while let Some(mut backlog) = lock_backlog(queue) {
            self.collect_front(queue, &mut backlog, is_old, None);
            let mut batch = Vec::new();
            if queue.is_out_of_order.load(Relaxed) && backlog.iter().next().is_some_and(is_old) {
                let old = backlog.iter_from(next_sequence_number).take_while(|old| is_old(old.1));
                for (sequence_number, pending) in old.take(POLL_BATCH_SIZE) {
                    batch.push(pending.event);
                    next_sequence_number = sequence_number + 1;
                }
                self.collect_candidates(queue, &mut backlog, &batch, self.dependencies.len());
            }
            self.unlock_and_release(queue, backlog);
            if batch.len() < POLL_BATCH_SIZE {
                return;
            }
            // The lock is not fair.
            if queue.is_contended.swap(false, Relaxed) {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
    }

    /// Returns the command's event.
    #[inline(always)]
    fn retire(&mut self, pending: Pending) -> Handle {
        if let Some(event) = self.last_finished_event.replace(pending.event) {
            self.finished_events.push(event);
        }
        if let Some(details) = pending.details {
            self.finished_events.extend(details.start_marker);
            self.dependencies.extend(details.dependencies);
        }
        pending.event
    }

    /// A release can run the program's destructor callbacks, which may come back here.
    #[inline(always)]
    fn unlock_and_release(&mut self, queue: &Queue, backlog: MutexGuard<Backlog>) {
        drop(backlog);
        for &event in self.finished_events.iter().chain(&self.last_finished_event.take()) {
            queue.api.forward(clReleaseEvent { event });
        }
        self.finished_events.clear();
    }
}

fn unlist_if_idle(queue: &Arc<Queue>) -> bool {
    let Some(backlog) = lock_backlog(queue) else { return false };
    let mut incoming = lock(&queue.incoming);
    let is_idle = backlog.is_empty() && incoming.commands.is_empty();
    if is_idle && std::mem::take(&mut incoming.is_listed) {
        lock(&state().collector.busy_queues).remove(&queue.number);
    }
    is_idle
}

/// Collects every finished command that was enqueued before `host_ns`.
pub fn collect_all_older_than(host_ns: u64) {
    let mut pass = Pass::default();
    for queue in state().collector.list_busy_queues() {
        pass.collect_older_than(&queue, host_ns);
        unlist_if_idle(&queue);
    }
    if !pass.dependencies.is_empty() {
        pass.collect_dependencies();
    }
}

fn poll(recorder: Recorder, occasion: Occasion) {
    collect_all_older_than(match occasion {
        Occasion::Interval => recorder.now_ns().saturating_sub(WATCH_INTERVAL.as_nanos() as u64),
        Occasion::Exit => recorder.now_ns(),
    });
}
