//! What `--force` replaces and what it keeps, and captures that are deleted during the run.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use prof_testkit::opencl::workload;
use prof_testkit::{Finished, Run, Sandbox, wait_until};

use crate::opencl::total;
use crate::sandbox;

/// `script` has the launch loop as `$0`: `"$0" 9` runs 10 kernels.
pub fn run_script(sandbox: &Sandbox, flags: &[&str], script: &str) -> Finished {
    let mut command = sandbox.prof(&["run"]);
    command.args(flags).args(["sh", "-c", script]).arg(workload("cl_launch_storm")).run()
}

pub fn count_kernels(sandbox: &Sandbox, capture: &str) -> u64 {
    total(&sandbox.prof(&["report", "--json", capture]).run().success().json(), "kernels")
}

fn list_files(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    let entries = sandbox.path(directory).read_dir().unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    BTreeSet::from_iter(names.filter(|name| name != "spool")).into_iter().collect()
}

const FORCE: [&str; 3] = ["--force", "-o", "a.prof"];

#[test]
fn a_run_that_fails_with_nothing_recorded_replaces_no_capture() {
    let sandbox = sandbox();
    run_script(&sandbox, &FORCE, r#""$0" 9"#).success();
    for (script, status) in [("exit 2", 2), ("kill -KILL $$", -libc::SIGKILL)] {
        run_script(&sandbox, &FORCE, script).status(status).stderr_has("is in a.failed.prof");
        assert_eq!(count_kernels(&sandbox, "a.prof"), 10);
        assert_eq!(list_files(&sandbox, "."), ["a.failed.prof", "a.prof"]);
    }
    // The capture of a crash is what the user is after.
    run_script(&sandbox, &FORCE, r#""$0" 4; exit 3"#).status(3);
    assert_eq!(count_kernels(&sandbox, "a.prof"), 5);
    assert_eq!(list_files(&sandbox, "."), ["a.failed.prof", "a.prof"]);

    run_script(&sandbox, &FORCE, "kill -KILL $PPID").status(-libc::SIGKILL);
    assert_eq!(count_kernels(&sandbox, &list_files(&sandbox, ".")[2]), 5);
}

#[test]
fn only_a_good_run_becomes_the_baseline() {
    for repeats in ["1", "2"] {
        let sandbox = sandbox();
        let flags = ["--force", "--baseline", "b.prof", "--save-baseline", "--repeat", repeats];
        run_script(&sandbox, &flags, r#""$0" 4; exit 3"#).status(3).stderr_has("not saved");
        let path = sandbox.path("b.prof");
        assert!(!path.exists());
        sandbox.write("b.prof", "notes");
        run_script(&sandbox, &flags, "true").status(125).stderr_has("not a prof capture");
        fs::set_permissions(sandbox.write("b.prof", ""), Permissions::from_mode(0o600)).unwrap();
        run_script(&sandbox, &flags, r#""$0" 9"#).success();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        for (script, status) in [(r#""$0" 4; kill -SEGV $$"#, -libc::SIGSEGV), ("true", 125)] {
            run_script(&sandbox, &flags, script).status(status).stderr_has("baseline b.prof");
            assert_eq!(count_kernels(&sandbox, "b.prof"), 10);
        }
    }
}

#[test]
fn force_replaces_only_captures_and_keeps_their_mode() {
    let sandbox = sandbox();
    let source = sandbox.write("in.c", "int main;");
    let refused = run_script(&sandbox, &["--force", "-o", "in.c"], "touch ran");
    refused.status(125).stderr_has("not a prof capture");
    assert_eq!(fs::read_to_string(source).unwrap(), "int main;");
    assert_eq!(list_files(&sandbox, "."), ["in.c"]);

    let files = ["a.prof", "a.jsonl"].map(|name| sandbox.write(name, ""));
    for mode in [0o600, 0o664] {
        for file in &files {
            fs::set_permissions(file, Permissions::from_mode(mode)).unwrap();
        }
        run_script(&sandbox, &["--force", "-o", "a.prof", "--export", "jsonl"], "true").success();
        for file in &files {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, mode);
        }
    }
}

#[test]
fn force_leaves_no_stale_exports() {
    let sandbox = sandbox();
    let run = |exports: &[&str], script| {
        run_script(&sandbox, &[&FORCE, exports].concat(), script).success();
    };
    run(&["--export", "csv,jsonl"], r#""$0" 9"#);
    assert!(list_files(&sandbox, "a-csv").contains(&"a_kernel_trace.csv".into()));
    let others = ["a_b_agent_info.csv", "a_b_kernel_trace.csv", "a_notes.csv"];
    for name in others {
        sandbox.write(&format!("a-csv/{name}"), "");
    }
    sandbox.write("a.html", "not written by that run");
    run(&["--export", "csv"], "true");
    assert_eq!(list_files(&sandbox, "a-csv"), [&["a_agent_info.csv"][..], &others].concat());
    run(&[], "true");
    assert_eq!(list_files(&sandbox, "a-csv"), others);
    assert_eq!(list_files(&sandbox, "."), ["a-csv", "a.html", "a.prof"]);
}

#[test]
fn of_concurrent_forced_runs_exactly_one_starts() {
    for round in 0..20 {
        let sandbox = sandbox();
        if round % 2 == 0 {
            sandbox.write("a.prof", "");
        }
        let mut command = sandbox.prof(&["run", "-q", "--force", "-o", "a.prof", "sh", "-c"]);
        command.arg("echo >>started; until [ -e go ]; do sleep 0.01; done").stderr(Stdio::null());
        let mut runs = [(); 4].map(|()| command.spawn().unwrap());
        wait_until("each run has started or been refused", || {
            let started = sandbox.path("started").metadata().map_or(0, |file| file.len());
            started as usize + runs.iter_mut().flat_map(|run| run.try_wait().unwrap()).count() == 4
        });
        sandbox.write("go", "");
        let mut codes = runs.map(|mut run| run.wait().unwrap().code().unwrap());
        codes.sort();
        assert_eq!(codes, [0, 125, 125, 125]);
        assert_eq!(list_files(&sandbox, "."), ["a.prof", "go", "started"]);
    }
}

#[test]
fn a_capture_that_is_deleted_or_moved_during_the_run_is_not_lost() {
    for (action, capture, status) in [
        ("rm -r out; mkdir out", "out/a.prof", 0),
        ("rm -r out", "out/a.prof", 0),
        ("mv out old", "old/a.prof", 0),
        ("echo mine >new; mv new out/a.prof", "out/a.restored.prof", 0),
        (
            "rm out/*; until [ -s out/a.prof ]; do sleep 0.05; done; kill -KILL $PPID",
            "out/a.prof",
            -9,
        ),
    ] {
        let sandbox = sandbox();
        fs::create_dir(sandbox.path("out")).unwrap();
        // The first program fills chunks, so that the deleted file has blocks to copy.
        let script = format!(r#""$0" 9999; {action}; "$0" 9; touch done"#);
        let run = run_script(&sandbox, &["-qo", "out/a.prof"], &script).status(status);
        wait_until("the script has ended", || sandbox.path("done").exists());
        assert_eq!(run.stderr.contains(capture), capture != "out/a.prof", "{}", run.stderr);
        assert_eq!(count_kernels(&sandbox, capture), 10_010, "{action}");
    }
}
