//! Runs a program once with the hooks armed, packing its spool until it ends.

use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use prof_abi::table::{CAPTURE_VARIABLE, RECORDER_VARIABLE};
use prof_abi::{CounterPlan, Facts, Launch};
use prof_capture::{Ending, Exit, Note, Outline, Packer, RunInfo};
use prof_spool::{Plan, SPOOL_VARIABLE, Spool};
use serde_json::json;

use crate::output::Output;
use crate::sys::{self, Supervisor};
use crate::unrecorded::Unrecorded;
use crate::{
    Environment, Format, Input, Program, Rank, Schedule, Settings, Store, Unrunnable, environment,
    spool_place,
};

/// How long the packer sleeps while chunks are filling, and at most.
const BUSY_PAUSE: Duration = Duration::from_millis(4);
const IDLE_PAUSE: Duration = Duration::from_millis(20);
const DELETION_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Ended {
    pub exit: Exit,
    pub took: Duration,
    /// The signal with which someone asked `prof` to stop. The program may have exited with 0 on it.
    pub interruption: Option<i32>,
}

impl Ended {
    pub fn went_well(self) -> bool {
        self.exit == Exit::Code(0) && self.interruption.is_none()
    }
}

pub struct Outcome {
    pub ended: Ended,
    pub capture: PathBuf,
    /// Why the capture is not whole, though the program ran.
    pub failure: Option<anyhow::Error>,
    /// The passes of a replay that were not run.
    pub passes_left: usize,
    /// The captures of a replay's later passes, where the joined one may not hold all that they do.
    pub kept_passes: Vec<PathBuf>,
    pub has_events: bool,
    /// What the user must know about the capture's path.
    pub warnings: Vec<String>,
    /// The exports that were written with the capture that this one replaced.
    pub stale_exports: Vec<Format>,
}

impl Outcome {
    pub fn went_well(&self) -> bool {
        self.ended.went_well() && self.failure.is_none()
    }
}

pub(crate) struct Running {
    child: Child,
    started: Instant,
}

pub(crate) fn start(
    program: &Program,
    environment: &Environment,
    input: &Input,
    supervisor: &mut Supervisor,
) -> Result<Running> {
    let mut command = program.command(environment);
    input.attach(&mut command)?;
    let started = Instant::now();
    let mut child = supervisor
        .spawn(command, &program.words)
        .map_err(|error| program.failed_to_start(error))?;
    input.feed(&mut child);
    Ok(Running { child, started })
}

impl Running {
    /// `meanwhile` gets the moment of the start, and says how soon to call it again.
    pub fn wait(
        self,
        supervisor: &mut Supervisor,
        mut meanwhile: impl FnMut(Instant) -> Duration,
    ) -> (Exit, Duration) {
        loop {
            if let Some(exit) = supervisor.wait(&self.child, meanwhile(self.started)) {
                return (exit, self.started.elapsed());
            }
        }
    }
}

