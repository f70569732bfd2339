//! Hardware counters for each dispatch.
//!
//! [`choice`] picks a dispatch's pass, [`probes`] has the packets that count it, and [`turns`] keeps
//! other queues from running meanwhile, because counters belong to the whole GPU.

mod choice;
mod keeper;
mod probes;
pub mod setup;
mod turns;

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use prof_abi::{CounterPlan, WorkId};

pub use self::choice::KernelState;
use self::choice::{Choice, Chooser};
use self::keeper::Keeper;
use self::probes::Probes;
use self::turns::{Admission, Holding, Turns};
use crate::Gpu;
use crate::doctor::counters::why_too_old;
use crate::rocr::{Packet, Signal};
use crate::session::{self, Session};

/// What the run asks of this process.
pub struct Request {
    plan: CounterPlan,
    timeout: Duration,
    dispatches: AtomicU64,
    keeper: Keeper,
}

impl Request {
    /// Nothing will watch from now on, so nothing may be held.
    pub fn stop(&self, session: &Session) {
        session.countings().for_each(|gpu| gpu.state.lock().turns.stop());
        self.keeper.wake();
    }
}

/// The counting on one GPU.
pub struct Counting {
    chooser: Chooser,
    /// Claims by which the plugins of a process tell each other that they use this GPU.
    own_presence: u64,
    others_presence: u64,
    /// Locked after a lane, never before.
    state: Mutex<State>,
}

struct State {
    probes: Probes,
    turns: Turns<&'static KernelState>,
    is_present: bool,
}

/// A dispatch that a lane has begun to watch.
pub struct Dispatch {
    pub lane: usize,
    pub signal: Signal,
    pub kernel: &'static KernelState,
    /// False for the kernels with which a runtime copies and fills.
    pub is_programs: bool,
    pub is_timed: bool,
}

/// The packets that go around a dispatch.
#[derive(Default)]
pub struct Escort {
    gate: Option<Packet>,
    start: Option<Packet>,
    pub marker: Option<Packet>,
    read: Option<Packet>,
    stop: Option<Packet>,
}

impl Escort {
    pub const MAX_PACKETS: usize = 4;

    pub fn put_around(&self, packet: Packet, packets: &mut Vec<Packet>) {
        packets.extend(self.gate.iter().chain(&self.start));
        packets.push(if self.start.is_some() { packet.into_ordered() } else { packet });
        packets.extend(self.marker.iter().chain(&self.read).chain(&self.stop));
    }
}

const TWO_PLUGINS: &str =
    "HIP and another runtime share its GPU in one process; `-b hsa` counts both";

fn drop_counters(session: &Session, why: &str) {
    session.lose(&format!("a kernel has no counters, because {why}"), 1);
}

impl Counting {
    /// `None`, with a note, if nothing can be counted on this GPU.
    pub fn new(session: &'static Session, gpu: &Gpu) -> Option<Self> {
        let request = session.counters.as_ref()?;
        let make = || {
            why_too_old(&gpu.target).map_or(Ok(()), Err)?;
            let passes = request.plan.targets.get(&gpu.target).ok_or(
                "it was not among the GPUs that were visible when the counters were planned",
            )?;
            let probes = Probes::new(session, gpu, passes, request.plan.only_pass)?;
            request.keeper.start(session)?;
            // The last counts must be read before the library's own exit handlers run.
            session::close_at_exit();
            let presence = |backend| rustc_hash::FxBuildHasher.hash_one((backend, gpu.index));
            let own = session.kinds.backend;
            Ok::<_, String>(Self {
                chooser: Chooser::new(gpu.index, passes, request.plan.only_pass),
                own_presence: presence(own),
                others_presence: presence(if own == "hip" { "hsa" } else { "hip" }),
                state: Mutex::new(State { probes, turns: Turns::default(), is_present: false }),
            })
        };
        let explain = |why: &String| {
            let (number, target) = (session.layer.device_number(gpu), &gpu.target);
            session.note(&format!("GPU {number} ({target}) has no counters, because {why}"));
        };
        make().inspect_err(explain).ok()
    }

