//! The Vulkan plugin on lavapipe, with Khronos's validation layer below it.

mod extensions;
mod lifecycle;
mod loaders;
mod others_programs;
mod rgp;
mod storm;
mod traps;
mod unknown_commands;

use std::ffi::OsStr;
use std::process::Command;

use prof_testkit::vulkan::Stack;
use prof_testkit::{Finished, Run, Sandbox};
use serde_json::Value;

use crate::opencl::of_kind;

const STATISTICS: [&str; 2] = ["--set", "pal.pipeline_statistics=true"];
/// Makes lavapipe's results arrive as a GPU's do.
const AS_GPU: [&str; 2] = ["-e", "PROF_PAL_AS_GPU=1"];

/// The warnings and errors of the loader and the validation layer, sorted, without addresses.
fn collect_messages(run: &Finished) -> Vec<String> {
    let is_message =
        |line: &&str| ["Validation ", "WARNING", "ERROR"].iter().any(|word| line.contains(word));
    let remove_addresses = |line: &str| {
        line.split("0x")
            .map(|part| part.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
            .collect()
    };
    let lines = run.stdout.lines().chain(run.stderr.lines());
    let mut messages: Vec<String> = lines.filter(is_message).map(remove_addresses).collect();
    messages.sort();
    messages
}

/// Runs `command_line` under validation, alone and then profiled. Both must succeed, with the same
/// messages. Returns both runs.
fn compare_messages(
    sandbox: &Sandbox,
    stack: Stack,
    flags: &[&str],
    command_line: &[&OsStr],
) -> [Finished; 2] {
    let run = |mut command: Command| {
        command.args(&command_line[1..]).env("VK_LOADER_DEBUG", "error,warn,layer");
        stack.select_with_validation(&mut command).run().success()
    };
    let plain = run(sandbox.command(command_line[0]));
    let profiled = run(sandbox.profile(flags, command_line[0]));
    let (_, chain) = profiled.stderr.split_once("vkCreateInstance layer callstack").unwrap();
    let find_layer = |layer| chain.find(layer).unwrap_or_else(|| panic!("no {layer} in {chain}"));
    assert!(find_layer("VK_LAYER_PROF_pal") < find_layer("VK_LAYER_KHRONOS_validation"));
    assert_eq!(collect_messages(&profiled), collect_messages(&plain), "{stack:?} {command_line:?}");
    [plain, profiled]
}

/// [`compare_messages`] for a program whose last line of output is its result. Returns the profiled run.
fn run_validated(
    sandbox: &Sandbox,
    stack: Stack,
    flags: &[&str],
    program: impl AsRef<OsStr>,
    arguments: &[&str],
) -> Finished {
    let command_line: Vec<&OsStr> =
        [program.as_ref()].into_iter().chain(arguments.iter().map(OsStr::new)).collect();
    let [plain, profiled] = compare_messages(sandbox, stack, flags, &command_line);
    assert_eq!(profiled.stdout.lines().last(), plain.stdout.lines().last());
    profiled
}

/// The events of `kind` that have device times.
fn select_timed<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    of_kind(events, kind).into_iter().filter(|event| event["state"].is_null()).collect()
}

/// The value of `field` in each event.
fn select_field(events: &[&Value], field: &str) -> Vec<Value> {
    events.iter().map(|event| event[field].clone()).collect()
}
