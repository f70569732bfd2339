//! The flight recorder: full chunks stay in the spool, and the oldest are recycled unpacked.
//!
//! A chunk that submitted work with no end yet is *pinned* and outlives its time, because that work is
//! usually what hung.

mod labels;
mod pending;
mod reader;

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use prof_spool::events::{Decoder, Record};
use prof_spool::{
    CHUNK_BYTES, Chunk, ChunkInfo, MAX_PINNED_CHUNKS, Presence, Spool, Stream, now_ns,
};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::block::Output;
use labels::Labels;
use pending::PendingWork;
pub(crate) use reader::Retention;

/// The threads need the rest of the spool to go on writing.
const SHARE_OF_SPOOL: (usize, usize) = (3, 4);

/// How much of the end of a run is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum KeepLast {
    Time(Duration),
    Bytes(u64),
}

/// An event chunk that is still in the spool.
struct RetainedChunk {
    info: ChunkInfo,
    /// How much of it has been decoded.
    byte_count: usize,
    record_count: usize,
}

struct PinnedChunk {
    index: usize,
    /// When its last pending work was seen to have ended. It stays as long as that end does.
    released_ns: Option<u64>,
}

pub(crate) struct FlightRecorder {
    keep: KeepLast,
    /// By index in the spool, open chunks included.
    retained: FxHashMap<usize, RetainedChunk>,
    /// The index of each full chunk, and a time by which all of its records were written. Oldest first.
    held: VecDeque<(usize, u64)>,
    pinned: Vec<PinnedChunk>,
    /// The indexes in `held` and `pinned`.
    full: FxHashSet<usize>,
    pending: PendingWork,
    labels: Labels,
}

impl FlightRecorder {
    pub fn new(keep: KeepLast) -> Self {
        let (retained, held, pinned, full, pending, labels) = Default::default();
        Self { keep, retained, held, pinned, full, pending, labels }
    }

    /// Removes the chunks that stay in the spool from `chunks`, which is in the spool's order, and
    /// recycles those that have expired. Returns how many have filled since the last call.
    pub fn take_chunks(
        &mut self,
        (spool, presence): (&Spool, &Presence),
        output: &mut Output,
        chunks: &mut Vec<Chunk>,
        is_final: impl Fn(Chunk) -> bool,
    ) -> io::Result<usize> {
        let all = std::mem::take(chunks);
        let (mut filled, mut open, now) = (Vec::new(), Vec::new(), now_ns());
        // Looking inside a full chunk would make its pages resident here.
        for &chunk in all.iter().filter(|chunk| !self.full.contains(&chunk.index())) {
            if self.labels.is_held(chunk) || chunk.info().stream == Stream::Definitions {
                chunks.extend((!self.labels.take_chunk(chunk, &is_final)).then_some(chunk));
            } else if is_final(chunk) {
                filled.push((chunk, chunk.sealed_ns().unwrap_or(now)));
            } else {
                open.push(chunk);
            }
        }
        filled.sort_by_key(|(_, full_ns)| *full_ns);
        for &(chunk, full_ns) in &filled {
            self.decode_new_records(chunk);
            self.full.insert(chunk.index());
            self.held.push_back((chunk.index(), full_ns));
            chunk.drop_pages();
        }

        let capacity = spool.chunk_limit() * SHARE_OF_SPOOL.0 / SHARE_OF_SPOOL.1;
        let mut expired = self.expire_chunks(spool, presence, capacity, &open);
        if !expired.is_empty() {
            // Readers must never find work listed as unfinished whose end has been recycled.
            self.publish_unfinished(spool);
        }
        for index in expired.drain(..) {
            if let Ok(position) = all.binary_search_by_key(&index, |chunk| chunk.index()) {
                all[position].recycle();
            }
        }
        let kept_from_ns = spool.control().windows.kept_from_ns.load(Relaxed);
        self.labels.expire_chunks(&all, output, kept_from_ns, capacity / 4)?;
        Ok(filled.len())
    }

    fn decode_new_records(&mut self, chunk: Chunk) {
        let (info, records) = (chunk.info(), chunk.records());
        let new = RetainedChunk { info, byte_count: 0, record_count: 0 };
        let retained = self.retained.entry(chunk.index()).or_insert(new);
        if std::mem::replace(&mut retained.byte_count, records.len()) == records.len() {
            return;
        }
        for record in Decoder::new(info.serial, records).skip(retained.record_count) {
            retained.record_count += 1;
            match record {
                Record::Submit { work, .. } => self.pending.begin(work),
                Record::Complete { work, .. } | Record::CompleteUntimed { work, .. } => {
                    self.pending.end(work)
                }
                Record::BeginRange { name, .. } | Record::Mark { name, .. } => {
                    self.labels.add_use(info.serial, name)
                }
                _ => {}
            }
        }
    }

