//! Finds the rank that holds the others up.

use prof_capture::{Category, Name};

use super::Advice;
use super::rules::Case;
use crate::units::duration;
use crate::{CaptureSummary, Report};

/// A kernel of RCCL, NCCL or MSCCL. Most of its time may be spent waiting for other ranks.
pub fn is_collective(name: &Name) -> bool {
    let function = name.text.strip_prefix("void ").unwrap_or(&name.text);
    name.category == Category::Kernel
        && ["nccl", "rccl", "msccl"].iter().any(|library| function.starts_with(library))
}

pub fn slow_rank(report: &Report, cases: &[&Case]) -> Option<Advice> {
    let mut ranks: Vec<&Case> =
        cases.iter().copied().filter(|it| it.capture.rank.is_some()).collect();
    if ranks.len() < 2 {
        return None;
    }
    // The last to reach a collective waits least in it, whether its device or its host made it late.
    let has_collectives = ranks.iter().all(|case| case.capture.collective_ns > 0);
    if has_collectives {
        ranks.sort_by_key(|case| std::cmp::Reverse(case.capture.collective_ns));
    } else {
        ranks.sort_by_key(|case| case.capture.work_ns);
    }
    let (case, others) = ranks.split_last()?;
    let slow = case.capture;
    let typical = |value: fn(&CaptureSummary) -> u64| {
        let mut values: Vec<u64> = others.iter().map(|case| value(case.capture)).collect();
        values.sort_unstable();
        values[values.len() / 2]
    };
    let (work_ns, collective_ns) = (typical(|it| it.work_ns), typical(|it| it.collective_ns));
    let mut evidence = vec![format!(
        "its own device work took {}, against a median of {} on the other ranks",
        duration(slow.work_ns),
        duration(work_ns)
    )];
    let saving_ns = if has_collectives {
        evidence.push(format!(
            "they spent {} in collective kernels, waiting for it; it spent {}",
            duration(collective_ns),
            duration(slow.collective_ns)
        ));
        collective_ns - slow.collective_ns
    } else {
        (slow.work_ns - work_ns).min(case.active_ns)
    };
    let is_its_own = |row: &&crate::Row| {
        row.spread.is_some_and(|it| std::ptr::eq(&report.captures[it.max_capture], slow))
    };
    let excess = |row: &&crate::Row| row.spread.map(|it| it.max_total_ns - it.min_total_ns);
    let culprit = report.device_work().filter(is_its_own).max_by_key(excess);
    if let Some(row) = culprit.filter(|row| excess(row) > Some(saving_ns / 4)) {
        let name = crate::names::shortened(&row.name, 48);
        evidence.push(format!("the largest difference is in {name}"));
    }
    (case.is_worth(saving_ns) && saving_ns >= case.active_ns / 6).then(|| Advice {
        id: "slow-rank",
        summary: format!(
            "Rank {} on {} is slower than the others",
            slow.rank.unwrap_or(0),
            slow.host
        ),
        saving_ns,
        evidence,
        fix: "Share the work out evenly. If it is even already, check that rank's device, its \
              clocks, its CPU binding and its input.",
    })
}
