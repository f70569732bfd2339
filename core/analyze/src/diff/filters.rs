//! What the filters of a run mean for a comparison.

use crate::Report;

/// A window that ends by the clock holds less work in a slower run.
const TIME_LIMITS: [&str; 5] =
    ["--to", "--duration", "--keep-last", "--start-paused", "prof start/stop"];

fn has_flag(report: &Report, flags: &[&str]) -> bool {
    report.filters.iter().any(|filter| flags.iter().any(|flag| filter.starts_with(flag)))
}

/// Runs that differ in these filters hold different work. Sampling still counts every launch.
pub fn list_selecting_filters(report: &Report) -> Vec<&str> {
    report.filters.iter().map(String::as_str).filter(|it| !it.starts_with("--sample")).collect()
}

/// The time between the selected events then belongs to others.
pub fn is_selected_by_name(report: &Report) -> bool {
    has_flag(report, &["--name", "--kernel"])
}

pub fn has_time_limit(report: &Report) -> bool {
    has_flag(report, &TIME_LIMITS)
}
