//! Many threads, processes, runtimes and events.

use prof_amdkit::Rocm;
use prof_testkit::opencl::workload;
use prof_testkit::{Run, Sandbox};

use super::{assert_no_gaps, count_from};
use crate::amd::machine::Machine;
use crate::opencl::{assert_complete, counts, number};
use crate::sandbox;

#[test]
fn sixty_four_threads_launch_on_their_own_queues() {
    let sandbox = sandbox();
    sandbox.profile(&[], workload("cl_shake")).args(["threads", "200"]).run().success();
    let report = sandbox.report();
    assert_no_gaps(&report);
    assert_eq!(report["kernels"][0]["timed"], 64 * 200);
    assert_eq!(counts(&report, "calls")["clEnqueueNDRangeKernel"], 64 * 200);
}

#[test]
fn thousands_of_short_threads_and_children_lose_nothing() {
    let sandbox = sandbox();
    for (program, arguments, call, count) in [
        ("cl_family", &["0", "5000", "3"][..], "clGetPlatformInfo", 15_000),
        ("cl_shake", &["children", "1000"], "clFlush", 1000),
    ] {
        sandbox.profile(&[], workload(program)).args(arguments).run().success();
        let report = sandbox.report();
        assert_no_gaps(&report);
        assert_eq!(counts(&report, "calls")[call], count);
    }
}

#[test]
fn forks_while_other_threads_record_neither_hang_nor_mix_events() {
    let sandbox = sandbox();
    sandbox.profile(&[], workload("cl_shake")).args(["busy-forks", "200"]).run().success();
    let report = sandbox.report();
    assert_no_gaps(&report);
    let calls = counts(&report, "calls");
    assert_eq!((calls["clGetDeviceInfo"], calls["clFlush"]), (1 + 200 * 10, 200));
    assert_eq!(report["kernels"][0]["timed"], 3 * calls["clCreateKernel"]);
}

#[test]
fn hip_and_opencl_share_a_process() {
    let machine = Machine::new(1);
    let mut command = machine.profile(&[], workload("cl_shake"));
    command.args(["with-hip", "500"]).arg(Rocm::V6_3.hip_test_library()).run().success();
    let mut events = machine.events();
    for (work, call) in events.launches() {
        assert_eq!(call.map(|call| &call["backend"]), Some(&work["backend"]), "{work}");
    }
    assert_eq!(events.named("kernel", "bump").len(), 1000);
    events.0.retain(|event| event["backend"] != "opencl");
    machine.assert_matches_log(&events, "beside OpenCL");
    machine.assert_no_gaps("beside OpenCL");
}

#[test]
fn millions_of_events_are_counted_exactly() {
    let (sandbox, events) = (sandbox(), count_from("PROF_TEST_EVENTS", 2_000_000));
    let mut command = sandbox.profile(&["-q"], workload("cl_api_storm"));
    let own =
        command.args([events / 4, 4].map(|n| n.to_string())).run_within(3600).success().json();
    let report = sandbox.report();
    assert_complete(&report, &own);
    assert!(
        sandbox.path(Sandbox::CAPTURE).metadata().unwrap().len() < 6 * number(&report, "events")
    );
}
