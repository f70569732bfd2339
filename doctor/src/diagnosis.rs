//! Puts checks, surveys and probes together into findings and a verdict for each backend.

use prof_abi::module::Remote;
use prof_abi::{Device, Finding, Gpu, Info, Runtime, Severity, Survey};
use serde::Serialize;

use crate::facts::{Invocation, System};
use crate::lab::Lab;
use crate::probes::{self, Probes};
use crate::{catalogue, checks};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ready,
    Limited,
    /// Nothing can run on it: it is not installed, or has no device that works.
    Absent,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub name: String,
    pub verdict: State,
    pub reason: Option<String>,
    pub runtime: Option<Runtime>,
    pub devices: Vec<Device>,
    /// Whether the devices come from running a job, and not from files.
    pub probed: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    pub backends: Vec<Verdict>,
    pub gpus: Vec<Gpu>,
    pub program: Option<String>,
    #[serde(skip)]
    pub(crate) probes: Probes,
}

/// Where the results of probes come from.
pub enum Probing<'a> {
    None,
    Live(&'a Lab),
    Recorded(Probes),
}

pub(crate) struct Surveyed {
    pub name: String,
    pub survey: Survey,
    /// False if the program is known to use other backends and not this one.
    pub relevant: bool,
}

impl Surveyed {
    pub fn is_used(&self) -> bool {
        self.survey.runtime.as_ref().is_some_and(|runtime| runtime.used.is_some())
    }

    pub fn runtime_to_probe(&self) -> Option<&str> {
        self.survey.runtime.as_ref().filter(|_| self.relevant).map(|runtime| runtime.path.as_str())
    }
}

pub(crate) fn survey(system: &System, plugins: &[Remote]) -> Vec<Surveyed> {
    let survey = |plugin: &Remote| {
        let Info { name, options, .. } = plugin.info().unwrap_or_default();
        let mut survey = plugin.survey(system).unwrap_or_else(|why| Survey {
            findings: vec![checks::incomplete(&format!("{name} backend"), why)],
            ..Survey::default()
        });
        let is_option = |name: &String| options.iter().any(|option| option.name == *name);
        survey.stages.retain(|stage| stage.options.keys().all(is_option));
        Surveyed { name, survey, relevant: true }
    };
    let mut backends: Vec<_> = plugins.iter().map(survey).collect();
    // What a Python environment has installed says little about what a script imports.
    if backends.iter().any(Surveyed::is_used) && system.python_folders().is_empty() {
        backends.iter_mut().for_each(|backend| backend.relevant = backend.is_used());
    }
    backends
}

pub fn diagnose(system: &System, plugins: &[Remote], probing: Probing) -> Diagnosis {
    let backends = survey(system, plugins);
    let general = checks::run(system);
    let probes = match probing {
        Probing::None => Probes::new(),
        Probing::Live(lab) => probes::run_all(lab, system, &backends),
        Probing::Recorded(probes) => probes,
    };
    let gpus = system.gpus();
    let machine_has_error = has_error(&general);
    let (mut findings, mut verdicts) = (general.clone(), Vec::new());
    for backend in backends {
        let (verdict, own) = judge(&backend, &probes, &gpus, machine_has_error);
        let ceiling = if backend.relevant { Severity::Error } else { Severity::Note };
        let matters = |finding: &Finding| backend.relevant || finding.severity == Severity::Error;
        let is_known =
            |own: &Finding| general.iter().any(|f| f.id == own.id && f.severity == Severity::Error);
        let own = own.into_iter().filter(|own| matters(own) && !is_known(own));
        findings.extend(own.map(|finding| finding.at_most(ceiling)));
        verdicts.push(verdict);
    }
    // A runtime's messages are a weaker witness than any check.
    if findings.iter().all(|f| f.severity != Severity::Error || f.id.starts_with("probe-")) {
        findings.extend(probes.iter().flat_map(|(name, trials)| trials.hints(name)));
    }
    let program = system.program().map(|program| program.command);
    Diagnosis {
        findings: catalogue::root_causes(findings),
        backends: verdicts,
        gpus,
        program,
        probes,
    }
}

/// The errors and warnings that may explain a run that failed or had no GPU work. A run that goes
/// well pays for no check.
pub fn after_failure(program: &prof_host::Program, plugins: &[Remote]) -> Vec<Finding> {
    let (environment, directory) = (program.environment.clone(), program.directory.as_deref());
    let system = System::of(Invocation::of(&program.words, environment, directory), None);
    let mut findings = diagnose(&system, plugins, Probing::None).findings;
    findings.retain(|finding| finding.severity != Severity::Note);
    findings
}

pub fn has_error(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.severity == Severity::Error)
}

fn judge(
    backend: &Surveyed,
    probes: &Probes,
    gpus: &[Gpu],
    machine_has_error: bool,
) -> (Verdict, Vec<Finding>) {
    let Surveyed { name, survey, .. } = backend;
    let (mut findings, mut devices) = (survey.findings.clone(), survey.devices.clone());
    // A plugin that has no probe ends well and gives no result.
    let trials =
        probes.get(name).filter(|t| t.plain.probe.is_some() || t.plain.failure().is_some());
    if let (Some(trials), Some(runtime)) = (trials, &survey.runtime) {
        findings.extend(trials.findings(name, &runtime.path));
        devices = trials.plain.probe.iter().flat_map(|probe| probe.devices.clone()).collect();
    }
    if survey.runtime.is_none() {
        devices.clear();
    }
    findings.extend(cpu_fallback(backend, &devices, gpus));

    let worst =
        catalogue::root_causes(findings.clone()).into_iter().find(|f| f.severity != Severity::Note);
    let (verdict, reason) = match worst {
        _ if survey.runtime.is_none() => (State::Absent, Some("not installed".into())),
        _ if devices.is_empty() => (State::Absent, Some("installed, with no usable device".into())),
        Some(finding) => (State::Limited, Some(format!("see {}", finding.id))),
        None if trials.is_none() && machine_has_error => {
            (State::Limited, Some("see the errors".into()))
        }
        None => (State::Ready, None),
    };
    let (name, runtime, probed) = (name.clone(), survey.runtime.clone(), trials.is_some());
    (Verdict { name, verdict, reason, runtime, devices, probed }, findings)
}

fn cpu_fallback(backend: &Surveyed, devices: &[Device], gpus: &[Gpu]) -> Option<Finding> {
    if devices.is_empty() || !devices.iter().all(|device| device.software) {
        return None;
    }
    let finding = Finding::warning(
        "emu-cpu-fallback",
        format!("{} programs run on the CPU here", backend.name),
    )
    .seen_all(devices.iter().map(|device| format!("{} is a CPU device", device.name)))
    .seen_all(
        gpus.iter().map(|gpu| format!("the {} GPU at {} is not offered", gpu.vendor, gpu.address)),
    );
    let finding = match &backend.survey.missing_driver {
        Some(command) => finding.advise("To use the GPU, install its driver:").command(command),
        None if gpus.is_empty() => finding.advise("Nothing: this machine has no GPU. Profiles are right, and show the CPU's times."),
        None => finding.advise("The GPU's driver is installed and offers no device. Check that this user may open /dev/dri/renderD* and /dev/nvidia*."),
    };
    // Few who have only the graphics that came with their Intel CPU expect to compute on it.
    Some(if gpus.iter().all(|gpu| gpu.vendor == "Intel") {
        finding.at_most(Severity::Note)
    } else {
        finding
    })
}
