//! Hardware counters, against the simulator's known values.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use prof_amdkit::{Rocm, TOPOLOGY, code_object, workload};
use prof_testkit::Run;
use serde_json::Value;

use super::machine::{Events, Machine, duration, number, text};
use super::programs::get_python_arguments;

const ROCM: Rocm = Rocm::V7_2;
const LIBRARY: &str = "libhsa-amd-aqlprofile64.so";
/// The L2 cache counts four events at once, and each of these sets fills it.
const THREE_PASSES: [&str; 3] = [
    "FetchSize,WriteSize",
    "L2CacheHit,TCC_CYCLE,TCC_BUSY",
    "TCC_PROBE,TCC_PROBE_ALL,TCC_REQ,TCC_READ",
];

fn counting(machine: &Machine, flags: &[&str], program: impl AsRef<OsStr>) -> Command {
    counting_on(ROCM, machine, flags, program)
}

/// AMD's aqlprofile is built against a newer libc than the older releases run on.
fn counting_on(
    rocm: Rocm,
    machine: &Machine,
    flags: &[&str],
    program: impl AsRef<OsStr>,
) -> Command {
    let simulator = &machine.simulator;
    let directory =
        if rocm == ROCM { simulator.amd_aqlprofile() } else { simulator.fake_aqlprofile() };
    let mut command = machine.profile(flags, program);
    command.env("LD_LIBRARY_PATH", directory);
    command
}

fn waves(kernel: &Value) -> u64 {
    let sizes =
        |field| kernel[field].as_array().unwrap().iter().map(|size: &Value| size.as_u64().unwrap());
    let groups = sizes("grid").zip(sizes("workgroup")).map(|(grid, group)| grid.div_ceil(group));
    groups.product::<u64>() * sizes("workgroup").product::<u64>().div_ceil(64)
}

#[track_caller]
fn assert_close(kernel: &Value, name: &str, expected: f64) {
    let value =
        kernel["counters"][name].as_f64().unwrap_or_else(|| panic!("no {name} in {kernel}"));
    assert!((value / expected - 1.0).abs() < 1e-9, "{name} should be {expected} in {kernel}");
}

#[track_caller]
pub fn assert_own_waves(kernels: &[&Value], count: usize) {
    assert_eq!(kernels.len(), count);
    kernels.iter().for_each(|kernel| assert_close(kernel, "SQ_WAVES", waves(kernel) as f64));
}

fn counted(events: &Events) -> Vec<&Value> {
    events.of("kernel").into_iter().filter(|kernel| kernel["counters"].is_object()).collect()
}

fn gaps(machine: &Machine) -> String {
    let report = machine.sandbox.report();
    format!("{} {}", report["notes"], report["losses"])
}

#[test]
fn salu_busy_from_a_one_line_file_under_python() {
    for rocm in [Rocm::V6_0, ROCM] {
        let machine = Machine::new(2);
        machine.sandbox.write("counters.txt", "SALUBusy\n");
        let run = counting_on(rocm, &machine, &["--counter-file", "counters.txt"], "sh")
            .args(get_python_arguments(rocm))
            .args([workload("python_test.py"), rocm.hip_test_library()])
            .run();
        run.success().stdout_has("hip_test ok").stderr_has("SALUBusy").stderr_has("serialised");
        let events = machine.events();
        machine.assert_matches_log(&events, "counters");
        assert_eq!(machine.sandbox.report()["lost"], 0);
        assert!(events.launches().iter().all(|(_, call)| call.is_some()));
        for kernel in events.of("kernel") {
            // Event 112, on 8 compute units at 1.7 GHz. A duration can be a tick off.
            let cycles = (duration(kernel) as f64 / 1000.0).round() * 1700.0;
            assert_close(kernel, "SALUBusy", 100.0 * (112 * waves(kernel)) as f64 / 8.0 / cycles);
        }
    }
}

