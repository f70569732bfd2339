//! Runs a function that may crash, hang or exhaust memory in a forked child.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::time::Duration;

use prof_capture::Exit;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::child::to_exit;
use super::signals::{exit_with_parent, send_signal};

#[derive(Debug, thiserror::Error)]
pub enum ChildError {
    #[error("it took more than {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("it was ended by signal {0}")]
    Signal(i32),
    #[error("it ended the process with exit code {0}")]
    ExitCode(i32),
    #[error("no child process could run it: {0}")]
    Io(#[from] io::Error),
}

/// Returns the result of `function`, whose other effects on memory are lost. No other thread may hold
/// a lock that `function` needs.
pub fn call_in_child<T: Serialize + DeserializeOwned>(
    timeout: Option<Duration>,
    function: impl FnOnce() -> T,
) -> Result<T, ChildError> {
    let (reader, writer) = UnixStream::pair()?;
    reader.set_read_timeout(timeout)?;
    let parent_pid = std::process::id() as i32;
    // SAFETY: the child leaves through `_exit`. glibc's `fork` keeps `malloc` usable.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error().into());
    }
    if pid == 0 {
        exit_with_parent(parent_pid);
        // SAFETY: the pointer is to a live value.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        let result =
            catch_unwind(AssertUnwindSafe(|| serde_json::to_writer(&writer, &[function()])));
        // SAFETY: takes no pointers.
        unsafe { libc::_exit(i32::from(!matches!(result, Ok(Ok(()))))) };
    }
    drop(writer);
    // The array ends itself, so a grandchild that keeps the socket open delays nothing.
    let reader = io::BufReader::new(reader);
    let reply = serde_json::Deserializer::from_reader(reader).into_iter::<[T; 1]>().next();
    let has_timed_out = matches!(&reply, Some(Err(error)) if error.io_error_kind().is_some());
    // A process that has begun to exit keeps its status.
    send_signal(pid, libc::SIGKILL);
    let mut status = 0;
    // SAFETY: the pointer is to a live value.
    unsafe { libc::waitpid(pid, &mut status, 0) };
    match (reply, to_exit(ExitStatus::from_raw(status))) {
        (Some(Ok([value])), _) => Ok(value),
        _ if has_timed_out => Err(ChildError::Timeout(timeout.unwrap_or_default())),
        (_, Some(Exit::Signal(signal))) => Err(ChildError::Signal(signal)),
        _ => Err(ChildError::ExitCode(libc::WEXITSTATUS(status))),
    }
}

/// [`call_in_child`] for a step of `prof` itself, which may take any time. Without the descriptors or
/// the process for a child, `step` runs in this process.
pub fn run_isolated<T: Serialize + DeserializeOwned>(
    step: impl Fn() -> T,
) -> Result<T, ChildError> {
    match call_in_child(None, &step) {
        Err(ChildError::Io(_)) => Ok(step()),
        result => result,
    }
}

/// Redirects standard output and standard error to `/dev/null`.
pub fn discard_output() {
    if let Ok(null) = std::fs::File::create("/dev/null") {
        for descriptor in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            // SAFETY: both descriptors are open, and stay so.
            unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
        }
    }
}

pub const TRUNCATED_MAPPING_SIGNAL: i32 = libc::SIGBUS;
