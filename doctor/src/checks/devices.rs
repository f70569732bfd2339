//! Whether this process may use `/dev/kfd` and the render nodes.

use std::io;

use prof_abi::{Finding, shell_word};

use super::rocm_ceiling;
use crate::facts::{DeviceNode, System, reason};

const KFD: &str = "/dev/kfd";
const NOBODY: u32 = 65534;

pub fn check(system: &System) -> Vec<Finding> {
    let topology = system.topology();
    if topology.nodes.is_empty() {
        return Vec::new();
    }
    // One render node that refuses is enough to stop the runtime, even if its GPU is not wanted.
    let usable = system.usable_nodes();
    let nodes = if usable.is_empty() { topology.nodes.iter().collect() } else { usable };
    let paths = std::iter::once(KFD).chain(nodes.iter().map(|node| node.render_node.as_str()));
    let (mut missing, mut denied, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for path in paths {
        match system.device(path, true) {
            Err(why) => missing.push(format!("{path}: {why}")),
            Ok(node) if node.refusal == Some(libc::EACCES) => denied.push((path, node)),
            Ok(node) => refused.extend(node.refusal.map(|number| (path, number))),
        }
    }
    let finding = if !missing.is_empty() {
        absent(system)
            .seen(format!("the driver lists {}", topology.nodes[0].name()))
            .seen_all(missing)
    } else if !denied.is_empty() {
        permission(system, &denied)
    } else if let Some(&(path, number)) = refused.first() {
        Finding::error("drv-kfd-open-fails", format!("The kernel refuses to open {path}"))
            .seen(format!("{path}: {}", reason(io::Error::from_raw_os_error(number))))
            .advise("Groups and file modes are not the problem. In a container or a batch job, ask for the device. Otherwise read the driver's messages, and reboot:")
            .command("sudo dmesg | grep -iE 'kfd|amdgpu'")
    } else {
        return selinux(system).into_iter().collect();
    };
    vec![finding.at_most(rocm_ceiling(system))]
}

fn absent(system: &System) -> Finding {
    let finding = Finding::error("ctr-no-device", "The GPU's device nodes are missing");
    if system.exists("/.singularity.d") || system.variable("APPTAINER_CONTAINER").is_some() {
        finding.advise("Start the container with `apptainer exec --rocm`.")
    } else if system.in_container() {
        finding.advise("Start the container with `--device /dev/kfd --device /dev/dri`.")
    } else {
        finding
            .advise(
                "In a sandbox, pass in /dev/kfd and /dev/dri. Otherwise have udev make them again:",
            )
            .command(
                "sudo udevadm trigger --action=add --subsystem-match=kfd --subsystem-match=drm",
            )
    }
}

fn permission(system: &System, denied: &[(&str, DeviceNode)]) -> Finding {
    let user = system.user();
    let name = |id: u32| system.group(id).map_or(id.to_string(), |group| group.name);
    let describe = |(path, node): &(&str, DeviceNode)| {
        format!("{path}: Permission denied (group {}, mode {:o})", name(node.group), node.mode)
    };
    let own: Vec<_> = user.groups.iter().map(|&id| name(id)).collect();
    let finding = |id| {
        Finding::error(id, format!("This user may not open {}", denied[0].0))
            .seen_all(denied.iter().map(describe))
            .seen(format!("the process is in these groups: {}", own.join(", ")))
    };
    let mut owners: Vec<_> = denied.iter().map(|(_, node)| node.group).collect();
    owners.sort_unstable();
    owners.dedup();

    let joinable = |node: &DeviceNode| node.group != 0 && node.mode & 0o060 == 0o060;
    if !denied.iter().all(|(_, node)| joinable(node)) {
        let paths = denied.iter().map(|(path, _)| *path).collect::<Vec<_>>().join(" ");
        let group = if system.holds("/etc/group", "render:") { "render" } else { "video" };
        return finding("perm-device")
            .advise(format!("No group that a user can join has access. Give it to {group}, as udev's rules should, join that group and log in again:"))
            .command(format!("sudo chgrp {group} {paths}"))
            .command(format!("sudo chmod g+rw {paths}"))
            .command(format!("sudo usermod -aG {group} \"$USER\""));
    }
    owners.retain(|id| !user.groups.contains(id));
    if owners.is_empty() {
        return finding("perm-device")
            .advise("The process is in the right group, so an access list or a security module denies it. Look for it with:")
            .command(format!("getfacl {}; sudo dmesg | grep -iE 'avc|apparmor'", denied[0].0));
    }
    if system.in_container() {
        let flags: Vec<_> = owners.iter().map(|id| format!("--group-add {id}")).collect();
        return finding("ctr-group-mismatch").advise(match owners.contains(&NOBODY) {
            true => "The owning group is not mapped into this rootless container. Start it with `podman run --group-add keep-groups`.".into(),
            false => format!("Start the container with `{}`.", flags.join(" ")),
        });
    }
    let names = shell_word(&owners.iter().map(|&id| name(id)).collect::<Vec<_>>().join(","));
    if owners.iter().all(|&id| system.group(id).is_some_and(|group| group.lists_user)) {
        return finding("perm-device")
            .seen(format!("/etc/group already lists the user in {names}"))
            .advise("This session began before the user joined. Log in again, or for this shell:")
            .command(format!("newgrp {}", shell_word(&name(owners[0]))));
    }
    finding("perm-device")
        .advise("Join the group, then log in again:")
        .command(format!("sudo usermod -aG {names} \"$USER\""))
}

fn selinux(system: &System) -> Option<Finding> {
    let switch = system.read("/sys/fs/selinux/booleans/container_use_devices").unwrap_or_default();
    (system.holds("/proc/self/attr/current", ":container_t:") && !switch.starts_with('1')).then(
        || {
            Finding::warning("perm-selinux", "SELinux may keep this container from using the GPU")
                .seen("the process runs as container_t")
                .advise("If programs end with `Memory critical error`, run this on the host:")
                .command("sudo setsebool -P container_use_devices=1")
        },
    )
}