#[test]
fn three_passes_rotated_and_replayed_equal_three_runs() {
    let machine = Machine::new(1);
    let run = |flags: &[&str]| {
        counting(&machine, flags, ROCM.hip_test()).args(["sizes", "12"]).run().success();
        assert_eq!(machine.sandbox.report()["lost"], 0);
        let key = |kernel| (text(kernel, "name").to_owned(), waves(kernel));
        let events = machine.events();
        let counters = |kernel: &Value| kernel["counters"].as_object().unwrap().clone();
        events
            .of("kernel")
            .into_iter()
            .map(|it| (key(it), counters(it)))
            .collect::<BTreeMap<_, _>>()
    };
    let separate = THREE_PASSES.map(|set| run(&["--counters", set]));
    let all = THREE_PASSES.join(",");
    let (rotated, replayed) = (run(&["--counters", &all]), run(&["--counters", &all, "--replay"]));
    assert_eq!((rotated.len(), replayed.len()), (24, 24));

    let mut uses = BTreeMap::new();
    for (launch, counters) in &replayed {
        let expected: serde_json::Map<_, _> =
            separate.iter().flat_map(|run| run[launch].clone()).collect();
        assert_eq!(counters, &expected, "{launch:?}");
        // Events 38 and 39: of 962 reads a wave, 961 are of 32 bytes.
        let bytes = launch.1 * (32 * 961 + 64);
        assert_eq!(counters["FetchSize"].as_f64(), Some(bytes as f64 / 1024.0));
        for (name, value) in &rotated[launch] {
            assert_eq!(value, &expected[name], "{name} of {launch:?}");
            *uses.entry((&launch.0, name)).or_insert(0) += 1;
        }
    }
    assert_eq!(uses.len(), 2 * replayed.values().next().unwrap().len());
    assert!(uses.values().all(|&uses| uses == 4), "{uses:?}");
}

#[test]
fn every_block_is_counted_in_all_its_instances() {
    let machine = Machine::new(1);
    let own = [
        ("CPC", 1),
        ("CPF", 2),
        ("SPI", 3),
        ("TA", 4),
        ("TCA", 5),
        ("TCC", 6),
        ("TCP", 7),
        ("TD", 8),
    ];
    let define = |(block, event)| {
        format!("[counters.MY_{block}]\nblock = '{block}'\nmeaning = 'Mine'\nevent = {event}\n")
    };
    machine.sandbox.write("own.toml", own.map(define).concat());
    let names = own.map(|(block, _)| format!("MY_{block}")).join(",") + ",MY_TCC[31],MY_TA_max";
    let flags = ["--counter-definitions", "own.toml", "--counters", &names];
    counting(&machine, &flags, ROCM.hip_test()).arg("one").run().success();
    let events = machine.events();
    let kernel = events.of("kernel")[0];
    for (block, event) in own {
        assert_close(kernel, &format!("MY_{block}"), f64::from(24 * (1000 - event)));
    }
    assert_close(kernel, "MY_TCC[31]", (24.0 * 994.0 / 32.0_f64).floor());
    assert_close(kernel, "MY_TA_max", (24.0 * 996.0 / 32.0_f64).ceil());
}

#[test]
fn only_chosen_dispatches_are_counted_and_other_streams_add_nothing() {
    let machine = Machine::new(1);
    machine.sandbox.write("range.txt", "pmc: SQ_WAVES\nrange: 33:35\n");
    machine.sandbox.write("third.yml", "jobs:\n- pmc: [SQ_WAVES]\n  kernel_exclude_regex: sized\n  kernel_iteration_range: '[3]'\n");
    for (flags, recorded, expected) in [
        (&["--counters", "SQ_WAVES", "--dispatches", "33:35,50"][..], 3, &[8, 10, 42][..]),
        (&["--counters", "SQ_WAVES", "--kernel", r"200us\(", "--dispatches", "30"], 1, &[2]),
        (&["--counter-file", "range.txt"], 60, &[8, 10]),
        (&["--counter-file", "third.yml"], 60, &[6]),
    ] {
        counting(&machine, flags, ROCM.hip_test()).args(["sizes", "30"]).run().success();
        let events = machine.events();
        assert_own_waves(&counted(&events), expected.len());
        assert_eq!(counted(&events).into_iter().map(waves).collect::<Vec<_>>(), expected);
        assert_eq!(events.of("kernel").len(), recorded, "{flags:?}");
    }
}

#[test]
fn a_filter_that_matches_nothing_is_pointed_out() {
    let machine = Machine::new(1);
    machine.sandbox.write("input.txt", "pmc: SQ_WAVES\nkernel: gemm\n");
    let run =
        counting(&machine, &["--counter-file", "input.txt"], ROCM.hip_test()).arg("one").run();
    run.success().stderr_has("no kernel has them");
}

