//! `prof run`.

mod baseline;
mod dry_run;
mod prepare;
mod results;
mod summary;

use anyhow::{Context, Result};
use prof_capture::Exit;
use prof_host::{Config, Ended, Input, Job, Program, Rank, Settings, run_isolated};

use crate::terminal;
use prepare::Prepared;

pub const OWN_FAILURE: u8 = 125;
const SUCCESS: Exit = Exit::Code(0);

/// Profile a program, and print where the time went
#[derive(clap::Args)]
#[command(
    override_usage = "prof run [OPTIONS] -- CMD...",
    after_help = "\
Examples:
  prof run -- ./app --size 4096                 write app.prof and print a summary
  prof run --dispatches 100:200 -- ./app        only those kernels
  prof run --counters SALUBusy -- ./app         hardware counters for each kernel
  prof run -c timeline -- ./app                 a shipped configuration; `prof init --list` has them
  prof run -c prof.toml --job small --dry-run   what one job of a file would do"
)]
pub struct Arguments {
    #[command(flatten)]
    config: Config,

    /// Check everything and print the resolved plan, but run nothing
    #[arg(short = 'n', long)]
    dry_run: bool,

    /// Write the baseline, instead of comparing with it
    #[arg(long, conflicts_with = "output")]
    save_baseline: bool,

    #[command(flatten)]
    settings: Settings,
}

pub fn execute(Arguments { config, dry_run, save_baseline, settings }: Arguments) -> Result<u8> {
    let mut jobs = config.jobs(settings)?;
    if save_baseline {
        jobs.iter_mut().try_for_each(|job| job.settings.redirect_output_to_baseline())?;
    }
    prof_host::check_fits_in_a_rank(&jobs)?;
    let first = &jobs[0].settings;
    let rank = Rank::current().zip(first.ranks.as_ref());
    if !dry_run && rank.is_some_and(|(rank, chosen)| !chosen.contains(rank.index)) {
        return Err(prof_host::run_unprofiled(&Program::find(first)?).into());
    }

    let mut jobs = prepare::all(jobs)?;
    if dry_run {
        return dry_run::print(&jobs).map(|()| 0);
    }
    let total: usize = jobs.iter().map(|job| job.schedule.runs()).sum();
    let input = if total > 1 { Input::repeatable()? } else { Input::Inherited };
    let mut series = Series { input, is_single: total == 1, interruption: None };
    let exit = series.run_all(&mut jobs)?;
    Ok(match exit {
        Exit::Code(code) => code as u8,
        Exit::Signal(signal) => {
            prof_host::terminate_by_signal(signal);
            // A container's first process cannot be ended by its own signal.
            128 + signal as u8
        }
    })
}

/// All the runs of one command.
struct Series {
    input: Input,
    is_single: bool,
    interruption: Option<i32>,
}

impl Series {
    /// Returns the status of the first job that failed.
    fn run_all(&mut self, jobs: &mut [Prepared]) -> Result<Exit> {
        let mut exit = SUCCESS;
        for job in jobs {
            let job_exit = self.run(job)?;
            exit = if exit == SUCCESS { job_exit } else { exit };
            // Runs or a comparison may be missing, so it is a failure even if the program exited with 0.
            let is_incomplete = !self.is_single || job.baseline().is_some();
            if let Some(signal) = self.interruption.filter(|_| is_incomplete) {
                return Ok(if exit == SUCCESS { Exit::Signal(signal) } else { exit });
            }
        }
        Ok(exit)
    }

    /// A job ends at the first run that fails.
    fn run(&mut self, job: &mut Prepared) -> Result<Exit> {
        let Job { name, settings } = job.schedule.job.clone();
        let (warm_ups, repeats, passes) =
            (settings.warm_ups(), settings.repeats(), job.schedule.passes);
        let is_told = !self.is_single && !settings.quiet;
        let announce = |step: String| {
            let job = name.as_ref().map(|name| format!("job {name}, ")).unwrap_or_default();
            if is_told {
                terminal::say(format_args!("prof: {job}{step}\n"));
            }
        };

        for warm_up in 1..=warm_ups {
            announce(format!("warm-up {warm_up} of {warm_ups}"));
            let ended = job.schedule.warm_up(&self.input)?;
            if !ended.went_well() {
                terminal::error(
                    "a warm-up failed or was interrupted, so nothing was profiled. To profile that run, add --warm-up 0",
                );
                return Ok(self.note(ended));
            }
        }
        let own_failure = Exit::Code(OWN_FAILURE.into());
        let (mut outcomes, mut has_own_failure) = (Vec::new(), false);
        for repeat in 0..repeats {
            let run = format!("run {} of {repeats}", repeat + 1);
            let before_pass = |pass| match passes {
                1 => announce(run.clone()),
                _ => announce(format!("{run}, pass {} of {passes}", pass + 1)),
            };
            let outcome =
                job.schedule.profile(repeat, &job.store, &job.system, &self.input, before_pass)?;
            let is_last = !outcome.went_well() || repeat + 1 == repeats;
            if is_last && job.is_speaker() && !settings.quiet {
                let printed = run_isolated(|| summary::print_summary(job, &outcome));
                if let Err(error) = printed {
                    results::print_step_failure("the summary", &error, &outcome);
                }
            }
            results::print_warnings(job, &outcome);
            has_own_failure |= !results::export(job, &outcome) || outcome.failure.is_some();
            if !outcome.went_well() {
                let exit = self.note(outcome.ended);
                return Ok(if exit == SUCCESS && has_own_failure { own_failure } else { exit });
            }
            outcomes.push(outcome);
        }
        if outcomes.len() > 1 && !settings.quiet {
            results::tell_spread(&outcomes);
        }
        if settings.baseline.is_none() && !settings.is_saving_baseline {
            return Ok(if has_own_failure { own_failure } else { SUCCESS });
        }
        let compare = || baseline::compare(job, &outcomes).map_err(|error| format!("{error:#}"));
        let passes_gate = run_isolated(compare)
            .context("the comparison with the baseline failed; the captures are complete")?
            .map_err(anyhow::Error::msg)?;
        Ok(if has_own_failure { own_failure } else { Exit::Code((!passes_gate).into()) })
    }

    fn note(&mut self, ended: Ended) -> Exit {
        self.interruption = ended.interruption;
        ended.exit
    }
}
