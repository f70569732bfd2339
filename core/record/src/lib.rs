//! The recorder: one in a profiled process, shared by every plugin there, never unloaded.
//!
//! It offers the C table of [`prof_abi::table`] and writes to the run's spool. It starts no thread,
//! keeps no descriptor, prints nothing, and never waits for `prof`.

mod claims;
mod definitions;
mod gate;
mod run;
mod sys;
mod table;
mod thread;

use prof_abi::table::Table;

#[unsafe(no_mangle)]
extern "C" fn prof_recorder_open() -> Option<&'static Table> {
    // This library has a panic hook of its own, and the program's stderr is not ours to write to.
    std::panic::set_hook(Box::new(|_| {}));
    std::panic::catch_unwind(run::attach).ok().flatten().map(|_| &table::TABLE)
}
