use prof_answerkit::workloads::{PATTERNS, cl_advice};
use prof_testkit::opencl::Pocl;

use super::*;

const ROUNDS: u64 = 400;

/// The same mistakes as `cl_advice.c`, with exact times.
fn play(script: &mut Script, pattern: &str, is_repaired: bool) {
    for round in 0..ROUNDS {
        match (pattern, is_repaired) {
            ("host-bound", _) => {
                script.kernel("step", 0, 1_000_000);
                if !is_repaired {
                    script.wait();
                }
                script.host(900_000);
            }
            ("launch-bound", false) => (0..100).for_each(|_| script.kernel("step", 0, 1000)),
            ("launch-bound", true) => script.kernel("step", 0, 100_000),
            ("needless-sync", _) => {
                (0..20).for_each(|_| {
                    script.kernel("step", 0, 25_000);
                    if !is_repaired {
                        script.wait();
                    }
                });
            }
            ("small-copies", _) => {
                let (pieces, bytes) = if is_repaired { (1, 64 << 10) } else { (64, 1 << 10) };
                (0..pieces).for_each(|_| script.copy("host-to-device", bytes, 0, 8000));
                script.kernel("step", 0, 200_000);
            }
            ("serial-copies", _) => {
                script.copy("host-to-device", 1 << 24, usize::from(is_repaired), 900_000);
                script.kernel("step", 0, 1_000_000);
                script.wait();
            }
            (in_loop, _) => {
                if round == 0 || !is_repaired {
                    script
                        .pause(if in_loop == "build-in-loop" { "build" } else { "alloc" }, 500_000);
                }
                script.kernel("step", 0, 1_000_000);
                script.wait();
            }
        }
    }
    script.wait();
}

fn active_ns(report: &Value) -> u64 {
    ["busy_ns", "idle_ns"].map(|part| report["devices"][0][part].as_u64().unwrap()).iter().sum()
}

#[test]
fn each_rule_finds_its_mistake_and_knows_what_the_repair_saves() {
    for pattern in PATTERNS {
        let [slow, repaired] = [false, true]
            .map(|is_repaired| sandbox_with(|it| play(it, pattern, is_repaired)).report());
        assert_eq!(each(&slow["advice"], "id"), [pattern]);
        assert_eq!(each(&repaired["advice"], "id").len(), 0, "{pattern}: {}", repaired["advice"]);
        let saved = (active_ns(&slow) - active_ns(&repaired)) as f64;
        let promised = slow["advice"][0]["saving_ns"].as_f64().unwrap();
        assert!((promised / saved - 1.0).abs() < 0.15, "{pattern}: {promised} for {saved}");
    }
}

/// Whether a rule fires depends on measured times, which the scripted tests fix. This checks what
/// the rules count in a real runtime's capture.
#[test]
fn real_workloads_record_roles_and_fields_that_rules_count() {
    let sandbox = sandbox();
    for (pattern, field, value, extra_count) in [
        ("needless-sync", "role", "sync", 4000),
        ("small-copies", "direction", "host-to-device", 4095),
        ("allocation-in-loop", "role", "alloc", 29),
        ("build-in-loop", "role", "build", 7),
    ] {
        let [slow, repaired] = ["slow", "repaired"].map(|variant| {
            let mut run = sandbox.profile(&["-q"], cl_advice());
            Pocl::System.select(&mut run).args([pattern, variant]).run().success();
            sandbox.events().iter().filter(|event| event[field] == value).count()
        });
        assert_eq!(slow - repaired, extra_count, "{pattern}");
    }
}

#[test]
fn advice_is_withheld_for_unfinished_work() {
    let sandbox = sandbox_with(|script| {
        script.endless_kernel("stuck", 1);
        play(script, "host-bound", false);
    });
    let report = sandbox.report();
    assert_eq!(report["withheld"]["advice"], "some device work did not finish");
    assert_eq!(report["devices"][0]["withheld"], "some of its work has not finished");
}

#[test]
fn advice_is_ranked_by_its_saving() {
    let sandbox = sandbox_with(|script| {
        play(script, "allocation-in-loop", false);
        (0..2).for_each(|_| play(script, "build-in-loop", false));
    });
    assert_eq!(each(&sandbox.report()["advice"], "id"), ["build-in-loop", "allocation-in-loop"]);
}

#[test]
fn what_only_resembles_a_mistake_gets_no_advice() {
    let set_up_of_different_kernels = |script: &mut Script| {
        for kernel in 0..50 {
            script.pause("build", 5_000_000);
            script.pause("alloc", 5_000_000);
            script.kernel(&format!("kernel_{kernel}"), 0, 1_000_000);
            script.wait();
        }
    };
    let work_before_and_after = |script: &mut Script| {
        script.host(900_000_000);
        script.kernel("only", 0, 50_000_000);
        script.wait();
        script.host(900_000_000);
    };
    let gaps_that_another_queue_fills = |script: &mut Script| {
        script.kernel("long", 1, 200_000_000);
        play(script, "launch-bound", false);
    };
    let idleness_that_may_be_lost_work = |script: &mut Script| {
        play(script, "host-bound", false);
        script.lose("no room", 1);
    };
    let scripts: [fn(&mut Script); 4] = [
        set_up_of_different_kernels,
        work_before_and_after,
        gaps_that_another_queue_fills,
        idleness_that_may_be_lost_work,
    ];
    for (index, script) in scripts.into_iter().enumerate() {
        assert_eq!(sandbox_with(script).report()["advice"], Value::Array(Vec::new()), "{index}");
    }
    let sandbox = sandbox_with(|script| play(script, "host-bound", false));
    let windowed =
        |run: &mut prof_capture::RunInfo| run.settings = serde_json::json!({"partial": true});
    prof_answerkit::scripted_as(&sandbox.path("window.prof"), windowed, |it| {
        play(it, "host-bound", false)
    });
    assert_eq!(each(&report(&sandbox, &["window.prof"])["advice"], "id").len(), 0);
    assert_eq!(each(&report(&sandbox, &["--name", "step", CAPTURE])["advice"], "id").len(), 0);
}
