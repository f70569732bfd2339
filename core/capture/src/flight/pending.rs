//! The device work that has been submitted and has not ended.

use std::collections::BTreeSet;

use prof_spool::events::{first_id, serial_of};
use rustc_hash::FxHashSet;

/// One chunk's backlog must leave room in the published list for other chunks' work.
const MAX_LISTED_PER_CHUNK: usize = 64;

#[derive(Default)]
pub struct PendingWork {
    ids: BTreeSet<u64>,
    /// Ends whose submit is in a chunk that has not been decoded that far.
    early_ends: FxHashSet<u64>,
}

impl PendingWork {
    pub fn begin(&mut self, id: u64) {
        if !self.early_ends.remove(&id) {
            self.ids.insert(id);
        }
    }

    pub fn end(&mut self, id: u64) {
        if !self.ids.remove(&id) {
            self.early_ends.insert(id);
        }
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// The ids that the chunk `serial` submitted, oldest first.
    pub fn list(&self, serial: u64) -> impl Iterator<Item = u64> {
        self.ids.range(first_id(serial)..).copied().take_while(move |&id| serial_of(id) == serial)
    }

    pub fn list_oldest(&self, serial: u64) -> impl Iterator<Item = u64> {
        self.list(serial).take(MAX_LISTED_PER_CHUNK)
    }

    pub fn has_any(&self, serial: u64) -> bool {
        self.list(serial).next().is_some()
    }
}
