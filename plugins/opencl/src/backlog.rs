//! The commands of one queue whose end has not been seen.

use std::collections::{BTreeMap, VecDeque};

use prof_abi::WorkId;
use rustc_hash::FxHashMap;

use crate::api::Handle;

/// We hold one reference to `event`.
pub struct Pending {
    pub event: Handle,
    pub work: WorkId,
    /// Just before it was enqueued.
    pub host_ns: u64,
    pub details: Option<Box<Details>>,
}

/// What few commands have.
pub struct Details {
    /// The events that it waits for, if they may be on an out-of-order queue. We hold no references.
    pub dependencies: Vec<Handle>,
    /// A marker of ours whose end is the command's start. We hold one reference.
    pub start_marker: Option<Handle>,
}

/// Commands in enqueue order. No operation takes amortised time that is linear in their number.
///
/// Most leave from the front and are never looked up, so the first lookup builds the index.
#[derive(Default)]
pub struct Backlog {
    /// By sequence number. All are older than those in `unindexed`.
    indexed: BTreeMap<u64, Pending>,
    sequence_numbers: FxHashMap<Handle, u64>,
    next_sequence_number: u64,
    unindexed: VecDeque<Pending>,
    /// Lets a caller see whether any command has left since it last looked.
    removed_count: u64,
}

impl Backlog {
    #[inline]
    pub fn append(&mut self, commands: &mut VecDeque<Pending>) {
        if self.unindexed.is_empty() {
            std::mem::swap(&mut self.unindexed, commands);
        } else {
            self.unindexed.append(commands);
        }
    }

    pub fn len(&self) -> usize {
        self.indexed.len() + self.unindexed.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn removed_count(&self) -> u64 {
        self.removed_count
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Pending> {
        self.indexed.values().chain(&self.unindexed)
    }

    #[inline(always)]
    pub fn pop_front_if(&mut self, predicate: impl FnOnce(&Pending) -> bool) -> Option<Pending> {
        if !self.indexed.is_empty() {
            let event = self.indexed.first_key_value()?.1.event;
            return self.remove_indexed_if(event, predicate);
        }
        let pending = self.unindexed.pop_front_if(|pending| predicate(pending))?;
        self.removed_count += 1;
        Some(pending)
    }

    pub fn contains(&mut self, event: Handle) -> bool {
        self.update_index();
        self.sequence_numbers.contains_key(&event)
    }

    pub fn remove_if(
        &mut self,
        event: Handle,
        predicate: impl FnOnce(&Pending) -> bool,
    ) -> Option<Pending> {
        self.update_index();
        self.remove_indexed_if(event, predicate)
    }

    /// The commands from sequence number `first` on, with their sequence numbers.
    pub fn iter_from(&mut self, first: u64) -> impl Iterator<Item = (u64, &Pending)> {
        self.update_index();
        self.indexed.range(first..).map(|(&number, pending)| (number, pending))
    }

    #[inline(never)]
    fn remove_indexed_if(
        &mut self,
        event: Handle,
        predicate: impl FnOnce(&Pending) -> bool,
    ) -> Option<Pending> {
        let number = *self.sequence_numbers.get(&event)?;
        if !predicate(&self.indexed[&number]) {
            return None;
        }
        self.sequence_numbers.remove(&event);
        self.removed_count += 1;
        self.indexed.remove(&number)
    }

    fn update_index(&mut self) {
        for pending in self.unindexed.drain(..) {
            self.sequence_numbers.insert(pending.event, self.next_sequence_number);
            self.indexed.insert(self.next_sequence_number, pending);
            self.next_sequence_number += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_operations_match_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(13);
        let mut backlog = Backlog::default();
        let mut expected = Vec::new();
        let mut next_event = 0;
        for _ in 0..5000 {
            let is_complete = random.bool();
            let (event, removed) = match random.u8(..4) {
                0 => {
                    next_event += 1;
                    expected.push(next_event);
                    let pending =
                        Pending { event: next_event, work: WorkId(0), host_ns: 0, details: None };
                    backlog.append(&mut [pending].into());
                    continue;
                }
                1 => {
                    (expected.first().copied().unwrap_or(0), backlog.pop_front_if(|_| is_complete))
                }
                _ => {
                    let event = next_event.saturating_sub(random.usize(..8));
                    (event, backlog.remove_if(event, |_| is_complete))
                }
            };
            let index = expected.iter().position(|&known| known == event).filter(|_| is_complete);
            assert_eq!(
                removed.map(|pending| pending.event),
                index.map(|index| expected.remove(index))
            );
            assert_eq!(backlog.iter().map(|pending| pending.event).collect::<Vec<_>>(), expected);
            assert_eq!(backlog.removed_count() as usize, next_event - backlog.len());
        }
    }
}
