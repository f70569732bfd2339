//! The page's events, packed. Past a limit, short neighbours are merged until the rest fit.

use std::borrow::Cow;
use std::cmp::Reverse;

use prof_analyze::Job;
use prof_capture::Event;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::attributes;
use crate::memo::Memo;
use crate::sink::Append;
use crate::timeline::{Content, Lanes, Tracks, extent, flow};

const MAX_SLICES: usize = 1_500_000;
const MAX_LOOKS: usize = 100_000;
const MAX_LOOK_BYTES: usize = 24 << 20;

#[derive(Clone, Copy)]
struct Slice {
    start: u64,
    end: u64,
    /// For one event its flow, or 0; for several, the sum of their durations.
    extra: u64,
    /// For several events, that of one of the longer.
    look: u32,
    count: u32,
}

impl Slice {
    fn busy_ns(&self) -> u64 {
        if self.count == 1 { self.end - self.start } else { self.extra }
    }

    #[inline]
    fn absorb(&mut self, other: &Self, resolution_ns: u64) -> bool {
        let (start, end) = (self.start.min(other.start), self.end.max(other.end));
        if end - start >= resolution_ns {
            return false;
        }
        let look = if other.busy_ns() * 2 > self.busy_ns() { other.look } else { self.look };
        let extra = (self.busy_ns() + other.busy_ns()).min(end - start);
        *self = Self { start, end, extra, look, count: self.count.saturating_add(other.count) };
        true
    }
}

/// A name, and details as lines of a key, a tab and a value.
type Look = (usize, String);

pub struct Slices<'a> {
    job: &'a Job,
    tracks: Tracks<'a>,
    memo: Memo<(usize, u32)>,
    looks: FxHashMap<Look, u32>,
    look_bytes: usize,
    by_track: Vec<Vec<Slice>>,
    room: usize,
    /// 0 while every event has its own slice.
    pub resolution_ns: u64,
    pub lacks_details: bool,
}

impl<'a> Slices<'a> {
    pub fn new(job: &'a Job) -> Self {
        let (looks, look_bytes, by_track, resolution_ns, lacks_details) = Default::default();
        let (tracks, memo, room) = (Tracks::new(job), Memo::new(), MAX_SLICES);
        Self { job, tracks, memo, looks, look_bytes, by_track, room, resolution_ns, lacks_details }
    }

    #[inline]
    pub fn add(&mut self, event: &Event) {
        // With no room for their details, events that differ only in their counters look alike.
        let is_full = self.looks.len() >= MAX_LOOKS || self.look_bytes >= MAX_LOOK_BYTES;
        self.lacks_details |= is_full && !event.counters.is_empty();
        let event = &*if is_full { event.without_counters() } else { Cow::Borrowed(event) };
        let (track, look) = *self.memo.get(event, |(track, look)| {
            *track = self.tracks.index(event);
            self.by_track.resize_with(self.tracks.all.len(), Vec::new);
            let mut key = (event.name, String::new());
            attributes::details(self.job, event, |name, value| {
                let [name, value] = [name, &value.to_string()].map(prof_analyze::names::printable);
                key.1.extend([&name, "\t", &value, "\n"]);
            });
            if is_full && !self.looks.contains_key(&key) {
                self.lacks_details |= !std::mem::take(&mut key.1).is_empty();
            }
            let next = self.looks.len() as u32;
            *look = *self.looks.entry(key).or_insert_with_key(|key| {
                self.look_bytes += key.1.len();
                next
            });
        });
        let (start, end) = extent(self.job, event);
        let slice = Slice { start, end, extra: flow(self.job, event).unwrap_or(0), look, count: 1 };
        let slices = &mut self.by_track[track];
        if slices.last_mut().is_some_and(|last| last.absorb(&slice, self.resolution_ns)) {
            return;
        }
        slices.push(slice);
        self.room -= 1;
        if self.room == 0 {
            self.make_room();
        }
    }

