//! How events are grouped into rows: launch shapes, folded labels and nested ranges.

use serde_json::json;

use super::*;

fn play_range(script: &mut Script, label: &str, play_inside: impl FnOnce(&mut Script)) {
    let range = script.begin_range(label);
    play_inside(script);
    script.end_range(range);
}

fn list_range_names(play: impl Fn(&mut Script)) -> Vec<Value> {
    let mut names = each(&sandbox_with(play).report()["ranges"], "name");
    names.sort_by_key(Value::to_string);
    names
}

#[test]
fn kernel_is_split_only_where_shapes_differ_in_time() {
    let sandbox = sandbox_with(|script| {
        for token in 0..6 {
            (0..28).for_each(|_| script.launch_with_grid("matvec", 576, 0, 10_000, true));
            script.launch_with_grid("matvec", 49_152, 0, 700_000, true);
            script.launch_with_grid("add", 64, 0, if token == 0 { 15_000 } else { 9000 }, true);
            script.launch_with_grid("add", 128, 0, 10_000, true);
        }
    });
    let report = sandbox.report();
    let shapes = &row(&report["kernels"], "matvec")["shapes"];
    assert_eq!(each(shapes, "grid"), [json!([49_152, 2]), json!([576, 2])]);
    assert_eq!(
        [each(shapes, "count"), each(shapes, "total_ns")],
        [[6, 168], [4_200_000, 1_680_000]]
    );
    assert_eq!(shapes[0]["share"], 0.7);
    assert_eq!(row(&report["kernels"], "add")["shapes"], Value::Null);
    let text = prof(&sandbox, &["report", CAPTURE]);
    assert!(
        text.contains("4.20 ms  70.0%      6   700 µs  grid 49152x2, workgroup 64  matvec"),
        "{text}"
    );
}

#[test]
fn counter_in_label_becomes_field() {
    let sandbox = sandbox_with(|script| {
        for step in 15..19 {
            play_range(script, &format!("step {step}"), |script| {
                script.kernel("add", 0, 1000);
                play_range(script, &format!("aten::add, seq = 4, op_id = {}", step * 2), |_| ());
            });
        }
    });
    let ranges = &sandbox.report()["ranges"];
    assert_eq!(
        [each(ranges, "name"), each(ranges, "count")],
        [[json!("step"), json!("aten::add")], [json!(4), json!(4)]]
    );
    assert_eq!(ranges[0]["device_ns"], 4000);
    export(&sandbox, "parquet", "e.parquet", CAPTURE);
    let query = "SELECT name, number, seq, op_id, range, range_number FROM 'e.parquet' \
                 WHERE number = 17 OR op_id = 34 OR range_number = 17 ORDER BY name";
    assert_eq!(
        prof_answerkit::readers::duckdb(&sandbox, &[query]).results[0],
        json!([
            ["add", null, null, null, "step", 17],
            ["aten::add", null, 4, 34, null, null],
            ["step", 17, null, null, null, null]
        ])
    );
}

#[test]
fn numbers_that_are_no_counters_keep_their_rows() {
    let play_labels = |labels: &[&str], repeats: usize| {
        list_range_names(|it| {
            labels.repeat(repeats).iter().for_each(|label| play_range(it, label, |_| ()))
        })
    };
    for (labels, repeats) in [
        (&["layer 1", "layer 2", "layer 3"][..], 2),
        (&["conv1", "conv2", "conv3"], 1),
        (&["size 128", "size 256", "size 512"], 1),
        (&["phase 1", "phase 2"], 1),
    ] {
        assert_eq!(play_labels(labels, repeats), labels);
    }
    for step_count in [5, 300] {
        let names = list_range_names(|script| {
            for (step, layer) in (0..step_count * 3).map(|index| (index / 3, index % 3)) {
                play_range(script, &format!("layer {layer} of step {step}"), |_| ());
            }
        });
        assert_eq!(names, ["layer 0 of step", "layer 1 of step", "layer 2 of step"]);
    }
}

#[test]
fn report_of_many_numbered_labels_stays_small() {
    const LABEL_COUNT: u64 = 200_000;
    let sandbox = sandbox_with(|script| {
        for index in 0..LABEL_COUNT {
            play_range(script, &format!("aten::add, seq = 0, op_id = {index}"), |_| ());
        }
    });
    // A row for each label takes over 200 MiB.
    let mut limited = sandbox.command("sh");
    limited.args(["-c", "ulimit -d 65536 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_prof")]);
    let report = limited.args(["report", "--json", CAPTURE]).run().success().json();
    assert_eq!(each(&report["ranges"], "count"), [LABEL_COUNT]);
}

#[test]
fn nested_ranges_count_once() {
    let sandbox = sandbox_with(|script| {
        for _ in 0..3 {
            play_range(script, "step", |script| {
                play_range(script, "solve", |script| {
                    (0..2).for_each(|_| play_range(script, "solve", |script| script.host(175)));
                });
                script.host(580);
            });
        }
    });
    // The beginning and the end of a range each take 10 ns.
    let ranges = &sandbox.report()["ranges"];
    assert_eq!([each(ranges, "total_ns"), each(ranges, "count")], [[3000, 1200], [3, 9]]);
    assert_eq!(each(ranges, "share"), [1.0, 0.4]);
}
