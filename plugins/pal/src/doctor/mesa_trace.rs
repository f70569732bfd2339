//! What RADV's own captures for the Radeon GPU Profiler need, when they are asked for.

use prof_abi::{Finding, Gpu, Machine};

pub fn check(machine: Machine) -> Vec<Finding> {
    if !machine
        .variable("MESA_VK_TRACE")
        .is_some_and(|kinds| kinds.split(',').any(|kind| kind == "rgp"))
    {
        return Vec::new();
    }
    let gpus = machine.gpus();
    let for_gpus = gpus.iter().filter_map(|gpu| unsupported(gpu).or_else(|| clocks(machine, gpu)));
    for_gpus.chain(no_frames(machine)).collect()
}

fn unsupported(gpu: &Gpu) -> Option<Finding> {
    let compute = gpu.compute.as_ref()?;
    let before_rdna = compute.real_target.len() == "gfx900".len();
    (before_rdna || compute.units < 3).then(|| {
        let summary =
            format!("Current releases of RGP do not read captures of the {}", compute.real_target);
        Finding::warning("rgp-unsupported-gpu", summary)
            .seen(format!("the GPU at {} has {} compute units", gpu.address, compute.units))
    })
}

fn clocks(machine: Machine, gpu: &Gpu) -> Option<Finding> {
    let file = format!("/sys/bus/pci/devices/{}/power_dpm_force_performance_level", gpu.address);
    let level = machine.read(&file).ok()?;
    let is_held = matches!(level.trim(), "manual" | "low" | "high");
    (is_held && machine.variable("RADV_PROFILE_PSTATE").as_deref() != Some("none")).then(|| {
        Finding::warning(
            "rgp-pstate",
            format!("Another tool has set the clocks of the GPU at {}", gpu.address),
        )
        .seen(format!("{file} is {}", level.trim()))
        .command(format!("echo profile_peak | sudo tee {file}"))
    })
}

fn no_frames(machine: Machine) -> Option<Finding> {
    let files = machine.program_files();
    let mut own = files.iter().filter(|file| !file.contains("libvulkan.so"));
    let presents = own.any(|file| machine.contains(file, "vkQueuePresentKHR") == Ok(true));
    (!presents && machine.variable("MESA_VK_TRACE_PER_SUBMIT").is_none()).then_some(
        Finding::warning(
            "rgp-no-present",
            "MESA_VK_TRACE waits for a frame, and the program presents none",
        )
        .seen(format!("{} does not use vkQueuePresentKHR", files.first()?))
        .command("export MESA_VK_TRACE_PER_SUBMIT=1"),
    )
}
