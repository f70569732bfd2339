//! The HSA and HIP plugins on the simulated driver, beside rocm-trace-lite and roctracer.
//!
//! `--peer` is a folder with `librtl.so`, `libroctracer_tool.so` and the libraries that they need.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use prof_amdkit::{Rocm, Simulator, code_object};
use prof_testkit::Sandbox;
use serde_json::Value;

use crate::Bench;
use crate::measure::{Spread, interleave, timed};

const ROCM: Rocm = Rocm::V6_3;
const PEER_OUTPUT: &str = "peer";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Variant {
    Untraced,
    Prof(&'static [&'static str]),
    /// The program sends counter packets itself, in this mode.
    Bare(&'static str),
    TraceLite,
    Roctracer,
}

const PROF: Variant = Variant::Prof(&[]);
const IN_PLACE: Variant = Variant::Prof(&["--set", "hip.intercept_queues=false"]);
const PAUSED: Variant = Variant::Prof(&["--start-paused"]);
const HSA_ALONE: Variant = Variant::Prof(&["-b", "hsa"]);

/// Those of `hsa_test`.
const COUNTERS: &str = "--counters=SQ_WAVES,SQ_INST_CYCLES_SALU,GRBM_COUNT,GRBM_GUI_ACTIVE";
const COUNTING: Variant = Variant::Prof(&[COUNTERS]);
const COUNTING_NONE: Variant = Variant::Prof(&["--counters=SALUBusy", "--kernel=none"]);
const COUNTING_OTHERS: Variant = Variant::Prof(&["--counter-file=others.txt"]);

struct Workload {
    /// The program and its arguments, but for the number of steps.
    command: Vec<PathBuf>,
    steps: u64,
    events_a_step: u64,
}

struct Sample {
    ns: f64,
    peak_mib: f64,
    bytes: f64,
}

impl Variant {
    fn label(self) -> String {
        match self {
            Self::Untraced => "untraced".into(),
            COUNTING => "prof --counters".into(),
            Self::Prof(flags) => format!("prof {}", flags.join(" ")),
            Self::Bare(_) => "the same packets, without prof".into(),
            Self::TraceLite => "rocm-trace-lite".into(),
            Self::Roctracer => "roctracer".into(),
        }
    }

    /// All of the program's threads, the simulator's too, share one CPU: its time is then their sum.
    fn command(self, bench: &Bench, simulator: &Simulator) -> Command {
        let mut command = match self {
            Self::Prof(flags) => bench.sandbox.profile(flags, "taskset"),
            _ => bench.sandbox.command("taskset"),
        };
        // rocm-trace-lite drops kernels of no length.
        simulator.attach(&mut command).env_remove("SIMKFD_LOG").env("SIMKFD_KERNEL_NS", "10");
        command.env("LD_LIBRARY_PATH", simulator.fake_aqlprofile());
        let peer = |library| format!("{}/{library}", bench.peer.as_ref().unwrap().display());
        match self {
            Self::TraceLite => command.env("HSA_TOOLS_LIB", peer("librtl.so")).envs([
                ("RTL_MODE", "standard"),
                ("RTL_OUTPUT", &format!("{PEER_OUTPUT}/trace.db")),
            ]),
            // With its smallest buffer, which is its fastest setting.
            Self::Roctracer => command
                .env(
                    "HSA_TOOLS_LIB",
                    [peer("libroctracer64.so"), peer("libroctracer_tool.so")].join(" "),
                )
                .envs([
                    ("ROCTRACER_DOMAIN", "hip"),
                    ("ROCTRACER_BUFFER_SIZE", "4096"),
                    ("ROCP_OUTPUT_DIR", PEER_OUTPUT),
                ]),
            _ => &mut command,
        };
        command.args(["--cpu-list", "0"]);
        command
    }

