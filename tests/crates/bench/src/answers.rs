//! Reports and exports beside DuckDB, the page beside Perfetto's engine, and whether advice and
//! diffs hold on real runs.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Instant;

use prof_answerkit::readers::{browser, duckdb, perfetto};
use prof_answerkit::workloads::{PATTERNS, cl_advice, cl_steady, cl_steady_mpi, mpirun};
use prof_answerkit::{Count, Script, scripted};
use prof_testkit::opencl::{Pocl, workload};
use prof_testkit::{Run, Sandbox, built_once, repository};
use serde_json::Value;

use crate::Bench;
use crate::measure::{Spread, interleave, peak_memory, timed};

const CAPTURE: &str = Sandbox::CAPTURE;
const FORMATS: [&str; 6] = ["jsonl", "csv", "chrome", "perfetto", "parquet", "html"];

/// The report's main table.
const STATISTICS: &str = "SELECT kind, backend, name, count(*), sum(ns), avg(ns), \
    quantile_disc(ns, [0.5, 0.99]), sum(ns) / greatest(sum(sum(ns)) OVER (PARTITION BY kind), 1) \
    FROM (SELECT *, end_ns - start_ns AS ns FROM 'events.parquet') GROUP BY kind, backend, name";
/// With these it has the same statistics, but for memory over time and the evidence for advice.
const BUSY_TIME: &str = "SELECT device, sum(greatest(end_ns - greatest(start_ns, coalesce(reached, 0)), 0)) \
    FROM (SELECT *, max(end_ns) OVER (PARTITION BY device ORDER BY start_ns ROWS BETWEEN UNBOUNDED \
    PRECEDING AND 1 PRECEDING) AS reached FROM 'events.parquet' WHERE device NOT NULL) GROUP BY device";
const BANDWIDTH: &str = "SELECT direction, floor(log2(bytes + 1) / 4), count(*), sum(bytes), \
    sum(end_ns - start_ns) FROM 'events.parquet' WHERE kind = 'copy' GROUP BY ALL";
const TO_CSV: &str = "COPY (FROM 'events.parquet') TO 'out/events.csv'";

