//! The doctor's checks for Vulkan programs.

mod manifests;
mod mesa_trace;
mod probe;

use prof_abi::{Device, Finding, Machine, Severity, Survey, shell_word};

use manifests::{Driver, Search};
pub use probe::probe;

pub fn survey(machine: Machine) -> Survey {
    let runtime = machine.runtime("libvulkan");
    let search = Search::new(machine);
    let drivers = search.drivers(machine);
    let ceiling = match &runtime {
        Some(runtime) if runtime.used.is_some() => Severity::Error,
        _ if search.variable.is_some() => Severity::Error,
        // Desktops install the loader along with much else.
        _ => Severity::Note,
    };
    let mut findings = Vec::new();
    if runtime.is_some() || search.variable.is_some() {
        findings
            .extend(no_driver(machine, &search, &drivers).map(|finding| finding.at_most(ceiling)));
        findings.extend(missing_layer(machine));
    }
    findings.extend(mesa_trace::check(machine));

    let working = drivers.iter().filter_map(|driver| driver.library.as_ref().ok());
    let describe = |library: &String| {
        let name = library.rsplit('/').next().unwrap_or_default();
        Device {
            name: name.into(),
            software: name.contains("_lvp") || name.contains("swiftshader"),
        }
    };
    let devices: Vec<_> = working.map(describe).collect();
    let missing_driver =
        install_command(machine).filter(|_| devices.iter().all(|device| device.software));
    Survey { runtime, devices, findings, missing_driver, ..Survey::default() }
}

/// NVIDIA's Vulkan driver comes with its kernel driver, under a name that has its version in it.
fn install_command(machine: Machine) -> Option<String> {
    let gpus = machine.gpus();
    gpus.iter()
        .any(|gpu| gpu.vendor != "NVIDIA")
        .then(|| machine.install_command("mesa-vulkan-drivers"))
}

fn no_driver(machine: Machine, search: &Search, drivers: &[Driver]) -> Option<Finding> {
    if drivers.iter().any(|driver| driver.library.is_ok()) {
        return None;
    }
    let broken = drivers
        .iter()
        .filter_map(|d| Some(format!("{}: {}", d.manifest, d.library.as_ref().err()?)));
    let Some(name) = search.variable else {
        let finding = Finding::error("vk-no-driver", "No Vulkan driver is installed").seen(
            "no usable manifest is in /usr/share/vulkan/icd.d or the loader's other directories",
        );
        return Some(
            finding.seen_all(broken).command(machine.install_command("mesa-vulkan-drivers")),
        );
    };
    let setting = format!("{name}={}", shell_word(&machine.variable(name)?));
    let finding = Finding::error("vk-no-driver", format!("{name} names no usable Vulkan driver"));
    Some(finding.seen(setting).seen_all(broken).command(format!("unset {name}")))
}

fn missing_layer(machine: Machine) -> Option<Finding> {
    const NAME: &str = "VK_INSTANCE_LAYERS";
    let list = machine.variable(NAME)?;
    let manifests = manifests::layers(machine);
    let declared = |layer: &str| {
        manifests.iter().any(|file| machine.contains(file, &format!("\"{layer}\"")) == Ok(true))
    };
    let (found, missing): (Vec<_>, Vec<_>) =
        list.split(':').filter(|layer| !layer.is_empty()).partition(|layer| declared(layer));
    // Current loaders go on without the layer.
    let finding = Finding::warning(
        "vk-layer-missing",
        format!("{NAME} names {}, which is not installed", missing.first()?),
    );
    Some(finding.seen(format!("{NAME}={}", shell_word(&list))).command(match found.is_empty() {
        true => format!("unset {NAME}"),
        false => format!("export {NAME}={}", shell_word(&found.join(":"))),
    }))
}
