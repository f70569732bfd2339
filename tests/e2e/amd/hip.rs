//! HIP programs: every kernel, tied to its call.

use prof_amdkit::Rocm;
use prof_testkit::Run;
use serde_json::json;

use super::machine::{Events, Machine, duration, number, text};

/// Each thread of the workload launches its own number of workgroups on its own stream.
fn assert_tied_to_the_right_calls(events: &Events, context: &str, may_lose_blits: bool) {
    let mut by_thread = std::collections::HashMap::new();
    for (work, call) in events.launches() {
        if work["name"].as_str().is_some_and(|name| name.starts_with("__amd_rocclr"))
            && may_lose_blits
        {
            continue;
        }
        let call = call.unwrap_or_else(|| panic!("{context}: no call for {work}"));
        assert!(
            number(call, "start_ns") <= number(work, "start_ns") + 2000,
            "{context}: {call} {work}"
        );
        let name = text(work, "name");
        if name.starts_with("empty") {
            assert_eq!(call["name"], "hipGraphLaunch", "{context}");
        } else if name.contains("add_30us<int>") {
            assert_eq!(call["name"], "hipLaunchKernel", "{context}");
            let launch = (&work["grid"], &work["queue_name"]);
            assert_eq!(
                *by_thread.entry(number(call, "tid")).or_insert(launch),
                launch,
                "{context}"
            );
        }
    }
    assert_eq!(by_thread.len(), 12, "{context}");
}

fn check_full_run(rocm: Rocm, flags: &[&str], variables: &[(&str, &str)]) {
    let (machine, context) = (Machine::new(2), format!("{rocm:?} {flags:?} {variables:?}"));
    let run =
        machine.profile(flags, rocm.hip_test()).envs(variables.iter().copied()).run().success();
    let run = run.stdout_has("hip_test ok");
    // From 7.2 the event is a barrier, with or without a tool.
    if variables.is_empty() && rocm != Rocm::V7_2 {
        run.stdout_has("a kernel's own event: 5.0000 ms");
    }
    let events = machine.events();
    machine.assert_matches_log(&events, &context);
    assert!(events.0.iter().all(|event| event["backend"] == "hip"), "{context}");
    // Before 6.1, HIP's worker threads do not mark their copy and fill kernels with the call's id.
    let may_lose_blits = !variables.is_empty() && matches!(rocm, Rocm::V6_0 | Rocm::Debian13);
    assert_tied_to_the_right_calls(&events, &context, may_lose_blits);
    machine.assert_no_gaps(&context);
    if !may_lose_blits {
        // HIP does a large copy from pageable memory in pieces.
        for direction in ["host-to-device", "device-to-host", "device-to-device", "fill"] {
            let [asked, moved] = ["call", "copy"].map(|kind| -> u64 {
                let all =
                    events.of(kind).into_iter().filter(|event| event["direction"] == direction);
                all.map(|event| number(event, "bytes")).sum()
            });
            assert!(
                asked != 0 && moved == asked,
                "{context}: {moved} of {asked} bytes {direction}"
            );
        }
    }
}

#[test]
fn every_release_gives_the_kernels_of_the_log() {
    Rocm::with_hip().into_iter().for_each(|rocm| check_full_run(rocm, &[], &[]));
}

#[test]
fn so_does_the_hip_backend_alone() {
    check_full_run(Rocm::V7_2, &["-b", "hip"], &[]);
}

#[test]
fn so_do_packets_that_are_changed_in_place() {
    for rocm in Rocm::with_hip() {
        check_full_run(rocm, &["--set", "hip.intercept_queues=false"], &[]);
    }
}

#[test]
fn work_that_other_threads_submit_is_tied_to_its_call() {
    for rocm in Rocm::with_hip() {
        check_full_run(rocm, &[], &[("AMD_DIRECT_DISPATCH", "0")]);
    }
}

#[test]
fn the_hsa_backend_alone_records_a_hip_program() {
    let machine = Machine::new(2);
    machine.profile(&["-b", "hsa"], Rocm::V7_2.hip_test()).run().success();
    let events = machine.events();
    machine.assert_matches_log(&events, "hsa");
    assert!(events.0.iter().all(|event| event["backend"] == "hsa"));
}

#[test]
fn the_runtimes_own_hsa_calls_appear_when_asked_for() {
    let machine = Machine::new(1);
    machine
        .profile(&["--set", "hsa.runtime_calls=true"], Rocm::V7_2.hip_test())
        .arg("one")
        .run()
        .success();
    let events = machine.events();
    assert!(!events.named("call", "hsa_queue_add_write_index").is_empty());
    assert_eq!(events.of("alloc").len(), 1);
    assert_eq!(events.launches()[0].1.unwrap()["name"], "hipLaunchKernel");
}

