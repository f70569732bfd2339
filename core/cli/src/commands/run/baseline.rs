//! Compares the runs of a job with its baseline, or makes them the baseline.

use std::path::Path;

use anyhow::{Context, Result};
use console::Term;
use prof_analyze::diff::Diff;
use prof_host::Outcome;

use super::prepare::Prepared;
use super::results::shown;
use crate::answers::input::Selection;
use crate::answers::page::{Page, columns_of};
use crate::answers::text::diff::DiffText;
use crate::commands::diff::inputs::read_side;
use crate::commands::diff::{get_thresholds, print_failures};
use crate::terminal;

const SHOWN_ROW_COUNT: usize = 20;

/// Returns whether the gate has passed. `outcomes` holds every repeat, and each has succeeded.
pub fn compare(job: &Prepared, outcomes: &[Outcome]) -> Result<bool> {
    let (settings, is_printing) = (job.settings(), job.is_speaker() && !job.settings().quiet);
    if let Some(path) = settings.output.as_deref().filter(|_| settings.is_saving_baseline) {
        return save_repeats(outcomes, path, is_printing).map(|()| true);
    }
    let Some(baseline) = job.baseline() else { return Ok(true) };
    let captures = Vec::from_iter(outcomes.iter().map(|outcome| outcome.capture.clone()));
    let (selection, baseline_name) = (Selection::default(), shown(&baseline));
    let diff = Diff::new(&read_side(&selection, &[baseline])?, &read_side(&selection, &captures)?);
    let failures = get_thresholds(settings).map(|thresholds| diff.check_thresholds(&thresholds));
    let failures = failures.as_deref();
    if is_printing || failures.is_some_and(|failures| !failures.is_empty()) {
        terminal::colour_for_stderr();
        let mut page = Page::new(columns_of(&Term::stderr()));
        DiffText { diff: &diff, failures, top: SHOWN_ROW_COUNT }.write_plain(&mut page);
        let names = describe_captures(outcomes);
        terminal::say(format_args!("\n{names} against {baseline_name}\n{}", page.text));
    }
    Ok(print_failures(failures))
}

fn describe_captures(outcomes: &[Outcome]) -> String {
    match outcomes {
        [first, .., last] => format!("{} to {}", shown(&first.capture), shown(&last.capture)),
        _ => shown(&outcomes[0].capture),
    }
}

/// The first repeat takes the baseline's name only now, so a series that fails is never a baseline.
fn save_repeats(outcomes: &[Outcome], path: &Path, is_printing: bool) -> Result<()> {
    let [first, others @ ..] = outcomes else { return Ok(()) };
    if others.is_empty() {
        return Ok(());
    }
    std::fs::rename(&first.capture, path).with_context(|| {
        format!("cannot rename {} to {}", first.capture.display(), path.display())
    })?;
    if is_printing {
        let (name, others) = (shown(path), describe_captures(others));
        terminal::say(format_args!("The baseline is {name} (the first run), with {others}.\n"));
    }
    Ok(())
}
