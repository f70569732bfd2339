//! What `/proc` shows of other processes. Any of them may end at any moment.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::SPOOL_VARIABLE;

/// How long a process may be in the middle of `execve`, where its environment reads as empty.
const EXEC_TIMEOUT: Duration = Duration::from_secs(1);

/// Fields of `/proc/PID/stat`.
#[derive(Clone, Debug)]
pub struct ProcessStatus {
    pub pid: u32,
    pub name: String,
    /// In clock ticks since boot. With `pid` it identifies the process.
    pub start_time: u64,
    /// Changes at each `execve`.
    pub stack_address: u64,
    state: char,
    thread_count: u64,
    virtual_bytes: u64,
    code_address: u64,
}

impl ProcessStatus {
    pub fn read(pid: u32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = String::from_utf8_lossy(&line);
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        let fields = Vec::from_iter(rest.split_whitespace());
        // proc(5) numbers the fields from 1, and `rest` begins with the third.
        let parse_field = |number: usize| fields.get(number - 3)?.parse().ok();
        Some(Self {
            pid,
            name: name.into(),
            start_time: parse_field(22)?,
            stack_address: parse_field(28)?,
            state: fields.first()?.chars().next()?,
            thread_count: parse_field(20)?,
            virtual_bytes: parse_field(23)?,
            code_address: parse_field(26)?,
        })
    }

    pub fn is_stopped(&self) -> bool {
        self.state == 'T'
    }

    /// A process whose main thread has exited is shown as a zombie while its other threads run.
    pub fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X') || self.thread_count > 1
    }

    /// The pid and the low half of the start time.
    pub fn identity(&self) -> u64 {
        self.start_time << 32 | u64::from(self.pid)
    }

    fn is_in_exec(&self) -> bool {
        self.virtual_bytes != 0 && self.code_address == 0
    }
}

pub(crate) fn is_alive(identity: u64) -> bool {
    ProcessStatus::read(identity as u32)
        .is_some_and(|it| it.identity() == identity && it.is_alive())
}

/// 0 if unknown.
pub(crate) fn get_pid_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

fn read_environment(pid: u32) -> io::Result<Vec<u8>> {
    let (path, deadline) = (format!("/proc/{pid}/environ"), Instant::now() + EXEC_TIMEOUT);
    let environment = fs::read(&path)?;
    if !environment.is_empty() {
        return Ok(environment);
    }
    while ProcessStatus::read(pid).is_some_and(|it| it.is_in_exec()) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    fs::read(&path)
}

/// Whether the process started with the variable that makes it record into `spool_path`.
pub fn has_spool_variable(pid: u32, spool_path: &Path) -> bool {
    let entry =
        [SPOOL_VARIABLE.as_bytes(), b"=", spool_path.as_os_str().as_encoded_bytes()].concat();
    read_environment(pid).is_ok_and(|all| all.split(|&byte| byte == 0).any(|it| it == entry))
}

/// The same for any process but the caller.
pub(crate) fn any_process_has_spool_variable(spool_path: &Path) -> bool {
    let has_variable = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str().and_then(|name| name.parse().ok());
        pid.is_some_and(|pid| pid != std::process::id() && has_spool_variable(pid, spool_path))
    };
    // A process that forks and exits during one scan can hide its child from it.
    (0..2).any(|_| fs::read_dir("/proc").into_iter().flatten().flatten().any(has_variable))
}
