//! Puts more items in order than fit in memory, through a temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::marker::PhantomData;
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys;

const HELD_BYTES: usize = 32 << 20;

pub type Key = (u64, u64);

/// Items with equal keys keep their order.
pub struct Sorter<T> {
    bytes: Vec<u8>,
    held: Vec<(Key, Range<usize>)>,
    most_bytes: usize,
    file: BufWriter<File>,
    /// The parts of the file, each in order.
    runs: Vec<Range<u64>>,
    items: PhantomData<T>,
}

struct Run<'a> {
    file: &'a File,
    rest: Range<u64>,
}

impl Read for Run<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = (self.rest.end - self.rest.start).min(bytes.len() as u64);
        sys::read_at(self.file, &mut bytes[..len as usize], self.rest.start)?;
        self.rest.start += len;
        Ok(len as usize)
    }
}

fn word(run: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    run.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}

fn next_key(run: &mut impl BufRead) -> io::Result<Option<Key>> {
    Ok(if run.fill_buf()?.is_empty() { None } else { Some((word(run)?, word(run)?)) })
}

impl<T: Serialize + DeserializeOwned> Sorter<T> {
    pub fn new() -> io::Result<Self> {
        let (bytes, held, runs, items) = Default::default();
        let file = BufWriter::with_capacity(1 << 16, tempfile::tempfile()?);
        Ok(Self { bytes, held, most_bytes: HELD_BYTES, file, runs, items })
    }

    pub fn push(&mut self, key: Key, item: &T) -> io::Result<()> {
        let start = self.bytes.len();
        postcard::to_extend(item, &mut self.bytes).map_err(io::Error::other)?;
        self.held.push((key, start..self.bytes.len()));
        if self.bytes.len() + size_of_val(&self.held[..]) < self.most_bytes {
            return Ok(());
        }
        self.spill()
    }

    fn spill(&mut self) -> io::Result<()> {
        self.held.sort_by_key(|item| item.0);
        for (key, place) in self.held.drain(..) {
            let words = [key.0, key.1, place.len() as u64].map(u64::to_le_bytes);
            self.file.write_all(words.as_flattened())?;
            self.file.write_all(&self.bytes[place])?;
        }
        self.bytes.clear();
        let start = self.runs.last().map_or(0, |run| run.end);
        // Seeking also flushes.
        self.runs.push(start..self.file.seek(io::SeekFrom::End(0))?);
        Ok(())
    }

    pub fn for_each<E: From<io::Error>>(
        mut self,
        mut visit: impl FnMut(Key, T) -> Result<(), E>,
    ) -> Result<(), E> {
        self.spill()?;
        (self.bytes, self.held) = Default::default();
        let file = self.file.get_ref();
        let open = |rest| BufReader::with_capacity(1 << 15, Run { file, rest });
        let mut runs = Vec::from_iter(self.runs.into_iter().map(open));
        let mut firsts = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            firsts.extend(next_key(run)?.map(|key| Reverse((key, index))));
        }
        while let Some(Reverse((key, index))) = firsts.pop() {
            let run = &mut runs[index];
            self.bytes.resize(word(run)? as usize, 0);
            run.read_exact(&mut self.bytes)?;
            visit(key, postcard::from_bytes(&self.bytes).map_err(io::Error::other)?)?;
            firsts.extend(next_key(run)?.map(|key| Reverse((key, index))));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sorts_stably_over_any_number_of_runs() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let item = |index| ((random.u64(..50), random.u64(..3)), index);
            let mut items: Vec<(Key, u64)> = (0..seed * 100).map(item).collect();
            let mut sorter = Sorter { most_bytes: 500 << (seed % 8), ..Sorter::new().unwrap() };
            items.iter().for_each(|(key, item)| sorter.push(*key, item).unwrap());
            let mut found = Vec::new();
            let keep = |key, item| {
                found.push((key, item));
                io::Result::Ok(())
            };
            sorter.for_each(keep).unwrap();
            items.sort_unstable();
            assert_eq!(found, items, "seed {seed}");
        }
    }
}
