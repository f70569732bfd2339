//! Runs AMD's real runtimes on the simulated driver. Everything here panics when it fails.
//!
//! ```no_run
//! use prof_amdkit::{Rocm, Simulator};
//! use prof_testkit::Run;
//!
//! let simulator = Simulator::new("scratch/simulator", 2);
//! let mut command = std::process::Command::new(Rocm::V7_2.hip_test());
//! simulator.attach(&mut command).run().success();
//! assert!(!simulator.kernels().is_empty());
//! ```

mod rocm;
mod root;
mod simulator;
mod target;

pub use rocm::{Rocm, code_object, code_object_for, workload};
pub use root::TOPOLOGY;
pub use simulator::{Logged, Simulator};
pub use target::Target;
