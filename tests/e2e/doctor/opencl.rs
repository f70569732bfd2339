//! The OpenCL checks and probe, on PoCL and on AMD's driver over the simulator.

use std::fs;
use std::process::Command;

use prof_amdkit::Rocm;
use prof_testkit::{Run, Sandbox, runtime};

use super::amd_setups::Machine;
use super::support::{Report, Tree, Variables, after_fix, compile, doctor};
use crate::sandbox;

/// Exits with 0 if there is a platform.
const PLATFORMS: &str = "int clGetPlatformIDs(unsigned, void *, unsigned *);\n\
    int main(void) { unsigned count = 0; clGetPlatformIDs(0, 0, &count); return !count; }";

fn with_program() -> Sandbox {
    let sandbox = sandbox();
    compile(&sandbox.path("app"), PLATFORMS, "-l:libOpenCL.so.1");
    sandbox
}

fn examine(sandbox: &Sandbox, flags: &[&str], variables: Variables) -> Report {
    let mut command = doctor(sandbox, &["--json", "-b", "opencl"]);
    Report::of(command.args(flags).args(["--", "./app"]).envs(variables.iter().copied()))
}

#[track_caller]
fn is_cured(sandbox: &Sandbox, variables: Variables, id: &str) {
    let run =
        |fix: &str| after_fix(sandbox, fix).envs(variables.iter().copied()).arg("./app").run();
    run("").status(1);
    let report = examine(sandbox, &[], variables);
    run(&report.first("error", id).verdict("opencl", "absent").fix()).success();
}

fn pocl() -> String {
    fs::read_to_string("/etc/OpenCL/vendors/pocl.icd").unwrap().trim().into()
}

#[test]
fn pocl_runs_the_job_and_is_called_a_cpu() {
    let sandbox = with_program();
    sandbox.write("vendors/pocl.icd", pocl());
    let report = examine(&sandbox, &[], &[("OCL_ICD_VENDORS", "vendors")]);
    let backend = report.backend("opencl");
    assert!(report.ids("error").is_empty(), "{:#}", report.0);
    assert_eq!(
        (&backend["probed"], &backend["devices"][0]["software"]),
        (&true.into(), &true.into())
    );
    assert_eq!(backend["runtime"]["used"], "linked");
    assert_eq!(report.findings()[0]["id"], "emu-cpu-fallback");
}

#[test]
fn a_vendor_folder_that_is_empty_or_missing() {
    let sandbox = with_program();
    sandbox.write("vendors/readme.txt", "");
    is_cured(&sandbox, &[("OCL_ICD_VENDORS", "vendors")], "ocl-no-icd");
    is_cured(&sandbox, &[("OCL_ICD_VENDORS", "/nowhere")], "ocl-no-icd");
}

#[test]
fn manifests_that_name_a_removed_release_or_have_stray_characters() {
    let sandbox = with_program();
    let variables = [("OCL_ICD_VENDORS", "vendors")];
    for text in [
        format!("/opt/gone-1.0/{}\n", pocl()),
        format!("{}\r\n", pocl()),
        format!("\u{feff}{} ", pocl()),
    ] {
        sandbox.write("vendors/pocl.icd", text);
        is_cured(&sandbox, &variables, "ocl-icd-stale");
    }
    sandbox.write("vendors/old.icd", "libgone.so\n");
    examine(&sandbox, &[], &variables)
        .first("warning", "ocl-icd-stale")
        .says("rm vendors/old.icd")
        .verdict("opencl", "limited");
}

#[test]
fn a_driver_that_crashes_or_hangs_as_it_loads_is_a_finding() {
    let sandbox = with_program();
    sandbox.write("vendors/bad.icd", sandbox.path("libbad.so").to_str().unwrap());
    for (body, limit, id) in [
        ("*(volatile int *)0 = 0;", "60", "probe-crashed"),
        ("for (;;) pause();", "2", "probe-hung"),
        ("_exit(3);", "60", "probe-failed"),
        (
            "puts(\"HSA Error:  Incompatible kernel and userspace\"); exit(1);",
            "60",
            "ver-kernel-userspace",
        ),
    ] {
        let source = format!(
            "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n__attribute__((constructor)) void load(void) {{ {body} }}"
        );
        compile(&sandbox.path("libbad.so"), &source, "-shared -fPIC");
        let report = examine(
            &sandbox,
            &["--time-limit", limit],
            &[("OCL_ICD_VENDORS", "vendors"), ("AMD_LOG_LEVEL", "4")],
        );
        report.first("error", id).has("warning", "env-distorts-timing");
        if id == "probe-crashed" {
            report.says("SIGSEGV").says("vendors/bad.icd");
        }
    }
}

