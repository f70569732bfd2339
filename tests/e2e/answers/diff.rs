use prof_testkit::opencl::workload;

use super::*;

type EventGenerator = fn(&mut Script);

/// Scatter of 4%, a slow stretch, stray stalls, and a run that is up to 1.5% off as a whole.
fn noisy_run(sandbox: &Sandbox, file: &str, seed: u64, slowdown: f64) {
    scripted(&sandbox.path(file), |script| {
        let mut random = fastrand::Rng::with_seed(seed);
        let (bias, stretch) = (0.985 + random.f64() * 0.03, random.u64(..200));
        for round in 0..200u64 {
            for kernel in 0..12u64 {
                let stall = if random.u8(..50) == 0 { 2.0 } else { 1.0 };
                let load = if round.abs_diff(stretch) < 10 { 1.3 } else { 1.0 };
                let factor = bias * stall * load * (0.98 + random.f64() * 0.04);
                let ns =
                    (100_000 + kernel * 20_000) as f64 * if kernel == 3 { slowdown } else { 1.0 };
                script.kernel(&format!("kernel_{kernel}"), 0, (ns * factor) as u64);
            }
            script.wait();
        }
    });
}

fn changed(sandbox: &Sandbox, before: &str, after: &str) -> Vec<String> {
    let diff = sandbox.prof(&["diff", "--json", before, after]).run().success().json();
    let rows = diff["rows"].as_array().unwrap().iter().filter(|row| row["verdict"] != "same");
    rows.map(|row| format!("{} {}", row["name"], row["verdict"]).replace('"', "")).collect()
}

#[test]
fn noise_raises_no_alarm_and_ten_percent_is_caught() {
    let sandbox = sandbox();
    let (mut alarms, mut caught_count) = (0, 0);
    for seed in 0..20 {
        noisy_run(&sandbox, "a.prof", seed * 3, 1.0);
        noisy_run(&sandbox, "b.prof", seed * 3 + 1, 1.0);
        noisy_run(&sandbox, "slow.prof", seed * 3 + 2, 1.1);
        alarms += usize::from(!changed(&sandbox, "a.prof", "b.prof").is_empty());
        caught_count +=
            usize::from(changed(&sandbox, "a.prof", "slow.prof") == ["kernel_3 slower"]);
    }
    assert!(alarms <= 1 && caught_count >= 19, "{alarms} alarms, {caught_count} caught");
    assert_eq!(changed(&sandbox, "slow.prof", "a.prof"), ["kernel_3 faster"]);

    let gate = |threshold, before, after| {
        sandbox.prof(&["diff", "--name", "_3", "--threshold", threshold, before, after]).run()
    };
    gate("5%", "a.prof", "slow.prof").status(1).stdout_has("slower").stderr_has("kernel_3");
    gate("20", "a.prof", "slow.prof").success();
    gate("0", "slow.prof", "a.prof").success();
    gate("lots", "a.prof", "b.prof").status(2);
}

#[test]
fn more_launches_a_slower_tail_and_a_renamed_kernel_fail_the_gate() {
    let sandbox = sandbox();
    let run = |file, name: &str, launches: u64, tail_ns: u64| {
        scripted(&sandbox.path(file), |script| {
            for launch in 0..launches {
                script.kernel(name, 0, if launch % 10 == 0 { tail_ns } else { 100_000 });
            }
        });
    };
    run("base.prof", "step", 400, 2_000_000);
    run("more.prof", "step", 480, 2_000_000);
    run("tail.prof", "step", 400, 3_000_000);
    run("renamed.prof", "step_v2", 400, 3_000_000);
    for after in ["more.prof", "tail.prof", "renamed.prof"] {
        sandbox.prof(&["diff", "--threshold", "10", "base.prof", after]).run().status(1);
    }
    assert_eq!(changed(&sandbox, "base.prof", "renamed.prof"), ["step_v2 new", "step gone"]);
}

#[test]
fn captures_with_nothing_in_common_get_a_plain_message() {
    let sandbox = sandbox_with(|script| script.call("one", 100));
    scripted(&sandbox.path("other.prof"), |script| script.call("another", 100));
    let diff = || sandbox.prof(&["diff", CAPTURE, "other.prof"]);
    diff().run().success().stdout_has("no kernel, copy or call in common");
    diff().args(["--threshold", "5"]).run().status(1).stderr_has("nothing to compare");
}

