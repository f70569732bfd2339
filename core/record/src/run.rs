//! This process's part in the run.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

use prof_abi::{IgnoreRaces, lock, on_fork};
use prof_spool::{SPOOL_VARIABLE, Spool, Ticker, Windows};

use crate::claims::Claims;
use crate::definitions::Definitions;
use crate::gate::Gate;
use crate::{sys, thread};

pub struct Run {
    pub spool: Spool,
    pub ticker: Ticker,
    pub gate: Gate,
    pub claims: Claims,
    pub thread_exit: sys::ThreadExit,
    /// This process's number in the run; 0 until it has written something.
    pub process: AtomicU32,
    pub polling_thread_count: AtomicI32,
    definitions: Mutex<Definitions>,
}

static RUN: OnceLock<Option<Run>> = OnceLock::new();

thread_local! {
    static HELD_OVER_FORK: Cell<Option<MutexGuard<'static, Definitions>>> = const { Cell::new(None) };
}

pub fn attach() -> Option<&'static Run> {
    let _ignore_races = IgnoreRaces::begin();
    let open = || {
        let spool = Spool::open(std::env::var_os(SPOOL_VARIABLE)?.as_ref()).ok()?;
        on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        Some(Run {
            ticker: spool.control().ticker(),
            gate: Gate::new(&spool.control().windows),
            claims: Claims::default(),
            thread_exit: sys::ThreadExit::new(thread::retire),
            process: AtomicU32::new(0),
            polling_thread_count: AtomicI32::new(0),
            definitions: Mutex::default(),
            spool,
        })
    };
    let run = RUN.get_or_init(open).as_ref()?;
    // If the spool has no room now, the events that meet the same shortage are counted.
    let _ = run.definitions().flush(run);
    Some(run)
}

#[inline(always)]
pub fn current() -> Option<&'static Run> {
    RUN.get()?.as_ref()
}

impl Run {
    #[inline(always)]
    pub fn windows(&self) -> &Windows {
        &self.spool.control().windows
    }

    pub fn definitions(&self) -> DefinitionsGuard<'_> {
        DefinitionsGuard { _ignore_races: IgnoreRaces::begin(), guard: lock(&self.definitions) }
    }
}

pub struct DefinitionsGuard<'a> {
    guard: MutexGuard<'a, Definitions>,
    _ignore_races: IgnoreRaces,
}

impl Deref for DefinitionsGuard<'_> {
    type Target = Definitions;

    fn deref(&self) -> &Definitions {
        &self.guard
    }
}

impl DerefMut for DefinitionsGuard<'_> {
    fn deref_mut(&mut self) -> &mut Definitions {
        &mut self.guard
    }
}

/// Holding the lock across `fork` keeps the child from inheriting it from a thread that is gone.
extern "C" fn before_fork() {
    let _ = HELD_OVER_FORK.try_with(|held| held.set(current().map(|run| lock(&run.definitions))));
}

extern "C" fn after_fork_in_parent() {
    let _ = HELD_OVER_FORK.try_with(Cell::take);
}

/// The child forgets its parent's chunks, and joins the run only if it records something itself.
extern "C" fn after_fork_in_child() {
    if let (Some(run), Ok(Some(mut definitions))) = (current(), HELD_OVER_FORK.try_with(Cell::take))
    {
        run.process.store(0, Relaxed);
        run.polling_thread_count.store(0, Relaxed);
        run.gate.restart_after_fork();
        definitions.leave_to_parent();
        thread::forget_chunk();
    }
}
