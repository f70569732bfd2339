//! The time from one `hsa_init` to its `hsa_shut_down`, which may never come.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Once, OnceLock};

use parking_lot::Mutex;
use prof_abi::{
    Correlation, DeviceTimes, Gate, NameId, Occasion, QueueId, Recorder, Watcher, WorkId,
};

use crate::counting::{Counting, Request};
use crate::kernels::Kernels;
use crate::lane::Lane;
use crate::loans::Loans;
use crate::registry::Registry;
use crate::rocr::{ApiTable, queries};
use crate::{Direction, Gpu, Kinds, Layer, hooks, os};

const NS_PER_SECOND: u64 = 1_000_000_000;

pub struct Session {
    pub recorder: Recorder,
    pub layer: &'static dyn Layer,
    pub kinds: &'static Kinds,
    pub gpus: Vec<Gpu>,
    pub queues: Registry,
    pub kernels: Kernels,
    pub loans: Loans,
    pub counters: Option<Request>,
    ticks_per_second: u64,
    copy_names: [OnceLock<(NameId, u64)>; Direction::ALL.len()],
    /// Collects what the program never waits for.
    pub watcher: &'static Watcher,
    /// Held by our threads while they use ROCr.
    is_open: Mutex<bool>,
    /// Calls of `hsa_init`, less those of `hsa_shut_down`.
    pub init_count: AtomicU64,
    /// How many packets were still in flight when the last wait at exit timed out.
    timed_out_count: AtomicUsize,
}

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(null_mut());
/// The table of the ROCr that has loaded this plugin.
static TABLE: AtomicU64 = AtomicU64::new(0);

/// For a tool's `OnLoad`. True if the hooks went in now, so that the plugin may add its own.
pub fn load(recorder: Recorder, layer: &'static dyn Layer, table: &ApiTable) -> bool {
    let (backend, address) = (layer.kinds().backend, std::ptr::from_ref(table) as u64);
    if let Err(loaded) = TABLE.compare_exchange(0, address, Relaxed, Relaxed) {
        if loaded != address {
            let note = "the program started two copies of ROCr, and only the first is recorded; \
                        `prof doctor -- COMMAND` shows where each comes from";
            recorder.note(backend, note);
        }
        return false;
    }
    if let Err(unknown) = table.check() {
        recorder.note(backend, &unknown);
        return false;
    }
    table.remember();
    let Some(ticks_per_second) = queries::system_ticks_per_second() else {
        recorder.note(backend, "ROCr did not report its clock's frequency, so nothing is recorded");
        return false;
    };
    let session = os::keep_for_process(Session {
        recorder,
        layer,
        kinds: layer.kinds(),
        gpus: Gpu::all(),
        queues: Registry::new(),
        kernels: Kernels::new(),
        loans: Loans::default(),
        counters: Request::read(recorder, backend)
            .and_then(|request| request.inspect_err(|why| recorder.note(backend, why)).ok()),
        ticks_per_second,
        copy_names: Default::default(),
        watcher: Watcher::new_suspended(recorder, backend, poll),
        is_open: Mutex::new(true),
        init_count: AtomicU64::new(1),
        timed_out_count: AtomicUsize::new(0),
    });
    CURRENT.store(std::ptr::from_ref(session).cast_mut(), Release);
    static FORK_HANDLER: Once = Once::new();
    FORK_HANDLER.call_once(|| os::after_fork(in_forked_child));
    hooks::install(session, table);
    layer.on_init(&session.gpus);
    true
}

/// Whether the run asks this plugin for counters.
pub fn is_counting() -> bool {
    Session::current().is_some_and(|session| session.counters.is_some())
}

/// For a tool's `OnUnload`. ROCr then restores its own table.
pub fn unload() {
    if let Some(session) = Session::current() {
        session.watcher.stop();
        session.close();
        session.guard(|| session.lanes().for_each(|lane| lane.close(session)));
    }
    CURRENT.store(null_mut(), Release);
    TABLE.store(0, Relaxed);
}

/// The parent's queues and signals are not there in a child.
extern "C" fn in_forked_child() {
    CURRENT.store(null_mut(), Release);
}

/// Ends counting ahead of the exit handlers that are registered by now. It may be repeated.
pub fn close_at_exit() {
    extern "C" fn close() {
        if let Some(session) = Session::current() {
            session.close();
        }
    }
    os::at_exit(close);
}

fn poll(_: Recorder, occasion: Occasion) {
    let Some(session) = Session::current() else { return };
    if occasion == Occasion::Exit {
        return session.wait_for_gpus();
    }
    // This may wait for the dynamic loader, which a thread that ends the session can hold.
    session.layer.on_tick();
    session.while_open(|| {
        session.catch_up();
        session.collect_exhaustively();
        session.gpus.iter().for_each(|gpu| gpu.sample_clock(session));
    });
}

