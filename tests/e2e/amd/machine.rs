//! A sandbox with simulated GPUs, and the comparison of a capture with what they really did.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::process::Command;

use prof_amdkit::{Simulator, Target};
use prof_testkit::Sandbox;
use serde_json::Value;

/// One tick of the simulated GPU's clock.
pub const TICK_NS: u64 = 10;
/// How far a start may be from the log's, given that the clocks are tied by sampling them.
const CLOCK_TOLERANCE_NS: i64 = 5000;

pub struct Machine {
    pub sandbox: Sandbox,
    pub simulator: Simulator,
}

pub fn number(event: &Value, field: &str) -> u64 {
    event[field].as_u64().unwrap_or_else(|| panic!("no {field} in {event}"))
}

pub fn duration(event: &Value) -> u64 {
    number(event, "end_ns") - number(event, "start_ns")
}

pub fn text<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap_or_else(|| panic!("no {field} in {event}"))
}

/// `offsets` is [`Simulator::clock_offset_range_ns`].
#[track_caller]
pub fn assert_same_start(
    captured_ns: u64,
    logged_ns: u64,
    offsets: &RangeInclusive<i64>,
    context: &str,
) {
    let offset = captured_ns as i64 - logged_ns as i64;
    let error_ns = offset - offset.clamp(*offsets.start(), *offsets.end());
    assert!(error_ns.abs() <= CLOCK_TOLERANCE_NS, "{context}: a start is {error_ns} ns off");
}

/// In order of their start.
pub struct Events(pub Vec<Value>);

impl Events {
    pub fn of(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|event| event["kind"] == kind).collect()
    }

    /// Those whose name has `part` in it.
    pub fn named(&self, kind: &str, part: &str) -> Vec<&Value> {
        self.of(kind).into_iter().filter(|event| text(event, "name").contains(part)).collect()
    }

    /// Each kernel and copy with the call that launched it, if it has one.
    pub fn launches(&self) -> Vec<(&Value, Option<&Value>)> {
        let id = |event| (number(event, "pid"), number(event, "correlation"));
        let calls: HashMap<_, _> =
            self.of("call").into_iter().map(|call| (id(call), call)).collect();
        let work = [self.of("kernel"), self.of("copy")].concat();
        work.into_iter().map(|work| (work, calls.get(&id(work)).copied())).collect()
    }
}

impl Machine {
    pub fn new(gpus: u32) -> Self {
        Self::with_target(gpus, Target::Gfx90a)
    }

    pub fn with_target(gpus: u32, target: Target) -> Self {
        let sandbox = crate::sandbox();
        Self { simulator: Simulator::with_target(sandbox.path("simulator"), gpus, target), sandbox }
    }

    pub fn plain(&self, program: impl AsRef<OsStr>) -> Command {
        self.attached(self.sandbox.command(program))
    }

    pub fn profile(&self, flags: &[&str], program: impl AsRef<OsStr>) -> Command {
        self.attached(self.sandbox.profile(flags, program))
    }

    fn attached(&self, mut command: Command) -> Command {
        self.simulator.clear_log();
        self.simulator.attach(&mut command);
        command
    }

    pub fn events(&self) -> Events {
        let mut events = self.sandbox.events();
        events.sort_by_key(|event| event["start_ns"].as_u64());
        Events(events)
    }

    /// The capture has each dispatch of the log once, on its GPU, with its size, its start and its end.
    #[track_caller]
    pub fn assert_matches_log(&self, events: &Events, context: &str) {
        self.assert_matches_log_on(events, context, |device| device);
    }

    #[track_caller]
    pub fn assert_matches_log_on(
        &self,
        events: &Events,
        context: &str,
        gpu_of: impl Fn(u64) -> u64,
    ) {
        let mut expected: Vec<_> = (self.simulator.kernels().into_iter())
            .map(|kernel| {
                let size = if kernel.name.starts_with("__amd_rocclr") { 0 } else { kernel.size };
                (
                    u64::from(kernel.pid),
                    kernel.gpu,
                    kernel.demangled(),
                    size,
                    kernel.start,
                    kernel.end - kernel.start,
                )
            })
            .collect();
        // The kernels with which HIP copies and fills are shown as copies.
        let blits = events.of("copy").into_iter().filter(|copy| copy["kernel"].is_string());
        let mut captured: Vec<_> = (events.of("kernel").into_iter().chain(blits))
            .map(|event| {
                let name = event["kernel"].as_str().unwrap_or_else(|| text(event, "name"));
                let grid = event["grid"].as_array().filter(|_| !name.starts_with("__amd_rocclr"));
                let size =
                    grid.map_or(0, |grid| grid.iter().map(|n| n.as_u64().unwrap()).product());
                (
                    number(event, "pid"),
                    gpu_of(number(event, "device")),
                    name.to_owned(),
                    size,
                    number(event, "start_ns"),
                    duration(event),
                )
            })
            .collect();
        expected.sort();
        captured.sort();
        assert!(!expected.is_empty(), "{context}: the GPU ran nothing");
        let offsets = self.simulator.clock_offset_range_ns();
        for (ours, true_one) in captured.iter().zip(&expected) {
            assert_same_start(ours.4, true_one.4, &offsets, context);
            let is_exact = ours.5.abs_diff(true_one.5) <= TICK_NS;
            let is_same = (ours.0, ours.1, &ours.2, ours.3)
                == (true_one.0, true_one.1, &true_one.2, true_one.3);
            assert!(
                is_same && is_exact,
                "{context}: captured {ours:?}, but the GPU ran {true_one:?}"
            );
        }
        assert_eq!(captured.len(), expected.len(), "{context}: kernels captured and run");
    }

    /// Nothing is lost, unfinished, failed or in need of a note.
    #[track_caller]
    pub fn assert_no_gaps(&self, context: &str) {
        let report = self.sandbox.report();
        for gap in ["unfinished", "losses", "notes", "failed"] {
            assert_eq!(report[gap], Value::Array(Vec::new()), "{context}: {gap}");
        }
    }
}
