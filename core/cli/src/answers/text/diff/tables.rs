//! The tables of a diff, for either output format.

use std::cmp::Reverse;

use prof_analyze::diff::{Change, Diff, Quantity, Side, TimeChange, Total, Verdict, format_change};
use prof_analyze::names::{cut, shortened};
use prof_analyze::units::{bytes, count, duration, quantity};

use crate::answers::page::Line;

const TOTAL_HEADINGS: &[&str] = &["Verdict", "Change", "Noise", "Before", "After", "Total"];
const RANK_HEADINGS: &[&str] = &["Verdict", "Change", "Noise", "Before", "After", "Count", "Rank"];
const ROW_HEADINGS: &[&str] = &["Verdict", "Change", "Noise", "Before", "After", "Count", "Name"];
const METRIC_HEADINGS: &[&str] = &["Change", "Before", "After", "Unit", "Metric", "Name"];
/// For the tables that only give context.
const SHORT_ROW_LIMIT: usize = 5;
/// For a name that shares its cell with a launch shape or another name.
const SHORT_NAME_COLUMNS: usize = 48;

pub struct Table {
    pub title: &'static str,
    pub headings: &'static [&'static str],
    pub lines: Vec<Line>,
    pub top: usize,
}

impl Table {
    pub fn has_user_names(&self) -> bool {
        self.headings.last() == Some(&"Name")
    }
}

fn format_verdict(verdict: Verdict, change: Option<f64>, noise: Option<f64>) -> Vec<String> {
    let format_noise = |noise| format_change(noise).replace('+', "±");
    vec![
        format!("{verdict:?}").to_lowercase(),
        change.map_or("-".into(), format_change),
        noise.filter(|&noise| noise > 0.0).map_or("-".into(), format_noise),
    ]
}

fn format_time(time_ns: u64, is_estimate: bool) -> String {
    match time_ns {
        0 => "-".into(),
        _ => format!("{}{}", if is_estimate { "~" } else { "" }, duration(time_ns)),
    }
}

fn build_total_line(total: &Total) -> Line {
    let mut figures = format_verdict(total.verdict, total.change, total.noise);
    match total.verdict {
        Verdict::Slower if !total.quantity.is_time() => figures[0] = "more".into(),
        Verdict::Faster if !total.quantity.is_time() => figures[0] = "less".into(),
        _ => {}
    }
    let sides = [(total.before, total.is_before_estimate), (total.after, total.is_after_estimate)];
    figures.extend(sides.map(|(value, is_estimate)| match total.quantity {
        Quantity::LaunchCount => count(value),
        Quantity::BytesCopied | Quantity::PeakMemory => bytes(value),
        _ => format_time(value, is_estimate),
    }));
    Line { figures, name: total.quantity.as_str().into(), is_function: false }
}

fn build_time_line(time: &TimeChange, name: String) -> Line {
    let mut figures = format_verdict(time.verdict, time.change, time.noise);
    let sides = [time.before, time.after];
    figures
        .extend(sides.map(|Side { total_ns, is_estimate, .. }| format_time(total_ns, is_estimate)));
    figures.push(match sides.map(|side| side.count) {
        [before, after] if before == after || before == 0 || after == 0 => count(before.max(after)),
        [before, after] => format!("{}→{}", count(before), count(after)),
    });
    Line { figures, name, is_function: false }
}

fn build_row_line(row: &Change) -> Line {
    let name = match &row.previous_name {
        Some(previous) => format!("{} (was {})", row.name, shortened(previous, SHORT_NAME_COLUMNS)),
        None => row.name.clone(),
    };
    let mut line = build_time_line(&row.time, name);
    if row.is_minor && !row.time.is_beyond_noise() {
        (line.figures[0], line.figures[2]) = ("minor".into(), "-".into());
    }
    Line { is_function: row.kind == "kernel", ..line }
}

/// The shapes that changed, by the time gained or lost.
fn build_shape_lines(diff: &Diff) -> Vec<Line> {
    let rows =
        diff.rows.iter().filter(|row| !matches!(row.time.verdict, Verdict::New | Verdict::Gone));
    let shapes = rows.flat_map(|row| row.shapes.iter().map(move |shape| (row, shape)));
    let mut changed = Vec::from_iter(shapes.filter(|(_, shape)| shape.time.is_beyond_noise()));
    changed.sort_by_key(|(_, shape)| Reverse(shape.time.added_ns().abs()));
    let lines = changed.into_iter().map(|(row, shape)| {
        let name = format!(
            "{}: {}",
            shortened(&row.name, SHORT_NAME_COLUMNS),
            shape.shape.as_deref().unwrap_or("other shapes")
        );
        build_time_line(&shape.time, name)
    });
    lines.collect()
}

fn build_rank_lines(diff: &Diff) -> Vec<Line> {
    let mut ranks = Vec::from_iter(&diff.ranks);
    ranks.sort_by_key(|it| Reverse(it.time.is_beyond_noise().then(|| it.time.added_ns().abs())));
    ranks.iter().map(|it| build_time_line(&it.time, it.rank.to_string())).collect()
}

fn build_metric_lines(row: &Change) -> impl Iterator<Item = Line> {
    row.metrics.iter().filter(|metric| metric.is_changed).map(|metric| {
        let change = metric.change.map_or("-".into(), format_change);
        let (unit, name) = (cut(&metric.unit, 12), cut(&metric.name, 40));
        let figures =
            vec![change, quantity(metric.before, &unit), quantity(metric.after, &unit), unit, name];
        Line { figures, name: row.name.clone(), is_function: row.kind == "kernel" }
    })
}

pub fn build_tables(diff: &Diff, top: usize) -> Vec<Table> {
    let totals = diff.totals.iter().filter(|total| total.before > 0 || total.after > 0);
    // Marks and allocations have no duration.
    let has_duration = |row: &&Change| {
        row.kind == "kernel" || row.time.before.total_ns > 0 || row.time.after.total_ns > 0
    };
    let (mut changed, mut recounted, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for row in diff.rows.iter().filter(has_duration) {
        let lines = match &row.time {
            time if time.is_beyond_noise() || row.previous_name.is_some() => &mut changed,
            time if time.before.count != time.after.count => &mut recounted,
            _ => &mut others,
        };
        lines.push(build_row_line(row));
    }
    let short_top = if top == usize::MAX { top } else { top.min(SHORT_ROW_LIMIT) };
    let (others_title, others_top) = if diff.problems.is_empty() {
        ("Within the noise", short_top)
    } else {
        ("Other rows", top)
    };
    let metrics = diff.rows.iter().flat_map(build_metric_lines).collect();
    let tables = [
        ("Totals", TOTAL_HEADINGS, totals.map(build_total_line).collect(), usize::MAX),
        ("Changed", ROW_HEADINGS, changed, top),
        ("Changed launch shapes", ROW_HEADINGS, build_shape_lines(diff), short_top),
        ("Device work by rank", RANK_HEADINGS, build_rank_lines(diff), short_top),
        ("Changed metrics", METRIC_HEADINGS, metrics, top),
        ("Changed counts", ROW_HEADINGS, recounted, others_top),
        (others_title, ROW_HEADINGS, others, others_top),
    ];
    let tables = tables.map(|(title, headings, lines, top)| Table { title, headings, lines, top });
    tables.into_iter().filter(|table| !table.lines.is_empty()).collect()
}
