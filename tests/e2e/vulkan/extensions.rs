//! Shader objects, pipeline libraries and other extensions of the Vulkan 1.4 era.

use prof_testkit::vulkan::{Release, Stack, workload};
use serde_json::{Value, json};

use super::{STATISTICS, run_validated, select_field, select_timed};
use crate::sandbox;

/// Runs `case` on each loader and driver, and returns its events on the newest. `expected_count` is
/// the counter's final value. The old driver may lack the case's extensions.
fn run_case(case: &str, flags: &[&str], expected_count: u32) -> Vec<Value> {
    let sandbox = sandbox();
    for stack in Stack::ALL {
        let run = run_validated(&sandbox, stack, flags, workload("vk_extensions"), &[case]);
        let result = run.stdout.lines().last().unwrap();
        if stack.driver == Release::New || result != "unsupported" {
            assert_eq!(result, expected_count.to_string(), "{stack:?}");
            let report = sandbox.report();
            assert_eq!((&report["lost"], &report["unfinished"]), (&json!(0), &json!([])));
        }
    }
    sandbox.events()
}

/// Replaces each name with the order of its first occurrence.
fn number_names(kernels: &[&Value]) -> Vec<usize> {
    let names = select_field(kernels, "name");
    let mut distinct_names = Vec::new();
    for name in &names {
        if !distinct_names.contains(&name) {
            distinct_names.push(name);
        }
    }
    names.iter().map(|name| distinct_names.iter().position(|&seen| seen == name).unwrap()).collect()
}

fn has_prefix(event: &Value, prefix: &str) -> bool {
    event["name"].as_str().unwrap().starts_with(prefix)
}

#[test]
fn shader_objects_are_named_apart_from_the_last_pipeline() {
    let events = run_case("shader_objects", &[], 53);
    let kernels = select_timed(&events, "kernel");
    assert_eq!(number_names(&kernels), [0, 1, 1, 1, 1, 1, 0, 0, 2, 3]);
    assert!(has_prefix(kernels[1], "main#") && has_prefix(kernels[8], "main#"));
    assert_eq!([&kernels[0]["name"], &kernels[9]["name"]], ["bump", "origin"]);
}

#[test]
fn linked_pipelines_are_named_after_their_libraries_shaders() {
    let events = run_case("libraries", &[], 0);
    let draws = select_timed(&events, "kernel");
    assert_eq!(number_names(&draws), [0, 1, 0]);
    assert!(draws.iter().all(|draw| has_prefix(draw, "main#")));
}

#[test]
fn specialization_constants_are_part_of_the_hash() {
    let events = run_case("specializations", &[], 34);
    assert_eq!(number_names(&select_timed(&events, "kernel")), [0, 0, 1, 2]);
}

#[test]
fn end_rendering2_ends_a_pass() {
    let events = run_case("end_rendering2", &[], 0);
    assert_eq!(select_field(&select_timed(&events, "command"), "name"), ["RenderPass"; 3]);
}

#[test]
fn generated_commands_are_timed_and_named() {
    let events = run_case("generated_commands", &STATISTICS, 44);
    let kernels = select_timed(&events, "kernel");
    assert_eq!(select_field(&kernels, "command"), ["ExecuteGeneratedCommandsEXT"; 2]);
    assert_eq!(kernels[0]["name"], "bump");
    assert!(has_prefix(kernels[1], "execution set of main#"), "{}", kernels[1]);
}

#[test]
fn device_address_commands_are_timed_with_their_sizes() {
    let events = run_case("address_commands", &[], 3);
    let (kernels, copies) = (select_timed(&events, "kernel"), select_timed(&events, "copy"));
    assert_eq!(select_field(&kernels, "command"), ["DispatchIndirect2KHR"]);
    assert_eq!(select_field(&kernels, "name"), ["bump"]);
    assert_eq!(select_field(&copies, "direction"), ["fill", "host-to-device", "buffer-to-buffer"]);
    assert_eq!(select_field(&copies, "bytes"), [64, 8, 24]);
}

#[test]
fn mesh_draws_are_timed_without_a_statistics_query() {
    let events = run_case("mesh", &STATISTICS, 1);
    let [dispatch, draw] = select_timed(&events, "kernel")[..] else { panic!("{events:?}") };
    assert_eq!(dispatch["counters"]["CsInvocations"], 1);
    assert_eq!((&draw["groups"], &draw["counters"]), (&json!([2, 1, 1]), &Value::Null));
}
