//! Counters in reports and diffs, from scripted captures whose every value is known.

use prof_abi::{CounterPlan, Formula, Pass, Reading, Selection};
use prof_answerkit::{Count, scripted_as};
use serde_json::json;

use super::*;

/// Names in capitals are raw counters that nobody asked for.
fn pass(readings: &[(&str, &str)], selection: Selection) -> Pass {
    let reading = |&(name, unit): &(&str, &str)| Reading {
        name: name.into(),
        unit: unit.into(),
        is_asked_for: name != name.to_uppercase(),
        formula: Formula::Number(0.0),
    };
    Pass { events: Vec::new(), readings: readings.iter().map(reading).collect(), selection }
}

fn counted(
    sandbox: &Sandbox,
    name: &str,
    target: &str,
    passes: &[Pass],
    play: impl Fn(&mut Script),
) {
    let plan = CounterPlan { targets: [(target.into(), passes.into())].into(), only_pass: None };
    let describe = |run: &mut prof_capture::RunInfo| run.settings = json!({"counter_plan": plan});
    scripted_as(&sandbox.path(name), describe, |script| {
        script.name_device(&format!("AMD Instinct ({target})"));
        play(script);
    });
}

fn remark<'a>(report: &'a Value, id: &str) -> Option<&'a Value> {
    report["counter_remarks"].as_array().unwrap().iter().find(|remark| remark["id"] == id)
}

