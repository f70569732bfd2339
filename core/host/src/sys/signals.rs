//! Signal masks, and synchronous receipt of blocked signals.

use std::io;
use std::ptr::{null, null_mut};
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

/// The parts of a `siginfo_t` that identify one delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalInfo {
    pub signal: i32,
    pub code: i32,
    /// 0 for the kernel, and for a process outside this pid namespace.
    pub sender_pid: i32,
    /// The payload of `sigqueue`.
    pub value: usize,
}

impl SignalSet {
    pub fn all() -> Self {
        // SAFETY: all zeros is a valid set, and the pointer is to a live value.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigfillset(&mut set);
            Self(set)
        }
    }

    pub fn all_except(signal: i32) -> Self {
        let mut set = Self::all();
        // SAFETY: the pointer is to a live set.
        unsafe { libc::sigdelset(&mut set.0, signal) };
        set
    }

    /// Makes this the calling thread's mask, and returns the previous mask. It is async-signal-safe.
    pub fn set_as_mask(self) -> Self {
        let mut previous = self;
        // SAFETY: both pointers are to live sets.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, &mut previous.0) };
        previous
    }
}

/// Dequeues a blocked signal. The error is `WouldBlock` if none arrived within `timeout`.
pub fn receive_signal(timeout: Duration) -> io::Result<SignalInfo> {
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: all zeros is a valid `siginfo_t`, whose unions hold only integers and pointers.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let signal = libc::sigtimedwait(&SignalSet::all().0, &mut info, &timeout);
        if signal < 0 {
            return Err(io::Error::last_os_error());
        }
        // glibc reports `SI_TKILL` as `SI_USER`.
        let has_sender = [libc::SI_USER, libc::SI_QUEUE].contains(&info.si_code);
        let sender_pid = if has_sender { info.si_pid() } else { 0 };
        let value =
            if info.si_code == libc::SI_QUEUE { info.si_value().sival_ptr.addr() } else { 0 };
        Ok(SignalInfo { signal, code: info.si_code, sender_pid, value })
    }
}

pub fn send_signal(pid: i32, signal: i32) {
    // SAFETY: takes no pointers.
    unsafe { libc::kill(pid, signal) };
}

pub fn queue_signal(pid: i32, signal: i32, value: usize) {
    let value = libc::sigval { sival_ptr: std::ptr::without_provenance_mut(value) };
    // SAFETY: the kernel copies `value` and never dereferences it.
    unsafe { libc::sigqueue(pid, signal, value) };
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null action changes nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Takes the default action of `signal`, whatever its disposition and the mask. Returns once a stop
/// has ended, and at once in a container's first process, which the kernel protects.
pub fn raise_with_default_action(signal: i32) {
    // SAFETY: the pointers are to live values, and the previous action is put back unchanged.
    unsafe {
        let (default, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        libc::sigaction(signal, &default, &mut previous);
        let mask = SignalSet::all_except(signal).set_as_mask();
        libc::raise(signal);
        mask.set_as_mask();
        libc::sigaction(signal, &previous, null_mut());
    }
}

/// Ends this process by `signal`, so that a shell sees the status that the program had.
pub fn terminate_by_signal(signal: i32) {
    // A core dump of `prof` would replace the program's.
    // SAFETY: takes no pointers.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    raise_with_default_action(signal);
}

/// Has the kernel kill this process when the thread that forked it ends. It is async-signal-safe.
pub fn exit_with_parent(parent_pid: i32) {
    // SAFETY: these take no pointers.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        if libc::getppid() != parent_pid {
            libc::_exit(1);
        }
    }
}
