//! ROCm 7.2 on each GPU model of the simulator.

use prof_amdkit::{Rocm, Target, code_object_for};
use prof_testkit::Run;

use super::machine::{Machine, number};

const ROCM: Rocm = Rocm::V7_2;

#[test]
fn hip_and_hsa_match_simulator_log_on_every_target() {
    for target in Target::ALL {
        let (machine, name) = (Machine::with_target(2, target), target.name());
        let run = machine.profile(&[], ROCM.hip_test_for(target)).run().success();
        assert!(!run.stderr.contains("This may explain it"), "{}", run.stderr);
        run.stdout_has("hip_test ok").stderr_has(&name);
        let events = machine.events();
        machine.assert_matches_log(&events, &name);
        machine.assert_no_gaps(&name);
        let wave_size = if target == Target::Gfx1100 { 32 } else { 64 };
        assert_eq!(number(events.named("kernel", "scale_100us")[0], "wave_size"), wave_size);

        let machine = Machine::with_target(1, target);
        machine.profile(&[], ROCM.hsa_test()).arg(code_object_for(target)).run().success();
        machine.assert_matches_log(&machine.events(), &name);
        machine.assert_no_gaps(&name);
    }
}

/// Only gfx90a's registers have values, so this checks blocks, instances and limits.
#[test]
fn aqlprofile_accepts_every_counter_of_every_target() {
    for target in Target::ALL {
        let (machine, name) = (Machine::with_target(1, target), target.name());
        let list = machine.sandbox.prof(&["counters", "--arch", &name, "--json"]).run().success();
        let list = list.json();
        let names = Vec::from_iter(
            list["counters"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()),
        );
        let mut command = machine.profile(&["--counters", &names.join(",")], ROCM.hsa_test());
        command.env("LD_LIBRARY_PATH", machine.simulator.amd_aqlprofile());
        command.arg(code_object_for(target)).args(["groups-of-10", "1000"]).run().success();
        let events = machine.events();
        assert_eq!(machine.sandbox.report()["lost"], 0, "{name}");
        let kernels = events.of("kernel");
        let is_collected =
            |counter: &&str| kernels.iter().any(|it| it["counters"].get(counter).is_some());
        let missing = Vec::from_iter(names.iter().filter(|counter| !is_collected(counter)));
        assert!(names.len() > 20 && missing.is_empty(), "{name}: {missing:?}");
    }
}
