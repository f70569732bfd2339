//! A helper process that tells a signal sent to `prof` alone from one that the program received too.
//!
//! `siginfo_t` does not say whether a signal was addressed to one process, to its group, or to each
//! process of a cgroup. The monitor is a sibling of the program that reports every signal that it
//! receives, so it receives a signal exactly when the sender has included the program.
//!
//! It must not look like `prof`, or `pkill prof` and `kill $(pidof prof)` would include it and not the
//! program. So it runs this executable through the dynamic loader, under another name and with the
//! program's arguments.

use std::ffi::{CStr, CString, OsString, c_char};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use prof_spool::{ProcessStatus, now_ns};

use super::signals::{SignalInfo, exit_with_parent, queue_signal, receive_signal, send_signal};

const PROCESS_NAME: &CStr = c"signal-monitor";
/// Set in the monitor's environment only.
const MONITOR_VARIABLE: &str = "PROF_SIGNAL_MONITOR";
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Requests are values of `SIGRTMAX`, which is dequeued after every other pending signal. Any other
/// value is the pid of a stopped program.
const REQUEST_FLUSH: usize = 0;
const REQUEST_LEAVE_GROUP: usize = usize::MAX;

/// A signal that the monitor received.
#[derive(Clone, Copy)]
pub struct Receipt {
    pub info: SignalInfo,
    pub time_ns: u64,
    /// Whether the monitor was still in `prof`'s process group.
    pub was_in_group: bool,
}

type ReceiptBytes = [[u8; 8]; 6];

impl Receipt {
    fn encode(self) -> ReceiptBytes {
        let SignalInfo { signal, code, sender_pid, value } = self.info;
        let (time_ns, was_in_group) = (self.time_ns, self.was_in_group.into());
        [signal as u64, code as u64, sender_pid as u64, value as u64, time_ns, was_in_group]
            .map(u64::to_ne_bytes)
    }

    fn decode(bytes: ReceiptBytes) -> Self {
        let [signal, code, sender_pid, value, time_ns, was_in_group] =
            bytes.map(u64::from_ne_bytes);
        let info = SignalInfo {
            signal: signal as i32,
            code: code as i32,
            sender_pid: sender_pid as i32,
            value: value as usize,
        };
        Self { info, time_ns, was_in_group: was_in_group != 0 }
    }
}

/// The arguments of the monitor's `execve`, allocated before `fork`.
pub struct MonitorCommand {
    parent_pid: i32,
    loader: CString,
    executable: File,
    socket: UnixStream,
    arguments: CStringArray,
    environment: CStringArray,
}

struct CStringArray {
    _strings: Vec<CString>,
    /// Addresses of `_strings`, then 0.
    addresses: Vec<usize>,
}

impl CStringArray {
    fn new(strings: Vec<CString>) -> Self {
        let addresses = strings.iter().map(|string| string.as_ptr().expose_provenance());
        Self { addresses: addresses.chain([0]).collect(), _strings: strings }
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.addresses.as_ptr().cast()
    }
}