#[test]
fn one_kernel_gives_a_full_capture() {
    let machine = Machine::new(1);
    machine
        .profile(&[], Rocm::V7_2.hip_test())
        .arg("one")
        .run()
        .success()
        .stderr_has("reverse_20us");
    let events = machine.events();
    let calls: Vec<_> = events.of("call").iter().map(|call| text(call, "name")).collect();
    assert_eq!(
        calls,
        ["hipMalloc", "__hipPushCallConfiguration", "__hipPopCallConfiguration", "hipLaunchKernel"]
    );
    let [kernel] = events.of("kernel")[..] else { panic!("not one kernel") };
    assert!(duration(kernel).abs_diff(20_000) <= 10);
    let expected = json!({
        "name": "reverse_20us(float*)", "grid": [768, 2, 1], "workgroup": [256, 1, 1], "lds": 1024 + 512,
        "scratch": 0, "vgprs": 4, "agprs": 4, "sgprs": 16, "device": 0, "queue_name": "default stream",
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(kernel[field], *value, "{field}");
    }
}

#[test]
fn copies_fills_and_allocations_have_their_sizes() {
    const MIB: u64 = 1 << 20;
    for rocm in Rocm::with_hip() {
        let machine = Machine::new(1);
        machine.profile(&[], rocm.hip_test()).arg("copies").run().success();
        let events = machine.events();
        let copies: Vec<_> = (events.launches().into_iter())
            .map(|(copy, call)| {
                (text(call.unwrap(), "name"), text(copy, "direction"), number(copy, "bytes"))
            })
            .collect();
        let expected = [
            ("hipMemcpy", "host-to-device", 4 * MIB),
            ("hipMemcpy", "device-to-device", 3 * MIB),
            ("hipMemcpyAsync", "device-to-host", 2 * MIB),
            ("hipMemsetD32", "fill", MIB),
        ];
        assert_eq!(copies, expected, "{rocm:?}");
        let allocations = events.of("alloc");
        let sizes: Vec<_> =
            allocations.iter().map(|it| (text(it, "memory"), number(it, "bytes"))).collect();
        assert_eq!(
            sizes,
            [("device", 4 * MIB), ("device", 4 * MIB), ("host", 4 * MIB)],
            "{rocm:?}"
        );
        assert_eq!(events.of("free")[0]["address"], allocations[0]["address"]);
        assert_eq!(events.named("call", "hipDeviceSynchronize")[0]["role"], "sync");
    }
}

#[test]
fn devices_carry_the_programs_numbers() {
    let machine = Machine::new(4);
    let mut command = machine.profile(&[], Rocm::V7_2.hip_test());
    command.env("ROCR_VISIBLE_DEVICES", "1,2,3").env("HIP_VISIBLE_DEVICES", "2,0").run().success();
    machine
        .assert_matches_log_on(&machine.events(), "two of four", |device| [3, 1][device as usize]);
}

/// Over the run, a clock this fast gains hundreds of microseconds.
#[test]
fn kernels_keep_their_place_when_the_gpus_clock_drifts() {
    let machine = Machine::new(1);
    let mut command = machine.profile(&[], Rocm::V7_2.hip_test());
    command.args(["end", "return", "2500"]).env("SIMKFD_DRIFT_PPM", "2000").run().success();
    let (events, logged) = (machine.events(), machine.simulator.kernels());
    let kernels = events.of("kernel");
    assert!(kernels.iter().all(|kernel| duration(kernel).abs_diff(100_000) <= 20));
    let offsets = kernels
        .iter()
        .zip(&logged)
        .map(|(ours, real)| number(ours, "start_ns") as i64 - real.start as i64);
    let spread = offsets.clone().max().unwrap() - offsets.min().unwrap();
    let drift = (logged[2499].start - logged[0].start) as i64 / 500;
    assert!(spread < drift / 4, "{spread} ns of {drift}");
}

/// The route of the releases whose intercept queues overflow. These graphs go round the ring three times.
#[test]
fn large_graphs_pass_in_place() {
    let machine = Machine::new(1);
    let mut command = machine.profile(&[], Rocm::V7_2.hip_test());
    command.args(["graph", "5000"]).run().success();
    assert_eq!(machine.sandbox.report()["kernels"][0]["count"], 50_000);
    machine.assert_no_gaps("in place");
}
