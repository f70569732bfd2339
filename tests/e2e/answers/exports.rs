use prof_answerkit::Count;
use prof_answerkit::readers::{duckdb, perfetto};
use prof_testkit::opencl::{Pocl, workload};
use serde_json::json;

use super::*;

const PROBLEMS: &str = "SELECT name, value FROM stats WHERE value > 0 AND severity != 'info'";
const SLICE_TOTALS: &str =
    "SELECT category, name, count(*), sum(dur) FROM slice GROUP BY 1, 2 ORDER BY 1, 2";
/// In Perfetto's format, the arrow of a call that launches several things leads through them all.
const ARROWS: &str = "SELECT count(*) FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in \
                      WHERE a.category IN ('call', 'kernel', 'copy', 'command') AND b.category IN ('kernel', 'copy', 'command')";

/// Rows of kind, name, count and total.
fn totals(report: &Value) -> Vec<Value> {
    let tables = ["calls", "kernels", "copies", "commands", "ranges", "others"];
    let rows = tables.iter().flat_map(|table| report[table].as_array().unwrap());
    let mut rows =
        Vec::from_iter(rows.map(|it| json!([it["kind"], it["name"], it["count"], it["total_ns"]])));
    rows.sort_by_key(|row| [0, 1].map(|column| row[column].as_str().unwrap().to_owned()));
    rows
}

fn export_all(sandbox: &Sandbox, capture: &str) {
    let files = [
        ("jsonl", "e.jsonl"),
        ("parquet", "e.parquet"),
        ("perfetto", "e.pftrace"),
        ("chrome", "e.json"),
        ("csv", "e"),
    ];
    files.iter().for_each(|(format, file)| export(sandbox, format, file, capture));
}

/// Every format, read by someone else's program, must add up to the report.
pub fn assert_all_agree(sandbox: &Sandbox, capture: &str) {
    export_all(sandbox, capture);
    let report = report(sandbox, &[capture]);
    let expected = totals(&report);
    let sum = |rows: &[&Value], column: usize| {
        rows.iter().map(|row| row[column].as_u64().unwrap()).sum::<u64>()
    };
    let of_kinds = |kinds: &[&str]| {
        let rows =
            Vec::from_iter(expected.iter().filter(|row| kinds.iter().any(|kind| row[0] == *kind)));
        json!([[sum(&rows, 2), sum(&rows, 3)]])
    };

    let by_name = |file| {
        format!(
            "SELECT kind, name, count(*), sum(end_ns - start_ns) FROM '{file}' GROUP BY ALL ORDER BY ALL"
        )
    };
    let columns = "kind, backend, name, pid, tid, start_ns, end_ns, correlation, status, device, queue, bytes, direction";
    let has_queue_times =
        std::fs::read_to_string(sandbox.path("e.jsonl")).unwrap().contains("queued_ns");
    let columns =
        format!("{columns}{}", if has_queue_times { ", queued_ns, submitted_ns" } else { "" });
    let differences = format!(
        "SELECT count(*) FROM (SELECT {columns}, grid_x FROM 'e.parquet' EXCEPT ALL \
         SELECT {columns}, grid[1] FROM read_json('e.jsonl', sample_size = -1))"
    );
    let busy = "SELECT sum(greatest(end_ns - greatest(start_ns, coalesce(reached, 0)), 0)) FROM (\
        SELECT *, max(end_ns) OVER (PARTITION BY rank, device ORDER BY start_ns, end_ns \
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached FROM 'e.parquet' WHERE device NOT NULL)";
    let trace = |file| {
        format!("SELECT count(*), sum(End_Timestamp - Start_Timestamp) FROM 'e_{file}_trace.csv'")
    };
    let stats = |file| format!("SELECT sum(Calls), sum(TotalDurationNs) FROM 'e_{file}_stats.csv'");
    let queries = [
        by_name("e.jsonl"),
        by_name("e.parquet"),
        differences,
        busy.into(),
        trace("kernel"),
        stats("kernel"),
        trace("memory_copy"),
        stats("memory_copy"),
        trace("*_api"),
        stats("*_api"),
    ];
    let found = duckdb(sandbox, &queries.each_ref().map(String::as_str)).results;
    let busy_ns: u64 = each(&report["devices"], "busy_ns").iter().filter_map(Value::as_u64).sum();
    assert_eq!(found[..4], [json!(expected), json!(expected), json!([[0]]), json!([[busy_ns]])]);
    for (pair, kinds) in
        found[4..].chunks(2).zip([&["kernel"][..], &["copy"], &["call", "range", "mark"]])
    {
        assert_eq!(pair, [of_kinds(kinds), of_kinds(kinds)], "{kinds:?}");
    }

    let launches = json!([[of_kinds(&["kernel", "copy", "command"])[0][0]]]);
    for trace in ["e.pftrace", "e.json"] {
        let found = perfetto(sandbox, trace, &[PROBLEMS, SLICE_TOTALS, ARROWS]).results;
        assert_eq!((&found[0], &found[2]), (&json!([]), &launches), "{trace}");
        assert_eq!(found[1], json!(expected), "{trace}");
    }
}

