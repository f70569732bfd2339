//! A program cannot tell that it runs under `prof`: each case runs with and without it, on every backend.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use prof_amdkit::{Rocm, Simulator};
use prof_testkit::opencl::{self, Pocl};
use prof_testkit::{Finished, Run, Sandbox, built_once, compile_c, repository, vulkan, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Backend {
    Pocl,
    /// PoCL's device that runs commands inside the enqueue call, and has no threads.
    PoclBasic,
    /// Between commands it has no threads.
    Oclgrind,
    Vulkan,
    Hip,
}

use Backend::*;

const EVERY_API: &[Backend] = &[Pocl, Vulkan, Hip];
/// The others keep threads of their own until the process exits.
const THREADLESS_AFTER_CLOSE: &[Backend] = &[PoclBasic, Oclgrind, Vulkan];

/// ThreadSanitizer does not see these libraries' atomics, and reports different races in each run.
const ROCM_SUPPRESSIONS: &str = "called_from_lib:libamdhip64.so\n\
    called_from_lib:libhsa-runtime64.so\n\
    called_from_lib:libsimkfd.so\n";

#[derive(Debug)]
struct Case {
    /// The arguments of `tests/workloads/transparency/program.c`. Each `launch` is 10 kernels.
    steps: &'static str,
    backends: &'static [Backend],
    /// The value for `-fsanitize`.
    sanitizer: Option<&'static str>,
    is_stdin_closed: bool,
    /// The kernels that the capture must have, with their times.
    kernel_count: u64,
    /// Part of what the program prints without `prof`, which shows that the case tests what it should.
    expected_output: &'static str,
}

const PLAIN: Case = Case {
    steps: "",
    backends: EVERY_API,
    sanitizer: None,
    is_stdin_closed: false,
    kernel_count: 10,
    expected_output: "",
};

const CASES: &[Case] = &[
    Case { steps: "open launch wait sleep descriptors signal-state close exit-7", ..PLAIN },
    Case { steps: "open launch wait sleep descriptors", is_stdin_closed: true, ..PLAIN },
    Case {
        steps: "open launch wait signal-group signal-leader terminate-group",
        expected_output: "signals received: 1",
        ..PLAIN
    },
    // Work in flight at exit.
    Case { steps: "open launch wait launch", kernel_count: 20, ..PLAIN },
    Case {
        steps: "open launch-at-exit launch wait",
        kernel_count: 20,
        expected_output: "exit handler",
        ..PLAIN
    },
    Case {
        steps: "launch-at-exit open launch wait",
        backends: &[Vulkan, Hip],
        kernel_count: 20,
        expected_output: "exit handler",
        ..PLAIN
    },
    Case {
        steps: "open signal-state-at-exit launch wait close pthread_exit",
        backends: THREADLESS_AFTER_CLOSE,
        ..PLAIN
    },
    Case {
        steps: "open signal-state-at-exit launch wait pthread_exit",
        backends: &[PoclBasic, Oclgrind],
        ..PLAIN
    },
    Case {
        steps: "open launch wait close unshare",
        backends: THREADLESS_AFTER_CLOSE,
        expected_output: "unshare: 0",
        ..PLAIN
    },
    Case {
        steps: "open launch wait unshare",
        backends: &[PoclBasic],
        expected_output: "unshare: 0",
        ..PLAIN
    },
    Case { steps: "open launch sleep wait close", sanitizer: Some("address"), ..PLAIN },
    Case { steps: "open launch sleep wait", sanitizer: Some("leak"), ..PLAIN },
    Case {
        steps: "open launch wait fork",
        backends: &[PoclBasic],
        sanitizer: Some("leak"),
        ..PLAIN
    },
    Case {
        steps: "open launch sleep threads sleep wait close",
        sanitizer: Some("thread"),
        kernel_count: 130,
        ..PLAIN
    },
    Case {
        steps: "open launch wait race close",
        backends: &[Pocl],
        sanitizer: Some("thread"),
        expected_output: "ThreadSanitizer: data race",
        ..PLAIN
    },
];

fn build_program(sanitizer: Option<&str>) -> PathBuf {
    let sources = ["program.c", "backend.h"]
        .map(|name| repository().join("tests/workloads/transparency").join(name));
    let flag = sanitizer.map_or("-g".into(), |name| format!("-fsanitize={name}"));
    built_once(&format!("transparency{flag}"), &sources, |output| {
        compile_c(&sources[0], output, &[&flag]);
    })
}

impl Backend {
    fn build_library(self) -> PathBuf {
        // Debian's ROCm needs a C library of its own, which the system's sanitizers do not match.
        let rocm = Rocm::V6_3;
        match self {
            Pocl | PoclBasic | Oclgrind => opencl::library("cl_backend"),
            Vulkan => vulkan::library("vk_backend"),
            Hip => rocm.build("hip_backend.so", "hip_backend.hip", &[&rocm.hip_library()]),
        }
    }

    fn select(self, command: &mut Command, simulator: &Simulator) {
        match self {
            Pocl => Pocl::System.select(command),
            PoclBasic => Pocl::System.select(command).env("POCL_DEVICES", "basic"),
            Oclgrind => command.env("OCL_ICD_VENDORS", opencl::OCLGRIND),
            Vulkan => vulkan::on_lavapipe(command),
            // The simulated driver is preloaded, and so comes before the sanitizer's runtime.
            Hip => simulator
                .attach(command)
                .env("ASAN_OPTIONS", "verify_asan_link_order=0")
                .env("TSAN_OPTIONS", "suppressions=suppressions.txt"),
        };
    }
}

/// What must be the same with and without `prof`.
#[derive(Debug, PartialEq, Eq)]
struct Observation {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Observation {
    fn new(case: &Case, Finished { status, stdout, stderr, .. }: Finished) -> Self {
        let stderr = if case.sanitizer.is_some() { summarize_reports(&stderr) } else { stderr };
        Self { status, stdout, stderr }
    }
}

/// Drops addresses and process ids from a sanitizer's reports.
fn summarize_reports(stderr: &str) -> String {
    let is_stable = |line: &&str| line.starts_with("SUMMARY") || line.contains("libprof");
    stderr.lines().filter(is_stable).collect::<Vec<_>>().join("\n")
}

fn count_timed_kernels(sandbox: &Sandbox) -> u64 {
    let report = sandbox.prof(&["report", "--json", Sandbox::CAPTURE]).run();
    // While the run starts, there is no capture yet.
    if report.status != 0 {
        return 0;
    }
    report.json()["kernels"][0]["timed"].as_u64().unwrap_or(0)
}

fn check_case(case: &Case, backend: Backend) {
    let sandbox = crate::sandbox();
    let simulator = Simulator::new(sandbox.path("simulator"), 1);
    let observe = |mut command: Command| {
        // GCC 12's sanitizers cannot start under the address randomisation of recent kernels.
        command.arg("-R").arg(build_program(case.sanitizer)).arg(backend.build_library());
        backend.select(command.args(case.steps.split(' ')), &simulator);
        if case.is_stdin_closed {
            let close_stdin = || {
                // SAFETY: nothing in the child uses the descriptor.
                unsafe { libc::close(0) };
                Ok(())
            };
            // SAFETY: `close` is async-signal-safe.
            unsafe { command.pre_exec(close_stdin) };
        }
        Observation::new(case, command.process_group(0).run_within(45))
    };
    sandbox.write("suppressions.txt", ROCM_SUPPRESSIONS);
    let gate_file = sandbox.write("may_exit", "");
    // The first run fills the driver's kernel cache, and its compiler leaks.
    if case.sanitizer.is_some() {
        observe(sandbox.command("setarch"));
    }
    let alone = observe(sandbox.command("setarch"));
    let output = format!("{}{}", alone.stdout, alone.stderr);
    assert!(output.contains(case.expected_output), "{backend:?} {case:?}: {alone:#?}");

    fs::remove_file(&gate_file).unwrap();
    let profiled = std::thread::scope(|scope| {
        let run = scope.spawn(|| observe(sandbox.profile(&["-q"], "setarch")));
        if case.steps.contains("launch-at-exit") {
            wait_until("the exit handler's kernels are recorded or the run has ended", || {
                run.is_finished() || count_timed_kernels(&sandbox) == case.kernel_count
            });
            fs::write(&gate_file, "").unwrap();
        }
        run.join().unwrap()
    });
    assert_eq!(profiled, alone, "{backend:?} {case:?}");
    assert_eq!(count_timed_kernels(&sandbox), case.kernel_count, "{backend:?} {case:?}");
}

/// Runs every case, so that one failure does not hide the others.
fn check_cases(backends: &[Backend]) {
    let mut failures = Vec::new();
    for case in CASES {
        for &backend in case.backends.iter().filter(|backend| backends.contains(backend)) {
            if std::panic::catch_unwind(|| check_case(case, backend)).is_err() {
                failures.push((backend, case.steps, case.sanitizer));
            }
        }
    }
    assert_eq!(failures, []);
}

#[test]
fn opencl_programs_behave_as_they_do_alone() {
    check_cases(&[Pocl, PoclBasic, Oclgrind]);
}

#[test]
fn vulkan_programs_behave_as_they_do_alone() {
    check_cases(&[Vulkan]);
}

#[test]
fn hip_programs_behave_as_they_do_alone() {
    check_cases(&[Hip]);
}