impl Session {
    #[inline]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: it is null or leaked.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    #[inline]
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.recorder.guard(self.kinds.backend, work)
    }

    pub fn gpu(&self, agent: u64) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.agent == agent)
    }

    pub fn note(&self, note: &str) {
        self.recorder.note(self.kinds.backend, note);
    }

    pub fn lose(&self, reason: &str, count: u64) {
        self.recorder.lost(self.kinds.backend, reason, count);
    }

    pub fn lose_times(&self, work: Option<WorkId>, why: &str) {
        if let Some(work) = work {
            self.recorder.complete_untimed(work, 0);
            self.lose(&format!("a kernel or copy has no times, because {why}"), 1);
        }
    }

    /// The error is the reason why `work` has no times.
    #[inline]
    pub fn complete(&self, work: WorkId, times: Result<DeviceTimes, &str>) {
        match times {
            Ok(times) => self.recorder.complete(work, &times),
            Err(reason) => self.lose_times(Some(work), reason),
        }
    }

    #[inline]
    pub fn to_ns(&self, ticks: u64) -> u64 {
        match self.ticks_per_second {
            NS_PER_SECOND => ticks,
            rate => (u128::from(ticks) * u128::from(NS_PER_SECOND) / u128::from(rate)) as u64,
        }
    }

    /// The event's name, and its direction as a text value.
    pub fn copy_name(&self, direction: Direction) -> (NameId, u64) {
        *self.copy_names[direction as usize].get_or_init(|| {
            let name = self.recorder.name(&self.kinds.copy, direction.event_name());
            (name, self.recorder.text(direction.text()))
        })
    }

    /// Records work, unless the run does not want it. Gives it back if it is to be timed.
    #[inline]
    pub fn submit(
        &self,
        name: NameId,
        is_kernel: bool,
        row: impl FnOnce() -> QueueId,
        call: Correlation,
        values: &[u64],
    ) -> Option<WorkId> {
        let gate = if is_kernel {
            self.recorder.gate_kernel(name, values)
        } else {
            self.recorder.gate(name, false)
        };
        let work = (gate != Gate::Skip).then(|| self.recorder.submit(name, row(), call, values))?;
        if gate == Gate::Count {
            self.recorder.complete_untimed(work, 0);
        }
        (gate == Gate::Time).then_some(work)
    }

    pub fn countings(&self) -> impl Iterator<Item = &Counting> {
        self.gpus.iter().filter_map(Gpu::counting)
    }

    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        let queues = self.queues.queues().map(|queue| &queue.lane);
        queues.chain(self.gpus.iter().map(|gpu| &gpu.copies))
    }

    /// Records all work that has ended. It runs before the program can learn that any has.
    #[inline]
    pub fn collect() {
        if let Some(session) = Self::current() {
            session.guard(|| session.lanes().for_each(|lane| lane.collect(session)));
        }
    }

    fn collect_exhaustively(&self) {
        self.lanes().for_each(|lane| lane.collect_exhaustively(self));
    }

    /// The handler of a relayed signal, which runs once, and so must not leave that work in flight.
    pub extern "C" fn collect_for_rocr(_value: i64, _data: u64) -> bool {
        if let Some(session) = Self::current() {
            session.guard(|| session.collect_exhaustively());
        }
        false
    }

    /// Takes our threads out of ROCr for good, and releases the dispatches that counting holds.
    fn close(&self) {
        *self.is_open.lock() = false;
        self.guard(|| self.wait_for_gpus());
        self.guard(|| self.counters.as_ref().map(|request| request.stop(self)));
    }

    /// For our own threads. `None` once the program is exiting or ROCr is shutting down.
    pub fn while_open<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.is_open.lock().then(work)
    }

    /// Packets are left over if a doorbell rang before they were complete, or their queue was full.
    pub fn catch_up(&self) {
        self.queues.queues().for_each(|queue| queue.publish(self));
        Self::collect();
    }

    /// Comes before the last `hsa_shut_down`. It does no harm if another thread keeps ROCr alive.
    pub fn prepare_shutdown(&self) {
        self.watcher.suspend();
        self.wait_for_gpus();
        self.lanes().for_each(Lane::destroy_free_signals);
        self.countings().for_each(Counting::destroy_free_signals);
    }

    fn wait_for_gpus(&self) {
        let mut in_flight_count = 0;
        prof_abi::wait_for_pending_work(|| {
            self.catch_up();
            self.collect_exhaustively();
            in_flight_count = self.lanes().map(Lane::in_flight).sum();
            in_flight_count.saturating_sub(self.timed_out_count.load(Relaxed))
        });
        self.timed_out_count.store(in_flight_count, Relaxed);
        self.gpus.iter().for_each(|gpu| gpu.sample_clock(self));
    }
}