    fn measure(self, bench: &Bench, simulator: &Simulator, workload: &Workload) -> Sample {
        let (capture, peer_output) =
            (bench.sandbox.path(Sandbox::CAPTURE), bench.sandbox.path(PEER_OUTPUT));
        let _ = (fs::remove_file(&capture), fs::remove_dir_all(&peer_output));
        fs::create_dir(&peer_output).unwrap();
        let mut command = self.command(bench, simulator);
        let mut words = workload.command.clone();
        if let (Self::Bare(mode), Some(last)) = (self, words.last_mut()) {
            *last = mode.into();
        }
        let (_, output) = timed(command.args(words).arg(workload.steps.to_string()));
        let report: Value =
            serde_json::from_str(output.lines().find(|line| line.starts_with('{')).unwrap())
                .unwrap();

        let files =
            fs::read_dir(peer_output).unwrap().map(|file| file.unwrap().path()).chain([capture]);
        let bytes: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        assert_eq!(
            bytes == 0,
            matches!(self, Self::Untraced | Self::Bare(_)),
            "{} wrote nothing",
            self.label()
        );
        // rocm-trace-lite records the kernel and no calls.
        let events =
            workload.steps * if self == Self::TraceLite { 1 } else { workload.events_a_step };
        let [ns, peak_kib] = ["ns", "peak_kib"].map(|field| report[field].as_f64().unwrap());
        Sample { ns, peak_mib: peak_kib / 1024.0, bytes: bytes as f64 / events as f64 }
    }
}

fn compare(
    bench: &Bench,
    simulator: &Simulator,
    title: &str,
    workload: Workload,
    variants: &[Variant],
) {
    if !bench.begin(&format!("{title}, {} of them", workload.steps)) {
        return;
    }
    let is_there = |variant: &&Variant| {
        matches!(variant, Variant::Prof(_) | Variant::Bare(_)) || bench.peer.is_some()
    };
    let variants: Vec<_> =
        [&Variant::Untraced].into_iter().chain(variants.iter().filter(is_there)).collect();
    let samples =
        interleave(bench.rounds, &variants, |variant| variant.measure(bench, simulator, &workload));
    let column = |variant: usize, part: fn(&Sample) -> f64| {
        samples[variant].iter().map(part).collect::<Vec<_>>()
    };
    println!("  {:40}{:28}{:28}{:28}bytes an event", "", "ns", "ns added", "MiB added");
    for (at, variant) in variants.iter().enumerate() {
        let added = |part| Spread::added(&column(at, part), &column(0, part));
        let (ns, bytes) =
            (Spread::of(column(at, |it| it.ns)), Spread::of(column(at, |it| it.bytes)));
        println!(
            "  {:40}{ns:.0}{:.0}{}{bytes}",
            variant.label(),
            added(|it| it.ns),
            added(|it| it.peak_mib)
        );
    }
}

pub fn run(bench: &Bench) {
    let simulator = Simulator::new(bench.sandbox.path("simulator"), 1);
    let compare = |title, workload, variants: &[Variant]| {
        compare(bench, &simulator, title, workload, variants)
    };
    let hip = |mode: &str, steps, events_a_step| Workload {
        command: vec![ROCM.hip_test(), mode.into()],
        steps,
        events_a_step,
    };
    // A launch is three calls and a kernel. Directly on HSA it is four calls and a kernel.
    compare(
        "HIP launches",
        hip("launches", 50_000, 4),
        &[PROF, IN_PLACE, PAUSED, Variant::TraceLite, Variant::Roctracer],
    );
    compare("HIP launches", hip("launches", 500_000, 4), &[PROF]);
    compare("HIP calls", hip("calls", 500_000, 1), &[PROF, PAUSED, Variant::Roctracer]);
    let command = vec![ROCM.hsa_test(), code_object(), "signals".into()];
    let signals = Workload { command, steps: 50_000, events_a_step: 5 };
    compare("HSA dispatches with signals of their own", signals, &[HSA_ALONE, PAUSED]);

    for (title, mode, steps) in [
        ("Counters, with a wait after each dispatch", "counted-groups-of-1", 5000),
        ("Counters, with a wait after 20 dispatches", "counted-groups-of-20", 20_000),
        ("Counters, with a wait after 200 dispatches", "counted-groups-of-200", 50_000),
    ] {
        let command = vec![ROCM.hsa_test(), code_object(), mode["counted-".len()..].into()];
        compare(
            title,
            Workload { command, steps, events_a_step: 5 },
            &[Variant::Bare(mode), COUNTING],
        );
    }
    bench.sandbox.write("others.txt", "pmc: SALUBusy\nkernel: none\n");
    let filtered = [PROF, COUNTING_NONE, COUNTING_OTHERS];
    compare("Counters, outside the filter", hip("launches", 50_000, 4), &filtered);
    for steps in [1000, 1_000_000] {
        compare("Counters on HIP launches", hip("launches", steps, 4), &[COUNTING]);
    }
}
