//! The process state that `prof` inherited and changes, so that the program can start with it.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{SIGCHLD, SIGPIPE, SIGXFSZ};

/// The signals whose disposition this process changes, and whether each was ignored at start-up.
static WAS_IGNORED: [(i32, AtomicBool); 3] = [
    (SIGPIPE, AtomicBool::new(false)),
    (SIGCHLD, AtomicBool::new(false)),
    (SIGXFSZ, AtomicBool::new(false)),
];

/// Indexed by descriptor: standard input, output and error.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Runs before `main`, because Rust's runtime ignores SIGPIPE and opens closed standard streams.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = save_inherited_state;

extern "C" fn save_inherited_state() {
    super::signal_monitor::run_if_requested();
    for (signal, was_ignored) in &WAS_IGNORED {
        // An ignored SIGCHLD would discard the exit status. With SIGXFSZ ignored, writes just fail.
        let disposition = if *signal == SIGCHLD { libc::SIG_DFL } else { libc::SIG_IGN };
        // SAFETY: installs no handler.
        was_ignored.store(unsafe { libc::signal(*signal, disposition) } == libc::SIG_IGN, Relaxed);
    }
    for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
        // SAFETY: `F_GETFD` takes no argument and changes nothing.
        was_closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0, Relaxed);
    }
}

/// Call it only just before `exec`. It is async-signal-safe.
pub fn restore_inherited_state() -> io::Result<()> {
    for (signal, was_ignored) in &WAS_IGNORED {
        let disposition = if was_ignored.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL };
        // SAFETY: installs no handler.
        unsafe { libc::signal(*signal, disposition) };
    }
    for (descriptor, was_closed) in (0..).zip(&WAS_CLOSED) {
        if was_closed.load(Relaxed) {
            // SAFETY: the descriptor stays valid until `exec` succeeds.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}
