//! Opens a capture in whatever state it is.

use std::fs::File;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prof_spool::events::{Decoder, Record};
use prof_spool::{ChunkInfo, Definition, FORMAT_VERSION, Spool, Stream};

use crate::block::{PREAMBLE_BYTES, SIGNATURE};
use crate::catalog::CatalogBuilder;
use crate::clock::{Line, get_plausible_times};
use crate::flight::Retention;
use crate::index::{self, Piece, Source};
use crate::join::Joiner;
use crate::ranges::ForeignEnds;
use crate::run::shortages;
use crate::writer::Counted;
use crate::{Catalog, Category, Event, Exit, Loss, Note, RunInfo, sys};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path} is not a prof capture: {cause}. Captures are written by `prof run -o FILE`")]
    Foreign { path: PathBuf, cause: &'static str },
    #[error(
        "{path} has format version {version}, and this prof reads up to {FORMAT_VERSION}: upgrade prof to open it"
    )]
    Newer { path: PathBuf, version: u32 },
    #[error("cannot add the other runs' counters to {path}: {cause}")]
    Unjoined { path: PathBuf, cause: io::Error },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The program is still running, so "unfinished" means "in progress".
    Running,
    Ended(Exit),
    /// `prof` did not see the program end, or the file has lost its end.
    Interrupted,
    /// Read from another tool's files.
    Imported,
}

/// Events that are known only by their sum.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    /// Into [`Catalog::names`].
    pub name: usize,
    pub count: u64,
    pub total_ns: u64,
}

/// What a capture lacks. Known only once its events have been read.
#[derive(Clone, Debug, Default)]
pub struct Gaps {
    pub lost: Vec<Loss>,
    pub notes: Vec<Note>,
    pub is_damaged: bool,
}

pub struct Capture {
    pub path: PathBuf,
    pub run: RunInfo,
    pub progress: Progress,
    /// When the run ended, or was last heard from, on the host clock.
    pub end_ns: u64,
    pub catalog: Catalog,
    /// Only an import has any.
    pub totals: Vec<Total>,
    pub(crate) file: File,
    spool: Option<Spool>,
    event_pieces: Vec<Piece>,
    counter_pieces: Vec<Piece>,
    host_clock: Line,
    plausible_times: RangeInclusive<u64>,
    pub(crate) gaps: Gaps,
    damaged_places: u64,
    decoded_bytes: AtomicU64,
    retention: Retention,
}

