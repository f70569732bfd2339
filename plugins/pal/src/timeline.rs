//! Turns the results of a queue's batches into events, in the order that they ran.

use std::collections::VecDeque;
use std::sync::Arc;

use prof_abi::{DeviceTimes, Field, Kind, WorkId};

use crate::BACKEND;
use crate::device::Device;
use crate::queries::{Block, Page};
use crate::queue::Carrier;
use crate::recording::Recording;

/// In the order of Vulkan's flags, under PAL's names.
static STATISTICS: Kind = Kind::new(
    BACKEND,
    "counters",
    &[
        Field::number("IaVertices"),
        Field::number("IaPrimitives"),
        Field::number("VsInvocations"),
        Field::number("GsInvocations"),
        Field::number("GsPrimitives"),
        Field::number("CInvocations"),
        Field::number("CPrimitives"),
        Field::number("PsInvocations"),
        Field::number("HsInvocations"),
        Field::number("DsInvocations"),
        Field::number("CsInvocations"),
    ],
);
static COMPUTE_STATISTICS: Kind = Kind::new(BACKEND, "counters", &[Field::number("CsInvocations")]);

/// Where in a batch's pages a result will be.
#[derive(Clone, Copy)]
pub struct Place {
    pub page: u32,
    pub word: u32,
    pub words: u32,
}

/// Things that begin and end nest only within their own track.
#[derive(Clone, Copy)]
pub enum Track {
    Containers,
    BufferLabels,
    QueueLabels,
}

pub const TRACKS: usize = 3;

pub enum Item {
    Work {
        id: WorkId,
        begin: Place,
        end: Place,
        statistics: Option<Place>,
    },
    /// With no `id` it is not recorded. With no place it has the times of the work inside it.
    Open {
        track: Track,
        id: Option<WorkId>,
        at: Option<Place>,
    },
    Close {
        track: Track,
        at: Option<Place>,
    },
}

/// Command buffers that were submitted together.
pub struct Batch {
    /// Before it was submitted.
    pub host_ns: u64,
    /// Those not yet recorded.
    pub items: VecDeque<Item>,
    pub pages: Vec<Page>,
    /// For each block of `recordings`, in order, its page if any of it is wanted.
    pub page_of_block: Vec<Option<u32>>,
    /// Their queries must not be lent again while our commands may still read them.
    pub recordings: Vec<Arc<Recording>>,
    pub carrier: Option<Carrier>,
    /// Nothing on the device copies its results: the driver is asked for them.
    pub is_fetched: bool,
    /// How many of [`Self::copies`] have been fetched in full.
    pub whole_pages: usize,
    /// No results will come, and its work ends with this status.
    abandoned: Option<i32>,
}

impl Batch {
    pub fn new(host_ns: u64) -> Self {
        Self {
            host_ns,
            items: VecDeque::new(),
            page_of_block: Vec::new(),
            pages: Vec::new(),
            recordings: Vec::new(),
            carrier: None,
            is_fetched: false,
            whole_pages: 0,
            abandoned: None,
        }
    }

    pub fn abandon(&mut self, status: i32) {
        self.abandoned = Some(status);
    }

    fn words(&self, place: Place) -> impl Iterator<Item = Option<u64>> {
        (place.word..place.word + place.words)
            .map(move |word| self.pages[place.page as usize].word(word))
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.recordings.iter().flat_map(|recording| &recording.blocks)
    }

    /// The blocks whose results are wanted, and where they go.
    pub fn copies(&self) -> impl Iterator<Item = (&Block, &Page)> {
        self.blocks()
            .zip(&self.page_of_block)
            .filter_map(|(block, page)| Some((block, &self.pages[(*page)? as usize])))
    }

    fn has_ended(&self, item: &Item) -> bool {
        let places = match *item {
            Item::Work { begin, end, statistics, .. } => [Some(end), Some(begin), statistics],
            Item::Open { at, .. } | Item::Close { at, .. } => [at, None, None],
        };
        self.abandoned.is_some()
            || places
                .into_iter()
                .flatten()
                .all(|place| self.words(place).all(|word| word.is_some()))
    }
}

/// What is open on a queue. It may have begun in an earlier batch.
#[derive(Default)]
pub struct Timeline {
    open: [Vec<Begun>; TRACKS],
    last_end_ns: u64,
}

struct Begun {
    id: Option<WorkId>,
    start_ns: Option<u64>,
}

impl Timeline {
    /// Records the items whose results are there, up to the first without. If the batch `is_over`, that
    /// one and the rest are recorded too, untimed where a result is missing.
    pub fn record(
        &mut self,
        device: &Device,
        timestamp_bits: u32,
        batch: &mut Batch,
        is_over: bool,
    ) {
        let (recorder, now_ns) = (device.recorder, device.recorder.now_ns());
        let mut has_observed = false;
        let mut items = std::mem::take(&mut batch.items);
        let ended = items.iter().take_while(|item| is_over || batch.has_ended(item)).count();
        let mut time = |place: Place| {
            let ticks =
                batch.words(place).next().flatten().filter(|_| batch.abandoned.is_none())?;
            let ns = device.clock.ns(ticks, timestamp_bits, now_ns);
            if !std::mem::replace(&mut has_observed, true) {
                device.clock.observe(recorder, ns, batch.host_ns);
            }
            Some(ns)
        };
        let complete = |id, times: Option<(u64, u64)>| match times {
            Some((start, end)) => recorder.complete(
                id,
                &DeviceTimes { start, end: end.max(start), ..DeviceTimes::default() },
            ),
            None => recorder.complete_untimed(id, batch.abandoned.unwrap_or(0)),
        };
        for item in items.drain(..ended) {
            match item {
                Item::Work { id, begin, end, statistics } => {
                    let times = time(begin).zip(time(end));
                    self.pass(times);
                    if let Some(values) = statistics
                        .and_then(|place| batch.words(place).collect::<Option<Vec<u64>>>())
                    {
                        recorder.counters(
                            id,
                            if values.len() == 1 { &COMPUTE_STATISTICS } else { &STATISTICS },
                            &values,
                        );
                    }
                    complete(id, times);
                }
                Item::Open { track, id, at } => {
                    let start_ns = at.and_then(&mut time);
                    self.pass(start_ns.zip(start_ns));
                    self.open[track as usize].push(Begun { id, start_ns });
                }
                Item::Close { track, at } => {
                    let end_ns = at.and_then(&mut time);
                    self.pass(end_ns.zip(end_ns));
                    if let Some(Begun { id: Some(id), start_ns }) = self.open[track as usize].pop()
                    {
                        let is_label = !matches!(track, Track::Containers);
                        complete(id, start_ns.zip(is_label.then_some(self.last_end_ns).or(end_ns)));
                    }
                }
            }
        }
        batch.items = items;
    }

    /// Labels that have no start yet get this one.
    fn pass(&mut self, times: Option<(u64, u64)>) {
        let Some((start_ns, end_ns)) = times else { return };
        self.last_end_ns = end_ns;
        for track in &mut self.open {
            track
                .iter_mut()
                .rev()
                .take_while(|begun| begun.start_ns.is_none())
                .for_each(|begun| begun.start_ns = Some(start_ns));
        }
    }
}