#[test]
fn names_stay_text_in_markdown() {
    let sandbox = sandbox_with(awkward);
    let markdown = prof(&sandbox, &["diff", "--markdown", "--top", "0", CAPTURE, CAPTURE]);
    assert!(markdown.contains(r"| `` a\|b `c` @someone /*part*/ `` |"), "{markdown}");
    let (_, last_table) = markdown.split_once("**Within the noise**").unwrap();
    let rows = last_table.lines().filter(|line| line.starts_with('|'));
    let borders = Vec::from_iter(rows.map(|row| row.replace(r"\|", "").matches('|').count()));
    assert_eq!(borders, [8; 2 + 2 * AWKWARD_NAMES.len() + 2]);

    scripted(&sandbox.path("hung.prof"), |script| {
        awkward(script);
        script.endless_kernel("@someone <b>", 0);
    });
    let gate = ["diff", "--markdown", "--threshold", "5%", CAPTURE, "hung.prof"];
    sandbox.prof(&gate).run().status(1).stdout_has(
        "**Gate failed**\n\n- the new run hung or ended early: the kernel ` @someone <b> ` never finished\n",
    );
}

fn run_steps(script: &mut Script, step_count: u64, kernel_ns: u64, host_ns: u64) {
    for _ in 0..step_count {
        script.kernel("step", 0, kernel_ns);
        script.wait();
        script.host(host_ns);
    }
}

fn run_baseline(script: &mut Script) {
    run_steps(script, 50, 1_000_000, 0);
}

#[test]
fn incomplete_run_fails_the_gate_with_its_reason() {
    let sandbox = sandbox_with(run_baseline);
    let cases: [(EventGenerator, &str); 6] = [
        (|script| script.endless_kernel("step", 0), "hung or ended early: the kernel step never"),
        (|script| script.endless_call("wait"), "hung or ended early: the call wait never"),
        (|script| script.call("launch", 100), "ran no kernel"),
        (
            |script| {
                script.kernel("step", 0, 1000);
                script.counted_kernel("step");
            },
            "timed too few launches",
        ),
        (|script| script.counted_kernel("step"), "has no times for the kernel step"),
        (
            |script| script.lose("the buffer was full", 7),
            "lost 7 of its events: the buffer was full",
        ),
    ];
    for (generate_events, reason) in cases {
        scripted(&sandbox.path("new.prof"), generate_events);
        let reason = format!("the new run {reason}");
        let diff = || sandbox.prof(&["diff", CAPTURE, "new.prof"]);
        diff().args(["--threshold", "5%"]).run().status(1).stderr_has(&reason);
        let text = diff().run().success().stdout_has(&reason).stdout;
        assert!(!text.contains("faster"), "{text}");
    }
    let reversed = ["diff", "--threshold", "5%", "new.prof", CAPTURE];
    sandbox.prof(&reversed).run().status(1).stderr_has("the baseline lost 7");
}

#[test]
fn crashed_run_fails_the_gate() {
    let sandbox = sandbox();
    let profile = |capture, last_command| {
        let script = format!("$0 9; {last_command}");
        let arguments = ["run", "-q", "-o", capture, "sh", "-c", &script];
        sandbox.prof(&arguments).arg(workload("cl_launch_storm")).run()
    };
    profile("old.prof", "true").success();
    for (last_command, reason) in
        [("kill -KILL $$", "was killed by signal 9"), ("exit 3", "exited with status 3")]
    {
        profile("new.prof", last_command);
        std::fs::rename(sandbox.path("new.prof"), sandbox.path("failed.prof")).unwrap();
        let gate = ["diff", "--threshold", "100000%", "old.prof", "failed.prof"];
        sandbox.prof(&gate).run().status(1).stderr_has(&format!("the new run {reason}"));
    }
}

#[test]
fn slower_host_fails_the_gate_unless_kernels_are_selected_by_name() {
    let sandbox = sandbox_with(run_baseline);
    scripted(&sandbox.path("new.prof"), |script| run_steps(script, 50, 1_000_000, 100_000));
    let gate = || sandbox.prof(&["diff", "--threshold", "5%", CAPTURE, "new.prof"]);
    gate().run().status(1).stderr_has("active time at +9.7%");
    let text = gate().args(["--name", "step"]).run().success().stdout;
    assert!(text.contains("filtered by --name step") && !text.contains("active time"), "{text}");
}

