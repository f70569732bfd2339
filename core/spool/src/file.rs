//! The spool file: making it, mapping it, and handing out chunks without a lock.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::chunk::state;
use crate::control::MAX_CHUNKS;
use crate::{
    CHUNK_BYTES, Chunk, ChunkInfo, ChunkWriter, Control, FORMAT_VERSION, Plan, Shortage, Stream,
    process, sys,
};

pub const MAX_SPOOL_BYTES: u64 = (MAX_CHUNKS * CHUNK_BYTES) as u64;

const MAGIC: u64 = u64::from_le_bytes(*b"PSPL\0\0\0\0") | (FORMAT_VERSION as u64) << 32;
const CONTROL_BYTES: usize = CHUNK_BYTES;
const _: () = assert!(size_of::<Control>() <= CONTROL_BYTES);

/// Mapped a piece at a time, so that `ulimit -v` is not spent on space that is never used.
const SEGMENT_CHUNKS: usize = 64;
const SEGMENT_BYTES: usize = SEGMENT_CHUNKS * CHUNK_BYTES;

/// Events may not take the last chunks: without definitions none of them could be read.
const KEPT_FOR_DEFINITIONS: usize = 1;
const MIN_CHUNKS: u64 = 3;

/// Each process holds a lock on the byte at its number, and the packer on this one.
const PACKER: u64 = 0;
/// In the number of a process that could not take its lock. It counts as present to the run's end.
const UNWATCHED: u32 = 1 << 31;

/// No descriptor is kept, because programs close and reuse them. A process that can no longer open the
/// file (it changed user, has no descriptor left, or the file was deleted) goes on through its mappings.
/// For that the file has its full length from the start, and takes up space only as chunks are claimed.
pub struct Spool {
    path: PathBuf,
    control: NonNull<Control>,
    segments: Box<[AtomicPtr<u8>]>,
}

// SAFETY: `control` holds only atomics and is mapped until drop.
unsafe impl Send for Spool {}
// SAFETY: as above.
unsafe impl Sync for Spool {}

/// Who still has a spool open.
pub struct Presence(File);

impl Presence {
    pub fn has_packer(&self) -> bool {
        sys::is_locked(&self.0, PACKER, 1)
    }

    pub fn has_process(&self, process: u32) -> bool {
        process & UNWATCHED != 0 || sys::is_locked(&self.0, process.into(), 1)
    }

    /// Waits until no other reader is moving this spool into its capture, and keeps them out until drop.
    pub fn wait_for_turn(&self) -> io::Result<()> {
        self.0.lock()
    }

    pub fn has_any_process(&self) -> bool {
        sys::is_locked(&self.0, PACKER + 1, u32::MAX.into())
    }
}

impl Spool {
    /// Makes a spool of at most `limit` bytes. The caller is its packer until it drops the file.
    pub fn create(
        path: &Path,
        limit: u64,
        ticker: crate::Ticker,
        capture: &Path,
    ) -> io::Result<(Self, File)> {
        let bytes = limit.min(MAX_SPOOL_BYTES).min(sys::file_size_limit());
        let chunks = bytes.saturating_sub(CONTROL_BYTES as u64) / CHUNK_BYTES as u64;
        if chunks < MIN_CHUNKS {
            let cause = if bytes == limit { "free space" } else { "`ulimit -f`" };
            let needed = (MIN_CHUNKS + 1) * CHUNK_BYTES as u64;
            return Err(io::Error::other(format!(
                "it needs {needed} bytes and {cause} allows {bytes}"
            )));
        }
        let file = sys::create_private(path)?;
        let spool = sys::lock(&file, PACKER)
            .and_then(|()| file.set_len(offset(chunks as usize)))
            .and_then(|()| sys::reserve(&file, 0, CONTROL_BYTES))
            .and_then(|()| Self::map(path))
            .inspect_err(|_| drop(std::fs::remove_file(path)))?;
        let control = spool.control();
        control.chunk_limit.store(chunks as u32, Relaxed);
        control.uses_cycle_counter.store((ticker == crate::Ticker::CycleCounter).into(), Relaxed);
        for (slot, &byte) in control.capture_path.iter().zip(capture.as_os_str().as_encoded_bytes())
        {
            slot.store(byte, Relaxed);
        }
        control.pid_namespace.store(process::get_pid_namespace(), Relaxed);
        control.windows.set_time(&Plan::default(), 0);
        control.magic.store(MAGIC, Release);
        Ok((spool, file))
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let spool = Self::map(path)?;
        let is_ours = spool.control().magic.load(Acquire) == MAGIC;
        is_ours
            .then_some(spool)
            .ok_or_else(|| io::Error::other("it is not a spool of this version"))
    }

