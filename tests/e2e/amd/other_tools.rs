//! Beside other tools, and on runtimes that a tool makes look like other releases.

use std::path::PathBuf;
use std::process::Command;

use prof_amdkit::{Rocm, code_object};
use prof_testkit::{Finished, Run};

use super::machine::{Machine, TICK_NS, duration, number};

fn tool() -> PathBuf {
    Rocm::V6_3.build("libother_tool.so", "other_tool.c", &[])
}

/// When the other tool is loaded, relative to our plugins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadOrder {
    /// As rocprofiler-sdk is.
    Before,
    /// As the user's own `HSA_TOOLS_LIB` is.
    After,
}

const LOAD_ORDERS: [LoadOrder; 2] = [LoadOrder::Before, LoadOrder::After];

/// Add the program and its arguments to the result. `mode` is one of `other_tool.c`.
pub fn profile_with_tool(
    machine: &Machine,
    flags: &[&str],
    order: LoadOrder,
    mode: &str,
) -> Command {
    let tools = match order {
        LoadOrder::Before => format!("{} $HSA_TOOLS_LIB $LAST_TOOL", tool().display()),
        LoadOrder::After => format!("$HSA_TOOLS_LIB {}", tool().display()),
    };
    let mut command = machine.profile(flags, "sh");
    command.args(["-c", &format!(r#"HSA_TOOLS_LIB="{tools}" exec "$0" "$@""#)]);
    command.env("OTHER_TOOL", mode);
    command
}

fn profile_hip_with_tool(machine: &Machine, rocm: Rocm, order: LoadOrder, mode: &str) -> Finished {
    profile_with_tool(machine, &[], order, mode).arg(rocm.hip_test()).run().success()
}

#[test]
fn idle_tool_costs_no_times_and_sees_every_dispatch() {
    let machine = Machine::new(1);
    for rocm in [Rocm::V6_0, Rocm::V7_2] {
        for order in LOAD_ORDERS {
            let context = format!("{rocm:?} {order:?}");
            let run = profile_hip_with_tool(&machine, rocm, order, "intercept");
            run.stdout_has(&format!("the other tool saw {}\n", machine.simulator.kernels().len()));
            machine.assert_matches_log(&machine.events(), &context);
            machine.assert_no_gaps(&context);
        }
    }
    profile_hip_with_tool(&machine, Rocm::V7_2, LoadOrder::Before, "watch_doorbell");
    machine.assert_matches_log(&machine.events(), "watch_doorbell");
    machine.assert_no_gaps("watch_doorbell");
}

#[test]
fn moved_signal_gives_true_times_or_none() {
    let in_place: &[&str] = &["--set", "hsa.intercept_queues=false"];
    for (rocm, flags, order, mode, timed_count) in [
        (Rocm::V7_2, &[][..], LoadOrder::Before, "move_signals", 6),
        (Rocm::V7_2, &[], LoadOrder::After, "move_signals", 11),
        (Rocm::V7_2, &[], LoadOrder::Before, "interpose", 0),
        (Rocm::V6_3, &[], LoadOrder::Before, "move_signals", 6),
        (Rocm::V6_3, in_place, LoadOrder::Before, "move_signals", 6),
    ] {
        let (machine, context) = (Machine::new(1), format!("{rocm:?} {flags:?} {order:?} {mode}"));
        let mut command = profile_with_tool(&machine, flags, order, mode);
        let run = command.arg(rocm.hsa_test()).arg(code_object()).arg("series").run().success();
        assert_eq!(
            run.stderr.contains("moved its completion signal"),
            timed_count < 11,
            "{context}"
        );
        let (report, events) = (machine.sandbox.report(), machine.events());
        let counts = ["count", "timed"].map(|field| number(&report["kernels"][0], field));
        assert_eq!(counts, [11, timed_count], "{context}");
        let is_true = |kernel: &&_| duration(kernel).abs_diff(50_000) <= TICK_NS;
        let with_times = events.of("kernel").into_iter().filter(|it| it["end_ns"].is_u64());
        assert_eq!(with_times.filter(is_true).count() as u64, timed_count, "{context}");
    }
}

#[test]
fn a_tool_that_takes_hips_callback_costs_only_the_calls() {
    let machine = Machine::new(1);
    for order in LOAD_ORDERS {
        let run = profile_hip_with_tool(&machine, Rocm::V7_2, order, "callback");
        let run = run.stderr_has("HIP calls are missing");
        assert!(!run.stdout.contains("the other tool saw 0"));
        let events = machine.events();
        machine.assert_matches_log(&events, "callback");
        assert!(events.of("call").is_empty());
    }
}

#[test]
fn where_intercept_queues_are_refused_the_programs_own_is_traced() {
    let machine = Machine::new(1);
    profile_hip_with_tool(&machine, Rocm::V6_3, LoadOrder::Before, "no_intercept");
    machine.assert_matches_log(&machine.events(), "no_intercept");
}

#[test]
fn a_queue_that_is_made_in_a_new_way_is_found_when_it_is_used() {
    let machine = Machine::new(1);
    let second = machine.sandbox.write("libsecond.so", std::fs::read(tool()).unwrap());
    let mut command = profile_with_tool(&machine, &[], LoadOrder::Before, "other_creator");
    command.arg(Rocm::V7_2.hip_test()).env("LAST_TOOL", second).run().success();
    let events = machine.events();
    machine.assert_matches_log(&events, "other_creator");
    assert!(events.0.iter().all(|event| event["backend"] == "hip"));
}

#[test]
fn an_unknown_table_is_left_alone() {
    let machine = Machine::new(1);
    let run = profile_hip_with_tool(&machine, Rocm::V7_2, LoadOrder::Before, "new_table")
        .stdout_has("hip_test ok");
    run.stderr_has("function tables that prof does not know");
}

#[test]
fn the_users_variables_are_kept() {
    let machine = Machine::new(1);
    let mut command = machine.profile(&[], "printenv");
    command.args(["HSA_TOOLS_LIB", "LD_PRELOAD", "HSA_TOOLS_ROCPROFILER_V1_TOOLS"]);
    let run = command.env("HSA_TOOLS_LIB", "liba.so libb.so").run().success();
    let [tools, preload, beside_the_sdk] = run.stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{run:?}")
    };
    assert!(tools.ends_with(".so liba.so libb.so"), "{tools}");
    assert!(preload.starts_with(prof_amdkit::Simulator::library().to_str().unwrap()), "{preload}");
    assert_eq!(beside_the_sdk, "1");
}

#[test]
fn hip_is_traced_even_if_the_program_clears_the_list_of_tools() {
    let machine = Machine::new(1);
    machine
        .profile(&[], "env")
        .args(["-u", "HSA_TOOLS_LIB"])
        .arg(Rocm::V7_2.hip_test())
        .run()
        .success();
    machine.assert_matches_log(&machine.events(), "no list");
}

#[test]
fn the_preloaded_plugin_does_not_take_another_librarys_calls() {
    let (machine, library) =
        (Machine::new(1), Rocm::V6_3.build("libnamesake.so", "namesake.c", &[]));
    let script =
        format!(r#"LD_PRELOAD="$LD_PRELOAD {}" exec printenv LD_PRELOAD"#, library.display());
    machine
        .profile(&[], "sh")
        .args(["-c", &script])
        .run()
        .success()
        .stdout_has("OnLoad gave 42")
        .stdout_has("libprof_hip.so");
}

#[test]
fn a_layout_that_cannot_be_confirmed_costs_only_the_calls() {
    let (machine, library) =
        (Machine::new(1), Rocm::V6_3.build("libno_unwinder.so", "no_unwinder.c", &[]));
    let script = format!(r#"LD_PRELOAD="$LD_PRELOAD {}" exec "$0""#, library.display());
    let run = machine
        .profile(&[], "sh")
        .args(["-c", &script])
        .arg(Rocm::Debian13.hip_test())
        .run()
        .success();
    run.stdout_has("hip_test ok").stderr_has("the layout of this HIP's trace data is unknown");
    let events = machine.events();
    assert!(events.of("call").is_empty());
    machine.assert_matches_log(&events, "unknown layout");
}
