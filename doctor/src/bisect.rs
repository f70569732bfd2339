//! Runs a program in ever fuller set-ups, to find whose fault it is that it fails.

use std::ffi::OsString;
use std::time::Duration;

use prof_abi::module::Remote;
use prof_abi::{Finding, Severity, shell_word};
use serde::Serialize;

use crate::child::{Counting, Ending, Outcome};
use crate::diagnosis::{self, Diagnosis, Probing, Surveyed};
use crate::facts::{Environment, System};
use crate::lab::{Attachment, Lab};
use crate::{catalogue, explain};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    Machine,
    Environment,
    Program,
    Profiler,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub name: String,
    pub passed: bool,
    pub result: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Bisection {
    /// `None` if the program ran in every step.
    pub fault: Option<Fault>,
    pub first_failure: Option<String>,
    pub steps: Vec<Step>,
}

struct Bisector<'a> {
    lab: &'a Lab,
    command: &'a [OsString],
    environment: Environment,
    time_limit: Duration,
    steps: Vec<Step>,
    on_step: &'a mut dyn FnMut(&Step),
}

/// Diagnoses the machine, then runs `command` several times, each for `time_limit` at most.
pub fn bisect(
    system: &System,
    plugins: &[Remote],
    lab: &Lab,
    command: &[OsString],
    time_limit: Duration,
    on_step: &mut dyn FnMut(&Step),
) -> (Diagnosis, Bisection) {
    let mut diagnosis = diagnosis::diagnose(system, plugins, Probing::Live(lab));
    let mut backends = diagnosis::survey(system, plugins);
    backends.retain(|backend| backend.runtime_to_probe().is_some());
    // The command runs with its wrappers, which make their own changes.
    let environment = std::env::vars_os().collect();
    let mut bisector =
        Bisector { lab, command, environment, time_limit, steps: Vec::new(), on_step };

    let machine_fails = bisector.samples(&backends, &diagnosis);
    let plain = lab.run(command, None, &bisector.environment, time_limit);
    let passes = runs(&plain.ending);
    bisector.record("the program alone".into(), passes, plain.ending.to_string());
    let (fault, found) = if passes {
        let found = bisector.under_profiler(&backends, &plain.ending);
        (found.is_some().then_some(Fault::Profiler), found.into_iter().collect())
    } else if let Some(names) = bisector.without_variables(system) {
        (
            Some(Fault::Environment),
            blame_variables(&names, &plain, &diagnosis).into_iter().collect(),
        )
    } else {
        let fault = if machine_fails { Fault::Machine } else { Fault::Program };
        (Some(fault), blame_program(&plain, &diagnosis))
    };
    diagnosis.findings = catalogue::root_causes([found, diagnosis.findings].concat());
    let first_failure =
        bisector.steps.iter().find(|step| !step.passed).map(|step| step.name.clone());
    (diagnosis, Bisection { fault, first_failure, steps: bisector.steps })
}

/// A program that is still running may only be a long one.
fn runs(ending: &Ending) -> bool {
    matches!(ending, Ending::Exited(0) | Ending::StillRunning { .. })
}

