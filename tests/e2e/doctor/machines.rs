//! Drivers, device nodes and installs, on directory trees.

use std::process::Command;

use prof_testkit::Run;

use super::support::{Tree, node_file};

const MI210: u32 = 90010;
const RX6700: u32 = 100301;

fn unbound_gpu() -> Tree {
    let tree = Tree::bare();
    tree.pci("0000:03:00.0", "0x1002", None);
    tree
}

#[test]
fn a_laptop_without_any_gpu_stack_gets_a_calm_report() {
    let tree = Tree::bare();
    tree.pci("0000:00:02.0", "0x8086", Some("i915"));
    insta::assert_snapshot!(tree.command(&[], &["-b", "opencl,hsa,hip"]).run().success().stdout);

    let ryzen = Tree::with_gpus(&[110003]);
    ryzen.remove("/dev/kfd").report(&[]).calm().verdict("hip", "absent");
}

#[test]
fn a_driver_that_is_not_loaded_is_traced_to_its_cause() {
    let tree = unbound_gpu();
    tree.report(&[]).first("error", "drv-not-loaded").says("sudo modprobe amdgpu");
    tree.write("/etc/modprobe.d/old.conf", "# blacklist radeon\r\nblacklist  amdgpu\r\n");
    insta::assert_snapshot!(tree.command(&[], &["-b", "hip"]).run().status(1).stdout);
    tree.write("/proc/cmdline", "ro quiet nomodeset\n").report(&[]).says("nomodeset");

    tree.write("/var/lib/dkms/amdgpu/6.12/source", "");
    tree.report(&[]).first("error", "drv-dkms-build").says("apt remove amdgpu-dkms");
    tree.write("/etc/os-release", "ID=\"rocky\"\nID_LIKE=\"rhel centos\"\n");
    tree.report(&[]).says("dnf remove amdgpu-dkms");

    tree.write("/lib/modules/6.8.0-45-generic/updates/dkms/amdgpu.ko.zst", "");
    tree.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61", [6, 0, 0, 0, 1]);
    tree.report(&[]).first("error", "drv-secure-boot").says("mokutil");
}

#[test]
fn gpus_that_the_driver_or_the_runtime_leaves_out() {
    let tree = Tree::with_gpus(&[]);
    tree.pci("0000:03:00.0", "0x1002", Some("amdgpu")).rocm("6.3.0", "1.14.0");
    tree.report(&[]).first("error", "drv-gpu-unsupported").says("dmesg");

    tree.remove("/sys/bus/pci/devices/0000:03:00.0/driver");
    tree.report(&[]).first("error", "drv-gpu-unsupported").says("firmware");

    let polaris = Tree::with_gpus(&[80003]);
    polaris.rocm("6.3.0", "1.14.0").report(&[]).calm();
    polaris.rocm("7.0.0", "1.18.0").report(&[]).first("error", "drv-gpu-unsupported");
}

#[test]
fn missing_atomics_and_bad_firmware() {
    let tree = Tree::with_gpus(&[RX6700]);
    tree.replace(&node_file(0, "io_links/0/properties"), "flags 1", "flags 13");
    tree.report(&[]).first("warning", "drv-pcie-atomics");
    tree.write("/proc/cpuinfo", "flags : fpu hypervisor\n")
        .report(&[])
        .first("warning", "vm-no-atomics");

    let halo = Tree::with_gpus(&[110501]);
    let version = "/sys/bus/pci/devices/0000:03:00.0/fw_version/mes_fw_version";
    halo.rocm("7.1.0", "1.18.0").write(version, "0x00000080\n").report(&[]).calm();
    halo.write(version, "0x00000083\n").report(&[]).first("error", "drv-firmware");
}

#[test]
fn containers() {
    let tree = Tree::with_gpus(&[MI210]);
    tree.write("/.dockerenv", "").report(&[]).calm();
    tree.write("/proc/self/attr/current", "system_u:system_r:container_t:s0");
    tree.report(&[]).first("warning", "perm-selinux");
    tree.remove("/dev/kfd").report(&[]).first("error", "ctr-no-device").says("--device /dev/kfd");
    tree.report(&[("APPTAINER_CONTAINER", "/a.sif")]).says("--rocm");
    // Opening a directory for writing is refused, and not for its mode.
    tree.write("/dev/kfd/x", "").report(&[]).first("error", "drv-kfd-open-fails").says("dmesg");

    let desktop = Tree::bare();
    desktop.write("/proc/sys/kernel/osrelease", "6.10.14-linuxkit\n").rocm("6.3.0", "1.14.0");
    desktop.report(&[]).first("error", "ctr-host-no-kfd");
}

/// A virtual environment at `/env` with PyTorch's copy of the runtime.
fn wheel(tree: &Tree) {
    tree.library("/usr/bin/python3.12", "", "").link("/env/bin/python", "/usr/bin/python3.12");
    tree.write("/env/pyvenv.cfg", "").write("/work/train.py", "#!/usr/bin/env python\n");
    tree.library("/env/lib/python3.12/site-packages/torch/lib/libhsa-runtime64.so", "", "");
}

