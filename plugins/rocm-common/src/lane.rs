//! The work in flight on one queue or copy engine, and how its times are collected.
//!
//! The GPU writes a packet's times into its completion signal. Work with no signal gets one of ours.
//! Work with a signal keeps it, and we read the times there too, so the program never waits for us.
//! Only a signal that several packets in flight share is relayed: see [`crate::loans`].

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use prof_abi::{DeviceTimes, WorkId};

use crate::counting::Counting;
use crate::rocr::Signal;
use crate::session::Session;
use crate::timebase::Timebase;

/// How far to look behind unfinished work for work that overtook it.
const OVERTAKING_LIMIT: usize = 64;
/// A signal has left the cache by the time its work ends, so it is fetched this many flights ahead.
const PREFETCH_DISTANCE: usize = 8;
const SIGNALS_AT_ONCE: usize = 256;

pub const NO_SIGNAL: &str = "ROCr could not make a signal to time it with";
pub const SIGNAL_DESTROYED: &str = "the program destroyed its completion signal before it ended";
const NO_TIMESTAMPS: &str = "the GPU wrote no valid timestamps for it";
const SIGNAL_MOVED: &str = "another profiler, such as torch.profiler or rocprofv3, was tracing it and \
                            moved its completion signal; run one profiler at a time";

#[derive(Clone, Copy)]
enum Hold {
    Ours,
    /// Ours, in place of the program's, which is decremented when the work is collected.
    Relayed(Signal),
    /// The program's, on a dispatch, with the end time that it held from its last use.
    BorrowedByDispatch {
        stale_end_ticks: u64,
        was_positive: bool,
    },
    /// The program's, on a copy, and its value until the copy ends.
    BorrowedByCopy(i64),
}

/// Whether a packet reached the GPU with the signal that we gave it. Another tool may have moved that
/// to a barrier of its own, whose times are not the kernel's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SignalCheck {
    #[default]
    Confirmed,
    Unconfirmed,
    /// The submitting thread calls [`Lane::resolve_signal_checks`] next. It is not collected until then.
    Pending,
}

/// Identifies a copy whose `work` is recorded only once ROCr has accepted it.
pub type CopyId = NonZeroU32;

#[derive(Clone, Copy, Default)]
pub struct Job {
    /// `None` for a packet that is not timed, but whose signal may have to be relayed.
    pub work: Option<WorkId>,
    pub is_copy: bool,
    /// Whether it starts only after all earlier work of its lane has ended.
    pub is_ordered: bool,
    /// Whether its GPU's [`Counting`] must hear of its end, even if it is not timed.
    pub takes_turn: bool,
    pub signal_check: SignalCheck,
    /// Set until [`Lane::attach_work`].
    pub pending_copy: Option<CopyId>,
}

#[derive(Clone, Copy)]
struct Flight {
    job: Job,
    signal: Signal,
    hold: Hold,
}

impl Flight {
    #[inline]
    fn has_ended(&self) -> bool {
        match self.hold {
            _ if self.job.signal_check == SignalCheck::Pending => false,
            Hold::Ours | Hold::Relayed(_) => self.signal.value() < 1,
            // Other packets may decrement the signal too, so a value that fell but not to 0 proves nothing.
            Hold::BorrowedByDispatch { stale_end_ticks, was_positive } => {
                self.signal.end_ticks() != stale_end_ticks
                    || (was_positive && self.signal.value() < 1)
            }
            Hold::BorrowedByCopy(value) => self.signal.value() < value,
        }
    }

    /// Whether it can end unseen: without timestamps, and with a signal that is not at 0 when we look.
    fn may_end_unobserved(&self) -> bool {
        matches!(self.hold, Hold::BorrowedByDispatch { .. })
    }
}

/// The error is the reason why there are none.
type Times = Result<DeviceTimes, &'static str>;

