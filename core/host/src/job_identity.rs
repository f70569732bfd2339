//! Decides whether the captures of two ranks are of one parallel job.

use std::path::Path;
use std::time::SystemTime;

use prof_capture::{Capture, Outline, Progress, RunInfo};
use serde_json::Value;

/// Ranks that exit at once need not overlap in time, and the clocks of hosts differ.
const MAX_GAP_NS: u64 = 2_000_000_000;
/// The same for ranks with one job id, which a launcher in a new container can repeat.
const MAX_GAP_WITH_ID_NS: u64 = 600_000_000_000;

pub struct JobIdentity {
    job_id: Value,
    world_size: Value,
    profiled_ranks: Value,
    rank: Option<u32>,
    command: Vec<String>,
    /// On the wall clock.
    start_ns: u64,
    end_ns: u64,
}

impl JobIdentity {
    pub(crate) fn new(run: &RunInfo, end_ns: u64) -> Self {
        Self {
            job_id: run.settings["job_id"].clone(),
            world_size: run.settings["world_size"].clone(),
            profiled_ranks: run.settings["ranks"].clone(),
            rank: run.rank,
            command: run.command.clone(),
            start_ns: run.start_unix_ns,
            end_ns,
        }
    }

    fn from_capture(Capture { run, end_ns, progress, .. }: &Capture) -> Self {
        let duration_ns = match progress {
            Progress::Running => u64::MAX,
            _ => end_ns.saturating_sub(run.start.ns),
        };
        Self::new(run, run.start_unix_ns.saturating_add(duration_ns))
    }

    /// For a rank that is starting, and cannot tell whether a capture with no ending is still running.
    pub(crate) fn read(path: &Path) -> Option<Self> {
        let Outline { run, has_ending, .. } = Outline::read(path)?;
        let modified = path.metadata().ok()?.modified().ok()?;
        let modified_ns = modified.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos() as u64;
        let end_ns = modified_ns.max(run.start_unix_ns);
        Some(Self::new(
            &run,
            end_ns.saturating_add(if has_ending { 0 } else { MAX_GAP_WITH_ID_NS }),
        ))
    }

    /// Why `other`, which started no later, is not of this job.
    pub(crate) fn find_difference(&self, other: &Self) -> Option<&'static str> {
        let has_ids = !self.job_id.is_null() && !other.job_id.is_null();
        let max_gap_ns = if has_ids { MAX_GAP_WITH_ID_NS } else { MAX_GAP_NS };
        if self.rank.is_none() || other.rank.is_none() {
            Some("it is from an earlier run")
        } else if (&self.world_size, &self.profiled_ranks)
            != (&other.world_size, &other.profiled_ranks)
        {
            Some("it is from an earlier job with other ranks")
        } else if has_ids && self.job_id != other.job_id {
            Some("it is from a job with another id")
        } else if !has_ids && !self.has_same_command(other) {
            Some("it is from a job with another command")
        } else if other.end_ns.saturating_add(max_gap_ns) < self.start_ns {
            Some("it is from an earlier job")
        } else {
            None
        }
    }

    /// Numbers that follow the rank may differ: a device index, a port, a seed.
    fn has_same_command(&self, other: &Self) -> bool {
        let [rank, other_rank] = [self.rank, other.rank].map(|rank| i128::from(rank.unwrap_or(0)));
        let is_same_token = |(token, other_token): (&&[u8], &&[u8])| {
            let parse = |digits| str::from_utf8(digits).ok()?.parse::<u64>().ok().map(i128::from);
            token == other_token
                || parse(token).zip(parse(other_token)).is_some_and(|(number, other_number)| {
                    (number <= rank && other_number <= other_rank)
                        || number - rank == other_number - other_rank
                })
        };
        let (tokens, other_tokens) = (self.split_command(), other.split_command());
        tokens.len() == other_tokens.len() && tokens.iter().zip(&other_tokens).all(is_same_token)
    }

    /// Into runs of digits and runs of other characters.
    fn split_command(&self) -> Vec<&[u8]> {
        let is_same_class = |a: &u8, b: &u8| a.is_ascii_digit() == b.is_ascii_digit();
        self.command.iter().flat_map(|word| word.as_bytes().chunk_by(is_same_class)).collect()
    }
}

/// Splits `captures` into those of the job that started last, and the others, each with the reason.
pub fn split_latest_job(
    mut captures: Vec<Capture>,
) -> (Vec<Capture>, Vec<(Capture, &'static str)>) {
    let Some(latest) = (0..captures.len()).max_by_key(|&index| captures[index].run.start_unix_ns)
    else {
        return Default::default();
    };
    let (mut members, mut excluded) = (vec![captures.remove(latest)], Vec::new());
    let mut job = JobIdentity::from_capture(&members[0]);
    // In this order each member can extend the job's time span back to the next.
    captures.sort_by_cached_key(|it| std::cmp::Reverse(JobIdentity::from_capture(it).end_ns));
    for capture in captures {
        match job.find_difference(&JobIdentity::from_capture(&capture)) {
            Some(reason) => excluded.push((capture, reason)),
            None => {
                job.start_ns = job.start_ns.min(capture.run.start_unix_ns);
                members.push(capture);
            }
        }
    }
    members.sort_by_key(|capture| capture.run.rank);
    excluded.sort_by_key(|(capture, _)| capture.run.rank);
    (members, excluded)
}
