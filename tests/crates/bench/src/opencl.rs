//! The OpenCL plugin beside the untraced program, the driver's floor and cliloader.

use std::process::Command;

use prof_testkit::Sandbox;
use prof_testkit::opencl::workload;

use crate::Bench;
use crate::measure::timed;
use crate::storms;

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Untraced,
    Floor,
    Prof(&'static [&'static str]),
    PeerSummary,
    PeerTimeline,
}

const PROF: Variant = Variant::Prof(&[]);
const COUNTING: Variant = Variant::Prof(&["--set", "opencl.device_times=false"]);
const SAMPLING: Variant = Variant::Prof(&["--sample", "16"]);
const OUTSIDE_WINDOW: Variant = Variant::Prof(&["--dispatches", "999999999"]);

impl Variant {
    fn label(self) -> String {
        match self {
            Self::Untraced => "untraced".into(),
            Self::Floor => "floor".into(),
            Self::Prof(flags) => format!("prof {}", flags.join(" ")),
            Self::PeerSummary => "cliloader, summary only".into(),
            Self::PeerTimeline => "cliloader, timeline".into(),
        }
    }

    fn command(self, bench: &Bench, program: &str, arguments: &[u64]) -> Command {
        let path = workload(if self == Self::Floor { "cl_launch_floor" } else { program });
        // Nobody pays for removing the last round's output.
        let _ = std::fs::remove_file(bench.sandbox.path(Sandbox::CAPTURE));
        let _ = std::fs::remove_dir_all(bench.sandbox.path("peer"));
        let peer = |flags: [&str; 2]| {
            let mut peer = bench.sandbox.command(bench.peer.as_ref().unwrap());
            peer.args(["-q", "--dump-dir", "peer"]).args(flags).arg(&path);
            // Its fastest settings.
            peer.env("CLI_ToolOverheadTiming", "0")
                .env("CLI_ChromeTraceBufferingBlockingCallFlush", "0");
            peer.env("CLI_ChromePerformanceTimingEstimateQueuedTime", "1");
            peer
        };
        let mut command = match self {
            Self::Untraced | Self::Floor => bench.sandbox.command(&path),
            Self::Prof(flags) => bench.sandbox.profile(flags, &path),
            Self::PeerSummary => peer(["-h", "-d"]),
            Self::PeerTimeline => peer(["-ccl", "-cdt"]),
        };
        command.args(arguments.iter().map(u64::to_string));
        command
    }
}

fn compare(
    bench: &Bench,
    title: &str,
    own: &[Variant],
    program: &str,
    arguments: &[u64],
    unit: f64,
) {
    let peers = bench.peer.iter().flat_map(|_| [Variant::PeerSummary, Variant::PeerTimeline]);
    let variants: Vec<Variant> =
        [Variant::Untraced].into_iter().chain(own.iter().copied()).chain(peers).collect();
    storms::compare(
        bench,
        title,
        &variants,
        unit,
        |variant| variant.label(),
        |variant| variant.command(bench, program, arguments),
    );
}

fn sizes(bench: &Bench, title: &str, traced: Variant, program: &str, count: u64) {
    storms::sizes(bench, title, count, |is_traced, count| {
        if is_traced { traced } else { Variant::Untraced }.command(bench, program, &[count])
    });
}

pub fn run(bench: &Bench) {
    let (calls, launches) = ("cl_api_storm", "cl_launch_storm");
    timed(&mut PROF.command(bench, launches, &[9]));
    assert_eq!(
        bench.sandbox.report()["kernels"][0]["timed"],
        10,
        "prof does not see this device's kernels"
    );
    compare(
        bench,
        "Calls, 1 thread: ns a call",
        &[PROF, OUTSIDE_WINDOW],
        calls,
        &[500_000, 1],
        5e5,
    );
    compare(bench, "Calls, 2 threads: ns a call in each", &[PROF], calls, &[250_000, 2], 2.5e5);
    compare(
        bench,
        "Launches, clFinish every 1000: µs a launch",
        &[Variant::Floor, PROF, COUNTING, SAMPLING, OUTSIDE_WINDOW],
        launches,
        &[50_000, 1000],
        5e7,
    );
    compare(
        bench,
        "Launches, clFinish after each: µs a launch",
        &[Variant::Floor, PROF],
        launches,
        &[10_000, 1],
        1e7,
    );
    compare(bench, "One kernel: ms", &[PROF], launches, &[1, 1], 1e6);
    sizes(bench, "Memory and size, calls", PROF, calls, 2_000_000);
    sizes(
        bench,
        "Memory and size, calls, --keep-last 4MB",
        Variant::Prof(&["--keep-last", "4MB"]),
        calls,
        2_000_000,
    );
    sizes(bench, "Memory and size, launches", PROF, launches, 20_000);
}
