//! What the flight recorder tells readers. It is in the spool so that it survives a kill of `prof`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const MAX_PINNED_CHUNKS: usize = 8;
const MAX_UNFINISHED_WORK: usize = 1024;

/// Unused entries are 0.
#[repr(C)]
pub struct FlightState {
    /// The ids of work that predates the kept time and has no end in a dropped chunk.
    unfinished_work: [AtomicU64; MAX_UNFINISHED_WORK],
    /// The serials of the chunks that are kept only for such work.
    pinned_chunks: [AtomicU64; MAX_PINNED_CHUNKS],
}

fn store_all(slots: &[AtomicU64], mut values: impl Iterator<Item = u64>) -> usize {
    let mut stored_count = 0;
    for slot in slots {
        let value = values.next();
        stored_count += usize::from(value.is_some());
        slot.store(value.unwrap_or(0), Relaxed);
    }
    stored_count
}

fn load_all(slots: &[AtomicU64]) -> Vec<u64> {
    slots.iter().map(|slot| slot.load(Relaxed)).filter(|&value| value != 0).collect()
}

impl FlightState {
    /// Returns how many of `unfinished_work` fit.
    pub fn publish(
        &self,
        unfinished_work: impl Iterator<Item = u64>,
        pinned_chunks: impl Iterator<Item = u64>,
    ) -> usize {
        store_all(&self.pinned_chunks, pinned_chunks);
        store_all(&self.unfinished_work, unfinished_work)
    }

    /// The unfinished work, and the pinned chunks.
    pub fn read(&self) -> (Vec<u64>, Vec<u64>) {
        (load_all(&self.unfinished_work), load_all(&self.pinned_chunks))
    }
}
