//! Whether the amdgpu kernel driver is loaded and offers the GPUs for compute.

use prof_abi::{Finding, Gpu, Severity, shell_word};

use super::{HSA_RUNTIME, has_rocm, incomplete, rocm_ceiling};
use crate::facts::gpus::{Node, properties};
use crate::facts::{System, file_name};

/// The bits of a link's `flags` for no 32-bit and no 64-bit atomics.
const NO_ATOMICS: u64 = 0b1100;

pub fn check(system: &System) -> Vec<Finding> {
    let topology = system.topology();
    if !topology.present && system.in_wsl() {
        return wsl(system);
    }
    let mut on_bus = system.bus_gpus();
    on_bus.retain(|gpu| gpu.vendor == "AMD");
    let mut findings = Vec::new();
    if topology.nodes.is_empty() && topology.unreadable.is_empty() && on_bus.is_empty() {
        findings.extend(no_gpu(system));
    } else if topology.nodes.is_empty()
        && on_bus.iter().all(|gpu| gpu.driver.as_deref() != Some("amdgpu"))
    {
        findings.extend(not_loaded(system, &on_bus));
    } else if !topology.present {
        findings.push(without_kfd(system));
    } else if topology.unreadable.is_empty() {
        on_bus.retain(|gpu| gpu.driver.as_deref() == Some("amdgpu"));
        findings.extend(left_out(system, &on_bus));
    }
    if !topology.unreadable.is_empty() {
        findings.push(
            incomplete("GPU topology", &topology.unreadable[0]).seen_all(&topology.unreadable[1..]),
        );
    }
    if !topology.nodes.is_empty() {
        findings.extend(unbuilt_module(system).map(|finding| finding.at_most(Severity::Warning)));
    }
    for node in system.visible_nodes() {
        let found = [unsupported(system, node), atomics(system, node), firmware(system, node)];
        findings.extend(found.into_iter().flatten().map(|f| f.at_most(rocm_ceiling(system))));
    }
    findings.extend(desktop_engine(system));
    findings
}

fn no_gpu(system: &System) -> Option<Finding> {
    let runtime = system.runtime(HSA_RUNTIME)?;
    let summary = "The program uses ROCm, and this machine has no AMD GPU";
    let finding = Finding::error("drv-no-gpu", summary)
        .seen(format!("{} is {}", runtime.path, runtime.used.as_ref()?))
        .seen("neither /sys/bus/pci nor /sys/class/kfd lists an AMD GPU");
    if system.program().is_some_and(|program| program.is_launched) {
        let advice = "If the job runs on other nodes, put `prof doctor -- CMD` inside the launcher to check those.";
        return Some(finding.advise(advice).at_most(Severity::Warning));
    }
    // Programs that open the runtime by hand tend to have another way to go.
    Some(if runtime.used? == "linked" { finding } else { finding.at_most(Severity::Warning) })
}

fn wsl(system: &System) -> Vec<Finding> {
    let kernel = format!("the kernel is {}", system.kernel_release());
    let mut findings = vec![
        Finding::note("wsl-no-kfd", "This is WSL, where GPU counters cannot be read").seen(&kernel),
    ];
    if let Some(bundled) = system
        .bundled(HSA_RUNTIME)
        .filter(|path| !system.holds(path, "dxcore") && !system.holds(path, "/dev/dxg"))
    {
        let installed = system.installed(&format!("{HSA_RUNTIME}.so.1")).into_iter().next();
        let installed = installed.unwrap_or(format!("/opt/rocm/lib/{HSA_RUNTIME}.so.1"));
        findings.push(
            Finding::error(
                "wsl-wrong-runtime",
                "A wheel's HSA runtime is made for native Linux, not for WSL",
            )
            .seen(kernel)
            .seen(format!("{bundled} does not know /dev/dxg"))
            .advise("Put the runtime from the WSL install of ROCm in its place:")
            .command(format!(
                "cp --backup {} {}",
                shell_word(&installed),
                shell_word(&bundled)
            )),
        );
    }
    findings
}