#[test]
fn a_wheels_own_rocm_is_found_and_is_wrong_on_wsl() {
    let tree = Tree::with_gpus(&[MI210]);
    wheel(tree.rocm("6.3.0", "1.14.0"));
    let report = tree.report_on("/work/train.py", &[("PATH", "/env/bin")]);
    report.calm().has("note", "ver-bundled-runtime");
    let path = &report.backend("hsa")["runtime"]["path"];
    assert_eq!(path, "/env/lib/python3.12/site-packages/torch/lib/libhsa-runtime64.so");
    assert_eq!(
        tree.report_on("/usr/bin/python3.12", &[]).backend("hsa")["runtime"]["path"],
        "/opt/rocm/lib/libhsa-runtime64.so.1"
    );

    let wsl = Tree::bare();
    wsl.write("/proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2\n")
        .write("/dev/dxg", "");
    wsl.rocm("6.3.0", "1.14.0").report(&[]).calm().first("note", "wsl-no-kfd");
    wheel(&wsl);
    wsl.report_on("/env/bin/python", &[])
        .first("error", "wsl-wrong-runtime")
        .says("cp --backup /opt/rocm/");
}

#[test]
fn aqlprofile_wiped_by_an_upgrade_or_left_off_the_path() {
    let tree = Tree::with_gpus(&[MI210]);
    tree.rocm("5.0.0", "1.5.0").report(&[]).first("note", "lib-aqlprofile-missing");
    tree.library("/opt/rocm-5.0.0/lib/librocprofiler64.so.1", "", "");
    tree.report(&[])
        .first("warning", "lib-aqlprofile-missing")
        .says("--reinstall hsa-amd-aqlprofile");
    let old_place = "/opt/rocm-5.0.0/hsa-amd-aqlprofile/lib";
    tree.library(&format!("{old_place}/libhsa-amd-aqlprofile64.so"), "", "");
    tree.report(&[]).first("warning", "lib-aqlprofile-missing").says(&format!(":}}{old_place}"));
    assert!(tree.report(&[("LD_LIBRARY_PATH", old_place)]).findings().is_empty());
}

#[test]
fn stale_install_paths() {
    let tree = Tree::with_gpus(&[MI210]);
    tree.rocm("6.1.0", "1.13.0").rocm("6.3.0", "1.14.0");
    tree.report(&[("ROCM_PATH", "/opt/rocm")]).calm();
    for stale in ["/opt/rocm-5.7.0", "/opt/rocm-6.1.0"] {
        let report = tree.report(&[("ROCM_PATH", stale), ("LD_LIBRARY_PATH", "/opt/rocm/lib")]);
        report.first("warning", "lib-rocm-path").says("export ROCM_PATH=/opt/rocm-6.3.0");
    }
    tree.remove("/opt/rocm").link("/opt/rocm", "/opt/rocm-5.7.0");
    tree.report(&[]).first("warning", "lib-rocm-path").says("ln -sfn /opt/rocm-6.3.0 /opt/rocm");
}

#[test]
fn what_rocm_libraries_need_as_they_run() {
    let tree = Tree::with_gpus(&[RX6700]);
    let file = |path| format!("/opt/rocm-6.3.0/{path}");
    tree.rocm("6.3.0", "1.14.0").library(&file("lib/libamdhip64.so.6"), "", "");
    tree.write(&file("llvm/bin/clang++"), "")
        .report(&[])
        .first("warning", "lib-jit-headers")
        .says("ocml.bc");
    tree.write(&file("amdgcn/bitcode/ocml.bc"), "").write("/usr/include/c++/11/cmath", "");
    tree.write("/usr/lib/gcc/x86_64-linux-gnu/11/crtbegin.o", "").report(&[]).calm();
    tree.write("/usr/lib/gcc/x86_64-linux-gnu/12/crtbegin.o", "");
    tree.report(&[]).first("warning", "lib-jit-headers").says("apt install libstdc++-12-dev");
    tree.write("/usr/include/c++/12/cmath", "");

    tree.library(&file("lib/librocblas.so.4"), "", "");
    tree.write(&file("lib/rocblas/library/TensileLibrary_lazy_gfx1030.dat"), "");
    tree.library(&file("lib/app"), "", "-l:librocblas.so.4 -L. -Wl,-rpath,$ORIGIN");
    tree.report_on(&file("lib/app"), &[])
        .first("error", "gfx-blas-missing")
        .says("GFX_VERSION=10.3.0");
    tree.report_on(&file("lib/app"), &[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]).calm();
}

