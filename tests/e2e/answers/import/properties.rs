//! Seeded property tests of all the readers.

use std::collections::BTreeMap;

use prof_analyze::Report;
use prof_answerkit::{answer_everything, shakes};

use super::*;

const RANGE_NAMES: [&str; 4] = ["epoch", "layer", "block", "operator"];

/// A range, or a call and its kernel.
struct Span {
    name: &'static str,
    tid: u64,
    correlation: u64,
    times: (u64, u64),
    kernel_times: Option<(u64, u64)>,
}

struct RandomRun {
    random: fastrand::Rng,
    spans: Vec<Span>,
    now_ns: u64,
    /// By the name of a range.
    device_ns: BTreeMap<String, u64>,
}

impl RandomRun {
    /// Returns the device time of the spans that it added.
    fn add_spans(&mut self, tid: u64, depth: usize) -> u64 {
        let mut total_ns = 0;
        for _ in 0..self.random.usize(1..4) {
            let (index, start_ns) = (self.spans.len(), self.now_ns + self.random.u64(..2));
            let correlation = index as u64 + 1;
            self.spans.push(Span {
                name: "hipLaunchKernel",
                tid,
                correlation,
                times: (0, 0),
                kernel_times: None,
            });
            self.now_ns = start_ns;
            if depth < RANGE_NAMES.len() && self.random.u8(..3) > 0 {
                let device_ns = self.add_spans(tid, depth + 1);
                *self.device_ns.entry(RANGE_NAMES[depth].into()).or_default() += device_ns;
                self.spans[index].name = RANGE_NAMES[depth];
                total_ns += device_ns;
            } else {
                let (kernel_ns, duration_ns) =
                    (start_ns + self.random.u64(..500), self.random.u64(1..99));
                self.spans[index].kernel_times = Some((kernel_ns, kernel_ns + duration_ns));
                self.now_ns += 1;
                total_ns += duration_ns;
            }
            self.now_ns += self.random.u64(..3);
            self.spans[index].times = (start_ns, self.now_ns);
        }
        total_ns
    }
}

fn write_pytorch_trace(sandbox: &Sandbox, spans: &[Span]) -> &'static str {
    let mut events = Vec::new();
    for &Span { name, tid, correlation, times, kernel_times } in spans {
        let mut add_event = |category, (start_ns, end_ns): (u64, u64)| {
            let [start, duration] = [start_ns, end_ns - start_ns].map(|ns| ns as f64 / 1e3);
            events.push(json!({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": tid,
                "ts": start, "dur": duration, "args": {"correlation": correlation}}));
        };
        kernel_times.inspect(|&times| add_event("kernel", times));
        add_event(if kernel_times.is_some() { "cuda_runtime" } else { "cpu_op" }, times);
    }
    sandbox.write("trace.json", json!({"traceEvents": events}).to_string());
    "trace.json"
}

fn write_csv_files(sandbox: &Sandbox, spans: &[Span], has_calls: bool) -> &'static str {
    let times = "Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n";
    let (mut regions, mut kernels) =
        (format!("Domain,Function,{times}"), format!("Agent_Id,Kernel_Name,{times}"));
    for &Span { name, tid, mut correlation, times: (start, end), kernel_times } in spans {
        let domain =
            if kernel_times.is_some() { "HIP_RUNTIME_API" } else { "MARKER_CORE_RANGE_API" };
        if has_calls || kernel_times.is_none() {
            regions += &format!("{domain},{name},{tid},{correlation},{start},{end}\n");
        } else {
            // rocprofv3 then gives the kernel the id of the innermost range.
            let is_open = |it: &&Span| {
                it.kernel_times.is_none()
                    && it.tid == tid
                    && (it.times.0..it.times.1).contains(&start)
            };
            correlation =
                spans.iter().filter(is_open).map(|it| it.correlation).max().unwrap_or(correlation);
        }
        if let Some((start, end)) = kernel_times {
            kernels += &format!("1,k,{tid},{correlation},{start},{end}\n");
        }
    }
    sandbox.write("out/a_regions_trace.csv", regions);
    sandbox.write("out/a_kernel_trace.csv", kernels);
    "out"
}

fn import_report(sandbox: &Sandbox, path: &str) -> anyhow::Result<Report> {
    let runs = prof_import::find(&[sandbox.path(path)])?;
    let captures = runs.iter().map(|run| run.open(&Default::default(), &Default::default()));
    Ok(answer_everything(captures.collect::<Result<_, _>>()?))
}

