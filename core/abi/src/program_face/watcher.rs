//! A polling thread that collects the device work that the program never waits for.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::sys::{self, SignalMask};
use crate::{IgnoreRaces, Recorder, lock, lock_patiently, on_fork, spawn_unsignalled};

/// Work that is polled this often, once it is this old, is recorded within 100 ms of its end.
pub const WATCH_INTERVAL: Duration = Duration::from_millis(30);

const THREAD_EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// The head of the list of this library's watchers, including those of the process that forked this one.
static NEWEST_WATCHER: AtomicPtr<Watcher> = AtomicPtr::new(std::ptr::null_mut());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Interval,
    /// The program's exit handlers are running. It recurs after each one that calls [`Watcher::resume`].
    Exit,
}

pub struct Watcher {
    recorder: Recorder,
    backend: &'static str,
    collect: fn(Recorder, Occasion),
    pid: u32,
    previous: AtomicPtr<Watcher>,
    /// Whether `phase` is [`Phase::Polling`], for the launch path.
    is_polling: AtomicBool,
    phase: Mutex<Phase>,
    /// Held while the thread collects, so that neither exit nor `fork` happens in a driver call of ours.
    collecting: Mutex<()>,
}

enum Phase {
    /// Without a thread if none could start.
    Polling(Option<PollingThread>),
    Suspended,
    /// Our exit handler has run on this thread.
    Exiting {
        thread_id: u32,
    },
    Stopped,
}

struct PollingThread {
    /// Dropping it ends the thread.
    cancel: Sender<()>,
    /// 0 until the thread runs.
    id: Arc<AtomicU32>,
}

