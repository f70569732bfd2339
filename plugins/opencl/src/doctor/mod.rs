//! The doctor's OpenCL checks.

mod drivers;
mod probe;

use prof_abi::{Device, Finding, Machine, Severity, Stage, Survey, shell_word};

use crate::vendors::{DEFAULT_FOLDER, FOLDER_VARIABLE, LIBRARIES_VARIABLE};
use drivers::{Driver, Search};
pub use probe::probe;

/// Each GPU maker's package, and a part of the names of the libraries that can drive its GPUs.
const GPU_DRIVERS: [(&str, &str, &[&str]); 3] = [
    ("NVIDIA", "nvidia-opencl-icd", &["nvidia"]),
    ("AMD", "rocm-opencl-icd", &["amdocl", "Rusticl"]),
    ("Intel", "intel-opencl-icd", &["igdrcl", "Rusticl"]),
];

pub fn survey(machine: Machine) -> Survey {
    let runtime = machine.runtime("libOpenCL");
    let search = Search::new(machine, runtime.as_ref().map(|runtime| runtime.path.as_str()));
    let drivers = search.drivers(machine);
    let is_used = runtime.as_ref().is_some_and(|runtime| runtime.used.is_some());
    // Many packages bring the loader in, for users who never run an OpenCL program.
    let is_wanted = is_used
        || search.variable.is_some()
        || !drivers.is_empty()
        || search.misses_system(machine);

    let mut findings = judge(machine, &search, &drivers);
    if !is_wanted {
        findings = findings
            .into_iter()
            .filter(|_| runtime.is_some())
            .map(|f| f.at_most(Severity::Note))
            .collect();
    }
    findings.extend(clover(machine, &drivers).into_iter().chain(ordinal(machine, &drivers)));
    let describe = |driver: &Driver| Device {
        name: driver.library.rsplit('/').next().unwrap_or_default().into(),
        software: driver.library.contains("pocl"),
    };
    let devices = drivers.iter().filter(|driver| driver.problem.is_none()).map(describe).collect();
    let stages =
        vec![Stage::without("hooks only", &["device_times"]), Stage::without("device times", &[])];
    Survey { runtime, devices, findings, missing_driver: missing_driver(machine, &drivers), stages }
}

fn missing_driver(machine: Machine, drivers: &[Driver]) -> Option<String> {
    let gpus = machine.gpus();
    let (_, package, names) =
        GPU_DRIVERS.iter().find(|(vendor, ..)| gpus.iter().any(|gpu| gpu.vendor == *vendor))?;
    let is_there =
        drivers.iter().any(|driver| names.iter().any(|name| driver.library.contains(name)));
    (!is_there).then(|| machine.install_command(package))
}

fn judge(machine: Machine, search: &Search, drivers: &[Driver]) -> Vec<Finding> {
    if drivers.is_empty() {
        return vec![no_driver(machine, search)];
    }
    let ceiling = if drivers.iter().any(|driver| driver.problem.is_none()) {
        Severity::Warning
    } else {
        Severity::Error
    };
    drivers.iter().filter_map(|driver| Some(stale(machine, driver)?.at_most(ceiling))).collect()
}

fn no_driver(machine: Machine, search: &Search) -> Finding {
    let finding = Finding::error("ocl-no-icd", "The OpenCL loader finds no driver")
        .seen(format!("{} has no .icd file", search.folder));
    if let Some(name) = search.variable {
        return finding.seen(format!("{name} names that place")).command(format!("unset {name}"));
    }
    if search.misses_system(machine) {
        let finding =
            finding.seen(format!("this loader does not look in {DEFAULT_FOLDER}, which has some"));
        return finding.command(format!("export {FOLDER_VARIABLE}={DEFAULT_FOLDER}/"));
    }
    match missing_driver(machine, &[]) {
        Some(command) => finding.advise("Install the GPU's driver:").command(command),
        None => finding
            .advise("There is no GPU. This driver runs OpenCL on the CPU:")
            .command(machine.install_command("pocl-opencl-icd")),
    }
}

