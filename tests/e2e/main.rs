//! End-to-end tests: the real `prof` binary on real runtimes. `scripts/test` sets them up.

mod amd;
mod answers;
mod catalogue;
mod configs;
mod doctor;
mod host;
mod install;
mod kokkos;
mod manual;
mod opencl;
mod shake;
mod transparency;
mod vulkan;

use prof_testkit::Sandbox;

const PROF: &str = env!("CARGO_BIN_EXE_prof");

fn sandbox() -> Sandbox {
    Sandbox::new(PROF)
}