#[test]
fn configuration_sets_a_threshold_for_each_total() {
    let sandbox = sandbox();
    for (capture, factor) in [("old.prof", 1), ("new.prof", 2)] {
        scripted(&sandbox.path(capture), |script| {
            script.host(factor * 20_000_000_000);
            script.memory(0x1000, Some(factor << 20));
            script.copy("host-to-device", factor << 10, 0, 1000);
            run_steps(script, factor * 10, 2_000_000 / factor, 0);
        });
    }
    let gate = |config: &str| {
        sandbox.write("gate.toml", config);
        sandbox.prof(&["diff", "--json", "-c", "gate.toml", "old.prof", "new.prof"])
    };
    gate("threshold = '5%'").run().success();
    for name in ["run time", "launch count", "bytes copied", "peak memory"] {
        let config = format!("{}_threshold = '10%'", name.replace(' ', "_"));
        let verdict = gate(&config).run().status(1).json()["gate"].take();
        let failures = verdict["failures"].as_array().unwrap();
        assert!(verdict["passed"] == false && failures.len() == 1, "{verdict}");
        assert!(failures[0].as_str().unwrap().starts_with(&format!("{name} at +")), "{verdict}");
        let flag = format!("--{}-threshold=500%", name.replace(' ', "-"));
        gate(&config).arg(flag).run().success();
    }
    let mut filtered = gate("peak_memory_threshold = '500%'");
    filtered.args(["--name", "step"]).run().status(1).stderr_has("captures cannot show it");
    gate("quiet = true").run().status(2).stderr_has("gate.toml sets no threshold");
}

#[test]
fn filters_are_named_and_cannot_hide_a_regression() {
    let sandbox = sandbox_with(run_baseline);
    let gate = |before, after| sandbox.prof(&["diff", "--threshold", "5%", before, after]);
    let write_filtered = |capture, settings: Value, generate_events: EventGenerator| {
        let path = sandbox.path(capture);
        prof_answerkit::scripted_as(&path, |run| run.settings = settings, generate_events);
    };
    write_filtered("window.prof", serde_json::json!({"dispatches": ["0:10"]}), |script| {
        run_steps(script, 10, 2_000_000, 0);
    });
    gate(CAPTURE, "window.prof").run().status(1).stderr_has("other filters than the baseline");

    // Twice the time for each launch leaves the total of a time window unchanged.
    scripted(&sandbox.path("slow.prof"), |script| run_steps(script, 50, 2_000_000, 0));
    let windowed = gate(CAPTURE, "slow.prof").args(["--to", "40ms"]).run();
    windowed.status(1).stderr_has("the time window holds 40 launches before and 20 after");

    write_filtered("sampled.prof", serde_json::json!({"sample": 2}), |script| {
        for _ in 0..25 {
            script.counted_kernel("step");
            run_steps(script, 1, 1_000_000, 1_000_000);
        }
    });
    let sampled = gate(CAPTURE, "sampled.prof").run().success();
    sampled.stdout_has("After is filtered by --sample 2").stdout_has(" 50.0 ms  ~50.0 ms");
    let diff = sandbox.prof(&["diff", "--json", CAPTURE, "sampled.prof"]).run().success().json();
    let exact = sandbox.prof(&["diff", "--json", CAPTURE, CAPTURE]).run().success().json();
    let get_noise = |diff: &Value| row(&diff["rows"], "step")["noise"].as_f64().unwrap();
    assert!(get_noise(&diff) > get_noise(&exact) * 1.1, "{diff}");
}

#[test]
fn several_captures_are_given_as_lists() {
    let sandbox = sandbox();
    for (capture, kernel_us) in [("a1", 990), ("a2", 1010), ("b1", 1490), ("b2", 1510)] {
        scripted(&sandbox.path(capture), |script| run_steps(script, 10, kernel_us * 1000, 0));
    }
    let arguments = ["diff", "--json", "--before", "a1", "a2", "--after", "b1", "b2"];
    let diff = sandbox.prof(&arguments).run().success().json();
    assert_eq!([&diff["device_before_ns"], &diff["device_after_ns"]], [10_000_000, 15_000_000]);
    assert_eq!((&diff["device_change"], &diff["uses_run_spread"]), (&0.5.into(), &true.into()));
}

#[test]
fn usage_and_io_errors_exit_with_2() {
    let sandbox = sandbox_with(run_baseline);
    let gate = |paths: &[&str]| sandbox.prof(&["diff", "--threshold", "5%"]).args(paths).run();
    gate(&["missing.prof", CAPTURE]).status(2).stderr_has("cannot read missing.prof");
    gate(&[CAPTURE]).status(2);
    gate(&["--before", CAPTURE]).status(2).stderr_has("--after");
    gate(&[CAPTURE, CAPTURE, "--after", CAPTURE]).status(2);
}
