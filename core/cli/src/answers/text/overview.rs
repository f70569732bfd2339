//! The first screen.

use colored::Colorize;
use prof_analyze::names::{cut, shortened, width};
use prof_analyze::units::{count, duration, percent, share};
use prof_analyze::{CaptureSummary, DeviceUse, Report, Share, TableTotal};
use prof_capture::Exit;

use super::estimates::{format_duration, format_share, write_withheld};
use super::first;
use crate::answers::page::Page;

const DEVICES_LISTED: usize = 8;

pub fn ending(capture: &CaptureSummary) -> String {
    match capture.exit {
        Some(Exit::Code(code)) => format!("exit code {code}"),
        Some(Exit::Signal(signal)) => format!("killed by signal {signal}"),
        None if capture.progress == "running" => "still running".into(),
        None => capture.progress.into(),
    }
}

pub fn headline(page: &mut Page, report: &Report) {
    let Some(capture) = report.captures.first() else { return };
    let what = match (report.captures.len(), capture.rank) {
        (1, None) => ending(capture),
        (1, Some(rank)) => format!("rank {rank}, {}", ending(capture)),
        (ranks, Some(_)) => format!("{ranks} ranks"),
        (captures, None) => format!("{captures} captures"),
    };
    let facts =
        format!("{}, {} events, {what}", duration(report.duration_ns), count(report.events));
    let command = cut(
        &capture.command.join(" "),
        page.columns().min(100).saturating_sub(facts.len() + 2).max(24),
    );
    page.styled("", &format!("{command}: {facts}"), |line| line.bold());
    if !report.filters.is_empty() {
        page.styled("Filters: ", &report.filters.join(" "), |line| line.yellow());
    }
    if !report.missing_ranks.is_empty() {
        let ranks = super::rank_list(&report.missing_ranks);
        let text = format!("No capture was found for rank {ranks}: the figures leave it out.");
        page.styled("", &text, |line| line.yellow());
    }
    if report.lost > 0 || report.damaged {
        page.styled("", "The capture is not complete: see the end.", |line| line.yellow());
    }
}

/// A capture with no events has a message of its own.
pub fn write_no_kernel(page: &mut Page, report: &Report) {
    if let Some(text) = report.no_kernel.as_ref().filter(|_| report.events > 0) {
        page.styled("", text, |line| line.yellow());
    }
}

fn describe_utilization(device: &DeviceUse) -> String {
    let (Some(busy_ns), Some(idle_ns)) = (device.busy_ns, device.idle_ns) else {
        return match device.timed_span_ns {
            0 => "has no timed work".into(),
            span_ns => format!(
                "ran the timed work for {}, spread over {}",
                duration(device.timed_busy_ns),
                duration(span_ns)
            ),
        };
    };
    let errors = device.errors;
    let share = Share { fraction: device.busy_share, error: errors.map(|it| it.busy_share_error) };
    format!(
        "was busy for {}, {} of the run, and idle for {} in between",
        format_duration(busy_ns, device.is_estimate, errors.map(|it| it.busy_error_ns)),
        format_share(share),
        format_duration(idle_ns, device.is_estimate, errors.map(|it| it.idle_error_ns)),
    )
}

fn write_withheld_utilization(page: &mut Page, report: &Report) {
    let reason = report.devices.iter().find_map(|device| device.withheld.as_ref());
    write_withheld(page, "Busy and idle time are", reason);
}

pub fn devices(page: &mut Page, report: &Report) {
    let describe = |device: &DeviceUse| {
        let rank = device.rank.filter(|_| report.captures.len() > 1);
        format!(
            "Device {}{} ({}, {}) {}.",
            device.number,
            rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default(),
            cut(&device.name, 32),
            device.backend,
            describe_utilization(device),
        )
    };
    first(page, &report.devices, DEVICES_LISTED, |page, devices| {
        devices.iter().for_each(|device| page.paragraph("", &describe(device)));
    });
    write_withheld_utilization(page, report);
}

/// For several captures.
fn write_utilization_range(page: &mut Page, report: &Report) {
    if report.devices.iter().any(|device| device.withheld.is_some()) {
        return write_withheld_utilization(page, report);
    }
    let mut shares = Vec::from_iter(report.devices.iter().map(|device| Share {
        fraction: device.busy_share,
        error: device.errors.map(|errors| errors.busy_share_error),
    }));
    shares.sort_by(|a, b| a.fraction.unwrap_or(0.0).total_cmp(&b.fraction.unwrap_or(0.0)));
    if let Some((&min, &max)) = shares.first().zip(shares.last()) {
        let (min, max) = (format_share(min), format_share(max));
        page.paragraph("", &format!("The devices were busy for {min} to {max} of the run."));
    }
}

pub fn where_the_time_went(page: &mut Page, report: &Report, is_filtered_by_name: bool) {
    if report.events == 0 {
        return;
    }
    page.heading("Where the time went");
    if report.captures.len() == 1 {
        devices(page, report);
    } else {
        write_utilization_range(page, report);
    }
    for (lead, rows) in
        [("Kernels", &report.kernels), ("Copies", &report.copies), ("Calls", &report.calls)]
    {
        let Some(top) = rows.iter().max_by_key(|row| row.total_ns) else { continue };
        let total = TableTotal::from_rows(rows);
        let time = format_duration(total.total_ns, total.is_estimate, total.error_ns);
        let share = format_share(total.compute_share(top.total_ns, top.error_ns));
        let summary = match top.share.fraction {
            _ if top.timed == 0 => continue,
            None => format!("{time} recorded, the largest part in "),
            Some(_) if is_filtered_by_name => {
                format!("{time} in those that match, {share} of it in ")
            }
            Some(_) => format!("{time} in all, {share} of it in "),
        };
        let name_columns = page.columns().saturating_sub(width(&summary) + 11).max(20);
        page.paragraph(&format!("  {lead:<8} "), &(summary + &shortened(&top.name, name_columns)));
    }
    if let [CaptureSummary { host_only_ns: Some(ns), duration_ns, .. }] = report.captures[..] {
        let (time, share) = (duration(ns), percent(share(ns, duration_ns)));
        page.paragraph(
            "  Host     ",
            &format!("{time} outside GPU calls with nothing queued, {share} of the run"),
        );
    }
}

pub fn advice(page: &mut Page, report: &Report) {
    if !report.advice.is_empty() {
        page.heading("Advice");
    } else if report.device_work().next().is_some() {
        page.blank();
        match &report.withheld.advice {
            None => page.paragraph("", "No advice: no rule found enough time to save."),
            reason => write_withheld(page, "Advice is", reason.as_ref()),
        }
    }
    for (index, advice) in report.advice.iter().enumerate() {
        let title = format!("{}: up to {} to gain", advice.summary, duration(advice.saving_ns));
        page.styled(&format!("{}. ", index + 1), &title, |line| line.yellow());
        advice.evidence.iter().for_each(|evidence| page.paragraph("   - ", evidence));
        page.paragraph("   Fix: ", advice.fix);
    }
}