#[test]
fn rotated_passes_are_averaged_and_a_kernel_that_missed_one_is_named() {
    let sandbox = sandbox();
    let only = |kernel: &str| Selection { kernel: Some(kernel.into()), ..Selection::default() };
    let passes = [
        pass(
            &[("SQ_WAVES", "waves"), ("FetchSize", "KiB"), ("L2CacheHit", "%")],
            Selection::default(),
        ),
        pass(
            &[("WriteSize", "KiB")],
            Selection { except_kernel: Some("spared".into()), ..only("") },
        ),
        pass(&[("SALUBusy", "%")], only("absent")),
        pass(&[("VALUBusy", "%")], Selection { launches: vec![50..60, 70..80], ..only("") }),
    ];
    counted(&sandbox, CAPTURE, "gfx90a", &passes, |script| {
        let first = |script: &mut Script, name, fetched, hits| {
            let counters = [
                ("SQ_WAVES", Count::Number(64)),
                ("FetchSize", Count::Real(fetched)),
                ("L2CacheHit", Count::Real(hits)),
            ];
            script.measured_kernel(name, &counters);
        };
        first(script, "often", 1.0, 50.0);
        script.measured_kernel("often", &[("WriteSize", Count::Real(3.0))]);
        first(script, "often", 3.0, f64::NAN);
        first(script, "once", 1.0, 10.0);
        first(script, "spared", 1.0, 10.0);
        script.kernel("uncounted", 0, 1000);
    });

    let report = sandbox.report();
    let often = row(&report["kernels"], "often");
    assert_eq!(
        each(&often["counters"], "name"),
        ["FetchSize", "L2CacheHit", "WriteSize", "SQ_WAVES"]
    );
    assert_eq!(each(&often["counters"], "mean"), [2.0, 50.0, 3.0, 64.0]);
    assert_eq!(each(&often["counters"], "dispatches"), [2, 1, 1, 2]);
    assert_eq!(each(&often["counters"], "unit"), ["KiB", "%", "KiB", "waves"]);
    // Each kernel takes a microsecond.
    assert_eq!((&often["counted"], &often["bytes_per_second"]), (&json!(3), &json!(5.0 * 1024e6)));
    assert_eq!(row(&report["kernels"], "once")["missing_counters"], json!(["WriteSize"]));
    assert_eq!(row(&report["kernels"], "spared")["missing_counters"], json!([]));
    assert_eq!(row(&report["kernels"], "uncounted")["counters"], Value::Null);
    assert_eq!(remark(&report, "too-few-launches").unwrap()["names"], json!(["once"]));
    assert_eq!((&report["serialised"], remark(&report, "all-zero")), (&json!(5), None));

    let text = prof(&sandbox, &["report", CAPTURE]);
    let section = text.split("Counters, ").nth(1).unwrap().split("\nMean time").next().unwrap();
    insta::assert_snapshot!(section, @r"
    for one dispatch
    Each mean is over the dispatches that have the counter, all counting alike.
    The counted dispatches (5) were serialised, so they overlap nothing and the run is slower than without counters.
    once ran too few times to get every pass. `prof run --replay` runs the program once for each pass.

    often: 3 of 3 counted, memory at 5.12 GB/s
    Mean  Least  Most   Unit  Over  Counter
       2      1     3    KiB     2  FetchSize
      50     50    50      %     1  L2CacheHit
       3      3     3    KiB     1  WriteSize
      64     64    64  waves     2  SQ_WAVES

    once: 1 of 1 counted
    Mean  Least  Most   Unit  Over  Counter
       1      1     1    KiB     1  FetchSize
      10     10    10      %     1  L2CacheHit
      64     64    64  waves     1  SQ_WAVES
    Not counted: WriteSize

    spared: 1 of 1 counted
    Mean  Least  Most   Unit  Over  Counter
       1      1     1    KiB     1  FetchSize
      10     10    10      %     1  L2CacheHit
      64     64    64  waves     1  SQ_WAVES
    ");
    let tables = &visit(&sandbox, CAPTURE, "read")["tables"];
    assert_eq!(tables["Counters"].as_array().unwrap().len(), 4 + 4 + 3);
}

#[test]
fn a_metric_that_fits_no_pass_is_the_sum_of_its_parts() {
    let sandbox = sandbox();
    let parts = [("ReadBandwidth", 3e9), ("WriteBandwidth", 1e9)];
    let passes = parts.map(|(name, _)| pass(&[(name, "B/s")], Selection::default()));
    counted(&sandbox, CAPTURE, "gfx942", &passes, |script| {
        parts
            .iter()
            .for_each(|&(name, rate)| script.measured_kernel("k", &[(name, Count::Real(rate))]));
    });
    let kernel = &sandbox.report()["kernels"][0];
    assert_eq!(row(&kernel["counters"], "Bandwidth")["mean"], 4e9);
    assert_eq!(kernel["bytes_per_second"], 4e9);
}

#[test]
fn counters_that_are_always_zero_get_their_likely_cause() {
    let sandbox = sandbox();
    let passes = [pass(&[("Wavefronts", "waves"), ("LDSBankConflict", "%")], Selection::default())];
    for (target, waves, names, cause) in [
        ("gfx1100", 0.0, json!(["LDSBankConflict", "Wavefronts"]), "power level"),
        ("gfx90a", 0.0, json!(["LDSBankConflict", "Wavefronts"]), "did not count"),
        ("gfx90a", 4.0, json!(["LDSBankConflict"]), "do no such work"),
    ] {
        counted(&sandbox, CAPTURE, target, &passes, |script| {
            script.measured_kernel(
                "k",
                &[("Wavefronts", Count::Real(waves)), ("LDSBankConflict", Count::Real(0.0))],
            );
        });
        assert_eq!(remark(&sandbox.report(), "all-zero").unwrap()["names"], names);
        assert!(prof(&sandbox, &["report", CAPTURE]).contains(cause), "{target}: {cause}");
    }
}

#[test]
fn pipeline_statistics_are_reported_and_serialise_nothing() {
    let counters = [("CsInvocations", Count::Number(640)), ("GsInvocations", Count::Number(0))];
    let report = sandbox_with(|script| script.measured_kernel("shader", &counters)).report();
    assert_eq!(each(&report["kernels"][0]["counters"], "mean"), [640.0, 0.0]);
    assert_eq!((&report["serialised"], &report["counter_remarks"]), (&json!(0), &json!([])));
}

#[test]
fn a_diff_shows_the_metrics_that_changed_beyond_their_scatter() {
    let sandbox = sandbox();
    let passes =
        [pass(&[("L2CacheHit", "%"), ("Noisy|<b>", "%"), ("Steady", "%")], Selection::default())];
    for (name, hits, noisy, steady) in [("a.prof", 80.0, 50.0, 10.0), ("b.prof", 40.0, 55.0, 10.1)]
    {
        counted(&sandbox, name, "gfx90a", &passes, |script| {
            for swing in [-30.0, 30.0, -30.0, 30.0] {
                let values =
                    [("L2CacheHit", hits), ("Noisy|<b>", noisy + swing), ("Steady", steady)];
                script.measured_kernel(
                    "gemm",
                    &values.map(|(name, value)| (name, Count::Real(value))),
                );
            }
        });
    }
    let diff = sandbox.prof(&["diff", "--json", "a.prof", "b.prof"]).run().success().json();
    assert_eq!(each(&row(&diff["rows"], "gemm")["metrics"], "is_changed"), [true, false, false]);
    let text = prof(&sandbox, &["diff", "a.prof", "b.prof"]);
    assert!(
        text.contains("-50.0%      80     40     %  L2CacheHit  gemm\n")
            && !text.contains("Steady"),
        "{text}"
    );
    let markdown = prof(&sandbox, &["diff", "--markdown", "a.prof", "b.prof"]);
    assert!(markdown.contains("| -50.0% | 80 | 40 | % | L2CacheHit | ` gemm ` |"), "{markdown}");
}

/// The names of the counters of `kernel` that have a value.
fn list_shown_counters<'a>(report: &'a Value, kernel: &str) -> Vec<&'a str> {
    let counters = row(&report["kernels"], kernel)["counters"].as_array().unwrap();
    let shown = counters.iter().filter(|counter| counter["mean"].is_number());
    shown.map(|counter| counter["name"].as_str().unwrap()).collect()
}

