//! Asynchronous copies, which go to a copy engine and not through the program's queues.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use prof_abi::{Correlation, WorkId};

use crate::gpu::Row;
use crate::lane::{CopyId, Job, NO_SIGNAL};
use crate::rocr::{self, ApiTable, SUCCESS, Signal, call, slot};
use crate::session::Session;
use crate::{Direction, Gpu};

static ARE_TIMED: AtomicBool = AtomicBool::new(false);

pub fn install(table: &ApiTable) {
    ARE_TIMED.store(false, SeqCst);
    hook!(table, linear: "hsa_amd_memory_async_copy", "hsa_amd_memory_async_copy_on_engine");
    hook!(table, rectangle: "hsa_amd_memory_async_copy_rect");
    hook!(table, batch: "hsa_amd_memory_async_batch_copy");
    hook!(table, keep_timing: "hsa_amd_profiling_async_copy_enable");
}

struct Request {
    gpu: &'static Gpu,
    direction: Direction,
    target: u64,
    source: u64,
    bytes: u64,
}

/// `submit` makes the copy with the completion signal that it is given. A copy that ROCr refuses is
/// not recorded: HIP retries it with a kernel, and any other caller has its failed call.
fn trace(
    application_signal: u64,
    describe: impl FnOnce(&'static Session) -> Option<Request>,
    submit: impl FnOnce(u64) -> u64,
) -> u32 {
    let begun = Session::current().filter(|_| application_signal != 0).and_then(|session| {
        session.guard(|| {
            // ROCr does not touch the signal of an empty copy.
            let request =
                describe(session).filter(|it| it.bytes != 0 && session.layer.owns_caller())?;
            let watched = watch_signal(session, request.gpu, Signal(application_signal));
            Some((session, request, watched))
        })?
    });
    let Some((session, request, watched)) = begun else { return submit(application_signal) as u32 };
    let status = submit(watched.map_or(application_signal, |(_, signal)| signal.0)) as u32;
    let lane = &request.gpu.copies;
    session.guard(|| match (status, watched) {
        (SUCCESS, Some((id, _))) => lane.attach_work(session, id, record_copy(session, &request)),
        (SUCCESS, None) => session.lose_times(record_copy(session, &request), NO_SIGNAL),
        (_, Some((id, signal))) => {
            lane.abandon(session, signal);
            lane.attach_work(session, id, None);
        }
        (_, None) => {}
    });
    status
}

/// Returns the signal that the copy must carry.
fn watch_signal(
    session: &'static Session,
    gpu: &'static Gpu,
    application_signal: Signal,
) -> Option<(CopyId, Signal)> {
    static COPY_COUNT: AtomicU32 = AtomicU32::new(0);
    if !ARE_TIMED.load(SeqCst) {
        call(const { slot("hsa_amd_profiling_async_copy_enable") }, [1]);
        ARE_TIMED.store(true, SeqCst);
    }
    let id = CopyId::MIN.saturating_add(COPY_COUNT.fetch_add(1, SeqCst));
    let job = Job { is_copy: true, pending_copy: Some(id), ..Job::default() };
    Some((id, gpu.copies.begin(session, job, application_signal)?))
}

/// Returns the work, if it is to be timed.
fn record_copy(session: &Session, request: &Request) -> Option<WorkId> {
    let &Request { gpu, target, source, bytes, .. } = request;
    let origin = Some(session.layer.origin()).filter(|origin| origin.call != Correlation(0));
    let origin =
        origin.or_else(|| session.layer.origin_of_copy(target, source, bytes)).unwrap_or_default();
    let row = origin.stream.map_or(Row::Copies, Row::Stream);
    // A runtime may name other agents than the memory's own, to choose an engine.
    let direction =
        origin.transfer.and_then(|transfer| transfer.direction).unwrap_or(request.direction);
    let (name, direction) = session.copy_name(direction);
    session.submit(name, false, || gpu.row(session, row), origin.call, &[bytes, direction, 0])
}

extern "C-unwind" fn linear<const SLOT: usize>(
    target: u64,
    target_agent: u64,
    source: u64,
    source_agent: u64,
    bytes: u64,
    wait_count: u64,
    waits: u64,
    signal: u64,
    engine: u64,
    force: u64,
) -> u32 {
    let describe = |session: &'static Session| {
        let (from, to) = (session.gpu(source_agent), session.gpu(target_agent));
        let direction = Direction::between(from.is_some(), to.is_some());
        Some(Request { gpu: from.or(to)?, direction, target, source, bytes })
    };
    trace(signal, describe, |signal| {
        call(
            SLOT,
            [
                target,
                target_agent,
                source,
                source_agent,
                bytes,
                wait_count,
                waits,
                signal,
                engine,
                force,
            ],
        )
    })
}

extern "C-unwind" fn rectangle<const SLOT: usize>(
    target: u64,
    target_offset: u64,
    source: u64,
    source_offset: u64,
    size: u64,
    agent: u64,
    direction: u64,
    wait_count: u64,
    waits: u64,
    signal: u64,
) -> u32 {
    let describe = |session: &'static Session| {
        (target != 0 && source != 0 && size != 0).then_some(())?;
        // SAFETY: two `hsa_pitched_ptr_t`, which begin with their base, and an `hsa_dim3_t`.
        let (target, source, size): (u64, u64, [u32; 3]) =
            unsafe { (rocr::read(target), rocr::read(source), rocr::read(size)) };
        let bytes = size.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        let direction = Direction::from_code(direction as u32)?;
        Some(Request { gpu: session.gpu(agent)?, direction, target, source, bytes })
    };
    trace(signal, describe, |signal| {
        call(
            SLOT,
            [
                target,
                target_offset,
                source,
                source_offset,
                size,
                agent,
                direction,
                wait_count,
                waits,
                signal,
            ],
        )
    })
}

extern "C-unwind" fn batch<const SLOT: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
) -> u64 {
    if let Some(session) = Session::current()
        && session.guard(|| session.layer.owns_caller()) == Some(true)
    {
        session.lose(
            "copies were made in a batch (hsa_amd_memory_async_batch_copy), which prof cannot read",
            1,
        );
    }
    call(SLOT, [a, b, c, d, e, f, g, h])
}

extern "C-unwind" fn keep_timing<const SLOT: usize>(enable: u64) -> u64 {
    call(SLOT, [if ARE_TIMED.load(SeqCst) { 1 } else { enable }])
}
