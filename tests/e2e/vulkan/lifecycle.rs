//! Device creation, transfer queues and the end of the process.

use prof_testkit::vulkan::{Stack, sanitized_workload, with_test_layer, workload};
use prof_testkit::{Finished, Run};

use super::{AS_GPU, STATISTICS, select_field, select_timed};
use crate::sandbox;

#[test]
fn features_are_enabled_without_a_write_to_the_create_info() {
    let sandbox = sandbox();
    for stack in [Stack::OLD, Stack::NEW] {
        for case in ["const_features", "watch_features"] {
            let mut command = sandbox.profile(&STATISTICS, workload("vk_lifecycle"));
            stack.select(command.arg(case)).run().success();
            let events = sandbox.events();
            let counters = &select_timed(&events, "kernel")[0]["counters"];
            assert_eq!(counters["CsInvocations"], 1, "{stack:?} {case}");
        }
    }
}

#[test]
fn transfer_only_queue_is_timed_where_the_host_can_read_queries() {
    let sandbox = sandbox();
    for (flags, timed_count) in [(&AS_GPU[..], 3), (&[], 0)] {
        let mut command = sandbox.profile(flags, workload("vk_lifecycle"));
        command.arg("transfer_queue").env("TEST_LAYER_TRANSFER_ONLY", "1");
        with_test_layer(&mut command).run().success();
        let events = sandbox.events();
        assert_eq!(select_field(&select_timed(&events, "copy"), "bytes"), vec![64; timed_count]);
        assert_eq!(sandbox.report()["lost"], 3 - timed_count);
    }
}

#[test]
fn work_in_flight_at_exit_and_work_of_an_exit_handler_is_timed() {
    let sandbox = sandbox();
    for (case, expected_count) in [("no_wait", 21), ("exit_handler", 101)] {
        for flags in [&AS_GPU[..], &[]] {
            let mut command = sandbox.profile(flags, workload("vk_lifecycle"));
            Stack::OLD.select(command.arg(case)).run().success();
            assert_eq!(sandbox.report()["kernels"][0]["timed"], expected_count, "{case} {flags:?}");
        }
    }
}

/// The drivers have leaks of their own, so the totals are compared.
#[test]
fn leak_sanitizer_reports_the_same_leaks() {
    let (sandbox, program) = (sandbox(), sanitized_workload("vk_storm", "leak"));
    let summarize_leaks = |run: Finished| {
        let summary = run.stderr.lines().find(|line| line.starts_with("SUMMARY"));
        (run.status, summary.map(String::from))
    };
    // With `sleep` the program destroys nothing.
    for ending in ["return", "sleep"] {
        let [plain, profiled] =
            [sandbox.command(&program), sandbox.profile(&[], &program)].map(|mut command| {
                Stack::NEW
                    .select(command.args(["2", "5", "0", ending]))
                    .run()
                    .stdout_has("\"ok\":true")
            });
        let details = profiled.stderr.clone();
        assert_eq!(summarize_leaks(profiled), summarize_leaks(plain), "{ending}: {details}");
        assert_eq!(sandbox.report()["kernels"][0]["timed"], 10);
    }
}
