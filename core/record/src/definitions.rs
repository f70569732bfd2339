//! The process's names, kinds, devices and notes. Written under a lock, off the hot path.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use prof_spool::{ChunkWriter, Definition, MAX_TEXT_BYTES, PAYLOAD_BYTES, Shortage, Stream};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::gate::Names;
use crate::run::Run;
use crate::sys;

/// A program that makes up a new label for every step must not grow our tables without end.
const MAX_INTERNED_BYTES: usize = 1 << 20;
const BYTES_PER_ENTRY: usize = 64;
const MAX_UNWRITTEN: usize = 4096;

/// The "kind" under which plain texts are interned.
pub const TEXT: u32 = 0;

#[derive(Default)]
pub struct Definitions {
    chunk: Option<ChunkWriter<'static>>,
    /// What the spool had no room for. Later events depend on it, so it is written before them.
    unwritten: VecDeque<Vec<u8>>,
    interned: FxHashMap<u32, FxHashMap<Box<[u8]>, u32>>,
    interned_bytes: usize,
    said: FxHashSet<Vec<u8>>,
    pub names: Names,
}

pub fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT_BYTES)]).into_owned()
}

impl Definitions {
    pub fn define(&mut self, run: &'static Run, definition: &Definition) {
        let record = definition.encode();
        if record.len() <= PAYLOAD_BYTES && self.unwritten.len() < MAX_UNWRITTEN {
            self.unwritten.push_back(record);
        }
        // On failure it stays in `unwritten`, and the events that meet the same shortage are counted.
        let _ = self.flush(run);
    }

    pub fn define_once(&mut self, run: &'static Run, definition: &Definition) {
        let record = definition.encode();
        if !self.said.contains(&record) {
            self.account(record.len());
            self.said.insert(record);
            self.define(run, definition);
        }
    }

    pub fn intern(&mut self, run: &'static Run, kind: u32, bytes: &[u8]) -> u32 {
        if let Some(&id) = self.interned.get(&kind).and_then(|texts| texts.get(bytes)) {
            return id;
        }
        let (control, text) = (run.spool.control(), string(bytes));
        let Some(id) = (if kind == TEXT { control.new_id() } else { control.new_name_id() }) else {
            return self.out_of_ids(run);
        };
        let definition = if kind == TEXT {
            Definition::Text { id, text }
        } else {
            run.gate.learn_name(&mut self.names, id, kind, &text);
            Definition::Name { id, kind, text }
        };
        self.define(run, &definition);
        self.account(bytes.len());
        self.interned.entry(kind).or_default().insert(bytes.into(), id);
        id
    }

    /// Gives an id that nothing defines.
    pub fn out_of_ids(&mut self, run: &'static Run) -> u32 {
        let text = "the run made over four billion names, and later ones are unknown".into();
        self.define_once(run, &Definition::Note { backend: "prof".into(), text });
        u32::MAX
    }

    /// Forgetting is harmless: a text seen again just gets a second id.
    fn account(&mut self, bytes: usize) {
        self.interned_bytes += bytes + BYTES_PER_ENTRY;
        if self.interned_bytes > MAX_INTERNED_BYTES {
            self.interned.clear();
            self.said.clear();
            self.interned_bytes = 0;
        }
    }

    /// Joins the run if need be, and writes what is waiting. Gives the process's number.
    pub fn flush(&mut self, run: &'static Run) -> Result<u32, Shortage> {
        let _errno = sys::KeepErrno::new();
        if run.process.load(Relaxed) == 0 {
            run.process.store(run.spool.join(), Relaxed);
            let process =
                Definition::Process { pid: std::process::id(), name: string(sys::program_name()) };
            self.unwritten.push_front(process.encode());
        }
        let process = run.process.load(Relaxed);
        while let Some(record) = self.unwritten.front() {
            if self.chunk.as_mut().is_some_and(|chunk| chunk.append_bytes(record)) {
                self.unwritten.pop_front();
            } else {
                self.chunk.take().into_iter().for_each(ChunkWriter::seal);
                self.chunk = Some(run.spool.claim(Stream::Definitions, process, 0)?);
            }
        }
        Ok(process)
    }

    pub fn leave_to_parent(&mut self) {
        self.chunk = None;
        self.unwritten.clear();
    }
}
