//! Waits for the commands that are in flight when the program exits.
//!
//! Without us the process would end before they do. So there is no wait if finishing them could run the
//! program's code or touch memory that it has freed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use prof_abi::{Recorder, run_before_exit_handlers, wait_for_pending_work};

use crate::api::{Api, Handle};
use crate::backlog::Pending;
use crate::completion::{collect_all_older_than, lock_backlog};
use crate::queue::Queue;
use crate::state::{self, State};
use crate::{BACKEND, driver};

/// Commands that stay queued for this long were never flushed, or wait for a user event.
const QUEUED_TIMEOUT: Duration = Duration::from_millis(250);

/// The callbacks that may still run, and the memory objects that have used the program's memory.
static HOST_DEPENDENCY_COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn add_host_dependency() {
    HOST_DEPENDENCY_COUNT.fetch_add(1, Relaxed);
}

pub fn remove_host_dependency() {
    HOST_DEPENDENCY_COUNT.fetch_sub(1, Relaxed);
}

/// The wait must come before the exit handlers that drivers register lazily: PoCL's threads still use LLVM.
pub fn register_wait() {
    run_before_exit_handlers(|| {
        if let (Some(recorder), Some(state)) = (Recorder::open(), state::existing()) {
            recorder.guard(BACKEND, || wait_for_commands(recorder, state));
        }
    });
}

fn wait_for_commands(recorder: Recorder, state: &State) {
    // Later commands are those of threads that are still running, and might never stop coming.
    let exit_ns = recorder.now_ns();
    collect_all_older_than(exit_ns);
    let queues = state.collector.list_busy_queues();
    if HOST_DEPENDENCY_COUNT.load(Relaxed) != 0
        || queues.iter().any(|queue| uses_host_memory(queue))
    {
        return;
    }
    let mut last_activity = Instant::now();
    wait_for_pending_work(|| {
        collect_all_older_than(exit_ns);
        let mut pending_count = 0;
        for queue in &queues {
            let Some(backlog) = lock_backlog(queue) else { continue };
            let mut older = backlog.iter().take_while(|pending| pending.host_ns < exit_ns);
            let Some(first) = older.next() else { continue };
            pending_count += 1 + older.count();
            let candidates = [first].into_iter().chain(backlog.iter().next_back());
            if candidates.into_iter().any(|pending| is_on_device(queue.api, pending)) {
                last_activity = Instant::now();
            }
        }
        if last_activity.elapsed() < QUEUED_TIMEOUT { pending_count } else { 0 }
    });
}

fn is_on_device(api: &Api, pending: &Pending) -> bool {
    api.event_status(pending.event).is_some_and(|status| status < driver::QUEUED)
}

fn uses_host_memory(queue: &Queue) -> bool {
    lock_backlog(queue).is_none_or(|backlog| {
        !backlog.iter().all(|pending| is_device_only(queue.api, pending.event))
    })
}

fn is_device_only(api: &Api, event: Handle) -> bool {
    const DEVICE_ONLY_TYPES: [u32; 14] = [
        0x11f0, // CL_COMMAND_NDRANGE_KERNEL
        0x11f1, // CL_COMMAND_TASK
        0x11f5, // CL_COMMAND_COPY_BUFFER
        0x11f8, // CL_COMMAND_COPY_IMAGE
        0x11f9, // CL_COMMAND_COPY_IMAGE_TO_BUFFER
        0x11fa, // CL_COMMAND_COPY_BUFFER_TO_IMAGE
        0x11fd, // CL_COMMAND_UNMAP_MEM_OBJECT
        0x11fe, // CL_COMMAND_MARKER
        0x1203, // CL_COMMAND_COPY_BUFFER_RECT
        0x1205, // CL_COMMAND_BARRIER
        0x1206, // CL_COMMAND_MIGRATE_MEM_OBJECTS
        0x1207, // CL_COMMAND_FILL_BUFFER
        0x1208, // CL_COMMAND_FILL_IMAGE
        0x12a8, // CL_COMMAND_COMMAND_BUFFER_KHR
    ];
    api.event_command_type(event).is_some_and(|found| DEVICE_ONLY_TYPES.contains(&found))
}
