//! On a broken machine the program does just what it does without `prof`, which names the cause.

use std::path::Path;

use prof_amdkit::{Rocm, code_object};
use prof_testkit::Run;

use super::machine::Machine;

fn check(
    machine: &Machine,
    program: &Path,
    argument: &Path,
    variables: &[(&str, &str)],
    cause: &str,
) {
    let [plain, profiled] = [machine.plain(program), machine.profile(&[], program)]
        .map(|mut command| command.arg(argument).envs(variables.iter().copied()).run());
    assert_ne!(plain.status, 0, "{variables:?} breaks nothing");
    assert_eq!(profiled.stdout, plain.stdout);
    profiled.status(plain.status).stderr_has(&plain.stderr).stderr_has(cause);
}

/// These releases return an error for a wrong target or a refused queue, where 7.2 crashes.
const OLDER_RELEASES: [Rocm; 2] = [Rocm::V6_0, Rocm::V6_3];

fn check_hip(variable: (&str, &str), cause: &str) {
    check_hip_on(&[Rocm::V6_0, Rocm::V7_2], variable, cause);
}

fn check_hip_on(releases: &[Rocm], variable: (&str, &str), cause: &str) {
    for rocm in releases {
        check(&Machine::new(1), &rocm.hip_test(), "status".as_ref(), &[variable], cause);
    }
}

fn check_hsa(variable: (&str, &str), cause: &str) {
    check(&Machine::new(1), &Rocm::V7_2.hsa_test(), &code_object(), &[variable], cause);
}

#[test]
fn no_gpu() {
    let machine = Machine::new(1);
    std::fs::remove_file(machine.simulator.root().join("dev/kfd")).unwrap();
    check(&machine, &Rocm::V7_2.hip_test(), "status".as_ref(), &[], "/dev/kfd");
}

#[test]
fn hidden_gpus() {
    check_hip(("HIP_VISIBLE_DEVICES", "junk"), "no GPU with HIP_VISIBLE_DEVICES=junk");
    check_hip(("HIP_VISIBLE_DEVICES", ""), "no GPU with HIP_VISIBLE_DEVICES=");
    check_hip(("ROCR_VISIBLE_DEVICES", "7"), "no GPU with ROCR_VISIBLE_DEVICES=7");
    check_hsa(("ROCR_VISIBLE_DEVICES", "7"), "no GPU with ROCR_VISIBLE_DEVICES=7");
}

#[test]
fn a_wrong_target() {
    check_hip_on(&OLDER_RELEASES, ("HSA_OVERRIDE_GFX_VERSION", "9.0.8"), "--offload-arch=gfx908");
    check_hip_on(&[Rocm::V7_2], ("HSA_OVERRIDE_GFX_VERSION", "9.0.8"), "gfx-override-wrong");
    check_hsa(("HSA_OVERRIDE_GFX_VERSION", "9.0.8"), "--offload-arch=gfx908");
}

#[test]
fn refused_queues() {
    check_hip_on(&OLDER_RELEASES, ("SIMKFD_MAX_QUEUES", "0"), "refused to create a GPU queue");
    check_hip_on(&OLDER_RELEASES, ("SIMKFD_MAX_QUEUES", "1"), "refused to create a GPU queue");
    let (program, variables) = (Rocm::V6_3.hsa_test(), [("SIMKFD_MAX_QUEUES", "1")]);
    check(&Machine::new(1), &program, &code_object(), &variables, "refused to create a GPU queue");
}

#[test]
fn tracing_needs_no_queue_of_its_own() {
    let machine = Machine::new(1);
    machine
        .profile(&[], Rocm::V7_2.hip_test())
        .arg("one")
        .env("SIMKFD_MAX_QUEUES", "2")
        .run()
        .success();
    machine.assert_matches_log(&machine.events(), "two queues");
}

/// This machine's OpenCL runs on the CPU, which the doctor warns of.
#[test]
fn failed_hip_program_gets_no_finding_of_another_backend() {
    let machine = Machine::new(1);
    let mut command = machine.profile(&[], Rocm::V7_2.hip_test());
    let run = command.arg("status").env("HIP_VISIBLE_DEVICES", "junk").run().status(1);
    let findings = run.stderr.split_once("This may explain it").expect("a diagnosis").1;
    assert!(findings.contains("HIP_VISIBLE_DEVICES") && !findings.contains("opencl"), "{findings}");
}
