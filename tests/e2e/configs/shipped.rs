//! Each file of `configs/`, used by its name.

use std::fs;

use prof_amdkit::Rocm;
use prof_testkit::opencl::workload;
use prof_testkit::vulkan::on_lavapipe;
use prof_testkit::{Run, repository};

use super::{validate, written};
use crate::amd::machine::{Machine, number};
use crate::opencl::of_kind;
use crate::{PROF, sandbox};

#[test]
fn each_file_is_in_the_binary_and_fits_the_schema() {
    let sandbox = sandbox();
    let all = repository().join("configs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = Vec::from_iter(all.filter(|path| path.extension().unwrap() == "toml"));
    validate(&files).success();
    for text in ["sampel = 1", "[jobs.a]\nexports = ['pdf']", "[profiles.a.jobs]", "repeat = 0"] {
        validate(&[sandbox.write("bad.toml", text)]).status(1).stderr_has("ValidationError");
    }
    let list = sandbox.prof(&["init", "--list"]).run().success().stdout;
    for name in files.iter().map(|file| file.file_stem().unwrap().to_str().unwrap()) {
        assert!(list.lines().any(|line| line == name), "{name} is not shipped");
    }
}

#[test]
fn timeline_has_every_kernel_in_both_exports() {
    let sandbox = sandbox();
    sandbox.profile(&["-c", "timeline"], workload("cl_launch_storm")).arg("99").run().success();
    assert_eq!(written(&sandbox), ["capture.html", "capture.pftrace", "capture.prof"]);
    assert_eq!(sandbox.report()["kernels"][0]["timed"], 100);
    for (format, file) in [("html", "capture.html"), ("perfetto", "capture.pftrace")] {
        sandbox
            .prof(&["export", "--force", "-f", format, "-o", "again", "capture.prof"])
            .run()
            .success();
        assert!(
            fs::read(sandbox.path(file)).unwrap() == fs::read(sandbox.path("again")).unwrap(),
            "{file}"
        );
    }
}

#[test]
fn low_overhead_counts_all_and_times_one_in_16() {
    let sandbox = sandbox();
    sandbox
        .profile(&["-c", "low-overhead"], workload("cl_launch_storm"))
        .arg("159")
        .run()
        .success();
    let kernel = &sandbox.report()["kernels"][0];
    assert_eq!((number(kernel, "count"), number(kernel, "timed")), (160, 10));
}

#[test]
fn frame_capture_has_three_frames_with_statistics() {
    let sandbox = sandbox();
    let mut command = sandbox.profile(&["-c", "frame-capture"], "xvfb-run");
    on_lavapipe(command.args(["-a", "vkcube", "--c", "105", "--width", "64", "--height", "64"]))
        .run()
        .success();
    let events = sandbox.events();
    let draws = of_kind(&events, "kernel");
    assert_eq!(Vec::from_iter(draws.iter().map(|draw| number(draw, "frame"))), [100, 101, 102]);
    // A cube is twelve triangles.
    assert!(
        draws.iter().all(|draw| draw["counters"].as_object().unwrap().values().any(|it| it == 12)),
        "{draws:?}"
    );
    assert_eq!(written(&sandbox), ["capture.html", "capture.pal.csv", "capture.prof"]);
}

#[test]
fn crash_hunt_leaves_only_the_faulting_kernel_unfinished() {
    let machine = Machine::new(1);
    machine
        .profile(&["-c", "crash-hunt"], Rocm::V6_3.hip_test())
        .arg("fault")
        .run()
        .status(-libc::SIGABRT);
    let report = machine.sandbox.report();
    let unfinished = report["unfinished"].as_array().unwrap().iter();
    let mut names = Vec::from_iter(unfinished.map(|event| event["name"].as_str().unwrap()));
    names.sort();
    // Without it, the program would be past this launch, in `hipDeviceSynchronize`.
    assert_eq!(names, ["hipLaunchKernel", "kernel_that_faults()"]);
}

#[test]
fn ci_gate_fails_only_a_slower_program() {
    let machine = Machine::new(1);
    let gate = |flags: &[&str], launches: &str| {
        let mut command = machine.plain(PROF);
        // The filter limits the gate to simulated kernel times, which the machine's load cannot change.
        command.args(["run", "-c", "ci-gate", "--force", "--kernel", ".", "--dispatches", "2:"]);
        command.args(flags).arg(Rocm::V6_3.hip_test()).args(["end", "_exit", launches]).run()
    };
    gate(&[], "100").status(125).stderr_has("--save-baseline");
    gate(&["--save-baseline"], "100").success();
    let repeats = (2..=5).map(|repeat| format!("baseline.run{repeat}.prof"));
    let expected = Vec::from_iter(["baseline.prof".into()].into_iter().chain(repeats));
    assert_eq!(written(&machine.sandbox), expected);
    gate(&["--warm-up=0", "--repeat=1"], "10")
        .success()
        .stderr_has("against baseline.prof")
        .stderr_has("spread between runs");
    gate(&["-q"], "110")
        .status(1)
        .stderr_has("run5.prof against")
        .stderr_has("device work at +10.");
}