    fn map(path: &Path) -> io::Result<Self> {
        let file = sys::open(path)?;
        if file.metadata()?.len() < CONTROL_BYTES as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let control = sys::map_shared(&file, 0, CONTROL_BYTES)?.cast();
        let segments = (0..MAX_CHUNKS / SEGMENT_CHUNKS).map(|_| AtomicPtr::default()).collect();
        Ok(Self { path: path.into(), control, segments })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the capture was when the run began.
    pub fn capture_path(&self) -> PathBuf {
        let bytes = self.control().capture_path.iter().map(|byte| byte.load(Relaxed));
        sys::path_from_bytes(bytes.take_while(|&byte| byte != 0).collect())
    }

    #[inline]
    pub fn control(&self) -> &Control {
        // SAFETY: mapped until drop, and any bytes are a valid `Control`.
        unsafe { self.control.as_ref() }
    }

    pub fn chunk_limit(&self) -> usize {
        self.control().chunk_limit.load(Relaxed) as usize
    }

    pub fn presence(&self) -> io::Result<Presence> {
        sys::open(&self.path).map(Presence)
    }

    /// Whether the packer is alive, or a process of the run records or could still begin to.
    pub fn is_in_use(&self) -> io::Result<bool> {
        let presence = self.presence()?;
        let mut known = self.control().known_processes.iter().map(|slot| slot.load(Relaxed));
        Ok(presence.has_packer()
            || presence.has_any_process()
            || known.any(|identity| identity != 0 && process::is_alive(identity))
            || process::any_process_has_spool_variable(&self.path)
            // A process may have joined during the scan.
            || presence.has_any_process())
    }

    /// False in another container than the run's, where [`Self::is_in_use`] sees only the locks.
    pub fn are_processes_visible(&self) -> bool {
        [0, process::get_pid_namespace()].contains(&self.control().pid_namespace.load(Relaxed))
    }

    /// Gives the calling process its number, and marks it present until it exits or execs.
    pub fn join(&self) -> u32 {
        let control = self.control();
        control.joined(std::process::id()).store(true, Relaxed);
        let process = control.last_process.fetch_add(1, Relaxed) % (UNWATCHED - 1) + 1;
        let locked =
            sys::open(&self.path).and_then(|file| sys::lock_for_life(&file, process.into()));
        if locked.is_ok() { process } else { process | UNWATCHED }
    }

    /// Takes the lowest free chunk, which keeps the memory in use small.
    pub fn claim(
        &self,
        stream: Stream,
        process: u32,
        tid: u32,
    ) -> Result<ChunkWriter<'_>, Shortage> {
        let control = self.control();
        let kept = if stream == Stream::Events { KEPT_FOR_DEFINITIONS } else { 0 };
        let limit = self.chunk_limit().saturating_sub(kept);
        for (index, slot) in control.states.iter().enumerate().take(limit) {
            let was = slot.load(Relaxed);
            if was > state::FREE
                || slot.compare_exchange(was, state::CLAIMED, Acquire, Relaxed).is_err()
            {
                continue;
            }
            let chunk = (self.chunk(index).map_err(|_| Shortage::Unreachable))
                .and_then(
                    |chunk| if was == state::UNRESERVED { self.reserve(chunk) } else { Ok(chunk) },
                )
                .inspect_err(|_| slot.store(was, Release))?;
            control.chunks_used.fetch_max(index as u32 + 1, Release);
            let serial = control.last_serial.fetch_add(1, Relaxed) + 1;
            let anchor = control.ticker().anchor();
            return Ok(ChunkWriter::begin(
                chunk,
                ChunkInfo { serial, stream, process, tid, anchor },
            ));
        }
        Err(Shortage::SpoolFull)
    }

