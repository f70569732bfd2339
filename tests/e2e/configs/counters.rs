//! The shipped counter configurations, and the runs of a replay.

use std::fs;
use std::process::Command;

use prof_amdkit::Rocm;
use prof_testkit::{Run, Sandbox};

use super::written;
use crate::amd::machine::Machine;

/// Runs a shell script, in which `$0` is the HIP test program.
fn counting(machine: &Machine, flags: &[&str], script: &str) -> Command {
    let mut command = machine.profile(flags, "sh");
    command.args(["-c", script]).arg(Rocm::V7_2.hip_test());
    command.env("LD_LIBRARY_PATH", machine.simulator.amd_aqlprofile());
    command
}

/// Of each launch of `sizes` that has the counter: its waves, and the value.
fn values(machine: &Machine, counter: &str) -> Vec<(f64, f64)> {
    let events = machine.events();
    let launches = events.named("kernel", "sized_").into_iter().zip(1..);
    launches
        .filter_map(|(it, size)| Some((2.0 * f64::from(size), it["counters"][counter].as_f64()?)))
        .collect()
}

#[track_caller]
fn assert_values(machine: &Machine, counter: &str, count: usize, expected: impl Fn(f64) -> f64) {
    let values = values(machine, counter);
    let is_right = |&(waves, value): &(f64, f64)| (value / expected(waves) - 1.0).abs() < 1e-9;
    assert!(values.len() == count && values.iter().all(is_right), "{counter}: {values:?}");
}

/// The simulator counts a shader event's own number for each wave, and 17,000 cycles in 10 us.
fn salu_busy(waves: f64) -> f64 {
    100.0 * (112.0 * waves) / 8.0 / 17_000.0
}

/// For each wave, it counts 1000 less a cache event's number. Hits are 17, and misses 19.
const L2_HITS: f64 = 100.0 * 983.0 / (983.0 + 981.0);

#[test]
fn compute_counters_take_turns_in_four_passes() {
    let machine = Machine::new(1);
    counting(&machine, &["-c", "compute-counters"], "$0 sizes 8").run().success();
    assert_values(&machine, "Wavefronts", 2, |waves| waves);
    assert_values(&machine, "VALUInsts", 2, |_| 26.0);
    assert_values(&machine, "SALUBusy", 2, salu_busy);
}

#[test]
fn memory_counters_are_replayed_into_one_capture() {
    let machine = Machine::new(1);
    let run = counting(&machine, &["-c", "memory-counters", "--replay"], "$0 sizes 3").run();
    run.success().stderr_has("prof: run 1 of 1, pass 2 of 2\n");
    assert_values(&machine, "L2CacheHit", 3, |_| L2_HITS);
    assert_values(&machine, "FetchSize", 3, |waves| 30.09375 * waves);
    assert_eq!(written(&machine.sandbox), [Sandbox::CAPTURE]);
}

#[test]
fn both_have_a_plan_on_every_architecture() {
    let machine = Machine::new(1);
    for version in
        ["9.0.0", "9.0.6", "9.0.8", "9.0.10", "9.4.2", "9.5.0", "10.3.0", "11.0.0", "12.0.1"]
    {
        let [major, minor, step] =
            [0, 1, 2].map(|at| version.split('.').nth(at).unwrap().parse::<u32>().unwrap());
        let properties = machine
            .simulator
            .root()
            .join("sys/devices/virtual/kfd/kfd/topology/nodes/1/properties");
        let text = fs::read_to_string(&properties).unwrap();
        let others = text.lines().filter(|line| !line.starts_with("gfx_target_version"));
        let own = format!("gfx_target_version {}\n", major * 10_000 + minor * 100 + step);
        fs::write(&properties, own + &Vec::from_iter(others).join("\n")).unwrap();
        for config in ["compute-counters", "memory-counters"] {
            let plan = counting(&machine, &["-nc", config], "").run().success();
            plan.stdout_has(&format!("# Counters on gfx{major}{minor}{step:x}, in "));
        }
    }
}

#[test]
fn a_replay_that_goes_wrong_keeps_every_run() {
    for (second_run, status, message) in [
        ("$0 sizes 3; exit 4", 4, "lacks the counters of 2 passes"),
        (
            "$0 sizes 3; trap 'exit 0' TERM; (kill -TERM $PPID) & while :; do sleep 0.01; done",
            -libc::SIGTERM,
            "stopped early",
        ),
    ] {
        let machine = Machine::new(1);
        let script = format!("[ -e capture.pass2.prof ] || exec $0 sizes 3; {second_run}");
        let run = counting(&machine, &["-c", "compute-counters", "--replay"], &script).run();
        run.status(status).stderr_has(message).stderr_has("capture.pass2.prof");
        assert_eq!(written(&machine.sandbox), ["capture.pass2.prof", Sandbox::CAPTURE]);
        let counts = ["FP32FLOPS", "FP64FLOPS", "SALUBusy"].map(|it| values(&machine, it).len());
        assert_eq!(counts, [3, 3, 0]);
    }

    let machine = Machine::new(1);
    let script = "if [ -e capture.pass2.prof ]; then $0 sizes 2; else $0 sizes 3; fi";
    let run = counting(&machine, &["-c", "memory-counters", "--replay"], script).run();
    run.success().stderr_has("capture.pass2.prof");
    assert_eq!(written(&machine.sandbox), ["capture.pass2.prof", Sandbox::CAPTURE]);
}
