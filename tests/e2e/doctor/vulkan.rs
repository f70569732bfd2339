//! The Vulkan checks and probe, on lavapipe.

use prof_testkit::{Run, Sandbox};

use super::amd_setups::Machine;
use super::support::{Report, Tree, Variables, after_fix, compile, doctor};
use crate::sandbox;

/// Exits with 0 if an instance can be made.
const INSTANCE: &str = "int vkCreateInstance(void *, void *, void **);\n\
    int main(void) { int info[16] = {1}; void *instance; return !!vkCreateInstance(info, 0, &instance); }";

fn with_program() -> Sandbox {
    let sandbox = sandbox();
    compile(&sandbox.path("app"), INSTANCE, "-l:libvulkan.so.1");
    sandbox
}

fn examine(sandbox: &Sandbox, variables: Variables) -> Report {
    Report::of(
        doctor(sandbox, &["--json", "-b", "pal", "--", "./app"]).envs(variables.iter().copied()),
    )
}

#[test]
fn lavapipe_runs_the_job_and_is_called_a_cpu() {
    let report = examine(&with_program(), &[]);
    let backend = report.backend("pal");
    assert!(report.ids("error").is_empty() && backend["probed"] == true, "{:#}", report.0);
    let mut devices = backend["devices"].as_array().unwrap().iter();
    assert!(
        devices.any(|d| d["software"] == true && d["name"].as_str().unwrap().contains("llvmpipe"))
    );
}

#[test]
fn a_variable_that_names_no_usable_manifest() {
    let sandbox = with_program();
    sandbox.write("cut.json", "{\"ICD\": ");
    sandbox.write("gone.json", r#"{"file_format_version": "1.0.0", "ICD": {"library_path": "./libgone.so", "api_version": "1.3.0"}}"#);
    for (name, value, reason) in [
        ("VK_ICD_FILENAMES", "/nowhere/amd_icd64.json", "No such file"),
        ("VK_DRIVER_FILES", "./cut.json", "not JSON"),
        ("VK_DRIVER_FILES", "./gone.json", "libgone.so"),
    ] {
        let run = |fix: &str| after_fix(&sandbox, fix).env(name, value).arg("./app").run();
        run("").status(1);
        let report = examine(&sandbox, &[(name, value)]);
        run(&report.first("error", "vk-no-driver").says(reason).verdict("pal", "absent").fix())
            .success();
    }
}

#[test]
fn a_driver_that_offers_no_device_for_its_gpu() {
    // The simulated driver has compute only, so RADV finds nothing on it.
    let mut machine = Machine::new(1);
    machine.program = machine.sandbox.path("app");
    compile(&machine.program, INSTANCE, "-l:libvulkan.so.1");
    let radv = format!("/usr/share/vulkan/icd.d/radeon_icd.{}.json", std::env::consts::ARCH);
    let report =
        Report::of(&mut machine.doctor(&["--json", "-b", "pal"], &[("VK_DRIVER_FILES", &radv)]));
    report.first("warning", "vk-no-driver").says("libvulkan_radeon").verdict("pal", "absent");
}

fn with_driver(tree: &Tree, name: &str) {
    let manifest = format!(r#"{{"ICD": {{"library_path": "libvulkan_{name}.so"}}}}"#);
    tree.write(&format!("/usr/share/vulkan/icd.d/{name}_icd.json"), manifest);
    tree.library(&format!("/usr/lib/libvulkan_{name}.so"), "", "");
}

#[test]
fn drivers_and_layers_on_an_amd_machine() {
    let tree = Tree::with_gpus(&[110000]);
    tree.library("/usr/lib/libvulkan.so.1", "", "").report(&[]).calm().has("note", "vk-no-driver");
    with_driver(&tree, "lvp");
    tree.report(&[]).first("warning", "emu-cpu-fallback").says("mesa-vulkan-drivers");
    with_driver(&tree, "radeon");
    // A manifest for 32-bit programs, whose library this architecture does not have.
    tree.write(
        "/usr/share/vulkan/icd.d/radeon_icd.i686.json",
        r#"{"ICD": {"library_path": "/usr/lib32/radeon.so"}}"#,
    );
    tree.report(&[]).calm().verdict("pal", "ready");

    let layer = [("VK_INSTANCE_LAYERS", "VK_LAYER_X")];
    tree.report(&layer).first("warning", "vk-layer-missing");
    tree.write("/usr/share/vulkan/explicit_layer.d/x.json", r#"{"layer": {"name": "VK_LAYER_X"}}"#);
    tree.report(&layer).calm();
}

#[test]
fn what_radvs_own_captures_need() {
    let trace = [("MESA_VK_TRACE", "rgp")];
    Tree::with_gpus(&[90006]).report(&trace).first("warning", "rgp-unsupported-gpu");

    let tree = Tree::with_gpus(&[110000]);
    tree.library("/usr/lib/libvulkan.so.1", "", "").library("/usr/lib/app", "", "libvulkan.so.1");
    with_driver(&tree, "radeon");
    tree.report(&trace).calm();
    tree.report_on("/usr/lib/app", &trace).first("warning", "rgp-no-present").says("PER_SUBMIT=1");
    tree.write("/sys/bus/pci/devices/0000:03:00.0/power_dpm_force_performance_level", "manual\n");
    tree.report(&trace).first("warning", "rgp-pstate").says("profile_peak");
}
