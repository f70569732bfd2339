//! The file's framing: a signature, then checksummed blocks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use prof_spool::{Anchor, ChunkInfo, FORMAT_VERSION, Stream};

use crate::{Ending, sys};

pub const SIGNATURE: [u8; 8] = *b"\x89PROF\r\n\x1a";
pub const PREAMBLE_BYTES: usize = SIGNATURE.len() + 4;

pub const MAGIC: [u8; 4] = *b"\xb1BLK";
pub const HEADER_BYTES: usize = 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Run,
    Ending,
    /// Whole records of a chunk, from `offset` on.
    Piece {
        chunk: ChunkInfo,
        offset: u32,
    },
    /// Counters added afterwards to work that the chunk `serial` submitted.
    Counters {
        serial: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub content: Content,
    pub len: u32,
    pub checksum: u32,
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// Replaces `block` with the header and the payload.
fn encode(content: Content, payload: &[u8], block: &mut Vec<u8>) {
    let (kind, body) = match content {
        Content::Run => (1, [0; 4]),
        Content::Ending => (2, [0; 4]),
        Content::Counters { serial } => (5, [serial, 0, 0, 0]),
        Content::Piece { chunk, .. } => (
            if chunk.stream == Stream::Definitions { 3 } else { 4 },
            [chunk.serial, pair(chunk.process, chunk.tid), chunk.anchor.ticks, chunk.anchor.ns],
        ),
    };
    let offset = if let Content::Piece { offset, .. } = content { offset } else { 0 };
    let words = [pair(u32::from_le_bytes(MAGIC), kind)]
        .into_iter()
        .chain(body)
        .chain([pair(offset, payload.len() as u32)]);
    block.clear();
    block.extend(words.flat_map(u64::to_le_bytes));
    block.extend(crc32fast::hash(payload).to_le_bytes());
    block.extend(crc32fast::hash(block).to_le_bytes());
    block.extend_from_slice(payload);
}

/// A failed write leaves the file as it was.
pub struct Output {
    file: File,
    end: u64,
    block: Vec<u8>,
}

impl Output {
    /// With an `end` of 0 it begins the file.
    pub fn new(file: File, end: u64) -> io::Result<Self> {
        if end == 0 {
            sys::write_at(&file, &[&SIGNATURE[..], &FORMAT_VERSION.to_le_bytes()].concat(), 0)?;
        }
        Ok(Self { file, end: end.max(PREAMBLE_BYTES as u64), block: Vec::new() })
    }

    pub fn write(&mut self, content: Content, payload: &[u8]) -> io::Result<()> {
        encode(content, payload, &mut self.block);
        sys::write_at(&self.file, &self.block, self.end)
            .inspect_err(|_| drop(self.file.set_len(self.end)))?;
        self.end += self.block.len() as u64;
        Ok(())
    }

    pub fn write_chunk(&mut self, chunk: ChunkInfo, records: &[u8]) -> io::Result<()> {
        self.write(Content::Piece { chunk, offset: 0 }, records)
    }

    pub fn end(&mut self, ending: &Ending) -> io::Result<()> {
        self.write(Content::Ending, &serde_json::to_vec(ending)?)?;
        sys::confirm_written(&self.file)
    }

    /// Appends the blocks of `source` from `start` on.
    pub fn copy_blocks(&mut self, source: &Self, start: u64) -> io::Result<()> {
        (&source.file).seek(SeekFrom::Start(start))?;
        (&self.file).seek(SeekFrom::Start(self.end))?;
        self.end += io::copy(&mut (&source.file).take(source.end - start), &mut &self.file)?;
        Ok(())
    }

    pub fn byte_count(&self) -> u64 {
        self.end
    }

    pub fn into_file(self) -> File {
        self.file
    }
}

impl Header {
    pub fn decode(bytes: &[u8; HEADER_BYTES]) -> Option<Self> {
        let half = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        if !bytes.starts_with(&MAGIC) || crc32fast::hash(&bytes[..HEADER_BYTES - 4]) != half(13) {
            return None;
        }
        let anchor = Anchor { ticks: word(3), ns: word(4) };
        let piece = |stream| Content::Piece {
            chunk: ChunkInfo { serial: word(1), stream, process: half(4), tid: half(5), anchor },
            offset: half(10),
        };
        let content = match half(1) {
            1 => Content::Run,
            2 => Content::Ending,
            3 => piece(Stream::Definitions),
            4 => piece(Stream::Events),
            5 => Content::Counters { serial: word(1) },
            _ => return None,
        };
        Some(Self { content, len: half(11), checksum: half(12) })
    }
}
