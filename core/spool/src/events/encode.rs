//! Writes one thread's records. This is the hot path.

use super::{LAUNCH_SLOTS, MAX_COUNTERS, MAX_VALUES, Times, first_id, tag};
use crate::ChunkWriter;

/// Calls nested deeper than this are not recorded.
pub const MAX_DEPTH: usize = 16;

const NUMBER_BYTES: usize = 10;
const LEAVE_BYTES: usize = 1 + 2 * NUMBER_BYTES;
const RECORD_BYTES: usize = (MAX_COUNTERS + 8) * NUMBER_BYTES;

/// With this much room any record fits, and every open call can still end in the same chunk.
const ROOM_NEEDED: usize = RECORD_BYTES + MAX_DEPTH * LEAVE_BYTES;

/// Where the records go.
pub trait Output {
    fn room(&self) -> usize;
    fn append(&mut self, write: impl FnOnce(&mut [u8]) -> usize);
}

impl Output for ChunkWriter<'_> {
    #[inline(always)]
    fn room(&self) -> usize {
        self.room()
    }

    #[inline(always)]
    fn append(&mut self, write: impl FnOnce(&mut [u8]) -> usize) {
        self.append(write);
    }
}

struct Bytes<'a> {
    free: &'a mut [u8],
    len: usize,
}

impl Bytes<'_> {
    #[inline(always)]
    fn number(&mut self, mut value: u64) -> &mut Self {
        while value >= 1 << 14 {
            self.free[self.len] = value as u8 | 0x80;
            self.len += 1;
            value >>= 7;
        }
        // Tick counts straddle the one-byte limit, where a branch would often be mispredicted.
        let is_long = u16::from(value >= 0x80);
        let pair = (value as u16 & 0x7f) | is_long << 7 | (value as u16 >> 7) << 8;
        self.free[self.len..self.len + 2].copy_from_slice(&pair.to_le_bytes());
        self.len += 1 + usize::from(is_long);
        self
    }

    #[inline(always)]
    fn signed(&mut self, value: i64) -> &mut Self {
        self.number(((value << 1) ^ (value >> 63)) as u64)
    }

    #[inline(always)]
    fn change(&mut self, from: u64, to: u64) -> &mut Self {
        self.signed(to.wrapping_sub(from) as i64)
    }

    fn list<T: Copy + Into<u64>>(&mut self, values: &[T]) -> &mut Self {
        self.list_of_up_to(MAX_VALUES, values)
    }

    fn list_of_up_to<T: Copy + Into<u64>>(&mut self, most: usize, values: &[T]) -> &mut Self {
        let values = &values[..values.len().min(most)];
        values
            .iter()
            .fold(self.number(values.len() as u64), |bytes, &value| bytes.number(value.into()))
    }
}

#[derive(Clone, Copy)]
struct OpenCall {
    correlation: u64,
    start: u64,
    name: u32,
    has_work: bool,
}

#[derive(Default)]
struct Launch {
    name: u32,
    queue: u32,
    values: Vec<u64>,
}

/// Every method but `leave` and `start` may be called only while [`Self::has_room`].
pub struct Encoder<O> {
    output: Option<O>,
    ticks: u64,
    next_call: u64,
    depth: usize,
    calls: [OpenCall; MAX_DEPTH],
    next_work: u64,
    last_completed: u64,
    last_times: Times,
    launches: Vec<Launch>,
}

impl<O: Output> Default for Encoder<O> {
    fn default() -> Self {
        Self::new()
    }
}

