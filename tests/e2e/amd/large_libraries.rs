//! rocBLAS and RCCL, which take 1.3 GB and so are installed only on request.

use prof_amdkit::Rocm;
use prof_testkit::Run;

use super::machine::{Events, Machine, number};

const ROCM: Rocm = Rocm::V7_2Libraries;

fn profile_library(source: &str, library: &str, variables: &[(&str, &str)]) -> Events {
    let machine = Machine::new(2);
    let program = ROCM.build(source, source, &[library.as_ref(), &ROCM.hip_library()]);
    let run = machine.profile(&[], program).envs(variables.iter().copied()).run().success();
    assert!(!run.stderr.contains("Failed") && !run.stderr.contains("explain"), "{}", run.stderr);
    let events = machine.events();
    machine.assert_matches_log(&events, source);
    machine.assert_no_gaps(source);
    assert!(events.launches().iter().all(|(_, call)| call.is_some()));
    events
}

#[test]
#[ignore = "run `PROF_TEST_ROCM_LIBRARIES=1 scripts/test -- --include-ignored`"]
fn rocblas_matches_simulator_log() {
    let events = profile_library("rocblas_test.c", "librocblas.so.5", &[]);
    assert_eq!(events.named("kernel", "axpy").len(), 10);
    assert_eq!(events.named("kernel", "Cijk_").len(), 10);
}

#[test]
#[ignore = "run `PROF_TEST_ROCM_LIBRARIES=1 scripts/test -- --include-ignored`"]
fn rccl_on_two_gpus_matches_simulator_log() {
    // The simulator has no IPC handles, and RCCL must use no interface but loopback.
    let variables = [
        ("NCCL_P2P_DISABLE", "1"),
        ("NCCL_SOCKET_IFNAME", "lo"),
        ("NCCL_IB_DISABLE", "1"),
        ("NCCL_RAS_ENABLE", "0"),
    ];
    let events = profile_library("rccl_test.c", "librccl.so.1", &variables);
    let collectives = events.named("kernel", "ncclDevKernel");
    let count_on = |device| collectives.iter().filter(|it| number(it, "device") == device).count();
    assert_eq!([0, 1].map(count_on), [5, 5]);
}
