//! The CPU time and the memory of `prof report` on each imported format, at two sizes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::process::Command;

use prof_testkit::{Run, Sandbox};

use crate::Bench;
use crate::measure::{Spread, interleave, peak_memory};

const ROCPD_SCHEMA: &str = include_str!("../../../e2e/answers/import/rocpd_schema.sql");
const KERNEL_NAME: &str = "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>, std::array<char*, 1ul> >";
const KERNEL_NAME_COUNT: u64 = 100;
/// Linux's `USER_HZ`.
const TICKS_PER_SECOND: f64 = 100.0;

/// Writes `launch_count` launches to the file `path`.
type WriteInput = fn(sandbox: &Sandbox, path: &str, launch_count: u64) -> io::Result<()>;

/// Each launch has an operator inside a module's, a call, a kernel and two flow events.
fn write_pytorch_trace(sandbox: &Sandbox, path: &str, launch_count: u64) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(sandbox.path(path))?);
    write!(file, r#"{{"deviceProperties": [], "traceEvents": ["#)?;
    for index in 1..=launch_count {
        let (ts, variant) = (2_204_338_000_000 + 20 * index, index % KERNEL_NAME_COUNT);
        let thread = format!(r#""pid": 70, "tid": 71, "ts": {ts}"#);
        for (name, duration) in [("aten::linear", 9), ("aten::addmm", 7)] {
            writeln!(
                file,
                r#"{{"ph": "X", "cat": "cpu_op", "name": "{name}", {thread}.125, "dur": {duration}.728, "args": {{"External id": {index}, "Input type": ["float", "float"], "Input Strides": [[512, 1], [1, 512]], "Input Dims": [[64, 512], [512, 512]], "Ev Idx": {index}}}}},"#
            )?;
        }
        writeln!(
            file,
            r#"{{"ph": "X", "cat": "cuda_runtime", "name": "hipLaunchKernel", {thread}.5, "dur": 4.291, "args": {{"External id": {index}, "cid": 107, "correlation": {index}}}}},
{{"ph": "s", "id": {index}, {thread}.5, "cat": "ac2g", "name": "ac2g"}},
{{"ph": "X", "cat": "kernel", "name": "{KERNEL_NAME}({variant})", "pid": 2, "tid": 0, "ts": {ts}.9, "dur": 13.086, "args": {{"External id": {index}, "device": 2, "stream": 0, "correlation": {index}, "grid": [141, 1, 1], "block": [512, 1, 1]}}}},
{{"ph": "f", "id": {index}, "pid": 2, "tid": 0, "ts": {ts}.9, "cat": "ac2g", "name": "ac2g", "bp": "e"}},"#
        )?;
    }
    write!(file, r#"{{"ph": "i", "name": "Record Window End"}}]}}"#)?;
    file.flush()
}

fn write_rocprofv3_json(sandbox: &Sandbox, path: &str, launch_count: u64) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(sandbox.path(path))?);
    let symbols = (0..KERNEL_NAME_COUNT).map(
        |id| serde_json::json!({"kernel_id": id, "kernel_name": format!("{KERNEL_NAME}({id})")}),
    );
    write!(
        file,
        r#"{{"rocprofiler-sdk-tool":[{{"agents":[{{"id":{{"handle":1}}}}],"strings":{{"buffer_records":[{{"kind":"NONE","operations":[]}}]}},"kernel_symbols":{},"buffer_records":{{"kernel_dispatch":["#,
        serde_json::Value::from_iter(symbols)
    )?;
    for index in 1..=launch_count {
        let (start, kernel_id) = (20_000 * index, index % KERNEL_NAME_COUNT);
        let (end, separator) = (start + 13_086, if index < launch_count { "," } else { "]}}]}" });
        write!(
            file,
            r#"{{"size":184,"kind":11,"operation":2,"thread_id":71,"correlation_id":{{"internal":{index},"external":0}},"start_timestamp":{start},"end_timestamp":{end},"dispatch_info":{{"size":72,"agent_id":{{"handle":1}},"queue_id":{{"handle":1}},"kernel_id":{kernel_id},"dispatch_id":{index},"workgroup_size":{{"x":512,"y":1,"z":1}},"grid_size":{{"x":512,"y":1,"z":1}}}}}}{separator}"#
        )?;
    }
    file.flush()
}

