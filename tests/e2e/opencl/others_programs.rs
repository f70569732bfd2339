//! Programs that nobody here wrote give the same results under `prof`.

use std::ffi::OsStr;

use prof_testkit::opencl::Pocl;
use prof_testkit::{Run, repository, runtime};
use serde_json::Value;

use super::{counts, total};
use crate::sandbox;

/// Runs a program untraced and traced on both drivers, and gives the reports.
fn same_results(
    program: impl AsRef<OsStr>,
    arguments: &[&str],
    varies: fn(char) -> bool,
) -> [Value; 2] {
    Pocl::ALL.map(|pocl| {
        let sandbox = sandbox();
        let [untraced, traced] =
            [sandbox.command(&program), sandbox.profile(&[], &program)].map(|mut command| {
                // PoCL sizes its device by the memory that is free.
                pocl.select(&mut command)
                    .env("POCL_MEMORY_LIMIT", "1")
                    .args(arguments)
                    .run()
                    .success()
                    .stdout
                    .replace(varies, "")
            });
        assert_eq!(traced, untraced, "{pocl:?}");
        let report = sandbox.report();
        assert_eq!(
            (report["unfinished"].as_array().unwrap().len(), &report["lost"]),
            (0, &0.into())
        );
        report
    })
}

#[test]
fn the_pyopencl_wheel() {
    let script = repository().join("tests/workloads/opencl/cl_pyopencl.py");
    for report in same_results(
        runtime("pyopencl").join("bin/python"),
        &[script.to_str().unwrap(), "300"],
        |_| false,
    ) {
        assert_eq!((counts(&report, "kernels")["bump"], total(&report, "copies")), (300, 1));
        assert_eq!(counts(&report, "calls")["clEnqueueNDRangeKernel"], 300);
    }
}

#[test]
fn the_pyopencl_wheel_with_the_systems_vendor_folder() {
    let (sandbox, script) = (sandbox(), repository().join("tests/workloads/opencl/cl_pyopencl.py"));
    sandbox
        .profile(&[], runtime("pyopencl").join("bin/python"))
        .arg(script)
        .arg("30")
        .run()
        .success();
    assert_eq!(counts(&sandbox.report(), "calls")["clEnqueueNDRangeKernel"], 30);
}

#[test]
fn clinfo() {
    for report in same_results("clinfo", &[], |_| false) {
        assert!(counts(&report, "calls")["clGetDeviceInfo"] > 100);
    }
}

#[test]
fn clpeak() {
    for report in same_results("clpeak", &["--kernel-latency"], |c| c.is_ascii_digit() || c == '.')
    {
        assert_eq!(total(&report, "kernels"), counts(&report, "calls")["clEnqueueNDRangeKernel"]);
        assert!(total(&report, "kernels") > 100);
    }
}
