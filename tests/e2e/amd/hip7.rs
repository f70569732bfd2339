//! HIP 7's functions, and HIP releases that are newer than the generated table.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use prof_amdkit::{Rocm, code_object, workload};
use prof_testkit::{Run, built_once};
use serde_json::{Value, json};

use super::machine::{Machine, number, text};

const MIB: u64 = 1 << 20;

/// The path of an object file, which `Rocm::build` links.
fn compile_object(source: &str, optimization: &str) -> String {
    let sources = [workload(source), workload("check.h")];
    let object = built_once(&format!("{source}{optimization}.o"), &sources, |output| {
        let mut gcc = Command::new("gcc");
        gcc.args([optimization, "-c", "-fPIC", "-Wall", "-Werror", "-D__HIP_PLATFORM_AMD__"]);
        gcc.arg("-idirafter").arg(Rocm::V7_2.prefix().join("usr/include"));
        gcc.arg(&sources[0]).arg("-o").arg(output).run().success();
    });
    object.display().to_string()
}

fn build_hip7_test() -> PathBuf {
    let libraries = [&*Rocm::V7_2.hip_test_library(), &*Rocm::V7_2.hip_library()];
    Rocm::V7_2.build("hip7_test", &compile_object("hip7_test.c", "-O2"), &libraries)
}

fn assert_work_has_stream_and_bytes(machine: &Machine) {
    let events = machine.events();
    let launches = events.launches();
    let stream_row = &launches[0].0["queue_name"];
    assert!(text(launches[0].0, "queue_name").starts_with("stream"), "{stream_row}");
    assert!(launches.iter().all(|(work, _)| work["queue_name"] == *stream_row), "{launches:#?}");

    // For each call with device work: its own fields, and the names and bytes of that work.
    let summarize = |call: &Value| {
        let work = launches.iter().filter(|(_, launcher)| *launcher == Some(call));
        let work: Vec<_> = work.map(|(work, _)| *work).collect();
        let mut names: Vec<_> = work.iter().map(|work| text(work, "name")).collect();
        names.dedup();
        let work_bytes: u64 = work.iter().filter_map(|work| work["bytes"].as_u64()).sum();
        let summary = json!([call["name"], call["direction"], call["bytes"], names, work_bytes]);
        (!work.is_empty()).then_some(summary)
    };
    let on_device =
        |name, bytes| json!([name, "device-to-device", bytes, ["CopyDeviceToDevice"], bytes]);
    let mixed_work = ["__amd_rocclr_copyBuffer", "CopyHostToDevice"];
    let expected = [
        json!(["hipLaunchKernelExC", null, null, ["empty()"], 0]),
        json!(["hipDrvLaunchKernelEx", null, null, ["empty()"], 0]),
        json!(["hipMemsetD2D32Async", "fill", 768, ["Fill"], 768]),
        on_device("hipMemcpyBatchAsync", 5120),
        json!(["hipMemcpyBatchAsync", "host-to-device", 3 * MIB, ["CopyHostToDevice"], 3 * MIB]),
        json!(["hipMemcpyBatchAsync", null, MIB + 2048, mixed_work, MIB]),
        on_device("hipMemcpy3DAsync", 512),
        on_device("hipMemcpy3DPeerAsync", 768),
        on_device("hipMemcpyParam2DAsync", 640),
        on_device("hipMemcpy3DBatchAsync", 192),
    ];
    assert_eq!(Vec::from_iter(events.of("call").into_iter().filter_map(summarize)), expected);
    machine.assert_no_gaps("HIP 7");
}

#[test]
fn new_launches_copies_and_fills_have_their_stream_bytes_and_kind() {
    let machine = Machine::new(1);
    machine.profile(&[], build_hip7_test()).arg("work").run().success();
    assert_work_has_stream_and_bytes(&machine);
}

