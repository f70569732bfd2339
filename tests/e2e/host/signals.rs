//! Each signal reaches the program once, and `prof` stops and ends as the program does.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use prof_testkit::{Run, Sandbox, built_once, compile_c, repository, wait_until};

use crate::{PROF, sandbox};

/// A negative `pid` is a process group.
pub fn send_signal(pid: i32, signal: i32) {
    // SAFETY: takes no pointers, and the process is this test's own.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

pub fn list_children(pid: i32) -> Vec<i32> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    children.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

fn is_stopped(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ")
}

fn build_signal_printer() -> PathBuf {
    let sources = [repository().join("tests/workloads/shake/print_signals.c")];
    built_once("print_signals", &sources, |output| compile_c(&sources[0], output, &[]))
}

/// `print_signals` under `prof`, which leads a process group.
struct Session {
    sandbox: Sandbox,
    prof: Child,
    prof_pid: i32,
    program_pid: i32,
    read_line_count: usize,
}

impl Session {
    fn start(arguments: &[&str]) -> Self {
        let sandbox = sandbox();
        let mut command = sandbox.profile(&["-q"], build_signal_printer());
        command.args(arguments).stdout(fs::File::create(sandbox.path("signals")).unwrap());
        let prof = command.stdin(Stdio::null()).process_group(0).spawn().unwrap();
        let prof_pid = prof.id() as i32;
        let mut session = Self { sandbox, prof, prof_pid, program_pid: 0, read_line_count: 0 };
        session.program_pid = session.read_line().parse().unwrap();
        session
    }

    fn read_line(&mut self) -> String {
        let mut line = None;
        wait_until("the program prints a line", || {
            let text = fs::read_to_string(self.sandbox.path("signals")).unwrap();
            line = text.lines().nth(self.read_line_count).map(String::from);
            line.is_some()
        });
        self.read_line_count += 1;
        line.unwrap()
    }

    /// `prof` forwards signals in order, so a duplicate would come before the marker.
    #[track_caller]
    fn assert_received_once(&mut self, signal: i32) {
        assert_eq!(self.read_line(), format!("{signal} 0"));
        send_signal(self.prof_pid, libc::SIGRTMAX());
        assert_eq!(self.read_line(), format!("{} 0", libc::SIGRTMAX()), "after signal {signal}");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.prof.try_wait().unwrap().is_none() {
            send_signal(self.program_pid, libc::SIGKILL);
            self.prof.kill().unwrap();
            self.prof.wait().unwrap();
        }
    }
}

#[test]
fn every_signal_to_prof_or_its_group_arrives_once() {
    let mut session = Session::start(&[]);
    let signals = (1..32).chain([libc::SIGRTMIN(), libc::SIGRTMAX()]);
    for signal in signals.filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)) {
        for target in [session.prof_pid, -session.prof_pid] {
            send_signal(target, signal);
            session.assert_received_once(signal);
        }
    }
}

#[test]
fn a_signal_to_each_process_arrives_once_in_any_process_group() {
    for arguments in [&[][..], &["own-group"]] {
        let mut session = Session::start(arguments);
        send_signal(-session.prof_pid, libc::SIGUSR1);
        session.assert_received_once(libc::SIGUSR1);
        for pid in list_children(session.prof_pid).into_iter().chain([session.prof_pid]) {
            send_signal(pid, libc::SIGTERM);
        }
        session.assert_received_once(libc::SIGTERM);
        send_signal(-session.prof_pid, libc::SIGTERM);
        session.assert_received_once(libc::SIGTERM);
    }
}

#[test]
fn tools_that_find_prof_by_name_do_not_find_the_monitor() {
    let mut session = Session::start(&[]);
    send_signal(session.prof_pid, libc::SIGUSR1);
    session.assert_received_once(libc::SIGUSR1);
    let monitor = format!("/proc/{}", list_children(session.prof_pid)[1]);
    assert_eq!(fs::read_to_string(format!("{monitor}/comm")).unwrap(), "signal-monitor\n");
    assert!(!fs::read_link(format!("{monitor}/exe")).unwrap().ends_with("prof"));
    let program = build_signal_printer();
    assert_eq!(
        fs::read_to_string(format!("{monitor}/cmdline")).unwrap(),
        format!("signal-monitor\0/proc/self/fd/0\0{}\0", program.display())
    );
}

#[test]
fn queued_signals_keep_their_count_order_and_values() {
    let mut session = Session::start(&[]);
    for value in 1..=50 {
        let value = libc::sigval { sival_ptr: std::ptr::without_provenance_mut(value) };
        // SAFETY: the value is not dereferenced, and the process is this test's own.
        assert_eq!(unsafe { libc::sigqueue(session.prof_pid, libc::SIGRTMIN(), value) }, 0);
    }
    for value in 1..=50 {
        assert_eq!(session.read_line(), format!("{} {value}", libc::SIGRTMIN()));
    }
}

#[test]
fn prof_stops_and_continues_with_the_program() {
    let mut session = Session::start(&[]);
    let (prof_pid, program_pid) = (session.prof_pid, session.program_pid);
    for continued in [prof_pid, -prof_pid, program_pid] {
        send_signal(program_pid, libc::SIGSTOP);
        wait_until("prof has stopped", || is_stopped(prof_pid));
        send_signal(continued, libc::SIGCONT);
        session.assert_received_once(libc::SIGCONT);
    }
    send_signal(program_pid, libc::SIGSTOP);
    wait_until("prof has stopped", || is_stopped(prof_pid));
    send_signal(program_pid, libc::SIGKILL);
    wait_until("prof has ended", || session.prof.try_wait().unwrap().is_some());
    assert_eq!(session.prof.wait().unwrap().signal(), Some(libc::SIGKILL));
}

#[test]
fn a_shell_sees_the_stop_and_resumes_the_job() {
    let script = r#"set -m; "$0" run -q -- sh -c 'kill -TSTP $$; exit 7'; echo "stopped $?"; fg >/dev/null; echo "ended $?""#;
    let sandbox = sandbox();
    sandbox.write("job.sh", script);
    let mut terminal = sandbox.command("script");
    let line = format!("env --default-signal bash -c \"$(cat job.sh)\" '{PROF}'");
    terminal.args(["-qec", &line, "/dev/null"]).env("SHELL", "sh");
    terminal.run().success().stdout_has("stopped 148").stdout_has("ended 7");
}

#[test]
fn prof_ends_by_the_programs_signal_and_dumps_no_core() {
    let sandbox = sandbox();
    for signal in [libc::SIGINT, libc::SIGSEGV, libc::SIGPIPE, libc::SIGKILL, libc::SIGRTMIN()] {
        let mut command = sandbox.command("bash");
        let script = r#"ulimit -Sc hard; exec env --default-signal "$0" run -q sh -c "ulimit -c 0; kill -$1 \$\$""#;
        let output = Command::output(command.args(["-c", script, PROF, &signal.to_string()]));
        let status = output.unwrap().status;
        assert_eq!((status.signal(), status.core_dumped()), (Some(signal), false));
    }
    sandbox.profile(&["-q"], "sh").args(["-c", "exit 130"]).run().status(130);
}