    pub fn kernel(&self, session: &Session, name: &str, wave_size: u16) -> &'static KernelState {
        self.chooser.kernel(session, name, wave_size)
    }

    /// Without an `escort`, the dispatch is on a queue that can take no packets of ours.
    pub fn begin(&self, session: &Session, dispatch: Dispatch, escort: Option<&mut Escort>) {
        let Some(request) = &session.counters else { return };
        let Dispatch { lane, signal, kernel, .. } = dispatch;
        let State { probes, turns, is_present } = &mut *self.state.lock();
        if !std::mem::replace(is_present, true) {
            session.recorder.claim(self.own_presence);
        }
        let number = || request.dispatches.fetch_add(1, Relaxed);
        let choice = dispatch.is_programs.then(|| kernel.number(number()));
        let wanted = choice.filter(|choice| dispatch.is_timed && self.chooser.wants(choice));

        let (Some(escort), None) = (escort, kernel.reason_not_to_hold()) else {
            let why =
                "its queue cannot take the packets that count it, as a cooperative one cannot";
            match kernel.reason_not_to_hold() {
                _ if wanted.is_none() => {}
                Some(why) => kernel.explain_once(session, why),
                None => drop_counters(session, why),
            }
            return turns.let_run_free(signal);
        };
        let sample = wanted.and_then(|choice| {
            let sample = self.sample(session, probes, turns, &choice);
            sample.inspect_err(|why| drop_counters(session, why)).ok()
        });
        let Admission { gate, done } = turns.admit(lane, signal, kernel, sample);
        if let Some(gate) = gate {
            escort.gate = Some(Packet::barrier(gate));
            request.keeper.wake();
        }
        if let Some((sample, done)) = sample.zip(done) {
            let probe = probes.get(sample);
            escort.start = Some(probe.start);
            (escort.read, escort.stop) = (probe.read, Some(probe.stop.signalling(done)));
        }
    }

    fn sample(
        &self,
        session: &Session,
        probes: &mut Probes,
        turns: &Turns<&'static KernelState>,
        choice: &Choice,
    ) -> Result<turns::Sample, &'static str> {
        if session.recorder.is_claimed(self.others_presence) {
            return Err(TWO_PLUGINS);
        }
        turns.why_not_now().map_or(Ok(()), Err)?;
        Ok(probes.take(self.chooser.take_pass(choice), turns.next_ticket(), turns.oldest_sample()))
    }

    /// The dispatch that carried `signal` has ended, and took `duration_ns` if that is known.
    pub fn end(
        &self,
        session: &Session,
        lane: usize,
        signal: Signal,
        timed: Option<(WorkId, u64)>,
    ) {
        let State { probes, turns, .. } = &mut *self.state.lock();
        turns.end(lane, signal, |kernel, sample| {
            let is_shared = session.recorder.is_claimed(self.others_presence);
            let record = |sample| match timed {
                _ if is_shared => Err(TWO_PLUGINS.into()),
                Some((work, ns)) => probes.record(session, sample, work, ns, kernel.wave_size),
                None => Err("it has no times".into()),
            };
            if let Err(why) = sample.map_err(String::from).and_then(record) {
                drop_counters(session, &why);
            }
        });
    }

    pub fn destroy_free_signals(&self) {
        self.state.lock().turns.destroy_free_signals();
    }

    /// The dispatch that carries `signal` can no longer be watched.
    pub fn abandon(&self, lane: usize, signal: Signal) {
        self.state.lock().turns.abandon(lane, signal);
    }

    /// Lets everything run if the GPU has stood still for too long.
    fn watch(&self, session: &Session, timeout: Duration) -> Option<Holding> {
        let turns = &mut self.state.lock().turns;
        if let Some(kernel) = turns.give_up_after(timeout) {
            kernel.count_timeout();
            session.note(&format!(
                "{} was held for {timeout:?} behind work on another queue, which may have been \
                 waiting for it, so all that was queued ran without counters; if that work is only \
                 slow, raise {}.{}",
                kernel.name,
                session.kinds.backend,
                setup::TIMEOUT
            ));
        }
        turns.holding()
    }
}