impl Bisector<'_> {
    fn record(&mut self, name: String, passed: bool, result: String) -> bool {
        let step = Step { name, passed, result };
        (self.on_step)(&step);
        self.steps.push(step);
        passed
    }

    /// Whether a known-good job fails on its own, or none could run at all.
    fn samples(&mut self, backends: &[Surveyed], diagnosis: &Diagnosis) -> bool {
        let (mut failed, mut ran) = (false, false);
        for backend in backends {
            let Some(trials) = diagnosis.probes.get(&backend.name) else { continue };
            let has_devices = trials.plain.device_count() > 0;
            let no_device = (!has_devices && backend.is_used()).then(|| "no device".into());
            let mut record = |how, failure: Option<String>| {
                let name = format!("the {} sample {how}", backend.name);
                self.record(name, failure.is_none(), failure.unwrap_or("ran".into()))
            };
            match trials.plain.failure().or(no_device) {
                None if !has_devices => {}
                None => ran |= record("alone", None) | record("under prof", trials.hook_failure()),
                failure => failed |= !record("alone", failure),
            }
        }
        let is_machines = |finding: &Finding| {
            ["drv-", "perm-", "ctr-"].iter().any(|area| finding.id.starts_with(area))
        };
        failed
            || !ran
                && diagnosis
                    .findings
                    .iter()
                    .any(|f| f.severity == Severity::Error && is_machines(f))
    }

    /// The variables without which the program runs.
    fn without_variables(&mut self, system: &System) -> Option<Vec<String>> {
        let mut suspects = system.gpu_variables();
        // Programs need the loader's variables more often than they suffer from them.
        suspects.sort_by_key(|name| name.starts_with("LD_"));
        let mut sets: Vec<_> = suspects.iter().map(|name| vec![name.clone()]).collect();
        suspects.retain(|name| !name.starts_with("LD_"));
        sets.extend((suspects.len() > 1).then_some(suspects));
        sets.into_iter().find(|names| {
            let mut environment = self.environment.clone();
            environment.retain(|name, _| names.iter().all(|suspect| name != suspect.as_str()));
            let ending = self.lab.run(self.command, None, &environment, self.time_limit).ending;
            let passed = runs(&ending);
            self.record(
                format!("the program without {}", names.join(", ")),
                passed,
                ending.to_string(),
            )
        })
    }

    /// The first way of attaching with which the program ends otherwise than alone.
    fn under_profiler(&mut self, backends: &[Surveyed], alone: &Ending) -> Option<Finding> {
        let mut ways = Vec::new();
        for Surveyed { name, survey, .. } in backends {
            let way = |label: &str, stage| {
                (format!("{name}: {label}"), Attachment { backend: name.clone(), stage })
            };
            let stages = survey.stages.iter().map(|stage| way(&stage.name, Some(stage.clone())));
            let default = survey.stages.is_empty().then(|| way("defaults", None));
            ways.extend(stages.chain(default).enumerate());
        }
        ways.sort_by_key(|(depth, ..)| *depth);
        ways.push((0, ("all backends".into(), Attachment::default())));
        ways.into_iter().find_map(|(_, (way, attachment))| self.attach(&way, &attachment, alone))
    }

    fn attach(&mut self, way: &str, attachment: &Attachment, alone: &Ending) -> Option<Finding> {
        let is_long = *alone != Ending::Exited(0);
        let limit = if is_long { self.time_limit } else { self.time_limit * 2 };
        let outcome = self.lab.run(self.command, Some(attachment), &self.environment, limit);
        let ending = outcome.ending.to_string();
        let (result, finding) = match &outcome.counting {
            Counting::Refused => {
                (format!("not tried: {}", outcome.output.lines().next().unwrap_or_default()), None)
            }
            _ if ![&Ending::Exited(0), alone].contains(&&outcome.ending) => {
                let summary = format!("The program runs alone, and fails under prof ({way})");
                let finding = Finding::error("prof-hooks-fail", summary).seen(&ending);
                (ending, Some(finding.seen_all(outcome.last_lines())))
            }
            Counting::Failed(reasons) => {
                let summary = format!("The program runs, and gets no counters ({way})");
                let finding = Finding::error("prof-counters-fail", summary).seen(ending);
                ("no kernel has counters".into(), Some(finding.seen_all(reasons)))
            }
            Counting::Fine => (ending, None),
        };
        self.record(format!("the program under prof ({way})"), finding.is_none(), result);
        finding
    }
}

/// Nothing, if a check has already said what is wrong with one of them.
fn blame_variables(names: &[String], plain: &Outcome, diagnosis: &Diagnosis) -> Option<Finding> {
    let errors = diagnosis.findings.iter().filter(|finding| finding.severity == Severity::Error);
    if errors
        .flat_map(|error| &error.evidence)
        .any(|line| names.iter().any(|name| line.contains(name)))
    {
        return None;
    }
    let words: Vec<_> = names.iter().map(|name| shell_word(name)).collect();
    Some(
        Finding::error(
            "env-breaks-program",
            format!("The program runs only without {}", names.join(", ")),
        )
        .seen(format!("as it is: {}", plain.ending))
        .seen_all(plain.last_lines())
        .command(format!("unset {}", words.join(" "))),
    )
}

/// Nothing, if a check has already found an error.
fn blame_program(plain: &Outcome, diagnosis: &Diagnosis) -> Vec<Finding> {
    if diagnosis::has_error(&diagnosis.findings) {
        return Vec::new();
    }
    let mut findings =
        explain::Reading::of(plain.output.as_bytes()).map(|log| log.causes()).unwrap_or_default();
    if !diagnosis::has_error(&findings) {
        let finding = Finding::error("run-program-fails", "The program fails without any profiler");
        findings.push(finding.seen(plain.ending.to_string()).seen_all(plain.last_lines()));
    }
    findings
}