    /// Writing to a mapping with no space behind it is SIGBUS, and to a file past the limit SIGXFSZ.
    fn reserve<'a>(&self, chunk: Chunk<'a>) -> Result<Chunk<'a>, Shortage> {
        let is_allowed = offset(chunk.index() + 1) <= sys::file_size_limit();
        let reserved = match sys::open(&self.path).ok().filter(|_| is_allowed) {
            Some(file) => sys::reserve(&file, offset(chunk.index()), CHUNK_BYTES),
            None => sys::reserve_mapped(chunk.start, CHUNK_BYTES),
        };
        reserved.map(|()| chunk).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput if is_allowed => Shortage::Unreachable,
            _ => Shortage::NoSpace,
        })
    }

    /// The chunks that hold records.
    pub fn chunks(&self) -> io::Result<Vec<Chunk<'_>>> {
        let control = self.control();
        let states = control.states.iter().take(control.chunks_used.load(Acquire) as usize);
        let written = states.enumerate().filter(|(_, state)| state.load(Acquire) >= state::OPEN);
        let written: Vec<usize> = written.map(|(index, _)| index).collect();
        // A spool that was cut short would be SIGBUS to read.
        let bytes = std::fs::metadata(&self.path).map_or(u64::MAX, |file| file.len());
        written
            .into_iter()
            .filter(|index| offset(index + 1) <= bytes)
            .map(|index| self.chunk(index))
            .collect()
    }

    /// Appends the first `len` bytes of a chunk that [`Self::chunks`] gave, without keeping it resident.
    pub fn read(&self, index: usize, len: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        let is_written = self
            .control()
            .states
            .get(index)
            .is_some_and(|state| state.load(Acquire) >= state::OPEN);
        let chunk = if is_written {
            self.chunk(index)?
        } else {
            return Err(io::ErrorKind::NotFound.into());
        };
        bytes.extend(chunk.records().iter().take(len));
        chunk.drop_pages();
        Ok(())
    }

    fn chunk(&self, index: usize) -> io::Result<Chunk<'_>> {
        let (slot, within) = (&self.segments[index / SEGMENT_CHUNKS], index % SEGMENT_CHUNKS);
        let segment = loop {
            if let Some(segment) = NonNull::new(slot.load(Acquire)) {
                break segment;
            }
            let mapped = self.map_segment(index / SEGMENT_CHUNKS)?;
            if slot
                .compare_exchange(std::ptr::null_mut(), mapped.as_ptr(), AcqRel, Acquire)
                .is_err()
            {
                // SAFETY: another thread mapped the segment first, so nothing has seen this mapping.
                unsafe { sys::unmap(mapped, SEGMENT_BYTES) };
            }
        };
        // SAFETY: inside the segment, which is mapped until drop; callers touch reserved chunks only.
        Ok(unsafe {
            Chunk::new(segment.add(within * CHUNK_BYTES), index, &self.control().states[index])
        })
    }

    fn map_segment(&self, segment: usize) -> io::Result<NonNull<u8>> {
        let start = |segment: usize| offset(segment * SEGMENT_CHUNKS);
        if let Ok(file) = sys::open(&self.path) {
            return sys::map_shared(&file, start(segment), SEGMENT_BYTES);
        }
        let mapped = |at: usize| Some((NonNull::new(self.segments[at].load(Acquire))?, start(at)));
        let (nearest, its_start) =
            (0..segment).rev().find_map(mapped).unwrap_or((self.control.cast(), 0));
        sys::map_beyond(nearest, (start(segment) - its_start) as usize, SEGMENT_BYTES)
    }
}

fn offset(chunk: usize) -> u64 {
    (CONTROL_BYTES + chunk * CHUNK_BYTES) as u64
}

impl Drop for Spool {
    fn drop(&mut self) {
        let segments = self.segments.iter().filter_map(|slot| NonNull::new(slot.load(Acquire)));
        let mappings =
            segments.map(|at| (at, SEGMENT_BYTES)).chain([(self.control.cast(), CONTROL_BYTES)]);
        for (start, bytes) in mappings {
            // SAFETY: every chunk borrows the spool, so none is left.
            unsafe { sys::unmap(start, bytes) };
        }
    }
}
