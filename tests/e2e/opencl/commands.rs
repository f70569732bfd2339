//! What is recorded about each kind of command, and about failures.

use prof_testkit::Run;
use prof_testkit::opencl::{Pocl, select_intel, workload};
use serde_json::json;

use super::{get_fields, number, of_kind};
use crate::sandbox;

#[test]
fn every_kind_of_command_has_its_details() {
    let (sandbox, program) = (sandbox(), workload("cl_commands"));
    for pocl in Pocl::ALL {
        let [untraced, traced] = [sandbox.command(&program), sandbox.profile(&[], &program)]
            .map(|mut command| pocl.select(&mut command).run().success());
        assert_eq!(traced.json()["marker_status"], untraced.json()["marker_status"]);
        traced.stderr_has("CL_BUILD_PROGRAM_FAILURE");
        let events = sandbox.events();
        assert_eq!(
            get_fields(of_kind(&events, "copy"), &["name", "direction", "bytes", "blocking"]),
            json!([
                ["WriteBuffer", "host-to-device", 4096, 0],
                ["FillBuffer", "fill", 2048, 0],
                ["CopyBuffer", "device-to-device", 1024, 0],
                ["ReadBufferRect", "device-to-host", 32, 1],
                ["MapBuffer", "map", 512, 1],
                ["UnmapMemObject", "unmap", 512, 0],
                ["MigrateMemObjects", "device-to-host", 4096, 0],
                ["WriteImage", "host-to-device", 512, 1],
                ["SVMMemcpy", "host-to-device", 64, 1],
                ["ReadBuffer", "device-to-host", 4, 1],
            ])
        );
        let kernels = get_fields(of_kind(&events, "kernel"), &["name", "grid", "workgroup"]);
        assert_eq!(kernels, json!([["scale", [16, 1], [4, 1]], ["bump", [1], [1]]]));
        assert_eq!(of_kind(&events, "command")[0]["name"], "BarrierWithWaitList");
        assert_eq!(
            get_fields(of_kind(&events, "alloc"), &["bytes"]),
            json!([[4096], [4096], [512], [256], [4]])
        );
        assert_eq!(of_kind(&events, "free").len(), 2);
        let failed = events
            .iter()
            .filter(|event| event["status"] != 0 && event["name"] != "clEnqueueMarker");
        assert_eq!(
            get_fields(failed, &["name", "status_name", "options"]),
            json!([
                ["clEnqueueReadBuffer", "CL_INVALID_VALUE", null],
                ["clCreateBuffer", "CL_INVALID_BUFFER_SIZE", null],
                ["clBuildProgram", "CL_BUILD_PROGRAM_FAILURE", "-DSIZE=4"],
            ])
        );
    }
}

#[test]
fn only_negative_answers_have_the_probe_role() {
    let sandbox = sandbox();
    let script = "import ctypes as c\n\
        cl, platform, word = c.CDLL('libOpenCL.so.1'), c.c_void_p(), c.c_size_t()\n\
        cl.clGetPlatformIDs(1, c.byref(platform), None)\n\
        cl.clGetDeviceIDs(platform, c.c_uint64(4), 1, c.byref(word), None)\n\
        cl.clGetPlatformInfo(platform, 0x7777, c.c_size_t(8), c.byref(word), None)\n\
        cl.clGetDeviceInfo(None, 0x1000, c.c_size_t(8), c.byref(word), None)\n";
    Pocl::System
        .select(sandbox.profile(&[], "/usr/bin/python3").args(["-c", script]))
        .run()
        .success();
    assert_eq!(
        get_fields(of_kind(&sandbox.events(), "call"), &["name", "status", "role"]),
        json!([
            ["clGetPlatformIDs", 0, null],
            ["clGetDeviceIDs", -1, "probe"],
            ["clGetPlatformInfo", -30, "probe"],
            ["clGetDeviceInfo", -33, null],
        ])
    );
}

#[test]
fn a_kernel_lasts_until_those_that_it_enqueued_have_ended() {
    let sandbox = sandbox();
    let mut command = sandbox.profile(&[], workload("cl_device_enqueue"));
    let output = select_intel(&mut command).run().success().json();
    let recorded_ns = number(&sandbox.report()["kernels"][0], "total_ns");
    let [parent_ns, total_ns] = ["parent_ns", "total_ns"].map(|field| number(&output, field));
    assert!(
        recorded_ns.abs_diff(total_ns) < recorded_ns.abs_diff(parent_ns),
        "{recorded_ns} {output}"
    );
}
