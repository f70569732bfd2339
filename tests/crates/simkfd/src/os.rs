//! Calls into the operating system. None of them comes back through `interpose`.

use std::ffi::{CString, c_int, c_void};
use std::mem::zeroed;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId(u64, u64);

fn file_id(stat: impl FnOnce(&mut libc::stat) -> c_int) -> Option<FileId> {
    // SAFETY: the struct is plain numbers.
    let mut status = unsafe { zeroed() };
    (stat(&mut status) == 0).then_some(FileId(status.st_dev, status.st_ino))
}

pub fn path_id(path: &Path) -> Option<FileId> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: both pointers are live.
    file_id(|status| unsafe { libc::fstatat(libc::AT_FDCWD, path.as_ptr(), status, 0) })
}

pub fn descriptor_id(descriptor: c_int) -> Option<FileId> {
    // SAFETY: the pointer is live.
    file_id(|status| unsafe { libc::fstat(descriptor, status) })
}

pub fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is live.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Puts zeroed memory over addresses that the runtime has reserved.
pub fn back_with_memory(address: u64, size: u64) -> bool {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the runtime reserved the range for this buffer.
    unsafe { libc::syscall(libc::SYS_mmap, address, size, access, flags, -1, 0usize) != -1 }
}

pub fn set_errno(code: c_int) {
    // SAFETY: it is this thread's own variable.
    unsafe { *libc::__errno_location() = code };
}

/// The definition of `name`, which ends in a zero byte, that this library hides.
pub fn hidden_function(name: &str) -> *mut c_void {
    // SAFETY: the name is terminated.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) }
}

pub fn at_fork_and_exit(in_child: unsafe extern "C" fn(), at_exit: extern "C" fn()) {
    // SAFETY: this library is never unloaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
        libc::atexit(at_exit);
    }
}

/// Starts a thread that wakes on time and never runs the program's signal handlers.
pub fn spawn_device_thread(work: impl FnOnce() + Send + 'static) {
    // SAFETY: the sets are live, and the mask is put back.
    unsafe {
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = std::thread::Builder::new().name("simkfd".into()).spawn(|| {
            libc::prctl(libc::PR_SET_TIMERSLACK, 1);
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            std::process::abort()
        });
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        thread.expect("cannot start the GPU's thread");
    }
}
