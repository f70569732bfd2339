//! `prof doctor` beside `clinfo -l` and the runtimes' own smallest programs, `prof explain` on
//! large logs, and the planning of counters.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;

use prof_amdkit::{Rocm, Simulator};
use prof_testkit::Run;
use prof_testkit::opencl::workload;

use crate::Bench;
use crate::measure::{Spread, interleave, peak_memory, timed};

type Variant<'a> = (&'a str, &'a dyn Fn() -> Command);

pub fn run(bench: &Bench) {
    let sandbox = &bench.sandbox;
    let program = |path: std::path::PathBuf, arguments: &[&str]| {
        let mut command = sandbox.command(path);
        command.args(arguments);
        command
    };
    let simulator = Simulator::new(sandbox.path("simulator"), 2);
    let with_rocm = |mut command: Command| {
        simulator.attach(&mut command).env("LD_LIBRARY_PATH", Rocm::V6_3.libraries());
        command
    };
    let hip_test = Rocm::V6_3.hip_test();
    let for_program = ["doctor", "--no-probes", "--", hip_test.to_str().unwrap()];

    if bench.begin("Static checks, ms (target: 0.25 of the first)") {
        compare(
            bench.rounds,
            &[
                ("clinfo -l", &|| program("clinfo".into(), &["-l"])),
                ("prof doctor --no-probes", &|| sandbox.prof(&["doctor", "--no-probes"])),
                ("the same with ROCm and a HIP program", &|| with_rocm(sandbox.prof(&for_program))),
            ],
        );
    }
    if bench.begin("Probes on PoCL, ms (target: 1.5 of the first)") {
        compare(
            bench.rounds,
            &[
                ("one OpenCL kernel", &|| program(workload("cl_launch_storm"), &["1", "1"])),
                ("prof doctor -b opencl", &|| sandbox.prof(&["doctor", "-b", "opencl"])),
                ("prof doctor", &|| sandbox.prof(&["doctor"])),
            ],
        );
    }
    if bench.begin("Probes with ROCm as well, ms (target: 1.5 of the first)") {
        compare(
            bench.rounds,
            &[
                ("one HIP kernel", &|| with_rocm(program(hip_test.clone(), &["status"]))),
                ("prof doctor -b hip,hsa", &|| {
                    with_rocm(sandbox.prof(&["doctor", "-b", "hip,hsa"]))
                }),
                ("prof doctor", &|| with_rocm(sandbox.prof(&["doctor"]))),
            ],
        );
    }
    if bench.begin("Planning counters on gfx90a, ms") {
        let listed = sandbox.prof(&["counters", "--json", "--arch", "gfx90a"]).run().json();
        let items = ["metrics", "counters"].map(|kind| listed[kind].as_array().unwrap());
        let names: Vec<_> =
            items.into_iter().flatten().filter_map(|it| it["name"].as_str()).collect();
        let libraries =
            std::env::join_paths([simulator.fake_aqlprofile(), Rocm::V6_3.libraries()]).unwrap();
        let plan = |names: &[&str]| {
            let mut command = with_rocm(sandbox.prof(&["run", "--dry-run"]));
            command
                .args(names.iter().map(|name| format!("--counters={name}")))
                .args(["--", "true"]);
            command.env("LD_LIBRARY_PATH", &libraries);
            command
        };
        compare(
            bench.rounds,
            &[
                ("prof run --dry-run", &|| plan(&[])),
                ("with every metric and more, 100 in all", &|| plan(&names[..100])),
                (&format!("with all {}", names.len()), &|| plan(&names)),
            ],
        );
    }
    if bench.begin("explain, ms and peak MiB (target: 10 times the time, under 64 MiB)") {
        explain(bench);
    }
}

/// Gives each variant's time, and its ratio to the first within each round.
fn compare(rounds: usize, variants: &[Variant]) {
    let time = |(_, command): &Variant| timed(&mut command()).0.as_secs_f64() * 1e3;
    let times = interleave(rounds, variants, time);
    for ((label, _), rounds) in variants.iter().zip(&times) {
        let ratio = Spread::of(rounds.iter().zip(&times[0]).map(|(time, first)| time / first));
        println!("  {label:40} {} {ratio:.2}", Spread::of(rounds.iter().copied()));
    }
}

fn explain(bench: &Bench) {
    let logs = [("100 MB", 100_000_000), ("1 GB", 1_000_000_000)];
    for (name, size) in logs {
        write_log(&mut BufWriter::new(File::create(bench.sandbox.path(name)).unwrap()), size);
    }
    let commands = logs.map(|(name, _)| move || bench.sandbox.prof(&["explain", name]));
    compare(bench.rounds.min(3), &[(logs[0].0, &commands[0]), (logs[1].0, &commands[1])]);
    for ((name, _), command) in logs.iter().zip(commands) {
        let (mebibytes, output) = peak_memory(&mut command(), |_| {});
        assert!(output.contains("drv-pcie-atomics"), "{output}");
        println!("  {name:40} {mebibytes:.1} MiB");
    }
}

/// HIP's own call log, which is full of words that rules look for, with one failure at the end.
fn write_log(log: &mut impl Write, size: usize) {
    let (mut random, mut written) = (fastrand::Rng::with_seed(1), 0);
    while written < size {
        let (time, address) = (random.u32(..), random.u64(..) >> 16);
        let lines = format!(
            ":3:hip_module.cpp           :678 : {time} us: [pid:41 tid:0x{address:x}] \x1b[32m hipLaunchKernel ( 0x{address:x}, {{256,1,1}}, stream:<null> ) \x1b[0m\n\
             :3:rocvirtual.cpp           :798 : {time} us: [pid:41 tid:0x{address:x}] Arg0: Ptr 0x{address:x} obj:[0x{address:x}]\n\
             :3:hip_error.cpp            :36  : {time} us: [pid:41 tid:0x{address:x}] hipGetLastError: Returned hipSuccess\n\
             [rank3] step {time}: loss 0.{address}, loaded /opt/rocm/lib/librocblas.so.4, no error\n"
        );
        log.write_all(lines.as_bytes()).unwrap();
        written += lines.len();
    }
    writeln!(log, ":1:rocvirtual.cpp: Pcie atomics not enabled, hostcall not supported").unwrap();
}
