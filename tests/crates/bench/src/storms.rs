//! Tables for workloads that time their own loop and print a line of JSON.

use std::process::Command;

use prof_testkit::Sandbox;
use serde_json::Value;

use crate::Bench;
use crate::measure::{Spread, interleave, peak_memory, spool_mib, timed};

fn number(report: &Value, field: &str) -> f64 {
    report[field].as_f64().unwrap_or_else(|| panic!("no {field} in {report}"))
}

fn column<const N: usize>(rounds: &[[f64; N]], at: usize) -> Vec<f64> {
    rounds.iter().map(|round| round[at]).collect()
}

/// Prints the workload's own loop and the whole process, in `unit`s of nanoseconds, beside the first variant's.
pub fn compare<V>(
    bench: &Bench,
    title: &str,
    variants: &[V],
    unit: f64,
    label: impl Fn(&V) -> String,
    command: impl Fn(&V) -> Command,
) {
    if !bench.begin(title) {
        return;
    }
    let mut device = None;
    let samples = interleave(bench.rounds, variants, |variant| {
        let (elapsed, output) = timed(&mut command(variant));
        let report: Value = serde_json::from_str(&output).unwrap();
        let first = device.get_or_insert(report["device"].clone());
        assert_eq!(*first, report["device"], "the variants use different devices");
        [number(&report, "loop_ns") / unit, elapsed.as_nanos() as f64 / unit]
    });
    let heads = ["loop", "loop, added", "loop, ratio", "whole, added", "whole, ratio"]
        .map(|head| format!("{head:28}"));
    println!("  {:38}{}", device.unwrap().as_str().unwrap(), heads.concat());
    for (variant, rounds) in variants.iter().zip(&samples) {
        let [in_loop, whole] = [0, 1].map(|at| {
            let (own, first) = (column(rounds, at), column(&samples[0], at));
            let ratio = Spread::of(own.iter().zip(&first).map(|(own, first)| own / first));
            format!("{:.2}{ratio:.3}", Spread::added(&own, &first))
        });
        println!("  {:38}{:.2}{in_loop}{whole}", label(variant), Spread::of(column(rounds, 0)));
    }
}

/// `command` takes whether to trace, and the count.
pub fn sizes(bench: &Bench, title: &str, count: u64, command: impl Fn(bool, u64) -> Command) {
    if !bench.begin(title) {
        return;
    }
    let heads = [
        "MiB added to the program",
        "MiB of prof",
        "MiB of spool",
        "MiB of capture",
        "bytes an event",
    ];
    println!("  {:12}{}", "count", heads.map(|head| format!("{head:28}")).concat());
    for count in [count, 10 * count] {
        let samples = interleave(bench.rounds.min(3), &[false, true], |&is_traced| {
            let mut spool = 0.0;
            let (own, output) = peak_memory(&mut command(is_traced, count), |pid| {
                spool = spool_mib(pid).unwrap_or(spool)
            });
            let program = number(&serde_json::from_str(&output).unwrap(), "peak_rss_kb") / 1024.0;
            let bytes = bench
                .sandbox
                .path(Sandbox::CAPTURE)
                .metadata()
                .map_or(0.0, |file| file.len() as f64);
            let events = if is_traced { number(&bench.sandbox.report(), "events") } else { 1.0 };
            [program, own, spool, bytes / f64::from(1 << 20), bytes / events]
        });
        let rest = [1, 2, 3, 4].map(|at| Spread::of(column(&samples[1], at)).to_string());
        println!(
            "  {count:<12}{}{}",
            Spread::added(&column(&samples[1], 0), &column(&samples[0], 0)),
            rest.concat()
        );
    }
}
