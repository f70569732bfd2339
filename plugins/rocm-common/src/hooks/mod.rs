//! The functions that this crate puts in ROCr's table.

use std::sync::atomic::Ordering::Relaxed;

use crate::causes;
use crate::rocr::{ApiTable, ERROR, OUT_OF_RESOURCES, SUCCESS, call, slot};
use crate::session::Session;
use crate::settings::KERNELS;

/// `hook!(table, function: "a", "b")` puts `function::<SLOT>` in each slot that this release has.
macro_rules! hook {
    ($table:expr, $function:ident: $($name:literal),+) => {$({
        const SLOT: usize = $crate::rocr::slot($name);
        $crate::hooks::replace($table, SLOT, $function::<SLOT> as *const ());
    })+};
}

mod copies;
mod descriptor_queues;
mod interceptor;
mod internal_queues;
mod queues;
mod signals;
mod write_index;

fn replace(table: &ApiTable, slot: usize, hook: *const ()) {
    if let Some(entry) = table.entry(slot) {
        entry.store(hook as u64, Relaxed);
    }
}

pub fn install(session: &'static Session, table: &ApiTable) {
    hook!(table, init_again: "hsa_init");
    hook!(table, shut_down: "hsa_shut_down");
    if !KERNELS.is_on(session.kinds.backend) {
        return;
    }
    hook!(table, destroy_executable: "hsa_executable_destroy");
    hook!(table, freeze_executable: "hsa_executable_freeze");
    queues::install(session, table);
    descriptor_queues::install(table);
    internal_queues::install(table);
    write_index::install(table);
    signals::install(table);
    copies::install(table);
    let handler = on_system_event as *const () as u64;
    call(const { slot("hsa_amd_register_system_event_handler") }, [handler, 0]);
}

extern "C-unwind" fn init_again<const SLOT: usize>() -> u32 {
    let status = call(SLOT, []) as u32;
    if let Some(session) = Session::current().filter(|_| status == SUCCESS) {
        session.init_count.fetch_add(1, Relaxed);
        session.guard(|| session.layer.on_init(&session.gpus));
    }
    status
}

/// `OnUnload` is too late to finish: from 7.2, ROCr refuses every call by then.
extern "C-unwind" fn shut_down<const SLOT: usize>() -> u32 {
    if let Some(session) = Session::current()
        && session.init_count.fetch_sub(1, Relaxed) == 1
    {
        session.guard(|| session.prepare_shutdown());
    }
    call(SLOT, []) as u32
}

/// Loading the first code is when ROCr asks for a queue of its own.
extern "C-unwind" fn freeze_executable<const SLOT: usize>(executable: u64, options: u64) -> u32 {
    let status = call(SLOT, [executable, options]) as u32;
    if let Some(session) = Session::current().filter(|_| status == OUT_OF_RESOURCES) {
        session.guard(|| session.layer.owns_caller().then(|| causes::note_refused_queue(session)));
    }
    status
}

extern "C-unwind" fn destroy_executable<const SLOT: usize>(executable: u64) -> u64 {
    let forget = || Session::current().inspect(|session| session.kernels.forget());
    // Other threads may look kernels up, and load code, while this one unloads.
    forget();
    let status = call(SLOT, [executable]);
    forget();
    status
}

/// `hsa_amd_event_t`, as far as a memory fault needs.
#[repr(C)]
struct SystemEvent {
    kind: u32,
    agent: u64,
    address: u64,
}

/// ROCr is about to abort. What ended before the fault must not be mistaken for its cause.
extern "C" fn on_system_event(event: &SystemEvent, _data: u64) -> u32 {
    const MEMORY_FAULT: u32 = 0;
    Session::collect();
    if let Some(session) = Session::current().filter(|_| event.kind == MEMORY_FAULT) {
        session.guard(|| {
            let gpu = session.gpu(event.agent)?;
            let has_work = session.queues.queues().any(|queue| queue.lane.in_flight() != 0);
            has_work.then(|| {
                session.note(&format!(
                    "GPU {} had a memory fault at address {:#x}; the cause is most likely its oldest \
                     unfinished kernel",
                    session.layer.device_number(gpu),
                    event.address
                ));
            })
        });
    }
    // Any error leaves the event to ROCr.
    ERROR
}
