//! Moves records from the spool to the capture file, with ordinary writes.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use prof_spool::{Anchor, Chunk, ChunkInfo, Presence, Spool, Stream};
use rustc_hash::FxHashMap;

use crate::block::{Content, Output};
use crate::flight::{FlightRecorder, Retention};
use crate::run::shortages;
use crate::{Ending, KeepLast, Note, RunInfo, sys};

/// How long a quiet thread's events, or a dead process's chunks, stay only in the spool.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

/// Stands in for the backend in notes about windows.
const WINDOW: &str = "window";

/// A failed write changes nothing: the records stay in the spool, and the next call tries again.
pub struct Packer {
    output: Output,
    spool: Spool,
    presence: Presence,
    /// How many bytes of each open chunk the file has, by serial.
    packed: FxHashMap<u64, usize>,
    /// With the number of processes that had begun by then.
    last_sweep: (Instant, usize),
    /// Only the run's own packer knows that its clock is still the one the events were stamped with.
    is_live: bool,
    flight: Option<FlightRecorder>,
    /// The run block, and the file offset at which it ends.
    run: (RunInfo, u64),
    has_packed_events: bool,
}

/// Whether a pass over the spool takes open chunks too.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Take {
    Sealed,
    Everything,
}

impl Packer {
    /// Begins a capture in an empty `file`. Fills in the spool and the file's identity in `run`.
    pub fn start(file: File, spool: Spool, mut run: RunInfo) -> io::Result<Self> {
        (run.spool, run.file_id) = (spool.path().into(), sys::file_id(&file)?);
        run.redact();
        let mut packer = Self::resume(file, 0, spool, FxHashMap::default())?;
        packer.is_live = true;
        packer.output.write(Content::Run, &serde_json::to_vec(&run)?)?;
        packer.run = (run, packer.output.byte_count());
        Ok(packer)
    }

    /// Copies the capture into an empty `file` and goes on there. On failure nothing changes.
    pub fn move_to(&mut self, file: File) -> io::Result<()> {
        let (run, run_end) = &self.run;
        let run = RunInfo { file_id: sys::file_id(&file)?, ..run.clone() };
        let mut output = Output::new(file, 0)?;
        output.write(Content::Run, &serde_json::to_vec(&run)?)?;
        let new_run_end = output.byte_count();
        output.copy_blocks(&self.output, *run_end)?;
        (self.output, self.run) = (output, (run, new_run_end));
        Ok(())
    }

    /// Whether the run has recorded any event so far.
    pub fn has_events(&self) -> bool {
        let is_events = |chunk: &Chunk| chunk.info().stream == Stream::Events;
        self.has_packed_events || self.spool.chunks().is_ok_and(|all| all.iter().any(is_events))
    }

    pub(crate) fn resume(
        file: File,
        end: u64,
        spool: Spool,
        packed: FxHashMap<u64, usize>,
    ) -> io::Result<Self> {
        let (output, presence) = (Output::new(file, end)?, spool.presence()?);
        Ok(Self {
            output,
            spool,
            presence,
            packed,
            last_sweep: (Instant::now(), 0),
            is_live: false,
            flight: None,
            run: Default::default(),
            has_packed_events: false,
        })
    }

    /// From now until [`Self::finish`], events stay in the spool and the oldest are dropped.
    pub fn keep_last(&mut self, keep: KeepLast) {
        self.flight = Some(FlightRecorder::new(keep));
    }

    pub fn spool(&self) -> &Spool {
        &self.spool
    }

    /// Call this often during the run. Gives the number of chunks that have filled since.
    pub fn pack(&mut self) -> io::Result<usize> {
        // Each process that dies leaves two chunks, which only a sweep frees.
        let processes = self.spool.control().process_count() as usize;
        let is_sweep_due = self.last_sweep.0.elapsed() >= SWEEP_INTERVAL
            || processes.saturating_sub(self.last_sweep.1) > self.spool.chunk_limit() / 16;
        if is_sweep_due {
            self.last_sweep = (Instant::now(), processes);
        }
        self.pass(if is_sweep_due { Take::Everything } else { Take::Sealed })
    }

