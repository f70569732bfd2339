//! The traces of PyTorch's profiler.

use super::*;

/// As on ROCm, where the events' device 2 is not an `id` of `deviceProperties`. The timestamps have
/// more digits than an `f64`.
pub const TRACE: &str = r#"{"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": "Some GPU"}],
"distributedInfo": {"backend": "nccl", "rank": 3}, "traceEvents": [
{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 70, "tid": 71, "ts": 20000000000002.001, "dur": 2, "args": {"grid": "grid(4)"}},
{"ph": "X", "cat": "cpu_op", "name": "aten::linear", "pid": 70, "tid": 71, "ts": 20000000000002.001, "dur": 5.5},
{"ph": "X", "cat": "user_annotation", "name": "train", "pid": 70, "tid": 71, "ts": 20000000000001, "dur": 9},
{"ph": "X", "cat": "cpu_op", "name": "aten::copy_", "pid": 70, "tid": 72, "ts": 20000000000003, "dur": 9},
{"ph": "X", "cat": "python_function", "name": "train.py(3): main", "pid": 70, "tid": 71, "ts": 1, "dur": 1},
{"ph": "X", "cat": "cuda_runtime", "name": "hipExtModuleLaunchKernel", "pid": 70, "tid": 71, "ts": 20000000000003, "dur": 0.5,
 "args": {"correlation": 1, "stream": "0x1afd", "grid": [1024, 1, 1], "block": [256, 1, 1]}},
{"ph": "s", "cat": "ac2g", "name": "ac2g", "id": 1, "pid": 70, "tid": 71, "ts": 20000000000003},
{"ph": "X", "cat": "cuda_runtime", "name": "hipLaunchKernel", "pid": 70, "tid": 71, "ts": 20000000000005, "dur": 0.5, "args": {"correlation": 2}},
{"ph": "X", "cat": "cuda_runtime", "name": "hipMemcpyAsync", "pid": 70, "tid": 72, "ts": 20000000000006, "dur": 1, "args": {"correlation": 3, "size": 4096}},
{"ph": "X", "cat": "kernel", "name": "gemm", "pid": 2, "tid": 0, "ts": 20000000000020.001, "dur": 30.002,
 "args": {"device": 2, "stream": 0, "correlation": 1, "grid": [1024, 1, 1], "block": [256, 1, 1]}},
{"ph": "X", "cat": "kernel", "name": "add", "pid": 2, "tid": 0, "ts": 20000000000060, "dur": 4,
 "args": {"device": 2, "stream": 0, "correlation": 2, "grid": [3, 2, 1], "block": [64, 4, 1]}},
{"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy DtoH (Device -> Pinned)", "pid": 2, "tid": 5, "ts": 20000000000070, "dur": 7,
 "args": {"device": 2, "stream": 5, "correlation": 3}},
{"ph": "X", "cat": "gpu_user_annotation", "name": "train", "pid": 2, "tid": 0, "ts": 20000000000020, "dur": 44},
{"ph": "X", "cat": "Trace", "name": "PyTorch Profiler (0)", "pid": "Spans", "tid": "PyTorch Profiler", "ts": 1, "dur": 1},
{"ph": "M", "name": "process_name", "pid": 70, "tid": 0, "args": {"name": "python3"}}
], "baseTimeNanoseconds": 1700000000000000000}"#;

fn create_sandbox(trace: &str) -> Sandbox {
    let sandbox = sandbox();
    sandbox.write("trace.json", trace);
    sandbox
}

#[test]
fn operators_are_ranges_with_the_device_time_that_they_launched() {
    let report = report(&create_sandbox(TRACE), &["trace.json"]);
    for (name, expected) in [
        ("train", [9000, 34_002]),
        ("aten::linear", [5500, 34_002]),
        ("aten::mm", [2000, 30_002]),
        ("aten::copy_", [9000, 7000]),
    ] {
        let range = row(&report["ranges"], name);
        assert_eq!([&range["total_ns"], &range["device_ns"]], expected, "{name}");
    }
    assert_eq!([&report["events"], &report["duration_ns"]], [10, 76_000]);
    assert_eq!(report["devices"][0]["busy_ns"], 41_002);
    assert_eq!(report["devices"][0]["name"], "Some GPU");
    assert_eq!(report["captures"][0]["rank"], 3);
    assert_note(&report, "not imported: Python stack frames (1)");
}

