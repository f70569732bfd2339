use prof_testkit::opencl::Pocl;
use serde_json::json;

use super::*;

#[test]
fn every_figure_is_what_the_program_did() {
    let sandbox = sandbox_with(|script| {
        for step in 1..=100 {
            script.kernel("ramp", 0, step * 10_000);
        }
        script.wait();
        script.host(1_000_000);
        let outer = script.begin_range("outer");
        script.kernel("left", 0, 50_000);
        let inner = script.begin_range("inner");
        script.kernel("right", 1, 50_000);
        script.end_range(inner);
        script.end_range(outer);
        script.wait();
        script.copy("host-to-device", 2 << 20, 0, 100_000);
        script.wait();
    });
    let report = sandbox.report();
    let ramp = row(&report["kernels"], "ramp");
    let figures = ["count", "total_ns", "mean_ns", "median_ns", "p99_ns", "min_ns", "launch_ns"];
    let expected = [100, 50_500_000, 505_000, 500_000, 990_000, 10_000, Script::LAUNCH_NS];
    assert_eq!(figures.map(|figure| ramp[figure].as_u64().unwrap()), expected);
    let waits =
        (0..100).map(|before: u64| before * (before + 1) * 5000 - before * Script::LAUNCH_NS);
    assert_eq!(ramp["queue_ns"], waits.sum::<u64>() / 100);
    assert_eq!(ramp["share"], 50_500_000.0 / 50_600_000.0);

    // `right` overlaps `left`, and ends one launch and one range later.
    let (device, overhang) = (&report["devices"][0], Script::LAUNCH_NS + 10);
    assert_eq!(device["busy_ns"], 50_500_000 + 50_000 + overhang + 100_000);
    assert_eq!(device["idle_ns"], 1_000_010 + 2 * (Script::WAKE_NS + Script::LAUNCH_NS));
    assert_eq!(row(&report["ranges"], "outer")["device_ns"], 100_000);
    assert_eq!(row(&report["ranges"], "inner")["device_ns"], 50_000);
    let bandwidth = &report["bandwidth"][0];
    assert_eq!(bandwidth["from_bytes"], 1 << 20);
    assert_eq!(bandwidth["bytes_per_second"].as_f64().unwrap().round(), 20_971_520_000.0);
    let right = sandbox.events().into_iter().find(|event| event["name"] == "right").unwrap();
    assert_eq!((&right["range"], &right["grid"]), (&json!("inner"), &json!([4096, 2])));
}

#[test]
fn ranges_and_launches_carry_over_from_chunk_to_chunk() {
    let sandbox = sandbox_with(|script| {
        let range = script.begin_range("all");
        for _ in 0..40_000 {
            script.kernel("tick", 0, 1000);
            script.wait();
        }
        script.end_range(range);
        script.kernel("tick", 0, 1000);
    });
    let report = sandbox.report();
    assert_eq!(row(&report["ranges"], "all")["device_ns"], 40_000_000);
    assert_eq!(row(&report["kernels"], "tick")["launch_ns"], Script::LAUNCH_NS);
}

#[test]
fn memory_has_its_peak_and_what_was_never_freed() {
    let sandbox = sandbox_with(|script| {
        let changes = [(1, Some(100)), (2, Some(500)), (1, None), (9, None), (1, Some(70))];
        changes.into_iter().for_each(|(address, bytes)| script.memory(address, bytes));
    });
    let memory = &sandbox.report()["memory"][0];
    let figures = ["allocations", "peak_bytes", "never_freed", "never_freed_bytes"];
    assert_eq!(figures.map(|figure| memory[figure].clone()), [3, 600, 2, 570]);
    assert_eq!(each(&memory["largest_never_freed"], "bytes"), [500, 70]);
}

