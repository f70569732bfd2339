//! Work whose timestamps the GPU writes only on request, or not at all.

use prof_amdkit::{Rocm, code_object};
use prof_testkit::Run;
use serde_json::Value;

use super::machine::{Machine, TICK_NS, assert_same_start, duration, number};
use super::other_tools::{LoadOrder, profile_with_tool};

/// The first is changed in place, and the second has intercept queues.
const RELEASES: [Rocm; 2] = [Rocm::V7_2, Rocm::V6_3];

#[test]
fn dispatch_without_timestamps_is_untimed_and_blocks_nothing() {
    for rocm in RELEASES {
        let machine = Machine::new(1);
        let mut command = machine.profile(&[], rocm.hsa_test());
        command.arg(code_object()).arg("untimed").run_within(60).success();
        let report = machine.sandbox.report();
        let get_counts = |name: &str| {
            let row = report["kernels"].as_array().unwrap().iter().find(|row| row["name"] == name);
            ["count", "timed"].map(|field| number(row.unwrap(), field))
        };
        assert_eq!(get_counts("short_untimed_50us"), [5, 0], "{rocm:?}");
        assert_eq!(get_counts("long_2000us"), [8, 8], "{rocm:?}");
        assert_eq!(report["unfinished"], Value::Array(Vec::new()), "{rocm:?}");
        assert_eq!(report["lost"], 5, "{rocm:?}");
        let events = machine.events();
        let timed = events.named("kernel", "long");
        assert!(timed.iter().all(|kernel| duration(kernel).abs_diff(2_000_000) <= TICK_NS));
    }
}

#[test]
fn copies_by_rocr_kernels_match_simulator_log() {
    for rocm in Rocm::all() {
        let (machine, context) = (Machine::new(1), format!("{rocm:?}"));
        let mut command = machine.profile(&[], rocm.hsa_test());
        command.arg(code_object()).arg("blits").env("HSA_ENABLE_SDMA", "0").run().success();
        machine.assert_no_gaps(&context);
        let (events, mut log) = (machine.events(), machine.simulator.log());
        log.retain(|logged| logged.name == "<rocr-blit>");
        let (copies, offsets) = (events.of("copy"), machine.simulator.clock_offset_range_ns());
        assert_eq!(copies.len(), 2, "{context}");
        for (copy, logged) in copies.iter().zip(&log[log.len() - 2..]) {
            assert_same_start(number(copy, "start_ns"), logged.start, &offsets, &context);
            assert!(duration(copy).abs_diff(logged.end - logged.start) <= TICK_NS, "{context}");
        }
    }
}

/// ROCr reports its own queues to one tool only.
#[test]
fn copies_by_rocr_kernels_are_untimed_if_an_earlier_tool_watches_its_queues() {
    for (order, timed_count) in [(LoadOrder::Before, 0), (LoadOrder::After, 2)] {
        let machine = Machine::new(1);
        let mut command = profile_with_tool(&machine, &[], order, "own_queues");
        command
            .arg(Rocm::V7_2.hsa_test())
            .arg(code_object())
            .arg("blits")
            .env("HSA_ENABLE_SDMA", "0");
        command.run().success().stdout_has("the other tool saw 1\n");
        let report = machine.sandbox.report();
        let counts = ["count", "timed"].map(|field| number(&report["copies"][0], field));
        assert_eq!(counts, [2, timed_count]);
        assert_eq!(report["lost"], 2 - timed_count);
    }
}