#[test]
fn totals_agree_on_a_real_program_with_two_queues() {
    let sandbox = sandbox();
    Pocl::System.select(&mut sandbox.profile(&[], workload("cl_pipeline"))).run().success();
    assert_all_agree(&sandbox, CAPTURE);
}

#[test]
fn totals_agree_over_several_row_groups_and_overlapping_ranges() {
    let sandbox = sandbox_with(|script| {
        let first = script.begin_range("first");
        script.host(500);
        let second = script.begin_range("second");
        script.end_range(first);
        script.train(140_000);
        script.end_range(second);
    });
    assert_all_agree(&sandbox, CAPTURE);

    let quantiles = "SELECT name, quantile_disc(end_ns - start_ns, [0.5, 0.99]) FROM 'e.parquet' WHERE kind = 'call' GROUP BY name";
    let calls = &sandbox.report()["calls"];
    for exact in duckdb(&sandbox, &[quantiles]).results[0].as_array().unwrap() {
        let row = row(calls, exact[0].as_str().unwrap());
        for (index, figure) in ["median_ns", "p99_ns"].into_iter().enumerate() {
            let ratio = row[figure].as_f64().unwrap() / exact[1][index].as_f64().unwrap();
            assert!((ratio - 1.0).abs() <= 0.004, "{figure} of {row} against {exact}");
        }
    }
}

#[test]
fn unfinished_work_is_in_the_timelines_and_says_so() {
    let sandbox = sandbox_with(|script| {
        script.kernel("fine", 0, 1000);
        (0..100).for_each(|_| script.endless_kernel("stuck", 0));
        script.begin_range("never ended");
        script.host(10);
        script.endless_call("wait");
    });
    let unfinished = "SELECT name, count(*), max(dur) > 0 FROM slice WHERE 'unfinished' IN \
        (extract_arg(arg_set_id, 'debug.state'), extract_arg(arg_set_id, 'args.state')) GROUP BY 1 ORDER BY 1";
    let expected = json!([["never ended", 1, 1], ["stuck", 100, 0], ["wait", 1, 1]]);
    for (format, file) in [("perfetto", "e.pftrace"), ("chrome", "e.json")] {
        export(&sandbox, format, file, CAPTURE);
        assert_eq!(
            perfetto(&sandbox, file, &[PROBLEMS, unfinished]).results,
            [json!([]), expected.clone()]
        );
    }
    let csv = ["export", "--format", "csv", "-o", "e", CAPTURE];
    sandbox.prof(&csv).run().success().stderr_has("102 events have no times");
}

#[test]
fn awkward_names_come_back_whole_and_are_no_formulas() {
    let sandbox = sandbox_with(awkward);
    export_all(&sandbox, CAPTURE);
    let expected = json!(AWKWARD_NAMES.map(|name| [name]));
    let kernels =
        |file| format!("SELECT name FROM '{file}' WHERE kind = 'kernel' ORDER BY start_ns");
    let cells = "SELECT Kernel_Name FROM read_csv('e_kernel_trace.csv', quote = '\"') ORDER BY Start_Timestamp";
    let found = duckdb(&sandbox, &[&kernels("e.jsonl"), &kernels("e.parquet"), cells]).results;
    assert_eq!(found[..2], [expected.clone(), expected.clone()]);
    assert_eq!(found[2][0][0], r#"say "hi", twice\r\nand again"#);
    assert_eq!((&found[2][3][0], &found[2][5]), (&json!("'=1+1"), &expected[5]));
    let kernels = "SELECT name FROM slice WHERE category = 'kernel' ORDER BY ts";
    assert_eq!(perfetto(&sandbox, "e.pftrace", &[kernels]).results[0], expected);
    // In JSON, Perfetto leaves `\u` escapes as they are.
    assert_eq!(perfetto(&sandbox, "e.json", &[kernels]).results[0][1], expected[1]);
    let chrome: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("e.json")).unwrap()).unwrap();
    assert!(
        AWKWARD_NAMES
            .iter()
            .all(|&name| each(&chrome["traceEvents"], "name").contains(&name.into()))
    );
}