#[derive(Default)]
struct State {
    flights: VecDeque<Flight>,
    spare_signals: Vec<Signal>,
    timebase: Timebase,
    /// Pairs of our signal and the program's, to be relayed once the lock is released.
    to_relay: Vec<(Signal, Signal)>,
    /// The copies that ended before [`Lane::attach_work`].
    early_copies: Vec<(CopyId, Times)>,
}

impl State {
    /// How many of the oldest flights have ended, given that an ordered one behind them has.
    fn count_ended_unobserved(&self) -> Option<usize> {
        for (index, flight) in self.flights.iter().enumerate() {
            if flight.job.is_ordered && flight.has_ended() {
                return Some(index + 1);
            }
            if flight.job.is_copy || (flight.job.is_ordered && !flight.may_end_unobserved()) {
                break;
            }
        }
        None
    }
}

pub struct Lane {
    gpu: u32,
    in_flight: AtomicUsize,
    state: Mutex<State>,
}

impl Lane {
    pub fn new(gpu: u32) -> Self {
        Self { gpu, in_flight: AtomicUsize::new(0), state: Mutex::default() }
    }

    #[inline]
    pub fn in_flight(&self) -> usize {
        self.in_flight.load(Relaxed)
    }

    /// Relaying locks other lanes, so it waits until this one is unlocked.
    #[inline]
    fn locked<T>(&self, session: &Session, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = work(&mut state);
        self.in_flight.store(state.flights.len(), Relaxed);
        if !state.to_relay.is_empty() {
            let pairs = std::mem::take(&mut state.to_relay);
            drop(state);
            pairs.into_iter().for_each(|(ours, theirs)| session.loans.relay(session, ours, theirs));
        }
        result
    }

    /// Gives the signal that the work must carry in place of `theirs`, the one that the program gave it.
    /// `None` if it is not watched, and keeps that one.
    #[inline]
    pub fn begin(&'static self, session: &Session, job: Job, theirs: Signal) -> Option<Signal> {
        session.watcher.resume();
        let (is_signalled, is_wanted) = (
            theirs != Signal::NONE,
            job.work.is_some() || job.takes_turn || job.pending_copy.is_some(),
        );
        let hold = if is_signalled
            && session.loans.borrow_or_relay(session, theirs, is_wanted.then_some(self))
        {
            Hold::Relayed(theirs)
        } else if !is_wanted {
            return None;
        } else if !is_signalled {
            Hold::Ours
        } else if job.is_copy {
            theirs.clear_timestamps();
            Hold::BorrowedByCopy(theirs.value())
        } else {
            Hold::BorrowedByDispatch {
                stale_end_ticks: theirs.end_ticks(),
                was_positive: theirs.value() > 0,
            }
        };
        let signal = self.locked(session, |state| {
            let signal = match hold {
                Hold::Ours => self.spare_signal(session, state)?,
                Hold::Relayed(_) => Signal::create(true)?,
                _ => theirs,
            };
            state.flights.push_back(Flight { job, signal, hold });
            if let Hold::Relayed(_) = hold {
                signal.when_done(Session::collect_for_rocr);
            }
            Some(signal)
        });
        if signal.is_none() {
            if is_signalled {
                session.loans.end_relay(theirs);
            }
            session.lose_times(job.work, NO_SIGNAL);
        }
        signal
    }

