//! Programs shaped like real ones: Python, a model server, a library of AMD's, and OpenCL.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use prof_amdkit::{Rocm, workload};
use prof_testkit::{Run, wait_until};

use super::machine::{Machine, duration, number, text};

pub const PYTHON: &str = "/usr/bin/python3";

/// For `sh`: starts this machine's Python, on the libc of `rocm` if that has its own.
pub fn get_python_arguments(rocm: Rocm) -> [String; 3] {
    let libraries = rocm.libraries();
    let (directory, loader) = (libraries.display(), libraries.join("ld-linux-x86-64.so.2"));
    let launcher = match loader.exists() {
        true => format!(r#"{} --library-path "{directory}:$LD_LIBRARY_PATH""#, loader.display()),
        false => String::new(),
    };
    ["-c".into(), format!(r#"exec {launcher} "$0" "$@""#), PYTHON.into()]
}

#[test]
fn python_is_traced_through_ctypes() {
    for rocm in [Rocm::V6_0, Rocm::V7_2] {
        let machine = Machine::new(1);
        machine
            .profile(&[], "sh")
            .args(get_python_arguments(rocm))
            .args([workload("python_test.py"), rocm.hip_test_library()])
            .run()
            .success();
        let events = machine.events();
        machine.assert_matches_log(&events, "ctypes");
        assert_eq!(events.of("call")[0]["name"], "hipMalloc");
        assert!(events.launches().iter().all(|(_, call)| call.is_some()));
    }
}

/// A wheel holds its own copy of the runtime, under another name, and loads it first.
#[test]
fn a_runtime_bundled_in_a_wheel_is_traced() {
    let (machine, rocm) = (Machine::new(1), Rocm::V6_3);
    let bundled = machine
        .sandbox
        .write("site/gpu.libs/libamdhip64-1a2b3c4d.so", fs::read(rocm.hip_library()).unwrap());
    let script =
        "import ctypes, sys; hip, library = map(ctypes.CDLL, sys.argv[1:]); library.run_all()";
    let mut command = machine.profile(&[], "env");
    command.arg(format!("LD_LIBRARY_PATH={}", rocm.libraries().display()));
    command.args([PYTHON, "-c", script]).args([bundled, rocm.hip_test_library()]).run().success();
    let events = machine.events();
    machine.assert_matches_log(&events, "wheel");
    assert!(
        events.launches().iter().all(|(_, call)| call.is_some_and(|call| call["backend"] == "hip"))
    );
}

#[test]
fn a_model_server_can_be_read_while_it_runs() {
    const GPUS: u64 = 8;
    const KERNELS: u64 = 2000;
    const REPLAYS: u64 = 10;
    let machine = Machine::new(GPUS as u32);
    let mut command = machine.profile(&[], PYTHON);
    command.args([workload("model_server.py"), Rocm::V6_3.hip_test_library()]);
    command
        .args([GPUS, KERNELS, REPLAYS].map(|number| number.to_string()))
        .env("SIMKFD_KERNEL_NS", "0");
    let mut server = command.stderr(Stdio::null()).spawn().unwrap();

    let count = || machine.sandbox.report()["kernels"][0]["count"].as_u64();
    wait_until("the workers are half done", || machine.sandbox.path("halfway").exists());
    wait_until("the report has their kernels", || count() == Some(GPUS * KERNELS * REPLAYS / 2));
    machine.sandbox.write("go-on", "");
    assert!(server.wait().unwrap().success());

    let events = machine.events();
    machine.assert_matches_log(&events, "server");
    machine.assert_no_gaps("server");
    let mut per_call = std::collections::HashMap::new();
    for (kernel, call) in events.launches() {
        assert_eq!(call.unwrap()["name"], "hipGraphLaunch");
        *per_call.entry((number(kernel, "device"), number(kernel, "correlation"))).or_insert(0) +=
            1;
    }
    assert_eq!(per_call.into_values().collect::<Vec<_>>(), [KERNELS; (GPUS * REPLAYS) as usize]);
}

#[test]
fn rocffts_kernels_appear_by_name() {
    for rocm in Rocm::with_extras() {
        let machine = Machine::new(1);
        let program = rocm.build(
            "rocfft_test",
            "rocfft_test.c",
            &["librocfft.so.0".as_ref(), &rocm.hip_library()],
        );
        machine
            .profile(&[], program)
            .env("ROCFFT_RTC_CACHE_PATH", machine.sandbox.path("cache"))
            .run()
            .success();
        let events = machine.events();
        machine.assert_matches_log(&events, "rocFFT");
        assert_eq!(events.named("kernel", "fft_rtc_fwd_len").len(), 1, "{rocm:?}");
    }
}

/// AMD's OpenCL never calls `hsa_shut_down`.
#[test]
fn opencl_on_rocm_gives_each_kernel_and_copy_once() {
    for rocm in Rocm::with_extras() {
        let program = rocm.build("opencl_test", "opencl_test.c", &[Path::new("libOpenCL.so.1")]);
        for (flags, backend) in
            [(&[][..], "opencl"), (&["-b", "opencl"], "opencl"), (&["-b", "hsa"], "hsa")]
        {
            let (machine, context) = (Machine::new(1), format!("{rocm:?} {flags:?}"));
            let icd = machine.sandbox.write(
                "vendors/amd.icd",
                rocm.libraries().join("libamdocl64.so").to_str().unwrap(),
            );
            let run = machine
                .profile(flags, &program)
                .env("OCL_ICD_VENDORS", icd.parent().unwrap())
                .run()
                .success();
            let own_times: Vec<u64> =
                run.stdout.lines().map(|line| line.parse().unwrap()).collect();
            assert!(
                own_times.len() == 10 && own_times.iter().all(|ns| ns.abs_diff(70_000) <= 10),
                "{own_times:?}"
            );

            let events = machine.events();
            assert!(events.0.iter().all(|event| event["backend"] == backend), "{context}");
            let kernels = events.named("kernel", "step_70us");
            assert_eq!(kernels.len(), 10, "{context}");
            assert!(
                kernels.iter().all(|kernel| duration(kernel).abs_diff(70_000) <= 10),
                "{context}"
            );
            machine.assert_no_gaps(&context);
            // AMD's OpenCL 7.2 reads with a kernel here, and HSA alone cannot know what that does.
            let is_read_a_copy = (rocm, backend) != (Rocm::V7_2, "hsa");
            for direction in
                ["host-to-device"].into_iter().chain(is_read_a_copy.then_some("device-to-host"))
            {
                let copies = events
                    .of("copy")
                    .into_iter()
                    .filter(|copy| text(copy, "direction") == direction);
                let bytes: u64 =
                    copies.map(|copy| number(copy, "bytes")).filter(|&bytes| bytes > 1 << 16).sum();
                assert_eq!(bytes, 4 << 20, "{context} {direction}");
            }
            if backend == "hsa" {
                machine.assert_matches_log(&events, &context);
            }
        }
    }
}
