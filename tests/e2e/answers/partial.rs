//! Figures of captures that are sampled, filtered, windowed or incomplete.

use prof_answerkit::readers::{duckdb, perfetto};
use prof_answerkit::sampler::Sampler;
use prof_answerkit::scripted_as;
use prof_testkit::opencl::Pocl;
use serde_json::json;

use super::*;

const SAMPLE_PERIOD: u32 = 16;

fn sandbox_with_settings(settings: Value, play: impl Fn(&mut Script)) -> Sandbox {
    let sandbox = sandbox();
    scripted_as(&sandbox.path(CAPTURE), |run| run.settings = settings, play);
    sandbox
}

/// Steps of kernels with several shapes, noisy and drifting times, and slow first launches. A third
/// of the seeds use two queues.
fn play_random_steps(script: &mut Script, seed: u64, sampler: Option<&Sampler>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (step_count, queue_count) =
        (random.u64(6..120), if seed.is_multiple_of(3) { 2 } else { 1 });
    let make_launch = |index: u64| {
        let (mean_ns, repeats) = (5000u64 << random.u32(..9), 1 << random.u32(..5));
        (index % 3, 64 * (index + 1), random.usize(..queue_count), mean_ns, repeats)
    };
    let launches = Vec::from_iter((0..6).map(make_launch));
    let (noise, drift, host_ns) = (random.f64() * 0.6, random.f64() * 0.3, random.u64(..3_000_000));
    for step in 0..step_count {
        for &(kernel, grid, queue, mean_ns, repeats) in &launches {
            let range = script.begin_range(if grid <= 192 { "forward" } else { "backward" });
            for repeat in 0..repeats {
                let warm_up = if step + repeat == 0 { 20.0 } else { 1.0 };
                let jitter = 1.0 - noise * (1.0 - random.f64()).ln();
                let factor = warm_up * jitter * (1.0 + drift * step as f64 / step_count as f64);
                let is_timed = sampler.is_none_or(|it| it.sample_launch(kernel as u32, &[grid]));
                let ns = (mean_ns as f64 * factor) as u64;
                script.launch_with_grid(&format!("kernel_{kernel}"), grid, queue, ns, is_timed);
            }
            script.end_range(range);
        }
        script.copy("device-to-host", 4096, 2, 20_000);
        script.wait();
        script.host(host_ns);
    }
}

#[test]
fn sampled_figures_are_within_their_stated_error_of_full_run() {
    const SEED_COUNT: u64 = 60;
    let (mut misses, mut relative_busy_errors) = (Vec::new(), Vec::new());
    for seed in 0..SEED_COUNT {
        let full = sandbox_with(|script| play_random_steps(script, seed, None)).report();
        let play_sampled =
            |it: &mut Script| play_random_steps(it, seed, Some(&Sampler::new(SAMPLE_PERIOD)));
        let sampled =
            sandbox_with_settings(json!({"sample": SAMPLE_PERIOD}), play_sampled).report();
        assert_eq!(sampled["devices"][0]["is_estimate"], true, "seed {seed}");
        let get_figures = |report: &Value| {
            let (device, kernel) = (&report["devices"][0], row(&report["kernels"], "kernel_0"));
            [
                (device, "busy_ns", "busy_error_ns"),
                (device, "idle_ns", "idle_error_ns"),
                (kernel, "total_ns", "error_ns"),
                (kernel, "share", "share_error"),
                (row(&report["ranges"], "forward"), "device_ns", "device_error_ns"),
            ]
            .map(|(it, key, error)| {
                (key, it[key].as_f64().unwrap(), it[error].as_f64().unwrap_or(0.0))
            })
        };
        let estimates = get_figures(&sampled);
        for ((key, estimate, error), (_, expected, _)) in
            estimates.into_iter().zip(get_figures(&full))
        {
            if (estimate - expected).abs() > error {
                misses.push(format!("seed {seed}: {key} is {expected}, not {estimate} ± {error}"));
            }
        }
        relative_busy_errors.push(estimates[0].2 / estimates[0].1);
    }
    // 1% of the 300 intervals may miss.
    assert!(misses.len() <= 3 && !misses.iter().any(|it| it.contains("busy_ns")), "{misses:#?}");
    relative_busy_errors.sort_by(f64::total_cmp);
    assert!(relative_busy_errors[SEED_COUNT as usize / 2] < 0.25, "{relative_busy_errors:?}");
}

