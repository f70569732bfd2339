//! Runs every backend's tiny job, with and without our hooks, and judges what came of it.

use std::collections::BTreeMap;
use std::thread;

use prof_abi::{Finding, Severity};
use serde::{Deserialize, Serialize};

use crate::checks::incomplete;
use crate::child::Ending;
use crate::diagnosis::Surveyed;
use crate::explain::Reading;
use crate::facts::System;
use crate::lab::{Attachment, Lab, Trial};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trials {
    pub plain: Trial,
    pub hooked: Trial,
}

/// By backend.
pub type Probes = BTreeMap<String, Trials>;

pub fn run_all(lab: &Lab, system: &System, backends: &[Surveyed]) -> Probes {
    let environment = &system.environment();
    thread::scope(|scope| {
        let start = |backend: &Surveyed| {
            let words = lab.probe_command(system, &backend.name, backend.runtime_to_probe()?);
            let hooks = Attachment { backend: backend.name.clone(), ..Attachment::default() };
            let threads = [Some(hooks), None].map(|attachment| {
                let words = words.clone();
                scope.spawn(move || lab.probe(&words, attachment.as_ref(), environment))
            });
            Some((backend.name.clone(), threads))
        };
        let running: Vec<_> = backends.iter().filter_map(start).collect();
        let finish = |(name, threads): (String, [thread::ScopedJoinHandle<Trial>; 2])| {
            let [hooked, plain] = threads.map(|thread| thread.join().ok());
            Some((name, Trials { plain: plain?, hooked: hooked? }))
        };
        running.into_iter().filter_map(finish).collect()
    })
}

impl Trials {
    /// Why the job fails under `prof` although it runs alone.
    pub fn hook_failure(&self) -> Option<String> {
        let (alone, hooked) = (self.plain.device_count(), self.hooked.device_count());
        let lost = (hooked < alone).then(|| format!("it ran on {hooked} of {alone} devices"));
        let unseen = self.hooked.outcome.recorded_nothing.then(|| "nothing was recorded".into());
        self.hooked
            .failure()
            .or(lost)
            .or(unseen)
            .filter(|_| self.plain.failure().is_none() && alone > 0)
    }

    /// What the messages of a job that did not run point to.
    pub fn hints(&self, backend: &str) -> Vec<Finding> {
        let failure = self.plain.failure();
        let said =
            format!("{}\n{}", self.plain.outcome.output, failure.as_deref().unwrap_or_default());
        if failure.is_none() && (self.plain.device_count() > 0 || said.trim().is_empty()) {
            return Vec::new();
        }
        let causes = Reading::of(said.as_bytes()).map(|log| log.causes()).unwrap_or_default();
        let errors = causes.into_iter().filter(|cause| cause.severity == Severity::Error);
        errors.map(|cause| cause.seen(format!("that is from the {backend} probe"))).collect()
    }

    pub fn findings(&self, backend: &str, runtime: &str) -> Vec<Finding> {
        let Self { plain, hooked } = self;
        let mut findings =
            plain.probe.iter().flat_map(|probe| probe.findings.clone()).collect::<Vec<_>>();
        if let Some(failure) = plain.failure() {
            let finding = match plain.outcome.ending {
                Ending::NotStarted(_) => {
                    return vec![incomplete(&format!("{backend} runtime"), failure)];
                }
                Ending::Signalled(_) => {
                    Finding::error("probe-crashed", format!("The {backend} runtime crashes"))
                }
                Ending::StillRunning { .. } => {
                    Finding::error("probe-hung", format!("The {backend} runtime hangs"))
                }
                Ending::Exited(_) => Finding::error(
                    "probe-failed",
                    format!("The {backend} runtime fails to run a tiny job"),
                ),
            };
            findings.push(
                finding.seen(format!("{runtime}: {failure}")).seen_all(plain.outcome.last_lines()),
            );
        }
        findings.extend(self.hook_failure().map(|failure| {
            Finding::error(
                "prof-hooks-fail",
                format!("The {backend} job runs alone, and cannot be profiled"),
            )
            .seen(format!("{runtime}: {failure}"))
            .seen_all(hooked.outcome.last_lines())
        }));
        findings
    }
}
