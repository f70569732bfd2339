//! Nothing is lost, however the program or `prof` ends.

use std::fs;

use prof_testkit::opencl::{Pocl, workload};
use prof_testkit::{Run, Sandbox, wait_until};
use serde_json::{Value, json};

use super::{assert_complete, counts};
use crate::sandbox;

const SYNCS: [&str; 5] = ["finish", "read", "wait", "poll", "none"];
const MODES: [(&str, i32); 8] = [
    ("clean", 0),
    ("return", 0),
    ("_exit", 0),
    ("abort", -libc::SIGABRT),
    ("segv", -libc::SIGSEGV),
    ("kill", -libc::SIGKILL),
    ("exec", 0),
    ("fork", 0),
];

fn spools(sandbox: &Sandbox) -> usize {
    sandbox.path("spool").read_dir().unwrap().count()
}

#[test]
fn every_ending_keeps_every_kernel() {
    let sandbox = sandbox();
    for (mode, status) in MODES {
        for sync in SYNCS {
            let own = sandbox
                .profile(&[], workload("cl_sudden_exit"))
                .args([mode, "1000", sync])
                .run()
                .status(status)
                .json();
            assert_eq!((spools(&sandbox), &own["kernels"]), (0, &1000.into()));
            assert_complete(&sandbox.report(), &own);
        }
    }
}

#[test]
fn every_ending_keeps_every_kernel_when_prof_is_killed_too() {
    let sandbox = sandbox();
    // `prof` is frozen from the start, so it cannot save anything before it dies.
    let script = r#"kill -STOP $PPID; "$@"; kill -KILL $PPID"#;
    for (mode, _) in MODES {
        for sync in SYNCS {
            let mut command = sandbox.profile(&[], "sh");
            let own = command
                .args(["-c", script, "sh"])
                .arg(workload("cl_sudden_exit"))
                .args([mode, "1000", sync])
                .run()
                .status(-9)
                .json();
            let report = sandbox.report();
            assert_complete(&report, &own);
            assert_eq!(report["captures"][0]["progress"], "interrupted");
            // Opening it moved the spool into the file.
            assert_eq!((spools(&sandbox), sandbox.report()), (0, report));
        }
    }
}

#[test]
fn roundabout_waits_count_too_and_the_stuck_kernel_is_unfinished() {
    let sandbox = sandbox();
    for pocl in Pocl::ALL {
        for (mode, status) in [
            ("loose", -libc::SIGKILL),
            ("across", -libc::SIGKILL),
            ("callback", -libc::SIGKILL),
            ("hang", -libc::SIGALRM),
        ] {
            pocl.select(sandbox.profile(&[], workload("cl_waits")).arg(mode))
                .run()
                .status(status)
                .stderr_has("slow_bump");
            let report = sandbox.report();
            assert_eq!(counts(&report, "kernels")["bump"], 100, "{pocl:?} {mode}");
            let unfinished: Value = report["unfinished"]
                .as_array()
                .unwrap()
                .iter()
                .map(|event| event["name"].clone())
                .collect();
            match mode {
                "hang" => assert_eq!(unfinished, json!(["slow_bump", "clFinish"])),
                "callback" => assert_eq!(unfinished[0], "slow_bump"),
                _ => assert_eq!(unfinished, json!(["slow_bump"])),
            }
        }
    }
}

#[test]
fn a_child_that_starts_after_prof_has_gone_runs_normally() {
    let sandbox = sandbox();
    let script =
        r#"(until [ -e go ]; do sleep 0.05; done; "$0" 10 >own.json 2>errors; echo $? >status) &"#;
    sandbox
        .profile(&[], "sh")
        .args(["-c", script])
        .arg(workload("cl_launch_storm"))
        .run()
        .success();
    sandbox.write("go", "");
    let read = |name| fs::read_to_string(sandbox.path(name)).unwrap_or_default();
    wait_until("the child has ended", || !read("status").is_empty());
    assert_eq!((read("status").as_str(), read("errors").as_str()), ("0\n", ""));
    assert_eq!(counts(&sandbox.report(), "kernels")["bump"], 11);
}

#[test]
fn a_child_that_outlives_the_program_is_recorded_to_its_end() {
    let sandbox = sandbox();
    // The child's second program starts only once `prof` has gone, while its first still holds on.
    let script = r#"("$0" linger & until [ -e go ]; do sleep 0.05; done; "$1" 9; wait; touch done) &
        until "$2" export --format jsonl -o - capture.prof | grep -q clFlush; do sleep 0.05; done"#;
    let mut command = sandbox.profile(&[], "sh");
    command.args(["-c", script]).args(["cl_waits", "cl_launch_storm"].map(workload));
    command.arg(crate::PROF).run().success().stderr_has("still running");
    assert_eq!(spools(&sandbox), 1);
    sandbox.write("go", "");
    wait_until("the child has ended", || sandbox.path("done").exists());
    assert_eq!(counts(&sandbox.report(), "kernels")["bump"], 110);
    assert_eq!(spools(&sandbox), 0);
}