    /// Returns the indexes of the event chunks to recycle.
    fn expire_chunks(
        &mut self,
        spool: &Spool,
        presence: &Presence,
        capacity: usize,
        open: &[Chunk],
    ) -> Vec<usize> {
        let capacity = capacity.saturating_sub(self.labels.held_count());
        // Time is measured back from the last chunk, so a hung program keeps what led up to the hang.
        let newest_ns = self.held.back().map_or(0, |newest| newest.1);
        let (capacity, oldest_ns) = match self.keep {
            KeepLast::Time(time) => (capacity, newest_ns.saturating_sub(time.as_nanos() as u64)),
            KeepLast::Bytes(bytes) => (capacity.min(bytes as usize / CHUNK_BYTES), 0),
        };
        let max_pinned = (capacity / 4).clamp(1, MAX_PINNED_CHUNKS);
        let (mut expired, mut has_decoded_open) = (Vec::new(), false);
        while let Some((index, full_ns)) = self
            .held
            .pop_front_if(|oldest| self.full.len() + open.len() > capacity || oldest.1 < oldest_ns)
        {
            if !std::mem::replace(&mut has_decoded_open, true) {
                open.iter().for_each(|&chunk| self.decode_new_records(chunk));
            }
            spool.control().windows.kept_from_ns.fetch_max(full_ns, Relaxed);
            self.pinned.push(PinnedChunk { index, released_ns: None });
            let has_pending = self.pending.has_any(self.retained[&index].info.serial);
            if !has_pending {
                self.unpin(self.pinned.len() - 1, &mut expired);
            }
            self.review_pinned(presence, full_ns, max_pinned, &mut expired);
        }
        expired
    }

    fn review_pinned(
        &mut self,
        presence: &Presence,
        kept_from_ns: u64,
        max_pinned: usize,
        expired: &mut Vec<usize>,
    ) {
        for position in (0..self.pinned.len()).rev() {
            let pinned = &mut self.pinned[position];
            if !self.pending.has_any(self.retained[&pinned.index].info.serial)
                && *pinned.released_ns.get_or_insert_with(now_ns) < kept_from_ns
            {
                self.unpin(position, expired);
            }
        }
        if self.pinned.len() > max_pinned {
            // The oldest pending work of a live process is the likeliest cause of a hang.
            let is_dead =
                |it: &PinnedChunk| !presence.has_process(self.retained[&it.index].info.process);
            let position = (self.pinned.iter().position(|it| it.released_ns.is_some()))
                .or_else(|| self.pinned.iter().position(is_dead));
            self.unpin(position.unwrap_or(self.pinned.len() - 1), expired);
        }
    }

    fn unpin(&mut self, position: usize, expired: &mut Vec<usize>) {
        let index = self.pinned.remove(position).index;
        if let Some(chunk) = self.retained.remove(&index) {
            self.labels.remove_uses(chunk.info.serial);
        }
        self.full.remove(&index);
        expired.push(index);
    }

    /// Tells readers which of the work that predates the kept time is really unfinished. Returns how
    /// much of that work is not listed.
    fn publish_unfinished(&self, spool: &Spool) -> usize {
        let kept_from_ns = spool.control().windows.kept_from_ns.load(Relaxed);
        let (mut old, mut recent_count) = (Vec::new(), 0);
        for RetainedChunk { info, .. } in self.retained.values() {
            if info.anchor.ns < kept_from_ns {
                old.push(info.serial);
            } else {
                recent_count += self.pending.list(info.serial).count();
            }
        }
        old.sort_unstable();
        let work = old.into_iter().flat_map(|serial| self.pending.list_oldest(serial));
        let pinned = self.pinned.iter().map(|pinned| self.retained[&pinned.index].info.serial);
        self.pending.count() - recent_count - spool.control().flight.publish(work, pinned)
    }

    /// Writes the definitions that the kept events need, and returns how much old unfinished work is
    /// not listed. With `is_complete` false, processes may still use any definition.
    pub fn finish(
        &mut self,
        spool: &Spool,
        output: &mut Output,
        is_complete: bool,
    ) -> io::Result<usize> {
        let chunks = spool.chunks()?;
        for &chunk in chunks.iter().filter(|chunk| chunk.info().stream == Stream::Events) {
            self.decode_new_records(chunk);
        }
        if is_complete {
            self.labels.expire_chunks(&chunks, output, u64::MAX, 0)?;
        }
        Ok(self.publish_unfinished(spool))
    }
}
