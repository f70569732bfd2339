//! All that can be checked before the first program starts.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use prof_abi::module::Remote;
use prof_abi::{CounterPlan, Severity};
use prof_capture::Capture;
use prof_doctor::System;
use prof_host::{Job, Plugin, Program, Rank, Schedule, Settings, Store};

use crate::terminal;

pub struct Prepared {
    pub schedule: Schedule,
    pub store: Store,
    pub system: System,
}

pub fn all(jobs: Vec<Job>) -> Result<Vec<Prepared>> {
    let prepare = |job: Job| match job.name.clone() {
        Some(name) => Prepared::new(job).with_context(|| format!("job {name}")),
        None => Prepared::new(job),
    };
    let jobs: Vec<Prepared> = jobs.into_iter().map(prepare).collect::<Result<_>>()?;
    let identity = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path));
    let mut written = BTreeSet::new();
    for path in jobs.iter().flat_map(|job| job.schedule.names.all()) {
        ensure!(written.insert(identity(&path)?), "{} would be written twice", path.display());
    }
    for path in jobs.iter().filter_map(Prepared::baseline) {
        ensure!(
            !written.contains(&identity(&path)?),
            "the run would replace its own baseline {}",
            path.display()
        );
        ensure!(
            path.exists(),
            "the baseline {} does not exist: make it by adding --save-baseline",
            path.display()
        );
        Capture::open(&path)?;
    }
    Ok(jobs)
}

impl Prepared {
    fn new(job: Job) -> Result<Self> {
        let program = Program::find(&job.settings)?;
        let (store, plugins) = crate::host::open(&job.settings.plugins)?;
        let plugins = plugins.select(&job.settings)?;
        let system = System::live(program.environment.clone(), Some(program.path.clone()));
        let counters = plan_counters(&job.settings, &plugins, &system)?;
        let schedule = Schedule::new(job, program, plugins, counters)?;
        Ok(Self { schedule, store, system })
    }

    pub fn settings(&self) -> &Settings {
        &self.schedule.job.settings
    }

    /// For the doctor. An external plugin whose checks crash or hang is left out.
    pub fn remotes(&self) -> Vec<Remote> {
        let can_check = |plugin: &&Plugin| {
            plugin.is_built_in
                || plugin.call(|remote| Ok(remote.survey(&self.system).is_ok())).is_ok()
        };
        self.schedule.plugins.iter().filter(can_check).map(|plugin| plugin.remote).collect()
    }

    /// Each rank is compared with itself.
    pub fn baseline(&self) -> Option<PathBuf> {
        let shared = self.settings().baseline.as_deref()?;
        Some(Rank::current().map_or(shared.into(), |rank| rank.own_file(shared)))
    }

    /// One rank speaks for all.
    pub fn is_speaker(&self) -> bool {
        let lowest = self.settings().ranks.as_ref().map_or(0, |chosen| chosen.lowest());
        Rank::current().is_none_or(|rank| rank.index == lowest)
    }
}

/// Refuses the run if the counters that it asks for could not be collected.
fn plan_counters(
    settings: &Settings,
    plugins: &[Plugin],
    system: &System,
) -> Result<Option<CounterPlan>> {
    let Settings { counters, counter_file, .. } = settings;
    if counters.is_empty() && counter_file.is_none() {
        return Ok(None);
    }
    let plan = crate::counting::plan(
        counters,
        counter_file.as_deref(),
        &settings.counter_definitions,
        prof_abi::Machine(system),
    )?;
    let mut answers = Vec::new();
    for plugin in plugins {
        let answer = plugin.call(|remote| remote.check_counters(system));
        answers.extend(
            answer.map_err(|why| anyhow!("the backend `{}` failed: {why}", plugin.info.name))?,
        );
    }
    ensure!(
        !answers.is_empty(),
        "none of the selected backends collects hardware counters: leave out -b, or leave out the counters"
    );
    let mut findings = prof_doctor::catalogue::root_causes(answers.concat());
    let mut seen = std::collections::BTreeSet::new();
    findings
        .retain(|finding| finding.severity != Severity::Note && seen.insert(finding.id.clone()));
    if !findings.is_empty() {
        terminal::colour_for_stderr();
        terminal::say(prof_doctor::render(&findings));
    }
    ensure!(
        !prof_doctor::has_error(&findings),
        "the counters cannot be collected, so the program was not started. Tracing works without them"
    );
    Ok(plan)
}
