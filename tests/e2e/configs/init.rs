//! `prof init`.

use std::fs;

use prof_testkit::Run;
use prof_testkit::opencl::workload;

use super::validate;
use crate::amd::machine::Machine;
use crate::opencl::total;
use crate::{PROF, sandbox};

#[test]
fn the_starter_runs_as_it_is_and_replaces_nothing() {
    let sandbox = sandbox();
    let path = sandbox.write("sub/prof.toml", "precious");
    std::os::unix::fs::symlink(workload("cl_launch_storm"), sandbox.path("it's \"mine\"")).unwrap();
    let init = |flags: &[&str]| {
        sandbox
            .prof(&["init", "-o", "sub/prof.toml"])
            .args(flags)
            .args(["./it's \"mine\"", "9"])
            .run()
    };
    init(&[]).status(1).stderr_has("add --force");
    assert_eq!(fs::read_to_string(&path).unwrap(), "precious");
    init(&["--force"]).success();
    sandbox.prof(&["run", "-c", "sub/prof.toml", "-o", "capture.prof"]).run().success();
    assert_eq!(total(&sandbox.report(), "kernels"), 10);
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains("[options.opencl]") && !text.contains("[profiles.counters]"), "{text}");
}

#[test]
fn every_line_that_is_switched_off_can_be_switched_on() {
    let machine = Machine::new(1);
    let text = machine.plain(PROF).args(["init", "-o", "-", "true"]).run().success().stdout;
    assert!(text.contains("[profiles.counters]"), "{text}");
    let on = text
        .lines()
        .map(|line| line.strip_prefix('#').filter(|it| !it.starts_with(' ')).unwrap_or(line));
    validate(&[machine.sandbox.write("on.toml", Vec::from_iter(on).join("\n"))]).success();
    let plan = machine.sandbox.prof(&["run", "-nc", "on.toml"]).run().success();
    plan.stdout_has("# Writes: app.brief.run3.pftrace");
}
