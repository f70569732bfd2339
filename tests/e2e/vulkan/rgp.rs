//! The collection of RADV's thread traces. No driver here takes any, so `test_layer.c` writes the files.

use std::fs;
use std::path::PathBuf;

use prof_testkit::vulkan::{with_test_layer, workload};
use prof_testkit::{Run, Sandbox};

use crate::sandbox;

/// Traces are named after the program, in a directory that all tests share.
fn generate_program_name() -> String {
    format!("program{}", fastrand::u64(..))
}

fn read_traces(sandbox: &Sandbox) -> Vec<String> {
    let entries = sandbox.path("capture.rgp.d").read_dir().unwrap();
    entries.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect()
}

#[test]
fn frames_in_the_window_are_triggered_and_collected() {
    let (sandbox, name) = (sandbox(), generate_program_name());
    let script = r#"(exec -a $0 vkcube --c 8) && [ ! -e "$MESA_VK_TRACE_TRIGGER" ] &&
        touch -d '2 minutes ago' "$MESA_VK_TRACE_TRIGGER" && echo "$MESA_VK_TRACE_TRIGGER" >trigger"#;
    let mut command = sandbox.profile(&["--set", "pal.rgp=frames", "--frames", "3:5"], "xvfb-run");
    let run = with_test_layer(command.args(["-a", "bash", "-c", script, &name])).run().success();
    run.stderr_has("thread traces are in").stderr_has("only RADV writes");
    assert_eq!(read_traces(&sandbox).len(), 2);

    // The next run removes a trigger such as a killed program leaves.
    let stale_trigger = fs::read_to_string(sandbox.path("trigger")).unwrap();
    sandbox.profile(&["--set", "pal.rgp=frames"], "true").run().success();
    assert!(!fs::exists(stale_trigger.trim()).unwrap());
}

/// Runs 5 submits as the program `name`. Returns the content that its traces have.
fn trace_submits(sandbox: &Sandbox, name: &str, command_during_trace: &str) -> String {
    let mut command = sandbox.profile(&["--set", "pal.rgp=submits"], "bash");
    command.args(["-c", r#"echo $$ >pid; exec -a $0 "$1" 5 1 0"#, name]).arg(workload("vk_storm"));
    with_test_layer(&mut command).env("TEST_LAYER_DURING_TRACE", command_during_trace);
    command.run().success();
    fs::read_to_string(sandbox.path("pid")).unwrap()
}

#[test]
fn concurrent_runs_of_one_program_collect_their_own_traces() {
    let name = generate_program_name();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let sandbox = sandbox();
                let expected = trace_submits(&sandbox, &name, "sleep 0.1");
                assert_eq!(read_traces(&sandbox), [expected.as_str(); 5]);
            });
        }
    });
}

#[test]
fn trace_of_a_process_outside_prof_is_left_alone() {
    let (sandbox, name) = (sandbox(), generate_program_name());
    let other_trace = PathBuf::from(format!("/tmp/{name}_2027.01.01_00.00.01.rgp"));
    let expected = trace_submits(
        &sandbox,
        &name,
        &format!("echo a trace of another size >{}", other_trace.display()),
    );
    fs::remove_file(&other_trace).expect("the other process's trace still exists");
    assert_eq!(read_traces(&sandbox), [expected.as_str(); 5]);
}
