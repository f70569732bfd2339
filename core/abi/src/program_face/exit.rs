//! The bounded wait for device work that is in flight when the program exits.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::sys::get_thread_id;

/// The wait ends when no work has completed for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(10);

/// Calls `collect_and_count`, which records completed work and returns how much is still pending, until it
/// returns 0, has returned the same number for 2 s, or 10 s have passed.
pub fn wait_for_pending_work(mut collect_and_count: impl FnMut() -> usize) {
    let start = Instant::now();
    let mut last_progress = start;
    let mut pending_count = collect_and_count();
    while pending_count != 0
        && last_progress.elapsed() < STALL_TIMEOUT
        && start.elapsed() < TOTAL_TIMEOUT
    {
        std::thread::sleep(Duration::from_micros(200));
        let previous_count = std::mem::replace(&mut pending_count, collect_and_count());
        if pending_count != previous_count {
            last_progress = Instant::now();
        }
    }
}

/// Makes `handler` run when the main thread calls `exit` or returns from `main`, before every `atexit`
/// handler and static destructor, while drivers that register those lazily are still intact.
///
/// It has no effect on other threads, so call it from several hooks. A library has one such handler.
pub fn run_before_exit_handlers(handler: fn()) {
    /// `exit` runs its thread's thread-local destructors first.
    struct RunOnDrop(Cell<Option<fn()>>);

    impl Drop for RunOnDrop {
        fn drop(&mut self) {
            if let Some(handler) = self.0.get() {
                handler();
            }
        }
    }

    thread_local! {
        static HANDLER: RunOnDrop = const { RunOnDrop(Cell::new(None)) };
    }
    if get_thread_id() == std::process::id() {
        let _ = HANDLER.try_with(|slot| slot.0.set(Some(handler)));
    }
}
