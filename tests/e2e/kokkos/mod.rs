//! The example plugin, built outside the workspace as the guide says, on real Kokkos.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use prof_testkit::{Run, Sandbox, built_once, compile_c, outside_plugin, repository};

use crate::opencl::number;
use crate::sandbox;

fn source(name: &str) -> PathBuf {
    repository().join("tests/workloads/kokkos").join(name)
}

fn program() -> PathBuf {
    built_once("labels", &[source("labels.cpp")], |output| {
        Command::new("g++")
            .args(["-Wall", "-Wextra", "-Werror", "-isystem", "/usr/include/trilinos", "-o"])
            .args([output, &source("labels.cpp")])
            .arg("-ltrilinos_kokkoscore")
            .run()
            .success();
    })
}

fn with_plugin() -> Sandbox {
    static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| outside_plugin("plugins/kokkos"));
    let sandbox = sandbox();
    sandbox.write("libmy_plugin.so", &*LIBRARY);
    sandbox
}

const LOAD: [&str; 3] = ["-q", "--plugin", "libmy_plugin.so"];

/// The program prints the same with and without `prof`. Gives that.
fn assert_unchanged(sandbox: &Sandbox, tool: Option<PathBuf>) -> String {
    let variable = tool.map(|tool| ("KOKKOS_PROFILE_LIBRARY", tool));
    let [plain, profiled] = [sandbox.command(program()), sandbox.profile(&LOAD, program())]
        .map(|mut command| command.envs(variable.clone()).run().success());
    assert_eq!((&profiled.stdout, &profiled.stderr), (&plain.stdout, &plain.stderr));
    plain.stdout
}

fn assert_labelled(sandbox: &Sandbox) {
    let (events, mut counts) = (sandbox.events(), BTreeMap::new());
    for event in &events {
        let key = (event["name"].as_str().unwrap(), event["construct"].as_str().unwrap_or("mark"));
        *counts.entry(key).or_insert(0) += 1;
    }
    counts.retain(|(name, _), _| !name.starts_with("Kokkos::"));
    let expected = [
        (("at_exit", "parallel_for"), 1),
        (("done", "mark"), 1),
        (("fill", "parallel_for"), 10),
        (("prefix", "parallel_scan"), 10),
        (("step", "region"), 10),
        (("sum", "parallel_reduce"), 10),
    ];
    assert_eq!(counts, expected.into());
    let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    for (step, sum) in named("step").zip(named("sum")) {
        let times = [(step, "start_ns"), (sum, "start_ns"), (sum, "end_ns"), (step, "end_ns")];
        assert!(times.map(|(event, field)| number(event, field)).is_sorted(), "{step} {sum}");
    }
}

#[test]
fn labels_are_recorded_with_no_fence_added() {
    let sandbox = with_plugin();
    assert_unchanged(&sandbox, None);
    assert_labelled(&sandbox);
}

#[test]
fn the_users_own_tool_gets_the_same_callbacks_and_fences() {
    let sandbox = with_plugin();
    compile_c(&source("own_tool.c"), &sandbox.path("tool.so"), &["-shared", "-fPIC"]);
    let output = assert_unchanged(&sandbox, Some(sandbox.path("tool.so")));
    assert!(output.contains("tool: copy Host copy from Host cells, 800 bytes"), "{output}");
    assert_labelled(&sandbox);
    // The count of fences does show those that a tool causes.
    assert!(!output.contains(sandbox.command(program()).run().stdout.trim()), "{output}");
}

#[test]
fn a_label_opens_a_window_and_an_option_reaches_a_program_behind_a_script() {
    let sandbox = with_plugin();
    let flags = [&LOAD[..], &["--range", "sum", "--set", "kokkos.old=true"]].concat();
    sandbox.profile(&flags, "env").arg(program()).run().success();
    let names: Vec<_> = sandbox.events().into_iter().map(|event| event["name"].clone()).collect();
    assert_eq!(names, ["sum"; 10]);
}

/// Later releases warn of the old variable, and abort if the two differ.
#[test]
fn it_sets_the_new_variable_unless_the_user_chose() {
    let sandbox = with_plugin();
    let (new, old) = ("KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY");
    for (own, expected) in [(&[][..], &[new][..]), (&[old], &[old]), (&[new, old], &[old, new])] {
        let mut command = sandbox.profile(&LOAD, "env");
        let output = command.envs(own.iter().map(|name| (name, "own.so"))).run().success().stdout;
        let rest = if own.is_empty() { "" } else { ";own.so" };
        let tools = format!("{}{rest}", sandbox.path("libmy_plugin.so").display());
        let expected: Vec<_> = expected.iter().map(|name| format!("{name}={tools}")).collect();
        let set: Vec<_> = output.lines().filter(|line| line.starts_with("KOKKOS_")).collect();
        assert_eq!(set, expected);
    }
}
