//! What follows a run: its warnings, its exports and the spread of its repeats.

use std::path::Path;

use prof_analyze::names::printable;
use prof_analyze::units::duration;
use prof_host::{ChildError, Outcome, run_isolated};

use super::prepare::Prepared;
use crate::answers::input::Selection;
use crate::commands::export;
use crate::terminal;

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

pub fn print_warnings(job: &Prepared, outcome: &Outcome) {
    let Outcome { failure, passes_left, kept_passes, capture, warnings, .. } = outcome;
    warnings.iter().for_each(terminal::warning);
    // Without `--quiet` the summary says it, with the reason.
    if outcome.went_well() && !outcome.has_events && job.settings().quiet && job.is_speaker() {
        terminal::warning("nothing was recorded: `prof report` on the capture says why");
    }
    failure.iter().for_each(|failure| terminal::error(format_args!("{failure:#}")));
    if *passes_left > 0 {
        let (capture, noun) =
            (capture.display(), if *passes_left == 1 { "pass" } else { "passes" });
        terminal::warning(format_args!(
            "the replay stopped early, so {capture} lacks the counters of {passes_left} {noun}"
        ));
    }
    if !kept_passes.is_empty() {
        let kept = Vec::from_iter(kept_passes.iter().map(|path| shown(path))).join(", ");
        terminal::warning(format_args!(
            "the runs were not alike, so each is also kept whole: {kept}"
        ));
    }
}

/// Says that `step` crashed, so that nobody takes its messages for the program's.
pub fn print_step_failure(step: &str, error: &ChildError, outcome: &Outcome) {
    terminal::error(format_args!(
        "{step} failed after the program had ended, perhaps for lack of memory: {error}. \
         The capture is in {}",
        shown(&outcome.capture)
    ));
}

/// False if one could not be written. The others are tried all the same.
pub fn export(job: &Prepared, outcome: &Outcome) -> bool {
    let (settings, mut is_complete) = (job.settings(), true);
    let mut stale_formats = outcome.stale_exports.clone();
    for &format in &settings.exports {
        let (captures, selection) = ([outcome.capture.clone()], Selection::default());
        let path = prof_host::export_path(&outcome.capture, format);
        let result = run_isolated(|| {
            let written = export::write(&selection, &captures, format, &path, settings.force);
            written.map(drop).map_err(|error| format!("{error:#}"))
        });
        let is_written = matches!(result, Ok(Ok(())));
        is_complete &= is_written;
        stale_formats.retain(|&stale| stale != format || !is_written);
        match result {
            Ok(Ok(())) if settings.quiet || !job.is_speaker() => {}
            Ok(Ok(())) => terminal::say(format_args!("Wrote {}\n", shown(&path))),
            Ok(Err(message)) => terminal::error(message),
            Err(error) => print_step_failure(&format!("writing {}", shown(&path)), &error, outcome),
        }
    }
    for format in stale_formats {
        if let Err(error) = export::remove_beside(&outcome.capture, format) {
            terminal::error(format_args!("{error:#}"));
            is_complete = false;
        }
    }
    is_complete
}

pub fn tell_spread(outcomes: &[Outcome]) {
    let mut times = Vec::from_iter(outcomes.iter().map(|it| it.ended.took.as_nanos() as u64));
    times.sort();
    let last = times.len() - 1;
    let median = times[last / 2].midpoint(times[times.len() / 2]);
    let [median, least, most] = [median, times[0], times[last]].map(duration);
    terminal::say(format_args!(
        "\nThe {} runs took {least} to {most}, with a median of {median}. They are in {} to {}.\n",
        times.len(),
        shown(&outcomes[0].capture),
        shown(&outcomes[last].capture),
    ));
}
