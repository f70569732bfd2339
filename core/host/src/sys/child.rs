//! Starts the program and stands in for it: each signal reaches it once, and its stops are mirrored.
//!
//! Signals are blocked and waited for, not handled. A blocked signal is also the only kind that the
//! kernel keeps for a container's first process.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use prof_capture::Exit;
use prof_spool::now_ns;

use super::inherited::restore_inherited_state;
use super::signal_monitor::{Monitor, MonitorCommand, Receipt};
use super::signals::{
    SignalInfo, SignalSet, is_ignored, queue_signal, raise_with_default_action, receive_signal,
    send_signal,
};

/// How long a sender that signals a job's processes one by one, as systemd does, has to reach the monitor.
const FORWARD_DELAY_NS: u64 = 50_000_000;
const MAX_WAIT: Duration = Duration::from_millis(50);

/// The kernel sends these to a whole process group.
const TERMINAL_SIGNALS: [i32; 6] =
    [SIGINT, SIGQUIT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGWINCH];

pub fn set_own_name(command: &mut Command, name: &OsStr) {
    command.arg0(name);
}

pub fn become_program(mut command: Command) -> io::Error {
    // SAFETY: the closure is async-signal-safe.
    unsafe { command.pre_exec(restore_inherited_state) }.exec()
}

/// A signal that `prof` has received and the program may not have.
struct PendingSignal {
    info: SignalInfo,
    sent_after_ns: u64,
    forward_at_ns: u64,
}

/// Blocks every signal until it is dropped.
pub struct Supervisor {
    inherited_mask: SignalSet,
    /// The last signal that requested termination.
    interruption: Option<i32>,
    monitor: Option<Monitor>,
    pending: VecDeque<PendingSignal>,
    /// The monitor's signals that no pending signal has matched yet.
    receipts: Vec<Receipt>,
    /// A time at which no signal was queued for `prof`.
    queue_empty_ns: u64,
    /// The signal that stopped the program, until `prof` has stopped too.
    stop_signal: Option<i32>,
}

impl Supervisor {
    pub fn new() -> Self {
        Self {
            inherited_mask: SignalSet::all().set_as_mask(),
            interruption: None,
            monitor: None,
            pending: VecDeque::new(),
            receipts: Vec::new(),
            queue_empty_ns: now_ns(),
            stop_signal: None,
        }
    }

    /// `words` are the name and arguments of `command`.
    pub fn spawn(&mut self, mut command: Command, words: &[OsString]) -> io::Result<Child> {
        let (monitor_command, socket) = MonitorCommand::new(words).unzip();
        let mask = self.inherited_mask;
        let before_exec = move || {
            if let Some(monitor_command) = &monitor_command {
                // SAFETY: this runs between `fork` and `exec`, and `new` has blocked every signal.
                unsafe { monitor_command.spawn_as_sibling() };
            }
            restore_inherited_state()?;
            mask.set_as_mask();
            Ok(())
        };
        // SAFETY: `prctl` takes no pointers, and the closure is async-signal-safe.
        let child = unsafe {
            // A process that detaches from its parent stays a descendant of `prof`.
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
            command.pre_exec(before_exec).spawn()
        };
        drop(command);
        self.monitor = socket.and_then(Monitor::connect);
        child
    }

    /// Waits up to `timeout`. Returns the exit status as soon as `child` has ended.
    pub fn wait(&mut self, child: &Child, timeout: Duration) -> Option<Exit> {
        let pid = child.id() as i32;
        let until_forward = self.pending.front().map_or(MAX_WAIT, |first| {
            Duration::from_nanos(first.forward_at_ns.saturating_sub(now_ns()))
        });
        let deadline = Instant::now() + timeout.min(until_forward);
        // The queue is emptied, or the SIGXFSZ of each failed write could hide SIGCHLD for ever.
        while let Some(info) = self.receive(deadline.saturating_duration_since(Instant::now())) {
            // A user's SIGCHLD and the kernel's can be merged into one.
            if info.signal == SIGCHLD
                && let Some(exit) = self.reap_children(pid)
            {
                self.terminate_monitor();
                return Some(exit);
            }
            self.enqueue(info, pid);
        }
        // Stopping discards a queued SIGCONT, so it comes straight after the last receive.
        if let Some(signal) = self.stop_signal.take_if(|_| self.pending.is_empty()) {
            self.mirror_stop(pid, signal);
        }
        // SAFETY: these take no pointers.
        let is_in_group = unsafe { libc::getpgid(pid) == libc::getpgrp() };
        if let Some(monitor) = self.monitor.as_mut().filter(|_| !is_in_group) {
            monitor.leave_process_group();
        }
        self.forward_due_signals(pid, is_in_group);
        None
    }

