//! Extension functions that allocate or enqueue, on PoCL and on Intel's CPU runtime.

use std::process::Command;

use prof_testkit::opencl::{Pocl, library, select_intel, workload};
use prof_testkit::{Run, Sandbox};
use serde_json::{Value, json};

use super::{counts, get_fields, number, of_kind};
use crate::sandbox;

type Select = fn(&mut Command) -> &mut Command;

const POCL_3: (&str, Select) = ("PoCL 3.1", |command| Pocl::System.select(command));
const POCL_7: (&str, Select) = ("PoCL 7.1", |command| Pocl::V7.select(command));
const INTEL: (&str, Select) = ("Intel", select_intel);

/// Returns the sandbox with the capture, and what the workload printed.
fn profile_mode(mode: &str, select: Select) -> (Sandbox, Value) {
    let sandbox = sandbox();
    let output = select(sandbox.profile(&[], workload("cl_extensions")).arg(mode)).run().success();
    (sandbox, output.json())
}

#[test]
fn each_replay_of_a_command_buffer_is_one_event_that_spans_its_commands() {
    for (driver, select) in [POCL_3, POCL_7, INTEL] {
        let (sandbox, output) = profile_mode("buffers", select);
        let (events, report) = (sandbox.events(), sandbox.report());
        let fields = ["name", "grid", "commands", "kernels"];
        let single = json!(["slow_bump", [1], null, null]);
        let mixed = json!(["CommandBuffer[slow_bump, bump]", null, 4, 3]);
        assert_eq!(
            get_fields(of_kind(&events, "kernel"), &fields),
            json!([single, single, single, mixed, mixed, mixed]),
            "{driver}"
        );
        let fill = json!(["CommandBuffer", null, 1, 0]);
        assert_eq!(get_fields(of_kind(&events, "command"), &fields), json!([fill, fill, fill]));
        let calls = of_kind(&events, "call");
        for kernel in of_kind(&events, "kernel") {
            let duration = number(kernel, "end_ns") - number(kernel, "start_ns");
            assert!(duration >= number(&output, "min_slow_ns"), "{driver}: {kernel}");
            let call = calls.iter().find(|call| call["correlation"] == kernel["correlation"]);
            assert_eq!(call.unwrap()["name"], "clEnqueueCommandBufferKHR", "{driver}");
        }
        let calls = counts(&report, "calls");
        assert_eq!(
            ["clEnqueueCommandBufferKHR", "clCommandNDRangeKernelKHR", "clCommandFillBufferKHR"]
                .map(|name| calls[name]),
            [10, 4, 2],
            "{driver}"
        );
        assert_eq!((&report["lost"], &report["unfinished"]), (&json!(0), &json!([])), "{driver}");
    }
}

#[test]
fn a_command_buffer_on_an_out_of_order_queue_is_counted_and_reported_lost() {
    let report = profile_mode("unordered", POCL_7.1).0.report();
    assert_eq!(
        get_fields([&report["kernels"][0]], &["name", "count", "timed"]),
        json!([["bump", 3, 0]])
    );
    assert_eq!(report["lost"], 3);
}

#[test]
fn intel_usm_has_allocations_directions_and_bytes() {
    for (driver, select) in [POCL_7, INTEL] {
        let (sandbox, output) = profile_mode("usm", select);
        let events = sandbox.events();
        assert_eq!(
            get_fields(of_kind(&events, "copy"), &["name", "direction", "bytes", "blocking"]),
            json!([
                ["MemFillINTEL", "fill", 2048, 0],
                ["MemcpyINTEL", "host-to-device", 4, 0],
                ["MemcpyINTEL", "device-to-device", 1024, 0],
                ["MigrateMemINTEL", "device-to-host", 512, 0],
                ["MemcpyINTEL", "device-to-host", 8, 1],
            ]),
            "{driver}"
        );
        assert_eq!(
            get_fields(of_kind(&events, "alloc"), &["name", "memory", "bytes"]),
            json!([
                ["host USM", "host", 4096],
                ["device USM", "device", 8192],
                ["shared USM", "device", 12288],
                ["memory object", null, 4],
            ])
        );
        assert_eq!(
            get_fields(of_kind(&events, "free"), &["name", "address"]),
            get_fields(of_kind(&events, "alloc").into_iter().take(2), &["name", "address"])
        );
        let failed = events.iter().filter(|event| event["kind"] == "call" && event["status"] != 0);
        assert_eq!(
            get_fields(failed, &["name", "status"]),
            json!([["clDeviceMemAllocINTEL", output["empty_status"]]])
        );
        let report = sandbox.report();
        assert_eq!((&report["lost"], &report["kernels"][0]["timed"]), (&json!(0), &json!(1)));
    }
}

#[test]
fn khronos_unified_svm_has_allocations_and_directions() {
    let (sandbox, _) = profile_mode("svm", |command| {
        Pocl::System.select(command).env("OPENCL_LAYERS", library("cl_test_layer"))
    });
    let events = sandbox.events();
    assert_eq!(
        get_fields(of_kind(&events, "alloc"), &["memory", "bytes"]),
        json!([["device", 4096], ["host", 8192]])
    );
    assert_eq!(
        get_fields(of_kind(&events, "copy"), &["direction", "bytes"]),
        json!([["device-to-host", 256]])
    );
    assert_eq!(of_kind(&events, "free")[0]["address"], of_kind(&events, "alloc")[0]["address"]);
}

#[test]
fn work_of_an_unknown_enqueue_function_is_counted_as_lost() {
    let (sandbox, output) = profile_mode("unknown", POCL_7.1);
    let events = sandbox.events();
    let calls = events.iter().filter(|event| event["name"] == "clEnqueueSVMMemcpyRectPOCL");
    assert_eq!(get_fields(calls, &["status"]), json!([[0], [0], [0], [output["null_status"]]]));
    assert_eq!(sandbox.report()["lost"], 3);
}