/// Each launch has a call, a kernel and a counter.
fn write_rocpd(sandbox: &Sandbox, path: &str, launch_count: u64) -> io::Result<()> {
    let sql = format!(
        "BEGIN; {ROCPD_SCHEMA}
        CREATE TEMP TABLE launches AS WITH RECURSIVE numbers(n) AS
            (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {launch_count}) SELECT n FROM numbers;
        INSERT INTO rocpd_info_agent$ VALUES (1, 'GPU', 1, 'gfx942', '', '');
        INSERT INTO rocpd_info_pmc$ VALUES (1, 'SQ_WAVES');
        INSERT INTO rocpd_string$ VALUES (1, 'HIP_RUNTIME_API'), (2, 'hipLaunchKernel');
        INSERT INTO rocpd_info_kernel_symbol$ SELECT n - 1, '{KERNEL_NAME}(' || n || ')', '', 8, 0, 16
            FROM launches LIMIT {KERNEL_NAME_COUNT};
        INSERT INTO rocpd_event$ SELECT n, 1, n, '' FROM launches;
        INSERT INTO rocpd_region$ SELECT n, 1, 20000 * n, 20000 * n + 4291, 2, n FROM launches;
        INSERT INTO rocpd_pmc_event$ SELECT n, n, 1, 8 FROM launches;
        INSERT INTO rocpd_kernel_dispatch$ SELECT n, 1, 1, n % {KERNEL_NAME_COUNT}, n, 1, 20000 * n + 900,
            20000 * n + 13986, n, 0, 0, 512, 1, 1, 512, 1, 1 FROM launches;
        COMMIT;"
    );
    let script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
    sandbox
        .command("python3")
        .args(["-c", script, path, &sql.replace('$', "_a")])
        .run_within(600)
        .success();
    Ok(())
}

fn write_kernel_csv(sandbox: &Sandbox, path: &str, launch_count: u64) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(sandbox.path(path))?);
    writeln!(
        file,
        "Kind,Agent_Id,Dispatch_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp"
    )?;
    for index in 1..=launch_count {
        let (start, variant) = (20_000 * index, index % KERNEL_NAME_COUNT);
        writeln!(
            file,
            r#"KERNEL_DISPATCH,Agent 2,{index},"{KERNEL_NAME}({variant})",{index},{start},{}"#,
            start + 13_086
        )?;
    }
    file.flush()
}

/// Returns the user and system time of the children that this process has waited for.
fn read_children_cpu_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
        / TICKS_PER_SECOND
}

fn measure_cpu_seconds(command: &mut Command) -> f64 {
    let before = read_children_cpu_seconds();
    command.run_within(600).success();
    read_children_cpu_seconds() - before
}

/// `--peer` names the Python to compare with.
fn create_json_load(bench: &Bench, path: &str) -> Command {
    // `_exit` leaves out the time to free the document.
    let script = "import json, os, sys; document = json.load(open(sys.argv[1])); os._exit(0)";
    let mut command = bench.sandbox.command(bench.peer.clone().unwrap_or("python3".into()));
    command.args(["-c", script, path]);
    command
}

pub fn run(bench: &Bench) {
    let sandbox = &bench.sandbox;
    let formats: [(&str, &str, u64, WriteInput); 4] = [
        ("PyTorch", "trace.json", 162_000, write_pytorch_trace),
        ("rocprofv3's JSON", "results.json", 1_000_000, write_rocprofv3_json),
        ("rocpd", "results.db", 1_000_000, write_rocpd),
        ("CSV", "kernel_trace.csv", 1_000_000, write_kernel_csv),
    ];
    for (title, path, max_launch_count, write_input) in formats {
        if !bench.begin(title) {
            continue;
        }
        for launch_count in [max_launch_count / 10, max_launch_count] {
            write_input(sandbox, path, launch_count).unwrap();
            let create_report = || sandbox.prof(&["report", "--top", "1", path]);
            let is_peer = if title == "PyTorch" { &[false, true][..] } else { &[false] };
            let seconds = interleave(bench.rounds, is_peer, |&is_peer| {
                measure_cpu_seconds(&mut if is_peer {
                    create_json_load(bench, path)
                } else {
                    create_report()
                })
            });
            let (peak_mib, _) = peak_memory(&mut create_report(), |_| ());
            let megabytes = sandbox.path(path).metadata().unwrap().len() / 1_000_000;
            let median = Spread::of(seconds[0].clone());
            print!(
                "  {launch_count:>7} launches, {megabytes:>3} MB: peak {peak_mib:>3.0} MiB, CPU s {median:.2}"
            );
            if let Some(peer_seconds) = seconds.get(1) {
                let ratio =
                    Spread::of(seconds[0].iter().zip(peer_seconds).map(|(own, peer)| own / peer));
                print!(" of json.load's {ratio:.2}");
            }
            println!();
            fs::remove_file(sandbox.path(path)).unwrap();
        }
    }
}
