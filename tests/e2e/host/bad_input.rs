//! Programs that cannot run and outputs that cannot be written.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use prof_testkit::{Run, Sandbox};

use crate::sandbox;

#[test]
fn a_program_that_cannot_start_is_named_and_costs_no_old_capture() {
    let sandbox = sandbox();
    sandbox.profile(&[], "true").run().success();
    let old = fs::read(sandbox.path(Sandbox::CAPTURE)).unwrap();
    sandbox.write("plain", "echo");
    fs::set_permissions(
        sandbox.write("dos-script", "#!/bin/sh\r\n"),
        Permissions::from_mode(0o755),
    )
    .unwrap();
    for (program, status, cause) in [
        ("no-such-program", 127, "not on PATH"),
        ("./missing", 127, "no such file"),
        ("dos-script", 127, "Write ./dos-script"),
        ("./plain 4", 127, "separate words"),
        ("./dos-script", 127, "interpreter is missing"),
        ("./plain", 126, "chmod +x"),
        ("./spool", 126, "is a directory"),
    ] {
        sandbox.profile(&[], program).run().status(status).stderr_has(program).stderr_has(cause);
    }
    assert_eq!(fs::read(sandbox.path(Sandbox::CAPTURE)).unwrap(), old);
    let entries = |directory| sandbox.path(directory).read_dir().unwrap().count();
    assert_eq!((entries("."), entries("spool")), (4, 0));
}

#[test]
fn an_output_that_cannot_be_used_stops_the_run_before_it_starts() {
    let sandbox = sandbox();
    let old = sandbox.write("old.prof", "precious");
    for (flags, cause) in [
        (&["-o", "old.prof"][..], "add --force"),
        (&["-o", "missing/new.prof"], "No such file"),
        (&["-o", "spool", "--force"], "not a regular file"),
        (&["-b", "opnecl"], "did you mean `opencl`?"),
        (&["--set", "opencl.device_time=false"], "did you mean `device_times`?"),
        (&["--set", "opencl.device_times=maybe"], "takes true or false"),
        (&["-C", "missing"], "does not exist"),
        (&["--no-such-flag"], "unexpected argument"),
    ] {
        sandbox
            .prof(&["run"])
            .args(flags)
            .args(["--", "touch", "ran"])
            .run()
            .status(125)
            .stderr_has(cause);
    }
    assert!(!sandbox.path("ran").exists());
    assert_eq!(fs::read_to_string(old).unwrap(), "precious");
}

#[test]
fn without_a_name_each_run_gets_a_new_capture() {
    let sandbox = sandbox();
    for name in ["true.prof", "true.2.prof"] {
        sandbox.prof(&["run", "true"]).run().success();
        sandbox.prof(&["report", name]).run().success();
    }
}

#[test]
fn force_does_not_take_a_capture_that_is_being_written() {
    let inner = ["run", "--force", "-o", Sandbox::CAPTURE, "true"];
    sandbox()
        .profile(&[], crate::PROF)
        .args(inner)
        .run()
        .status(125)
        .stderr_has("another prof is writing it");
}
