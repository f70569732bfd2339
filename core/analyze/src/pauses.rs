//! Finds the ranges in which the program paused recording, which therefore may lack work.

use std::collections::BTreeSet;
use std::ops::Range;

use prof_capture::{Capture, Category};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PAUSES: &str = "pauses by the program";

pub fn is_pause(category: &Category) -> bool {
    category.as_str() == "pause"
}

pub fn has_pauses(capture: &Capture) -> bool {
    capture.catalog.names.iter().any(|name| is_pause(&name.category))
}

#[derive(Default)]
pub struct Pauses {
    times_ns: BTreeSet<u64>,
    /// By name: from the start of its first range to the end of its last.
    extents: FxHashMap<usize, Range<u64>>,
    pub interrupted_names: FxHashSet<usize>,
}

impl Pauses {
    /// A pause on another thread may come after the range that it interrupted.
    pub fn add_pause(&mut self, ns: u64) {
        self.times_ns.insert(ns);
        let interrupted = self.extents.iter().filter(|(_, extent)| extent.contains(&ns));
        self.interrupted_names.extend(interrupted.map(|(name, _)| name));
    }

    pub fn add_range(&mut self, name: usize, range: Range<u64>) {
        let extent = self.extents.entry(name).or_insert(range.clone());
        *extent = extent.start.min(range.start)..extent.end.max(range.end);
        if self.times_ns.range(range).next().is_some() {
            self.interrupted_names.insert(name);
        }
    }
}