/// In this copy of HIP, the operation after the table's last one appears to have a name.
#[test]
fn measuring_a_real_hip_gives_the_generated_layout() {
    let machine = Machine::new(1);
    let hip = Rocm::V7_2.hip_library();
    let mut library = fs::read(&hip).unwrap();
    let offsets = library.windows(8).enumerate().filter(|(_, bytes)| *bytes == b"unknown\0");
    let offsets: Vec<_> = offsets.map(|(offset, _)| offset).collect();
    assert!(!offsets.is_empty());
    offsets.into_iter().for_each(|offset| library[offset] = b'U');
    let copy = machine.sandbox.write(hip.file_name().unwrap().to_str().unwrap(), library);

    // HIP's log shows the calls with which the plugin measures.
    let script = r#"LD_PRELOAD="$LD_PRELOAD $1" AMD_LOG_LEVEL=3 exec "$0" work"#;
    let mut command = machine.profile(&[], "sh");
    let run = command.args(["-c", script]).args([build_hip7_test(), copy]).run().success();
    assert!(run.stderr.matches("hipGetDeviceCount: Returned hipSuccess").count() > 3);
    assert_work_has_stream_and_bytes(&machine);
}

#[test]
fn an_expected_error_status_is_not_a_failure() {
    let machine = Machine::new(1);
    machine.profile(&[], build_hip7_test()).arg("probes").arg(code_object()).run().success();
    let events = machine.events();
    let probes = events.of("call").into_iter().filter(|call| call["role"] == "probe");
    assert_eq!(
        Vec::from_iter(probes.map(|call| text(call, "name"))),
        ["hipModuleGetFunction", "hipMemGetAddressRange", "hipHostGetDevicePointer"]
    );
    let report = machine.sandbox.report();
    let failures = report["failed"].as_array().unwrap();
    let mut names = Vec::from_iter(failures.iter().map(|failure| text(failure, "name")));
    names.sort_unstable();
    assert_eq!(names, ["hipMemcpy3DAsync", "hipMemcpyBatchAsync", "hipSetDevice"]);
}

/// Gives the machine and the capture's notes.
fn profile_future_hip(variant: &str, optimization: &str) -> (Machine, String) {
    let library = Rocm::V7_2.build(
        &format!("libamdhip64{optimization}.so"),
        &compile_object("future_hip.cpp", optimization),
        &["libhsa-runtime64.so.1".as_ref(), "libstdc++.so.6".as_ref()],
    );
    let program_name = format!("future_hip_test{optimization}");
    let program = Rocm::V7_2.build(&program_name, "future_hip_test.c", &[&library]);
    let machine = Machine::new(1);
    machine.profile(&[], program).env("FUTURE_HIP", variant).run().success();
    let notes = machine.sandbox.report()["notes"].to_string();
    (machine, notes)
}

fn assert_future_calls_are_recorded(machine: &Machine) {
    let events = machine.events();
    let calls = events.of("call");
    let names = ["hipGetDeviceCount", "hipMalloc", "hipDeviceGet", "hipMemcpyOfTheFuture"];
    assert_eq!(Vec::from_iter(calls.iter().map(|call| text(call, "name"))), names);
    assert_eq!(machine.sandbox.report()["failed"][0]["name"], "hipDeviceGet");
}

#[test]
fn a_release_after_7_2_has_its_calls() {
    for optimization in ["-O0", "-O2"] {
        let (machine, notes) = profile_future_hip("larger", optimization);
        assert_future_calls_are_recorded(&machine);
        assert_eq!(number(machine.events().of("alloc")[0], "bytes"), 4096);
        assert!(notes.contains("hipMemcpyOfTheFuture is newer than this prof"), "{notes}");
    }
}

#[test]
fn arguments_at_unknown_offsets_are_not_read() {
    let (machine, notes) = profile_future_hip("shifted-arguments", "-O2");
    assert_future_calls_are_recorded(&machine);
    assert!(machine.events().of("alloc").is_empty());
    assert!(notes.contains("layout of this HIP's call arguments is unknown"), "{notes}");
}

#[test]
fn trace_data_that_cannot_be_measured_safely_costs_only_the_calls() {
    for (variant, cause) in [
        ("overwritten-data", "HIP writes to the data before it calls the tracer"),
        ("static-data", "the data is not in a stack frame"),
        ("internal-function", "an internal function of HIP holds the data"),
    ] {
        let (machine, notes) = profile_future_hip(variant, "-O2");
        assert!(machine.events().of("call").is_empty());
        assert!(notes.contains(cause), "{variant}: {notes}");
    }
}