#[test]
fn any_nesting_in_any_order_gives_each_range_its_device_time() {
    let sandbox = sandbox();
    for seed in 0..shakes(10) {
        let random = fastrand::Rng::with_seed(seed);
        let mut run =
            RandomRun { random, spans: Vec::new(), now_ns: 0, device_ns: BTreeMap::new() };
        let mut expected_ns = 0;
        for tid in 1..=3 {
            run.now_ns = 1000;
            expected_ns += run.add_spans(tid, 0);
        }
        run.random.shuffle(&mut run.spans);
        let writers: [fn(&Sandbox, &[Span]) -> &'static str; 3] = [
            write_pytorch_trace,
            |sandbox, spans| write_csv_files(sandbox, spans, true),
            |sandbox, spans| write_csv_files(sandbox, spans, false),
        ];
        for (index, write_files) in writers.iter().enumerate() {
            let report = import_report(&sandbox, write_files(&sandbox, &run.spans)).unwrap();
            let found = report.ranges.iter().map(|row| (row.name.clone(), row.device_ns.unwrap()));
            assert_eq!(BTreeMap::from_iter(found), run.device_ns, "seed {seed}, writer {index}");
            assert_eq!(report.kernels[0].total_ns, expected_ns, "seed {seed}, writer {index}");
        }
    }
}

/// Replaces some numbers of `text` with extreme values, or with other syntax.
fn mutate_numbers(text: &str, random: &mut fastrand::Rng) -> String {
    const VALUES: [&str; 12] = [
        "",
        "0",
        "1",
        "18446744073709551615",
        "18446744073709551",
        "9223372036854775808",
        "4294967295",
        "1e308",
        "-1",
        "null",
        "\"",
        ",",
    ];
    let numbers = Vec::from_iter(
        regex_lite::Regex::new("[0-9.]+").unwrap().find_iter(text).map(|it| it.range()),
    );
    let mut chosen = Vec::from_iter((0..random.usize(1..4)).map(|_| random.usize(..numbers.len())));
    chosen.sort_unstable();
    chosen.dedup();
    let mut text = text.to_owned();
    for index in chosen.into_iter().rev() {
        text.replace_range(numbers[index].clone(), random.choice(VALUES).unwrap());
    }
    text
}

/// A capture that `prof` wrote from an import is damaged only if the input was truncated.
#[track_caller]
fn assert_read_or_rejected(sandbox: &Sandbox, path: &str, round: impl std::fmt::Display) -> bool {
    let Ok(report) = import_report(sandbox, path) else { return false };
    let is_truncated = report.notes.iter().any(|note| note.text.contains("is truncated"));
    assert_eq!(report.damaged, is_truncated, "{path}, round {round}");
    assert!(report.unfinished.is_empty(), "{path}, round {round}");
    true
}

#[test]
fn any_edit_of_a_text_file_is_read_or_rejected() {
    let (sandbox, mut random) = (csv::create_rocprofv3_sandbox(), fastrand::Rng::with_seed(6));
    let results = rocprofv3_json::format_results();
    let mut read_count = 0;
    for round in 0..shakes(25) {
        let (name, table) = random.choice(csv::RUN_FILES).unwrap();
        let table_path = format!("out/node/70_{name}.csv");
        for (file, text, path) in [
            (&*table_path, table, "out"),
            ("results.json", &*results, "results.json"),
            ("trace.json", pytorch::TRACE, "trace.json"),
        ] {
            sandbox.write(file, mutate_numbers(text, &mut random));
            read_count += usize::from(assert_read_or_rejected(&sandbox, path, round));
            sandbox.write(file, text);
        }
    }
    assert!(read_count > 10, "only {read_count} mutated files were read");
}

#[test]
fn any_edit_of_a_database_is_read_or_rejected() {
    let (sandbox, mut random) = (sandbox(), fastrand::Rng::with_seed(7));
    write_database(&sandbox, "run.db", "a", rocpd::ROWS);
    let original = std::fs::read(sandbox.path("run.db")).unwrap();
    let used_indices = Vec::from_iter((0..original.len()).filter(|&index| original[index] != 0));
    let mut read_count = 0;
    for round in 0..shakes(40) {
        let mut bytes = original.clone();
        bytes[*random.choice(&used_indices).unwrap()] = random.u8(..);
        sandbox.write("run.db", bytes);
        read_count += usize::from(assert_read_or_rejected(&sandbox, "run.db", round));
    }
    assert!(read_count > 3, "only {read_count} mutated databases were read");
}