#[test]
fn condas_loader_reads_its_own_folder() {
    let sandbox = sandbox();
    let libraries = runtime("pocl-7.1").join("lib");
    compile(
        &sandbox.path("app"),
        PLATFORMS,
        &format!("{0}/libOpenCL.so.1 -Wl,-rpath,{0}", libraries.display()),
    );
    let report = examine(&sandbox, &["--no-probes"], &[]);
    assert_eq!(report.backend("opencl")["devices"][0]["name"], "libpocl.so.2.15.0");

    let tree = Tree::bare();
    tree.library("/conda/lib/libOpenCL.so.1", "char folder[] = \"/conda/etc/OpenCL/vendors\";", "");
    tree.library("/usr/lib/libamdocl64.so", "", "")
        .write("/etc/OpenCL/vendors/amd.icd", "libamdocl64.so\n");
    let report = tree.report(&[("LD_LIBRARY_PATH", "/conda/lib")]);
    report.first("error", "ocl-no-icd").says("export OCL_ICD_VENDORS=/etc/OpenCL/vendors/");
}

#[test]
fn what_stands_between_an_amd_gpu_and_opencl() {
    let tree = Tree::with_gpus(&[100301]);
    tree.library("/usr/lib/libOpenCL.so.1", "", "").report(&[]).calm().has("note", "ocl-no-icd");
    tree.library("/usr/lib/libpocl.so.2", "", "")
        .write("/etc/OpenCL/vendors/pocl.icd", "libpocl.so.2\n");
    tree.report(&[]).first("warning", "emu-cpu-fallback").says("apt install rocm-opencl-icd");
    tree.write("/etc/os-release", "ID=arch\n").report(&[]).says("pacman -S rocm-opencl-runtime");

    tree.library("/usr/lib/libamdocl64.so", "", "")
        .write("/etc/OpenCL/vendors/amd.icd", "libamdocl64.so\n");
    tree.report(&[]).calm().verdict("opencl", "ready");
    tree.library("/usr/lib/libMesaOpenCL.so.1", "", "")
        .write("/etc/OpenCL/vendors/mesa.icd", "libMesaOpenCL.so.1\n");
    tree.report(&[]).first("warning", "ocl-clover").says("gfx1031");
    tree.write("/usr/share/clc/gfx1031-amdgcn-mesa-mesa3d.bc", "").report(&[]).calm();
}

#[test]
fn amds_own_driver() {
    let mut machine = Machine::new(1);
    let rocm = Rocm::Debian13;
    let flags = format!(
        "{0}/libOpenCL.so.1 -Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{0},--dynamic-linker={0}/ld-linux-x86-64.so.2",
        rocm.libraries().display()
    );
    machine.program = machine.sandbox.path("app");
    compile(&machine.program, PLATFORMS, &flags);
    machine.sandbox.write("vendors/amd.icd", "libamdocl64.so\n");
    let command = |variables: Variables| -> Command {
        machine.doctor(
            &["--json", "-b", "opencl"],
            &[variables, &[("OCL_ICD_VENDORS", "vendors")]].concat(),
        )
    };
    let report = Report::of(&mut command(&[]));
    let name = &report.calm().verdict("opencl", "ready").backend("opencl")["devices"][0]["name"];
    assert!(name.as_str().unwrap().contains("gfx90a"), "{name}");

    Report::of(&mut command(&[("GPU_DEVICE_ORDINAL", "7")])).first("error", "env-visible-hides");
    Report::of(&mut command(&[("HIP_VISIBLE_DEVICES", "7")])).calm();
    machine.set_gpu(0, 130000, 0x7fff);
    Report::of(&mut command(&[])).first("error", "ocl-zero-devices");
}

#[test]
fn the_loader_inside_pyopencls_wheel_is_the_one_that_is_tried() {
    let python = runtime("pyopencl").join("bin/python");
    let arguments = ["--json", "-b", "opencl", "--", python.to_str().unwrap(), "script.py"];
    let report = Report::of(&mut doctor(&sandbox(), &arguments));
    let backend = report.backend("opencl");
    assert!(report.ids("error").is_empty() && backend["probed"] == true, "{:#}", report.0);
    assert!(backend["runtime"]["path"].as_str().unwrap().contains("/pyopencl"), "{backend:#}");
    assert!(backend["devices"][0].is_object(), "{backend:#}");
}
