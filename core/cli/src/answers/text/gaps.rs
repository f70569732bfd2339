//! What failed, did not finish or is missing.

use std::collections::HashSet;

use colored::Colorize;
use prof_analyze::names::shortened;
use prof_analyze::units::{count, count_of, duration};
use prof_analyze::{Report, Unfinished};

use super::first;
use crate::answers::page::Page;

/// `1, 4-7`.
pub fn rank_list(ranks: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(ranks.chunk_by(|a, b| a + 1 == *b).map(run)).join(", ")
}

pub fn all(page: &mut Page, report: &Report, top: usize) {
    if !report.failed.is_empty() {
        page.heading("Failed");
        first(page, &report.failed, top, |page, failed| {
            for failure in failed {
                let (name, times) = (shortened(&failure.name, 48), count_of(failure.count, "time"));
                page.styled("", &format!("{name}: {} ({times})", failure.status), |it| it.red());
            }
        });
    }
    unfinished(page, report, top);
    if !report.losses.is_empty() {
        page.heading(&format!("Lost: {}", count_of(report.lost, "event")));
        for loss in &report.losses {
            let text = format!("{}: {} ({})", loss.backend, loss.reason, count(loss.count));
            page.styled("", &text, |line| line.yellow());
        }
    }
    if !report.notes.is_empty() {
        page.heading("Notes");
        for note in &report.notes {
            page.paragraph("- ", &format!("{}: {}", note.backend, note.text));
        }
    }
    if report.events == 0 && report.lost == 0 && report.notes.is_empty() {
        page.blank();
        page.paragraph(
            "",
            "The capture is empty: the program made no call that the armed backends could see. \
             `prof doctor -- CMD` checks whether it can use a GPU here.",
        );
    }
}

/// The oldest of each queue and thread: that is usually the one that crashed or hung.
fn unfinished(page: &mut Page, report: &Report, top: usize) {
    if report.unfinished.is_empty() {
        return;
    }
    let is_running = report.captures.iter().all(|capture| capture.progress == "running");
    let title = if is_running { "In progress" } else { "Unfinished" };
    page.heading(&format!("{title}: {}, oldest first", count(report.unfinished.len() as u64)));
    let mut seen = HashSet::new();
    let (mut oldest, others): (Vec<&Unfinished>, Vec<_>) = report
        .unfinished
        .iter()
        .partition(|it| seen.insert(it.queue.ok_or((it.rank, it.pid, it.tid))));
    oldest.extend(others);
    first(page, &oldest, top.min(seen.len().max(3)), |page, events| {
        for event in events {
            let place = match event.device.zip(event.queue) {
                Some((device, queue)) => format!("device {device}, queue {queue}"),
                None => format!("thread {}", event.tid),
            };
            let at = duration(event.start_ns.saturating_sub(report.start_ns));
            let (kind, name) = (&event.kind, shortened(&event.name, 48));
            page.paragraph("", &format!("{kind} {name} at {at} (process {}, {place})", event.pid));
        }
    });
}
