//! The doctor's checks for HIP programs.

mod compiler;
mod device_list;
mod probe;
mod targets;

use prof_abi::{Device, Finding, Machine, Severity, Survey};

pub use probe::probe;

pub fn survey(machine: Machine) -> Survey {
    let runtime = machine.runtime("libamdhip64");
    let gpus = device_list::visible(machine);
    let mut findings = Vec::from_iter(device_list::check(machine));
    if let Some(runtime) = &runtime {
        let ceiling = if gpus.is_empty() { Severity::Note } else { Severity::Error };
        findings
            .extend(machine.load_problem(&runtime.path).map(|problem| problem.at_most(ceiling)));
        findings.extend(compiler::check(machine, &runtime.path));
    }
    findings.extend(targets::check(machine, &gpus).into_iter().chain(legacy_ipc(machine)));

    let stages = prof_rocm::doctor::stages(machine);
    let devices =
        gpus.into_iter().map(|gpu| Device { name: gpu.target, software: false }).collect();
    Survey { runtime, devices, findings, stages, ..Survey::default() }
}

/// The legacy calls are only in AMD's own build of the driver, which alone states a version.
fn legacy_ipc(machine: Machine) -> Option<Finding> {
    const NAME: &str = "HSA_ENABLE_IPC_MODE_LEGACY";
    machine.variable(NAME).filter(|value| value == "1")?;
    let has = |path| !machine.find(path).is_empty();
    (has("/sys/module/amdgpu") && !has("/sys/module/amdgpu/version")).then(|| {
        Finding::warning(
            "env-ipc-legacy",
            "Processes cannot share GPU memory in the legacy way on this driver",
        )
        .seen(format!("{NAME}=1"))
        .seen("amdgpu is the kernel's own, not the DKMS build")
        .command(format!("export {NAME}=0"))
    })
}
