//! Commands that are newer than the layer's table, from `test_layer.c`.

use prof_testkit::vulkan::{with_test_layer, workload};
use prof_testkit::{Run, Sandbox};
use serde_json::{Value, json};

use super::{select_field, select_timed};
use crate::opencl::counts;
use crate::sandbox;

/// Returns the sandbox and the report. The output must equal that of a run without `prof`.
fn run_case(case: &str) -> (Sandbox, Value) {
    let (sandbox, program) = (sandbox(), workload("vk_unknown"));
    let [plain, profiled] = [sandbox.command(&program), sandbox.profile(&[], &program)]
        .map(|mut command| with_test_layer(command.arg(case)).run().success().stdout);
    assert_eq!(profiled, plain);
    let report = sandbox.report();
    assert_eq!(report["unfinished"], json!([]));
    (sandbox, report)
}

#[track_caller]
fn assert_lost(report: &Value, expected_count: u64, command: &str) {
    let losses = &report["losses"];
    assert_eq!(report["lost"], expected_count, "{losses}");
    assert!(losses.to_string().contains(command), "{losses}");
}

#[test]
fn lookup_alone_leaves_no_loss_and_no_note() {
    let (_, report) = run_case("lookup");
    assert_eq!(report["lost"], 0);
    assert!(!report["notes"].to_string().contains("TEST"), "{}", report["notes"]);
}

#[test]
fn work_is_lost_once_for_each_execution() {
    let (sandbox, report) = run_case("dispatch");
    assert_lost(&report, 2, "vkCmdDispatchTEST");
    assert_eq!(counts(&report, "commands")["DispatchTEST"], 2);
    assert_eq!(select_timed(&sandbox.events(), "kernel").len(), 4);
    assert_eq!(run_case("unsubmitted").1["lost"], 0);
}

#[test]
fn state_command_gets_a_note_and_no_loss() {
    let (_, report) = run_case("state");
    assert_eq!(report["lost"], 0);
    assert!(report["notes"].to_string().contains("vkCmdSetStateTEST"), "{}", report["notes"]);
}

#[test]
fn work_after_a_bind_is_not_charged_to_the_last_pipeline() {
    let events = run_case("bind").0.events();
    let names = select_field(&select_timed(&events, "kernel"), "name");
    assert_eq!(names, ["bump", "Dispatch", "bump", "Dispatch"]);
}

#[test]
fn no_query_follows_the_start_of_a_scope() {
    let (sandbox, report) = run_case("begin");
    assert_lost(&report, 4, "vkCmdBeginRenderingTEST");
    assert_eq!(select_timed(&sandbox.events(), "kernel").len(), 2);
}

#[test]
fn pass_with_an_unknown_end_is_untimed_and_not_unfinished() {
    let (sandbox, report) = run_case("end");
    assert_lost(&report, 4, "vkCmdEndRenderingTEST");
    assert_eq!(counts(&report, "commands")["RenderPass"], 2);
    assert_eq!(select_timed(&sandbox.events(), "command").len(), 0);
}

#[test]
fn submission_is_lost() {
    assert_lost(&run_case("submit").1, 1, "vkQueueSubmitTEST");
}
