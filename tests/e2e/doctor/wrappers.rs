//! `prof doctor -- CMD`, where CMD begins with `env`, `mpirun` and the like.

use prof_amdkit::Rocm;

use super::amd_setups::Machine;
use super::support::{Report, Tree, doctor};

#[test]
fn the_checks_and_the_probes_see_the_program_and_the_variables_behind_wrappers() {
    let machine = Machine::new(1);
    let report = |variable: &str| {
        let wrappers = ["--json", "--", "mpirun", "-n", "2", "taskset", "-c", "0", "env", variable];
        let mut command = doctor(&machine.sandbox, &wrappers);
        Report::of(machine.simulator.attach(command.arg(&machine.program)))
    };
    let healthy = report("HSA_XNACK=0");
    assert_eq!(healthy.0["program"], machine.program.to_str().unwrap());
    assert_eq!(healthy.verdict("hip", "ready").backend("hip")["runtime"]["used"], "linked");
    report("HIP_VISIBLE_DEVICES=7").first("error", "env-visible-hides");
    // Only a probe can find this one.
    report("SIMKFD_MAX_QUEUES=1").first("error", "drv-no-queues");
}

#[test]
fn a_login_node_without_a_gpu_is_no_error_for_a_launched_program() {
    let (tree, program) = (Tree::bare(), Rocm::V7_2.hip_test());
    let report = |wrapper: &[&str]| {
        Report::of(tree.command(&[], &["--json", "--"]).args(wrapper).arg(&program))
    };
    report(&["nice"]).first("error", "drv-no-gpu");
    report(&["srun", "-p", "test"]).first("warning", "drv-no-gpu").says("inside the launcher");
}
