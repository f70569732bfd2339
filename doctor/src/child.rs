//! Runs a process that may crash or hang.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, thread};

use serde::{Deserialize, Serialize};

const KEPT_OUTPUT: u64 = 64 << 10;
const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    StillRunning { seconds: u64 },
    NotStarted(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// The end of what it wrote to both streams.
    pub output: String,
    /// It ran under `prof run`, and the capture has no event.
    pub recorded_nothing: bool,
    #[serde(skip)]
    pub counting: Counting,
}

/// What came of asking `prof run` for counters.
#[derive(Clone, Debug, Default)]
pub enum Counting {
    #[default]
    Fine,
    /// The program was not started.
    Refused,
    /// No kernel has any, and the capture gives these reasons.
    Failed(Vec<String>),
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(out, "exit status {code}"),
            Self::Signalled(libc::SIGSEGV) => write!(out, "killed by SIGSEGV"),
            Self::Signalled(libc::SIGABRT) => write!(out, "killed by SIGABRT"),
            Self::Signalled(signal) => write!(out, "killed by signal {signal}"),
            Self::StillRunning { seconds } => write!(out, "still running after {seconds} s"),
            Self::NotStarted(why) => write!(out, "not started: {why}"),
        }
    }
}

impl Outcome {
    fn new(ending: Ending, output: String) -> Self {
        Self { ending, output, recorded_nothing: false, counting: Counting::Fine }
    }

    pub fn not_started(error: io::Error) -> Self {
        Self::new(Ending::NotStarted(crate::facts::reason(error)), String::new())
    }

    pub fn last_lines(&self) -> Vec<String> {
        let lines: Vec<_> = self.output.lines().filter(|line| !line.trim().is_empty()).collect();
        let quote =
            |line: &&str| format!("it printed: {}", line.chars().take(300).collect::<String>());
        lines[lines.len().saturating_sub(3)..].iter().map(quote).collect()
    }
}

pub fn run(command: &mut Command, limit: Duration) -> Outcome {
    let attempt = |command: &mut Command| {
        let mut log = tempfile::tempfile()?;
        let ending = supervise(command, &log, limit)?;
        let start = log.metadata()?.len().saturating_sub(KEPT_OUTPUT);
        let mut bytes = Vec::new();
        log.seek(SeekFrom::Start(start))?;
        log.take(KEPT_OUTPUT).read_to_end(&mut bytes)?;
        io::Result::Ok(Outcome::new(ending, String::from_utf8_lossy(&bytes).into()))
    };
    attempt(command).unwrap_or_else(Outcome::not_started)
}

fn supervise(command: &mut Command, log: &File, limit: Duration) -> io::Result<Ending> {
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).process_group(0);
    // SAFETY: both are plain system calls, which are safe between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            // In a group of its own it gets no Ctrl+C, so it must end when the doctor does.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    let group = -(child.id() as i32);
    let (sender, ended) = mpsc::channel();
    // Never joined: a process that is stuck in a driver survives even SIGKILL.
    thread::spawn(move || sender.send(child.wait()));
    if let Ok(status) = ended.recv_timeout(limit) {
        let status = status?;
        return Ok(status
            .signal()
            .map_or(Ending::Exited(status.code().unwrap_or(0)), Ending::Signalled));
    }
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        // SAFETY: the group is the one made above.
        unsafe { libc::kill(group, signal) };
        let _ = ended.recv_timeout(GRACE);
    }
    Ok(Ending::StillRunning { seconds: limit.as_secs() })
}