    pub fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline]
    fn counting<'a>(&self, session: &'a Session, job: Job) -> Option<&'a Counting> {
        job.takes_turn.then(|| session.gpus[self.gpu as usize].counting())?
    }

    #[inline]
    fn spare_signal(&self, session: &Session, state: &mut State) -> Option<Signal> {
        if state.spare_signals.is_empty() {
            self.collect_ended(session, state, 1);
        }
        if state.spare_signals.is_empty() {
            // Made one at a time, they would be strewn through the program's heap and slow its allocator.
            let count = state.flights.len().clamp(1, SIGNALS_AT_ONCE);
            state.spare_signals.extend((0..count).map_while(|_| Signal::create(false)));
        }
        state.spare_signals.pop()
    }

    /// Records the times of the work that has ended.
    #[inline]
    pub fn collect(&self, session: &Session) {
        if self.in_flight() != 0 {
            self.locked(session, |state| self.collect_ended(session, state, OVERTAKING_LIMIT));
        }
    }

    /// The same, and also the work that ended unobserved. It takes time for each borrowed signal.
    pub fn collect_exhaustively(&self, session: &Session) {
        if self.in_flight() != 0 {
            self.locked(session, |state| {
                self.collect_ended(session, state, OVERTAKING_LIMIT);
                while let Some(count) = state.count_ended_unobserved() {
                    for _ in 0..count {
                        // Only a borrowed signal can hide an end. Any other may still be in use.
                        let is_done = |it: &mut Flight| it.may_end_unobserved() || it.has_ended();
                        let Some(flight) = state.flights.pop_front_if(is_done) else { return };
                        self.finish(session, state, flight);
                    }
                    self.collect_ended(session, state, OVERTAKING_LIMIT);
                }
            });
        }
    }

    fn collect_ended(&self, session: &Session, state: &mut State, look_past: usize) {
        let mut unfinished = 0;
        while let Some(&flight) = state.flights.get(unfinished) {
            if unfinished == look_past || (unfinished != 0 && flight.job.is_ordered) {
                break;
            } else if flight.has_ended() {
                state.flights.remove(unfinished);
                state.flights.get(PREFETCH_DISTANCE).inspect(|later| later.signal.prefetch());
                self.finish(session, state, flight);
            } else {
                unfinished += 1;
            }
        }
    }

    #[inline]
    fn read_times(&self, session: &Session, state: &mut State, flight: &Flight) -> Times {
        let &Flight { job, signal, hold } = flight;
        let times = match hold {
            _ if job.signal_check != SignalCheck::Confirmed => return Err(SIGNAL_MOVED),
            _ if job.is_copy => signal.copy_times().map(|times| times.map(|it| session.to_ns(it))),
            Hold::BorrowedByDispatch { stale_end_ticks, .. }
                if signal.end_ticks() == stale_end_ticks =>
            {
                None
            }
            _ => {
                let agent = session.gpus[self.gpu as usize].agent;
                state.timebase.convert(session, agent, signal.dispatch_ticks())
            }
        };
        let [start, end] =
            times.filter(|&[start, end]| 0 < start && start <= end).ok_or(NO_TIMESTAMPS)?;
        Ok(DeviceTimes { start, end, ..Default::default() })
    }

    #[inline]
    fn finish(&self, session: &Session, state: &mut State, flight: Flight) {
        let Flight { job, signal, hold } = flight;
        let result = job.work.map(|work| (work, self.read_times(session, state, &flight)));
        if let Some(counting) = self.counting(session, job) {
            let timed = result.and_then(|(work, times)| Some((work, times.ok()?)));
            let timed = timed.map(|(work, times)| (work, times.end - times.start));
            counting.end(session, self.id(), signal, timed);
        }
        if let Some((work, times)) = result {
            session.complete(work, times);
        } else if let Some(id) = job.pending_copy {
            let times = self.read_times(session, state, &flight);
            state.early_copies.push((id, times));
        }
        match hold {
            Hold::Ours => {
                signal.rearm();
                state.spare_signals.push(signal);
            }
            Hold::Relayed(theirs) => state.to_relay.push((signal, theirs)),
            _ => session.loans.give_back(signal),
        }
    }

    /// The dispatch that was given `signal` has reached the hardware queue with it.
    pub fn confirm_signal(&self, signal: Signal) {
        let flights = &mut self.state.lock().flights;
        if let Some(flight) = flights.iter_mut().rfind(|flight| flight.signal == signal) {
            flight.job.signal_check = SignalCheck::Confirmed;
        }
    }

    /// Gives `result` to the latest packets, whose check is [`SignalCheck::Pending`].
    pub fn resolve_signal_checks(&self, session: &Session, result: SignalCheck) {
        let mut has_relay = false;
        for flight in self.state.lock().flights.iter_mut().rev() {
            if flight.job.signal_check != SignalCheck::Pending {
                break;
            }
            flight.job.signal_check = result;
            has_relay |= matches!(flight.hold, Hold::Relayed(_));
        }
        // A relay's handler runs only once, and may have found the check pending.
        if has_relay {
            self.collect_exhaustively(session);
        }
    }

    /// ROCr has accepted the copy `id`, and it is recorded as `work`.
    pub fn attach_work(&self, session: &Session, id: CopyId, work: Option<WorkId>) {
        let state = &mut *self.state.lock();
        let mut jobs = state.flights.iter_mut().map(|flight| &mut flight.job);
        if let Some(job) = jobs.rfind(|job| job.pending_copy == Some(id)) {
            (job.work, job.pending_copy) = (work, None);
        } else if let Some(work) = work {
            let early = state.early_copies.iter().find(|(early_id, _)| *early_id == id);
            session.complete(work, early.map_or(Err(SIGNAL_DESTROYED), |(_, times)| *times));
        }
        state.early_copies.retain(|(early_id, _)| *early_id != id);
    }

    /// Where the work that carries `signal` is, unless it has ended: then it is collected.
    fn find_unfinished(
        &self,
        session: &Session,
        state: &mut State,
        signal: Signal,
    ) -> Option<usize> {
        let index = state.flights.iter().position(|flight| flight.signal == signal)?;
        if !state.flights[index].has_ended() {
            return Some(index);
        }
        let flight = state.flights.remove(index)?;
        self.finish(session, state, flight);
        None
    }

    /// Collects the work that borrowed `signal`, if it has ended.
    pub fn settle(&self, session: &Session, signal: Signal) {
        self.locked(session, |state| self.find_unfinished(session, state, signal));
    }

    /// Does to `theirs`, which work on this lane borrowed, what the GPU did to `ours`.
    pub fn relay(&self, session: &Session, ours: Signal, theirs: Signal) {
        self.locked(session, |state| {
            match self.find_unfinished(session, state, theirs).map(|at| &mut state.flights[at].hold)
            {
                // A program may count the signal up before each copy, but at 0 they have all ended.
                Some(Hold::BorrowedByCopy(value)) if *value != 1 => *value -= 1,
                // The borrower ends later, so its times are the ones that the signal should keep.
                Some(_) => {}
                None => ours.copy_times_to(theirs),
            }
            theirs.decrement();
        });
    }

    /// Stops watching the work that carries `signal`, and gives its id if it had not ended.
    pub fn abandon(&self, session: &Session, signal: Signal) -> Option<WorkId> {
        self.locked(session, |state| {
            let index = self.find_unfinished(session, state, signal)?;
            let flight = state.flights.remove(index)?;
            self.release(session, &flight);
            flight.job.work
        })
    }

    /// The queue is gone. What has not ended never will, and stays unfinished in the capture.
    pub fn close(&self, session: &Session) {
        self.collect_exhaustively(session);
        self.locked(session, |state| {
            self.collect_ended(session, state, usize::MAX);
            state.flights.drain(..).for_each(|flight| self.release(session, &flight));
        });
        self.destroy_free_signals();
    }

    pub fn destroy_free_signals(&self) {
        self.state.lock().spare_signals.drain(..).for_each(Signal::destroy);
    }

    /// A signal of ours is leaked here, in case the GPU still writes to it.
    fn release(&self, session: &Session, flight: &Flight) {
        if let Some(counting) = self.counting(session, flight.job) {
            counting.abandon(self.id(), flight.signal);
        }
        match flight.hold {
            Hold::Ours => {}
            Hold::Relayed(theirs) => session.loans.end_relay(theirs),
            _ => session.loans.give_back(flight.signal),
        }
    }
}
