//! The first screen of the report, on programs that were not written for it.

use prof_amdkit::{Rocm, Simulator};
use prof_testkit::opencl::Pocl;
use prof_testkit::{repository, runtime};

use super::*;

#[track_caller]
fn assert_first_screen(sandbox: &Sandbox, expected: &[&str], possible_advice: &[&str]) {
    let text = sandbox.prof(&["report", CAPTURE]).env("COLUMNS", "80").run().success().stdout;
    let screen = Vec::from_iter(text.lines().take(24)).join("\n");
    for part in ["was busy for", "  Kernels  ", "  Calls  ", "  Host  "].iter().chain(expected) {
        assert!(screen.contains(part), "no {part:?} in\n{screen}");
    }
    for id in each(&sandbox.report()["advice"], "id") {
        assert!(possible_advice.iter().any(|possible| id == *possible), "{id} is false:\n{text}");
    }
}

#[test]
fn clpeak_waits_after_every_launch_to_measure_latency() {
    let sandbox = sandbox();
    Pocl::System
        .select(&mut sandbox.profile(&[], "clpeak"))
        .arg("--kernel-latency")
        .run()
        .success();
    assert_first_screen(&sandbox, &["of it in global_bandwidth"], &["needless-sync", "host-bound"]);
}

#[test]
fn a_pyopencl_script_launches_tiny_kernels_from_python() {
    let sandbox = sandbox();
    let mut run = sandbox.profile(&[], runtime("pyopencl").join("bin/python"));
    run.arg(repository().join("tests/workloads/opencl/cl_pyopencl.py")).arg("5000");
    run.run().success();
    assert_first_screen(&sandbox, &["100.0% of it in bump"], &["launch-bound", "host-bound"]);
}

#[test]
fn a_hip_program_adds_up_in_every_format() {
    let sandbox = sandbox();
    let simulator = Simulator::new(sandbox.path("simulator"), 2);
    simulator.attach(&mut sandbox.profile(&[], Rocm::V6_3.hip_test())).run().success();
    assert_first_screen(&sandbox, &["Device 1", "of it in hip"], &["launch-bound", "host-bound"]);
    exports::assert_all_agree(&sandbox, CAPTURE);
}
