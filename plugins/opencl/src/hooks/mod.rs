//! The functions that need more than their name, times and status recorded.

mod command_buffers;
mod commands;
mod contexts;
mod enqueue;
mod extensions;
mod memory;
mod programs;
mod queues;
mod unified_memory;
mod waits;

pub use command_buffers::CommandBuffer;
pub use enqueue::{after_enqueue, enqueue};
pub use unified_memory::Allocation;

/// Whether commands are timed on the device, or only counted.
pub fn wants_device_times() -> bool {
    static WANTED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        std::env::var_os(crate::plugin::DEVICE_TIMES_VARIABLE).is_none_or(|value| value != "false")
    });
    *WANTED
}
