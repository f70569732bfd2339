//! The capture against the workloads' own counts and times.

use std::collections::{BTreeMap, BTreeSet};

use prof_testkit::opencl::{Pocl, workload};
use prof_testkit::{Run, Sandbox};

use super::{assert_complete, counts, number, of_kind};
use crate::sandbox;

#[test]
fn counts_equal_the_workloads_own() {
    let sandbox = sandbox();
    let runs = [
        ("cl_api_storm", ["100000", "3"]),
        ("cl_launch_storm", ["20000", "700"]),
        ("cl_pipeline", ["50", "4096"]),
    ];
    for pocl in Pocl::ALL {
        for (name, arguments) in runs {
            let own = pocl
                .select(sandbox.profile(&[], workload(name)).args(arguments))
                .run()
                .success()
                .json();
            assert_complete(&sandbox.report(), &own);
        }
    }
}

#[test]
fn device_work_is_tied_to_its_call_and_on_the_hosts_clock() {
    let sandbox = sandbox();
    let own = Pocl::System
        .select(sandbox.profile(&[], workload("cl_pipeline")).arg("200"))
        .run()
        .success()
        .json();
    let events = sandbox.events();
    let calls: BTreeMap<_, _> = of_kind(&events, "call")
        .into_iter()
        .map(|call| (number(call, "correlation"), call))
        .collect();
    for work in [of_kind(&events, "kernel"), of_kind(&events, "copy")].concat() {
        let call = calls[&number(work, "correlation")];
        let name = work["name"].as_str().unwrap().replace("scale", "NDRangeKernel");
        assert_eq!(call["name"], format!("clEnqueue{name}"));
        let times =
            ["queued_ns", "submitted_ns", "start_ns", "end_ns"].map(|field| number(work, field));
        assert!(number(call, "start_ns") <= times[0] && times.is_sorted(), "{call} {work}");
        assert!(times[0] <= number(call, "end_ns") + 2000, "{call} {work}");
    }
    // Each wait is for one read, and returns after it.
    let waits = calls.values().filter(|call| call["name"] == "clWaitForEvents");
    let reads = of_kind(&events, "copy").into_iter().filter(|event| event["name"] == "ReadBuffer");
    assert!(
        waits
            .zip(reads)
            .all(|(wait, read)| number(read, "end_ns") <= number(wait, "end_ns") + 2000)
    );
    let kernel_ns = of_kind(&events, "kernel")
        .into_iter()
        .map(|kernel| number(kernel, "end_ns") - number(kernel, "start_ns"));
    assert_eq!(kernel_ns.sum::<u64>(), own["kernel_ns"]);
}

#[test]
fn the_program_sees_the_same_state() {
    let sandbox = sandbox();
    for pocl in Pocl::ALL {
        let probe = workload("cl_state_probe");
        let [untraced, traced] = [sandbox.command(&probe), sandbox.profile(&[], &probe)]
            .map(|mut command| pocl.select(&mut command).run().success().json());
        assert_eq!(traced["state"], untraced["state"]);
        assert_complete(&sandbox.report(), &traced);
    }
}

#[test]
fn without_device_times_commands_are_only_counted() {
    let sandbox = sandbox();
    sandbox
        .profile(&["--set", "OpenCL.device-times=False"], workload("cl_launch_storm"))
        .arg("99")
        .run()
        .success();
    let report = sandbox.report();
    assert_eq!(
        (&report["kernels"][0]["count"], &report["kernels"][0]["timed"]),
        (&100.into(), &0.into())
    );
    assert_eq!(report["lost"], 0);
}

#[test]
fn threads_and_forked_and_execed_children_land_in_one_capture() {
    let (sandbox, children, threads, calls) = (sandbox(), 10, 1500, 20);
    let arguments = [children, threads, calls].map(|number: u64| number.to_string());
    sandbox.profile(&[], workload("cl_family")).args(arguments).run().success();
    assert_eq!(
        counts(&sandbox.report(), "calls")["clGetPlatformInfo"],
        (3 * children + threads) * calls
    );
    let events = sandbox.events();
    let distinct =
        |field| events.iter().map(|event| number(event, field)).collect::<BTreeSet<_>>().len();
    assert_eq!((distinct("pid") as u64, distinct("correlation")), (children + 1, events.len()));
}

#[test]
fn the_storms_take_at_most_ten_bytes_an_event() {
    let sandbox = sandbox();
    for name in ["cl_api_storm", "cl_launch_storm"] {
        sandbox.profile(&[], workload(name)).arg("50000").run().success();
        let bytes = sandbox.path(Sandbox::CAPTURE).metadata().unwrap().len();
        assert!(bytes <= 10 * number(&sandbox.report(), "events"), "{name}: {bytes} bytes");
    }
}
