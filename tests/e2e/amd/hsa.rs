//! Programs that use HSA directly. Each checks the times of its own signals as it runs.

use prof_amdkit::{Rocm, code_object};
use prof_testkit::Run;

use super::machine::{Events, Machine, number, text};

const ROUTES: [&[&str]; 2] = [&[], &["--set", "hsa.intercept_queues=false"]];

fn run_everywhere(mode: &str, check: impl Fn(&Events)) {
    // From 6.4, ROCr refuses to start again, with or without a tool.
    let releases = Rocm::all().into_iter().filter(|&rocm| (rocm, mode) != (Rocm::V7_2, "again"));
    for (rocm, flags) in releases.flat_map(|rocm| ROUTES.map(|flags| (rocm, flags))) {
        let (machine, context) = (Machine::new(1), format!("{rocm:?} {flags:?}"));
        machine.profile(flags, rocm.hsa_test()).arg(code_object()).arg(mode).run().success();
        let events = machine.events();
        machine.assert_matches_log(&events, &context);
        machine.assert_no_gaps(&context);
        println!("{context}");
        check(&events);
    }
}

fn copies(events: &Events) -> Vec<(&str, u64)> {
    events.of("copy").iter().map(|copy| (text(copy, "direction"), number(copy, "bytes"))).collect()
}

#[test]
fn calls_kernels_copies_and_allocations_are_recorded() {
    run_everywhere("", |events| {
        assert_eq!(copies(events), [("host-to-device", 1 << 20), ("device-to-host", 1 << 20)]);
        let callers: Vec<_> =
            events.launches().iter().map(|(_, call)| text(call.unwrap(), "name")).collect();
        let (reserve, copy) = ("hsa_queue_add_write_index_relaxed", "hsa_amd_memory_async_copy");
        assert_eq!(callers, [reserve, reserve, copy, copy]);

        // These are made from inside a callback of `hsa_iterate_agents`.
        assert_eq!(events.named("call", "hsa_agent_get_info").len(), 4);
        assert_eq!(events.named("call", "hsa_signal_wait_scacquire").len(), 5);
        assert_eq!(
            events.named("call", "iterate_memory_pools")[0]["status_name"],
            "HSA_STATUS_INFO_BREAK"
        );
        assert_eq!(events.of("call").last().unwrap()["name"], "hsa_shut_down");

        let allocations = events.of("alloc");
        let memory: Vec<_> = allocations.iter().map(|it| text(it, "memory")).collect();
        assert_eq!(memory, ["host", "host", "device", "host"]);
        assert_eq!(events.of("free")[0]["address"], allocations[2]["address"]);
    });
}

#[test]
fn tracing_goes_on_after_a_shutdown() {
    run_everywhere("again", |events| {
        assert_eq!((events.of("kernel").len(), events.of("copy").len()), (4, 4))
    });
}

#[test]
fn signals_may_be_shared_and_reused() {
    run_everywhere("shared", |events| {
        assert_eq!(copies(events), [1, 2, 3, 4, 5].map(|pages| ("host-to-device", pages * 4096)));
    });
}

#[test]
fn hundreds_of_packets_may_share_a_doorbell() {
    run_everywhere("burst", |events| assert_eq!(events.of("kernel").len(), 6000));
}

#[test]
fn without_kernels_only_calls_are_recorded() {
    let machine = Machine::new(1);
    machine
        .profile(&["--set", "hsa.kernels=false"], Rocm::V7_2.hsa_test())
        .arg(code_object())
        .run()
        .success();
    let events = machine.events();
    assert!(events.launches().is_empty());
    assert_eq!(events.named("call", "hsa_queue_create").len(), 1);
}

/// Debian's ROCr prints how many signals were not destroyed.
#[test]
fn profiler_leaks_no_signal() {
    let machine = Machine::new(1);
    for flags in [&["--quiet"][..], &["--quiet", "--counters", "SQ_WAVES"]] {
        let program = Rocm::V7_2.hsa_test();
        let [plain, profiled] =
            [machine.plain(&program), machine.profile(flags, &program)].map(|mut command| {
                command.env("LD_LIBRARY_PATH", machine.simulator.amd_aqlprofile());
                command.arg(code_object()).arg("shared").run().success().stderr
            });
        assert_eq!(profiled, plain, "{flags:?}");
    }
}
