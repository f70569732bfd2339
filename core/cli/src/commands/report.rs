//! `prof report`, and the summary that `prof run` ends with.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use console::Term;
use prof_analyze::{Job, Report, Row};
use prof_capture::Capture;

use crate::answers::input::{Selection, shared_file};
use crate::answers::page::{Page, columns_of, row_limit};
use crate::answers::progress::while_reading;
use crate::answers::text;

/// Show where the time went in a capture, with advice
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof report app.prof                         every table, and advice
  prof report --from 2s --name gemm app.prof   some kernels, after a warm-up
  prof report --json app.prof                  for scripts")]
pub struct Arguments {
    /// For a job of many ranks, job.prof stands for all of job.rank*.prof
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// Print every figure and every row as JSON
    #[arg(long)]
    json: bool,

    /// The order of each table's rows
    #[arg(long, value_enum, ignore_case = true, default_value = "total")]
    sort: Sort,

    /// The rows to show of each table; 0 shows all
    #[arg(long, value_name = "N", default_value = "15", value_parser = row_limit)]
    top: usize,

    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sort {
    Total,
    Count,
    Mean,
    Median,
    P99,
    Name,
}

impl Sort {
    fn apply(self, rows: &mut [Row]) {
        let figure = |row: &Row| match self {
            Self::Total => Some(row.total_ns),
            Self::Count => Some(row.count),
            Self::Mean => Some(row.mean_ns),
            Self::Median => row.statistics.as_ref().map(|it| it.median_ns),
            Self::P99 => row.statistics.as_ref().map(|it| it.p99_ns),
            Self::Name => None,
        };
        rows.sort_by(|a, b| (Reverse(figure(a)), &a.name).cmp(&(Reverse(figure(b)), &b.name)));
    }
}

pub fn execute(Arguments { captures, json, sort, top, selection }: Arguments) -> Result<u8> {
    let job = selection.open(&captures)?;
    let mut report = while_reading(&job, "Reading", || Report::new(&job))?;
    report.tables_mut().into_iter().for_each(|rows| sort.apply(rows));
    let mut stdout = BufWriter::new(io::stdout().lock());
    if json {
        prof_export::write_json_pretty(&mut stdout, &report)?;
        writeln!(stdout)?;
    } else {
        let mut page = Page::new(columns_of(&Term::stdout()));
        text::report(&mut page, &report, top, &job.filter);
        stdout.write_all(page.text.as_bytes())?;
    }
    stdout.flush()?;
    Ok(0)
}

/// What `prof run` prints on stderr when the program has ended.
pub struct RunSummary {
    pub text: String,
    pub has_device_work: bool,
    pub has_failed_calls: bool,
}

pub fn run_summary(path: &Path) -> Result<RunSummary> {
    let capture = Capture::open(path)?;
    let shared = shared_file(path).filter(|(rank, _)| capture.run.rank == Some(*rank));
    let name = shared.map_or(path.into(), |(_, shared)| shared).display().to_string();
    // A command would take it for an option.
    let name = if name.starts_with('-') { format!("./{name}") } else { name };
    let job = Job::new(vec![capture]);
    let report = while_reading(&job, "Summarising", || Report::summarize(&job))?;
    // In a log, a sentence stays on one line.
    let mut page = Page::new(Some(columns_of(&Term::stderr()).unwrap_or(400)));
    page.blank();
    text::summary(&mut page, &report, &shlex::try_quote(&name)?);
    let has_unfinished_work = report.unfinished.iter().any(|event| event.queue.is_some());
    Ok(RunSummary {
        text: page.text,
        has_device_work: has_unfinished_work || report.device_work().next().is_some(),
        has_failed_calls: !report.failed.is_empty(),
    })
}
