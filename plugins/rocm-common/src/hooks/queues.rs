//! Creating and destroying queues, and choosing the route by which their packets are seen.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::interceptor;
use crate::os::{Module, keep_for_process};
use crate::queue::{Queue, Route, Tracing};
use crate::rocr::{
    self, ApiTable, OUT_OF_RESOURCES, RingBuffer, SUCCESS, call, is_present, queries, slot,
};
use crate::session::Session;
use crate::settings::INTERCEPT_QUEUES;
use crate::{Gpu, causes};

const CREATE: usize = slot("hsa_queue_create");
pub const CREATE_INTERCEPTED: usize = slot("hsa_amd_queue_intercept_create");
pub const COOPERATIVE_QUEUE: u32 = 2;

/// Whether intercept queues are wanted, and safe without pacing.
static MAY_INTERCEPT: AtomicBool = AtomicBool::new(false);
/// Whether a tool that was loaded before this one has hooked `hsa_queue_create` or the doorbell.
static HAS_TOOL_BELOW: AtomicBool = AtomicBool::new(false);
/// Whether any queue's doorbell has to be watched.
pub static HAS_HELD_BACK_QUEUE: AtomicBool = AtomicBool::new(false);

/// Releases are told apart by the functions that they have.
fn intercept_queues_may_overflow(has: impl Fn(usize) -> bool) -> bool {
    // Before 6.0, they go on taking packets when the real queue is full.
    let is_too_old = !has(const { slot("hsa_amd_vmem_map") });
    // Between these two, some copy the waiting packets to a buffer that holds only 256.
    let has_small_buffer = has(const { slot("hsa_amd_ais_file_write") })
        && !has(const { slot("hsa_amd_queue_create") });
    is_too_old || has_small_buffer
}

pub fn install(session: &Session, table: &ApiTable) {
    let is_wanted = INTERCEPT_QUEUES.is_on(session.kinds.backend);
    MAY_INTERCEPT.store(is_wanted && !intercept_queues_may_overflow(is_present), Relaxed);

    // A plugin claims its hook when only ROCr is below it, so that the next one can look through.
    let is_rocr = |slot| {
        Module::containing(rocr::next_address(slot)).is_some_and(|it| it.is_named("hsa-runtime"))
    };
    let is_unhooked = is_rocr(CREATE) && is_rocr(const { slot("hsa_signal_store_screlease") });
    let has_tool_below = !is_unhooked && !session.recorder.is_claimed(rocr::next_address(CREATE));
    HAS_TOOL_BELOW.store(has_tool_below, Relaxed);
    if !has_tool_below {
        session.recorder.claim(create::<CREATE> as *const () as u64);
    }

    hook!(table, create: "hsa_queue_create", "hsa_amd_queue_intercept_create");
    hook!(table, destroy: "hsa_queue_destroy", "hsa_amd_counted_queue_release");
    hook!(table, keep_profiling: "hsa_amd_profiling_set_profiler_enabled");
}

pub fn has_tool_below() -> bool {
    HAS_TOOL_BELOW.load(Relaxed)
}

/// Who chose whether a queue is an intercept queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Creator {
    /// This plugin replaced the program's queue with one.
    Profiler,
    /// A tool that was loaded later asked for one. Its callback runs before ours.
    ToolAbove,
    /// ROCr, or a tool that was loaded earlier, whose callback would run after ours.
    Below,
}

/// This plugin traces a queue of `gpu`.
#[derive(Clone, Copy)]
pub struct Owner {
    pub gpu: &'static Gpu,
    has_blits: bool,
}

extern "C-unwind" fn create<const SLOT: usize>(
    agent: u64,
    size: u64,
    kind: u64,
    on_error: u64,
    data: u64,
    scratch_bytes: u64,
    lds_bytes: u64,
    result: u64,
) -> u32 {
    let (on_error, data) = collect_before(on_error, data);
    let make = |slot| {
        call(slot, [agent, size, kind, on_error, data, scratch_bytes, lds_bytes, result]) as u32
    };
    let Some(session) = Session::current() else { return make(SLOT) };
    let owner = session.guard(|| get_owner(session, agent)).flatten();
    let needs_interception =
        owner.is_some_and(|it| MAY_INTERCEPT.load(Relaxed) || it.gpu.counting().is_some());
    // ROCr shares one cooperative queue among all who ask, so that one cannot be wrapped.
    let may_replace = SLOT == CREATE && kind as u32 != COOPERATIVE_QUEUE && !has_tool_below();

    // If ours cannot be made, the program gets the queue that it asked for.
    let (status, creator) =
        if needs_interception && may_replace && make(CREATE_INTERCEPTED) == SUCCESS {
            (SUCCESS, Creator::Profiler)
        } else if SLOT == CREATE {
            (make(SLOT), Creator::Below)
        } else {
            (make(SLOT), Creator::ToolAbove)
        };
    session.guard(|| match (status, owner) {
        // SAFETY: ROCr has just put the queue's address there.
        (SUCCESS, _) => _ = adopt(session, unsafe { rocr::read(result) }, owner, creator),
        (OUT_OF_RESOURCES, Some(_)) => causes::note_refused_queue(session),
        _ => {}
    });
    status
}

