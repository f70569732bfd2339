//! Keeps a counted dispatch alone on its GPU, without ever making the program's thread wait.
//!
//! Dispatches take tickets in the order of their launch. A counted one waits for all earlier ones on
//! other queues, and any other waits for the counted ones there. It waits behind a gate: a barrier
//! packet whose signal the host clears. A dispatch that must not be held runs free, and spoils the
//! counts of whatever it overlaps.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::rocr::Signal;

/// The read and stop packets are right behind their kernel.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
const STOP_SPIN: Duration = Duration::from_micros(200);
const MAX_FREE_SPANS: usize = 256;

const TIMED_OUT: &str = "kernels on two queues seemed to wait for each other, and all were let run";
const ABANDONED: &str = "the program destroyed a queue or a signal that had unfinished work";
const NO_SIGNAL: &str = "ROCr could not make a signal";
const EXITING: &str = "the program was exiting";

/// One use of a probe.
#[derive(Clone, Copy)]
pub struct Sample {
    pub pass: usize,
    pub probe: usize,
    /// The ticket whose counts must have been read from that probe first.
    pub after: u64,
}

/// What the first closed gate waits for, the more urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holding {
    ForQueue,
    /// Its queue may still have a pool's worth of dispatches to run.
    ForProbe,
}

pub struct Admission {
    pub gate: Option<Signal>,
    /// For the stop packet, if the dispatch is counted.
    pub done: Option<Signal>,
}

struct Turn<K> {
    ticket: u64,
    signal: Signal,
    kernel: K,
    gate: Option<Signal>,
    sample: Option<(Sample, Signal)>,
}

/// The unended dispatches of one queue.
struct Line<K> {
    lane: usize,
    turns: VecDeque<Turn<K>>,
    counted: VecDeque<u64>,
    /// The last tickets whose gates wait for counted work, and for all work. A gate holds all behind it.
    gated: [u64; 2],
}

impl<K> Line<K> {
    /// The first and the last of the tickets that a dispatch on another queue must wait for.
    fn obstacles(&self, is_counted: bool) -> Option<(u64, u64)> {
        match is_counted {
            true => Some((self.turns.front()?.ticket, self.turns.back()?.ticket)),
            false => Some((*self.counted.front()?, *self.counted.back()?)),
        }
    }
}

struct Gate<K> {
    ticket: u64,
    line: usize,
    signal: Signal,
    kernel: K,
    sample: Option<Sample>,
}

/// `K` tells the caller which kernel a dispatch is of.
pub struct Turns<K> {
    last_ticket: u64,
    lines: Vec<Line<K>>,
    closed: VecDeque<Gate<K>>,
    spare_signals: Vec<Signal>,
    free: VecDeque<Signal>,
    /// In the GPU's ticks: when free dispatches ran, while any count was unread.
    free_spans: Vec<[u64; 2]>,
    /// The last ticket that was let run out of turn, and why.
    spoiled: (u64, &'static str),
    is_stopped: bool,
    /// When the watcher first saw that nothing had ended.
    still_since: Option<Instant>,
}

impl<K> Default for Turns<K> {
    fn default() -> Self {
        let (lines, closed, spare_signals, free, free_spans) = Default::default();
        let (last_ticket, spoiled, is_stopped, still_since) = Default::default();
        Self {
            last_ticket,
            lines,
            closed,
            spare_signals,
            free,
            free_spans,
            spoiled,
            is_stopped,
            still_since,
        }
    }
}

impl<K: Copy> Turns<K> {
    pub fn next_ticket(&self) -> u64 {
        self.last_ticket + 1
    }

    pub fn oldest_sample(&self) -> u64 {
        self.lines.iter().filter_map(|line| line.counted.front().copied()).min().unwrap_or(u64::MAX)
    }

    pub fn holding(&self) -> Option<Holding> {
        let is_for_queue = self.waits_for_another_queue(self.closed.front()?);
        Some(if is_for_queue { Holding::ForQueue } else { Holding::ForProbe })
    }

    /// Work that was let run out of turn may never end, so nothing waits for it or counts beside it.
    pub fn why_not_now(&self) -> Option<&'static str> {
        let (last, why) = self.spoiled;
        let is_spoiled =
            |line: &Line<K>| line.turns.front().is_some_and(|turn| turn.ticket <= last);
        (self.is_stopped || self.lines.iter().any(is_spoiled)).then_some(why)
    }

    fn obstacles(&self, line: usize, is_counted: bool) -> impl Iterator<Item = (u64, u64)> {
        let others = self.lines.iter().enumerate().filter(move |(other, _)| *other != line);
        others.filter_map(move |(_, other)| other.obstacles(is_counted))
    }

    fn waits_for_another_queue(&self, gate: &Gate<K>) -> bool {
        self.obstacles(gate.line, gate.sample.is_some()).any(|(first, _)| first < gate.ticket)
    }

    fn waits_for_probe(&self, sample: Option<Sample>) -> bool {
        sample.is_some_and(|sample| sample.after >= self.oldest_sample())
    }

    fn line_of(&mut self, lane: usize) -> usize {
        self.lines.iter().position(|line| line.lane == lane).unwrap_or_else(|| {
            let (turns, counted, gated) = Default::default();
            self.lines.push(Line { lane, turns, counted, gated });
            self.lines.len() - 1
        })
    }

    pub fn let_run_free(&mut self, signal: Signal) {
        self.free.push_back(signal);
    }

