//! The first page of the spool, shared by the whole run.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::{FlightState, ProcessStatus, Ticker, Windows};

pub(crate) const MAX_CHUNKS: usize = 16384;

/// Why a thread could not get a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    SpoolFull,
    NoSpace,
    Unreachable,
}

impl Shortage {
    pub const ALL: [Self; 3] = [Self::SpoolFull, Self::NoSpace, Self::Unreachable];

    pub fn reason(self) -> &'static str {
        match self {
            Self::SpoolFull => "the spool reached its limit because it was not being packed",
            Self::NoSpace => {
                "the spool could not grow: its disk is full, or `ulimit -f` was reached"
            }
            Self::Unreachable => {
                "the program could not map more of the spool: it ran out of address space, or \
                 (before Linux 5.14) of descriptors, or changed user or root"
            }
        }
    }
}

/// All zeros in a new file.
#[repr(C)]
pub struct Control {
    pub(crate) magic: AtomicU64,
    pub(crate) chunk_limit: AtomicU32,
    /// One past the highest chunk that has ever been claimed.
    pub(crate) chunks_used: AtomicU32,
    pub(crate) uses_cycle_counter: AtomicU32,
    pub(crate) last_process: AtomicU32,
    last_name: AtomicU32,
    last_id: AtomicU32,
    pub(crate) last_serial: AtomicU64,
    lost: [AtomicU64; Shortage::ALL.len()],
    pub windows: Windows,
    pub(crate) capture_path: [AtomicU8; 4096],
    pub(crate) states: [AtomicU8; MAX_CHUNKS],
    joined: [AtomicBool; 4096],
    /// Some later run has found the spool abandoned, and could not move it into its capture.
    pub is_orphan: AtomicBool,
    /// That of the `prof` that made the spool.
    pub(crate) pid_namespace: AtomicU64,
    /// [`ProcessStatus::identity`] of some of the run's processes, or 0. It finds those that overwrite
    /// the memory of their environment, as `setproctitle` does.
    pub(crate) known_processes: [AtomicU64; 64],
    pub flight: FlightState,
}

impl Control {
    pub fn ticker(&self) -> Ticker {
        if self.uses_cycle_counter.load(Relaxed) == 0 {
            Ticker::HostClock
        } else {
            Ticker::CycleCounter
        }
    }

    /// Ids belong to the run, not the process, so a forked child can go on using its parent's.
    pub fn new_id(&self) -> Option<u32> {
        next_id(&self.last_id)
    }

    /// Names are counted apart because every call stores one, and small numbers take one byte.
    pub fn new_name_id(&self) -> Option<u32> {
        next_id(&self.last_name)
    }

    /// How many processes have joined the run so far.
    pub fn process_count(&self) -> u32 {
        self.last_process.load(Relaxed)
    }

    /// Set when a process joins, by its own view of its id. Several ids share each flag.
    pub fn joined(&self, pid: u32) -> &AtomicBool {
        &self.joined[pid as usize % self.joined.len()]
    }

    /// The spool is kept while one of the first 64 of `processes` is alive.
    pub fn set_known_processes(&self, processes: &[ProcessStatus]) {
        for (index, slot) in self.known_processes.iter().enumerate() {
            slot.store(processes.get(index).map_or(0, ProcessStatus::identity), Relaxed);
        }
    }

    pub fn count_lost(&self, shortage: Shortage) {
        self.lost[shortage as usize].fetch_add(1, Relaxed);
    }

    pub fn lost(&self, shortage: Shortage) -> u64 {
        self.lost[shortage as usize].load(Relaxed)
    }
}

/// Ids end short of `u32::MAX`. Starting again would give earlier events the wrong names.
fn next_id(last: &AtomicU32) -> Option<u32> {
    let next = |last: u32| Some(last + 1).filter(|&id| id < u32::MAX);
    last.try_update(Relaxed, Relaxed, next).ok().and_then(next)
}

#[test]
fn ids_run_out_and_never_wrap() {
    let last = AtomicU32::new(u32::MAX - 2);
    assert_eq!([(); 3].map(|()| next_id(&last)), [Some(u32::MAX - 1), None, None]);
}
