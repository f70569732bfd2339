//! The calls with which a program reserves slots in a queue and rings its doorbell.

use std::sync::atomic::Ordering::Relaxed;

use super::queues::{HAS_HELD_BACK_QUEUE, discover};
use crate::queue::Queue;
use crate::rocr::{ApiTable, call, slot};
use crate::session::Session;

pub fn install(table: &ApiTable) {
    hook!(table, add: "hsa_queue_add_write_index_scacq_screl", "hsa_queue_add_write_index_scacquire",
        "hsa_queue_add_write_index_relaxed", "hsa_queue_add_write_index_screlease");
    hook!(table, exchange: "hsa_queue_cas_write_index_scacq_screl", "hsa_queue_cas_write_index_scacquire",
        "hsa_queue_cas_write_index_relaxed", "hsa_queue_cas_write_index_screlease");
    hook!(table, store: "hsa_queue_store_write_index_relaxed", "hsa_queue_store_write_index_screlease");
    hook!(table, load: "hsa_queue_load_write_index_relaxed", "hsa_queue_load_write_index_scacquire");
    hook!(table, ring: "hsa_signal_store_relaxed", "hsa_signal_store_screlease");
}

#[inline]
fn traced(address: u64) -> Option<(&'static Session, &'static Queue)> {
    let session = Session::current()?;
    let known = session.queues.find(address);
    Some((session, known.or_else(|| session.guard(|| discover(session, address)))??))
}

#[inline]
fn reserve(address: u64, moved: impl FnOnce(u64) -> u64, forward: impl FnOnce() -> u64) -> u64 {
    match traced(address) {
        Some((session, queue)) => queue.reserve(session, moved, forward),
        None => forward(),
    }
}

extern "C-unwind" fn add<const SLOT: usize>(queue: u64, count: u64) -> u64 {
    reserve(queue, |old| old.wrapping_add(count), || call(SLOT, [queue, count]))
}

extern "C-unwind" fn exchange<const SLOT: usize>(queue: u64, expected: u64, new: u64) -> u64 {
    let moved = |old| if old == expected { new } else { old };
    reserve(queue, moved, || call(SLOT, [queue, expected, new]))
}

extern "C-unwind" fn store<const SLOT: usize>(queue: u64, new: u64) {
    let forward = || {
        let old = call(const { slot("hsa_queue_load_write_index_relaxed") }, [queue]);
        call(SLOT, [queue, new]);
        old
    };
    reserve(queue, |_| new, forward);
}

extern "C-unwind" fn load<const SLOT: usize>(queue: u64) -> u64 {
    let ours = traced(queue).and_then(|(session, queue)| queue.programs_write_index(session));
    ours.unwrap_or_else(|| call(SLOT, [queue]))
}

extern "C-unwind" fn ring<const SLOT: usize>(signal: u64, value: u64) {
    if HAS_HELD_BACK_QUEUE.load(Relaxed)
        && signal != 0
        && let Some(session) = Session::current()
        && let Some(queue) =
            session.queues.queues().find(|queue| queue.doorbell.load(Relaxed) == signal)
    {
        return queue.ring(session, value);
    }
    call(SLOT, [signal, value]);
}