fn find_loader() -> Option<CString> {
    // SAFETY: `dladdr` accepts any address, and on success `dli_fname` is a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let base = std::ptr::with_exposed_provenance(libc::getauxval(libc::AT_BASE) as usize);
        (libc::dladdr(base, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

impl MonitorCommand {
    /// Also returns the socket for [`Monitor::connect`]. `None` without `/proc` or free descriptors.
    pub fn new(program_words: &[OsString]) -> Option<(Self, UnixStream)> {
        // `Command::spawn` needs these descriptors afterwards, and the program comes first.
        let _reserved = UnixStream::pair().ok()?;
        let (socket, parent_socket) = UnixStream::pair().ok()?;
        let mut arguments = vec![PROCESS_NAME.into(), c"/proc/self/fd/0".into()];
        arguments.extend(program_words.iter().flat_map(|word| CString::new(word.as_bytes())));
        let mut environment = vec![CString::new(format!("{MONITOR_VARIABLE}=1")).ok()?];
        if let Some(path) = std::env::var_os("LD_LIBRARY_PATH") {
            environment.extend(CString::new([b"LD_LIBRARY_PATH=", path.as_bytes()].concat()));
        }
        let command = Self {
            parent_pid: std::process::id() as i32,
            loader: find_loader()?,
            executable: File::open("/proc/self/exe").ok()?,
            socket,
            arguments: CStringArray::new(arguments),
            environment: CStringArray::new(environment),
        };
        Some((command, parent_socket))
    }

    /// Starts the monitor as a sibling of the caller. So it exists before the program's first
    /// instruction, misses the signals that the program missed, and cannot take the program's place
    /// under `ulimit -u`.
    ///
    /// # Safety
    /// Call it only between the program's `fork` and `exec`, with every signal blocked.
    pub unsafe fn spawn_as_sibling(&self) {
        let flags = (libc::CLONE_PARENT | libc::SIGCHLD) as libc::c_ulong;
        // SAFETY: without `CLONE_VM` this is a `fork`, and the child makes only system calls.
        unsafe {
            let pid = libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) as i32;
            if pid != 0 {
                let _ = (&self.socket).write(&pid.to_ne_bytes());
                return;
            }
            exit_with_parent(self.parent_pid);
            libc::dup2(self.executable.as_raw_fd(), libc::STDIN_FILENO);
            libc::dup2(self.socket.as_raw_fd(), libc::STDOUT_FILENO);
            libc::close(libc::STDERR_FILENO);
            libc::execve(self.loader.as_ptr(), self.arguments.as_ptr(), self.environment.as_ptr());
            libc::_exit(1);
        }
    }
}

/// `prof`'s handle on the monitor, which is its child.
pub struct Monitor {
    pub pid: i32,
    socket: UnixStream,
    is_in_group: bool,
}

impl Monitor {
    /// `None` if the monitor could not be forked.
    pub fn connect(mut socket: UnixStream) -> Option<Self> {
        let mut pid = [0; 4];
        socket.set_read_timeout(Some(REPLY_TIMEOUT)).ok()?;
        socket.read_exact(&mut pid).ok()?;
        let pid = i32::from_ne_bytes(pid);
        (pid > 0).then(|| Self { pid, socket, is_in_group: true })
    }

    /// Appends every signal that was sent to the monitor before this call and not yet read.
    pub fn read_receipts(&mut self, receipts: &mut Vec<Receipt>) -> io::Result<()> {
        queue_signal(self.pid, libc::SIGRTMAX(), REQUEST_FLUSH);
        loop {
            let mut bytes = ReceiptBytes::default();
            self.socket.read_exact(bytes.as_flattened_mut())?;
            let receipt = Receipt::decode(bytes);
            if receipt.info.sender_pid == std::process::id() as i32 {
                return Ok(());
            }
            receipts.push(receipt);
        }
    }

    /// Call it once the program has left `prof`'s process group.
    pub fn leave_process_group(&mut self) {
        if std::mem::take(&mut self.is_in_group) {
            queue_signal(self.pid, libc::SIGRTMAX(), REQUEST_LEAVE_GROUP);
        }
    }

    /// Has the monitor continue `prof` if the stopped program is continued or killed by its own pid.
    pub fn watch_stopped_program(&self, program_pid: i32) {
        queue_signal(self.pid, libc::SIGRTMAX(), program_pid as usize);
    }

    pub fn terminate(self) {
        send_signal(self.pid, libc::SIGKILL);
        // SAFETY: a null status is allowed.
        unsafe { libc::waitpid(self.pid, std::ptr::null_mut(), 0) };
    }
}

/// The monitor's entry point, before `main`. In any other process it returns at once.
pub fn run_if_requested() {
    if std::env::var_os(MONITOR_VARIABLE).is_none() {
        return;
    }
    // SAFETY: the name is a C string, and nothing else in this process uses standard output.
    let (mut socket, parent_pid) = unsafe {
        libc::prctl(libc::PR_SET_NAME, PROCESS_NAME.as_ptr());
        (File::from_raw_fd(libc::STDOUT_FILENO), libc::getppid())
    };
    let is_stopped = |pid: i32| ProcessStatus::read(pid as u32).is_some_and(|it| it.is_stopped());
    let (mut stopped_program, mut was_in_group) = (None, true);
    loop {
        let timeout = stopped_program.map_or(Duration::from_secs(3600), |_| STOP_POLL_INTERVAL);
        let Ok(info) = receive_signal(timeout) else {
            if stopped_program.is_some_and(|pid| !is_stopped(pid)) && is_stopped(parent_pid) {
                send_signal(parent_pid, libc::SIGCONT);
            }
            continue;
        };
        if info.sender_pid == parent_pid {
            match (info.signal == libc::SIGRTMAX()).then_some(info.value) {
                None => continue,
                Some(REQUEST_FLUSH) => stopped_program = None,
                Some(REQUEST_LEAVE_GROUP) => {
                    // SAFETY: takes no pointers.
                    was_in_group = unsafe { libc::setpgid(0, 0) } != 0;
                    continue;
                }
                Some(pid) => {
                    stopped_program = Some(pid as i32);
                    continue;
                }
            }
        }
        let receipt = Receipt { info, time_ns: now_ns(), was_in_group };
        if socket.write_all(receipt.encode().as_flattened()).is_err() {
            std::process::exit(1);
        }
    }
}