    /// `signal` is the one that the dispatch carries. It has a `sample` if it is to be counted.
    pub fn admit(
        &mut self,
        lane: usize,
        signal: Signal,
        kernel: K,
        sample: Option<Sample>,
    ) -> Admission {
        let (line, ticket, is_counted) = (self.line_of(lane), self.next_ticket(), sample.is_some());
        self.last_ticket = ticket;
        let gated = self.lines[line].gated[usize::from(is_counted)];
        let needs_gate = (self.obstacles(line, is_counted).any(|(_, last)| last > gated)
            || self.waits_for_probe(sample))
            && self.why_not_now().is_none();

        let [gate, done] = [needs_gate, is_counted].map(|is_needed| {
            is_needed.then(|| self.spare_signals.pop().or_else(|| Signal::create(false)))?
        });
        let own = &mut self.lines[line];
        if let Some(signal) = gate {
            own.gated[..=usize::from(is_counted)].fill(ticket);
            self.closed.push_back(Gate { ticket, line, signal, kernel, sample });
        }
        own.counted.extend(done.map(|_| ticket));
        own.turns.push_back(Turn { ticket, signal, kernel, gate, sample: sample.zip(done) });
        if (gate.is_some(), done.is_some()) != (needs_gate, is_counted) {
            self.let_all_run(NO_SIGNAL);
        }
        Admission { gate, done }
    }

    fn remove(&mut self, lane: usize, signal: Signal) -> Option<Turn<K>> {
        let Some(at) = self.free.iter().position(|&free| free == signal) else {
            let line = self.lines.iter_mut().find(|line| line.lane == lane)?;
            let turn =
                line.turns.remove(line.turns.iter().position(|turn| turn.signal == signal)?)?;
            if let Ok(at) = line.counted.binary_search(&turn.ticket) {
                line.counted.remove(at);
            }
            return Some(turn);
        };
        self.free.remove(at);
        let (span, is_full) = (span_of(signal), self.free_spans.len() == MAX_FREE_SPANS);
        match self.free_spans.last_mut() {
            Some(last) if is_full => *last = [last[0].min(span[0]), last[1].max(span[1])],
            _ => self.free_spans.push(span),
        }
        if self.oldest_sample() == u64::MAX {
            self.free_spans.clear();
        }
        None
    }

    /// If the dispatch was counted, `read` is told where its counts are, or why they are no good.
    pub fn end(
        &mut self,
        lane: usize,
        signal: Signal,
        read: impl FnOnce(K, Result<Sample, &'static str>),
    ) {
        let Some(turn) = self.remove(lane, signal) else { return };
        self.still_since = None;
        // A signal that the program shares with a barrier can seem to end early. A gate that the GPU
        // may not have passed must not be closed again.
        let mut signals = [turn.gate.filter(|gate| gate.value() == 0), None];
        if let Some((sample, done)) = turn.sample {
            if has_come(done) {
                signals[1] = Some(done);
            } else {
                signals[0] = None;
                self.let_all_run("the GPU did not get to the packets that read them");
            }
            let ([start, end], (spoiled, why)) = (signal.dispatch_ticks(), self.spoiled);
            let mut spans =
                self.free.iter().copied().map(span_of).chain(self.free_spans.iter().copied());
            let outcome = match spans.any(|[first, last]| first < end && start < last) {
                _ if turn.ticket <= spoiled => Err(why),
                true => Err("a collective, or another kernel that cannot be held, ran beside it"),
                false => Ok(sample),
            };
            self.free_spans.retain(|&[_, last]| last > end);
            read(turn.kernel, outcome);
        }
        self.spare_signals.extend(signals.into_iter().flatten().inspect(|signal| signal.rearm()));
        while let Some(gate) = self.closed.front()
            && !self.waits_for_another_queue(gate)
            && !self.waits_for_probe(gate.sample)
        {
            gate.signal.clear();
            self.closed.pop_front();
        }
    }

    /// Its signals are leaked, in case the GPU still uses them.
    pub fn abandon(&mut self, lane: usize, signal: Signal) {
        if self.remove(lane, signal).is_some() {
            self.let_all_run(ABANDONED);
        }
    }

    /// Gives the first kernel that was held for another queue, if nothing has ended for so long.
    pub fn give_up_after(&mut self, timeout: Duration) -> Option<K> {
        if self.closed.is_empty() {
            self.still_since = None;
            return None;
        }
        (self.still_since.get_or_insert_with(Instant::now).elapsed() > timeout).then_some(())?;
        self.still_since = None;
        let kernel = self.closed.iter().find(|gate| self.waits_for_another_queue(gate))?.kernel;
        self.let_all_run(TIMED_OUT);
        Some(kernel)
    }

    pub fn destroy_free_signals(&mut self) {
        self.spare_signals.drain(..).for_each(Signal::destroy);
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
        self.let_all_run(EXITING);
    }

    fn let_all_run(&mut self, why: &'static str) {
        self.spoiled = (self.last_ticket, why);
        self.closed.drain(..).for_each(|gate| gate.signal.clear());
    }
}

/// Until its dispatch starts, a signal has no times or those of its last use, which are past.
fn span_of(signal: Signal) -> [u64; 2] {
    let [start, end] = signal.dispatch_ticks();
    [start, if start > end { u64::MAX } else { end }]
}

fn has_come(done: Signal) -> bool {
    let mut since = None;
    while done.value() > 0 {
        match since.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > STOP_PATIENCE => return false,
            waited if waited > STOP_SPIN => std::thread::sleep(STOP_SPIN),
            _ => std::thread::yield_now(),
        }
    }
    true
}
