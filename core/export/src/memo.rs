//! Most events differ from an earlier one only in their times, so the rest is rendered once.

use std::hash::BuildHasher;

use prof_capture::Event;
use rustc_hash::FxBuildHasher;

const SLOTS: usize = 1 << 12;

type Key = [u64; 6];

#[derive(Default)]
struct Slot<T> {
    /// All zero, which no event's is, while the slot is empty.
    key: Key,
    values: Vec<u64>,
    counts: Vec<u64>,
    made: T,
}

/// Pairs of slots, so that two events with one hash do not keep replacing each other.
pub struct Memo<T>(Vec<[Slot<T>; 2]>);

impl<T: Default> Memo<T> {
    pub fn new() -> Self {
        Self(std::iter::repeat_with(Default::default).take(SLOTS).collect())
    }

    pub fn forget(&mut self) {
        self.0.iter_mut().flatten().for_each(|slot| slot.key = Key::default());
    }

    /// `make` overwrites a stale result. It may use all of the event but its times, its correlation,
    /// `has_work` and the ranges outside the innermost.
    #[inline]
    pub fn get(&mut self, event: &Event, make: impl FnOnce(&mut T)) -> &mut T {
        let pair = |low: usize, high: usize| low as u64 | (high as u64) << 32;
        let (layout, values) = event.fields.identity();
        let (counter_layout, counts) = event.counters.identity();
        let queue = event.launch.map_or(0, |launch| launch.queue + 1);
        let range = event.ranges.last().map_or(0, |range| range.name + 1);
        let range_number = event.ranges.last().and_then(|range| range.number);
        let key = [
            pair(event.name + 1, event.process << 2 | event.state as usize),
            pair(event.tid as usize, event.status as u32 as usize),
            pair(queue, range),
            range_number.map_or(0, |number| number.wrapping_add(1)),
            layout as u64,
            if counts.is_empty() { 0 } else { counter_layout as u64 },
        ];
        let slots = &mut self.0[FxBuildHasher.hash_one((key, values)) as usize % SLOTS];
        let is_it = |slot: &Slot<T>| {
            slot.key == key && slot.values.iter().eq(values) && slot.counts.iter().eq(counts)
        };
        if is_it(&slots[1]) {
            return &mut slots[1].made;
        }
        if !is_it(&slots[0]) {
            slots.swap(0, 1);
            slots[0].key = key;
            values.clone_into(&mut slots[0].values);
            counts.clone_into(&mut slots[0].counts);
            make(&mut slots[0].made);
        }
        &mut slots[0].made
    }
}
