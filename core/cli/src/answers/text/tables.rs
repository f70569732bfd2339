//! The tables of figures.

use prof_analyze::units::{bytes, count, count_of, duration, rate};
use prof_analyze::{Bandwidth, CaptureSummary, MemoryUse, Report, Row, ShapeRow};

use super::estimates::{format_cell, format_share, write_withheld};
use super::first;
use crate::answers::page::{Line, Page};

/// Two backends may use one name. The search is bounded because a table can be very long.
const NAMESAKES_SOUGHT: usize = 1000;
const LEAKS_LISTED: usize = 3;

fn line(row: &Row, all: &[&Row], figures: Vec<String>) -> Line {
    let has_a_namesake =
        all.iter().take(NAMESAKES_SOUGHT).any(|it| it.name == row.name && it.index != row.index);
    let name = match &*row.kind {
        "kernel" | "copy" | "command" | "range" | "call" if !has_a_namesake => row.name.clone(),
        "kernel" | "copy" | "command" | "range" | "call" => {
            format!("{}: {}", row.backend, row.name)
        }
        kind => format!("{kind}: {}", row.name),
    };
    Line { figures, name, is_function: row.kind == "kernel" }
}

pub fn rows(page: &mut Page, report: &Report, title: &str, rows: &[&Row], top: usize) {
    if rows.is_empty() {
        return;
    }
    let has_statistics = rows.iter().any(|row| row.statistics.is_some());
    let has_times = rows.iter().any(|row| row.total_ns > 0);
    let has_device_times = rows[0].kind == "range";
    let figures = |row: &Row| {
        if !has_times {
            return vec![count(row.count)];
        }
        let timed = |ns| if row.timed == 0 { "-".into() } else { duration(ns) };
        let total = match row.timed {
            0 => "-".into(),
            _ => format_cell(row.total_ns, row.is_estimate, row.error_ns),
        };
        let mut figures =
            vec![total, format_share(row.share), count(row.count), timed(row.mean_ns)];
        if has_statistics {
            let quantiles = row.statistics.as_ref().map(|it| [it.median_ns, it.p99_ns]);
            figures.extend(quantiles.map_or(["-"; 2].map(Into::into), |both| both.map(timed)));
        }
        if has_device_times {
            let error_ns = row.device_error_ns;
            figures.push(
                row.device_ns
                    .map_or("-".into(), |ns| format_cell(ns, error_ns.is_some(), error_ns)),
            );
        }
        figures
    };
    let mut headings = match (has_times, has_statistics) {
        (false, _) => vec!["Count"],
        (true, false) => vec!["Total", "Share", "Count", "Mean"],
        (true, true) => vec!["Total", "Share", "Count", "Mean", "Median", "p99"],
    };
    headings.extend((has_times && has_device_times).then_some("Device"));
    headings.push("Name");
    page.heading(title);
    first(page, rows, top, |page, shown| {
        page.table(
            &headings,
            &Vec::from_iter(shown.iter().map(|row| line(row, rows, figures(row)))),
        )
    });
    if !has_times {
        return;
    }
    let shown = &rows[..rows.len().min(top)];
    if shown.iter().any(|row| row.is_estimate || row.device_error_ns.is_some()) {
        let quantiles =
            if has_statistics && !has_device_times { " Median and p99 are of those." } else { "" };
        let text =
            format!("Estimated, at 99% confidence, from the launches that were timed.{quantiles}");
        page.paragraph("~ ", &text);
    }
    if shown.iter().any(|row| row.share.fraction.is_none()) {
        write_withheld(page, "Shares are", report.withheld.share.as_ref());
    }
    if has_device_times && shown.iter().any(|row| row.device_ns.is_none()) {
        write_withheld(page, "Device time is", report.withheld.range_device_time.as_ref());
    }
}

pub fn write_shapes(page: &mut Page, report: &Report, top: usize) {
    let shapes = report.kernels.iter().flat_map(|row| row.shapes.iter().map(move |it| (row, it)));
    let mut shapes = Vec::from_iter(shapes);
    if shapes.is_empty() {
        return;
    }
    shapes.sort_by_key(|(_, shape)| std::cmp::Reverse(shape.total_ns));
    let make_line = |&(kernel, shape): &(&Row, &ShapeRow)| {
        let figures = vec![
            format_cell(shape.total_ns, shape.is_estimate, shape.error_ns),
            format_share(shape.share),
            count(shape.count),
            duration(shape.mean_ns),
            shape.shape.to_string(),
        ];
        line(kernel, &[], figures)
    };
    page.heading("Kernels whose time depends on the launch shape");
    first(page, &shapes, top, |page, shown| {
        let lines = Vec::from_iter(shown.iter().map(make_line));
        page.table(&["Total", "Share", "Count", "Mean", "Shape", "Name"], &lines)
    });
}

pub fn launches(page: &mut Page, report: &Report, top: usize) {
    let kernels: Vec<&Row> = report.kernels.iter().filter(|row| row.timed > 0).collect();
    // Another tool's files may have only the kernels' own times.
    if kernels.iter().all(|row| row.launch_ns.max(row.queue_ns) == Some(0)) {
        return;
    }
    let line = |row: &&Row| {
        let means = [row.launch_ns.unwrap_or(0), row.queue_ns.unwrap_or(0), row.mean_ns];
        line(row, &kernels, means.map(duration).into())
    };
    page.heading("Mean time in the launching call, in the queue and running");
    first(page, &kernels, top, |page, rows| {
        page.table(&["Launch", "Queue", "Run", "Name"], &Vec::from_iter(rows.iter().map(line)))
    });
}