#[test]
fn counters_that_may_have_overflowed_are_withheld() {
    let sandbox = sandbox();
    let header = "Index,KernelName,gpu-id,queue-id,pid,tid,SQ_WAVES,SQ_WAVE_CYCLES,SQ_INSTS_VALU,\
                  DispatchNs,BeginNs,EndNs,CompleteNs\n";
    let dispatches = [("short", 19), ("mixed", 1), ("mixed", 20), ("long", 400)];
    let rows = (1u64..).zip(dispatches).map(|(index, (kernel, milliseconds))| {
        let start = index * 1_000_000_000;
        let end = start + milliseconds * 1_000_000;
        format!("{index},{kernel},0,0,1,1,64,6400,640,{start},{start},{end},{end}\n")
    });
    sandbox.write("results.csv", header.to_owned() + &rows.collect::<String>());
    let report_as = |target| {
        sandbox.prof(&["report", "--json", "--arch", target, "results.csv"]).run().success().json()
    };

    let all =
        ["SQ_INSTS_VALU", "SQ_WAVES", "SQ_WAVE_CYCLES", "VALUInsts", "WaveDuration", "Wavefronts"];
    for target in ["gfx1100", "gfx1201"] {
        let report = report_as(target);
        assert_eq!(list_shown_counters(&report, "short"), all);
        let without_cycles = ["SQ_INSTS_VALU", "SQ_WAVES", "VALUInsts", "Wavefronts"];
        assert_eq!(list_shown_counters(&report, "mixed"), without_cycles);
        assert_eq!(list_shown_counters(&report, "long"), ["SQ_WAVES", "Wavefronts"]);
        assert_eq!(remark(&report, "overflow").unwrap()["names"], json!(["long", "mixed"]));
    }
    let report = report_as("gfx90a");
    assert_eq!(
        (list_shown_counters(&report, "long"), remark(&report, "overflow")),
        (all.into(), None)
    );
}

#[test]
fn metrics_of_zero_wave_cycles_are_withheld() {
    let sandbox = sandbox();
    let passes =
        [pass(&[("OccupancyPercent", "%"), ("SQ_WAVE_CYCLES", "cycles")], Selection::default())];
    counted(&sandbox, CAPTURE, "gfx1200", &passes, |script| {
        for (kernel, percent, cycles) in [("broken", 0.0, 0), ("working", 50.0, 900)] {
            let counters = [
                ("OccupancyPercent", Count::Real(percent)),
                ("SQ_WAVE_CYCLES", Count::Number(cycles)),
            ];
            script.measured_kernel(kernel, &counters);
        }
    });
    let report = sandbox.report();
    assert_eq!(list_shown_counters(&report, "broken"), ["SQ_WAVE_CYCLES"]);
    assert_eq!(list_shown_counters(&report, "working"), ["OccupancyPercent", "SQ_WAVE_CYCLES"]);
    assert_eq!(remark(&report, "zero-wave-cycles").unwrap()["names"], json!(["broken"]));
}

#[test]
fn counters_with_a_known_erratum_are_remarked_on() {
    let sandbox = sandbox();
    let names = ["FetchSize", "WaveDepWait", "VALUInsts"];
    let passes = [pass(&names.map(|name| (name, "")), Selection::default())];
    for (target, partial_l2, unconfirmed) in [
        ("gfx1151", Some(json!(["FetchSize"])), Some(json!(["WaveDepWait"]))),
        ("gfx1150", None, Some(json!(["WaveDepWait"]))),
        ("gfx1100", None, None),
    ] {
        counted(&sandbox, CAPTURE, target, &passes, |script| {
            script.measured_kernel("k", &names.map(|name| (name, Count::Real(5.0))));
        });
        let report = sandbox.report();
        let get_names = |id| remark(&report, id).map(|remark| remark["names"].clone());
        assert_eq!(get_names("partial-l2"), partial_l2, "{target}");
        assert_eq!(get_names("unconfirmed-events"), unconfirmed, "{target}");
    }
}