fn not_loaded(system: &System, on_bus: &[Gpu]) -> Option<Finding> {
    let describe = |gpu: &Gpu| {
        format!(
            "the AMD GPU at {} has the driver: {}",
            gpu.address,
            gpu.driver.as_deref().unwrap_or("none")
        )
    };
    let seen: Vec<_> = on_bus.iter().map(describe).collect();
    if on_bus.iter().all(|gpu| gpu.driver.is_some()) {
        // It was given to another driver on purpose: to `radeon` for its age, or to a virtual machine.
        let summary = "The AMD GPU is bound to another driver than amdgpu";
        let advice = "ROCm needs amdgpu. Take the GPU from the other driver, or use one that amdgpu supports.";
        let finding = Finding::warning("drv-not-loaded", summary).seen_all(seen).advise(advice);
        return on_bus.first().map(|_| finding.at_most(rocm_ceiling(system)));
    }
    let finding =
        unbuilt_module(system).or_else(|| secure_boot(system)).unwrap_or_else(|| blocked(system));
    Some(finding.seen_all(seen))
}

fn blocked(system: &System) -> Finding {
    if system.topology().present {
        return Finding::error(
            "drv-gpu-unsupported",
            "amdgpu is loaded, and has not taken the GPU",
        )
        .advise("The kernel or its firmware files may be too old for the chip. Its messages tell:")
        .command("sudo dmesg | grep -i amdgpu");
    }
    let mut finding = Finding::error("drv-not-loaded", "The amdgpu kernel driver is not loaded");
    if system.in_container() {
        finding = finding.advise("Do the following on the host, not in this container.");
    }
    for word in ["nomodeset", "blacklist=amdgpu", "amdgpu.modeset=0"] {
        if system.holds("/proc/cmdline", word) {
            return finding
                .seen(format!("the kernel's command line has {word}"))
                .advise(format!("Take {word} out of the boot loader's settings (/etc/default/grub), update it and reboot."));
        }
    }
    for file in system.find("/etc/modprobe.d/*.conf") {
        let text = if system.holds(&file, "amdgpu") { system.read(&file) } else { continue };
        if text
            .unwrap_or_default()
            .lines()
            .any(|line| line.split_whitespace().eq(["blacklist", "amdgpu"]))
        {
            finding = finding
                .seen(format!("{file} blacklists amdgpu"))
                .advise("Remove the blacklist entry:")
                .command(format!(
                    "sudo sed -i '/^\\s*blacklist\\s\\+amdgpu/d' {}",
                    shell_word(&file)
                ));
        }
    }
    finding.advise("Load the driver:").command("sudo modprobe amdgpu")
}

fn dkms_module(system: &System) -> Option<String> {
    let modules = format!("/lib/modules/{}", system.kernel_release());
    let places = ["updates", "updates/dkms", "extra", "weak-updates"];
    places.iter().flat_map(|place| system.find(&format!("{modules}/{place}/amdgpu.ko*"))).next()
}

fn unbuilt_module(system: &System) -> Option<Finding> {
    let kernel = system.kernel_release();
    let own_modules = !system.in_container() || system.exists(&format!("/lib/modules/{kernel}"));
    (system.exists("/var/lib/dkms/amdgpu") && own_modules && dkms_module(system).is_none()).then(
        || {
            Finding::error(
                "drv-dkms-build",
                format!("amdgpu-dkms has no module for the kernel {kernel}"),
            )
            .seen(format!(
                "/var/lib/dkms/amdgpu exists, and /lib/modules/{kernel} has no amdgpu.ko from it"
            ))
            .advise("Build it, and read the log that this names if it fails:")
            .command("sudo dkms autoinstall")
            .advise(format!(
                "If the kernel is too new for it, use the kernel's own driver: `{}`.",
                system.remove_command("amdgpu-dkms")
            ))
        },
    )
}

fn secure_boot(system: &System) -> Option<Finding> {
    let module = dkms_module(system)?;
    let switches = system.find("/sys/firmware/efi/efivars/SecureBoot-*");
    let on =
        switches.iter().any(|file| system.read(file).is_ok_and(|bytes| bytes.ends_with('\u{1}')));
    let locked =
        system.read("/sys/kernel/security/lockdown").is_ok_and(|modes| !modes.contains("[none]"));
    let keys = system.find("/var/lib/shim-signed/mok/MOK.der");
    (on || locked).then(|| {
        Finding::error("drv-secure-boot", "Secure Boot keeps the amdgpu module from loading")
            .seen(format!("{module} is built but not loaded"))
            .seen(if on { "Secure Boot is on" } else { "the kernel is in lockdown" })
            .advise("Enrol the key that DKMS signs with, then reboot and confirm it:")
            .command(format!(
                "sudo mokutil --import {}",
                keys.first().map_or("/var/lib/dkms/mok.pub", String::as_str)
            ))
    })
}

