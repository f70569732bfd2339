//! rocprofv3's JSON.

use super::*;

const RESULTS: &str = r#"{"rocprofiler-sdk-tool": [{
"metadata": {"node": {"hostname": "node7"}, "pid": 70, "command": ["./app", "a b"], "config": {}},
"agents": [{"id": {"handle": 800}, "logical_node_id": 0, "name": "A processor"},
  {"id": {"handle": 900}, "logical_node_id": 2, "name": "gfx90a", "product_name": "Some GPU", "cu_count": 104, "num_xcc": 1}],
"counters": [{"id": {"handle": 1}, "name": "SQ_INST_CYCLES_SALU"}, {"id": {"handle": 2}, "name": "GRBM_GUI_ACTIVE"}],
"strings": {
  "buffer_records": [{"kind": "HIP_RUNTIME_API_EXT", "operations": ["hipMemcpy", "hipLaunchKernel"]},
    {"kind": "MARKER_CORE_RANGE_API", "operations": ["roctxMarkA", "roctxThreadRangeA"]},
    {"kind": "MEMORY_COPY", "operations": ["MEMORY_COPY_NONE", "MEMORY_COPY_HOST_TO_DEVICE"]}],
  "marker_api": [{"key": 4, "value": "here"}, {"key": 2, "value": "set-up"}]},
"kernel_symbols": [
  {"kernel_id": 1, "kernel_name": "_Z4fillPf.kd", "formatted_kernel_name": "", "arch_vgpr_count": 8, "accum_vgpr_count": 0, "sgpr_count": 16},
  {"kernel_id": 2, "kernel_name": "x", "formatted_kernel_name": "scale(float*, int)", "arch_vgpr_count": 96, "accum_vgpr_count": 32, "sgpr_count": 16}],
"callback_records": {"counter_collection": [
  {"thread_id": 71, "dispatch_data": {FILL}, "records": [{"counter_id": {"handle": 1}, "value": 2000.0},
    {"counter_id": {"handle": 1}, "value": 600.0}, {"counter_id": {"handle": 2}, "value": 100.0}]},
  {"thread_id": 71, "dispatch_data": {SCALE}, "records": [{"counter_id": {"handle": 1}, "value": 5.2e3},
    {"counter_id": {"handle": 2}, "value": 100.0}]}]},
"buffer_records": {
  "kernel_dispatch": [{"thread_id": 71, SCALE}, {"thread_id": 71, FILL}],
  "hip_api": [
    {"kind": 0, "operation": 0, "thread_id": 71, "correlation_id": {"internal": 1}, "start_timestamp": 1000, "end_timestamp": 2000},
    {"kind": 0, "operation": 1, "thread_id": 71, "correlation_id": {"internal": 3}, "start_timestamp": 3000, "end_timestamp": 3400},
    {"kind": 0, "operation": 1, "thread_id": 71, "correlation_id": {"internal": 5}, "start_timestamp": 7000, "end_timestamp": 7200}],
  "marker_api": [
    {"kind": 1, "operation": 1, "thread_id": 71, "correlation_id": {"internal": 2}, "start_timestamp": 2500, "end_timestamp": 3500},
    {"kind": 1, "operation": 0, "thread_id": 71, "correlation_id": {"internal": 4}, "start_timestamp": 6000, "end_timestamp": 6000}],
  "memory_copy": [{"kind": 2, "operation": 1, "thread_id": 71, "correlation_id": {"internal": 1}, "start_timestamp": 1200,
    "end_timestamp": 1900, "src_agent_id": {"handle": 800}, "dst_agent_id": {"handle": 900}, "bytes": 4096}],
  "pc_sample_host_trap": [{"record": {}}, {"record": {}}]}
}]}"#;
const FILL: &str = r#""correlation_id": {"internal": 3}, "start_timestamp": 4000, "end_timestamp": 5000,
  "dispatch_info": {"agent_id": {"handle": 900}, "queue_id": {"handle": 1}, "kernel_id": 1, "dispatch_id": 1,
  "group_segment_size": 32768, "workgroup_size": {"x": 256, "y": 1, "z": 1}, "grid_size": {"x": 1024, "y": 1, "z": 1}}"#;
const SCALE: &str = r#""correlation_id": {"internal": 5}, "start_timestamp": 9000, "end_timestamp": 9500,
  "dispatch_info": {"agent_id": {"handle": 900}, "queue_id": {"handle": 1}, "kernel_id": 2, "dispatch_id": 2,
  "group_segment_size": 0, "workgroup_size": {"x": 64, "y": 4, "z": 1}, "grid_size": {"x": 512, "y": 8, "z": 1}}"#;

pub fn format_results() -> String {
    RESULTS.replace("FILL", FILL).replace("SCALE", SCALE)
}

#[test]
fn json_gives_timeline_counters_and_run_information() {
    let sandbox = sandbox();
    sandbox.write("70_results.json", format_results());
    compress_file(&sandbox, "70_results.json");
    let report = assert_rocprofv3_run(&sandbox, "70_results.json.gz");
    assert_eq!(report["copies"][0]["bytes"], 4096);
    assert_eq!(report["captures"][0]["command"], json!(["./app", "a b"]));
    assert_note(&report, "not imported: PC samples (2)");
}

#[test]
fn records_may_precede_the_tables_that_they_refer_to() {
    let sandbox = sandbox();
    let sorted = format_results().parse::<Value>().unwrap().to_string();
    assert!(sorted.find("kernel_dispatch") < sorted.find("kernel_symbols"));
    sandbox.write("sorted.json", sorted);
    assert_rocprofv3_run(&sandbox, "sorted.json");
}

#[test]
fn bad_json_is_rejected_with_the_cause() {
    let (sandbox, text) = (sandbox(), format_results());
    for (text, cause) in [
        (
            text.replace(r#"{"kernel_id": 2,"#, r#"{"kernel_id": 3,"#),
            "kernel_id 2 is not in `kernel_symbols`",
        ),
        (text.replace(r#""pid": 70"#, r#""pid": 7O"#), "line 2, byte 80: expected `,`"),
        (text[..text.find("kernel_symbols").unwrap()].into(), "truncated before its first event"),
        (text.repeat(2), "unexpected text after the document"),
    ] {
        sandbox.write("bad.json", text);
        assert_rejected(&sandbox, "bad.json", cause);
    }
}