#[test]
fn kernels_that_wait_for_each_other_finish() {
    let machine = Machine::new(1);
    let flags = ["--counters", "SQ_WAVES", "--set", "hip.counter_timeout_ms=300"];
    counting(&machine, &flags, ROCM.hip_test()).args(["meet", "200"]).run().success();
    let events = machine.events();
    assert_eq!(events.named("kernel", "meets").len(), 400);
    assert_own_waves(&counted(&events), 1);
    let gaps = gaps(&machine);
    assert!(gaps.contains("hip.counter_timeout_ms") && gaps.contains("left out"), "{gaps}");
    assert_eq!(machine.sandbox.report()["lost"], 4, "two timeouts, of a pair each");
}

#[test]
fn collectives_are_never_held_and_spoil_what_they_overlap() {
    let machine = Machine::new(1);
    let flags = ["--counters", "SQ_WAVES", "--set", "hip.counter_timeout_ms=3600000"];
    counting(&machine, &flags, ROCM.hip_test()).args(["collective", "20"]).run().success();
    assert_own_waves(&counted(&machine.events()), 1);
    assert!(gaps(&machine).contains("it is a collective"));

    counting(&machine, &flags, ROCM.hsa_test()).arg(code_object()).arg("beside").run().success();
    let events = machine.events();
    assert_own_waves(&counted(&events), 1);
    assert_eq!(counted(&events)[0]["name"], "short_50us");
    assert!(gaps(&machine).contains("ran beside it"));
}

/// `burst` fills the real queue, which makes an intercept queue of ROCr 5.2 abort unless it is paced.
#[test]
fn hsa_programs_keep_their_signals_and_times_on_every_release() {
    let paced: &[&str] = &["--set", "hsa.intercept_queues=false"];
    let machine = Machine::new(1);
    for (rocm, flags) in
        Rocm::all().into_iter().map(|rocm| (rocm, &[][..])).chain([(Rocm::V6_3, paced)])
    {
        for (mode, kernels) in [("", 2), ("shared", 104), ("burst", 6000)] {
            let flags = [flags, &["--counters", "SQ_WAVES"]].concat();
            let run = counting_on(rocm, &machine, &flags, rocm.hsa_test())
                .arg(code_object())
                .arg(mode)
                .run();
            run.success().stdout_has("hsa_test ok");
            let events = machine.events();
            machine.assert_matches_log(&events, &format!("{rocm:?} {mode}"));
            assert_own_waves(&events.of("kernel"), kernels);
            assert_eq!(events.named("call", "hsa_iterate_agents").len(), 1, "only its own calls");
        }
    }
}

#[test]
fn opencl_on_rocm_has_counters_and_each_kernel_once() {
    for rocm in Rocm::with_extras() {
        let machine = Machine::new(1);
        let program = rocm.build("opencl_test", "opencl_test.c", &[Path::new("libOpenCL.so.1")]);
        let driver = rocm.libraries().join("libamdocl64.so");
        let icd = machine.sandbox.write("vendors/amd.icd", driver.to_str().unwrap());
        let mut command = counting_on(rocm, &machine, &["--counters", "SQ_WAVES"], &program);
        command.env("OCL_ICD_VENDORS", icd.parent().unwrap()).run().success();
        let events = machine.events();
        assert_own_waves(&events.of("kernel"), 10);
        assert_eq!(machine.sandbox.report()["lost"], 0, "{rocm:?}");
        let copies = events.of("copy");
        assert!(copies.len() == 2 && copies.iter().all(|copy| copy["backend"] == "opencl"));

        let mut command = counting_on(
            rocm,
            &machine,
            &["--counters=SQ_WAVES", "--set=hsa.kernels=false"],
            &program,
        );
        command.env("OCL_ICD_VENDORS", icd.parent().unwrap()).run().success();
        assert_eq!(machine.events().of("kernel").len(), 10);
        assert!(gaps(&machine).contains("hsa.kernels is false"));
    }
}

#[test]
fn counters_survive_every_ending() {
    let machine = Machine::new(1);
    for (how, status) in [("nosync", 0), ("_exit", 0), ("kill", -libc::SIGKILL)] {
        let mut command = counting(&machine, &["--counters", "SQ_WAVES"], ROCM.hip_test());
        command.args(["end", how, "300"]).run().status(status);
        assert_own_waves(&machine.events().of("kernel"), 300);
    }
    // From 6.4, ROCr does not start a second time on the simulator.
    let rocm = Rocm::V6_3;
    let mut command = counting_on(rocm, &machine, &["--counters", "SQ_WAVES"], rocm.hsa_test());
    command.arg(code_object()).arg("again").run().success();
    let events = machine.events();
    assert_own_waves(&counted(&events), 2);
    assert!(events.of("kernel").len() == 4 && gaps(&machine).contains("started it again"));
}

