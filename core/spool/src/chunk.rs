//! One chunk: written by one thread, read by anyone.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, fence};

use crate::{Anchor, sys};

pub const CHUNK_BYTES: usize = 64 << 10;
pub const PAYLOAD_BYTES: usize = CHUNK_BYTES - size_of::<Header>();

/// Chunks past these are only used while packing lags, and are not left in anyone's resident memory.
const RESIDENT_CHUNKS: usize = 48;

pub(crate) mod state {
    pub const UNRESERVED: u8 = 0;
    pub const FREE: u8 = 1;
    pub const CLAIMED: u8 = 2;
    pub const OPEN: u8 = 3;
    pub const SEALED: u8 = 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Definitions,
    Events,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkInfo {
    /// Counts the run's chunks from 1, in the order they were claimed.
    pub serial: u64,
    pub stream: Stream,
    /// Counts the run's processes from 1.
    pub process: u32,
    pub tid: u32,
    pub anchor: Anchor,
}

#[repr(C, align(64))]
struct Header {
    serial: AtomicU64,
    used: AtomicU32,
    is_events: AtomicU32,
    process: AtomicU32,
    tid: AtomicU32,
    ticks: AtomicU64,
    ns: AtomicU64,
    sealed_ns: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Chunk<'spool> {
    pub(crate) start: NonNull<u8>,
    index: usize,
    state: &'spool AtomicU8,
}

// SAFETY: the header is atomic, and published payload bytes do not change until the chunk is freed.
unsafe impl Send for Chunk<'_> {}

impl<'spool> Chunk<'spool> {
    /// # Safety
    /// `start` must address `CHUNK_BYTES` of reserved, shared mapping that lives as long as `state`.
    pub(crate) unsafe fn new(start: NonNull<u8>, index: usize, state: &'spool AtomicU8) -> Self {
        Self { start, index, state }
    }

    #[inline(always)]
    fn header(self) -> &'spool Header {
        // SAFETY: see `new`; a chunk is page-aligned and any bytes are a valid header.
        unsafe { self.start.cast().as_ref() }
    }

    #[inline(always)]
    fn payload(self) -> *mut u8 {
        self.start.as_ptr().wrapping_add(size_of::<Header>())
    }

    pub fn index(self) -> usize {
        self.index
    }

    /// Once true, [`Self::records`] is final.
    pub fn is_sealed(self) -> bool {
        self.state.load(Acquire) == state::SEALED
    }

    /// When it was sealed, on the host clock.
    pub fn sealed_ns(self) -> Option<u64> {
        self.is_sealed().then(|| self.header().sealed_ns.load(Relaxed))
    }

    pub fn info(self) -> ChunkInfo {
        let header = self.header();
        ChunkInfo {
            serial: header.serial.load(Acquire),
            stream: if header.is_events.load(Relaxed) == 0 {
                Stream::Definitions
            } else {
                Stream::Events
            },
            process: header.process.load(Relaxed),
            tid: header.tid.load(Relaxed),
            anchor: Anchor { ticks: header.ticks.load(Relaxed), ns: header.ns.load(Relaxed) },
        }
    }

    /// The published records. For the packer, or when there is none: otherwise use [`Self::copy`].
    pub fn records(self) -> &'spool [u8] {
        let used = (self.header().used.load(Acquire) as usize).min(PAYLOAD_BYTES);
        // SAFETY: within the chunk, and the writer only touches bytes past `used`.
        unsafe { std::slice::from_raw_parts(self.payload(), used) }
    }

    /// `None` if the packer recycled the chunk meanwhile, in which case the capture has it.
    pub fn copy(self) -> Option<(ChunkInfo, Vec<u8>)> {
        let info = self.info();
        let records = self.records().to_vec();
        fence(Acquire);
        (info.serial != 0 && self.header().serial.load(Relaxed) == info.serial)
            .then_some((info, records))
    }

    /// Only the packer calls this, once the capture has all of the chunk.
    pub fn recycle(self) {
        self.header().serial.store(0, Relaxed);
        self.leave(state::FREE);
    }

    fn leave(self, next: u8) {
        self.state.store(next, Release);
        self.drop_pages();
    }

    /// Stops the chunk counting toward this process's resident memory. Its contents stay.
    pub fn drop_pages(self) {
        if self.index >= RESIDENT_CHUNKS {
            sys::drop_shared_pages(self.start, CHUNK_BYTES);
        }
    }
}

/// The one writer of a chunk. Dropping it leaves the chunk open, as a forked child must.
pub struct ChunkWriter<'spool> {
    chunk: Chunk<'spool>,
    used: usize,
}

impl<'spool> ChunkWriter<'spool> {
    pub(crate) fn begin(chunk: Chunk<'spool>, info: ChunkInfo) -> Self {
        let header = chunk.header();
        header.used.store(0, Relaxed);
        header.is_events.store((info.stream == Stream::Events).into(), Relaxed);
        header.process.store(info.process, Relaxed);
        header.tid.store(info.tid, Relaxed);
        header.ticks.store(info.anchor.ticks, Relaxed);
        header.ns.store(info.anchor.ns, Relaxed);
        header.serial.store(info.serial, Release);
        chunk.state.store(state::OPEN, Release);
        Self { chunk, used: 0 }
    }

    pub fn serial(&self) -> u64 {
        self.chunk.header().serial.load(Relaxed)
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        PAYLOAD_BYTES - self.used
    }

    /// Lets `write` fill the free space, and publishes as many bytes as it returns.
    #[inline(always)]
    pub fn append(&mut self, write: impl FnOnce(&mut [u8]) -> usize) {
        // SAFETY: within the chunk; nobody else writes it, and readers stop at `used`.
        let free = unsafe {
            std::slice::from_raw_parts_mut(self.chunk.payload().add(self.used), self.room())
        };
        self.used += write(free).min(self.room());
        self.chunk.header().used.store(self.used as u32, Release);
    }

    /// False, with nothing written, if there is no room for all of `record`.
    pub fn append_bytes(&mut self, record: &[u8]) -> bool {
        let fits = record.len() <= self.room();
        if fits {
            self.append(|free| {
                free[..record.len()].copy_from_slice(record);
                record.len()
            });
        }
        fits
    }

    pub fn seal(self) {
        self.chunk.header().sealed_ns.store(sys::now_ns(), Relaxed);
        self.chunk.leave(state::SEALED);
    }
}