fn stale(machine: Machine, driver: &Driver) -> Option<Finding> {
    let (Driver { source, library, .. }, problem) = (driver, driver.problem.as_ref()?);
    let finding =
        Finding::error("ocl-icd-stale", format!("{source} names a driver that cannot be loaded"))
            .seen(format!("it names {}", shell_word(library)))
            .seen_all(&problem.evidence);
    if [FOLDER_VARIABLE, LIBRARIES_VARIABLE].contains(&source.as_str()) {
        return Some(finding.command(format!("unset {source}")));
    }
    let sudo = if machine.writable(source) == Ok(true) { "" } else { "sudo " };
    let rewrite =
        |name: &str| format!("echo {} | {sudo}tee {}", shell_word(name), shell_word(source));
    let trimmed = library.trim_start_matches('\u{feff}').trim();
    let file_name = trimmed.rsplit('/').next().unwrap_or_default();
    let moved = || {
        machine
            .library(file_name)
            .or_else(|| machine.find(&format!("/opt/rocm/lib/{file_name}")).pop())
    };
    Some(if trimmed != library && machine.library(trimmed).is_some() {
        finding
            .advise("Loaders take the invisible characters in the file as part of the name:")
            .command(rewrite(trimmed))
    } else if machine.library(library).is_some() {
        // The driver is there, and what is wrong lies below it.
        let id = if problem.id == "lib-not-found" { &finding.id } else { &problem.id }.clone();
        Finding { id, fix: problem.fix.clone(), ..finding }
    } else if let Some(path) = moved() {
        finding.advise("Point it at the copy that is installed:").command(rewrite(&path))
    } else {
        finding
            .advise("Reinstall that driver, or remove the file:")
            .command(format!("{sudo}rm {}", shell_word(source)))
    })
}

fn clover(machine: Machine, drivers: &[Driver]) -> Option<Finding> {
    let clover = drivers
        .iter()
        .find(|driver| driver.library.contains("libMesaOpenCL") && driver.problem.is_none())?;
    let targets = machine.gpus().into_iter().filter_map(|gpu| Some(gpu.compute?.real_target));
    let has_library = |target: &String| {
        !machine.find(&format!("/usr/*/clc/{target}-amdgcn-mesa-mesa3d.bc")).is_empty()
    };
    // Older chips' files go by code name.
    let target =
        targets.filter(|target| !target.starts_with("gfx8")).find(|target| !has_library(target))?;
    let finding = Finding::error(
        "ocl-clover",
        format!("Mesa's Clover driver cannot build programs for the {target}"),
    )
    .seen(format!("{} names {}", clover.source, clover.library))
    .seen(format!("libclc has no {target}-amdgcn-mesa-mesa3d.bc"))
    .command(format!("sudo rm {}", shell_word(&clover.source)));
    let finding = missing_driver(machine, drivers).into_iter().fold(finding, Finding::command);
    Some(finding.at_most(if drivers.len() > 1 { Severity::Warning } else { Severity::Error }))
}

/// AMD's OpenCL has a device list of its own, which ends at its first bad entry.
fn ordinal(machine: Machine, drivers: &[Driver]) -> Option<Finding> {
    const NAME: &str = "GPU_DEVICE_ORDINAL";
    let list = machine
        .variable(NAME)
        .filter(|_| drivers.iter().any(|driver| driver.library.contains("amdocl")))?;
    let count = machine.gpus().iter().filter_map(|gpu| gpu.compute.as_ref()?.visible_as).count();
    let first = list.split(',').next()?;
    (count > 0 && !first.starts_with("GPU-") && (0..count).all(|index| index.to_string() != first))
        .then(|| {
            Finding::error("env-visible-hides", format!("{NAME} hides every GPU from AMD's OpenCL"))
                .seen(format!("{NAME}={}", shell_word(&list)))
                .seen(format!("the GPUs are numbered 0 to {}", count - 1))
                .command(format!("unset {NAME}"))
        })
}
