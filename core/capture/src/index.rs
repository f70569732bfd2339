//! Finds a capture's blocks, stepping over damage, and puts chunks together from their pieces.

use std::fs::File;
use std::io;

use prof_spool::{Anchor, ChunkInfo, PAYLOAD_BYTES, Spool, Stream};
use serde::de::DeserializeOwned;

use crate::block::{Content, HEADER_BYTES, Header, MAGIC, PREAMBLE_BYTES};
use crate::{Ending, RunInfo, sys};

/// Events are within a chunk's size.
const MAX_BLOCK_BYTES: usize = 64 << 20;

pub enum Source {
    /// A block that the end of the file cuts short has no checksum to go by.
    File {
        position: u64,
        checksum: Option<u32>,
    },
    Copied(Box<[u8]>),
    /// The index of a chunk in a spool that nobody recycles.
    Spool(usize),
}

pub struct Piece {
    pub chunk: ChunkInfo,
    pub offset: usize,
    pub len: usize,
    pub source: Source,
}

impl Piece {
    /// Replaces `bytes` with the piece's records. False if they are damaged.
    pub fn read(
        &self,
        file: &File,
        spool: Option<&Spool>,
        bytes: &mut Vec<u8>,
    ) -> io::Result<bool> {
        bytes.clear();
        match (&self.source, spool) {
            (&Source::File { position, checksum }, _) => {
                bytes.resize(self.len, 0);
                sys::read_at(file, bytes, position)?;
                return Ok(checksum.is_none_or(|checksum| checksum == crc32fast::hash(bytes)));
            }
            (Source::Copied(records), _) => bytes.extend_from_slice(records),
            (&Source::Spool(index), Some(spool)) => spool.read(index, self.len, bytes)?,
            (Source::Spool(_), None) => return Ok(false),
        }
        Ok(true)
    }

    pub fn is_cut_short(&self) -> bool {
        matches!(self.source, Source::File { checksum: None, .. })
    }
}

#[derive(Default)]
pub struct Index {
    pub ending: Option<Ending>,
    pub pieces: Vec<Piece>,
    pub counter_pieces: Vec<Piece>,
    /// Where the last whole block ends.
    pub whole_bytes: u64,
    pub damaged_places: u64,
    pub is_cut_short: bool,
}

fn header_at(file: &File, position: u64) -> io::Result<Option<Header>> {
    let mut bytes = [0; HEADER_BYTES];
    sys::read_at(file, &mut bytes, position)?;
    Ok(Header::decode(&bytes))
}

fn json<T: DeserializeOwned>(file: &File, header: Header, position: u64) -> Option<T> {
    let mut bytes = vec![0; MAX_BLOCK_BYTES.min(header.len as usize)];
    sys::read_at(file, &mut bytes, position).ok()?;
    serde_json::from_slice(&bytes).ok().filter(|_| crc32fast::hash(&bytes) == header.checksum)
}

pub fn run_info(file: &File) -> Option<RunInfo> {
    let header = header_at(file, PREAMBLE_BYTES as u64)
        .ok()?
        .filter(|header| header.content == Content::Run)?;
    json(file, header, (PREAMBLE_BYTES + HEADER_BYTES) as u64)
}

/// The first valid header at or after `position`, or `size`.
fn next_header(file: &File, mut position: u64, size: u64) -> io::Result<u64> {
    let mut window = vec![0; 64 << 10];
    while size - position >= HEADER_BYTES as u64 {
        window.truncate((size - position).min(window.len() as u64) as usize);
        sys::read_at(file, &mut window, position)?;
        let is_header = |at: &usize| window[*at..].first_chunk().and_then(Header::decode).is_some();
        if let Some(at) = memchr::memmem::find_iter(&window, &MAGIC).find(is_header) {
            return Ok(position + at as u64);
        }
        position += (window.len() - HEADER_BYTES + 1) as u64;
    }
    Ok(size)
}

pub fn scan(file: &File) -> io::Result<Index> {
    let size = file.metadata()?.len();
    let mut position = PREAMBLE_BYTES as u64;
    let mut index = Index { whole_bytes: position, ..Index::default() };
    while position + HEADER_BYTES as u64 <= size {
        let Some(header) = header_at(file, position)? else {
            index.damaged_places += 1;
            position = next_header(file, position + 1, size)?;
            continue;
        };
        let start = position + HEADER_BYTES as u64;
        position = start + u64::from(header.len);
        let is_whole = position <= size;
        if is_whole {
            index.whole_bytes = position;
        }
        let (chunk, offset, pieces, most_bytes) = match header.content {
            Content::Run => continue,
            Content::Ending => {
                match is_whole.then(|| json(file, header, start)).flatten() {
                    None => index.damaged_places += u64::from(is_whole),
                    ending => index.ending = ending,
                }
                continue;
            }
            Content::Piece { chunk, offset } => {
                let most =
                    if chunk.stream == Stream::Events { PAYLOAD_BYTES } else { MAX_BLOCK_BYTES };
                (chunk, offset as usize, &mut index.pieces, most)
            }
            Content::Counters { serial } => {
                let (stream, anchor) = (Stream::Events, Anchor::default());
                let chunk = ChunkInfo { serial, stream, process: 0, tid: 0, anchor };
                (chunk, 0, &mut index.counter_pieces, MAX_BLOCK_BYTES)
            }
        };
        let len = (position.min(size) - start) as usize;
        let source =
            Source::File { position: start, checksum: is_whole.then_some(header.checksum) };
        if offset + len <= most_bytes {
            pieces.push(Piece { chunk, offset, len, source });
        } else {
            index.damaged_places += 1;
        }
    }
    index.is_cut_short = position != size;
    Ok(index)
}
