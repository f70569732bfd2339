//! Windows, filters, sampling and the flight recorder.

use std::process::Stdio;

use prof_testkit::opencl::workload;
use prof_testkit::{Run, Sandbox, wait_until};
use serde_json::Value;

use crate::opencl::{counts, number, total};
use crate::sandbox;

/// The report of 100 launches and one copy.
fn storm(flags: &[&str]) -> Value {
    let sandbox = sandbox();
    sandbox.profile(flags, workload("cl_launch_storm")).args(["99", "10"]).run().success();
    sandbox.report()
}

#[track_caller]
fn assert_noted(report: &Value, note: &str) {
    assert!(report["notes"].to_string().contains(note), "no {note:?} in {}", report["notes"]);
}

#[test]
fn dispatch_windows_hold_their_kernels_and_the_calls_that_launched_them() {
    let report = storm(&["--dispatches", "3:9,50", "--dispatches", "98:"]);
    assert_eq!(
        (total(&report, "kernels"), counts(&report, "calls")["clEnqueueNDRangeKernel"]),
        (9, 9)
    );
    assert!(!counts(&report, "calls").contains_key("clBuildProgram"));
    assert_noted(&report, "recorded dispatches 3:9 of 100");
}

#[test]
fn a_window_cut_short_is_saved_and_one_that_never_opened_gives_the_counts() {
    let report = storm(&["--dispatches", "0:1000"]);
    assert_eq!(total(&report, "kernels"), 100);
    assert_noted(&report, "asked for dispatches 0:1000, saw 100");
    for (flags, note) in [
        (
            &["--dispatches", "500:600"][..],
            "asked for dispatches 500:600, saw 100: the window never opened",
        ),
        (&["--frames", "1:2"], "asked for frames 1:2, saw 0"),
        (&["--range", "step"], "`step`, which never began; saw 100 dispatches"),
        (&["--delay", "1h"], "from 3600 s to the end"),
        (&["--start-paused"], "`prof start`, which never came; saw 100 dispatches"),
    ] {
        let report = storm(flags);
        assert_eq!(report["events"], 0, "{flags:?}");
        assert_noted(&report, note);
    }
}

#[test]
fn a_kernel_filter_keeps_only_the_kernels_that_match() {
    let sandbox = sandbox();
    sandbox.write("p.toml", "kernel = '^sc.le$'");
    sandbox.profile(&["-c", "p.toml"], workload("cl_commands")).run().success();
    assert_eq!(counts(&sandbox.report(), "kernels").into_keys().collect::<Vec<_>>(), ["scale"]);
    assert_noted(&storm(&["--kernel", "gemm"]), "match `gemm`, and none did; saw 100 dispatches");
}

#[test]
fn sampling_times_some_launches_and_counts_them_all() {
    let kernel = &storm(&["--sample", "10"])["kernels"][0];
    assert_eq!(
        (number(kernel, "count"), number(kernel, "timed"), &kernel["is_estimate"]),
        (100, 10, &true.into())
    );
}

#[test]
fn bad_windows_are_refused_before_the_program_starts() {
    let sandbox = sandbox();
    for (flag, value, cause) in [
        ("--dispatches", "9:3", "the end must be above the start"),
        ("--frames", "1-5", "write a range as 3:9"),
        ("--kernel", "gemm(", "not a valid regex"),
        ("--delay", "soon", "write a time"),
        ("--duration", "0", "would record nothing"),
        ("--sample", "0", "zero"),
        ("--keep-last", "5kB", "at least 1MB"),
    ] {
        sandbox.profile(&[flag, value], "touch").arg("ran").run().status(125).stderr_has(cause);
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn start_and_stop_switch_a_running_program() {
    let sandbox = sandbox();
    let script = r#"for n in 9 99 999; do until [ -e go$n ]; do sleep 0.02; done; "$0" $n; touch done$n; done"#;
    let mut command = sandbox.profile(&["-q", "--start-paused"], "sh");
    let mut prof = command
        .args(["-c", script])
        .arg(workload("cl_launch_storm"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    for (launches, switch) in [(9, "start"), (99, "stop"), (999, "")] {
        sandbox.write(&format!("go{launches}"), "");
        wait_until("the step has run", || sandbox.path(format!("done{launches}")).exists());
        if !switch.is_empty() {
            sandbox.prof(&[switch, Sandbox::CAPTURE]).run().success();
        }
    }
    assert!(prof.wait().unwrap().success());
    assert_eq!(total(&sandbox.report(), "kernels"), 100);
    sandbox.prof(&["start", Sandbox::CAPTURE]).run().status(1).stderr_has("it has ended");
}

#[test]
fn a_time_window_opens_and_closes_while_the_program_runs() {
    let sandbox = sandbox();
    let script =
        r#"end=$((SECONDS + 6)); while [ $SECONDS -lt $end ]; do "$0" 1 1 1000 >/dev/null; done"#;
    let mut command = sandbox.profile(&["--delay", "1", "--duration", "2500ms"], "bash");
    command
        .args(["-c", script])
        .arg(workload("cl_family"))
        .run()
        .success()
        .stderr_has("from 1 s to 3.5 s");
    let start_ns = number(&sandbox.report()["captures"][0], "start_ns");
    let seconds: Vec<f64> = sandbox
        .events()
        .iter()
        .map(|event| (number(event, "start_ns") - start_ns) as f64 / 1e9)
        .collect();
    // A busy machine may be late in closing it.
    assert!(!seconds.is_empty() && seconds.iter().all(|second| (1.0..4.9).contains(second)));
}

#[test]
fn the_flight_recorder_keeps_the_end_within_its_size_even_if_prof_is_killed() {
    for (ending, status) in [("exit 3", 3), ("kill -KILL $PPID", -9)] {
        let sandbox = sandbox();
        // The report shows when the packer has caught up.
        let script = format!(
            r#""$0" 1000000; "$1" kill 1000
            until [ $("$2" export --format jsonl -o - capture.prof | head -c 99M | wc -l) -lt 300000 ]; do sleep 0.1; done; {ending}"#
        );
        let mut command = sandbox.profile(&["--keep-last", "1MB"], "sh");
        command
            .args(["-c", &script])
            .args(["cl_api_storm", "cl_sudden_exit"].map(workload))
            .arg(crate::PROF)
            .run()
            .status(status);
        let report = sandbox.report();
        assert!(
            (100_000..300_000).contains(&counts(&report, "calls")["clSetKernelArg"]),
            "{}",
            report["calls"]
        );
        assert_eq!((total(&report, "kernels"), &report["lost"]), (1001, &0.into()));
        assert!(sandbox.path(Sandbox::CAPTURE).metadata().unwrap().len() <= 1_000_000);
        assert_noted(&report, "only the end of the run was kept");
    }
}
