//! The rules that look at one capture.

use super::Advice;
use super::watch::{Evidence, Pattern, SMALL_COPY_BYTES};
use crate::names::shortened;
use crate::units::{bytes, count, duration, percent, share};
use crate::{CaptureSummary, Job, Report};

pub const HOST_BOUND: &str = "host-bound";

pub const ALL: [fn(&Case) -> Option<Advice>; 7] = [
    host_bound,
    launch_bound,
    needless_sync,
    small_copies,
    serial_copies,
    allocation_in_loop,
    build_in_loop,
];

/// What is known of one capture.
pub struct Case<'a> {
    job: &'a Job,
    evidence: &'a Evidence,
    pub capture: &'a CaptureSummary,
    /// From the first device work to the last.
    pub active_ns: u64,
    /// Summed over the capture's devices.
    busy_ns: u64,
    idle_ns: u64,
    devices: u64,
}

impl<'a> Case<'a> {
    pub fn new(job: &'a Job, report: &'a Report, source: usize, evidence: &'a Evidence) -> Self {
        let devices = report.devices.iter().filter(|device| device.source == source);
        let busy_ns = devices.clone().map(|it| it.timed_busy_ns).fold(0, u64::saturating_add);
        let span_ns = devices.clone().map(|it| it.timed_span_ns).fold(0, u64::saturating_add);
        Self {
            job,
            evidence,
            capture: &report.captures[source],
            active_ns: evidence.active.end - evidence.active.start,
            busy_ns,
            idle_ns: span_ns.saturating_sub(busy_ns),
            devices: devices.count().max(1) as u64,
        }
    }

    pub fn is_worth(&self, saving_ns: u64) -> bool {
        saving_ns >= (self.active_ns / 10).max(self.capture.duration_ns / 50).max(1_000_000)
    }

    /// Closing gaps saves no more than the devices were idle, and they were idle side by side.
    fn saving_from_gaps(&self, ns: u64) -> u64 {
        ns.min(self.idle_ns) / self.devices
    }

    fn worst(&self, pattern: &Pattern) -> String {
        shortened(&self.job.names[pattern.worst()].text, 48)
    }

    fn of_active(&self, ns: u64) -> String {
        let share = percent(share(ns, self.active_ns).min(1.0));
        format!(
            "{share} of the {} from the first device work to the last",
            duration(self.active_ns)
        )
    }
}

fn host_bound(case: &Case) -> Option<Advice> {
    let ns = case.evidence.host_only_ns;
    let mut evidence = vec![format!(
        "for {} nothing was queued and no GPU call was in progress: {}",
        duration(ns),
        case.of_active(ns)
    )];
    evidence.extend(case.evidence.longest_host_only.iter().map(|gap| {
        let at = gap.start.saturating_sub(case.job.start_ns());
        format!("one gap of {} begins at {}", duration(gap.end - gap.start), duration(at))
    }));
    (ns >= case.active_ns / 4).then(|| Advice {
        id: HOST_BOUND,
        summary: "The device is idle while the host works or waits".into(),
        saving_ns: ns,
        evidence,
        fix: "Queue the next work before the host does its own, or make the host's part faster; \
              a CPU profiler will show what it is.",
    })
}

fn launch_bound(case: &Case) -> Option<Advice> {
    let (gaps, run_ns) = (&case.evidence.launch_gaps, case.evidence.tiny_kernel_ns);
    (gaps.count >= 200 && gaps.ns >= run_ns / 2).then(|| Advice {
        id: "launch-bound",
        summary: "Tiny kernels cost about as much to launch as to run, or more".into(),
        saving_ns: case.saving_from_gaps(gaps.ns),
        evidence: vec![
            format!(
                "{} kernels ran for {} each, after the device had waited {} for each",
                count(gaps.count),
                duration(run_ns / gaps.count),
                duration(gaps.ns / gaps.count)
            ),
            format!("most of the waiting was for {}", case.worst(gaps)),
        ],
        fix: "Do more in each launch: fuse kernels, batch their inputs, or replay them as a graph.",
    })
}

