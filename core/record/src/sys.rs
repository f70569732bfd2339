//! The operating system.

use std::ffi::{CStr, c_char, c_void};

/// Puts `errno` back when dropped: the program may be about to read it.
pub struct KeepErrno(i32);

impl KeepErrno {
    pub fn new() -> Self {
        // SAFETY: the address of this thread's `errno` is always valid.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// Runs a handler when a thread that has armed it ends.
pub struct ThreadExit(Option<libc::pthread_key_t>);

impl ThreadExit {
    pub fn new(handler: extern "C" fn(*mut c_void)) -> Self {
        let mut key = 0;
        // SAFETY: `key` is a valid place for the result, and the handler is never unloaded.
        Self((unsafe { libc::pthread_key_create(&mut key, Some(handler)) } == 0).then_some(key))
    }

    pub fn arm(&self) {
        if let Some(key) = self.0 {
            // SAFETY: the value is never read; it only has to be non-null for the handler to run.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        }
    }
}

pub fn thread_id() -> u32 {
    // SAFETY: takes no arguments. Old C libraries have no wrapper for it.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn thread_name() -> Vec<u8> {
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name.into_iter().take_while(|&byte| byte != 0).collect()
}

pub fn program_name() -> &'static [u8] {
    unsafe extern "C" {
        static program_invocation_short_name: *const c_char;
    }
    // SAFETY: the C library sets it to a string before any of our code can run.
    unsafe { CStr::from_ptr(program_invocation_short_name) }.to_bytes()
}