impl Watcher {
    /// Start it once the driver is up, so that our exit handler runs before the driver's own.
    /// A forked child has no watcher until it starts its own.
    pub fn start(
        recorder: Recorder,
        backend: &'static str,
        collect: fn(Recorder, Occasion),
    ) -> &'static Self {
        let watcher = Self::new_suspended(recorder, backend, collect);
        watcher.resume();
        watcher
    }

    /// Like [`Self::start`], but there is no thread or exit handler until [`Self::resume`].
    pub fn new_suspended(
        recorder: Recorder,
        backend: &'static str,
        collect: fn(Recorder, Occasion),
    ) -> &'static Self {
        let _ignore_races = IgnoreRaces::begin();
        let watcher: &Self = Box::leak(Box::new(Self {
            recorder,
            backend,
            collect,
            pid: std::process::id(),
            previous: AtomicPtr::default(),
            is_polling: AtomicBool::new(false),
            phase: Mutex::new(Phase::Suspended),
            collecting: Mutex::new(()),
        }));
        let previous = NEWEST_WATCHER.update(Release, Acquire, |previous| {
            watcher.previous.store(previous, Release);
            std::ptr::from_ref(watcher).cast_mut()
        });
        if previous.is_null() {
            on_fork(pause_collection, continue_collection, continue_collection);
        }
        watcher
    }

    pub fn is_in_this_process(&self) -> bool {
        self.pid == std::process::id()
    }

    #[inline]
    pub fn is_polling(&self) -> bool {
        self.is_polling.load(Relaxed)
    }

    /// Call it after each submit; while the watcher polls, it is one atomic load. It restarts polling after
    /// [`Self::suspend`], and for the rest of an exit handler of the program that submits work.
    #[inline]
    pub fn resume(&'static self) {
        if !self.is_polling() {
            self.start_polling();
        }
    }

    /// Ends the thread and waits for that. Call it when the program has torn the runtime down: it may
    /// then rely on being single-threaded, as `unshare(CLONE_NEWUSER)` does.
    pub fn suspend(&self) {
        self.change_phase(|phase| matches!(phase, Phase::Polling(_)).then_some(Phase::Suspended));
    }

    /// Collects one last time, and never polls again. Call it before the driver is unloaded.
    pub fn stop(&self) {
        let mut has_collected = false;
        let has_changed = self.change_phase(|phase| {
            has_collected = matches!(phase, Phase::Exiting { .. } | Phase::Stopped);
            Some(Phase::Stopped)
        });
        if has_changed && !has_collected {
            self.collect_guarded(Occasion::Exit);
        }
    }

    fn collect_guarded(&self, occasion: Occasion) {
        self.recorder.guard(self.backend, || (self.collect)(self.recorder, occasion));
    }

    #[cold]
    fn start_polling(&'static self) {
        if !self.is_in_this_process() {
            return;
        }
        let _ignore_races = IgnoreRaces::begin();
        let mut phase = lock(&self.phase);
        let may_poll = match *phase {
            Phase::Suspended => true,
            // While that thread submits work, it is not running the driver's exit handlers.
            Phase::Exiting { thread_id } => thread_id == sys::get_thread_id(),
            Phase::Polling(_) | Phase::Stopped => false,
        };
        // Each time, to run before the handlers that the driver has registered since.
        if may_poll && sys::register_exit_handler(collect_at_exit) {
            *phase = Phase::Polling(self.spawn_thread());
            self.is_polling.store(true, Relaxed);
        }
    }

    fn spawn_thread(&'static self) -> Option<PollingThread> {
        let (cancel, cancellation) = mpsc::channel();
        let thread = PollingThread { cancel, id: Arc::default() };
        let (id, program_mask) = (thread.id.clone(), SignalMask::of_current_thread());
        let result = spawn_unsignalled(format!("prof-{}", self.backend), move || {
            let _ignore_races = IgnoreRaces::begin();
            id.store(sys::get_thread_id(), Relaxed);
            drop(id);
            self.recorder.count_polling_threads(1);
            let has_program_ended = self.poll_until_cancelled(cancellation);
            self.recorder.count_polling_threads(-1);
            if has_program_ended {
                // The last thread to end runs the exit handlers, which signals must be able to interrupt.
                program_mask.apply();
            }
        });
        if let Err(error) = &result {
            let note = format!(
                "work that the program never waits for may show as unfinished: no thread could start ({error})"
            );
            self.recorder.note(self.backend, &note);
        }
        result.is_ok().then_some(thread)
    }

    /// Returns true if it ended because all of the program's threads have.
    fn poll_until_cancelled(&self, cancellation: Receiver<()>) -> bool {
        while cancellation.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let collecting = lock(&self.collecting);
            if cancellation.try_recv() == Err(TryRecvError::Disconnected) {
                break;
            }
            self.collect_guarded(Occasion::Interval);
            drop(collecting);
            if self.are_only_polling_threads_left() {
                self.suspend();
                return true;
            }
        }
        false
    }

    /// After `pthread_exit` in `main`, the process lasts until its last thread ends.
    fn are_only_polling_threads_left(&self) -> bool {
        let count_before = self.recorder.count_polling_threads(0);
        sys::count_secondary_threads() == Some(count_before as u64)
            && self.recorder.count_polling_threads(0) == count_before
            && sys::has_main_thread_exited()
    }

    /// Moves to the phase that `get_next` returns, if any, and ends the thread. Returns whether it moved.
    fn change_phase(&self, get_next: impl FnOnce(&Phase) -> Option<Phase>) -> bool {
        if !self.is_in_this_process() {
            return false;
        }
        let _ignore_races = IgnoreRaces::begin();
        // A signal handler may call `exit` on a thread that holds the lock.
        let Some(mut phase) = lock_patiently(&self.phase) else { return false };
        let Some(next) = get_next(&phase) else { return false };
        let previous = std::mem::replace(&mut *phase, next);
        self.is_polling.store(false, Relaxed);
        drop(phase);
        if let Phase::Polling(Some(thread)) = previous {
            self.end_thread(thread);
        }
        true
    }

    fn end_thread(&self, PollingThread { cancel, id }: PollingThread) {
        drop(cancel);
        // A collection that holds the lock for long may be waiting for this thread.
        if id.load(Relaxed) == sys::get_thread_id() || lock_patiently(&self.collecting).is_none() {
            return;
        }
        let deadline = Instant::now() + THREAD_EXIT_TIMEOUT;
        let is_alive = |id| id == 0 || sys::is_thread_alive(id);
        while is_alive(id.load(Relaxed)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

fn iter_process_watchers() -> impl Iterator<Item = &'static Watcher> {
    // SAFETY: each link is null or points to a watcher, which is never freed.
    let load = |link: &AtomicPtr<Watcher>| unsafe { link.load(Acquire).as_ref() };
    std::iter::successors(load(&NEWEST_WATCHER), move |watcher| load(&watcher.previous))
        .filter(|watcher| watcher.is_in_this_process())
}

extern "C" fn collect_at_exit() {
    let thread_id = sys::get_thread_id();
    for watcher in iter_process_watchers() {
        let has_changed = watcher.change_phase(|phase| {
            matches!(phase, Phase::Polling(_) | Phase::Suspended)
                .then_some(Phase::Exiting { thread_id })
        });
        if has_changed {
            watcher.collect_guarded(Occasion::Exit);
        }
    }
}

thread_local! {
    // No destructor: exit handlers may fork after it would have run.
    static HELD_OVER_FORK: ManuallyDrop<Cell<Vec<MutexGuard<'static, ()>>>> =
        const { ManuallyDrop::new(Cell::new(Vec::new())) };
}

/// A child must not inherit a lock of the driver's from the middle of a collection.
extern "C" fn pause_collection() {
    let guards = iter_process_watchers().filter_map(|watcher| lock_patiently(&watcher.collecting));
    HELD_OVER_FORK.with(|held| held.set(guards.collect()));
}

extern "C" fn continue_collection() {
    HELD_OVER_FORK.with(|held| held.take());
}