fn without_kfd(system: &System) -> Finding {
    Finding::error("drv-not-loaded", "amdgpu is loaded without its compute interface")
        .seen("/sys/class/kfd does not exist")
        .advise("Boot a kernel that is built with CONFIG_HSA_AMD, or install amdgpu-dkms.")
        .at_most(rocm_ceiling(system))
}

/// GPUs that amdgpu drives and KFD has not taken.
fn left_out(system: &System, driven: &[Gpu]) -> Option<Finding> {
    let nodes = &system.topology().nodes;
    let mut skipped =
        driven.iter().filter(|gpu| nodes.iter().all(|node| node.address != gpu.address));
    let gpu = skipped.next().filter(|_| driven.len() > nodes.len())?;
    let finding = Finding::error(
        "drv-gpu-unsupported",
        format!("The driver does not offer the GPU at {} for compute", gpu.address),
    )
    .seen(format!("amdgpu drives {} GPUs, and KFD lists {}", driven.len(), nodes.len()))
    .advise("The chip is too old, or its slot lacks PCIe atomics. This tells which:")
    .command("sudo dmesg | grep -i kfd | prof explain");
    Some(finding.at_most(if nodes.is_empty() { rocm_ceiling(system) } else { Severity::Note }))
}

/// The minor version of the HSA runtime, from its file name: 14 in ROCm 6.3, 18 in ROCm 7.
fn runtime_minor(system: &System) -> Option<u32> {
    let real = system.real_path(&system.runtime(HSA_RUNTIME)?.path)?;
    file_name(&real).split_once(".so.1.")?.1.split('.').next()?.parse().ok()
}

fn unsupported(system: &System, node: &Node) -> Option<Finding> {
    let target = node.target.filter(|_| system.override_for(node).is_none())?;
    let why = match target.may_exist() {
        false => format!("no ROCm release knows {target}"),
        true if target.0 < 9 && runtime_minor(system)? >= 18 => {
            format!("ROCm 7 has dropped {target}")
        }
        true => return None,
    };
    let finding = Finding::error(
        "drv-gpu-unsupported",
        format!("The runtime does not support the {}", node.name()),
    );
    let others = system.visible_nodes().len() > 1 && !target.may_exist();
    Some(finding.seen(why).at_most(if others { Severity::Warning } else { Severity::Error }))
}

fn atomics(system: &System, node: &Node) -> Option<Finding> {
    let link = format!("{}/io_links/0/properties", node.folder);
    let flags = *properties(&system.read(&link).ok()?).get("flags")?;
    if flags & NO_ATOMICS == 0 || node.target.is_some_and(|target| target.is_integrated()) {
        return None;
    }
    let id = if system.holds("/proc/cpuinfo", " hypervisor") {
        "vm-no-atomics"
    } else {
        "drv-pcie-atomics"
    };
    let summary = format!(
        "The {} has no PCIe atomics, so kernels that use printf or assert fail",
        node.name()
    );
    Some(Finding::warning(id, summary).seen(format!("{link} has flags {flags}")))
}

fn firmware(system: &System, node: &Node) -> Option<Finding> {
    node.target.filter(|target| target.to_string() == "gfx1151")?;
    let file = format!("/sys/bus/pci/devices/{}/fw_version/mes_fw_version", node.address);
    let version = u32::from_str_radix(system.read(&file).ok()?.trim().trim_start_matches("0x"), 16);
    (version == Ok(0x83)).then(|| {
        Finding::error(
            "drv-firmware",
            "This gfx1151 runs MES firmware 0x83, which causes memory faults",
        )
        .seen(format!("{file} is 0x83"))
    })
}

fn desktop_engine(system: &System) -> Option<Finding> {
    let topology = system.topology();
    if system.kernel_release().contains("linuxkit") && has_rocm(system) {
        let summary = "This container runs in Docker Desktop's virtual machine, which has no GPU";
        return Some(Finding::error("ctr-host-no-kfd", summary).seen("the kernel is linuxkit"));
    }
    let settings = format!("{}/.docker/config.json", system.variable("HOME")?);
    (!topology.nodes.is_empty() && system.holds(&settings, "\"desktop-linux\"")).then(|| {
        Finding::note("ctr-host-no-kfd", "Containers that Docker Desktop starts cannot use the GPU")
            .seen(format!("{settings} selects the context desktop-linux"))
            .advise("Use the native engine for GPU containers:")
            .command("docker context use default")
    })
}
