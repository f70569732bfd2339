//! The command that installs a package on this machine.

use super::System;

/// A package's name for apt, dnf, pacman and zypper. One that is not here has one name everywhere.
const NAMES: [[&str; 4]; 13] = [
    ["pocl-opencl-icd", "pocl", "pocl", "pocl"],
    ["ocl-icd-libopencl1", "ocl-icd", "ocl-icd", "libOpenCL1"],
    ["rocm-opencl-icd", "rocm-opencl", "rocm-opencl-runtime", "rocm-opencl"],
    ["intel-opencl-icd", "intel-opencl", "intel-compute-runtime", "intel-opencl"],
    ["nvidia-opencl-icd", "xorg-x11-drv-nvidia-cuda", "opencl-nvidia", "nvidia-compute-G06"],
    ["libvulkan1", "vulkan-loader", "vulkan-icd-loader", "libvulkan1"],
    [
        "mesa-vulkan-drivers",
        "mesa-vulkan-drivers",
        "vulkan-radeon vulkan-intel",
        "libvulkan_radeon libvulkan_intel",
    ],
    ["libhsa-runtime64-1", "rocm-runtime", "hsa-rocr", "rocm-runtime"],
    ["libamdhip64-dev", "rocm-hip", "hip-runtime-amd", "rocm-hip"],
    ["libegl1", "libglvnd-egl", "libglvnd", "libglvnd"],
    ["libatomic1", "libatomic", "gcc-libs", "libatomic1"],
    ["libnuma1", "numactl-libs", "numactl", "libnuma1"],
    ["locales", "glibc-langpack-en", "glibc", "glibc-locale"],
];

/// What AMD's own repository calls them, for every package manager.
const AMD_NAMES: [(&str, &str); 3] = [
    ("rocm-opencl-icd", "rocm-opencl-runtime"),
    ("libhsa-runtime64-1", "hsa-rocr"),
    ("libamdhip64-dev", "hip-runtime-amd"),
];

const MANAGERS: [(&[&str], &str); 4] = [
    (&["debian", "ubuntu"], "apt install"),
    (&["fedora", "rhel", "centos"], "dnf install"),
    (&["arch"], "pacman -S"),
    (&["suse", "opensuse", "sles"], "zypper install"),
];

impl System {
    /// The index into [`MANAGERS`]. An unknown system is given Debian's commands.
    fn package_manager(&self) -> usize {
        let release = self.read("/etc/os-release").unwrap_or_default();
        let ids =
            release.lines().filter_map(|l| l.strip_prefix("ID=").or(l.strip_prefix("ID_LIKE=")));
        let mut ids = ids.flat_map(|ids| ids.split(|c: char| !c.is_alphanumeric()));
        ids.find_map(|id| MANAGERS.iter().position(|(known, _)| known.contains(&id))).unwrap_or(0)
    }

    pub(crate) fn install_command(&self, package: &str) -> String {
        let manager = self.package_manager();
        let lists =
            ["/etc/apt/sources.list.d/rocm*", "/etc/yum.repos.d/rocm*", "/etc/zypp/repos.d/rocm*"];
        let amds = AMD_NAMES.iter().find(|(debian, _)| *debian == package).map(|(_, name)| *name);
        let listed = NAMES.iter().find(|names| names[0] == package).map(|names| names[manager]);
        let name = amds.filter(|_| lists.iter().any(|list| self.exists(list))).or(listed);
        format!("sudo {} {}", MANAGERS[manager].1, name.unwrap_or(package))
    }

    pub(crate) fn remove_command(&self, package: &str) -> String {
        let remove = MANAGERS[self.package_manager()].1.replace("install", "remove");
        format!("sudo {} {package}", remove.replace("-S", "-R"))
    }
}
