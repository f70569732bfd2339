//! Finds and opens the captures that the user named.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, anyhow, ensure};
use prof_analyze::{Filter, Job};
use prof_capture::{Capture, Error, Outline, RunInfo};
use prof_counters::{FAMILIES, Processor, target_in};
pub use prof_host::parse_rank_file as shared_file;
use prof_host::{RankSet, Time, list_rank_files, split_latest_job};
use prof_import::{Hints, Run};
use regex_lite::Regex;

use super::progress::while_working;
use crate::terminal;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Filters")]
pub struct Selection {
    /// Only events that begin this long after the start or later, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<u64>,

    /// Only events that begin before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<u64>,

    /// Only these processes
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pid: Vec<u32>,

    /// Of device work, only that of these devices
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    device: Vec<u32>,

    /// Only events whose name matches this regular expression
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    name: Option<Regex>,

    /// Only these ranks, such as 0,4-7
    #[arg(long, value_name = "LIST")]
    ranks: Option<RankSet>,

    /// The GPU's target, such as gfx90a, where the files do not name it
    #[arg(long, value_name = "TARGET", value_parser = target, help_heading = IMPORTS)]
    arch: Option<String>,

    /// The GPU's compute units, where the files do not give them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = IMPORTS)]
    compute_units: Option<u32>,
}

const IMPORTS: &str = "Files of other profilers";

fn target(text: &str) -> Result<String, &'static str> {
    let text = text.to_lowercase();
    let known = target_in(&text).filter(|it| Processor::of(it).is_some() || FAMILIES.contains(it));
    known.map(Into::into).ok_or("write a target from gfx803 to gfx1201, such as gfx90a")
}

fn time(text: &str) -> Result<u64, String> {
    text.parse().map(|time: Time| time.value.as_nanos() as u64)
}

impl Selection {
    pub fn open(&self, paths: &[PathBuf]) -> Result<Job> {
        let Self { from, to, pid, device, name, ranks, arch, compute_units } = self.clone();
        ensure!(to.is_none_or(|to| from.unwrap_or(0) < to), "--to must be later than --from");
        // Each capture stays open, and a job may have more ranks than the usual limit.
        let _ = rlimit::increase_nofile_limit(1 << 20);
        let (mut captures, mut missing_ranks) = (Vec::new(), BTreeSet::new());
        let mut foreign = Vec::new();
        for path in paths {
            let files = list_rank_files(path);
            if files.is_empty() || (path.is_file() && Outline::read(path).is_none()) {
                match Capture::open(path) {
                    Err(Error::Foreign { .. }) if prof_import::is_foreign(path) => {
                        foreign.push(path.clone())
                    }
                    capture => captures.push(capture?),
                }
                continue;
            }
            // The job is chosen among all files, or a selected rank's stale file could stand for it.
            let single_run = path.is_file().then(|| path.clone());
            let mut job = open_latest_job(files.into_values().chain(single_run))?;
            let found: BTreeSet<u32> = job.iter().filter_map(|capture| capture.run.rank).collect();
            let expected = profiled_ranks(&job[0].run, found.last().copied().unwrap_or(0));
            missing_ranks
                .extend(expected.filter(|rank| is_in(&ranks, *rank) && !found.contains(rank)));
            captures.append(&mut job);
        }
        // A file named twice would count twice.
        let mut seen = BTreeSet::new();
        captures
            .retain(|it| seen.insert(it.path.canonicalize().unwrap_or_else(|_| it.path.clone())));
        if !foreign.is_empty() {
            captures.extend(import(&foreign, &Hints { target: arch, compute_units })?);
        }
        captures.retain(|capture| is_in(&ranks, capture.run.rank.unwrap_or(0)));
        ensure!(!captures.is_empty(), "no capture is of a rank that --ranks names");
        let mut job = Job::new(captures);
        job.filter = Filter { from_ns: from, to_ns: to, pids: pid, devices: device, name };
        job.missing_ranks = missing_ranks.into_iter().collect();
        job.selected_ranks = serde_json::to_value(ranks)?.as_str().map(String::from);
        Ok(job)
    }
}

fn import(paths: &[PathBuf], hints: &Hints) -> Result<Vec<Capture>> {
    let (runs, done) = (prof_import::find(paths)?, AtomicU64::new(0));
    let all = 2 * runs.iter().map(Run::bytes).sum::<u64>();
    let open = || runs.iter().map(|run| run.open(hints, &done)).collect();
    while_working("Importing", || (done.load(Relaxed), all), open)
}

fn is_in(ranks: &Option<RankSet>, rank: u32) -> bool {
    ranks.as_ref().is_none_or(|ranks| ranks.contains(rank))
}

/// `min_world_size` counts where the launcher gave no size.
fn profiled_ranks(run: &RunInfo, min_world_size: u32) -> impl Iterator<Item = u32> + use<> {
    let chosen = run.settings["ranks"].as_str().and_then(|list| list.parse().ok());
    let world_size = run.settings["world_size"].as_u64().unwrap_or(min_world_size.into());
    (0..world_size.min(1 << 20) as u32).filter(move |&rank| is_in(&chosen, rank))
}

/// The captures of the latest job among `paths`, at least one. Each other file is named in a warning.
fn open_latest_job(paths: impl Iterator<Item = PathBuf>) -> Result<Vec<Capture>> {
    let (mut captures, mut errors) = (Vec::new(), Vec::new());
    for path in paths {
        match Capture::open(&path) {
            Ok(capture) if capture.run.start_unix_ns == 0 => {
                errors.push(anyhow!("the first block of {} is corrupt", path.display()))
            }
            Ok(capture) => captures.push(capture),
            Err(error) => errors.push(error.into()),
        }
    }
    if captures.is_empty() {
        return Err(errors.remove(0));
    }
    for error in errors {
        terminal::warning(format_args!("left out a rank: {error}"));
    }
    let (job, excluded) = split_latest_job(captures);
    for (capture, reason) in excluded {
        let path = capture.path.display();
        let hint = if capture.run.rank.is_none() { ". Rename it to read it" } else { "" };
        terminal::warning(format_args!("left out {path}: {reason}{hint}"));
    }
    Ok(job)
}
