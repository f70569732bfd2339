//! An `LD_PRELOAD` stand-in for the amdgpu and KFD kernel drivers and their GPUs.
//!
//! `docs/simulator.md` says how to use it. What it cannot simulate ends the process with a message.

mod address;
mod aql;
mod blocks;
mod clock;
mod counters;
mod driver;
mod drm;
mod events;
mod interpose;
mod kernels;
mod kfd;
mod log;
mod memory;
mod os;
mod processor;
mod sdma;
mod settings;

/// The result of an ioctl: nothing, or an `errno`.
type Outcome = Result<(), i32>;
