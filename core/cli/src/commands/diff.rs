//! `prof diff`.

pub mod inputs;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use console::Term;
use prof_analyze::diff::{Diff, Message, Thresholds};
use prof_host::{Config, Percent, Settings};
use serde_json::json;

use crate::answers::input::Selection;
use crate::answers::page::{Page, columns_of, row_limit};
use crate::answers::text::diff::{DiffText, MAX_LISTED_FAILURES};
use crate::terminal;

const REGRESSION_STATUS: u8 = 1;
/// As for a usage error.
pub const ERROR_STATUS: u8 = 2;
const GATE: &str = "Gate";

/// Compare two captures, or two sets of runs, telling change from noise
#[derive(clap::Args)]
#[command(
    override_usage = "prof diff [OPTIONS] BEFORE AFTER\n       \
                      prof diff [OPTIONS] --before CAPTURE... --after CAPTURE...",
    after_help = "\
Examples:
  prof diff old.prof new.prof                                  what changed
  prof diff --before a1.prof a2.prof --after b1.prof b2.prof   several runs on each side
  prof diff --threshold 5% --markdown old.prof new.prof        exit with 1 if it is slower"
)]
pub struct Arguments {
    /// A capture, or the name that was given to `prof run --repeat N -o`, for each side
    #[arg(value_names = ["BEFORE", "AFTER"], num_args = 2, action = clap::ArgAction::Set,
          required_unless_present = "before", conflicts_with_all = ["before", "after"])]
    pair: Vec<PathBuf>,

    /// The runs to compare with
    #[arg(long, value_name = "CAPTURE", num_args = 1.., requires = "after")]
    before: Vec<PathBuf>,

    /// The new runs
    #[arg(long, value_name = "CAPTURE", num_args = 1..)]
    after: Vec<PathBuf>,

    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,

    /// Print every row as JSON
    #[arg(long)]
    json: bool,

    /// The changed rows to show; 0 shows every row
    #[arg(long, value_name = "N", default_value = "20", value_parser = row_limit)]
    top: usize,

    #[command(flatten)]
    gate: GateArguments,

    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
#[command(next_help_heading = GATE)]
struct GateArguments {
    /// Exit with 1 if device work or active time grew by more than this, such as 5%
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,

    /// The same for the whole run's duration
    #[arg(long, value_name = "PERCENT")]
    run_time_threshold: Option<Percent>,

    /// The same for the number of kernel launches
    #[arg(long, value_name = "PERCENT")]
    launch_count_threshold: Option<Percent>,

    /// The same for the bytes copied
    #[arg(long, value_name = "PERCENT")]
    bytes_copied_threshold: Option<Percent>,

    /// The same for peak device memory
    #[arg(long, value_name = "PERCENT")]
    peak_memory_threshold: Option<Percent>,

    #[command(flatten)]
    config: Config,
}

impl GateArguments {
    fn resolve_thresholds(self) -> Result<Option<Thresholds>> {
        let flags = Settings {
            threshold: self.threshold,
            run_time_threshold: self.run_time_threshold,
            launch_count_threshold: self.launch_count_threshold,
            bytes_copied_threshold: self.bytes_copied_threshold,
            peak_memory_threshold: self.peak_memory_threshold,
            ..Settings::default()
        };
        let jobs = self.config.jobs(flags)?;
        let thresholds = get_thresholds(&jobs[0].settings);
        if jobs.iter().any(|job| get_thresholds(&job.settings) != thresholds) {
            bail!("the configuration's jobs have different thresholds: choose one with --job");
        }
        if let (Some(path), None) = (&self.config.config, thresholds) {
            bail!("the configuration {} sets no threshold: add `threshold`", path.display());
        }
        Ok(thresholds)
    }
}

/// `None` if `settings` has no threshold, so that there is no gate.
pub fn get_thresholds(settings: &Settings) -> Option<Thresholds> {
    let get_fraction = |percent: &Option<Percent>| percent.as_ref().map(|percent| percent.value);
    settings.has_threshold().then(|| Thresholds {
        time: get_fraction(&settings.threshold),
        run_time: get_fraction(&settings.run_time_threshold),
        launch_count: get_fraction(&settings.launch_count_threshold),
        bytes_copied: get_fraction(&settings.bytes_copied_threshold),
        peak_memory: get_fraction(&settings.peak_memory_threshold),
    })
}

/// Returns whether the gate has passed.
pub fn print_failures(failures: Option<&[Message]>) -> bool {
    let failures = failures.unwrap_or_default();
    failures.iter().take(MAX_LISTED_FAILURES).for_each(terminal::error);
    failures.is_empty()
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let Arguments { pair, before, after, markdown, json, top, gate, selection } = arguments;
    let thresholds = gate.resolve_thresholds()?;
    let (before, after) = if pair.is_empty() { (&*before, &*after) } else { pair.split_at(1) };
    let diff =
        Diff::new(&inputs::read_side(&selection, before)?, &inputs::read_side(&selection, after)?);
    let failures = thresholds.map(|thresholds| diff.check_thresholds(&thresholds));
    let diff_text = DiffText { diff: &diff, failures: failures.as_deref(), top };
    let mut stdout = io::stdout().lock();
    // A closed pipe must not turn a regression into a success, so the result is checked last.
    let printed = if json {
        let mut value = serde_json::to_value(&diff)?;
        value["gate"] =
            json!(failures.as_ref().map(|it| json!({"passed": it.is_empty(), "failures": it})));
        prof_export::write_json_pretty(&mut stdout, &value).and_then(|()| writeln!(stdout))
    } else if markdown {
        stdout.write_all(diff_text.format_markdown().as_bytes())
    } else {
        let mut page = Page::new(columns_of(&Term::stdout()));
        diff_text.write_plain(&mut page);
        stdout.write_all(page.text.as_bytes())
    };
    if !print_failures(failures.as_deref()) {
        return Ok(REGRESSION_STATUS);
    }
    printed?;
    Ok(0)
}
