//! The summary that follows a run, and the diagnosis of one that failed.

use prof_abi::module::Remote;
use prof_capture::{Capture, Exit};
use prof_host::Outcome;

use super::prepare::Prepared;
use crate::commands::report::run_summary;
use crate::terminal;

pub fn print_summary(job: &Prepared, outcome: &Outcome) {
    terminal::colour_for_stderr();
    let summary = match run_summary(&outcome.capture) {
        Ok(summary) => summary,
        Err(error) => return terminal::warning(format_args!("no summary: {error:#}")),
    };
    terminal::say(&summary.text);
    if summary.has_device_work && !summary.has_failed_calls && outcome.ended.exit == Exit::Code(0) {
        return;
    }
    let findings = prof_doctor::after_failure(&job.schedule.program, &select_plugins(job, outcome));
    if !findings.is_empty() {
        terminal::say(format_args!("\nThis may explain it:\n{}", prof_doctor::render(&findings)));
    }
}

/// The plugins whose API the program called, or all of them if it reached none.
fn select_plugins(job: &Prepared, outcome: &Outcome) -> Vec<Remote> {
    let names = Capture::open(&outcome.capture).map(|it| it.catalog.names).unwrap_or_default();
    let is_used = |plugin: &Remote| {
        plugin.info().is_ok_and(|info| names.iter().any(|name| name.backend == info.name))
    };
    let used = Vec::from_iter(job.remotes().into_iter().filter(is_used));
    if used.is_empty() { job.remotes() } else { used }
}
