//! The checks that belong to no single backend. Each is a pure function of the facts.

mod devices;
mod driver;
mod environment;
mod installs;
pub mod loading;
mod other_profilers;
mod selection;

use std::panic::{AssertUnwindSafe, catch_unwind};

use prof_abi::{Finding, Severity};

use crate::facts::System;

pub const HSA_RUNTIME: &str = "libhsa-runtime64";

type Check = (&'static str, fn(&System) -> Vec<Finding>);

/// In the order in which a program would run into their findings.
const CHECKS: &[Check] = &[
    ("program's libraries", loading::check),
    ("preloaded libraries", loading::preloads),
    ("kernel driver", driver::check),
    ("device nodes", devices::check),
    ("GPU selection", selection::check),
    ("ROCm installs", installs::check),
    ("environment", environment::check),
    ("other profilers", other_profilers::check),
];

pub fn run(system: &System) -> Vec<Finding> {
    let run_one = |(name, check): &Check| {
        catch_unwind(AssertUnwindSafe(|| check(system)))
            .unwrap_or_else(|_| vec![incomplete(name, "it panicked")])
    };
    CHECKS.iter().flat_map(run_one).collect()
}

pub fn incomplete(what: &str, why: impl Into<String>) -> Finding {
    Finding::note("check-incomplete", format!("The check of the {what} is incomplete")).seen(why)
}

fn has_rocm(system: &System) -> bool {
    system.any_version(HSA_RUNTIME).is_some()
        || system.exists("/opt/rocm*/lib")
        || system.bundled(HSA_RUNTIME).is_some()
}

/// The most that a problem of AMD's compute stack can weigh here. Whoever has neither ROCm nor a
/// discrete AMD GPU does not use that stack.
fn rocm_ceiling(system: &System) -> Severity {
    let mut targets = system.topology().nodes.iter().map(|node| node.target);
    let discrete = targets.any(|target| target.is_some_and(|target| !target.is_integrated()));
    if discrete || has_rocm(system) { Severity::Error } else { Severity::Note }
}

fn assignment(name: &str, value: &str) -> String {
    format!("{name}={}", prof_abi::shell_word(value))
}
