//! Drops the names of ranges and marks with the events that use them, because a program may make a
//! new one for every step.

use std::collections::VecDeque;
use std::io;

use prof_spool::{Chunk, Definition, PAYLOAD_BYTES, now_ns};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Category;
use crate::block::{Content, Output};

/// A process reuses the ids of its last 1 MiB of labels. This many of its chunks cover twice that.
const REUSABLE_CHUNKS: usize = 32;

struct HeldChunk {
    index: usize,
    full_ns: u64,
}

#[derive(Default)]
pub struct Labels {
    /// The ids of the kinds whose names are labels.
    label_kinds: FxHashSet<u32>,
    /// How many bytes of each open definitions chunk have been searched for kinds, by serial.
    searched_bytes: FxHashMap<u64, usize>,
    /// Full definitions chunks by process, oldest first.
    held: FxHashMap<u32, VecDeque<HeldChunk>>,
    held_indexes: FxHashSet<usize>,
    /// The labels that each retained event chunk uses, by serial.
    labels_by_chunk: FxHashMap<u64, FxHashSet<u32>>,
    /// How many of those chunks use each label.
    use_counts: FxHashMap<u32, u32>,
}

impl Labels {
    pub fn add_use(&mut self, serial: u64, label: u32) {
        if self.labels_by_chunk.entry(serial).or_default().insert(label) {
            *self.use_counts.entry(label).or_default() += 1;
        }
    }

    pub fn remove_uses(&mut self, serial: u64) {
        for label in self.labels_by_chunk.remove(&serial).unwrap_or_default() {
            match self.use_counts.get_mut(&label) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.use_counts.remove(&label),
            }
        }
    }

    pub fn is_held(&self, chunk: Chunk) -> bool {
        self.held_indexes.contains(&chunk.index())
    }

    pub fn held_count(&self) -> usize {
        self.held_indexes.len()
    }

    /// Whether a definitions chunk stays in the spool. A process's first does not, and is packed whole:
    /// it has the labels that plugins look up once and use for the whole run.
    pub fn take_chunk(&mut self, chunk: Chunk, is_final: impl Fn(Chunk) -> bool) -> bool {
        if self.is_held(chunk) {
            return true;
        }
        let (is_final, info, records) = (is_final(chunk), chunk.info(), chunk.records());
        let mut unsearched = &records[self.searched_bytes.remove(&info.serial).unwrap_or(0)..];
        while let Some(definition) = Definition::decode(&mut unsearched) {
            if let Definition::Kind { id, category, .. } = definition
                && [Category::Range, Category::Mark].iter().any(|it| it.as_str() == category)
            {
                self.label_kinds.insert(id);
            }
        }
        let is_first =
            matches!(Definition::decode(&mut { records }), Some(Definition::Process { .. }));
        if !is_final {
            self.searched_bytes.insert(info.serial, records.len());
        } else if !is_first {
            let (index, full_ns) = (chunk.index(), chunk.sealed_ns().unwrap_or_else(now_ns));
            self.held.entry(info.process).or_default().push_back(HeldChunk { index, full_ns });
            self.held_indexes.insert(index);
            chunk.drop_pages();
        }
        !is_first
    }

    /// Packs and recycles the chunks that filled before `kept_from_ns`, without their unused labels.
    /// While at most `max_held` are held, those that a process may still use stay.
    pub fn expire_chunks(
        &mut self,
        all: &[Chunk],
        output: &mut Output,
        kept_from_ns: u64,
        max_held: usize,
    ) -> io::Result<()> {
        for queue in self.held.values_mut() {
            loop {
                let reusable = if self.held_indexes.len() > max_held { 0 } else { REUSABLE_CHUNKS };
                if queue.get(reusable).is_none_or(|chunk| chunk.full_ns >= kept_from_ns) {
                    break;
                }
                let index = queue[0].index;
                if let Ok(position) = all.binary_search_by_key(&index, |chunk| chunk.index()) {
                    let is_unused = |kind, id| {
                        self.label_kinds.contains(&kind) && !self.use_counts.contains_key(&id)
                    };
                    pack_used_definitions(all[position], output, is_unused)?;
                }
                self.held_indexes.remove(&index);
                queue.pop_front();
            }
        }
        self.held.retain(|_, queue| !queue.is_empty());
        Ok(())
    }
}

fn pack_used_definitions(
    chunk: Chunk,
    output: &mut Output,
    is_unused: impl Fn(u32, u32) -> bool,
) -> io::Result<()> {
    let (mut records, mut used) = (chunk.records(), Vec::new());
    while let Some(definition) = Definition::decode(&mut records) {
        if !matches!(definition, Definition::Name { id, kind, .. } if is_unused(kind, id)) {
            used.extend(definition.encode());
        }
    }
    if !used.is_empty() {
        // With an offset past the chunk's end, a reader never takes it for a prefix of the original.
        output
            .write(Content::Piece { chunk: chunk.info(), offset: PAYLOAD_BYTES as u32 }, &used)?;
    }
    chunk.recycle();
    Ok(())
}
