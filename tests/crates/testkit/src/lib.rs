//! What the end-to-end tests and the benchmarks share. Everything here panics when it fails.

mod build;
pub mod opencl;
mod process;
mod sandbox;
pub mod vulkan;

pub use build::{
    built_once, cargo_library, compile_c, outside_library, outside_plugin, repository, runtime,
};
pub use process::{Finished, Run, wait_until};
pub use sandbox::Sandbox;