/// An error means that the program was not started. Pass the result to [`commit_capture`].
pub(crate) fn profile(
    schedule: &mut Schedule,
    repeat: u16,
    pass: usize,
    store: &Store,
    facts: &dyn Facts,
    input: &Input,
) -> Result<(Outcome, Output)> {
    let only_pass = schedule.job.settings.replay.then_some(pass);
    let counters = schedule.counters.clone().map(|plan| CounterPlan { only_pass, ..plan });
    let (mut environment, mut notes) = arm(schedule, &counters, store, facts);
    // First all that is slow: a kill between making the file and writing its header leaves it empty.
    let places = spool_place::candidates()?;
    let mut supervisor = Supervisor::new();
    let mut output =
        Output::create(&mut schedule.names, repeat, pass, schedule.job.settings.force)?;
    let Schedule { job, program, windows: plan, .. } = &*schedule;
    let full_path = std::path::absolute(&output.path)?;
    let (spool, _packer_lock) = spool_place::create(&places, &full_path)?;
    let spool_path = spool.path().to_owned();
    let mut spool_file = tempfile::TempPath::try_from_path(&spool_path)?;
    environment.insert(SPOOL_VARIABLE.into(), spool_path.clone().into());
    environment.insert(CAPTURE_VARIABLE.into(), full_path.into());
    ensure!(
        spool.control().windows.set_plan(plan),
        "there are too many windows: the limits are {} named ranges, and 16 KiB in all",
        Plan::MAX_RANGES
    );

    let info = describe(schedule, &counters, &spool)?;
    let backends = info.backends.join(", ");
    let mut packer = Packer::start(output.clone_file()?, spool, info)
        .with_context(|| format!("cannot write the capture {}", output.path.display()))?;
    job.settings.keep_last.iter().for_each(|amount| packer.keep_last(amount.value));
    let mut unrecorded = Unrecorded::new();
    let running = start(program, &environment, input, &mut supervisor)?;
    output.mark_started();
    spool_file.disable_cleanup(true);

    let set_time = |packer: &Packer, elapsed: Duration| {
        let until_edge = packer.spool().control().windows.set_time(plan, elapsed.as_nanos() as u64);
        until_edge.map_or(Duration::MAX, Duration::from_nanos)
    };
    let (mut pause, mut last_deletion_check) = (IDLE_PAUSE, Instant::now());
    let (exit, took) = running.wait(&mut supervisor, |started| {
        set_time(&packer, started.elapsed());
        unrecorded.look(packer.spool().control());
        if output.has_previous() && !job.settings.is_saving_baseline && packer.has_events() {
            output.discard_previous();
        }
        if last_deletion_check.elapsed() >= DELETION_CHECK_INTERVAL {
            output.restore_if_deleted(&mut packer);
            last_deletion_check = Instant::now();
        }
        // A write that fails now is tried again; only the last attempt decides.
        pause = if packer.pack().unwrap_or(0) > 0 { BUSY_PAUSE } else { IDLE_PAUSE.min(pause * 2) };
        pause.min(set_time(&packer, started.elapsed()))
    });
    set_time(&packer, took);

    let spool_kept = unrecorded.wait_for_remaining(packer.spool());
    if packer.spool().control().process_count() == 0 && !spool_kept {
        notes.push(Note::from_prof(format!(
            "nothing was recorded, because the program never started a runtime with our hooks in it ({backends}). \
             It may use no GPU, find no driver, or clear its environment: `prof doctor -- CMD` checks"
        )));
    }
    notes.extend(unrecorded.notes(packer.spool().control()));
    let (requested_path, has_events) = (output.path.clone(), packer.has_events());
    let restored = output.ensure_exists(&mut packer).with_context(|| {
        format!(
            "{} was deleted during the run, and cannot be written again",
            requested_path.display()
        )
    });
    let capture = output.path.clone();
    let written =
        packer.finish(Ending { exit: Some(exit), notes, spool_kept, ..Ending::default() });
    let written = written.map_err(|cause| {
        anyhow!(
            "cannot finish the capture {}: {cause}. The program was not affected, and the rest is kept in {}. \
             Make room or raise `ulimit -f`, then run `prof report` on the capture on this machine",
            capture.display(),
            spool_path.display(),
        )
    });
    let moved = (capture != requested_path).then(|| {
        let (requested, actual) = (requested_path.display(), capture.display());
        format!("{requested} was moved or replaced during the run. The capture is in {actual}")
    });
    let outcome = Outcome {
        ended: Ended { exit, took, interruption: supervisor.release() },
        capture,
        failure: restored.and(written).err(),
        passes_left: 0,
        kept_passes: Vec::new(),
        has_events,
        warnings: Vec::from_iter(moved),
        stale_exports: Vec::new(),
    };
    Ok((outcome, output))
}

