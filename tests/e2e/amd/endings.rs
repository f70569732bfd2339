//! Nothing is lost, however the program ends.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use prof_amdkit::Rocm;
use prof_testkit::{Run, wait_until};

use super::machine::{Machine, text};

#[test]
fn every_kernel_survives() {
    for rocm in Rocm::with_hip() {
        for (how, status) in [
            ("return", 0),
            ("nosync", 0),
            ("atexit", 0),
            ("_exit", 0),
            ("abort", -libc::SIGABRT),
            ("kill", -libc::SIGKILL),
        ] {
            let machine = Machine::new(1);
            machine.profile(&[], rocm.hip_test()).args(["end", how, "2500"]).run().status(status);
            let kernel = &machine.sandbox.report()["kernels"][0];
            assert_eq!(kernel["count"], 2500, "{rocm:?} {how}");
            assert!(
                kernel["total_ns"].as_u64().unwrap().abs_diff(250_000_000) <= 25_000,
                "{rocm:?} {how}"
            );
        }
    }
}

/// The two kernels before it have their times, so the one that is stuck comes first.
fn assert_stuck_in(machine: &Machine, kernel: &str) {
    let report = machine.sandbox.report();
    assert_eq!(
        (text(&report["kernels"][0], "name"), &report["kernels"][0]["count"]),
        ("slow_5000us(float*)", &2.into())
    );
    let unfinished = |kind: &str| -> Vec<_> {
        let all = report["unfinished"].as_array().unwrap().iter();
        all.filter(|event| event["kind"] == kind).map(|event| text(event, "name")).collect()
    };
    assert_eq!(unfinished("kernel"), [kernel, "empty()"]);
    assert_eq!(unfinished("call"), ["hipDeviceSynchronize"]);
}

#[test]
fn a_hung_kernel_and_its_call_are_unfinished() {
    let machine = Machine::new(1);
    let mut prof = machine
        .profile(&[], Rocm::V7_2.hip_test())
        .arg("hang")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let hung = || machine.simulator.log().into_iter().find(|logged| logged.kind == "hang");
    wait_until("the kernel hangs", || hung().is_some());
    std::thread::sleep(Duration::from_secs(1));
    Command::new("sh").args(["-c", &format!("kill -KILL {}", hung().unwrap().pid)]).run().success();
    assert_eq!(prof.wait().unwrap().signal(), Some(libc::SIGKILL));
    assert_stuck_in(&machine, "kernel_that_hangs()");
}

#[test]
fn the_wait_at_exit_is_bounded() {
    let machine = Machine::new(1);
    machine
        .profile(&[], Rocm::V7_2.hsa_test())
        .arg(prof_amdkit::code_object())
        .arg("stuck")
        .run()
        .success();
    assert_eq!(machine.sandbox.report()["unfinished"][0]["name"], "short_50us");
}

#[test]
fn a_memory_fault_names_its_kernel() {
    // ROCr aborts, unless HIP 7 handles the fault and returns an error.
    assert_fault_is_named(Rocm::V6_3, -6);
    assert_fault_is_named(Rocm::V7_2, 1);
}

fn assert_fault_is_named(rocm: Rocm, status: i32) {
    let machine = Machine::new(1);
    let run = machine.profile(&[], rocm.hip_test()).arg("fault").run().status(status);
    run.stderr_has("GPU 0 had a memory fault at address 0xdead0000");
    let report = machine.sandbox.report();
    let kernels =
        report["unfinished"].as_array().unwrap().iter().filter(|event| event["kind"] == "kernel");
    assert_eq!(kernels.map(|kernel| text(kernel, "name")).next(), Some("kernel_that_faults()"));
}
