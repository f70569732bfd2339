//! Which files are read, and what is said of the others.

use super::*;

const SCRATCH: &str =
    "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,Start_Timestamp,End_Timestamp\n";
const PC_SAMPLES: &str = "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Correlation_Id\n";
const SPM_SAMPLES: &str =
    "Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Timestamp\n1,k,SQ_WAVES,1,5\n";

#[test]
fn known_format_that_is_not_read_is_named_with_an_alternative() {
    let sandbox = sandbox();
    for (path, text, cause) in [
        (
            "scratch.csv",
            SCRATCH,
            "scratch memory events, which prof does not read: name the run's kernel trace",
        ),
        ("samples.csv", PC_SAMPLES, "PC samples, which prof does not read: use `rocprof-compute"),
        ("spm.csv", SPM_SAMPLES, "SPM counter samples"),
        ("frame.rgp", "AMD_RDF and its chunks", "open it in Radeon GPU Profiler"),
        ("results.json", r#"{"traceEvents": [{"ph": "X"}]}"#, "open it in Perfetto"),
        (
            "config.json",
            r#"{"batch_size": 8}"#,
            "neither rocprofv3's JSON nor a trace of PyTorch's",
        ),
        ("empty.db", "", "is empty"),
    ] {
        sandbox.write(path, text);
        assert_rejected(&sandbox, path, cause);
    }
}

#[test]
fn run_in_several_formats_is_read_once() {
    let sandbox = csv::create_rocprofv3_sandbox();
    sandbox.write("out/node/70_results.json", rocprofv3_json::format_results());
    assert_rocprofv3_run(&sandbox, "out");

    write_database(&sandbox, "out/node/70_results.db", "0a_1b", rocpd::ROWS);
    let converted = "Guid,Kind,Agent_Id,Kernel_Name\n0a-1b,KERNEL_DISPATCH,Agent 2,fill(float*)\n";
    sandbox.write("out/rocpd-output-data/out_kernel_trace.csv", converted);
    assert_note(&assert_rocprofv3_run(&sandbox, "out"), "converted from a database that was read");
}

#[test]
fn unread_files_beside_a_run_are_noted_and_add_no_kernels() {
    let sandbox = csv::create_rocprofv3_sandbox();
    sandbox.write("out/node/70_scratch_memory_trace.csv", SCRATCH);
    let stats = "Name,Calls,TotalDurationNs\nSCRATCH_MEMORY_ALLOC,2,900\n";
    sandbox.write("out/node/70_scratch_memory_stats.csv", stats);
    let report = assert_rocprofv3_run(&sandbox, "out");
    assert_eq!(each(&report["kernels"], "count"), [1, 1]);
    assert_note(&report, "70_scratch_memory_trace.csv, which holds scratch memory events");
}

#[test]
fn files_that_differ_in_a_numbered_extension_are_separate_runs() {
    let sandbox = sandbox();
    let paths = ["trace.json.0", "trace.json.1"];
    paths.iter().for_each(|path| _ = sandbox.write(path, pytorch::TRACE));
    assert_eq!(each(&report(&sandbox, &paths)["kernels"], "count"), [2, 2]);
}
