//! The operating system and the processor.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

/// The host clock. Time adjustments do not slew it, so it stays linear in the cycle counter.
#[inline]
pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn cycle_counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
pub use now_ns as cycle_counter;

/// The kernel takes `tsc` off this list when it finds the counter unsteady.
pub fn cycle_counter_is_steady() -> bool {
    std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource")
        .is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"))
}

pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)
}

pub fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// `ulimit -f`, in bytes.
pub fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

pub fn reserve(file: &File, offset: u64, bytes: usize) -> io::Result<()> {
    loop {
        // SAFETY: takes no pointers.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), offset as i64, bytes as i64) } {
            0 => return Ok(()),
            libc::EINTR => {}
            error => return Err(io::Error::from_raw_os_error(error)),
        }
    }
}

/// [`reserve`] without the file. Linux before 5.14 answers `InvalidInput`.
pub fn reserve_mapped(start: NonNull<u8>, bytes: usize) -> io::Result<()> {
    // SAFETY: it changes no contents, and gives an error where a write would give SIGBUS.
    let result = unsafe { libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_POPULATE_WRITE) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn mapped(start: *mut libc::c_void) -> io::Result<NonNull<u8>> {
    NonNull::new(start.cast())
        .filter(|_| start != libc::MAP_FAILED)
        .ok_or_else(io::Error::last_os_error)
}

/// [`map_shared`] without the file: maps what lies `skipped` bytes past the start of another mapping.
pub fn map_beyond(other: NonNull<u8>, skipped: usize, bytes: usize) -> io::Result<NonNull<u8>> {
    // SAFETY: an old size of 0 makes a new mapping and leaves `other` alone. Nothing has seen its front.
    unsafe {
        let whole = libc::mremap(other.as_ptr().cast(), 0, skipped + bytes, libc::MREMAP_MAYMOVE);
        let whole = mapped(whole)?;
        unmap(whole, skipped);
        Ok(whole.add(skipped))
    }
}

pub fn map_shared(file: &File, offset: u64, bytes: usize) -> io::Result<NonNull<u8>> {
    let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
    // SAFETY: a new mapping at an address of the kernel's choice disturbs no other memory.
    mapped(unsafe {
        libc::mmap(std::ptr::null_mut(), bytes, access, libc::MAP_SHARED, fd, offset as i64)
    })
}

/// # Safety
/// The range must come from [`map_shared`], and nothing may use it afterwards.
pub unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.as_ptr().cast(), bytes) };
}

pub fn drop_shared_pages(start: NonNull<u8>, bytes: usize) {
    // SAFETY: in a shared file mapping this changes no contents; the pages fault back in.
    unsafe { libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_DONTNEED) };
}

fn lock_command(file: &File, command: i32, start: u64, len: u64) -> io::Result<libc::flock> {
    let (l_type, l_whence) = (libc::F_WRLCK as i16, libc::SEEK_SET as i16);
    let mut lock =
        libc::flock { l_type, l_whence, l_start: start as i64, l_len: len as i64, l_pid: 0 };
    // SAFETY: both lock commands take a pointer to a `flock`.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) };
    if result == 0 { Ok(lock) } else { Err(io::Error::last_os_error()) }
}

/// Locks one byte until `file` is closed.
pub fn lock(file: &File, byte: u64) -> io::Result<()> {
    lock_command(file, libc::F_OFD_SETLK, byte, 1).map(drop)
}

/// Locks one byte until this process exits or execs, whatever it does with its descriptors.
///
/// The lock lasts as long as the open file, which a mapping keeps open. Unlike a process id, it means
/// the same in every namespace and is never reused.
pub fn lock_for_life(file: &File, byte: u64) -> io::Result<()> {
    lock(file, byte)?;
    let page = map_shared(file, 0, 1)?;
    // SAFETY: nothing reads the page, so a child cannot miss it.
    unsafe { libc::madvise(page.as_ptr().cast(), 1, libc::MADV_DONTFORK) };
    Ok(())
}

/// When in doubt, true: that only delays recycling.
pub fn is_locked(file: &File, start: u64, len: u64) -> bool {
    !lock_command(file, libc::F_OFD_GETLK, start, len)
        .is_ok_and(|lock| lock.l_type == libc::F_UNLCK as i16)
}
