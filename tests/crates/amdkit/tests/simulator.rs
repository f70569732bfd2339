//! The simulator itself, under the real runtimes and with no profiler.

use std::process::Command;

use prof_amdkit::{Rocm, Simulator, code_object};
use prof_testkit::Run;
use tempfile::TempDir;

fn machine(gpus: u32) -> (TempDir, Simulator) {
    let folder = TempDir::new().unwrap();
    let simulator = Simulator::new(folder.path(), gpus);
    (folder, simulator)
}

#[test]
fn every_rocr_dispatches_and_copies() {
    for rocm in Rocm::all() {
        let (_folder, simulator) = machine(1);
        simulator.attach(Command::new(rocm.hsa_test()).arg(code_object())).run().success();
        let durations: Vec<_> = simulator.kernels().iter().map(|k| k.end - k.start).collect();
        assert_eq!(durations, [50_000, 2_000_000], "{rocm:?}");
    }
}

#[test]
fn hip_moves_data_on_two_gpus() {
    let (_folder, simulator) = machine(2);
    let run = simulator.attach(&mut Command::new(Rocm::V6_3.hip_test())).run().success();
    assert_eq!(run.stdout.matches("intact: 4 of 4").count(), 2);
    assert!(simulator.kernels().iter().any(|kernel| kernel.gpu == 1));
}

#[test]
fn a_fault_reaches_the_runtime() {
    let (folder, simulator) = machine(1);
    let mut command = Command::new(Rocm::V6_3.hip_test());
    let run = simulator.attach(command.arg("fault").current_dir(&folder)).run();
    run.status(-6).stderr_has("Memory access fault by GPU node-1");
}

#[test]
fn counters_have_their_known_values() {
    let (_folder, simulator) = machine(1);
    let mut command = Command::new(Rocm::V7_2.hsa_test());
    command.arg(code_object()).arg("counters").env("LD_LIBRARY_PATH", simulator.amd_aqlprofile());
    simulator.attach(&mut command).run().success().stdout_has("hsa_test ok");
}