    fn pass(&mut self, take: Take) -> io::Result<usize> {
        let is_final = |chunk: Chunk| {
            chunk.is_sealed()
                || (take == Take::Everything && !self.presence.has_process(chunk.info().process))
        };
        // Events are measured before definitions, and written after them, so that the file never has
        // an event without its name.
        let (mut ready, mut filled) = (Vec::new(), 0);
        for stream in [Stream::Events, Stream::Definitions] {
            let mut chunks = self.spool.chunks()?;
            if let Some(flight) = &mut self.flight {
                let spool = (&self.spool, &self.presence);
                filled += flight.take_chunks(spool, &mut self.output, &mut chunks, is_final)?;
            }
            for chunk in chunks.into_iter().filter(|chunk| chunk.info().stream == stream) {
                let is_final = is_final(chunk);
                if is_final
                    || take == Take::Everything
                    || (stream == Stream::Definitions && !ready.is_empty())
                {
                    ready.push((chunk.info(), chunk.records(), is_final.then_some(chunk)));
                }
            }
        }
        ready.sort_by_key(|(info, ..)| (info.stream, info.serial));

        for (info, records, finished) in ready {
            let offset = self.packed.get(&info.serial).copied().unwrap_or(0);
            if records.len() > offset {
                let anchor =
                    if self.is_live { self.spool.control().ticker().anchor() } else { info.anchor };
                let content =
                    Content::Piece { chunk: ChunkInfo { anchor, ..info }, offset: offset as u32 };
                self.output.write(content, &records[offset..])?;
                self.packed.insert(info.serial, records.len());
                self.has_packed_events |= info.stream == Stream::Events;
            }
            // Without a live packer, readers use the spool's chunks where they are.
            if let Some(chunk) = finished.filter(|_| self.is_live) {
                chunk.recycle();
                self.packed.remove(&info.serial);
                filled += 1;
            }
        }
        Ok(filled)
    }

    /// Packs the rest and ends the capture. The spool is removed, unless `ending.spool_kept` is set, a
    /// process still records or the file could not take everything: then opening the capture takes in the rest.
    pub fn finish(mut self, mut ending: Ending) -> io::Result<()> {
        ending.spool_kept |= self.presence.has_any_process();
        if self.flight.is_some() {
            self.pass(Take::Everything)?;
        }
        if let Some(mut flight) = self.flight.take() {
            let unlisted_count =
                flight.finish(&self.spool, &mut self.output, !ending.spool_kept)?;
            if unlisted_count > 0 {
                ending.notes.push(Note::from_prof(format!(
                    "up to {unlisted_count} more kernels and commands from before the kept time \
                     never ended, and are not listed"
                )));
            }
        }
        self.pass(Take::Everything)?;
        let windows = &self.spool.control().windows;
        Retention::from_spool(self.spool.control()).store(&mut ending);
        let dropped = (ending.kept_from_ns != 0)
            .then(|| "only the end of the run was kept by the flight recorder, as asked".into());
        ending.notes.retain(|note| note.backend != WINDOW);
        ending.notes.extend(
            windows
                .labels()
                .into_iter()
                .chain(dropped)
                .map(|text| Note { backend: WINDOW.into(), text }),
        );
        ending.lost = shortages(self.spool.control());
        if self.is_live {
            (ending.end, ending.is_final) = (self.now(), !ending.spool_kept);
        }
        self.output.end(&ending)?;
        if !ending.spool_kept {
            // A spool that someone else removed first is just as gone.
            let _ = std::fs::remove_file(self.spool.path());
        }
        Ok(())
    }

    fn now(&self) -> Anchor {
        self.spool.control().ticker().anchor()
    }
}
