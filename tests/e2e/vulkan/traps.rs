//! Each way in which queries around other people's commands can go wrong.

use prof_testkit::vulkan::{Stack, on_lavapipe, workload};
use prof_testkit::{Run, Sandbox};
use serde_json::{Value, json};

use super::{AS_GPU, STATISTICS, run_validated, select_timed};
use crate::opencl::{number, of_kind};
use crate::sandbox;

/// The events of one case, which must also be valid with statistics on.
fn trap(case: &str, flags: &[&str]) -> (Sandbox, Vec<Value>) {
    let sandbox = sandbox();
    for flags in [&STATISTICS, flags] {
        run_validated(&sandbox, Stack::OLD, flags, workload("vk_traps"), &[case]);
    }
    assert_eq!(sandbox.report()["unfinished"], json!([]));
    let events = sandbox.events();
    (sandbox, events)
}

fn span(event: &Value) -> [u64; 2] {
    [number(event, "start_ns"), number(event, "end_ns")]
}

fn contains(outer: &Value, inner: &Value) -> bool {
    // Each event is put on the host's clock by itself, to the nanosecond.
    span(outer)[0] <= span(inner)[0] + 50 && span(inner)[1] <= span(outer)[1] + 50
}

#[test]
fn every_execution_of_a_resubmitted_buffer_has_its_own_times() {
    let (_, events) = trap("resubmitted", &[]);
    let starts: Vec<u64> =
        select_timed(&events, "kernel").into_iter().map(|kernel| span(kernel)[0]).collect();
    assert_eq!(starts.len(), 90);
    assert!(starts.is_sorted_by(|a, b| a < b), "{starts:?}");
}

#[test]
fn secondary_buffers_are_timed_inside_or_else_as_a_whole() {
    let (sandbox, events) = trap("secondaries", &[]);
    assert_eq!((of_kind(&events, "kernel").len(), select_timed(&events, "kernel").len()), (14, 6));
    assert!(of_kind(&events, "kernel").iter().all(|kernel| kernel["nested"] == 1));
    assert_eq!(
        select_timed(&events, "command").iter().map(|command| &command["name"]).collect::<Vec<_>>(),
        ["ExecuteCommands"; 2]
    );
    let losses = &sandbox.report()["losses"];
    assert!(
        losses[0]["count"] == 8 && losses.to_string().contains("may run twice at once"),
        "{losses}"
    );
}

#[test]
fn submitting_never_waits_for_a_timeline_semaphore() {
    assert_eq!(select_timed(&trap("timeline", &[]).1, "kernel").len(), 5);
}

#[test]
fn work_that_never_runs_is_unfinished_with_the_call_that_waits_for_it() {
    let sandbox = sandbox();
    on_lavapipe(sandbox.profile(&[], workload("vk_traps")).arg("timeline"))
        .env("VK_WORKLOAD_HANG", "1")
        .run()
        .status(-libc::SIGALRM);
    let unfinished: Value = sandbox.report()["unfinished"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["name"].clone())
        .collect();
    assert_eq!(unfinished, json!(["bump", "bump", "bump", "bump", "bump", "vkWaitSemaphores"]));
}

/// On a GPU, which alone can be asked in the middle of a batch, the first three are known to have ended.
#[test]
fn a_batch_that_stalls_keeps_all_of_its_work() {
    let sandbox = sandbox();
    on_lavapipe(sandbox.profile(&[], workload("vk_traps")).arg("stalled"))
        .run()
        .status(-libc::SIGKILL);
    let events = sandbox.events();
    let is_gpu = !of_kind(&events, "kernel")[0]["device_name"].to_string().contains("llvmpipe");
    assert_eq!(
        (of_kind(&events, "kernel").len(), select_timed(&events, "kernel").len()),
        (5, if is_gpu { 3 } else { 0 })
    );
}

#[test]
fn statistics_yield_to_the_programs_own() {
    let (sandbox, events) = trap("own_queries", &STATISTICS);
    let rows: Value = select_timed(&events, "kernel")
        .iter()
        .map(|kernel| json!([kernel["groups"], kernel["counters"]["CsInvocations"]]))
        .collect();
    assert_eq!(rows, json!([[[3, 2, 1], null], [[4, 1, 1], 4]]));

    let csv = sandbox
        .prof(&["export", "--format", "pal-csv", "-o", "-", Sandbox::CAPTURE])
        .run()
        .success()
        .stdout;
    let table: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
    let cell = |column| table[2][table[0].iter().position(|name| *name == column).unwrap()];
    assert!(table.len() == 3 && table.iter().all(|row| row.len() == table[0].len()), "{csv}");
    let columns =
        ["Queue Call", "CmdBuffer Call", "Verts/ThreadGroups", "Comments", "CsInvocations"];
    assert_eq!(columns.map(cell), ["Submit()", "CmdDispatch()", "4", "\"bump\"", "4"]);
    assert_eq!(cell("End Clock"), span(select_timed(&events, "kernel")[1])[1].to_string());
}