#[test]
fn gzipped_trace_gives_exact_times_and_grids_in_work_items() {
    let sandbox = create_sandbox(TRACE);
    compress_file(&sandbox, "trace.json");
    let members = ["name", "backend", "start_ns", "tid", "range", "grid", "bytes"];
    assert_eq!(
        list_events(&sandbox, "trace.json.gz", &members)[7..],
        [
            r#"["gemm","hip",20000000000020001,71,"aten::mm",[1024,1,1],null]"#,
            r#"["add","hip",20000000000060000,71,"aten::linear",[192,8,1],null]"#,
            r#"["device-to-host","hip",20000000000070000,72,"aten::copy_",null,4096]"#,
        ]
    );
}

#[test]
fn trace_is_viewed_and_compared() {
    let sandbox = create_sandbox(TRACE);
    assert_eq!(visit(&sandbox, "trace.json", "read")["tables"]["Kernels"], json!(["gemm", "add"]));
    sandbox.write("slow.json", TRACE.replace("30.002", "3000.002"));
    let diff = sandbox.prof(&["diff", "--threshold", "10%", "trace.json", "slow.json"]).run();
    diff.status(1).stderr_has("gemm");
}

#[test]
fn kernel_that_precedes_its_call_keeps_its_operator_and_duration() {
    let sandbox = create_sandbox(&TRACE.replace("20000000000060,", "20000000000000,"));
    let report = report(&sandbox, &["trace.json"]);
    assert_eq!(row(&report["ranges"], "aten::linear")["device_ns"], 34_002);
    assert_note(&report, "1 kernel(s) or copies start up to 5.00 µs before their launch call");
}

#[test]
fn kernel_without_a_timestamp_is_untimed() {
    let sandbox = create_sandbox(&TRACE.replace("20000000000060,", "0,"));
    let report = report(&sandbox, &["trace.json"]);
    let add = row(&report["kernels"], "add");
    assert_eq!([&add["count"], &add["timed"], &report["duration_ns"]], [1, 0, 76_000]);
}

#[test]
fn truncated_trace_gives_its_complete_events_and_is_marked_damaged() {
    let sandbox = create_sandbox(&TRACE[..TRACE.find(r#""name": "add""#).unwrap()]);
    let partial = report(&sandbox, &["trace.json"]);
    assert_eq!(
        (each(&partial["kernels"], "name"), &partial["damaged"]),
        (vec![json!("gemm")], &json!(true))
    );
    assert_note(&partial, "trace.json is truncated");

    sandbox.write("trace.json", TRACE);
    let mut compressed = compress_file(&sandbox, "trace.json");
    sandbox.write("partial.json.gz", &compressed[..compressed.len() - 30]);
    assert_note(&report(&sandbox, &["partial.json.gz"]), "partial.json.gz is truncated");
    let checksum_index = compressed.len() - 8;
    compressed[checksum_index] ^= 1;
    sandbox.write("corrupt.json.gz", compressed);
    assert_rejected(&sandbox, "corrupt.json.gz", "checksum");
}

#[test]
fn ranks_in_a_directory_are_one_job_on_one_clock() {
    let sandbox = sandbox();
    sandbox.write("job/a.pt.trace.json", TRACE);
    let earlier_rank = TRACE.replace(r#""rank": 3"#, r#""rank": 1"#);
    sandbox.write(
        "job/b.pt.trace.json",
        earlier_rank.replace("1700000000000000000", "1700000000000001000"),
    );
    sandbox.write("job/config.json", r#"{"batch_size": 8}"#);
    let report = report(&sandbox, &["job"]);
    assert_eq!(each(&report["captures"], "rank"), [1, 3]);
    assert_eq!([&report["kernels"][0]["count"], &report["duration_ns"]], [2, 77_000]);
}

#[test]
fn profiler_steps_fold_into_one_range() {
    let steps = (5..9).map(|step| {
        json!({"ph": "X", "cat": "user_annotation", "name": format!("ProfilerStep#{step}"),
            "pid": 1, "tid": 1, "ts": 10 * step, "dur": 8, "args": {"External id": step}})
    });
    let sandbox = create_sandbox(&json!({"traceEvents": Value::from_iter(steps)}).to_string());
    let ranges = &report(&sandbox, &["trace.json"])["ranges"];
    assert_eq!(each(ranges, "name"), ["ProfilerStep"]);
    assert_eq!([&ranges[0]["count"], &ranges[0]["total_ns"]], [4, 32_000]);
}
