//! The operating system. What is registered here stays valid, because plugins are never unloaded.

use std::ffi::{CStr, c_void};
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;

/// Makes `dlclose` leave the library at `address` in place.
pub fn keep_loaded(address: usize) {
    // SAFETY: all zeros is a valid `Dl_info`; the name is the loader's own, for a library it has loaded.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address as *const c_void, &mut library) != 0 {
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            libc::dlopen(library.dli_fname, flags);
        }
    }
}

pub(crate) fn find_global_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: `name` is a C string. `dlerror` clears the error, which the program must not see.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        NonNull::new(address)
    }
}

/// A handler that another exit handler registers runs as soon as that one returns.
/// Returns false if the last exit handler has already run.
pub(crate) fn register_exit_handler(handler: extern "C" fn()) -> bool {
    // SAFETY: the handler lasts as long as the process.
    unsafe { libc::atexit(handler) == 0 }
}

pub(crate) fn get_thread_id() -> u32 {
    // SAFETY: takes no arguments. Old C libraries have no wrapper for it.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Whether the kernel still counts the thread, which it does for a moment after `pthread_join` returns.
pub(crate) fn is_thread_alive(thread_id: u32) -> bool {
    // SAFETY: signal 0 only checks that the thread exists.
    unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread_id, 0) == 0 }
}

/// The number of threads besides the main one. It opens no descriptor, whose number the program could miss.
pub(crate) fn count_secondary_threads() -> Option<u64> {
    // The links are `.`, `..` and one for each thread, including a main thread that has exited.
    std::fs::metadata("/proc/self/task").ok()?.nlink().checked_sub(3)
}

/// Linux removes this link when the main thread calls `pthread_exit`.
pub(crate) fn has_main_thread_exited() -> bool {
    std::fs::read_link("/proc/self/exe")
        .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

pub(crate) struct SignalMask(libc::sigset_t);

impl SignalMask {
    pub fn of_current_thread() -> Self {
        // SAFETY: all zeros is a valid set, and a null new set changes nothing.
        unsafe {
            let mut mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_SETMASK, std::ptr::null(), &mut mask);
            Self(mask)
        }
    }

    pub fn apply(&self) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// `before` runs ahead of those that were registered earlier, and the other two behind them.
pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the handlers last as long as the process.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn_unsignalled(
    name: String,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<()> {
    // SAFETY: all zeros is a valid set, and the calling thread gets its own mask back.
    unsafe {
        let (mut all, mut own) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let thread = std::thread::Builder::new().name(name).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        thread.map(drop)
    }
}
