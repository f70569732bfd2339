//! Converts a trace to a temporary capture.

mod correlate;
mod derive;
mod devices;
mod write;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use prof_analyze::units;
use prof_capture::{Capture, Note, RunInfo, Sorter};
use prof_counters::Catalogue;
use prof_spool::Anchor;

pub use derive::{build_settings, get_passes};

use crate::Hints;
use crate::trace::{Event, Metadata, Summary, TEMP_FILE_ERROR, Trace};
use correlate::{CorrelatedEvent, Correlator, merge_dispatch};
use write::EventWriter;

pub fn write_capture(
    path: &Path,
    trace: Trace,
    hints: &Hints,
    progress: &AtomicU64,
) -> Result<Capture> {
    convert_trace(path, trace, hints, progress).map_err(|error| match error.is::<io::Error>() {
        true => error.context(TEMP_FILE_ERROR),
        false => error,
    })
}

fn convert_trace(
    path: &Path,
    trace: Trace,
    hints: &Hints,
    progress: &AtomicU64,
) -> Result<Capture> {
    let Trace { metadata, summary, by_correlation, input_bytes } = trace;
    let has_counters = !metadata.counters.texts.is_empty();
    let catalogue = if has_counters { Catalogue::built_in() } else { Catalogue::default() };
    let mut writer = EventWriter::new(&metadata, &summary, &catalogue, hints)?;
    let bytes_per_event = input_bytes / summary.event_count.max(1);
    let report_progress = || _ = progress.fetch_add(bytes_per_event, Relaxed);
    write_events(by_correlation, &metadata, &summary, &mut writer, report_progress)?;

    let mut written = writer.finish()?;
    if summary.event_count == 0 && metadata.totals.is_empty() {
        written.notes.push(format!("{} holds no kernel, copy, call or range", path.display()));
    }
    let start_ns = written.start_ns;
    let command = match metadata.command.is_empty() {
        true => vec![path.display().to_string()],
        false => metadata.command.clone(),
    };
    let run = RunInfo {
        command,
        host: metadata.hostname.clone(),
        rank: metadata.rank,
        settings: build_settings(written.passes),
        start: Anchor { ticks: start_ns, ns: start_ns },
        start_unix_ns: metadata.epoch_ns.and_then(|ns| ns.checked_add(start_ns)).unwrap_or(0),
        ..RunInfo::default()
    };
    let notes =
        metadata.notes.iter().cloned().chain(format_skipped(&metadata)).chain(written.notes);
    let notes = notes.map(|text| Note { backend: "import".into(), text }).collect();
    if metadata.is_truncated {
        written.writer.mark_damaged();
    }
    Ok(written.writer.open(path, run, written.end_ns, notes)?)
}

fn write_events(
    by_correlation: Sorter<Event>,
    metadata: &Metadata,
    summary: &Summary,
    writer: &mut EventWriter,
    report_progress: impl Fn(),
) -> Result<()> {
    // A capture counts an activity toward the ranges that were written before it and are still
    // open, so a trace with ranges needs a second sort, by time.
    let mut by_time = Sorter::<CorrelatedEvent>::new()?;
    let mut correlator = Correlator::new(metadata, summary);
    let mut add_merged = |event| {
        let (key, event) = correlator.correlate(event);
        if summary.has_ranges { Ok(by_time.push(key, &event)?) } else { writer.write_event(event) }
    };
    let mut pending = None;
    by_correlation.for_each(|_, event| {
        report_progress();
        let next = match &mut pending {
            Some(pending) => merge_dispatch(pending, event),
            None => Some(event),
        };
        next.and_then(|next| pending.replace(next)).map_or(Ok(()), &mut add_merged)
    })?;
    pending.map_or(Ok(()), add_merged)?;
    by_time.for_each(|_, event| writer.write_event(event))
}

fn format_skipped(metadata: &Metadata) -> Option<String> {
    let counts =
        metadata.skipped.iter().map(|(kind, &count)| format!("{kind} ({})", units::count(count)));
    (!metadata.skipped.is_empty())
        .then(|| format!("not imported: {}", Vec::from_iter(counts).join(", ")))
}
