//! A job that has been checked, and its runs: warm-ups, repeats, and the passes of a replay.

use std::time::Duration;

use anyhow::{Result, ensure};
use prof_abi::{CounterPlan, Facts};
use prof_spool::Plan;

use crate::run::{self, Ended, Outcome};
use crate::{Input, Job, Names, Plugin, Program, Rank, Settings, Store, sys, windows};

pub struct Schedule {
    pub job: Job,
    pub program: Program,
    pub plugins: Vec<Plugin>,
    pub counters: Option<CounterPlan>,
    pub names: Names,
    /// The runs that make one capture.
    pub passes: usize,
    pub(crate) windows: Plan,
}

/// A launcher starts its ranks once, and they cannot meet a second time.
pub fn check_fits_in_a_rank(jobs: &[Job]) -> Result<()> {
    let refuse = |is_asked: bool, what: &str, fix: &str| {
        ensure!(
            !is_asked || Rank::current().is_none(),
            "{what} would run the program again, and one rank of a parallel job cannot do that: MPI starts \
             once in each launch, and the other ranks would wait for it. {fix}"
        );
        Ok(())
    };
    refuse(jobs.len() > 1, "a second job", "Choose one with --job")?;
    jobs.iter().try_for_each(|Job { settings, .. }| {
        refuse(settings.replay, "--replay", "Without it, the passes take turns within one run")?;
        refuse(settings.warm_ups() > 0, "a warm-up", "Add --warm-up 0")?;
        refuse(settings.repeats() > 1, "a repeat", "Add --repeat 1")
    })
}

impl Schedule {
    pub fn new(
        job: Job,
        program: Program,
        plugins: Vec<Plugin>,
        counters: Option<CounterPlan>,
    ) -> Result<Self> {
        let Settings { replay, baseline, .. } = &job.settings;
        ensure!(
            !replay || counters.is_some(),
            "--replay is for counters: name some with --counters"
        );
        ensure!(
            !job.settings.has_threshold() || baseline.is_some(),
            "--threshold needs a capture to compare with: add --baseline"
        );
        let replayed = counters.iter().filter(|_| *replay).flat_map(|plan| plan.targets.values());
        let passes = replayed.map(Vec::len).fold(1, usize::max);
        let stem = job.name.as_ref().map_or(program.name().into(), Into::into);
        let (names, windows) =
            (Names::choose(&job.settings, stem, passes)?, windows::plan(&job.settings)?);
        Ok(Self { job, program, plugins, counters, names, passes, windows })
    }

    pub fn runs(&self) -> usize {
        let settings = &self.job.settings;
        usize::from(settings.warm_ups()) + usize::from(settings.repeats()) * self.passes
    }

    pub fn warm_up(&self, input: &Input) -> Result<Ended> {
        let mut supervisor = sys::Supervisor::new();
        let running = run::start(&self.program, &self.program.environment, input, &mut supervisor)?;
        let (exit, took) = running.wait(&mut supervisor, |_| Duration::from_secs(1));
        Ok(Ended { exit, took, interruption: supervisor.release() })
    }

    /// Makes one capture. A replay stops at the first pass that fails, and keeps what it has.
    pub fn profile(
        &mut self,
        repeat: u16,
        store: &Store,
        facts: &dyn Facts,
        input: &Input,
        mut before_pass: impl FnMut(usize),
    ) -> Result<Outcome> {
        let mut run_pass = |schedule: &mut Self, pass| {
            before_pass(pass);
            run::profile(schedule, repeat, pass, store, facts, input)
        };
        let (mut whole, output) = run_pass(self, 0)?;
        let mut others = Vec::new();
        for pass in 1..self.passes {
            if !whole.went_well() {
                break;
            }
            match run_pass(self, pass) {
                Ok((mut outcome, output)) => {
                    run::commit_capture(&mut outcome, output, None);
                    let Outcome { ended, capture, failure, warnings, .. } = outcome;
                    whole.warnings.extend(warnings);
                    others.push(capture);
                    (whole.ended.exit, whole.ended.interruption) = (ended.exit, ended.interruption);
                    whole.failure = failure;
                }
                Err(failure) => whole.failure = Some(failure),
            }
        }
        whole.passes_left = self.passes - 1 - others.len();
        if !others.is_empty() {
            match prof_capture::join_replays(&whole.capture, &others) {
                Ok(differences) if differences.is_empty() && whole.went_well() => {
                    others.retain(|joined| std::fs::remove_file(joined).is_err());
                }
                Ok(_) => {}
                Err(cause) => {
                    _ = whole
                        .failure
                        .get_or_insert(anyhow::Error::new(cause).context("cannot join the passes"))
                }
            }
        }
        run::commit_capture(
            &mut whole,
            output,
            self.names.get_baseline(&self.job.settings).as_deref(),
        );
        Ok(Outcome { kept_passes: others, ..whole })
    }
}
