//! Gets an event for every command, and hands it to the collector.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use prof_abi::{Call, Gate, NameId, lock};

use super::commands::Command;
use super::wants_device_times;
use crate::api::*;
use crate::backlog::{Details, Pending};
use crate::queue::{Local, Queue};
use crate::state::state;
use crate::{BACKEND, completion, driver};

thread_local! {
    /// The event of this thread's last blocking command. It may have been released.
    static BLOCKING_EVENT: Cell<Handle> = const { Cell::new(0) };
}

/// How a command will be recorded.
pub struct Plan {
    pub queue: Local,
    name: NameId,
    pub gate: Gate,
}

/// A command that the driver has accepted.
pub struct Enqueued<'a> {
    /// 0 if there is none.
    pub event: Handle,
    /// The program asked for no event, so the only reference is ours.
    pub is_own_event: bool,
    pub host_ns: u64,
    pub wait_list: &'a [Handle],
    pub start_marker: Option<Handle>,
}

impl Plan {
    /// Only kernels have a `shape`.
    #[inline(always)]
    pub fn new(queue: Local, name: NameId, shape: Option<&[u64; 6]>) -> Self {
        if shape.is_some() && queue.leaves_kernels {
            return Self { queue, name, gate: Gate::Skip };
        }
        let gate = match shape {
            Some(shape) => queue.api.recorder.gate_kernel(name, shape),
            None => queue.api.recorder.gate(name, false),
        };
        let gate = match gate {
            Gate::Time if !(queue.has_profiling && wants_device_times()) => Gate::Count,
            gate => gate,
        };
        Self { queue, name, gate }
    }

    #[inline(always)]
    pub fn submit(&self, call: &Call, values: &[u64], command: Enqueued) {
        let (queue, api) = (&self.queue, self.queue.api);
        let Enqueued { event, is_own_event, host_ns, wait_list, start_marker } = command;
        if !wait_list.is_empty() {
            queue.has_dependencies.store(true, Relaxed);
        }
        if self.gate == Gate::Skip {
            return note_untracked_command();
        }
        let work = api.recorder.submit(self.name, queue.id, call.correlation(), values);
        if self.gate == Gate::Time
            && event != 0
            && (is_own_event || api.forward(clRetainEvent { event }) == SUCCESS)
        {
            let barrier = queue.last_barrier.load(Relaxed);
            let is_plain = wait_list.is_empty() && barrier == 0 && start_marker.is_none();
            let details =
                if is_plain { None } else { get_details(wait_list, barrier, start_marker) };
            return completion::add(queue, Pending { event, work, host_ns, details });
        }
        note_untracked_command();
        api.recorder.complete_untimed(work, 0);
        if wants_device_times() && !queue.has_profiling {
            let reason = "profiling could not be turned on for their queue, so these commands are counted but not timed";
            api.recorder.lost(BACKEND, reason, 1);
        }
    }
}

#[inline]
pub fn note_untracked_command() {
    let flag = &state().collector.has_untracked_commands;
    // Read first, so that threads share the cache line.
    if !flag.load(Relaxed) {
        flag.store(true, Relaxed);
    }
}

fn get_details(
    wait_list: &[Handle],
    barrier: Handle,
    start_marker: Option<Handle>,
) -> Option<Box<Details>> {
    let mut dependencies = Vec::new();
    if state().collector.has_out_of_order_queue.load(Relaxed) {
        dependencies.extend(wait_list.iter().copied().chain((barrier != 0).then_some(barrier)));
    }
    (!dependencies.is_empty() || start_marker.is_some())
        .then(|| Box::new(Details { dependencies, start_marker }))
}

#[inline]
pub fn enqueue<C: Command>(mut command: C, api: &'static Api, call: &Call) -> C::Result {
    let shape = command.read_shape();
    // There is none if the queue or the kernel is not valid, in which case the call will fail.
    let make_plan = || {
        let shape = C::IS_KERNEL.then_some(&shape);
        Some(Plan::new(Queue::of(api, command.queue())?, command.label(api)?, shape))
    };
    let Some(plan) = api.guard(make_plan).flatten() else { return api.forward(command) };
    let mut own_event = 0;
    let is_own_event =
        plan.gate == Gate::Time && command.event_out_mut().is_null() && !C::FAILS_WITHOUT_EVENT;
    if is_own_event {
        *command.event_out_mut() = &raw mut own_event;
    }
    let host_ns = if plan.gate == Gate::Time { api.recorder.now_ns() } else { 0 };
    let result = api.forward(command);
    if command.status(result) != SUCCESS {
        return result;
    }

    api.guard(|| {
        let queue = &plan.queue;
        let event = driver::accepted(*command.event_out_mut(), 1).first().copied().unwrap_or(0);
        // Some drivers build one command on another through their own, patched, table.
        let is_last = |pending: &Pending| pending.event == event;
        if C::MAY_NEST && lock(&queue.incoming).commands.back().is_some_and(is_last) {
            if is_own_event {
                api.forward(clReleaseEvent { event });
            }
            return;
        }
        let values = command.values(api, result.address());
        let wait_list = command.wait_list();
        let enqueued = Enqueued { event, is_own_event, host_ns, wait_list, start_marker: None };
        plan.submit(call, if C::IS_KERNEL { &shape } else { values.as_ref() }, enqueued);
        if C::IS_BARRIER && queue.is_out_of_order.load(Relaxed) {
            queue.last_barrier.store(event, Relaxed);
        }
        if command.is_blocking() {
            BLOCKING_EVENT.set(event);
        }
    });
    result
}

#[inline]
pub fn after_enqueue<C: Command>(command: C, api: &'static Api) {
    if command.is_blocking()
        && let Some(queue) = Queue::of(api, command.queue())
    {
        completion::collect_with_dependencies(&queue, &[BLOCKING_EVENT.take()]);
    }
}