impl<O: Output> Encoder<O> {
    pub const fn new() -> Self {
        Self {
            output: None,
            ticks: 0,
            next_call: 0,
            depth: 0,
            calls: [OpenCall { correlation: 0, start: 0, name: 0, has_work: false }; MAX_DEPTH],
            next_work: 0,
            last_completed: 0,
            last_times: Times { queued: 0, submitted: 0, start: 0, end: 0 },
            launches: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.output.as_ref().is_some_and(|output| output.room() >= ROOM_NEEDED)
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn outermost_call(&self) -> u64 {
        if self.depth == 0 { 0 } else { self.calls[0].correlation }
    }

    pub fn take_output(&mut self) -> Option<O> {
        self.output.take()
    }

    #[inline(always)]
    fn write(&mut self, record: impl FnOnce(&mut Bytes)) {
        if let Some(output) = &mut self.output {
            output.append(|free| {
                let mut bytes = Bytes { free, len: 0 };
                record(&mut bytes);
                bytes.len
            });
        }
    }

    /// Time never runs backwards within a thread, even if a core's counter is a little behind.
    #[inline(always)]
    fn advance(&mut self, now: u64) -> u64 {
        let elapsed = now.saturating_sub(self.ticks);
        self.ticks += elapsed;
        elapsed
    }

    /// Moves to a new chunk, restating the open calls there, and gives back the old one.
    pub fn start(&mut self, output: O, serial: u64, now: u64, thread_name: &[u8]) -> Option<O> {
        let old = self.output.replace(output);
        self.advance(now);
        (self.next_call, self.next_work) = (first_id(serial), first_id(serial));
        (self.last_completed, self.last_times) = (first_id(serial), Times::default());
        self.launches.iter_mut().for_each(|launch| launch.name = 0);
        let (ticks, calls, depth) = (self.ticks, self.calls, self.depth);
        self.write(|bytes| {
            bytes.number(tag::START).number(ticks).list(thread_name);
            for call in &calls[..depth] {
                bytes.number(tag::STILL_IN_CALL).number(call.name.into()).number(call.correlation);
                bytes.number(ticks - call.start).number(call.has_work.into());
            }
        });
        old
    }

    /// Needs `depth() < MAX_DEPTH`. Gives the correlation id.
    #[inline(always)]
    pub fn enter(&mut self, name: u32, now: u64) -> u64 {
        let (elapsed, correlation) = (self.advance(now), self.next_call);
        self.calls[self.depth] = OpenCall { correlation, start: self.ticks, name, has_work: false };
        self.depth += 1;
        self.next_call += 1;
        self.write(|bytes| _ = bytes.number(tag::ENTER + u64::from(name)).number(elapsed));
        correlation
    }

    /// Moves the time either way, for events that are written out of order. `now` must not be before
    /// an open call began.
    pub fn set_clock(&mut self, now: u64) {
        if std::mem::replace(&mut self.ticks, now) != now {
            self.write(|bytes| _ = bytes.number(tag::START).number(now).number(0));
        }
    }

    /// Like [`Self::enter`] at the time of the last record, for a call that has its id already.
    pub fn enter_as(&mut self, name: u32, correlation: u64) {
        self.calls[self.depth] = OpenCall { correlation, start: self.ticks, name, has_work: false };
        self.depth += 1;
        self.write(|bytes| {
            bytes.number(tag::STILL_IN_CALL).number(name.into()).number(correlation);
            bytes.number(0).number(0);
        });
    }

    #[inline(always)]
    pub fn leave(&mut self, status: i32, now: u64) {
        // A forked child returns from calls that its parent entered.
        let Some(depth) = self.depth.checked_sub(1) else { return };
        self.depth = depth;
        let elapsed = self.advance(now);
        self.write(|bytes| match status {
            0 => _ = bytes.number(tag::LEAVE).number(elapsed),
            _ => _ = bytes.number(tag::LEAVE_WITH_STATUS).number(elapsed).signed(status.into()),
        });
    }

    pub fn describe(&mut self, kind: u32, values: &[u64]) {
        self.write(|bytes| _ = bytes.number(tag::DESCRIBE).number(kind.into()).list(values));
    }

    pub fn hand_off(&mut self) {
        if self.depth > 0 && !std::mem::replace(&mut self.calls[0].has_work, true) {
            self.write(|bytes| _ = bytes.number(tag::HAND_OFF));
        }
    }

    /// Gives the work's id. The clock is read only when the work is not the innermost call's.
    pub fn submit(
        &mut self,
        name: u32,
        queue: u32,
        call: u64,
        values: &[u64],
        now: impl FnOnce() -> u64,
    ) -> u64 {
        let mut open = self.calls[..self.depth].iter_mut().rev().enumerate();
        let outward = open.find(|(_, open)| open.correlation == call).map(|(outward, open)| {
            open.has_work = true;
            outward
        });
        let origin = (outward != Some(0)).then(|| self.advance(now()));

        let mix = |hash: u64, value: &u64| {
            (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
        };
        let slot = values.iter().fold(mix(name.into(), &(u64::from(queue) << 32)), mix) as usize
            % LAUNCH_SLOTS;
        self.launches.resize_with(LAUNCH_SLOTS, Launch::default);
        let last = &mut self.launches[slot];
        let is_repeat =
            name != 0 && (last.name, last.queue, &last.values[..]) == (name, queue, values);
        if !is_repeat {
            (last.name, last.queue) = (name, queue);
            values.clone_into(&mut last.values);
        }

        let next_call = self.next_call;
        self.write(|bytes| {
            if let Some(elapsed) = origin {
                // 0 is "no call", which no difference can be: a call's id is never the next one.
                bytes
                    .number(tag::ORIGIN)
                    .number(elapsed)
                    .change(if call == 0 { 0 } else { next_call }, call);
            }
            if is_repeat {
                bytes.number(tag::SUBMIT_AGAIN + slot as u64);
            } else {
                bytes
                    .number(tag::SUBMIT)
                    .number(slot as u64)
                    .number(name.into())
                    .number(queue.into());
                bytes.list(values);
            }
        });
        self.new_work()
    }

    fn new_work(&mut self) -> u64 {
        self.next_work += 1;
        self.next_work - 1
    }

    pub fn complete(&mut self, work: u64, times: Times) {
        let expected = std::mem::replace(&mut self.last_completed, work).wrapping_add(1);
        let has_queue_times = times.queued != 0 || times.submitted != 0;
        let last = self.last_times;
        self.last_times = if has_queue_times { times } else { Times { end: times.end, ..last } };
        self.write(|bytes| {
            let flags = tag::HAS_ID * u64::from(work != expected)
                + tag::HAS_QUEUE_TIMES * u64::from(has_queue_times);
            bytes.number(tag::COMPLETE + flags);
            if work != expected {
                bytes.change(expected, work);
            }
            if has_queue_times {
                bytes.change(last.queued, times.queued).change(last.submitted, times.submitted);
            }
            bytes.change(last.end, times.start).number(times.end.wrapping_sub(times.start));
        });
    }

    pub fn counters(&mut self, work: u64, kind: u32, values: &[u64]) {
        let last = self.last_completed;
        self.write(|bytes| {
            bytes.number(tag::COUNTERS).change(last, work).number(kind.into());
            bytes.list_of_up_to(MAX_COUNTERS, values);
        });
    }

    pub fn complete_untimed(&mut self, work: u64, status: i32) {
        let next = self.next_work;
        self.write(|bytes| {
            _ = bytes.number(tag::COMPLETE_UNTIMED).change(next, work).signed(status.into())
        });
    }

    pub fn begin_range(&mut self, name: u32, values: &[u64], now: u64) -> u64 {
        self.instant(tag::BEGIN_RANGE, name, values, now);
        self.new_work()
    }

    pub fn end_range(&mut self, range: u64, now: u64) {
        let (elapsed, next) = (self.advance(now), self.next_work);
        self.write(|bytes| _ = bytes.number(tag::END_RANGE).number(elapsed).change(next, range));
    }

    pub fn mark(&mut self, name: u32, values: &[u64], now: u64) {
        self.instant(tag::MARK, name, values, now);
    }

    fn instant(&mut self, tag: u64, name: u32, values: &[u64], now: u64) {
        let elapsed = self.advance(now);
        self.write(|bytes| _ = bytes.number(tag).number(elapsed).number(name.into()).list(values));
    }

    /// `backend` and `reason` are text ids.
    pub fn lost(&mut self, backend: u32, reason: u32, count: u64) {
        self.write(|bytes| {
            _ = bytes.number(tag::LOST).number(backend.into()).number(reason.into()).number(count)
        });
    }
}
