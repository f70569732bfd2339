//! The window options, on HIP and on HSA beneath it.

use prof_amdkit::Rocm;
use prof_testkit::Run;

use super::machine::{Machine, number};

const ROCM: Rocm = Rocm::V7_2;

#[test]
fn windows_filters_and_sampling_work_on_both_backends() {
    for backend in ["hip", "hsa"] {
        for (flags, expected, note) in [
            (&["--dispatches", "3:9,50"][..], (7, 7), "recorded dispatches 3:9 of 100"),
            (&["--dispatches", "0:1000"], (100, 100), "asked for dispatches 0:1000, saw 100"),
            (&["--dispatches", "500:"], (0, 0), "the window never opened"),
            // Only the demangled name has a bracket.
            (&["--kernel", r"us\(|empty\w*\("], (100, 100), "recorded only the kernels that match"),
            (&["--kernel", "gemm"], (0, 0), "and none did"),
            (&["--sample", "10"], (100, 10), "timed one in 10"),
            (&["--delay", "1h"], (0, 0), "the window never opened"),
            (&["--start-paused"], (0, 0), "saw 100 dispatches"),
        ] {
            let machine = Machine::new(1);
            let mut command = machine.profile(&[&["-b", backend], flags].concat(), ROCM.hip_test());
            command.args(["end", "kill", "100"]).run().status(-libc::SIGKILL);
            let report = machine.sandbox.report();
            let kernels = report["kernels"].as_array().unwrap();
            let [count, timed] = ["count", "timed"]
                .map(|field| kernels.iter().map(|row| number(row, field)).sum::<u64>());
            assert_eq!((count, timed), expected, "{backend} {flags:?}");
            assert!(kernels.iter().all(|row| row["backend"] == backend));
            assert!(report["notes"].to_string().contains(note), "{backend}: {}", report["notes"]);
        }
    }
}

#[test]
fn a_roctx_range_opens_a_window() {
    let machine = Machine::new(1);
    let rocm = Rocm::with_extras().into_iter().next().unwrap();
    let libraries = ["libroctx64.so.4".as_ref(), &*rocm.hip_test_library(), &*rocm.hip_library()];
    let program = rocm.build("roctx_test", "roctx_test.c", &libraries);
    for (range, kernels) in [("outer", 2), ("inner", 1)] {
        machine.profile(&["--range", range], &program).run().success();
        assert_eq!(machine.events().of("kernel").len(), kernels, "{range}");
    }
}