#[test]
fn copies_and_every_kind_of_dispatch_are_timed() {
    let (_, events) = trap("commands", &[]);
    assert_eq!(
        select_timed(&events, "kernel").iter().map(|kernel| &kernel["command"]).collect::<Vec<_>>(),
        ["DispatchIndirect", "DispatchBase"]
    );
    let copies: Value = select_timed(&events, "copy")
        .iter()
        .map(|copy| json!([copy["name"], copy["bytes"]]))
        .collect();
    assert_eq!(copies, json!([["FillBuffer", 64], ["UpdateBuffer", 8], ["CopyBuffer", 24]]));
}

#[test]
fn labels_span_command_buffers_and_open_windows() {
    let (_, events) = trap("labels", &[]);
    let inside = |label: &str| {
        let range = events.iter().find(|event| event["name"] == label).unwrap();
        select_timed(&events, "kernel").into_iter().filter(|kernel| contains(range, kernel)).count()
    };
    assert_eq!((inside("step"), inside("all")), (5, 10));
    assert_eq!(select_timed(&trap("labels", &["--range", "step"]).1, "kernel").len(), 5);
}

#[test]
fn multiview_draws_are_timed_inline_and_in_secondary_buffers() {
    let (_, events) = trap("multiview", &[]);
    let (draws, passes) = (select_timed(&events, "kernel"), select_timed(&events, "command"));
    let inside = |pass: &&Value| draws.iter().filter(|draw| contains(pass, draw)).count();
    assert_eq!(passes.iter().map(inside).collect::<Vec<_>>(), [70, 2]);
    assert!(
        draws.iter().all(
            |draw| draw["vertices"] == 3 && draw["name"].as_str().unwrap().starts_with("main#")
        )
    );
}

#[test]
fn a_suspended_pass_is_one_event_across_its_command_buffers() {
    let (_, events) = trap("suspended", &STATISTICS);
    let ([pass], draws) = (&select_timed(&events, "command")[..], select_timed(&events, "kernel"))
    else {
        panic!("{events:?}")
    };
    assert!(
        draws.len() == 2
            && draws.iter().all(|draw| contains(pass, draw) && draw["counters"]["IaVertices"] == 3)
    );
}

/// A GPU's driver is asked for the results, where lavapipe's are copied. Asking lavapipe waits for the
/// device, so this leaves out the cases that make it wait for the program.
#[test]
fn fetched_results_are_the_same_as_copied_ones() {
    let fetched = [AS_GPU, STATISTICS].concat();
    for case in ["resubmitted", "secondaries", "own_queries", "multiview", "suspended"] {
        let [copied, fetched] = [&STATISTICS[..], &fetched].map(|flags| {
            let sandbox = sandbox();
            run_validated(&sandbox, Stack::OLD, flags, workload("vk_traps"), &[case]);
            let events = sandbox.events();
            let kernels = select_timed(&events, "kernel");
            assert!(kernels.is_sorted_by(|a, b| span(a)[0] < span(b)[0]), "{case}");
            kernels
                .iter()
                .map(|kernel| json!([kernel["name"], kernel["counters"]]))
                .collect::<Value>()
        });
        assert_eq!(fetched, copied, "{case}");
    }
}

#[test]
fn edge_cases_are_valid_on_vulkan_1_4() {
    let sandbox = sandbox();
    for (case, timed_count) in [
        ("resubmitted", 90),
        ("secondaries", 6),
        ("timeline", 5),
        ("own_queries", 2),
        ("commands", 2),
        ("labels", 10),
        ("multiview", 72),
        ("suspended", 2),
    ] {
        run_validated(&sandbox, Stack::NEW, &STATISTICS, workload("vk_traps"), &[case]);
        assert_eq!(select_timed(&sandbox.events(), "kernel").len(), timed_count, "{case}");
    }
}

#[test]
fn a_one_time_buffer_from_before_its_window_is_counted_with_the_reason() {
    let sandbox = sandbox();
    let mut command = sandbox.profile(&["--start-paused"], workload("vk_traps"));
    let start = format!("'{}' start {}", crate::PROF, Sandbox::CAPTURE);
    on_lavapipe(command.arg("early").env("VK_WORKLOAD_BETWEEN", start)).run().success();
    let report = sandbox.report();
    // Of 3 in a one-time buffer, and 4 in one that may be submitted for ever.
    assert_eq!(
        (number(&report["kernels"][0], "count"), number(&report["kernels"][0], "timed")),
        (7, 4)
    );
    assert!(
        report["losses"].to_string().contains("before its window opened"),
        "{}",
        report["losses"]
    );
}