pub fn bandwidth(page: &mut Page, report: &Report) {
    if report.bandwidth.is_empty() {
        return;
    }
    let line = |row: &Bandwidth| {
        let whole = |size| bytes(size).replace(".00 ", " ").replace(".0 ", " ");
        let size = match (row.from_bytes, row.below_bytes) {
            (0, Some(below)) => format!("under {}", whole(below)),
            (from, Some(below)) => format!("{} to {}", whole(from), whole(below)),
            (from, None) => format!("{} and over", whole(from)),
        };
        let rate = row.bytes_per_second.map_or("-".into(), rate);
        let figures = vec![rate, bytes(row.bytes), duration(row.total_ns), count(row.count), size];
        Line { figures, name: row.direction.clone(), is_function: false }
    };
    page.heading("Bandwidth");
    let lines = Vec::from_iter(report.bandwidth.iter().map(line));
    page.table(&["Rate", "Bytes", "Total", "Count", "Size", "Direction"], &lines);
}

pub fn memory(page: &mut Page, report: &Report, top: usize) {
    if report.memory.is_empty() {
        return;
    }
    let at = |ns: u64| duration(ns.saturating_sub(report.start_ns));
    let show = |page: &mut Page, usage: &MemoryUse| {
        let rank = usage.rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default();
        let mut text = format!("Process {}{rank}: ", usage.pid);
        if let Some(peak_bytes) = usage.verified_peak_bytes {
            text += &format!("peak {} at {}; ", bytes(peak_bytes), at(usage.peak_ns));
        }
        text += &count_of(usage.allocations, "allocation");
        match usage.never_freed.zip(usage.never_freed_bytes) {
            None => text += " recorded",
            Some((0, _)) if usage.allocations == 0 => {}
            Some((0, _)) => text += ", all freed",
            Some((leaks, size)) => {
                text += &format!(", {} never freed ({})", count(leaks), bytes(size))
            }
        }
        page.paragraph("", &text);
        for leak in usage.largest_never_freed.iter().take(LEAKS_LISTED) {
            let (size, time) = (bytes(leak.bytes), at(leak.start_ns));
            let text = format!("{size} allocated at {time} ({})", leak.name);
            page.paragraph("  - ", &text);
        }
    };
    let mut largest: Vec<&MemoryUse> = report.memory.iter().collect();
    largest.sort_by_key(|usage| std::cmp::Reverse(usage.peak_bytes));
    page.heading("Device memory");
    first(page, &largest, top, |page, all| all.iter().for_each(|usage| show(page, usage)));
    if let Some(usage) = largest.iter().find(|usage| usage.withheld.is_some()) {
        let has_peak = usage.verified_peak_bytes.is_some();
        let subject = if has_peak { "Leaks are" } else { "The peak and leaks are" };
        write_withheld(page, subject, usage.withheld.as_ref());
    }
}

/// Each rank, and the rows in which ranks differ most.
pub fn captures(page: &mut Page, report: &Report, top: usize) {
    if report.captures.len() < 2 {
        return;
    }
    let capture_line = |capture: &&CaptureSummary| {
        let late_ns = capture.start_ns - report.start_ns;
        let times = [capture.work_ns, capture.collective_ns, late_ns, capture.duration_ns];
        let ending = super::overview::ending(capture);
        let name = format!("{} on {}, {ending}", capture.label(), capture.host);
        Line { figures: times.map(duration).into(), name, is_function: false }
    };
    let mut busiest: Vec<&CaptureSummary> = report.captures.iter().collect();
    busiest.sort_by_key(|capture| std::cmp::Reverse(capture.work_ns));
    page.heading("Ranks, by their own device work");
    first(page, &busiest, top, |page, captures| {
        let lines = Vec::from_iter(captures.iter().map(capture_line));
        page.table(&["Work", "Collectives", "Start", "Length", "Capture"], &lines)
    });

    let rows = report.device_work().chain(&report.ranges).chain(&report.calls);
    let mut rows: Vec<_> = rows.filter_map(|row| Some((row, row.spread?))).collect();
    rows.sort_by_key(|(_, spread)| std::cmp::Reverse(spread.max_total_ns - spread.min_total_ns));
    let spread_line = |&(row, spread): &(&Row, prof_analyze::RankSpread)| {
        let rank = |index: usize| report.captures[index].rank.unwrap_or(index as u32).to_string();
        let mean = duration(row.total_ns / report.captures.len() as u64);
        let (least, most) = (duration(spread.min_total_ns), duration(spread.max_total_ns));
        line(row, &[], vec![least, rank(spread.min_capture), mean, most, rank(spread.max_capture)])
    };
    if !rows.is_empty() {
        page.heading("Spread of totals between ranks");
        let lines = Vec::from_iter(rows.iter().take(top.min(5)).map(spread_line));
        page.table(&["Least", "on", "Mean", "Most", "on", "Name"], &lines);
    }
}