#[derive(Clone, Copy)]
enum Reader {
    Duckdb(&'static str, &'static [&'static str]),
    Report,
    Export(&'static str),
}

fn export(sandbox: &Sandbox, format: &str, output: &str) -> Command {
    sandbox.prof(&["export", "--force", "--format", format, "-o", output, CAPTURE])
}

impl Reader {
    fn command(self, sandbox: &Sandbox) -> Command {
        match self {
            Self::Export(format) => export(sandbox, format, "out/events"),
            _ => sandbox.prof(&["report", CAPTURE]),
        }
    }

    /// DuckDB's time is that of its query alone; `prof`'s is that of the whole process.
    fn milliseconds(self, sandbox: &Sandbox) -> f64 {
        empty_the_outputs(sandbox);
        match self {
            Self::Duckdb(_, statements) => duckdb(sandbox, statements).ms,
            _ => timed(&mut self.command(sandbox)).0.as_secs_f64() * 1e3,
        }
    }
}

fn empty_the_outputs(sandbox: &Sandbox) {
    let _ = fs::remove_dir_all(sandbox.path("out"));
    fs::create_dir(sandbox.path("out")).unwrap();
}

/// The first reader is the baseline.
fn beside_duckdb(bench: &Bench, readers: &[Reader]) {
    let sandbox = &bench.sandbox;
    let times = interleave(bench.rounds, readers, |reader| reader.milliseconds(sandbox));
    for (reader, own) in readers.iter().zip(&times) {
        let label = match reader {
            Reader::Duckdb(label, _) => label,
            Reader::Report => "report",
            Reader::Export(format) => format,
        };
        print!("  {label:<24} ms {:.0}", Spread::of(own.clone()));
        if !matches!(reader, Reader::Duckdb(..)) {
            empty_the_outputs(sandbox);
            let ratio = Spread::of(own.iter().zip(&times[0]).map(|(own, peer)| own / peer));
            let (mib, _) = peak_memory(&mut reader.command(sandbox), |_| ());
            let files = sandbox.path("out").read_dir().unwrap().flatten();
            let bytes: u64 = files.map(|file| file.metadata().unwrap().len()).sum();
            print!(" of DuckDB's {ratio:.2} peak {mib:.0} MiB, output {} MB", bytes / 1_000_000);
        }
        println!();
    }
}

fn page(bench: &Bench) {
    let sandbox = &bench.sandbox;
    export(sandbox, "html", "page.html").run().success();
    export(sandbox, "perfetto", "events.pftrace").run().success();
    let mut frames = Vec::new();
    let times = interleave(bench.rounds, &[true, false], |&is_page| {
        if !is_page {
            return perfetto(sandbox, "events.pftrace", &[]).ms;
        }
        let seen = browser(sandbox, "frames", "page.html");
        frames.extend(seen["frames"].as_array().unwrap().iter().filter_map(Value::as_f64));
        seen["openedMs"].as_f64().unwrap()
    });
    println!("  the page, to its first frame  ms {:.0}", Spread::of(times[0].clone()));
    println!("  Perfetto's engine, loading    ms {:.0}", Spread::of(times[1].clone()));
    frames.sort_by(f64::total_cmp);
    let [median, slow] = [50, 95].map(|percent| frames[frames.len() * percent / 100]);
    println!("  between frames while panning and zooming: median {median:.1} ms, p95 {slow:.1} ms");
}

fn speed(bench: &Bench, input: &str, has_page: bool, make: impl Fn(&Sandbox)) {
    let mut is_made = false;
    let mut begin = |measure: &str| {
        let is_wanted = bench.begin(&format!("{measure}, {input}"));
        if is_wanted && !std::mem::replace(&mut is_made, true) {
            make(&bench.sandbox);
            export(&bench.sandbox, "parquet", "events.parquet").run().success();
        }
        is_wanted
    };
    if begin("Report") {
        let all = Reader::Duckdb("DuckDB", &[STATISTICS, BUSY_TIME, BANDWIDTH]);
        let main = Reader::Duckdb("DuckDB, main table only", &[STATISTICS]);
        beside_duckdb(bench, &[all, main, Reader::Report]);
    }
    if begin("Exports") {
        beside_duckdb(
            bench,
            &[&[Reader::Duckdb("DuckDB", &[TO_CSV])], &FORMATS.map(Reader::Export)[..]].concat(),
        );
    }
    if has_page && begin("Page") {
        page(bench);
    }
}

/// One run of each command. `make` gives the path to read, and the outputs are thrown away.
fn scale(bench: &Bench, input: &str, make: impl FnOnce(&Sandbox) -> &'static str) {
    if !bench.begin(&format!("Scale, {input}")) {
        return;
    }
    let (sandbox, path) = (&bench.sandbox, make(&bench.sandbox));
    empty_the_outputs(sandbox);
    for name in ["", "_kernel_trace.csv", "_opencl_api_trace.csv", "_counter_collection.csv"] {
        symlink("/dev/null", sandbox.path(format!("out/events{name}"))).unwrap();
    }
    let exports = FORMATS.map(|format| (format, vec!["export", "-f", format, "-o", "out/events"]));
    let reports =
        [("report", vec!["report", "--top", "1"]), ("diff", vec!["diff", "--top", "1", path])];
    for (label, arguments) in reports.into_iter().chain(exports) {
        let start = Instant::now();
        let (mib, _) = peak_memory(sandbox.prof(&arguments).arg(path), |_| ());
        println!("  {label:<9} {:>6.2} s, peak {mib:.0} MiB", start.elapsed().as_secs_f64());
    }
}

fn scales(bench: &Bench) {
    let script = |sandbox: &Sandbox, play: fn(&mut Script)| {
        scripted(&sandbox.path(CAPTURE), play);
        CAPTURE
    };
    scale(bench, "small: 1,000 events", |sandbox| script(sandbox, |script| script.train(1000)));
    scale(bench, "odd: 200,000 different names", |sandbox| {
        script(sandbox, |script| {
            for step in 0..200_000 {
                let range = script.begin_range(&format!("step {step}"));
                script.kernel("step", 0, 1000);
                script.wait();
                script.end_range(range);
            }
        })
    });
    scale(bench, "odd: 300,000 kernels with 10 counters", |sandbox| {
        script(sandbox, |script| {
            let names =
                Vec::from_iter((0..5).map(|at| [format!("Count{at}"), format!("Ratio{at}")]));
            for _ in 0..300_000 {
                let values =
                    || [Count::Number(fastrand::u64(..1 << 24)), Count::Real(fastrand::f64())];
                let counters =
                    names.iter().flat_map(|both| both.iter().map(|it| &**it).zip(values()));
                script.measured_kernel("counted", &Vec::from_iter(counters));
                script.wait();
            }
        })
    });
    scale(bench, "odd: 1 million rows of CSV", |sandbox| {
        script(sandbox, |script| script.train(1_000_000));
        export(sandbox, "csv", "csv/").run().success();
        "csv"
    });
    scale(bench, "large: 100 million calls on 64 threads", |sandbox| {
        let mut storm = sandbox.profile(&["-q"], workload("cl_api_storm"));
        Pocl::System.select(storm.args(["1562500", "64"])).run_within(900).success();
        CAPTURE
    });
}

/// The milliseconds of a workload's own loop.
fn loop_ms(command: &mut Command) -> f64 {
    let report = Pocl::System.select(command).run().success().json();
    report["loop_ns"].as_f64().unwrap() / 1e6
}

fn twins(bench: &Bench) {
    let sandbox = &bench.sandbox;
    for pattern in PATTERNS.into_iter().chain(["slow-rank"]) {
        let capture = format!("{pattern}.prof");
        let runs = interleave(bench.rounds, &["slow", "repaired"], |&variant| {
            let mut run = sandbox.prof(&["run", "-q", "--force", "-o", &capture, "--"]);
            if pattern == "slow-rank" {
                let prof = std::mem::replace(&mut run, mpirun(sandbox, 2));
                run.arg(prof.get_program()).args(prof.get_args()).arg(cl_steady_mpi());
                run.arg(if variant == "slow" { "170" } else { "100" });
            } else {
                run.arg(cl_advice()).args([pattern, variant]);
            }
            let ms = loop_ms(&mut run);
            let report = sandbox.prof(&["report", "--json", &capture]).run().success().json();
            (ms, report["advice"].as_array().unwrap().iter().any(|advice| advice["id"] == pattern))
        });
        print!("  {pattern:<19}");
        for (variant, runs) in ["slow", "repaired"].into_iter().zip(runs) {
            let advised = runs.iter().filter(|run| run.1).count();
            print!(
                " {variant}: advised {advised:>2}, ms {:.1}",
                Spread::of(runs.iter().map(|run| run.0))
            );
        }
        println!();
    }
}

fn diffs(bench: &Bench) {
    const PAIRS: usize = 20;
    let (sandbox, mut alarms, mut caught) = (&bench.sandbox, Vec::new(), 0);
    let is_beyond_noise = |row: &&Value| row["verdict"] != "same" && row["verdict"] != "uncertain";
    let changed = |after| {
        let diff = sandbox.prof(&["diff", "--json", "a.prof", after]).run().success().json();
        Vec::from_iter(diff["rows"].as_array().unwrap().iter().filter(is_beyond_noise).cloned())
    };
    for _ in 0..PAIRS {
        for (capture, percent) in [("b.prof", "100"), ("a.prof", "100"), ("slow.prof", "110")] {
            loop_ms(
                sandbox
                    .prof(&["run", "-q", "--force", "-o", capture, "--"])
                    .arg(cl_steady())
                    .arg(percent),
            );
        }
        alarms.extend(changed("b.prof").into_iter().next());
        let is_it = |row: &Value| row["name"] == "slow_bump" && row["verdict"] == "slower";
        caught += usize::from(changed("slow.prof").iter().any(is_it));
    }
    println!("  of {PAIRS} diffs of identical runs, {} raised an alarm", alarms.len());
    alarms.iter().for_each(|row| println!("    {row}"));
    println!("  of {PAIRS} diffs with a kernel 10% slower, {caught} caught it");
}

pub fn run(bench: &Bench) {
    speed(bench, "1 million events of a PoCL launch storm", true, |sandbox| {
        loop_ms(sandbox.profile(&["-q"], workload("cl_launch_storm")).arg("500000"));
    });
    for (input, events) in
        [("1 million scripted events", 1_000_000), ("20 million scripted events", 20_000_000)]
    {
        speed(bench, input, events == 1_000_000, |sandbox| {
            let sources =
                ["tests/crates/answerkit/src/script.rs", "core/spool/src/events/encode.rs"];
            let sources = sources.map(|source| repository().join(source));
            let make = |path: &std::path::Path| scripted(path, |script| script.train(events));
            fs::copy(built_once(&format!("{events}.prof"), &sources, make), sandbox.path(CAPTURE))
                .unwrap();
        });
    }
    scales(bench);
    if bench.begin("Advice: each mistake and its repaired twin, on PoCL") {
        twins(bench);
    }
    if bench.begin("Diffs of real runs on PoCL") {
        diffs(bench);
    }
}
