//! Names what keeps a GPU program from running or from being profiled.
//!
//! Data goes one way: facts (read the machine) -> checks (pure functions) -> findings (data).

pub mod bisect;
pub mod bundle;
pub mod catalogue;
mod checks;
mod child;
mod diagnosis;
mod explain;
mod facts;
mod lab;
mod probes;
mod questions;
mod render;
mod variables;

pub use diagnosis::{Diagnosis, Probing, State, Verdict, after_failure, diagnose, has_error};
pub use explain::explain;
pub use facts::{Invocation, System};
pub use lab::{Lab, serve_probe};
pub use render::{findings_as_json, render, render_diagnosis};