#[test]
fn csv_has_the_files_and_columns_of_rocprofv3() {
    let sandbox = sandbox_with(|script| {
        script.kernel("add", 0, 1000);
        script.copy("device-to-host", 64, 0, 1000);
    });
    export(&sandbox, "csv", "out/", CAPTURE);
    let lines = |name: &str| {
        let text =
            std::fs::read_to_string(sandbox.path(format!("out/capture_{name}.csv"))).unwrap();
        Vec::from_iter(text.lines().map(String::from))
    };
    let kernels = lines("kernel_trace");
    assert!(
        kernels[0]
            .starts_with(r#""Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id","#)
    );
    assert!(kernels[1].starts_with(r#""KERNEL_DISPATCH","Agent 1",1,1,4242,1,"#), "{kernels:?}");
    assert!(kernels[1].ends_with(",0,0,0,0,0,64,1,1,4096,2,1"), "{kernels:?}");
    let copy = r#""MEMORY_COPY","MEMORY_COPY_DEVICE_TO_HOST",1,"Agent 1","Agent 0","#;
    assert!(lines("memory_copy_trace")[1].starts_with(copy));
    assert_eq!(lines("kernel_stats")[1], r#""add",1,1000,1000.000000,100.00,1000,1000,0.000000"#);
    assert_eq!(lines("agent_info")[1], r#"1,1,"Imagined GPU","Imagined GPU""#);
}

#[test]
fn each_launch_keeps_its_own_counters() {
    let padding = Vec::from_iter((2..256).map(|index| format!("Other{index}")));
    let sandbox = sandbox_with(|script| {
        for (waves, busy) in [(7, 12.5), (8, f64::NAN), (7, 0.1)] {
            let others = padding.iter().map(|name| (&**name, Count::Number(u64::MAX >> 1)));
            let ours = [("Waves", Count::Number(waves)), ("Busy", Count::Real(busy))];
            script.measured_kernel("add", &Vec::from_iter(others.chain(ours)));
        }
    });
    export_all(&sandbox, CAPTURE);
    let query = |columns, file| {
        format!("SELECT {columns} FROM {file} WHERE kind = 'kernel' ORDER BY start_ns")
    };
    let value = |name| format!("any_value(Counter_Value) FILTER (Counter_Name = '{name}')");
    let queries = [
        query(
            "(counters->>'Waves')::INT, (counters->>'Busy')::DOUBLE",
            "read_json('e.jsonl', columns = {kind: 'TEXT', start_ns: 'BIGINT', counters: 'JSON'})",
        ),
        query("Waves, Busy", "'e.parquet'"),
        query("counters['Waves']::INT, counters['Busy']", "'e.parquet'"),
        format!(
            "SELECT {}::INT, {} FROM 'e_counter_collection.csv' GROUP BY Dispatch_Id \
             ORDER BY Dispatch_Id",
            value("Waves"),
            value("Busy")
        ),
    ];
    let mut found = duckdb(&sandbox, &queries.each_ref().map(String::as_str)).results;
    for (trace, prefix) in [("e.pftrace", "debug"), ("e.json", "args")] {
        let [waves, busy] =
            ["Waves", "Busy"].map(|name| format!("extract_arg(arg_set_id, '{prefix}.{name}')"));
        let query = format!("SELECT {waves}, {busy} FROM slice WHERE name = 'add' ORDER BY ts");
        found.extend(perfetto(&sandbox, trace, &[&query]).results);
    }
    assert_eq!(found, vec![json!([[7, 12.5], [8, null], [7, 0.1]]); 6]);
}
