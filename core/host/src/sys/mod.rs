//! The operating system.

mod child;
mod files;
mod inherited;
mod isolation;
mod processes;
mod signal_monitor;
mod signals;

pub use child::{Supervisor, become_program, set_own_name};
pub use files::*;
pub use isolation::{
    ChildError, TRUNCATED_MAPPING_SIGNAL, call_in_child, discard_output, run_isolated,
};
pub use processes::{list_descendants, read_mappings, read_namespace_pid};
pub use signals::terminate_by_signal;

/// What `execvp` searches when `PATH` is not set.
pub const DEFAULT_PATH: &str = "/bin:/usr/bin";

pub fn user_id() -> u32 {
    // SAFETY: takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
}
