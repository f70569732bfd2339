//! Settings and firmware of a GPU that spoil its counters. Tracing is unaffected.

use prof_abi::{Compute, Finding, Machine};

const KFD_NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
/// What AMD's rocprofiler-sdk requires of the command processor of gfx940 to gfx942.
const MIN_MI300_FIRMWARE: u64 = 186;

/// Notes, for the GPUs that the program sees.
pub fn check_gpus(machine: Machine) -> Vec<Finding> {
    let gpus = machine.gpus();
    let all = gpus.iter().filter_map(|gpu| Some((gpu.address.as_str(), gpu.compute.as_ref()?)));
    let visible: Vec<_> = all.filter(|(_, gpu)| gpu.visible_as.is_some()).collect();
    let clocks = visible.iter().filter_map(|(address, gpu)| check_clock(machine, address, gpu));
    let mi300s: Vec<_> =
        visible.iter().copied().filter(|(_, gpu)| gpu.real_target.starts_with("gfx94")).collect();
    clocks.chain(check_firmware(machine, &mi300s)).chain(check_limiter(machine, &mi300s)).collect()
}

fn check_clock(machine: Machine, address: &str, gpu: &Compute) -> Option<Finding> {
    let target = &gpu.real_target;
    let file = format!("/sys/bus/pci/devices/{address}/power_dpm_force_performance_level");
    let is_gated = target.starts_with("gfx11") || target.starts_with("gfx120");
    (is_gated && machine.read(&file).ok()?.trim() == "auto").then(|| {
        Finding::note(
            "prof-counters-zero",
            format!("Most counters of the {target} at {address} will read zero; tracing works"),
        )
        .seen(format!("{file} is auto"))
        .advise("Before collecting counters (write auto again afterwards):")
        .command(format!("echo profile_standard | sudo tee {file}"))
    })
}

fn read_firmware_version(machine: Machine, gpu: &Compute) -> Option<u64> {
    let render_minor = gpu.render_node.strip_prefix("/dev/dri/renderD")?;
    machine.find(&format!("{KFD_NODES}/*/properties")).iter().find_map(|file| {
        let text = machine.read(file).ok()?;
        let get_property = |name| {
            let mut properties = text.lines().filter_map(|line| line.split_once(' '));
            properties.find(|(key, _)| *key == name).map(|(_, value)| value.trim())
        };
        get_property("drm_render_minor").filter(|minor| *minor == render_minor)?;
        get_property("fw_version")?.parse().ok()
    })
}

fn check_firmware(machine: Machine, gpus: &[(&str, &Compute)]) -> Option<Finding> {
    let describe_if_old = |(address, gpu): &(&str, &Compute)| {
        let version = read_firmware_version(machine, gpu).filter(|&it| it < MIN_MI300_FIRMWARE)?;
        Some(format!(
            "the {} at {address} has command processor firmware {version}, and AMD requires \
             {MIN_MI300_FIRMWARE}",
            gpu.real_target
        ))
    };
    let evidence: Vec<_> = gpus.iter().filter_map(describe_if_old).collect();
    let summary =
        "With this firmware, counters can fault the program or reset the GPU; tracing works";
    let finding = Finding::note("prof-counters-firmware", summary)
        .advise("Before collecting counters, upgrade the amdgpu driver's firmware and reboot.");
    (!evidence.is_empty()).then(|| finding.seen_all(evidence))
}

/// prof does not turn the limiter off, because the setting would outlast a run that is killed.
fn check_limiter(machine: Machine, gpus: &[(&str, &Compute)]) -> Option<Finding> {
    // The partitions of a GPU differ in their function number, and the file is the whole GPU's.
    let devices = gpus.iter().filter_map(|(address, _)| Some(address.rsplit_once('.')?.0));
    let mut files: Vec<_> =
        devices.map(|device| format!("/sys/bus/pci/devices/{device}.0/ptl/ptl_enable")).collect();
    files.dedup();
    files.retain(|file| machine.read(file).is_ok_and(|state| state.trim() == "enabled"));
    let summary =
        "Some counters are unavailable while the throughput limiter (PTL) is on; tracing works";
    (!files.is_empty()).then(|| {
        Finding::note("prof-counters-limiter", summary)
            .seen_all(files.iter().map(|file| format!("{file} is enabled")))
            .advise("Before collecting counters (write enabled again afterwards):")
            .command(format!("echo disabled | sudo tee {}", files.join(" ")))
    })
}
