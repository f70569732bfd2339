//! Writes blocks that come from no spool: another tool's events, or the counters of other runs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use prof_spool::events::{self, Encoder, serial_of};
use prof_spool::{Anchor, ChunkInfo, Definition, PAYLOAD_BYTES, Stream};
use rustc_hash::FxHashMap;

use crate::block::{Content, Output};
use crate::{Capture, Ending, Note, Progress, RunInfo, Total};

/// Definitions and counters are each held back up to this size.
const HELD_BYTES: usize = 1 << 20;
const OPEN_CHUNKS: usize = 4096;
/// Many threads get smaller chunks, so that all of them together take about this much.
const OPEN_BYTES: usize = 16 << 20;
/// Above the serials of any run, and its ids above the correlations that other tools give.
const FIRST_SERIAL: u64 = 1 << 40;

/// A work's id, the kind of its counters, and their values.
pub(crate) type Counted = (u64, u32, Vec<u64>);

pub struct Buffer {
    chunk: ChunkInfo,
    bytes: Vec<u8>,
    len: usize,
}

impl events::Output for Buffer {
    fn room(&self) -> usize {
        self.bytes.len() - self.len
    }

    fn append(&mut self, write: impl FnOnce(&mut [u8]) -> usize) {
        self.len += write(&mut self.bytes[self.len..]);
    }
}

pub struct Writer {
    output: Output,
    last_serial: u64,
    last_id: u32,
    /// By process.
    definitions: BTreeMap<u32, Vec<u8>>,
    /// By the serial of the chunk that submitted the work.
    counters: BTreeMap<u64, Vec<u8>>,
    held_bytes: usize,
    threads: FxHashMap<(u32, u32), Encoder<Buffer>>,
    totals: Vec<(u32, u64, u64)>,
    is_damaged: bool,
}

impl Writer {
    /// Begins a capture that lasts only while it is open.
    pub fn temporary() -> io::Result<Self> {
        Self::after(tempfile::tempfile()?, 0, 0, 0)
    }

    pub(crate) fn after(file: File, end: u64, last_serial: u64, last_id: u32) -> io::Result<Self> {
        let (definitions, counters, held_bytes, threads, totals) = Default::default();
        let (output, last_serial) = (Output::new(file, end)?, last_serial.max(FIRST_SERIAL));
        Ok(Self {
            output,
            last_serial,
            last_id,
            definitions,
            counters,
            held_bytes,
            threads,
            totals,
            is_damaged: false,
        })
    }

    /// Gives the definition a new id. Within one `process`, definitions keep their order.
    pub fn define(
        &mut self,
        process: u32,
        definition: impl FnOnce(u32) -> Definition,
    ) -> io::Result<u32> {
        self.last_id = self.last_id.checked_add(1).ok_or(io::ErrorKind::InvalidData)?;
        let bytes = definition(self.last_id).encode();
        self.definitions.entry(process).or_default().extend(&bytes);
        self.hold(bytes.len())?;
        Ok(self.last_id)
    }

    /// These take the place of any that the work's own records give.
    pub fn counters(&mut self, work: u64, kind: u32, values: &[u64]) -> io::Result<()> {
        let held = self.counters.entry(serial_of(work)).or_default();
        let bytes = postcard::to_vec(&(work, kind, values)).map_err(io::Error::other)?;
        held.extend(&bytes);
        self.hold(bytes.len())
    }

    /// Stands for events of the name with the id `name` that are known only by their sum.
    pub fn total(&mut self, name: u32, count: u64, total_ns: u64) {
        self.totals.push((name, count, total_ns));
    }

    /// Records that the source of the events was truncated.
    pub fn mark_damaged(&mut self) {
        self.is_damaged = true;
    }

    /// A thread's encoder, with room for one record at `now`, which may be earlier than its last.
    pub fn thread(&mut self, process: u32, tid: u32, now: u64) -> io::Result<&mut Encoder<Buffer>> {
        if self.threads.len() >= OPEN_CHUNKS && !self.threads.contains_key(&(process, tid)) {
            self.close_chunks(|events| events.depth() == 0)?;
        }
        let size = (OPEN_BYTES / (self.threads.len() + 1)).clamp(PAYLOAD_BYTES / 8, PAYLOAD_BYTES);
        let events = self.threads.entry((process, tid)).or_default();
        if events.has_room() {
            events.set_clock(now);
        }
        if !events.has_room() {
            self.last_serial = self.last_serial.wrapping_add(1);
            let (serial, stream, anchor) = (self.last_serial, Stream::Events, Anchor::default());
            let chunk = ChunkInfo { serial, stream, process, tid, anchor };
            let next = Buffer { chunk, bytes: vec![0; size], len: 0 };
            if let Some(full) = events.start(next, serial, now, b"") {
                self.output.write_chunk(full.chunk, &full.bytes[..full.len])?;
            }
            events.set_clock(now);
        }
        Ok(events)
    }

    fn close_chunks(&mut self, is_done: impl Fn(&Encoder<Buffer>) -> bool) -> io::Result<()> {
        let done = self.threads.extract_if(|_, events| is_done(events));
        done.filter_map(|(_, mut events)| events.take_output())
            .try_for_each(|last| self.output.write_chunk(last.chunk, &last.bytes[..last.len]))
    }

    fn hold(&mut self, bytes: usize) -> io::Result<()> {
        self.held_bytes += bytes;
        if self.held_bytes < HELD_BYTES { Ok(()) } else { self.write_held() }
    }

    fn write_held(&mut self) -> io::Result<()> {
        self.held_bytes = 0;
        for (process, bytes) in std::mem::take(&mut self.definitions) {
            self.last_serial = self.last_serial.wrapping_add(1);
            let (serial, stream, anchor) =
                (self.last_serial, Stream::Definitions, Anchor::default());
            self.output
                .write_chunk(ChunkInfo { serial, stream, process, tid: 0, anchor }, &bytes)?;
        }
        let mut counters = std::mem::take(&mut self.counters).into_iter();
        counters
            .try_for_each(|(serial, bytes)| self.output.write(Content::Counters { serial }, &bytes))
    }

    pub(crate) fn end(&mut self, ending: &Ending) -> io::Result<()> {
        self.close_chunks(|_| true)?;
        self.write_held()?;
        self.output.end(ending)
    }

    /// Opens what was written, as if from `path`. Its ticks are nanoseconds.
    pub fn open(
        mut self,
        path: &Path,
        run: RunInfo,
        end_ns: u64,
        notes: Vec<Note>,
    ) -> io::Result<Capture> {
        let end = Anchor { ticks: end_ns, ns: end_ns };
        self.end(&Ending { end, notes, ..Ending::default() })?;
        let mut capture = Capture::read(path, self.output.into_file(), Some(run))?;
        let total = |(name, count, total_ns)| Total {
            name: capture.catalog.name(name, 0).0,
            count,
            total_ns,
        };
        let totals = self.totals.into_iter().map(total).collect();
        (capture.progress, capture.totals) = (Progress::Imported, totals);
        capture.gaps.is_damaged |= self.is_damaged;
        Ok(capture)
    }
}