    #[cold]
    fn make_room(&mut self) {
        let all = || self.by_track.iter().flatten();
        let (first, last) = (all().map(|it| it.start).min(), all().map(|it| it.end).max());
        let span_ns = last.unwrap_or(0) - first.unwrap_or(0);
        self.by_track.iter_mut().for_each(|slices| slices.sort_by_key(|slice| slice.start));
        while self.room < MAX_SLICES / 2 && self.resolution_ns <= span_ns {
            let least_ns = span_ns / (MAX_SLICES as u64 / 16) + 1;
            self.resolution_ns = self.resolution_ns.saturating_mul(2).max(least_ns);
            for slices in &mut self.by_track {
                slices.dedup_by(|next, last| last.absorb(next, self.resolution_ns));
            }
            self.room = MAX_SLICES.saturating_sub(self.by_track.iter().map(Vec::len).sum());
        }
        self.by_track.iter_mut().for_each(Vec::shrink_to_fit);
        self.room = self.room.max(MAX_SLICES / 2);
    }

    /// The tracks, the looks, and the slices lane by lane as `page/data.js` unpacks them.
    pub fn finish(self) -> (Value, Vec<Look>, Vec<u8>) {
        let mut tracks: Vec<_> = self.tracks.all.iter().zip(self.by_track).collect();
        tracks.sort_by_key(|(track, _)| match track.content {
            Content::Markers { tid } => (track.process, 0, tid as usize, 0),
            Content::Calls { tid } => (track.process, 0, tid as usize, 1),
            Content::Work { queue } => (track.process, 1, queue, 0),
        });
        let tracks =
            Vec::from_iter(tracks.into_iter().map(|(track, slices)| (track, in_lanes(slices))));

        let (mut calls, mut index) = (FxHashMap::default(), 0i64);
        for (track, lanes) in &tracks {
            let is_calls = matches!(track.content, Content::Calls { .. });
            for slice in lanes.iter().flatten() {
                index += 1;
                if is_calls && slice.count == 1 && slice.extra != 0 {
                    calls.insert(slice.extra, index);
                }
            }
        }
        let (mut packed, mut last_call, origin) = (Vec::new(), 0, self.job.start_ns());
        for (track, lanes) in &tracks {
            let is_work = matches!(track.content, Content::Work { .. });
            for lane in lanes {
                let mut last_end = origin;
                for slice in lane {
                    let call =
                        (is_work && slice.count == 1).then(|| calls.get(&slice.extra)).flatten();
                    let flags = u64::from(slice.count > 1) | u64::from(call.is_some()) << 1;
                    packed
                        .varint(slice.start.saturating_sub(last_end))
                        .varint(slice.end - slice.start);
                    packed.varint(u64::from(slice.look) << 2 | flags);
                    last_end = slice.end;
                    if let Some(&call) = call {
                        let step = call - std::mem::replace(&mut last_call, call);
                        packed.varint(step.unsigned_abs() << 1 | u64::from(step < 0));
                    } else if slice.count > 1 {
                        packed.varint(slice.count.into()).varint(slice.extra);
                    }
                }
            }
        }
        let described = tracks.iter().map(|(track, lanes)| {
            let title = match track.content {
                Content::Calls { tid } => format!("Thread {tid} {}", track.title),
                _ => track.title.clone(),
            };
            let pid = self.job.processes[track.process].item.pid;
            let process = format!("Process {pid} {}", self.tracks.process_title(track.process));
            json!({"process": process, "title": title, "lanes": Vec::from_iter(lanes.iter().map(Vec::len))})
        });
        let mut looks: Vec<(Look, u32)> = self.looks.into_iter().collect();
        looks.sort_unstable_by_key(|look| look.1);
        (described.collect(), looks.into_iter().map(|look| look.0).collect(), packed)
    }
}

/// What encloses another comes in an earlier lane.
fn in_lanes(mut slices: Vec<Slice>) -> Vec<Vec<Slice>> {
    slices.sort_by_key(|slice| (slice.start, Reverse(slice.end)));
    let (mut places, mut lanes) = (Lanes::default(), Vec::new());
    for slice in slices {
        let lane = places.place(slice.start, slice.end);
        if lane == lanes.len() {
            lanes.push(Vec::new());
        }
        lanes[lane].push(slice);
    }
    lanes
}
