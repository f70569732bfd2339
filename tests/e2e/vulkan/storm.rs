//! Counts, times, endings and windows, on a program that never presents.

use prof_testkit::vulkan::{on_lavapipe, workload};
use prof_testkit::{Finished, Run, Sandbox};
use serde_json::json;

use crate::opencl::{counts, number, of_kind};
use crate::sandbox;

fn storm(sandbox: &Sandbox, flags: &[&str], arguments: &[&str]) -> Finished {
    on_lavapipe(sandbox.profile(flags, workload("vk_storm")).args(arguments)).run()
}

#[test]
fn counts_and_durations_agree_with_the_programs_own() {
    let sandbox = sandbox();
    let own = storm(&sandbox, &[], &["4", "50", "60000", "stamps"]).success().json();
    let report = sandbox.report();
    let (bump, calls) = (&report["kernels"][0], counts(&report, "calls"));
    assert_eq!((&bump["name"], &bump["timed"]), (&json!("bump"), &own["kernels"]));
    assert_eq!(
        (calls["vkCmdDispatch"], calls["vkCmdWriteTimestamp"], calls["vkQueueSubmit"]),
        (200, 400, 4)
    );
    // Our timestamps are just inside the program's.
    let share = number(bump, "total_ns") as f64 / number(&own, "kernel_ns") as f64;
    assert!((0.5..=1.0).contains(&share), "{share}");
    assert_eq!(own["sees_additions"], 0);
}

#[test]
fn work_lies_between_its_submit_and_its_wait_with_or_without_calibration() {
    for version in ["new", "old"] {
        let sandbox = sandbox();
        storm(&sandbox, &[], &["20", "5", "0", version]).success();
        let events = sandbox.events();
        let calls = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
        for ((submit, wait), kernels) in calls("vkQueueSubmit")
            .zip(calls("vkWaitForFences"))
            .zip(of_kind(&events, "kernel").chunks(5))
        {
            let is_between = |kernel| {
                number(submit, "start_ns") <= number(kernel, "start_ns")
                    && number(kernel, "end_ns") <= number(wait, "end_ns") + 20_000
            };
            assert!(
                kernels
                    .iter()
                    .all(|kernel| is_between(kernel)
                        && kernel["correlation"] == submit["correlation"])
            );
        }
        assert_eq!(of_kind(&events, "kernel").len(), 100);
        assert_eq!(sandbox.report()["notes"].to_string().contains("by estimate"), version == "old");
    }
}

#[test]
fn every_ending_keeps_every_dispatch() {
    let sandbox = sandbox();
    for (ending, status) in [("return", 0), ("abort", -libc::SIGABRT), ("kill", -libc::SIGKILL)] {
        for wait in ["fence", "idle", "poll", "sleep"] {
            storm(&sandbox, &[], &["4", "250", "0", wait, ending]).status(status);
            let report = sandbox.report();
            assert_eq!(
                (&report["kernels"][0]["timed"], &report["unfinished"]),
                (&json!(1000), &json!([])),
                "{wait} {ending}"
            );
        }
    }
}

#[test]
fn windows_and_sampling_apply_as_work_is_submitted() {
    let sandbox = sandbox();
    for (flags, count, timed) in [
        (["--dispatches", "15:42"], 27, 27),
        (["--kernel", "^bu"], 100, 100),
        (["--sample", "10"], 100, 10),
    ] {
        storm(&sandbox, &flags, &["10", "10", "0"]).success();
        let bump = &sandbox.report()["kernels"][0];
        assert_eq!((number(bump, "count"), number(bump, "timed")), (count, timed), "{flags:?}");
    }
    storm(&sandbox, &["--dispatches", "500:"], &["10", "10", "0"])
        .success()
        .stderr_has("saw 100: the window never opened");
}

#[test]
fn a_child_that_starts_after_prof_has_gone_runs_normally() {
    let sandbox = sandbox();
    let environment = sandbox.profile(&[], "env").arg("-0").run().success().stdout;
    let mut child = sandbox.command(workload("vk_storm"));
    child
        .envs(environment.split('\0').filter_map(|variable| variable.split_once('=')))
        .args(["2", "5", "0"]);
    let run = on_lavapipe(&mut child).run().success();
    assert!(!run.stderr.contains("ERROR"), "{}", run.stderr);
}

#[test]
fn one_time_buffers_have_their_queries_by_the_time_a_window_opens() {
    let sandbox = sandbox();
    storm(&sandbox, &["--dispatches", "66900:67030"], &["68", "1000", "0", "once"]).success();
    let report = sandbox.report();
    assert_eq!((&report["kernels"][0]["timed"], &report["lost"]), (&json!(130), &json!(0)));
}
