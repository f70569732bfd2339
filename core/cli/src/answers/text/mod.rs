//! Reports as text.

mod counters;
pub mod diff;
mod estimates;
mod gaps;
mod overview;
mod tables;

use prof_analyze::{Filter, Report};

use super::page::Page;
pub use gaps::rank_list;

const SUMMARY_ROWS: usize = 5;

/// What `prof run` ends with. `capture` is the word that names the capture in a command.
pub fn summary(page: &mut Page, report: &Report, capture: &str) {
    overview::headline(page, report);
    overview::write_no_kernel(page, report);
    overview::devices(page, report);
    for (title, rows) in report.tables().into_iter().filter(|(title, _)| *title != "Other events") {
        tables::rows(page, report, title, &Vec::from_iter(rows), SUMMARY_ROWS);
    }
    counters::counters(page, report, SUMMARY_ROWS, true);
    counters::occupancy(page, report, SUMMARY_ROWS);
    gaps::all(page, report, SUMMARY_ROWS);
    if report.events == 0 {
        return;
    }
    page.blank();
    page.paragraph("Next: ", &format!("prof report {capture}  (all figures, and advice)"));
    page.paragraph("      ", &format!("prof view {capture}    (the timeline)"));
}

pub fn report(page: &mut Page, report: &Report, top: usize, filter: &Filter) {
    let (is_filtered, is_filtered_by_name) = (!filter.is_empty(), filter.name.is_some());
    overview::headline(page, report);
    if report.events == 0 && is_filtered {
        page.paragraph("", "No events match the filters.");
        return;
    }
    overview::write_no_kernel(page, report);
    overview::where_the_time_went(page, report, is_filtered_by_name);
    overview::advice(page, report);
    tables::captures(page, report, top);
    for (title, rows) in report.tables() {
        // Allocations have a section of their own.
        let rows = rows.iter().filter(|row| !matches!(&*row.kind, "alloc" | "free"));
        tables::rows(page, report, title, &Vec::from_iter(rows), top);
        if title == "Kernels" {
            tables::write_shapes(page, report, top);
        }
    }
    counters::counters(page, report, top, false);
    counters::occupancy(page, report, top);
    tables::launches(page, report, top);
    tables::bandwidth(page, report);
    tables::memory(page, report, top);
    gaps::all(page, report, top);
}

/// The first `top` items, and a line that counts the rest.
fn first<T>(page: &mut Page, items: &[T], top: usize, show: impl FnOnce(&mut Page, &[T])) {
    show(page, &items[..items.len().min(top)]);
    if items.len() > top {
        let rest = prof_analyze::units::count((items.len() - top) as u64);
        page.styled("", &format!("… and {rest} more"), |line| colored::Colorize::dimmed(line));
    }
}