    fn receive(&mut self, timeout: Duration) -> Option<SignalInfo> {
        let start_ns = now_ns();
        match receive_signal(timeout) {
            Ok(info) => {
                // A blocked signal is queued even if it is ignored, as SIGHUP is under `nohup`.
                if [SIGHUP, SIGINT, SIGQUIT, SIGTERM].contains(&info.signal)
                    && !is_ignored(info.signal)
                {
                    self.interruption = Some(info.signal);
                }
                Some(info)
            }
            Err(error) => {
                if error.kind() == io::ErrorKind::WouldBlock {
                    self.queue_empty_ns = start_ns;
                }
                None
            }
        }
    }

    fn enqueue(&mut self, info: SignalInfo, program_pid: i32) {
        // These concern `prof`'s own children, CPU time and writes.
        let is_about_prof = (info.code > 0 && [SIGCHLD, libc::SIGXCPU].contains(&info.signal))
            || info.sender_pid == std::process::id() as i32;
        // The program has signalled its parent, or its group and so itself.
        let is_from_program = info.sender_pid == program_pid;
        let is_from_monitor = self.monitor.as_ref().is_some_and(|it| it.pid == info.sender_pid);
        if !is_about_prof && !is_from_program && !is_from_monitor {
            let (sent_after_ns, forward_at_ns) = (self.queue_empty_ns, now_ns() + FORWARD_DELAY_NS);
            self.pending.push_back(PendingSignal { info, sent_after_ns, forward_at_ns });
        }
    }

    fn forward_due_signals(&mut self, pid: i32, is_in_group: bool) {
        let now = now_ns();
        while let Some(PendingSignal { info, sent_after_ns, .. }) =
            self.pending.pop_front_if(|first| first.forward_at_ns <= now)
        {
            let program_has_it = match self.take_receipt(info, sent_after_ns) {
                Some(receipt) => is_in_group || !receipt.was_in_group,
                None if self.monitor.is_some() => false,
                None => {
                    is_in_group
                        && info.code == libc::SI_KERNEL
                        && TERMINAL_SIGNALS.contains(&info.signal)
                }
            };
            if program_has_it {
                continue;
            }
            if info.code == libc::SI_QUEUE {
                queue_signal(pid, info.signal, info.value);
            } else {
                send_signal(pid, info.signal);
            }
        }
    }

    /// The monitor's receipt of the same signal from the same sender, if it has one.
    fn take_receipt(&mut self, info: SignalInfo, sent_after_ns: u64) -> Option<Receipt> {
        if self.monitor.as_mut()?.read_receipts(&mut self.receipts).is_err() {
            self.terminate_monitor();
        }
        self.receipts.retain(|receipt| receipt.time_ns + FORWARD_DELAY_NS >= sent_after_ns);
        let index = self.receipts.iter().position(|receipt| receipt.info == info)?;
        Some(self.receipts.remove(index))
    }

    /// Stops `prof` while the program is stopped, so that a shell takes the terminal back.
    fn mirror_stop(&self, program_pid: i32, signal: i32) {
        if let Some(monitor) = &self.monitor {
            monitor.watch_stopped_program(program_pid);
        }
        raise_with_default_action(signal);
    }

    /// Reaps orphans too. Returns the exit status of the program, if it has ended.
    fn reap_children(&mut self, program_pid: i32) -> Option<Exit> {
        loop {
            let mut status = 0;
            let options = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED;
            // SAFETY: the pointer is to a live value.
            let pid = unsafe { libc::waitpid(-1, &mut status, options) };
            if pid <= 0 {
                return None;
            }
            let status = ExitStatus::from_raw(status);
            if pid == program_pid {
                self.stop_signal = status.stopped_signal();
                if let Some(exit) = to_exit(status) {
                    return Some(exit);
                }
            } else if self.monitor.as_ref().is_some_and(|monitor| monitor.pid == pid) {
                if to_exit(status).is_some() {
                    self.monitor = None;
                } else if status.stopped_signal().is_some() {
                    send_signal(pid, SIGCONT);
                }
            }
        }
    }

    fn terminate_monitor(&mut self) {
        if let Some(monitor) = self.monitor.take() {
            monitor.terminate();
        }
    }

    /// Once the capture is safe, Ctrl+C may stop `prof` itself. Earlier signals were for the program:
    /// returns the last that requested termination.
    pub fn release(mut self) -> Option<i32> {
        while self.receive(Duration::ZERO).is_some() {}
        self.interruption
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.terminate_monitor();
        self.inherited_mask.set_as_mask();
    }
}

/// `None` for a stop or a continuation.
pub fn to_exit(status: ExitStatus) -> Option<Exit> {
    status.code().map(Exit::Code).or(status.signal().map(Exit::Signal))
}
