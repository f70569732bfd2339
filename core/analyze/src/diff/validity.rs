//! Finds the reasons why the totals of two sides cannot be compared.

use std::collections::BTreeSet;

use prof_capture::Exit;

use super::filters::{has_time_limit, is_selected_by_name, list_selecting_filters};
use super::message::Message;
use super::noise::compute_mean;
use super::run::{Run, is_device_work};
use crate::names::listed;
use crate::units::count;
use crate::{CaptureSummary, Report};

const SIDE_NAMES: [&str; 2] = ["the baseline", "the new run"];
/// How far the launch counts of two time windows may differ while they hold the same work.
const MAX_WINDOW_MISMATCH: f64 = 0.02;

/// Of the first run of each side that has any, and of the sides together.
pub fn find_problems(sides: [&[Run]; 2]) -> Vec<Message> {
    let (reference, mut problems) = (&sides[0][0], Vec::new());
    for (side_name, runs) in SIDE_NAMES.into_iter().zip(sides) {
        let by_run = runs.iter().enumerate().map(|(index, run)| {
            let subject = match runs.len() {
                1 => side_name.into(),
                run_count => format!("{side_name} ({} of {run_count})", index + 1),
            };
            let predicates = check_run(run, reference).into_iter();
            Vec::from_iter(predicates.map(|predicate| Message {
                prefix: format!("{subject} {}", predicate.prefix),
                ..predicate
            }))
        });
        problems.extend(by_run.into_iter().find(|found| !found.is_empty()).unwrap_or_default());
    }
    problems.extend(check_time_window(sides));
    problems
}

/// Each message is a sentence without its subject.
fn check_run(run: &Run, reference: &Run) -> Vec<Message> {
    let report = &run.report;
    let checks = [
        report.captures.iter().find_map(check_termination),
        check_unfinished(report, &reference.report),
        check_kernels(run, reference),
        check_failed_work(report),
        check_losses(report),
        report.damaged.then(|| "has a corrupt or truncated capture".to_owned().into()),
        check_ranks(report, &reference.report),
        check_selection(run, reference),
    ];
    checks.into_iter().flatten().collect()
}

fn check_termination(capture: &CaptureSummary) -> Option<Message> {
    let predicate = match (capture.progress, capture.exit) {
        (_, Some(Exit::Signal(signal))) => format!("was killed by signal {signal}"),
        (_, Some(Exit::Code(code))) if code != 0 => format!("exited with status {code}"),
        ("running", _) => "is still running".into(),
        ("interrupted", _) => "was interrupted before its end was recorded".into(),
        _ => return None,
    };
    let rank = capture.rank.map(|rank| format!(" in rank {rank}")).unwrap_or_default();
    Some((predicate + &rank).into())
}

/// A call that the baseline also leaves unfinished is that of a thread which waits until exit.
fn check_unfinished(report: &Report, reference: &Report) -> Option<Message> {
    let expected = BTreeSet::from_iter(reference.unfinished.iter().map(|event| &event.name));
    let oldest = report.unfinished.iter().find(|event| {
        is_device_work(&event.kind) || (&*event.kind == "call" && !expected.contains(&event.name))
    })?;
    let prefix = format!("hung or ended early: the {} ", oldest.kind);
    Some(Message::new(prefix, &oldest.name, " never finished"))
}

fn check_kernels(run: &Run, reference: &Run) -> Option<Message> {
    let report = &run.report;
    if let Some(untimed) = report.kernels.iter().find(|row| row.timed == 0) {
        return Some(Message::new("has no times for the kernel ", &untimed.name, ""));
    }
    if let Some(row) = report.kernels.iter().find(|row| row.is_estimate && row.error_ns.is_none()) {
        let prefix = "timed too few launches of a launch shape to estimate the kernel ";
        return Some(Message::new(prefix, &row.name, ""));
    }
    // A program that only copies, or a filter that selects calls, has no kernel on either side.
    let has_other_subject = report.device_work().next().is_some() || is_selected_by_name(report);
    let is_kernel_expected = !reference.report.kernels.is_empty() || !has_other_subject;
    (is_kernel_expected && report.kernels.is_empty()).then(|| "ran no kernel".to_owned().into())
}

fn check_failed_work(report: &Report) -> Option<Message> {
    let failure = report.failed.iter().find(|failure| is_device_work(&failure.kind))?;
    let suffix = format!(" (status {}, count {})", failure.code, count(failure.count));
    Some(Message::new(format!("has a failed {}: ", failure.kind), &failure.name, suffix))
}

fn check_losses(report: &Report) -> Option<Message> {
    let largest = report.losses.iter().max_by_key(|loss| loss.count)?;
    Some(Message::new(format!("lost {} of its events: ", count(report.lost)), &largest.reason, ""))
}

fn check_ranks(report: &Report, reference: &Report) -> Option<Message> {
    let list_ranks = |report: &Report| {
        BTreeSet::from_iter(report.captures.iter().map(|it| it.rank.unwrap_or(0)))
    };
    let mut missing = &list_ranks(reference) - &list_ranks(report);
    missing.extend(&report.missing_ranks);
    let ranks = listed(missing.iter().map(u32::to_string));
    (!missing.is_empty()).then(|| format!("has no capture of rank {ranks}").into())
}

fn check_selection(run: &Run, reference: &Run) -> Option<Message> {
    let [own, expected] = [run, reference].map(|run| list_selecting_filters(&run.report).join(" "));
    let describe = |flags: &str| if flags.is_empty() { "none".to_owned() } else { flags.into() };
    let both = format!("{} against {}", describe(&own), describe(&expected));
    (own != expected).then(|| Message::new("has other filters than the baseline: ", &both, ""))
}

fn check_time_window(sides: [&[Run]; 2]) -> Option<Message> {
    let [before, after] =
        sides.map(|runs| compute_mean(&Vec::from_iter(runs.iter().map(Run::count_launches))));
    let is_mismatch = (after - before).abs() > before * MAX_WINDOW_MISMATCH;
    (is_mismatch && has_time_limit(&sides[0][0].report)).then(|| {
        let [before, after] = [before, after].map(|launch_count| count(launch_count as u64));
        Message::from(format!(
            "the time window holds {before} launches before and {after} after. \
             Select the same work with --dispatches, --frames or --range"
        ))
    })
}
