//! The time of nested ranges, counted once.

use std::collections::VecDeque;

use prof_capture::Event;
use rustc_hash::FxHashMap;

use crate::coverage::Coverage;

const SPANS_PER_TRACK: usize = 1 << 13;
/// A range that directly encloses more ranges of its own name than this counts the oldest twice.
const MAX_OUTERMOST_RANGES: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Thread { process: u32, tid: u32 },
    Queue(u32),
}

struct TrackRanges {
    track: Track,
    union: Coverage,
    /// By name: the start and end of the latest ranges that none of that name encloses.
    outermost: FxHashMap<usize, VecDeque<(u64, u64)>>,
}

#[derive(Default)]
pub struct Nesting {
    tracks: Vec<TrackRanges>,
    indices: FxHashMap<Track, usize>,
    /// Events come in long runs from one track.
    latest_index: usize,
}

impl Nesting {
    /// Returns the time that `range` shares with the ranges of its name that were added before it.
    /// A range is added when it ends, so those are normally the ones inside it.
    pub fn add_range(&mut self, range: &Event) -> u64 {
        let &Event { start_ns, end_ns, tid, .. } = range;
        let track = match range.launch {
            Some(launch) => Track::Queue(launch.queue as u32),
            None => Track::Thread { process: range.process as u32, tid },
        };
        let ranges = self.get_track(track);
        ranges.union.add_enclosing(start_ns, end_ns);

        let outermost = ranges.outermost.entry(range.name).or_default();
        if outermost.back().is_some_and(|last| last.0 <= start_ns && end_ns <= last.1) {
            return end_ns - start_ns;
        }
        let mut nested_ns = 0u64;
        while let Some(inner) = outermost.pop_back_if(|it| start_ns <= it.0 && it.1 <= end_ns) {
            nested_ns = nested_ns.saturating_add(inner.1 - inner.0);
        }
        if outermost.len() == MAX_OUTERMOST_RANGES {
            outermost.pop_front();
        }
        outermost.push_back((start_ns, end_ns));
        nested_ns
    }

    #[inline]
    fn get_track(&mut self, track: Track) -> &mut TrackRanges {
        if self.tracks.get(self.latest_index).is_none_or(|latest| latest.track != track) {
            self.latest_index = *self.indices.entry(track).or_insert_with(|| {
                let (union, outermost) = (Coverage::new(SPANS_PER_TRACK), FxHashMap::default());
                self.tracks.push(TrackRanges { track, union, outermost });
                self.tracks.len() - 1
            });
        }
        &mut self.tracks[self.latest_index]
    }

    /// The time in any range, summed over threads and queues.
    pub fn sum_covered_ns(self) -> u64 {
        self.tracks.into_iter().map(|it| it.union.finish().total()).fold(0, u64::saturating_add)
    }
}