fn needless_sync(case: &Case) -> Option<Advice> {
    let waits = &case.evidence.idle_waits;
    (waits.count >= 20).then(|| Advice {
        id: "needless-sync",
        summary: "The host waits for the device only to launch the next kernel".into(),
        saving_ns: case.saving_from_gaps(waits.ns),
        evidence: vec![
            format!(
                "{} waits, mostly in {}, were followed at once by a kernel, with no copy between",
                count(waits.count),
                case.worst(waits)
            ),
            format!("the device was idle for {} after each", duration(waits.ns / waits.count)),
        ],
        fix: "A queue keeps its kernels in order. Unless the host reads a result in between, \
              wait once, after the last.",
    })
}

fn small_copies(case: &Case) -> Option<Advice> {
    let copies = &case.evidence.small_copies;
    (copies.count >= 100).then(|| Advice {
        id: "small-copies",
        summary: "Many small copies each pay the fixed cost of a transfer".into(),
        saving_ns: (copies.ns / case.devices).min(case.active_ns),
        evidence: vec![
            format!(
                "{} copies between host and device were under {}, and {} on average",
                count(copies.count),
                bytes(SMALL_COPY_BYTES),
                bytes(case.evidence.small_copy_bytes / copies.count)
            ),
            format!(
                "each took {} with the idle time before it; most were {}",
                duration(copies.ns / copies.count),
                case.worst(copies)
            ),
        ],
        fix: "Gather the data and copy it in one piece, or keep it on the device.",
    })
}

fn serial_copies(case: &Case) -> Option<Advice> {
    let Evidence { large_copies: copies, kernel_ns, copy_rounds, blocking_copies, .. } =
        case.evidence;
    let could_overlap_ns = copies.ns.min(*kernel_ns);
    let work_ns = case.capture.work_ns.saturating_add(case.capture.collective_ns);
    let overlap_ns = work_ns.saturating_sub(case.busy_ns);
    let mut evidence = vec![
        format!(
            "{} large copies took {} and kernels {}, taking turns {} times",
            count(copies.count),
            duration(copies.ns),
            duration(*kernel_ns),
            count(*copy_rounds)
        ),
        format!("device work overlapped for {} in all", duration(overlap_ns)),
    ];
    if *blocking_copies > 0 {
        evidence.push(format!("{} of the copies blocked the host", count(*blocking_copies)));
    }
    (*copy_rounds >= 4 && overlap_ns < could_overlap_ns / 10).then(|| Advice {
        id: "serial-copies",
        summary: "Copies and kernels take turns and never overlap".into(),
        saving_ns: could_overlap_ns / case.devices,
        evidence,
        fix: "Where a batch does not depend on the last, copy it on a second queue, without \
              blocking and from pinned memory, while the last one runs.",
    })
}

fn repeated_calls(case: &Case, calls: &Pattern, rounds: u64) -> Vec<String> {
    vec![
        format!(
            "{} calls, mostly {}, came before {} launches of kernels that had run already",
            count(calls.count),
            case.worst(calls),
            count(rounds)
        ),
        format!("they took {}: {}", duration(calls.ns), case.of_active(calls.ns)),
    ]
}

fn allocation_in_loop(case: &Case) -> Option<Advice> {
    let Evidence { allocations, allocation_rounds, .. } = case.evidence;
    (*allocation_rounds >= 10).then(|| Advice {
        id: "allocation-in-loop",
        summary: "Memory is allocated or freed inside the loop".into(),
        saving_ns: case.saving_from_gaps(allocations.ns),
        evidence: repeated_calls(case, allocations, *allocation_rounds),
        fix: "Allocate once before the loop and reuse the buffers, or take them from a pool.",
    })
}

fn build_in_loop(case: &Case) -> Option<Advice> {
    let Evidence { builds, build_rounds, .. } = case.evidence;
    (*build_rounds >= 4).then(|| Advice {
        id: "build-in-loop",
        summary: "Kernels are compiled or loaded inside the loop".into(),
        saving_ns: case.saving_from_gaps(builds.ns),
        evidence: repeated_calls(case, builds, *build_rounds),
        fix: "Build each program once and keep it. Pass values that change as arguments, \
              not in the source.",
    })
}
