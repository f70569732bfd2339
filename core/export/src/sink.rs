//! Writes on another thread, so that formatting and the system's copying go on at once.

use std::io::{self, Write};

use prof_analyze::{Batches, Worker};

use crate::Output;

const BATCH_BYTES: usize = 256 << 10;

/// Append whole records to `bytes`, and call [`Self::pass_on`] after each.
pub struct Sink {
    pub bytes: Vec<u8>,
    worker: Worker<Vec<u8>>,
}

impl Sink {
    pub fn new(mut output: Output) -> Self {
        let worker = Worker::start(move |batches: Batches<Vec<u8>>| {
            batches.for_each(|bytes| output.write_all(bytes).map(|()| bytes.clear()))?;
            output.flush()
        });
        Self { bytes: Vec::new(), worker }
    }

    #[inline]
    pub fn pass_on(&mut self) -> io::Result<()> {
        if self.bytes.len() < BATCH_BYTES {
            return Ok(());
        }
        self.worker.send(&mut self.bytes, Vec::new)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.worker.send(&mut self.bytes, Vec::new)?;
        self.worker.finish()
    }
}

/// Chained appends.
pub trait Append {
    fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self;
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self;
    /// LEB128.
    fn varint(&mut self, number: u64) -> &mut Self;
}

impl Append for Vec<u8> {
    #[inline(always)]
    fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(bytes.as_ref());
        self
    }

    #[inline(always)]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    #[inline(always)]
    fn varint(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
        self
    }
}