/// `None` unless the queue that this thread has for `agent` is this plugin's to trace.
pub fn get_owner(session: &'static Session, agent: u64) -> Option<Owner> {
    let (gpu, has_blits) = (session.gpu(agent)?, session.layer.owns_caller());
    (has_blits || session.layer.owns_callers_kernels()).then(|| {
        gpu.prepare_counting(session);
        Owner { gpu, has_blits }
    })
}

/// Runtimes abort in a queue's error callback. What ended before the error must not be taken for its cause.
pub fn collect_before(on_error: u64, data: u64) -> (u64, u64) {
    extern "C-unwind" fn hook(status: u64, queue: u64, &(on_error, data): &(u64, u64)) {
        Session::collect();
        // SAFETY: the program's callback, with the arguments that ROCr has for it.
        unsafe { rocr::call_address(on_error, [status, queue, data]) };
    }
    match on_error {
        0 => (0, data),
        _ => (
            hook as *const () as u64,
            std::ptr::from_ref(keep_for_process((on_error, data))) as u64,
        ),
    }
}

pub fn enable_profiling(address: u64) {
    call(const { slot("hsa_amd_profiling_set_profiler_enabled") }, [address, 1]);
}

pub fn adopt(
    session: &'static Session,
    address: u64,
    owner: Option<Owner>,
    creator: Creator,
) -> Option<&'static Queue> {
    let Some(Owner { gpu, has_blits }) = owner.filter(|_| session.queues.find(address).is_none())
    else {
        return session.queues.add(address, None);
    };
    // Another tool's intercept queue is used on every release: it is as likely to overflow without us.
    let is_intercepted = interceptor::register(address);
    let route = if !is_intercepted {
        Route::InPlace
    } else if gpu.counting().is_some() && !MAY_INTERCEPT.load(Relaxed) {
        Route::Paced
    } else {
        Route::Intercepted
    };
    let may_move_signals = creator == Creator::Below && (is_intercepted || has_tool_below());
    HAS_HELD_BACK_QUEUE.fetch_or(route != Route::Intercepted, Relaxed);
    enable_profiling(address);
    session.watcher.resume();
    let queue =
        session.queues.add(address, Some(Tracing { gpu, route, has_blits, may_move_signals }));
    if queue.is_none() {
        session
            .lose("the kernels of a queue are missing, because the program has too many queues", 1);
    }
    queue
}

/// Newer releases have other ways to make a queue. Such a one is taken up when it is first written to.
#[cold]
pub fn discover(session: &'static Session, address: u64) -> Option<&'static Queue> {
    let takes_kernels = (address != 0).then_some(address).map(RingBuffer::at)?.takes_kernels();
    let owner = takes_kernels.then(|| get_owner(session, queries::queue_agent(address)?)).flatten();
    adopt(session, address, owner, Creator::Below)
}

extern "C-unwind" fn destroy<const SLOT: usize>(address: u64) -> u64 {
    let Some(session) = Session::current() else { return call(SLOT, [address]) };
    if session.queues.remove_if_shared(address) {
        return call(SLOT, [address]);
    }
    if let Some(Some(queue)) = session.queues.find(address) {
        session.guard(|| {
            queue.publish(session);
            queue.stop_publishing();
            // ROCr keeps a counted queue running, so what it has in flight is kept.
            match SLOT == const { slot("hsa_queue_destroy") } {
                true => queue.lane.close(session),
                false => queue.lane.collect(session),
            }
        });
    }
    session.queues.remove(address);
    call(SLOT, [address])
}

extern "C-unwind" fn keep_profiling<const SLOT: usize>(address: u64, enable: u64) -> u64 {
    let is_traced = Session::current().and_then(|session| session.queues.find(address)?).is_some();
    call(SLOT, [address, if is_traced { 1 } else { enable }])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_releases_around_the_overflow_avoid_intercept_queues() {
        let ending_at = |last| intercept_queues_may_overflow(|function| function <= slot(last));
        assert!(ending_at("hsa_amd_portable_close_dmabuf"));
        assert!(!ending_at("hsa_amd_portable_export_dmabuf_v2"));
        assert!(ending_at("hsa_amd_ais_file_read"));
        assert!(ending_at("hsa_amd_counted_queue_release"));
        assert!(!ending_at("hsa_amd_queue_create"));
    }
}
