//! `prof doctor --bisect`.

use std::fs;

use prof_testkit::Run;

use super::amd_setups::Machine;
use super::support::{Report, Variables, doctor};
use crate::sandbox;

fn bisect(machine: &Machine, variables: Variables) -> Report {
    Report::of(&mut machine.doctor(&["--json", "--bisect", "-b", "hip"], variables))
}

fn bisect_script(script: &str, variables: Variables) -> Report {
    let arguments =
        ["--json", "--bisect", "--time-limit", "20", "-b", "hsa", "--", "sh", "-c", script];
    let machine = Machine::new(1);
    let mut command = doctor(&machine.sandbox, &arguments);
    machine
        .simulator
        .attach(&mut command)
        .env("LD_LIBRARY_PATH", prof_amdkit::Rocm::V5_2.libraries());
    Report::of(command.envs(variables.iter().copied()))
}

#[test]
fn a_healthy_program_passes_every_step() {
    let finished = Machine::new(1).doctor(&["--bisect", "-b", "hsa,hip"], &[]).run().success();
    insta::assert_snapshot!(finished.stderr.split_once("no input.\n").unwrap().1);
    finished.stderr_has("This will run").stdout_has("ran in every step");
}

#[test]
fn the_machine_is_at_fault() {
    let machine = Machine::new(1);
    fs::remove_file(machine.simulator.root().join("dev/kfd")).unwrap();
    let report = bisect(&machine, &[("HSA_XNACK", "0")]);
    assert_eq!(report.first("error", "ctr-no-device").0["bisect"]["fault"], "machine");
    assert_eq!(report.0["bisect"]["first_failure"], "the hip sample alone");
}

#[test]
fn the_environment_is_at_fault() {
    let report = bisect(
        &Machine::new(1),
        &[("HSA_EMULATE_AQL", "1"), ("HSA_OVERRIDE_GFX_VERSION", "9.0.8")],
    );
    assert_eq!(report.first("error", "gfx-override-wrong").0["bisect"]["fault"], "environment");

    let report = bisect_script(
        "test -z \"$HSA_EMULATE_AQL\"",
        &[("HSA_EMULATE_AQL", "1"), ("AMD_LOG_MASK", "0")],
    );
    assert_eq!(report.first("error", "env-breaks-program").fix(), "unset HSA_EMULATE_AQL\n");
}

#[test]
fn the_program_is_at_fault() {
    let report = bisect_script("echo no input file; kill -SEGV $$", &[("HSA_XNACK", "0")]);
    report.first("error", "run-program-fails").says("SIGSEGV").says("no input file");
    assert_eq!(report.0["bisect"]["fault"], "program");
}

#[test]
fn the_profiler_is_at_fault() {
    let report = bisect_script("test -z \"$HSA_TOOLS_LIB\"", &[]);
    assert_eq!(report.first("error", "prof-hooks-fail").0["bisect"]["fault"], "profiler");
    assert_eq!(report.0["bisect"]["first_failure"], "the program under prof (hsa: hooks only)");
}

#[test]
fn counters_are_the_last_step() {
    let machine = Machine::new(1);
    let aqlprofile = machine.simulator.fake_aqlprofile();
    let with = |failure| {
        let library = ("LD_LIBRARY_PATH", aqlprofile.to_str().unwrap());
        bisect(&machine, &[library, ("SIMAQLPROFILE_FAIL", failure)])
    };
    let step = "the program under prof (hip: counters)";
    let counted = serde_json::json!({"name": step, "passed": true, "result": "exit status 0"});
    assert!(with("").0["bisect"]["steps"].as_array().unwrap().contains(&counted));
    let report = with("start");
    report.first("error", "prof-counters-fail").says("no counters, because");
    assert_eq!(report.0["bisect"]["first_failure"], step);
}

#[test]
fn the_program_runs_only_with_bisect() {
    let sandbox = sandbox();
    doctor(&sandbox, &["-b", "hsa", "--", "touch", "ran"]).run();
    assert!(!sandbox.path("ran").exists());
    doctor(&sandbox, &["--bisect"]).run().status(2).stderr_has("CMD");
}
