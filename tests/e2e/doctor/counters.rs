//! What the doctor, and `prof run` before it starts, say about hardware counters.

use std::fs;

use prof_testkit::Run;

use super::amd_setups::Machine;
use super::support::{Report, Tree, clean, node_file};
use crate::PROF;

const MI300: u32 = 90402;

#[test]
fn debians_aqlprofile_leaves_hsa_ready() {
    let machine = Machine::new(1);
    let report = Report::of(&mut machine.doctor(&["--json"], &[]));
    report.calm().verdict("hsa", "ready").first("note", "lib-aqlprofile-missing");
    assert_eq!(report.fix(), "sudo apt install libhsa-amd-aqlprofile64-1-dev\n");
}

#[test]
fn debians_runtime_without_aqlprofile_gets_debians_package() {
    let tree = Tree::with_gpus(&[90010]);
    tree.library("/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1", "", "");
    let report = tree.report(&[]);
    report.first("note", "lib-aqlprofile-missing");
    assert_eq!(report.fix(), "sudo apt install libhsa-amd-aqlprofile64-1\n");
}

fn set_firmware(machine: &Machine, gpu: usize, version: u32) {
    let file = machine.simulator.root().join(node_file(gpu, "properties"));
    let properties = fs::read_to_string(&file).unwrap();
    let others = properties.lines().filter(|line| !line.starts_with("fw_version "));
    fs::write(file, format!("{}\nfw_version {version}\n", Vec::from_iter(others).join("\n")))
        .unwrap();
}

/// The standard error of a run that asks for counters.
fn run_with_counters(machine: &Machine) -> String {
    let mut command = clean(&machine.sandbox, PROF);
    command.args(["run", "--force", "-o", "a.prof", "--counters", "SQ_WAVES", "--", "true"]);
    command.env("LD_LIBRARY_PATH", machine.simulator.fake_aqlprofile());
    machine.simulator.attach(&mut command).run().success().stderr
}

#[test]
fn old_mi300_firmware_is_warned_of_before_counting() {
    let machine = Machine::new(3);
    for (gpu, target, firmware) in [(0, MI300, 186), (1, MI300, 177), (2, 90010, 78)] {
        machine.set_gpu(gpu, target, 0x74a1);
        set_firmware(&machine, gpu, firmware);
    }
    let stderr = run_with_counters(&machine);
    assert!(stderr.contains("warning[prof-counters-firmware]"), "{stderr}");
    assert_eq!(stderr.matches("has command processor firmware").count(), 1, "{stderr}");
    assert!(stderr.contains("0000:04:00.0 has command processor firmware 177"), "{stderr}");

    set_firmware(&machine, 1, 186);
    assert!(!run_with_counters(&machine).contains("prof-counters-firmware"));
}

#[test]
fn an_enabled_throughput_limiter_is_reported() {
    let tree = Tree::with_gpus(&[MI300]);
    let file = "/sys/bus/pci/devices/0000:03:00.0/ptl/ptl_enable";
    tree.rocm("7.2.4", "1.18.0").write(file, "enabled\n");
    tree.report(&[]).calm().has("note", "prof-counters-limiter");
    tree.write(file, "disabled\n");
    assert!(!tree.report(&[]).ids("note").contains(&"prof-counters-limiter"));
}