#[test]
fn aqlprofile_is_found_off_the_path_or_missed_before_the_program_starts() {
    let machine = Machine::new(1);
    let profile = || {
        let mut command = machine.profile(&["--counters", "SQ_WAVES"], Rocm::V6_3.hip_test());
        command.args(["sizes", "2"]).env("ROCM_PATH", machine.sandbox.path("rocm"));
        command
    };
    profile().run().status(125).stderr_has("lib-aqlprofile-missing");
    assert!(machine.simulator.log().is_empty());

    let place = format!("rocm/lib/{LIBRARY}.1");
    machine
        .sandbox
        .write(&place, fs::read(machine.simulator.fake_aqlprofile().join(LIBRARY)).unwrap());
    profile().run().success();
    assert_own_waves(&machine.events().of("kernel"), 4);
}

#[test]
fn a_gpu_that_cannot_count_it_is_named_before_the_program_starts() {
    for (version, why) in [("100301", "gfx1031"), ("80003", "packets of an older format")] {
        let machine = Machine::new(1);
        let file = machine.simulator.root().join(TOPOLOGY).join("nodes/1/properties");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("90010", version)).unwrap();
        let run = counting(&machine, &["--counters", "salubusy"], "touch").arg("ran").run();
        run.status(125).stderr_has(why);
        assert!(!machine.sandbox.path("ran").exists());
    }
}

#[test]
fn two_runtimes_on_one_gpu_are_counted_by_one_backend_or_not_at_all() {
    let machine = Machine::new(1);
    for (backends, expected) in [("hip,hsa", 1), ("hsa", 3)] {
        let mut command =
            counting(&machine, &["--counters", "SQ_WAVES", "-b", backends], ROCM.hsa_test());
        command.arg(code_object()).arg("with-hip").arg(ROCM.hip_test_library()).run().success();
        assert_own_waves(&counted(&machine.events()), expected);
        assert_eq!(gaps(&machine).contains("`-b hsa` counts both"), expected == 1);
    }
}

#[test]
fn a_later_failure_costs_only_the_counters() {
    let machine = Machine::new(1);
    for (variable, why) in [
        ("SIMAQLPROFILE_FAIL=start", "aqlprofile refused"),
        ("SIMAQLPROFILE_FAIL=read", "aqlprofile could not read"),
        ("LD_LIBRARY_PATH=", "ROCr could not load"),
    ] {
        let mut command = machine.profile(&["--counters", "SALUBusy"], "env");
        command.env("LD_LIBRARY_PATH", machine.simulator.fake_aqlprofile());
        command.arg(variable).arg(ROCM.hip_test()).args(["sizes", "5"]).run().success();
        let events = machine.events();
        machine.assert_matches_log(&events, variable);
        assert!(counted(&events).is_empty() && gaps(&machine).contains(why), "{}", gaps(&machine));
    }
}

/// The simulator has only the queues that an untraced run needs.
#[test]
fn many_dispatches_take_no_more_queues_or_buffers_than_few() {
    let machine = Machine::new(1);
    let allocations = |launches: usize| {
        let mut command =
            counting(&machine, &["--counters", "SQ_WAVES,L2CacheHit"], ROCM.hsa_test());
        command.arg(code_object()).args(["groups-of-200", &launches.to_string()]);
        let run = command.envs([("SIMKFD_MAX_QUEUES", "2"), ("SIMKFD_TRACE", "1")]).run().success();
        assert_own_waves(&machine.events().of("kernel"), launches);
        run.stderr.matches("ioctl K 0x16").count()
    };
    let (few, many) = (allocations(1000), allocations(10_000));
    assert!(0 < few && many < few + 200, "{few} and {many} allocations");
    assert_eq!(number(&machine.sandbox.report(), "lost"), 0);
}

#[test]
fn only_sampled_dispatches_are_counted() {
    let machine = Machine::new(1);
    let mut command =
        counting(&machine, &["--counters", "SQ_WAVES", "--sample", "10"], ROCM.hip_test());
    command.args(["end", "return", "200"]).run().success();
    let timed_count = number(&machine.sandbox.report()["kernels"][0], "timed");
    assert!((10..50).contains(&timed_count), "{timed_count}");
    assert_own_waves(&counted(&machine.events()), timed_count as usize);
}
