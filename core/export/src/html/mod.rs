//! One page that holds its script, its style and its data, and needs no network.

mod slices;

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prof_analyze::units::{count, duration};
use prof_analyze::{Job, Report};
use serde_json::{Value, json};

use crate::json::Json;
use crate::{Error, Exported, Omissions, Output};
use slices::Slices;

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
/// Each after those that it imports.
const MODULES: [&str; 8] = [
    include_str!("page/format.js"),
    include_str!("page/data.js"),
    include_str!("page/rows.js"),
    include_str!("page/paint.js"),
    include_str!("page/timeline.js"),
    include_str!("page/details.js"),
    include_str!("page/tables.js"),
    include_str!("page/main.js"),
];

const HISTOGRAM_BINS: usize = 32;
const ROWS_KEPT: usize = 10_000;
const MAX_SHAPES_PER_KERNEL: usize = 100;
const UNFINISHED_LISTED: usize = 100;

pub fn write(job: &Job, mut output: Output) -> Exported {
    let mut slices = Slices::new(job);
    let mut report = Report::alongside(job, |event| {
        slices.add(event);
        Ok::<_, Error>(())
    })?;
    let mut omissions = Omissions::from(&report);
    if slices.resolution_ns > 0 {
        omissions.remarks.push(format!(
            "This capture is summarised: of its {} events, neighbours within {} are drawn as one. \
             The tables count them all. To see every event, choose a part with --from and --to.",
            count(report.events),
            duration(slices.resolution_ns)
        ));
    }
    if slices.lacks_details {
        omissions.remarks.push(
            "Too many events differ for the page to hold the details of all. To see them, choose \
             a part with --from and --to."
                .into(),
        );
    }
    // The page is passed around, and does not show them.
    report.captures.iter_mut().for_each(|capture| capture.settings = Value::Null);
    let unfinished = report.unfinished.len();
    report.unfinished.truncate(UNFINISHED_LISTED);
    report.kernels.iter_mut().for_each(|row| row.shapes.truncate(MAX_SHAPES_PER_KERNEL));
    if report.tables().iter().any(|(_, rows)| rows.len() > ROWS_KEPT) {
        report.tables_mut().into_iter().for_each(|rows| rows.truncate(ROWS_KEPT));
        omissions.remarks.push(format!(
            "Each of the page's tables has only the {} names that took the most time. To see others, \
             choose them with --name.",
            count(ROWS_KEPT as u64)
        ));
    }
    let (tracks, looks, packed) = slices.finish();
    let names = job.names.iter().map(|name| [name.category.as_str(), &name.backend, &name.text]);
    let mut data = Vec::from(b"{");
    data.member("report", &report).member("unfinished", &unfinished);
    data.member("remarks", &omissions.remarks).member("names", &Vec::from_iter(names));
    data.member("histograms", &histograms(&report)).member("counters", &counters(&report));
    data.member("tracks", &tracks).member("looks", &looks).push(b'}');
    drop((report, looks));

    // No text of the user's can then end the element that holds it.
    let data = String::from_utf8_lossy(&data).replace('<', "\\u003c");
    let without_imports = |module: &'static str| module.rsplit(".js\";\n").next();
    let script: String = MODULES.into_iter().filter_map(without_imports).collect();
    let parts = [STYLE, &data, &STANDARD.encode(packed), &script, ""];
    for (frame, part) in PAGE.split("/*part*/").zip(parts) {
        output.write_all(frame.as_bytes())?;
        output.write_all(part.as_bytes())?;
    }
    output.flush()?;
    Ok(omissions)
}

/// For each row of the report, in order: its name's index and its bins.
fn histograms(report: &Report) -> Vec<(usize, Vec<[u64; 3]>)> {
    let of_row = |row: &prof_analyze::Row| {
        let bins = row.statistics.iter().flat_map(|it| it.distribution.histogram(HISTOGRAM_BINS));
        (row.index, bins.map(|bin| [bin.from_ns, bin.to_ns, bin.count]).collect())
    };
    report.rows().map(of_row).collect()
}

fn counters(report: &Report) -> Value {
    let counter = |title: String, rank: Option<u32>, unit: &str, points: &[(u64, u64)]| {
        let title = rank.map_or(title.clone(), |rank| format!("Rank {rank}: {title}"));
        let points = points.iter().map(|(ns, value)| [ns.saturating_sub(report.start_ns), *value]);
        json!({"title": title, "unit": unit, "points": Vec::from_iter(points)})
    };
    let busy = report.devices.iter().filter(|device| !device.history.is_empty()).map(|device| {
        counter(format!("Device {} busy", device.number), device.rank, "percent", &device.history)
    });
    let memory =
        report.memory.iter().filter(|usage| usage.verified_peak_bytes.is_some()).map(|usage| {
            counter(format!("Memory of process {}", usage.pid), usage.rank, "bytes", &usage.history)
        });
    busy.chain(memory).collect()
}