#[test]
fn what_failed_hung_or_was_lost_is_named() {
    let sandbox = sandbox_with(|script| {
        script.failed_call("allocate");
        script.failed_call("allocate");
        script.kernel("sampled", 0, 7000);
        (0..9).for_each(|_| script.counted_kernel("sampled"));
        (0..20).for_each(|_| script.endless_kernel("stuck", 0));
        script.endless_kernel("also_stuck", 1);
        script.lose("no room", 3);
        script.endless_call("wait");
    });
    let report = sandbox.report();
    let failure = &report["failed"][0];
    assert_eq!((&failure["status"], &failure["count"]), (&json!("NO_ROOM"), &json!(2)));
    let sampled = row(&report["kernels"], "sampled");
    assert_eq!(["count", "timed", "total_ns"].map(|it| sampled[it].clone()), [10, 1, 70_000]);
    assert_eq!(each(&report["unfinished"], "name")[19..], ["stuck", "also_stuck", "wait"]);
    assert_eq!((&report["lost"], &report["losses"][0]["reason"]), (&json!(3), &json!("no room")));
    let text = prof(&sandbox, &["report", CAPTURE]);
    for expected in
        ["allocate: NO_ROOM (2 times)", "~70.0 µs", "also_stuck", "call wait", "no room (3)"]
    {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn failed_probe_is_listed_only_if_run_failed_or_ran_no_kernel() {
    let get_failed_names = |exit_code: i32, kernel_count: usize, flags: &[&str]| {
        let sandbox = sandbox_with(|script| {
            script.fail_probe("find_function");
            script.failed_call("allocate");
            (0..kernel_count).for_each(|_| script.kernel("step", 0, 1000));
            script.set_exit(prof_capture::Exit::Code(exit_code));
        });
        let report = report(&sandbox, &[flags, &[CAPTURE]].concat());
        let mut names = each(&report["failed"], "name");
        let is_listed = names.contains(&json!("find_function"));
        assert_eq!(row(&report["calls"], "find_function")["failed"], u64::from(is_listed));
        names.sort_by_key(Value::to_string);
        names
    };
    assert_eq!(get_failed_names(0, 1, &[]), ["allocate"]);
    assert_eq!(get_failed_names(0, 1, &["--name", "find|alloc"]), ["allocate"]);
    assert_eq!(get_failed_names(1, 1, &[]), ["allocate", "find_function"]);
    assert_eq!(get_failed_names(0, 0, &[]), ["allocate", "find_function"]);
}

#[test]
fn truncated_name_is_printed_once_per_table() {
    let name = format!("Cijk_Ailk_Bljk_SB{}_WGM8", "_MT64x64x16".repeat(55));
    let sandbox = sandbox_with(|script| script.kernel(&name, 0, 1000));
    for columns in ["60", "80", "120", "400"] {
        let text = sandbox.prof(&["report", CAPTURE]).env("COLUMNS", columns).run().stdout;
        let table = text.split("\n\n").find(|section| section.starts_with("Kernels")).unwrap();
        assert_eq!(["Cijk_", "_WGM8"].map(|part| table.matches(part).count()), [1, 1], "{table}");
    }
}

#[test]
fn filters_and_sorting_choose_the_rows() {
    let sandbox = sandbox_with(|script| {
        script.kernel("early", 0, 9000);
        script.host(5_000_000);
        (0..3).for_each(|_| script.kernel("late", 0, 1000));
    });
    let kernels =
        |flags: &[&str]| each(&report(&sandbox, &[flags, &[CAPTURE]].concat())["kernels"], "name");
    assert_eq!(kernels(&[]), ["early", "late"]);
    assert_eq!(kernels(&["--sort", "COUNT"]), ["late", "early"]);
    assert_eq!(kernels(&["--from", "1ms"]), ["late"]);
    assert_eq!(kernels(&["--to", " 0.001 S"]), ["early"]);
    assert_eq!(kernels(&["--name", "^l"]), ["late"]);
    assert_eq!(kernels(&["--pid", "1,4242", "--device", "0"]).len(), 2);
    assert_eq!(kernels(&["--device", "1"]).len() + kernels(&["--pid", "1"]).len(), 0);
    assert!(prof(&sandbox, &["report", "--name", "none", CAPTURE]).contains("No events match"));
    for (flag, value) in [("--from", "soon"), ("--name", "("), ("--ranks", "3-1")] {
        sandbox.prof(&["report", flag, value, CAPTURE]).run().status(2).stderr_has(flag);
    }
    let reversed = ["report", "--from", "2s", "--to", "1s", CAPTURE];
    sandbox.prof(&reversed).run().status(1).stderr_has("--to must be later");
}

#[test]
fn long_names_fit_80_columns_and_are_whole_in_a_file() {
    let arguments = "at::native::CUDAFunctor_add<float>, std::array<char*, 3ul>, ".repeat(100);
    let name =
        format!("void at::native::vectorized_elementwise_kernel<4, {arguments}int>(int, float*)");
    let sandbox = sandbox_with(|script| {
        script.kernel(&name, 0, 50_000_000);
        script.train(2000);
    });
    assert!(prof(&sandbox, &["report", CAPTURE]).contains(&name));
    let narrow = sandbox.prof(&["report", CAPTURE]).env("COLUMNS", "80").run().success();
    assert!(narrow.stdout.lines().all(|line| line.chars().count() <= 80), "{}", narrow.stdout);
    narrow.stdout_has("vectorized_elementwise_kernel<4, CUDAFunctor_add<…>");
}

#[test]
fn names_stay_text_in_a_terminal() {
    let sandbox = sandbox_with(awkward);
    let text = prof(&sandbox, &["report", CAPTURE])
        + &prof(&sandbox, &["diff", "--top=0", CAPTURE, CAPTURE]);
    assert!(!text.contains(['\x1b', '\x07', '\r', '\u{202e}']), "{text}");
    assert!(text.contains(r"twice\r\nand again"), "{text}");
    let json = prof(&sandbox, &["report", "--json", CAPTURE]);
    assert_eq!(each(&json.parse::<Value>().unwrap()["kernels"], "name").len(), AWKWARD_NAMES.len());
    let json = json + &prof(&sandbox, &["export", "--format", "jsonl", "-o", "-", CAPTURE]);
    assert!(
        !json.contains(['\x1b', '\u{9b}', '\u{202e}']) && json.contains(r"\u202e\u009b"),
        "{json}"
    );
}

#[test]
fn run_with_no_kernel_is_explained_by_its_calls() {
    let (listed, context) = ("clGetDeviceIDs", "clCreateContext");
    for (succeeded, failed, expected) in [
        (
            &[listed][..],
            &[listed][..],
            "listed the devices and made no context: it probably fell back",
        ),
        (&["hipInit", "hipGetDeviceCount"], &[], "listed the devices and made no context"),
        (&["clGetPlatformIDs"], &[listed], "found no device (clGetDeviceIDs returned NO_ROOM)"),
        (&[listed], &[context], "could not set a device up: clCreateContext returned NO_ROOM"),
        (&[listed, context], &[], "set a device up and gave it no work"),
        (&[context], &["clBuildProgram"], "could not build or load its kernels: clBuildProgram"),
        (&[context, "clBuildProgram"], &[], "built or loaded its kernels and launched none"),
        (&["hipMalloc"], &["hipLaunchKernel"], "could not launch one: hipLaunchKernel returned"),
    ] {
        let sandbox = sandbox_with(|script| {
            succeeded.iter().for_each(|name| script.call(name, 100));
            failed.iter().for_each(|name| script.fail_probe(name));
        });
        let text = prof(&sandbox, &["report", CAPTURE]);
        assert!(text.contains(&format!("No kernel ran. The program {expected}")), "{text}");
    }
    let sandbox = sandbox_with(|script| script.kernel("add", 0, 1000));
    for flags in [&[CAPTURE][..], &["--name", "launch", CAPTURE]] {
        assert_eq!(report(&sandbox, flags)["no_kernel"], Value::Null);
    }
}

#[test]
fn summary_explains_real_program_that_only_lists_devices() {
    let sandbox = sandbox();
    let mut run = sandbox.prof(&["run", "--output=-x.prof", "--", "clinfo", "--list"]);
    let run = Pocl::System.select(&mut run).run().success();
    run.stderr_has("No kernel ran. The program listed the devices and made no context")
        .stderr_has("prof report ./-x.prof ");
    prof(&sandbox, &["report", "./-x.prof"]);
}

#[test]
fn a_real_run_ends_with_a_summary() {
    let sandbox = sandbox();
    let mut run = sandbox.profile(&[], prof_answerkit::workloads::cl_steady());
    let run = Pocl::System.select(&mut run).args(["100", "10"]).run().success();
    let line = run.stderr.lines().find(|line| line.ends_with("  slow_bump")).unwrap();
    assert!(line.contains(" 10 "), "{line}");
    run.stderr_has("was busy for")
        .stderr_has("clEnqueueReadBuffer")
        .stderr_has("prof report capture.prof");
}