/// Decides whether the new capture keeps its name. A run that failed with nothing recorded replaces no
/// capture, and only a good run becomes a baseline.
pub(crate) fn commit_capture(outcome: &mut Outcome, mut output: Output, baseline: Option<&Path>) {
    // With repeats the old baseline is still in place, and this capture takes its name later.
    let old_baseline = baseline.filter(|&path| path != output.path && path.is_file());
    if let Some(Ok(metadata)) = old_baseline.map(Path::metadata) {
        let _ = std::fs::set_permissions(&output.path, metadata.permissions());
    }
    let would_lose_events = !outcome.has_events
        && (output.has_previous()
            || old_baseline.and_then(Outline::read).is_some_and(|outline| outline.has_events));
    let reason = match (outcome.went_well(), baseline.is_some()) {
        (false, true) => "the run failed, so it is not saved as the baseline",
        (false, false) if would_lose_events => {
            "the run failed and recorded nothing, so it does not replace"
        }
        (true, true) if would_lose_events => {
            "the run recorded nothing, so it does not replace the baseline"
        }
        _ => {
            output.discard_previous();
            outcome.stale_exports = std::mem::take(&mut output.stale_exports);
            return;
        }
    };
    let message = match output.move_to_failed_path() {
        Ok(()) => format!("Its capture is in {}", output.path.display()),
        Err(cause) => format!("But the files cannot be renamed: {cause}"),
    };
    let message = format!("{reason} {}. {message}", baseline.unwrap_or(&outcome.capture).display());
    outcome.capture = output.path.clone();
    if outcome.went_well() {
        outcome.failure = Some(anyhow!(message));
    } else {
        outcome.warnings.push(message);
    }
}

/// Becomes the program, for a rank that is not to be profiled. Returns only on failure.
pub fn run_unprofiled(program: &Program) -> Unrunnable {
    program.failed_to_start(sys::become_program(program.command(&program.environment)))
}

/// A plugin that cannot be armed costs its own events, and the note says why.
fn arm(
    Schedule { program, plugins, .. }: &Schedule,
    counters: &Option<CounterPlan>,
    store: &Store,
    facts: &dyn Facts,
) -> (Environment, Vec<Note>) {
    let (mut environment, mut notes) = (program.environment.clone(), Vec::new());
    environment.insert(RECORDER_VARIABLE.into(), store.recorder().into());
    for plugin in plugins {
        let (library, store) = (plugin.path.display().to_string(), store.directory.clone());
        let launch =
            Launch { library, store, options: plugin.options.clone(), counters: counters.clone() };
        match plugin.call(|remote| remote.arm(&launch, facts)) {
            Ok(variables) => variables
                .into_iter()
                .for_each(|variable| environment::apply(&mut environment, variable)),
            Err(reason) => notes.push(Note {
                backend: plugin.info.name.clone(),
                text: format!("not recorded: {reason}"),
            }),
        }
    }
    (environment, notes)
}

/// The parts of the run block that say which job and rank it is.
pub(crate) fn describe_rank(settings: &Settings) -> Result<RunInfo> {
    let (mut described, rank) = (settings.described(), Rank::current());
    // The command has a field of its own, and only GPU-related variables may be stored.
    described.retain(|key, _| !["command", "environment"].contains(&key));
    let words = Vec::from_iter(settings.command.iter().map(|word| word.display().to_string()));
    let mut run = RunInfo {
        command: prof_capture::redact_command(&words),
        rank: rank.map(|rank| rank.index),
        settings: serde_json::to_value(described)?,
        ..RunInfo::default()
    };
    add_setting(&mut run, "world_size", json!(rank.and_then(|rank| rank.world_size)));
    add_setting(&mut run, "job_id", json!(rank.and_then(Rank::read_job_id)));
    run.start_unix_ns = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
    Ok(run)
}

fn add_setting(run: &mut RunInfo, key: &str, value: serde_json::Value) {
    if !value.is_null() {
        run.settings[key] = value;
    }
}

fn describe(schedule: &Schedule, counters: &Option<CounterPlan>, spool: &Spool) -> Result<RunInfo> {
    let Schedule { job, program, plugins, windows, .. } = schedule;
    let mut run = describe_rank(&job.settings)?;
    run.start = spool.control().ticker().anchor();
    let is_partial = *windows != Plan::default() || job.settings.keep_last.is_some();
    add_setting(&mut run, "job", json!(job.name));
    add_setting(&mut run, "series_id", json!(job.settings.get_series_id()));
    add_setting(&mut run, "partial", json!(is_partial.then_some(true)));
    add_setting(&mut run, "counter_plan", json!(counters));
    Ok(RunInfo {
        prof_version: env!("CARGO_PKG_VERSION").into(),
        host: sys::host_name(),
        backends: plugins.iter().map(|plugin| plugin.info.name.clone()).collect(),
        environment: environment::gpu_variables(&program.environment),
        ..run
    })
}
