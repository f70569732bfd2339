//! The program's exit, output and signals are what they would be without `prof`.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use prof_testkit::opencl::workload;
use prof_testkit::{Run, Sandbox, wait_until};

use super::signals::send_signal;
use crate::opencl::counts;
use crate::{PROF, sandbox};

#[test]
fn output_and_exit_status_are_the_programs() {
    let sandbox = sandbox();
    let run = sandbox
        .profile(&["--quiet"], "sh")
        .args(["-c", "echo $0 out; echo err >&2; exit 7"])
        .run()
        .status(7);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("sh out\n", "err\n"));
    sandbox.profile(&["--quiet"], "true").run().success().stderr_has("nothing was recorded");
    sandbox
        .profile(&[], "sh")
        .args(["-c", "kill -USR1 $$"])
        .run()
        .status(-libc::SIGUSR1)
        .stderr_has("nothing was recorded");
}

#[test]
fn the_program_inherits_the_same_signal_state_and_descriptors() {
    let sandbox = sandbox();
    for setup in ["true", "exec <&- 2>&-", "trap '' PIPE CHLD HUP XFSZ; exec 7</dev/null"] {
        for probe in ["grep -E ^Sig(Blk|Ign) /proc/self/status", "ls /proc/self/fd"] {
            let script = format!(r#"{setup}; exec "$@""#);
            let [untraced, traced] = [&[][..], &[PROF, "run", "--"]].map(|prefix| {
                sandbox
                    .command("bash")
                    .args(["-c", &script, "bash"])
                    .args(prefix)
                    .args(probe.split(' '))
                    .run()
                    .success()
                    .stdout
            });
            assert_eq!(traced, untraced, "{setup}");
        }
    }
}

/// Starts `command` on a program that waits, does `interrupt`, and expects `status` and a whole capture.
fn interrupted(
    sandbox: &Sandbox,
    mut command: Command,
    interrupt: impl FnOnce(&mut std::process::Child),
    status: i32,
) {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn().unwrap();
    let has_launched =
        || sandbox.prof(&["report", "--json", Sandbox::CAPTURE]).run().stdout.contains("clFlush");
    wait_until("the capture of the running program has its kernels", has_launched);
    wait_until("they have ended", || {
        counts(&sandbox.report(), "kernels").get("bump") == Some(&100)
    });
    interrupt(&mut child);
    let exit = child.wait().unwrap();
    assert_eq!(exit.code().or(exit.signal().map(|signal| -signal)), Some(status));
    let report = sandbox.report();
    assert_eq!(
        report["captures"][0]["exit"]["signal"],
        if status < 0 { -status } else { status - 128 }
    );
    assert_eq!(counts(&report, "kernels")["bump"], 100);
}

#[test]
fn signals_sent_to_prof_reach_the_program() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        let sandbox = sandbox();
        let mut command = sandbox.command("env");
        command
            .args(["--default-signal", PROF, "run", "-qo", Sandbox::CAPTURE])
            .arg(workload("cl_waits"))
            .arg("linger");
        interrupted(&sandbox, command, |prof| send_signal(prof.id() as i32, signal), -signal);
    }
}

#[test]
fn ctrl_c_on_a_terminal_reaches_the_program() {
    let sandbox = sandbox();
    let line = format!(
        "exec env --default-signal '{PROF}' run -o {} '{}' linger",
        Sandbox::CAPTURE,
        workload("cl_waits").display()
    );
    let mut command = sandbox.command("script");
    command.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    let type_it = |terminal: &mut std::process::Child| {
        std::io::Write::write_all(terminal.stdin.as_mut().unwrap(), b"\x03").unwrap();
        wait_until("the terminal has closed", || terminal.try_wait().unwrap().is_some());
    };
    interrupted(&sandbox, command, type_it, 130);
}

#[test]
fn as_a_containers_first_process_it_still_passes_sigterm_on() {
    let sandbox = sandbox();
    let mut command = sandbox.command("unshare");
    command.args([
        "--map-root-user",
        "--pid",
        "--fork",
        "--mount-proc",
        PROF,
        "run",
        "-qo",
        Sandbox::CAPTURE,
    ]);
    command.arg(workload("cl_waits")).arg("linger");
    let stop = |unshare: &mut std::process::Child| {
        let first =
            Command::new("pgrep").args(["-P", &unshare.id().to_string()]).run().success().stdout;
        send_signal(first.trim().parse().unwrap(), libc::SIGTERM);
    };
    interrupted(&sandbox, command, stop, 143);
}
