//! The doctor's checks for HSA programs. The driver, the device nodes and the variables that choose
//! GPUs concern other backends too, and are the host's to check.

mod probe;
mod tools;

use prof_abi::{Device, Finding, Machine, Severity, Survey, shell_word};
use prof_rocm::doctor::counters;

pub use probe::probe;

/// HIP asks for this many queues on each GPU, beside the one that the runtime keeps for itself.
const HIP_QUEUES: u32 = 4;

pub fn survey(machine: Machine) -> Survey {
    let runtime = machine.runtime("libhsa-runtime64");
    let path = runtime.as_ref().map(|runtime| runtime.path.as_str());
    let devices = visible_devices(machine);
    let ceiling = if devices.is_empty() { Severity::Note } else { Severity::Error };
    let mut findings = Vec::new();
    if let Some(path) = path {
        findings.extend(machine.load_problem(path).map(|problem| problem.at_most(ceiling)));
        findings
            .extend(counters::survey(machine, path).into_iter().filter(|_| !devices.is_empty()));
    }
    findings.extend(tools::survey(machine, path));
    findings.extend(queue_limit(machine).map(|finding| finding.at_most(ceiling)));

    let stages = prof_rocm::doctor::stages(machine);
    Survey { runtime, devices, findings, stages, ..Survey::default() }
}

fn visible_devices(machine: Machine) -> Vec<Device> {
    let gpus = machine.gpus().into_iter().filter_map(|gpu| gpu.compute);
    let mut shown: Vec<_> = gpus.filter_map(|gpu| Some((gpu.visible_as?, gpu.target))).collect();
    shown.sort();
    shown.into_iter().map(|(_, name)| Device { name, software: false }).collect()
}

fn queue_limit(machine: Machine) -> Option<Finding> {
    let value = machine.variable("HSA_MAX_QUEUES")?;
    let limit: u32 = value.trim().parse().ok().filter(|limit| (1..=HIP_QUEUES).contains(limit))?;
    // With no queue left, a ROCr that is built with assertions aborts before a probe can say so.
    let severity = if limit == 1 { Severity::Error } else { Severity::Warning };
    let finding =
        Finding::new(severity, "drv-no-queues", "HSA_MAX_QUEUES leaves programs too few queues")
            .seen(format!("HSA_MAX_QUEUES={}", shell_word(&value)))
            .seen(format!(
                "that leaves {} beside the runtime's own, and HIP asks for {HIP_QUEUES}",
                limit - 1
            ));
    Some(finding.command("unset HSA_MAX_QUEUES"))
}
