//! What the releases after 7.2 add, on 7.2 with a tool that extends its table.

use std::process::Command;

use prof_amdkit::{Rocm, code_object};
use prof_testkit::Run;
use serde_json::json;

use super::counters::assert_own_waves;
use super::machine::Machine;

const ROCM: Rocm = Rocm::V7_2;

/// Add the program and its arguments to the result. `mode` is one of `future_rocr.c`.
fn profile_on_future_rocr(machine: &Machine, flags: &[&str], mode: &str) -> Command {
    let first = ROCM.build("libfuture_rocr.so", "future_rocr.c", &[]);
    let second = machine.sandbox.write("libsecond.so", std::fs::read(&first).unwrap());
    let tools = format!("{} $HSA_TOOLS_LIB {}", first.display(), second.display());
    let mut command = machine.profile(flags, "sh");
    command.args(["-c", &format!(r#"HSA_TOOLS_LIB="{tools}" exec "$0" "$@""#)]);
    command.env("FUTURE_ROCR", mode).env("LD_LIBRARY_PATH", machine.simulator.amd_aqlprofile());
    command
}

#[test]
fn queues_from_descriptors_are_traced() {
    let machine = Machine::new(1);
    profile_on_future_rocr(&machine, &[], "descriptor").arg(ROCM.hip_test()).run().success();
    let events = machine.events();
    machine.assert_matches_log(&events, "descriptor");
    machine.assert_no_gaps("descriptor");
    assert!(
        events.launches().iter().all(|(work, call)| work["backend"] == "hip" && call.is_some())
    );
}

#[test]
fn queues_from_descriptors_are_counted_and_keep_mask_and_priority() {
    let machine = Machine::new(1);
    let mut command = profile_on_future_rocr(&machine, &["--counters", "SQ_WAVES"], "descriptor");
    let run =
        command.arg(ROCM.hip_test()).args(["sizes", "6"]).env("SIMKFD_TRACE", "1").run().success();
    // Only the replacements of HIP's four queues are given a mask and a priority.
    for ioctl in ["ioctl K 0x1a -> Ok", "ioctl K 0x07 -> Ok"] {
        assert!(run.stderr.matches(ioctl).count() >= 4, "{ioctl}");
    }
    let events = machine.events();
    machine.assert_matches_log(&events, "descriptor");
    assert_own_waves(&events.of("kernel"), 12);
}

#[test]
fn handles_of_one_counted_queue_share_its_write_index() {
    let machine = Machine::new(1);
    let mut command = profile_on_future_rocr(&machine, &[], "counted");
    command.arg(ROCM.hsa_test()).arg(code_object()).arg("handles").run_within(60).success();
    let events = machine.events();
    assert_eq!(events.of("kernel").len(), 6 * 12);
    machine.assert_matches_log(&events, "counted");
    machine.assert_no_gaps("counted");
}

#[test]
fn extended_dispatch_packet_gives_grid_in_work_items() {
    let machine = Machine::new(1);
    for flags in [&[][..], &["--counters", "SQ_WAVES"]] {
        let mut command = machine.profile(flags, ROCM.hsa_test());
        command.env("LD_LIBRARY_PATH", machine.simulator.amd_aqlprofile());
        command.arg(code_object()).arg("clusters").run().success();
        let events = machine.events();
        machine.assert_matches_log(&events, "clusters");
        assert_eq!(events.of("kernel")[0]["grid"], json!([5 * 4 * 64, 3 * 2, 2]));
        assert_eq!(machine.sandbox.report()["lost"], 0);
    }
    assert_own_waves(&machine.events().of("kernel"), 1);
}
