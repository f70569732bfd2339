//! Perfetto's protobuf: a `Trace` of `TracePacket`s that hold `TrackEvent`s.

use prof_analyze::Job;
use prof_capture::{Event, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::attributes::{self, Attribute};
use crate::memo::Memo;
use crate::sink::{Append, Sink};
use crate::timeline::{Content, Tracks, extent, flow};
use crate::{Error, Exported, Output};

/// Field numbers and values, from `protos/perfetto/trace/`.
mod schema {
    pub const TRACE_PACKET: u64 = 1;

    pub const PACKET_TIMESTAMP: u64 = 8;
    pub const PACKET_SEQUENCE: u64 = 10;
    pub const PACKET_EVENT: u64 = 11;
    pub const PACKET_INTERNED: u64 = 12;
    pub const PACKET_FLAGS: u64 = 13;
    pub const PACKET_TRACK: u64 = 60;
    pub const STATE_CLEARED: u64 = 1;

    pub const EVENT_CATEGORY: u64 = 3;
    pub const EVENT_ANNOTATION: u64 = 4;
    pub const EVENT_TYPE: u64 = 9;
    pub const EVENT_NAME: u64 = 10;
    pub const EVENT_TRACK: u64 = 11;
    pub const EVENT_FLOW: u64 = 47;
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;

    pub const INTERNED_CATEGORY: u64 = 1;
    pub const INTERNED_NAME: u64 = 2;
    pub const INTERNED_ANNOTATION: u64 = 3;
    pub const ENTRY_ID: u64 = 1;
    pub const ENTRY_TEXT: u64 = 2;

    pub const ANNOTATION_NAME: u64 = 1;
    pub const ANNOTATION_NUMBER: u64 = 3;
    pub const ANNOTATION_REAL: u64 = 5;
    pub const ANNOTATION_TEXT: u64 = 6;

    pub const TRACK_ID: u64 = 1;
    pub const TRACK_NAME: u64 = 2;
    pub const TRACK_PROCESS: u64 = 3;
    pub const TRACK_THREAD: u64 = 4;
    pub const TRACK_PARENT: u64 = 5;
    pub const PID: u64 = 1;
    pub const TID: u64 = 2;
    pub const THREAD_NAME: u64 = 5;
    pub const PROCESS_NAME: u64 = 6;
    pub const PROCESS_LABEL: u64 = 8;
}
use schema::*;

trait Protobuf {
    fn field(&mut self, field: u64, number: u64) -> &mut Self;
    fn fixed(&mut self, field: u64, number: u64) -> &mut Self;
    fn text(&mut self, field: u64, text: &str) -> &mut Self;
    fn message(&mut self, field: u64, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self;
    fn packet(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self;
}

impl Protobuf for Vec<u8> {
    #[inline(always)]
    fn field(&mut self, field: u64, number: u64) -> &mut Self {
        self.varint(field << 3).varint(number)
    }

    #[inline(always)]
    fn fixed(&mut self, field: u64, number: u64) -> &mut Self {
        self.varint(field << 3 | 1).raw(number.to_le_bytes())
    }

    fn text(&mut self, field: u64, text: &str) -> &mut Self {
        self.message(field, |bytes| bytes.raw(text))
    }

    #[inline(always)]
    fn message(&mut self, field: u64, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.varint(field << 3 | 2).raw([0]).len();
        match fill(self).len() - start {
            length @ ..0x80 => self[start - 1] = length as u8,
            length => {
                _ = self.splice(start - 1..start, Self::new().varint(length as u64).drain(..))
            }
        }
        self
    }

    #[inline(always)]
    fn packet(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.message(TRACE_PACKET, |packet| fill(packet.field(PACKET_SEQUENCE, 1)))
    }
}

/// Writes each text and track just before its first use.
struct Declarations<'a> {
    job: &'a Job,
    filters: Option<String>,
    tracks: Tracks<'a>,
    texts: FxHashMap<u64, FxHashMap<String, u64>>,
    processes: FxHashSet<usize>,
    /// By track and lane.
    ids: Vec<Vec<u64>>,
    last_id: u64,
}

impl Declarations<'_> {
    fn text(&mut self, trace: &mut Vec<u8>, table: u64, text: &str) -> u64 {
        let known = self.texts.entry(table).or_default();
        known.get(text).copied().unwrap_or_else(|| {
            let id = known.len() as u64 + 1;
            known.insert(text.into(), id);
            trace.packet(|packet| {
                packet.message(PACKET_INTERNED, |data| {
                    data.message(table, |entry| entry.field(ENTRY_ID, id).text(ENTRY_TEXT, text))
                })
            });
            id
        })
    }

    fn describe(&mut self, trace: &mut Vec<u8>, event: &Event, fields: &mut Vec<u8>) {
        let (job, name) = (self.job, &self.job.names[event.name]);
        fields.clear();
        fields.field(EVENT_NAME, self.text(trace, INTERNED_NAME, &name.text));
        fields.field(EVENT_CATEGORY, self.text(trace, INTERNED_CATEGORY, name.category.as_str()));
        attributes::details(job, event, |name, value| {
            let name = self.text(trace, INTERNED_ANNOTATION, name);
            fields.message(EVENT_ANNOTATION, |annotation| match value {
                Attribute::Value(Value::Number(number)) => {
                    annotation.field(ANNOTATION_NAME, name).field(ANNOTATION_NUMBER, number)
                }
                Attribute::Value(Value::Real(number)) => {
                    annotation.field(ANNOTATION_NAME, name).fixed(ANNOTATION_REAL, number.to_bits())
                }
                _ => annotation
                    .field(ANNOTATION_NAME, name)
                    .text(ANNOTATION_TEXT, &value.to_string()),
            });
        });
    }

    #[inline]
    fn lane(&mut self, trace: &mut Vec<u8>, track: usize, lane: usize) -> u64 {
        let known = self.ids.get(track).and_then(|lanes| lanes.get(lane));
        known.copied().unwrap_or_else(|| self.declare_lane(trace, track))
    }

    /// Perfetto shows lanes of one name as one track.
    #[cold]
    fn declare_lane(&mut self, trace: &mut Vec<u8>, index: usize) -> u64 {
        let track = &self.tracks.all[index];
        let (pid, process_id) = (self.tracks.pid(track.process).into(), !(track.process as u64));
        if self.processes.insert(track.process) {
            let title = self.tracks.process_title(track.process);
            declare_track(trace, process_id, |track| {
                track.message(TRACK_PROCESS, |process| {
                    process.field(PID, pid).text(PROCESS_NAME, &title);
                    self.filters.iter().fold(process, |it, filters| it.text(PROCESS_LABEL, filters))
                })
            });
        }
        self.last_id += 1;
        declare_track(trace, self.last_id, |fields| match track.content {
            Content::Calls { tid } => fields.message(TRACK_THREAD, |thread| {
                thread.field(PID, pid).field(TID, tid.into()).text(THREAD_NAME, &track.title)
            }),
            _ => fields.field(TRACK_PARENT, process_id).text(TRACK_NAME, &track.title),
        });
        self.ids.resize_with(self.tracks.all.len(), Vec::new);
        self.ids[index].push(self.last_id);
        self.last_id
    }
}

fn declare_track(trace: &mut Vec<u8>, id: u64, fill: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) {
    trace.packet(|packet| packet.message(PACKET_TRACK, |track| fill(track.field(TRACK_ID, id))));
}

pub fn write(job: &Job, output: Output) -> Exported {
    let (mut sink, mut memo) = (Sink::new(output), Memo::<(usize, Vec<u8>)>::new());
    let (texts, processes, ids, last_id) = Default::default();
    let (filters, tracks) = (attributes::join_filters(job), Tracks::new(job));
    let mut declared = Declarations { job, filters, tracks, texts, processes, ids, last_id };
    sink.bytes.packet(|packet| packet.field(PACKET_FLAGS, STATE_CLEARED));
    let gaps = job.events(|event| {
        let trace = &mut sink.bytes;
        let (track, fields) = memo.get(event, |(track, fields)| {
            *track = declared.tracks.index(event);
            declared.describe(trace, event, fields);
        });
        let (start, end) = extent(job, event);
        let lane = declared.tracks.all[*track].lane(start, end);
        let lane = declared.lane(trace, *track, lane);
        trace.packet(|packet| {
            packet.field(PACKET_TIMESTAMP, start).message(PACKET_EVENT, |begin| {
                begin.field(EVENT_TYPE, if start == end { INSTANT } else { BEGIN });
                if let Some(flow) = flow(job, event) {
                    begin.fixed(EVENT_FLOW, flow);
                }
                begin.field(EVENT_TRACK, lane).raw(fields)
            })
        });
        if start != end {
            trace.packet(|packet| {
                packet.field(PACKET_TIMESTAMP, end).message(PACKET_EVENT, |end| {
                    end.field(EVENT_TYPE, END).field(EVENT_TRACK, lane)
                })
            });
        }
        sink.pass_on().map_err(Error::Write)
    })?;
    sink.finish()?;
    Ok(gaps.into())
}