#[test]
fn healthy_but_odd_machines_give_no_error() {
    // The kernel's own driver, no `/opt/rocm`, no groups, no `card` nodes, and a CPU as node 0.
    let tree = Tree::with_gpus(&[RX6700, 100306, 120001]);
    tree.report(&[]).calm();
    tree.rocm("6.1.0", "1.13.0").rocm("6.3.0", "1.14.0");
    tree.pci("0000:01:00.0", "0x10de", Some("nvidia")).pci("0000:00:02.0", "0x8086", Some("i915"));
    tree.write("/etc/modprobe.d/late.conf", "blacklist amdgpu\n");
    tree.write("/sys/firmware/efi/efivars/SecureBoot-8be4df61", [6, 0, 0, 0, 1]);
    tree.write("/proc/sys/kernel/perf_event_paranoid", "4\n");
    tree.write("/sys/bus/pci/devices/0000:04:00.0/power_dpm_force_performance_level", "");
    tree.write("/sys/bus/pci/devices/0000:05:00.0/power_dpm_force_performance_level", "auto\n");
    tree.replace(&node_file(0, "properties"), "unique_id", "other_id");
    tree.report(&[]).calm().has("note", "prof-counters-zero").verdict("hsa", "ready");
    for variables in [
        &[("LD_LIBRARY_PATH", "/nowhere::/opt/rocm-6.1.0/lib")][..],
        &[("ROCR_VISIBLE_DEVICES", "1"), ("HIP_VISIBLE_DEVICES", "0")],
        &[("ROCR_VISIBLE_DEVICES", "0"), ("HSA_OVERRIDE_GFX_VERSION", "10.3.0")],
        &[("ROCR_VISIBLE_DEVICES", "2"), ("HSA_OVERRIDE_GFX_VERSION", "12.0.1")],
    ] {
        tree.report(variables).calm();
    }
    // A job that was given one GPU of three.
    tree.write("/.dockerenv", "").remove("/dev/dri/renderD128").remove("/dev/dri/renderD129");
    let report = tree.report(&[("ROCR_VISIBLE_DEVICES", "0")]);
    assert_eq!(report.calm().backend("hsa")["devices"][0]["name"], "gfx1201");
}

#[test]
fn odd_files_are_named_and_stop_no_other_check() {
    let tree = Tree::with_gpus(&[MI210; 5]);
    let properties = |gpu| node_file(gpu, "properties");
    tree.replace(&properties(0), "\n", " \r\n").write(&properties(1), b"\xff\0simd_count\n\n9");
    tree.remove(&properties(2)).link(&properties(2), "properties");
    Command::new("mkfifo").arg(tree.remove(&properties(3)).path(&properties(3))).run().success();
    tree.link("/sys/bus/pci/devices/gone", "/nowhere")
        .write("/etc/ld.so.cache", "glibc-ld.so.cache1.1\u{7f}\u{7f}");
    tree.write("/usr/lib/libhsa-runtime64.so.1", b"\x7fELF\x02\x01\x01");

    let report = tree.report(&[("HIP_VISIBLE_DEVICES", "2")]);
    report.first("error", "env-visible-hides").says("GPU 1 is a gfx90a");
    let unread =
        report.findings().iter().find(|finding| finding["id"] == "check-incomplete").unwrap();
    assert_eq!(unread["evidence"].as_array().unwrap().len(), 3, "{unread:#}");
}

#[test]
fn what_amds_own_profilers_need() {
    let tree = Tree::with_gpus(&[MI210]);
    tree.rocm("7.0.0", "1.18.0").library("/usr/bin/python3.12", "", "");
    tree.write("/proc/self/status", "Uid:\t1000\t1000\nGid:\t1000\t1000\nCapEff:\t0000\n");
    tree.write("/proc/sys/kernel/yama/ptrace_scope", "1\n");
    for tool in ["rocprofv3", "rocprof-compute", "RadeonDeveloperPanel"] {
        tree.write(&format!("/opt/rocm-7.0.0/bin/{tool}"), "#!/usr/bin/python3.12\n");
    }
    let report = tree.report_on("/opt/rocm/bin/rocprofv3", &[]);
    report.first("error", "prof-no-register").says("librocprofiler-register");
    report.has("note", "perm-perfmon").has("note", "lib-trace-decoder").has("note", "prof-attach");

    tree.write("/opt/rocm-7.0.0/bin/requirements.txt", "PyYAML>=5\r\n# plots\r\nplotext\r\n");
    tree.write("/usr/lib/python3/dist-packages/pyyaml-6.0.dist-info/METADATA", "");
    let compute = || tree.report_on("/opt/rocm/bin/rocprof-compute", &[]);
    compute().has("error", "env-locale");
    tree.write("/usr/lib/locale/en_US.utf8/LC_CTYPE", "");
    compute().first("error", "ver-python-env").says("asks for plotext");

    tree.report_on("/opt/rocm/bin/RadeonDeveloperPanel", &[]).first("error", "rgp-not-detected");
}

#[test]
fn rocm_without_a_gpu_is_an_error_only_for_a_program_that_needs_it() {
    let tree = Tree::bare();
    tree.library("/usr/lib/libhsa-runtime64.so.1", "", "").library(
        "/usr/lib/app",
        "",
        "libhsa-runtime64.so.1",
    );
    tree.report(&[]).calm().verdict("hsa", "absent");
    tree.report_on("/usr/lib/app", &[]).first("error", "drv-no-gpu");
}
