//! Reads a capture whose earlier chunks the flight recorder dropped.

use std::sync::atomic::Ordering::Relaxed;

use prof_spool::events::{Decoder, Encoder, Output, Record};
use prof_spool::{ChunkInfo, Control};

use crate::{Ending, Event, State};

/// The status of the synthetic end that makes the joiner give up a listed unfinished event.
const UNFINISHED_STATUS: i32 = i32::MIN;
/// For a record of a tag and two numbers.
const MAX_RECORD_BYTES: usize = 32;

/// What the flight recorder kept. The default is everything.
#[derive(Default)]
pub struct Retention {
    kept_from_ns: u64,
    unfinished_work: Vec<u64>,
    pinned_chunks: Vec<u64>,
}

struct RecordBuffer(Vec<u8>);

impl Output for RecordBuffer {
    fn room(&self) -> usize {
        MAX_RECORD_BYTES
    }

    fn append(&mut self, write: impl FnOnce(&mut [u8]) -> usize) {
        let mut record = [0; MAX_RECORD_BYTES];
        let length = write(&mut record);
        self.0.extend(&record[..length]);
    }
}

fn encode_records(serial: u64, write: impl FnOnce(&mut Encoder<RecordBuffer>)) -> Vec<u8> {
    let mut encoder = Encoder::new();
    encoder.start(RecordBuffer(Vec::new()), serial, 0, b"");
    write(&mut encoder);
    encoder.take_output().map(|buffer| buffer.0).unwrap_or_default()
}

impl Retention {
    pub fn from_spool(control: &Control) -> Self {
        let (unfinished_work, pinned_chunks) = control.flight.read();
        Self {
            kept_from_ns: control.windows.kept_from_ns.load(Relaxed),
            unfinished_work,
            pinned_chunks,
        }
    }

    pub fn from_ending(ending: &Ending) -> Self {
        let Ending { kept_from_ns, unfinished_work, pinned_chunks, .. } = ending.clone();
        Self { kept_from_ns, unfinished_work, pinned_chunks }
    }

    pub fn store(self, ending: &mut Ending) {
        (ending.kept_from_ns, ending.unfinished_work, ending.pinned_chunks) =
            (self.kept_from_ns, self.unfinished_work, self.pinned_chunks);
    }

    /// Visits `event` if it belongs to the part of the run that was kept whole. Other earlier work only
    /// looks unfinished because its end was dropped. An open call is restated in every chunk, so it is real.
    #[inline]
    pub fn visit_if_kept<E>(
        &self,
        event: &Event,
        visit: &mut impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<(), E> {
        let unfinished;
        let event = if self.kept_from_ns == 0 {
            event
        } else if (event.state, event.status) == (State::Untimed, UNFINISHED_STATUS) {
            unfinished = Event { state: State::Unfinished, status: 0, ..*event };
            &unfinished
        } else if event.end_ns >= self.kept_from_ns
            || (event.state == State::Unfinished
                && event.launch.is_none()
                && event.correlation != 0)
        {
            event
        } else {
            return Ok(());
        };
        visit(event)
    }

    /// For a pinned chunk, the records that close the calls and ranges whose real ends were dropped.
    pub fn close_pinned_chunk(&self, chunk: ChunkInfo, records: &[u8]) -> Option<Vec<u8>> {
        let end_ranges = |encoder: &mut Encoder<RecordBuffer>| {
            for record in Decoder::new(chunk.serial, records) {
                if let Record::BeginRange { work, ticks, .. } = record {
                    encoder.end_range(work, ticks);
                }
            }
        };
        self.pinned_chunks.contains(&chunk.serial).then(|| encode_records(chunk.serial, end_ranges))
    }

    /// The last chunk to join: it ends the listed work, which [`Self::visit_if_kept`] shows as unfinished.
    pub fn encode_unfinished_work(&self) -> (ChunkInfo, Vec<u8>) {
        let (stream, anchor) = (prof_spool::Stream::Events, Default::default());
        let records = encode_records(0, |encoder| {
            for &work in &self.unfinished_work {
                encoder.complete_untimed(work, UNFINISHED_STATUS);
            }
        });
        (ChunkInfo { serial: 0, stream, process: 0, tid: 0, anchor }, records)
    }
}
