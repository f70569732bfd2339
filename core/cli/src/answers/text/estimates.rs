//! Formats figures that may be estimates, and says why others are withheld.

use prof_analyze::Share;
use prof_analyze::units::{duration, percent};

use crate::answers::page::Page;

/// `1.20 s`, `~1.20 s ± 35.0 ms`, or `~1.20 s` if the error is unknown.
pub fn format_duration(ns: u64, is_estimate: bool, error_ns: Option<u64>) -> String {
    match error_ns {
        _ if !is_estimate => duration(ns),
        Some(error_ns) => format!("~{} ± {}", duration(ns), duration(error_ns)),
        None => format!("~{}", duration(ns)),
    }
}

/// The same for a table's cell, with a relative error: `~1.20 s ±3%`.
pub fn format_cell(ns: u64, is_estimate: bool, error_ns: Option<u64>) -> String {
    let relative_error = |error_ns: u64| (error_ns as f64 * 100.0 / ns.max(1) as f64).ceil();
    match error_ns {
        _ if !is_estimate => duration(ns),
        Some(error_ns) => format!("~{} ±{}%", duration(ns), relative_error(error_ns)),
        None => format!("~{} ±?", duration(ns)),
    }
}

/// `55.0%`, `55.0±2.1%`, or `-` if it is withheld.
pub fn format_share(share: Share) -> String {
    match (share.fraction, share.error) {
        (None, _) => "-".into(),
        (Some(fraction), None) => percent(fraction),
        (Some(fraction), Some(error)) => {
            format!("{:.1}±{}", fraction * 100.0, percent((error * 1e3).ceil() / 1e3))
        }
    }
}

/// `subject` ends in its verb: `Shares are`.
pub fn write_withheld(page: &mut Page, subject: &str, reason: Option<&String>) {
    if let Some(reason) = reason {
        page.paragraph("", &format!("{subject} withheld, because {reason}."));
    }
}