impl Capture {
    /// If the run left a spool on this machine, its records are taken in too; once nothing writes to it
    /// any more they are moved into the file, and the spool is removed.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause| Error::Unreadable { path: path.into(), cause };
        let foreign = |cause| Error::Foreign { path: path.into(), cause };
        // Opening a named pipe would wait for a writer.
        if !path.metadata().map_err(unreadable)?.is_file() {
            return Err(foreign("it is not a regular file"));
        }
        let file = File::open(path).map_err(unreadable)?;
        let mut preamble = [0; PREAMBLE_BYTES];
        match sys::read_at(&file, &mut preamble, 0) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return Err(foreign(
                    "it is empty or too short, as when prof is killed before the program starts",
                ));
            }
            result => result.map_err(unreadable)?,
        }
        let [signature @ .., a, b, c, d] = preamble;
        let run = index::run_info(&file);
        if signature != SIGNATURE && run.is_none() {
            return Err(foreign("it does not begin like one"));
        }
        let version = u32::from_le_bytes([a, b, c, d]);
        if version > FORMAT_VERSION {
            return Err(Error::Newer { path: path.into(), version });
        }
        // Whatever stops this, the spool is still there and is read below.
        let _ = crate::settle(path);
        Self::read(path, file, run).map_err(unreadable)
    }

    pub(crate) fn read(path: &Path, file: File, run: Option<RunInfo>) -> io::Result<Self> {
        let mut damaged_places = u64::from(run.is_none());
        let mut run = run.unwrap_or_default();
        run.redact();
        // The spool comes first: what the packer recycles meanwhile is then in the file.
        let spool = Spool::open(&run.spool).ok();
        let presence = spool.as_ref().and_then(|spool| spool.presence().ok());
        let has_packer = presence.as_ref().is_some_and(|presence| presence.has_packer());
        let mut pieces =
            spool.as_ref().map_or(Ok(Vec::new()), |spool| spool_pieces(spool, has_packer))?;
        let index = index::scan(&file)?;
        damaged_places += index.damaged_places;
        pieces.extend(index.pieces);
        pieces.sort_by_key(|piece| (piece.chunk.stream, piece.chunk.serial, piece.offset));
        let mut counter_pieces = index.counter_pieces;
        counter_pieces.sort_by_key(|piece| piece.chunk.serial);

        let ending = index.ending.clone().unwrap_or_default();
        let anchors = pieces.iter().map(|piece| piece.chunk.anchor).chain([run.start, ending.end]);
        let (end_ns, host_clock) =
            (anchors.clone().map(|anchor| anchor.ns).max(), Line::through_anchors(anchors));
        let event_pieces = pieces
            .split_off(pieces.partition_point(|piece| piece.chunk.stream == Stream::Definitions));

        let (mut catalog, mut bytes, mut read_up_to) =
            (CatalogBuilder::default(), Vec::new(), (0, 0usize));
        for piece in pieces {
            if !piece.read(&file, spool.as_ref(), &mut bytes)? {
                damaged_places += 1;
                continue;
            }
            let known: usize = if read_up_to.0 == piece.chunk.serial { read_up_to.1 } else { 0 };
            let mut rest = bytes.get(known.saturating_sub(piece.offset)..).unwrap_or_default();
            while let Some(definition) = Definition::decode(&mut rest) {
                catalog.add(piece.chunk.process, definition);
            }
            read_up_to = (piece.chunk.serial, known.max(piece.offset + piece.len - rest.len()));
        }
        event_pieces.iter().for_each(|piece| _ = catalog.process(piece.chunk.process));
        let (catalog, mut notes) = catalog.finish(end_ns.filter(|_| ending.exit.is_some()));
        let retention = match &spool {
            Some(spool) => Retention::from_spool(spool.control()),
            None => Retention::from_ending(&ending),
        };
        notes.extend(ending.notes);
        let plausible_times = match ending.is_final {
            true => get_plausible_times(run.start.ns, ending.end.ns),
            false => 0..=u64::MAX,
        };

        let is_in_use = spool.as_ref().is_some_and(|spool| spool.is_in_use().unwrap_or(false));
        let progress = match ending.exit {
            Some(exit) => Progress::Ended(exit),
            None if is_in_use => Progress::Running,
            None => Progress::Interrupted,
        };
        let is_missing_its_end = spool.is_none() && (index.ending.is_none() || ending.spool_kept);
        let is_cut_short = is_missing_its_end && index.is_cut_short;
        let RunInfo { host, spool: spool_path, .. } = &run;
        if is_missing_its_end && ending.spool_kept && !is_cut_short {
            notes.push(Note::from_prof(format!(
                "some of the program's processes outlived it. What they recorded afterwards, if \
                 anything, is in {} on {host}: open the capture there",
                spool_path.display()
            )));
        } else if is_missing_its_end {
            let what =
                if is_cut_short { "the file is cut short" } else { "the capture has no end" };
            notes.push(Note::from_prof(format!(
                "{what}. If this is a partial copy, copy it again. If the run is still going or was \
                 interrupted, the rest is in {} on {host}: open the capture there",
                spool_path.display()
            )));
        } else if ending.exit.is_some() && ending.spool_kept && is_in_use {
            notes.push(Note::from_prof(
                "some of the program's processes are still running and being recorded: \
                 `prof report` takes in what they add",
            ));
        }
        let lost = spool.as_ref().map_or(ending.lost, |spool| shortages(spool.control()));
        let (path, end_ns, gaps) =
            (path.into(), end_ns.unwrap_or(0), Gaps { lost, notes, is_damaged: is_cut_short });
        Ok(Self {
            path,
            run,
            progress,
            end_ns,
            catalog,
            totals: Vec::new(),
            file,
            spool,
            event_pieces,
            counter_pieces,
            host_clock,
            plausible_times,
            gaps,
            damaged_places,
            decoded_bytes: AtomicU64::new(0),
            retention,
        })
    }

    /// The notes that are known before the events are read.
    pub fn notes(&self) -> &[Note] {
        &self.gaps.notes
    }

    /// Gives every event once, roughly in order of time; the unfinished ones come last, oldest first.
    /// A thread's calls come in the order they returned. It may be called again for another pass.
    pub fn events<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<Gaps, E> {
        let mut visit = |event: &Event| self.retention.visit_if_kept(event, &mut visit);
        let unreadable = |cause| Error::Unreadable { path: self.path.clone(), cause };
        let foreign_ends = self.foreign_ends().map_err(unreadable)?;
        let mut joiner = Joiner::new(
            &self.catalog,
            &self.host_clock,
            self.plausible_times.clone(),
            foreign_ends,
        );
        let (mut records, mut bytes, mut damaged_places) =
            (Vec::new(), Vec::new(), self.damaged_places);
        let mut added = self.counter_pieces.iter().peekable();
        for pieces in self.chunks() {
            while let Some(piece) = added.next_if(|it| it.chunk.serial <= pieces[0].chunk.serial) {
                let counted = self.read_counters(piece, &mut bytes).map_err(unreadable)?;
                damaged_places += u64::from(counted.is_none());
                counted.into_iter().flatten().for_each(|counted| joiner.add_counters(counted));
            }
            let is_whole = self.read_chunk(pieces, &mut records, &mut bytes).map_err(unreadable)?;
            let decoded_all = joiner.add_chunk(pieces[0].chunk, &records, &mut visit)?;
            if let Some(ends) = self.retention.close_pinned_chunk(pieces[0].chunk, &records) {
                joiner.add_chunk(pieces[0].chunk, &ends, &mut visit)?;
            }
            self.decoded_bytes.fetch_add(records.len() as u64, Relaxed);
            damaged_places +=
                u64::from(!is_whole || !(decoded_all || pieces.iter().any(Piece::is_cut_short)));
        }
        let (last_chunk, ends) = self.retention.encode_unfinished_work();
        joiner.add_chunk(last_chunk, &ends, &mut visit)?;
        let mut gaps = self.gaps.clone();
        gaps.lost.extend(joiner.finish(&mut visit)?);
        if damaged_places > 0 {
            gaps.is_damaged = true;
            gaps.notes.push(Note::from_prof(format!(
                "the capture is damaged in {damaged_places} place(s). Everything that is whole was read; \
                 work whose end was in a damaged part shows as unfinished"
            )));
        }
        Ok(gaps)
    }

    fn chunks(&self) -> impl Iterator<Item = &[Piece]> {
        self.event_pieces.chunk_by(|a, b| a.chunk.serial == b.chunk.serial)
    }

    /// Replaces `records` with a chunk's. False if some are damaged.
    fn read_chunk(
        &self,
        pieces: &[Piece],
        records: &mut Vec<u8>,
        bytes: &mut Vec<u8>,
    ) -> io::Result<bool> {
        records.clear();
        let mut is_whole = true;
        for piece in pieces {
            // Records depend on those before them in the chunk, so none can be read past a hole.
            let known = records.len().checked_sub(piece.offset);
            match (piece.read(&self.file, self.spool.as_ref(), bytes)?, known) {
                (true, Some(known)) => {
                    records.extend_from_slice(bytes.get(known..).unwrap_or_default())
                }
                _ => is_whole = false,
            }
        }
        Ok(is_whole)
    }

    /// `None` if they are damaged.
    fn read_counters(
        &self,
        piece: &Piece,
        bytes: &mut Vec<u8>,
    ) -> io::Result<Option<Vec<Counted>>> {
        let is_whole = piece.read(&self.file, None, bytes)?;
        let (mut all, mut rest) = (Vec::new(), &bytes[..]);
        while let Ok((counted, after)) = postcard::take_from_bytes(rest) {
            all.push(counted);
            rest = after;
        }
        Ok((is_whole && rest.is_empty()).then_some(all))
    }

    pub(crate) fn each_chunk(
        &self,
        mut visit: impl FnMut(ChunkInfo, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut records, mut bytes) = (Vec::new(), Vec::new());
        self.chunks().try_for_each(|pieces| {
            self.read_chunk(pieces, &mut records, &mut bytes)?;
            visit(pieces[0].chunk, &records)
        })
    }

    /// Those that were added afterwards come first.
    pub(crate) fn each_counted(
        &self,
        mut visit: impl FnMut(Counted) -> io::Result<()>,
    ) -> io::Result<()> {
        for piece in &self.counter_pieces {
            self.read_counters(piece, &mut Vec::new())?
                .into_iter()
                .flatten()
                .try_for_each(&mut visit)?;
        }
        self.each_chunk(|chunk, records| {
            Decoder::new(chunk.serial, records).try_for_each(|record| match record {
                Record::Counters { work, kind, values } => visit((work, kind, values.to_vec())),
                _ => Ok(()),
            })
        })
    }

    /// This takes a pass of its own, so it is made only where one thread could end another's range.
    fn foreign_ends(&self) -> io::Result<ForeignEnds> {
        let mut ends = ForeignEnds::default();
        let has_ranges = self.catalog.names.iter().any(|name| name.category == Category::Range);
        if has_ranges && self.event_pieces.windows(2).any(|it| it[0].chunk.tid != it[1].chunk.tid) {
            self.each_chunk(|chunk, records| {
                ends.add_chunk(chunk, records);
                Ok(())
            })?;
        }
        Ok(ends)
    }

    /// How many bytes of records [`Self::events`] will decode.
    pub fn event_bytes(&self) -> u64 {
        self.event_pieces.iter().map(|piece| piece.len as u64).sum()
    }

    /// How many it has decoded so far, over all passes. Another thread may ask.
    pub fn decoded_bytes(&self) -> u64 {
        self.decoded_bytes.load(Relaxed)
    }
}

fn spool_pieces(spool: &Spool, has_packer: bool) -> io::Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    // Events first, so that every name they use is among the definitions.
    for stream in [Stream::Events, Stream::Definitions] {
        let chunks = spool.chunks()?.into_iter().filter(|chunk| chunk.info().stream == stream);
        pieces.extend(chunks.filter_map(|chunk| {
            let (info, len, source) = if has_packer {
                let (info, records) = chunk.copy()?;
                (info, records.len(), Source::Copied(records.into()))
            } else {
                (chunk.info(), chunk.records().len(), Source::Spool(chunk.index()))
            };
            (len > 0).then_some(Piece { chunk: info, offset: 0, len, source })
        }));
    }
    Ok(pieces)
}
