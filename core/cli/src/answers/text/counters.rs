//! Counters, metrics and occupancy.

use colored::Colorize;
use prof_analyze::names::{listed, shortened};
use prof_analyze::units::{bytes, count, percent, quantity, rate};
use prof_analyze::{Counter, Limit, Report, Row};

use super::first;
use crate::answers::page::{Line, Page};

const HEADINGS: [&str; 6] = ["Mean", "Least", "Most", "Unit", "Over", "Counter"];
/// Of one kernel, unless every row is wanted.
const ASKED_FOR_LISTED: usize = 60;

fn line(counter: &Counter) -> Line {
    let values = counter.values.map_or([None; 3], |it| [Some(it.mean), it.min, it.max]);
    let mut figures =
        Vec::from(values.map(|value| value.map_or("-".into(), |it| quantity(it, &counter.unit))));
    figures.extend([prof_analyze::names::cut(&counter.unit, 12), count(counter.dispatches)]);
    Line { figures, name: counter.name.to_string(), is_function: false }
}

/// A summary leaves out the counters that only metrics needed.
pub fn counters(page: &mut Page, report: &Report, top: usize, is_summary: bool) {
    let rows = report.device_work().filter_map(|row| Some((row, row.counted.as_ref()?)));
    let rows = Vec::from_iter(rows);
    if rows.is_empty() && report.counter_remarks.is_empty() {
        return;
    }
    page.heading("Counters, for one dispatch");
    if !rows.is_empty() {
        page.paragraph(
            "",
            "Each mean is over the dispatches that have the counter, all counting alike.",
        );
    }
    for remark in &report.counter_remarks {
        let style: fn(&str) -> _ =
            if remark.id == "serialised" { |it| it.normal() } else { |it| it.yellow() };
        page.styled("", &remark.text, style);
    }
    first(page, &rows, top, |page, rows| {
        for (row, counted) in rows {
            page.blank();
            let facts = format!("{} of {} counted", count(counted.dispatches), count(row.count));
            let traffic = counted.bytes_per_second.map(|it| format!(", memory at {}", rate(it)));
            let facts = facts + &traffic.unwrap_or_default();
            let name = shortened(&row.name, page.room_beside(&facts));
            page.paragraph("", &format!("{name}: {facts}"));
            // Most pipeline statistics are of stages that the pipeline does not have.
            let is_idle_stage =
                |it: &Counter| report.serialised == 0 && it.values.is_some_and(|it| it.mean == 0.0);
            let shown = counted
                .counters
                .iter()
                .filter(|it| (it.is_asked_for || !is_summary) && !is_idle_stage(it));
            let shown = Vec::from_iter(shown);
            let asked_for = shown.partition_point(|counter| counter.is_asked_for);
            first(page, &shown, top.max(asked_for.min(ASKED_FOR_LISTED)), |page, counters| {
                page.table(&HEADINGS, &Vec::from_iter(counters.iter().copied().map(line)));
            });
            if !counted.missing_counters.is_empty() {
                let missing = listed(counted.missing_counters.iter().cloned());
                page.styled("", &format!("Not counted: {missing}"), |line| line.yellow());
            }
        }
    });
}

pub fn occupancy(page: &mut Page, report: &Report, top: usize) {
    let line = |row: &Row| {
        let kernel = row.occupancy.as_ref()?;
        let (needs, fit) = (kernel.needs, kernel.occupancy);
        let limit = match fit.limited_by {
            None => "-".into(),
            Some(Limit::Vgprs) if needs.agprs > 0 => {
                format!("{} VGPRs + {} AGPRs", needs.vgprs, needs.agprs)
            }
            Some(Limit::Vgprs) => format!("{} VGPRs", needs.vgprs),
            Some(Limit::Sgprs) => format!("{} SGPRs", needs.sgprs),
            Some(Limit::Lds) => format!("{} LDS", bytes(needs.lds)),
            Some(Limit::WorkgroupSize) => format!("workgroup of {}", needs.workgroup),
        };
        let waves = format!("{}/{}", fit.waves_per_simd, fit.max_waves_per_simd);
        let figures = vec![percent(kernel.share), waves, limit, count(kernel.dispatches)];
        Some(Line { figures, name: row.name.clone(), is_function: true })
    };
    let lines = Vec::from_iter(report.kernels.iter().filter_map(line));
    if !lines.is_empty() {
        page.heading("Theoretical occupancy, in waves for each SIMD");
        first(page, &lines, top, |page, lines| {
            page.table(&["Share", "Waves", "Limit", "Count", "Name"], lines)
        });
    }
}
