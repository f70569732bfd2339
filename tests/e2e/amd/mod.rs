//! The HSA and HIP plugins, under AMD's real runtimes on the simulated driver.

mod bad_input;
mod counters;
mod endings;
mod future_releases;
mod hip;
mod hip7;
mod hsa;
mod large_libraries;
pub mod machine;
mod other_tools;
mod programs;
mod roctx;
mod targets;
mod timestamps;
mod windows;
