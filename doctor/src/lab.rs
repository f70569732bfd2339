//! Starts probes and programs in child processes, on their own or under `prof run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use prof_abi::module::Remote;
use prof_abi::{Probe, Stage};
use prof_capture::{Capture, Category};
use serde::{Deserialize, Serialize};

use crate::child::{self, Counting, Ending, Outcome};
use crate::facts::{Environment, System};

/// Runtimes print what they like, so a probe's result is on a line that begins with this.
const RESULT_MARK: &str = "\nprof-probe-result: ";

/// How `prof run` is to attach.
#[derive(Clone, Debug, Default)]
pub struct Attachment {
    /// One backend, or empty for all.
    pub backend: String,
    /// `None` for the defaults.
    pub stage: Option<Stage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// `None` if the process gave no result.
    pub probe: Option<Probe>,
}

pub struct Lab {
    /// This program, which has the hidden `doctor --probe BACKEND RUNTIME`.
    pub prof: PathBuf,
    pub time_limit: Duration,
}

/// The child's side of a probe.
pub fn serve_probe(plugin: Remote, runtime: &str, system: &System) -> Result<(), String> {
    let probe = plugin.probe(runtime, system)?;
    println!("{RESULT_MARK}{}", crate::facts::json(probe)?);
    Ok(())
}

impl Lab {
    /// A command that finds the libraries which the program of `system` would find.
    pub(crate) fn probe_command(
        &self,
        system: &System,
        backend: &str,
        runtime: &str,
    ) -> Vec<OsString> {
        let mut command: Vec<OsString> =
            system.loader_command().into_iter().map(Into::into).collect();
        command.push(self.prof.clone().into());
        command.extend(["doctor", "--probe", backend, runtime].map(Into::into));
        command
    }

    pub(crate) fn run(
        &self,
        words: &[OsString],
        attachment: Option<&Attachment>,
        environment: &Environment,
        limit: Duration,
    ) -> Outcome {
        let scratch = match tempfile::tempdir() {
            Ok(scratch) => scratch,
            Err(error) => return Outcome::not_started(error),
        };
        let capture = scratch.path().join("trial.prof");
        let mut command =
            Command::new(attachment.map_or(words[0].as_os_str(), |_| self.prof.as_ref()));
        if let Some(Attachment { backend, stage }) = attachment {
            command.args(["run", "--quiet", "-o"]).arg(&capture);
            command.args((!backend.is_empty()).then(|| format!("-b{backend}")));
            let counters = stage.iter().flat_map(|stage| &stage.counters);
            command.args(counters.map(|name| format!("--counters={name}")));
            for (name, value) in stage.iter().flat_map(|stage| &stage.options) {
                let value = crate::facts::json(value).unwrap_or_default();
                let value = value.as_str().map_or(value.to_string(), String::from);
                command.arg("--set").arg(format!("{backend}.{name}={value}"));
            }
            command.arg("--").arg(&words[0]);
        }
        command.env_clear().envs(environment);
        let mut outcome = child::run(command.args(&words[1..]), limit);
        let capture = Capture::open(&capture);
        outcome.recorded_nothing = capture.as_ref().is_ok_and(|file| file.event_bytes() == 0);
        if attachment.and_then(|way| way.stage.as_ref()).is_some_and(|s| !s.counters.is_empty()) {
            outcome.counting = capture.map_or(Counting::Refused, |capture| counting(&capture));
        }
        outcome
    }

    pub(crate) fn probe(
        &self,
        words: &[OsString],
        attachment: Option<&Attachment>,
        environment: &Environment,
    ) -> Trial {
        let mut outcome = self.run(words, attachment, environment, self.time_limit);
        let mut probe = None;
        if let Some((before, rest)) = outcome.output.split_once(RESULT_MARK) {
            let (result, after) = rest.split_once('\n').unwrap_or((rest, ""));
            probe = serde_json::from_str(result).ok().flatten();
            outcome.output = format!("{before}{after}");
        }
        Trial { outcome, probe }
    }
}

fn counting(capture: &Capture) -> Counting {
    let (mut has_kernels, mut has_counters) = (false, false);
    let gaps = capture.events(|event| {
        has_kernels |= capture.catalog.names[event.name].category == Category::Kernel;
        has_counters |= !event.counters.is_empty();
        Ok::<_, prof_capture::Error>(())
    });
    match gaps {
        Ok(gaps) if has_kernels && !has_counters => {
            let losses = gaps.lost.into_iter().map(|loss| loss.reason);
            Counting::Failed(losses.chain(gaps.notes.into_iter().map(|note| note.text)).collect())
        }
        _ => Counting::Fine,
    }
}

impl Trial {
    pub fn failure(&self) -> Option<String> {
        let stated = self.probe.as_ref().and_then(|probe| probe.failure.clone());
        stated.or_else(|| {
            (self.outcome.ending != Ending::Exited(0)).then(|| self.outcome.ending.to_string())
        })
    }

    pub fn device_count(&self) -> usize {
        self.probe.as_ref().map_or(0, |probe| probe.devices.len())
    }
}
