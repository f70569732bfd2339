//! Chooses the launches to time under `--sample`, separately for each kernel and launch shape.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxBuildHasher;

/// The first launches of a stratum are all timed, so that a rare shape has a mean and a variance.
const INITIAL_TIMED_COUNT: u64 = 5;
const SLOT_COUNT: usize = 1 << 14;
const MAX_PROBE_COUNT: usize = 8;

#[derive(Default)]
struct Slot {
    /// The stratum's hash, or 0 while the slot is free.
    key: AtomicU64,
    launch_count: AtomicU64,
}

/// A lock-free hash table of launch counts. A stratum is one kernel with one launch shape.
pub struct Sampler {
    period: u64,
    slots: Box<[Slot]>,
}

impl Sampler {
    /// Times one in `period` launches. `period` must be at least 2.
    pub fn new(period: u32) -> Self {
        let slots = std::iter::repeat_with(Slot::default).take(SLOT_COUNT).collect();
        Self { period: period.into(), slots }
    }

    /// Counts a launch, and returns whether to time it.
    pub fn sample_launch(&self, name: u32, shape: &[u64]) -> bool {
        let key = mix_bits(FxBuildHasher.hash_one((name, shape))).max(1);
        // A stratum with no slot is timed in full, which costs overhead and not accuracy.
        self.find_slot(key)
            .is_none_or(|slot| self.is_timed(key, slot.launch_count.fetch_add(1, Relaxed)))
    }

    pub fn reset_counts(&self) {
        let used_slots = self.slots.iter().filter(|slot| slot.key.load(Relaxed) != 0);
        used_slots.for_each(|slot| slot.launch_count.store(0, Relaxed));
    }

    fn find_slot(&self, key: u64) -> Option<&Slot> {
        let indices =
            (0..MAX_PROBE_COUNT).map(|probe| (key as usize % SLOT_COUNT + probe) % SLOT_COUNT);
        indices.map(|index| &self.slots[index]).find(|slot| match slot.key.load(Relaxed) {
            0 => {
                slot.key.compare_exchange(0, key, Relaxed, Relaxed).err().is_none_or(|it| it == key)
            }
            owner => owner == key,
        })
    }

    /// One launch of each group is timed, at a pseudo-random index, so that neither a periodic
    /// program nor another stratum correlates with the choice. Three longer groups follow the
    /// initial launches, which makes the total one in `period` from 8 periods on.
    fn is_timed(&self, key: u64, launch_index: u64) -> bool {
        let (period, initial) = (self.period, INITIAL_TIMED_COUNT);
        let bounds = [initial, period.max(initial + 1), (3 * period).max(initial + 2), 8 * period];
        let (start, length) = match bounds.iter().position(|&bound| launch_index < bound) {
            Some(0) => return true,
            Some(group) => (bounds[group - 1], bounds[group] - bounds[group - 1]),
            None => (launch_index - launch_index % period, period),
        };
        let offset = (u128::from(mix_bits(key ^ start)) * u128::from(length)) >> 64;
        launch_index == start + offset as u64
    }
}

/// The finaliser of SplitMix64.
fn mix_bits(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
