//! The spool lives as long as the run can record, and `prof`'s own failures leave the capture.

use std::fs;
use std::process::{Command, Stdio};

use prof_amdkit::Rocm;
use prof_testkit::opencl::workload;
use prof_testkit::vulkan::{self, on_lavapipe};
use prof_testkit::{Run, Sandbox, wait_until};

use super::replacing::{count_kernels, run_script};
use super::signals::{list_children, send_signal};
use crate::amd::machine::Machine;
use crate::opencl::{counts, total};
use crate::{PROF, sandbox};

const WAIT_FOR_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// Calls `test` for each backend with a `prof run ... sh -c SCRIPT` in which `"$@"` runs 10 kernels.
fn for_each_backend(script: &str, test: impl Fn(&Sandbox, &mut Command)) {
    let words = ["-c", script, "sh"];
    let opencl = sandbox();
    test(&opencl, opencl.profile(&[], "sh").args(words).arg(workload("cl_launch_storm")).arg("9"));
    let vulkan = sandbox();
    let mut command = vulkan.profile(&[], "sh");
    command.args(words).arg(vulkan::workload("vk_storm")).args(["2", "5", "0"]);
    test(&vulkan, on_lavapipe(&mut command));
    let machine = Machine::new(1);
    let mut command = machine.profile(&[], "sh");
    command.args(words).arg(Rocm::V7_2.hip_test()).args(["end", "return", "10"]);
    test(&machine.sandbox, &mut command);
}

/// Lets the script go on after a report and another run, and expects `kernel_count` and no spool.
fn disturb_and_finish(sandbox: &Sandbox, kernel_count: u64) {
    sandbox.report();
    sandbox.prof(&["run", "-qo", "other.prof", "true"]).run().success();
    sandbox.write("go", "");
    wait_until("the script has ended", || sandbox.path("done").exists());
    wait_until("a report has removed the spool", || {
        assert_eq!(total(&sandbox.report(), "kernels"), kernel_count);
        sandbox.path("spool").read_dir().unwrap().count() == 0
    });
}

#[test]
fn after_prof_is_killed_neither_a_report_nor_another_run_ends_the_recording() {
    let script = format!(r#""$@"; kill -KILL $PPID; {WAIT_FOR_GO}; "$@"; touch done"#);
    for_each_backend(&script, |sandbox, command| {
        command.run().status(-libc::SIGKILL);
        assert_eq!(sandbox.report()["captures"][0]["progress"], "running");
        disturb_and_finish(sandbox, 20);
    });
}

#[test]
fn a_child_in_the_background_is_recorded() {
    for_each_backend(&format!(r#"({WAIT_FOR_GO}; "$@"; touch done) &"#), |sandbox, command| {
        command.run().success().stderr_has("still running");
        disturb_and_finish(sandbox, 10);
    });
}

#[test]
fn a_child_that_overwrites_its_environment_for_a_title_is_recorded() {
    let sandbox = sandbox();
    // Assigning to `$0` makes Perl do what `setproctitle` does.
    let perl = r#"$0 = "x" x 1e5; open F, ">ready"; select undef, undef, undef, 0.02 until -e "go"; system @ARGV; open F, ">done""#;
    let script = format!(r#"perl -e '{perl}' "$0" 9 & until [ -e ready ]; do sleep 0.02; done"#);
    run_script(&sandbox, &["-o", Sandbox::CAPTURE], &script).success();
    disturb_and_finish(&sandbox, 10);
}

#[test]
fn a_detached_child_without_our_variables_is_named() {
    let sandbox = sandbox();
    let script = format!(
        r#"cp /bin/sh daemon; (setsid env -i ./daemon -c ': >ready; {WAIT_FOR_GO}; : >done' &)
        until [ -e ready ]; do sleep 0.02; done"#
    );
    let run = run_script(&sandbox, &["-o", Sandbox::CAPTURE], &script).success();
    disturb_and_finish(&sandbox, 0);
    run.stderr_has("`daemon` outlived the program");
}

#[test]
fn a_crash_of_the_summary_or_an_export_is_told_apart_from_the_programs_status() {
    for (flags, status, step) in
        [(&[][..], 0, "the summary failed"), (&["-q", "--export", "jsonl"], 125, "a.jsonl failed")]
    {
        let sandbox = sandbox();
        // The summary blocks on a full pipe and the export on a FIFO, until the OOM killer's signal.
        let script = r#""$0" 9; mkfifo a.jsonl; head -c 65536 /dev/zero >&2; : >done"#;
        let mut command = sandbox.prof(&["run", "-o", "a.prof"]);
        command.args(flags).args(["sh", "-c", script]).arg(workload("cl_launch_storm"));
        let prof = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the program has ended", || sandbox.path("done").exists());
        wait_until("the step's process has been killed", || {
            let is_prof = |pid: &i32| {
                fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "prof\n")
            };
            let child = list_children(prof.id() as i32).into_iter().find(is_prof);
            child.inspect(|&pid| send_signal(pid, libc::SIGKILL)).is_some()
        });
        let output = prof.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).replace('\0', "");
        assert_eq!(output.status.code(), Some(status), "{stderr}");
        assert!(stderr.contains(step) && stderr.contains("The capture is in a.prof"), "{stderr}");
        assert_eq!(count_kernels(&sandbox, "a.prof"), 10);
    }
}

#[test]
fn the_flight_recorder_keeps_the_work_that_never_ended() {
    // Another process makes calls until the recorder has dropped the first one's finished work.
    let script = r#"storm=$1; shift; "$@"
        while "$0" report --json capture.prof | grep -q "\"$MARKER\""; do "$storm" 300000 >/dev/null; done"#;
    let check = |sandbox: &Sandbox, command: &mut Command, marker: &str| {
        command.env("MARKER", marker).run().success();
        let report = sandbox.report();
        assert!(!counts(&report, "calls").contains_key(marker));
        let unfinished = report["unfinished"].as_array().unwrap().iter();
        Vec::from_iter(unfinished.filter(|it| !it["queue"].is_null()).map(|it| it["name"].clone()))
    };
    let (flags, storm) = (["-q", "--keep-last", "1MB"], workload("cl_api_storm"));
    let words = ["-c", script, PROF, storm.to_str().unwrap()];

    let sandbox = sandbox();
    let mut command = sandbox.profile(&flags, "sh");
    command.args(words).arg(workload("cl_waits")).arg("loose");
    assert_eq!(check(&sandbox, &mut command, "clCreateUserEvent"), ["slow_bump"]);

    let mut command = sandbox.profile(&flags, "sh");
    on_lavapipe(command.args(words).arg(vulkan::workload("vk_traps")).arg("stalled"));
    assert_ne!(check(&sandbox, &mut command, "vkCreateInstance").len(), 0);

    let machine = Machine::new(1);
    let mut command = machine.profile(&flags, "sh");
    command.args(words).arg(Rocm::V7_2.hip_test()).arg("fault");
    assert_eq!(
        check(&machine.sandbox, &mut command, "hipLaunchKernel"),
        ["kernel_that_faults()", "empty()"]
    );
}
