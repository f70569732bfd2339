//! The ranges that are open on one thread, so that device work can be counted toward them.

use std::cell::Cell;
use std::rc::Rc;

use prof_spool::ChunkInfo;
use prof_spool::events::{Decoder, Record};
use rustc_hash::FxHashMap;

use crate::event::EnclosingRange;

/// A program that never ends its ranges keeps only the latest.
const MAX_OPEN: usize = 64;

/// When a range ended. It is shared because any thread may end it.
pub type RangeEnd = Rc<Cell<u64>>;

#[derive(Default)]
pub struct OpenRanges {
    open: Vec<(EnclosingRange, RangeEnd)>,
    /// The innermost range of each name in `open`. `None` when they have changed.
    snapshot: Option<Rc<[EnclosingRange]>>,
}

impl OpenRanges {
    pub fn begin(&mut self, range: EnclosingRange, end_ns: Option<u64>) -> RangeEnd {
        self.open.retain(|(_, end)| end.get() > range.start_ns);
        if self.open.len() == MAX_OPEN {
            self.open.remove(0);
        }
        let end = Rc::new(Cell::new(end_ns.unwrap_or(u64::MAX)));
        self.open.push((range, end.clone()));
        self.snapshot = None;
        end
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// `ns` must not fall from one call to the next.
    #[inline]
    pub fn at(&mut self, ns: u64) -> Option<&Rc<[EnclosingRange]>> {
        if self.open.is_empty() { None } else { self.some_at(ns) }
    }

    #[inline]
    fn some_at(&mut self, ns: u64) -> Option<&Rc<[EnclosingRange]>> {
        if self.snapshot.is_none() || self.open.iter().any(|(_, end)| end.get() <= ns) {
            self.update_snapshot(ns);
        }
        self.snapshot.as_ref()
    }

    #[inline(never)]
    fn update_snapshot(&mut self, ns: u64) {
        self.open.retain(|(_, end)| end.get() > ns);
        let ranges = self.open.iter().map(|(range, _)| *range);
        let is_innermost = |(index, range): &(usize, EnclosingRange)| {
            !ranges.clone().skip(index + 1).any(|it| it.name == range.name)
        };
        self.snapshot =
            Some(ranges.clone().enumerate().filter(is_innermost).map(|it| it.1).collect());
    }
}

/// The ends of the ranges that another thread ended. Its chunk may come long after the launches
/// that follow the end.
#[derive(Default)]
pub struct ForeignEnds {
    owners: FxHashMap<u64, u32>,
    pub ticks: FxHashMap<u64, u64>,
}

impl ForeignEnds {
    pub fn add_chunk(&mut self, chunk: ChunkInfo, records: &[u8]) {
        for record in Decoder::new(chunk.serial, records) {
            match record {
                Record::BeginRange { work, .. } => _ = self.owners.insert(work, chunk.tid),
                Record::EndRange { work, ticks } => {
                    let is_foreign = self.owners.remove(&work).is_some_and(|tid| tid != chunk.tid);
                    self.ticks.extend(is_foreign.then_some((work, ticks)));
                }
                _ => {}
            }
        }
    }
}
