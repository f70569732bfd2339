//! What the tests and the benchmark of reports and exports share. Everything here panics when it fails.

pub mod readers;
/// The recorder's own, which is a `cdylib` and cannot be a dependency.
#[path = "../../../../core/record/src/gate/sampler.rs"]
pub mod sampler;
mod script;
mod shake;
pub mod workloads;

pub use prof_capture::Value as Count;
pub use script::{Script, scripted, scripted_as};
pub use shake::{answer_everything, mutated, shakes};