#[test]
fn slow_first_launch_counts_once() {
    let sandbox = sandbox_with_settings(json!({"sample": SAMPLE_PERIOD}), |script| {
        let sampler = Sampler::new(SAMPLE_PERIOD);
        for ns in [300_000_000].into_iter().chain([100_000; 320]) {
            script.launch_with_grid("spin", 1, 0, ns, sampler.sample_launch(1, &[]));
        }
        script.wait();
    });
    let report = sandbox.report();
    assert_eq!(report["kernels"][0]["total_ns"], 332_000_000);
    let text = prof(&sandbox, &["report", CAPTURE]);
    for expected in
        ["Filters: --sample 16", "was busy for ~332 ms ± ", "~332 ms ±1%", "Advice is withheld"]
    {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn shape_with_no_timed_launch_has_no_error_and_withholds_busy_time() {
    let sandbox = sandbox_with_settings(json!({"sample": SAMPLE_PERIOD}), |script| {
        (0..100).for_each(|index| script.launch_with_grid("matvec", 8, 0, 1000, index % 8 == 0));
        script.launch_with_grid("matvec", 8000, 0, 1_000_000, false);
    });
    let report = sandbox.report();
    let (kernel, device) = (&report["kernels"][0], &report["devices"][0]);
    assert_eq!(
        json!([kernel["is_estimate"], kernel["error_ns"], kernel["share"]]),
        json!([true, null, null])
    );
    assert_eq!(
        json!([device["busy_ns"], device["withheld"]]),
        json!([null, "some of its work has no times"])
    );
}

fn play_step_with_leak(script: &mut Script) {
    script.memory(1, Some(100));
    let range = script.begin_range("step");
    script.kernel("relu", 0, 1000);
    script.end_range(range);
    script.wait();
}

#[test]
fn figures_that_depend_on_missing_events_are_withheld_with_reason() {
    let (busy, share, range, leaks) =
        ("Busy and idle time are", "Shares are", "Device time is", "leaks are");
    for (settings, lost_count, expected, reason) in [
        (json!({}), 0, &[][..], ""),
        (json!({"kernel": "relu"}), 0, &[busy, share, range], "(--kernel relu)"),
        (
            json!({"dispatches": ["0:17", "30:"]}),
            0,
            &[busy, range, leaks],
            "(--dispatches 0:17 --dispatches 30:)",
        ),
        (json!({"ranges": ["step"]}), 0, &[busy, leaks], "(--range step)"),
        (json!({}), 2, &[busy, share, range, leaks], "the capture lost 2 events"),
    ] {
        let sandbox = sandbox_with_settings(settings, |script| {
            play_step_with_leak(script);
            (0..lost_count).for_each(|_| script.lose("unknown command", 1));
        });
        let (report, text) = (sandbox.report(), prof(&sandbox, &["report", CAPTURE]));
        for (subject, figure) in [
            (busy, &report["devices"][0]["busy_ns"]),
            (busy, &report["devices"][0]["idle_ns"]),
            (busy, &report["devices"][0]["busy_share"]),
            (share, &report["kernels"][0]["share"]),
            (range, &report["ranges"][0]["device_ns"]),
            (leaks, &report["memory"][0]["never_freed"]),
            (leaks, &report["memory"][0]["peak_bytes"]),
        ] {
            let lead = format!("{subject} withheld, because");
            let is_explained =
                text.lines().any(|line| line.contains(&lead) && line.contains(reason));
            assert_eq!(
                [figure.is_null(), is_explained],
                [expected.contains(&subject); 2],
                "{subject}\n{text}"
            );
        }
        assert_eq!(report["withheld"]["advice"].is_null(), expected.is_empty());
        assert_eq!(report["devices"][0]["timed_busy_ns"], 1000);
    }
}

#[test]
fn pause_withholds_busy_time_and_device_time_of_enclosing_range() {
    let sandbox = sandbox_with(|script| {
        let outer = script.begin_range("outer");
        for _ in 0..2 {
            play_step_with_leak(script);
            script.pause_recording();
        }
        script.end_range(outer);
    });
    let report = sandbox.report();
    assert_eq!(each(&report["ranges"], "device_ns"), [json!(null), json!(2000)]);
    let figures = [&report["filters"], &report["devices"][0]["busy_ns"]];
    assert_eq!(figures, [&json!(["pauses by the program"]), &json!(null)]);
}

#[test]
fn name_filter_changes_no_figure_of_rows_that_it_keeps() {
    let sandbox = sandbox_with(|script| script.train(2000));
    let (all, filtered) =
        (sandbox.report(), report(&sandbox, &["--name", "^step$|<16, ", CAPTURE]));
    assert_eq!([&filtered["devices"], &filtered["ranges"]], [&all["devices"], &all["ranges"]]);
    let kernels = filtered["kernels"].as_array().unwrap();
    assert_eq!(kernels.len(), 6);
    assert!(kernels.iter().all(|it| it == row(&all["kernels"], it["name"].as_str().unwrap())));
    assert_eq!([&filtered["calls"], &filtered["memory"]], [&json!([]); 2]);
}

#[test]
fn time_filter_clips_busy_time_and_invents_no_leak() {
    let sandbox = sandbox_with(|script| {
        script.memory(1, Some(1000));
        for (address, size) in [(2, 10), (3, 20), (4, 40)] {
            script.memory(address, Some(size));
            let range = script.begin_range("step");
            (0..2).for_each(|_| script.kernel("long", 0, 5_000_000));
            script.wait();
            script.end_range(range);
        }
        script.memory(3, None);
    });
    // The window has the end of the first step and the start of the second.
    let report = report(&sandbox, &["--from", "7ms", "--to", "12ms", CAPTURE]);
    let gap_ns = Script::WAKE_NS + 30 + Script::LAUNCH_NS;
    let device = &report["devices"][0];
    assert_eq!([&device["busy_ns"], &device["idle_ns"]], [5_000_000 - gap_ns, gap_ns]);
    assert_eq!(report["captures"][0]["host_only_ns"], 0);
    assert_eq!([&report["ranges"][0]["count"], &report["ranges"][0]["device_ns"]], [1, 10_000_000]);
    let figures = ["allocations", "peak_bytes", "never_freed"].map(|key| &report["memory"][0][key]);
    assert_eq!(figures, [1, 1030, 0]);
}

#[test]
fn every_output_names_its_filters() {
    const EXPECTED: &str = "--kernel relu --name relu|step";
    let sandbox = sandbox_with_settings(json!({"kernel": "relu"}), play_step_with_leak);
    let run_filtered = |arguments: &[&str]| {
        prof(&sandbox, &[arguments, &["--name", "relu|step", CAPTURE]].concat())
    };
    assert!(run_filtered(&["report"]).contains(&format!("Filters: {EXPECTED}")));
    let report: Value = run_filtered(&["report", "--json"]).parse().unwrap();
    assert_eq!(report["filters"], json!(["--kernel relu", "--name relu|step"]));
    for (format, file) in [
        ("jsonl", "e.jsonl"),
        ("parquet", "e.parquet"),
        ("csv", "e"),
        ("pal-csv", "pal.csv"),
        ("perfetto", "e.pftrace"),
        ("chrome", "e.json"),
        ("html", "page.html"),
    ] {
        run_filtered(&["export", "--format", format, "-o", file]);
    }
    let files = ["e.jsonl", "e.parquet", "e_kernel_trace.csv", "e_kernel_stats.csv", "pal.csv"];
    let queries = files.map(|file| format!("SELECT DISTINCT ltrim(filters, '''') FROM '{file}'"));
    let found = duckdb(&sandbox, &queries.each_ref().map(String::as_str)).results;
    assert_eq!(found, vec![json!([[EXPECTED]]); files.len()]);
    let labels =
        "SELECT extract_arg(arg_set_id, 'chrome.process_label[0]') FROM process WHERE pid > 0";
    assert_eq!(perfetto(&sandbox, "e.pftrace", &[labels]).results[0], json!([[EXPECTED]]));
    let chrome: Value = std::fs::read_to_string(sandbox.path("e.json")).unwrap().parse().unwrap();
    assert_eq!(chrome["metadata"]["filters"], EXPECTED);
    let page = prof_answerkit::readers::browser(&sandbox, "read", "page.html");
    assert_eq!(
        [&page["errors"], &page["remarks"]],
        [&json!([]), &json!(format!("Filters: {EXPECTED}"))]
    );
    assert!(
        page["overview"].as_str().unwrap().contains("withheld, because only some kernels"),
        "{page}"
    );
}

#[test]
fn real_runs_store_settings_that_report_names_as_filters() {
    let sandbox = sandbox();
    let flags = ["--dispatches", "2:30", "--duration", "1h", "--kernel", "scale", "--sample", "4"];
    let mut run = sandbox.profile(&flags, prof_answerkit::workloads::cl_steady());
    let run = Pocl::System.select(&mut run).args(["1", "20"]).run().success();
    run.stderr_has(&format!("Filters: {}", flags.join(" ")))
        .stderr_has("Busy and idle time are withheld");
}
