//! The libc functions that this library stands in for.
//!
//! `open64` and `ioctl` are variadic in C. On x86-64 a fixed last argument is passed the same way.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use crate::address::Address;
use crate::driver::Driver;
use crate::settings::Settings;
use crate::{drm, kfd, os};

const DRIVER_PATHS: [&[u8]; 5] = [
    b"/dev/kfd",
    b"/dev/dri",
    b"/sys/devices/virtual/kfd",
    b"/sys/class/kfd",
    b"/sys/module/amdgpu",
];

fn redirect(path: *const c_char) -> Option<CString> {
    // SAFETY: libc's callers pass a string or null.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_bytes();
    let is_under = |owned| matches!(path.strip_prefix(owned), Some([] | [b'/', ..]));
    let settings = DRIVER_PATHS.into_iter().any(is_under).then(Settings::load)??;
    if settings.trace {
        eprintln!("simkfd: path {}", path.escape_ascii());
    }
    CString::new([settings.root.as_os_str().as_bytes(), path].concat()).ok()
}

macro_rules! redirect_path {
    ($($name:ident($([$first:ident])? path $(, $argument:ident: $type:ty)*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($first: c_int,)? path: *const c_char $(, $argument: $type)*) -> $result {
            type Real = extern "C" fn($($first: c_int,)? path: *const c_char $(, $argument: $type)*) -> $result;
            static REAL: OnceLock<Real> = OnceLock::new();
            let find = || os::hidden_function(concat!(stringify!($name), "\0"));
            // SAFETY: libc defines the name with this type.
            let real = REAL.get_or_init(|| unsafe { std::mem::transmute::<*mut c_void, Real>(find()) });
            let redirected = redirect(path);
            real($($first,)? redirected.as_deref().map_or(path, CStr::as_ptr) $(, $argument)*)
        }
    )*};
}

redirect_path! {
    open64(path, flags: c_int, mode: c_uint) -> c_int;
    __open_2(path, flags: c_int) -> c_int;
    __open64_2(path, flags: c_int) -> c_int;
    fopen(path, mode: *const c_char) -> *mut c_void;
    fopen64(path, mode: *const c_char) -> *mut c_void;
    opendir(path) -> *mut c_void;
    access(path, mode: c_int) -> c_int;
    stat(path, status: *mut c_void) -> c_int;
    stat64(path, status: *mut c_void) -> c_int;
    statx([folder] path, flags: c_int, mask: c_uint, status: *mut c_void) -> c_int;
}

/// The standard library calls `open` too, so it must have its exact C signature.
#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mut arguments: ...) -> c_int {
    let has_mode = flags & libc::O_CREAT != 0 || flags & libc::O_TMPFILE == libc::O_TMPFILE;
    // SAFETY: with these flags the caller passes a mode.
    open64(path, flags, if has_mode { unsafe { arguments.next_arg() } } else { 0 })
}

/// The driver and the type of the ioctls that this descriptor takes. Devices are recognised by
/// inode, so `dup` and `close` need no tracking.
fn device_of(descriptor: c_int) -> Option<(&'static Driver, u8)> {
    let settings = Settings::loaded().filter(|_| descriptor >= 0)?;
    let file = os::descriptor_id(descriptor)?;
    let kind = match settings.kfd == Some(file) {
        true => kfd::IOCTL_TYPE,
        false => settings.render_nodes.contains(&file).then_some(drm::IOCTL_TYPE)?,
    };
    Some((Driver::get(settings), kind))
}

#[unsafe(no_mangle)]
extern "C" fn ioctl(descriptor: c_int, request: c_ulong, arguments: u64) -> c_int {
    let [number, kind, ..] = request.to_le_bytes();
    let Some((driver, _)) = device_of(descriptor).filter(|device| device.1 == kind) else {
        // SAFETY: the caller's own request.
        return unsafe { libc::syscall(libc::SYS_ioctl, descriptor, request, arguments) } as c_int;
    };
    let outcome = match kind {
        kfd::IOCTL_TYPE => kfd::ioctl(driver, number, Address(arguments)),
        _ => drm::ioctl(number, Address(arguments)),
    };
    if driver.settings.trace {
        eprintln!("simkfd: ioctl {} {number:#04x} -> {outcome:?}", kind as char);
    }
    outcome.map_err(os::set_errno).map_or(-1, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn mmap(
    at: u64,
    bytes: u64,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: u64,
) -> i64 {
    let device = (flags & libc::MAP_ANONYMOUS == 0).then(|| device_of(file)).flatten();
    let Some((driver, kind)) = device else {
        // SAFETY: the caller's own request.
        return unsafe { libc::syscall(libc::SYS_mmap, at, bytes, access, flags, file, offset) };
    };
    if flags & libc::MAP_FIXED == 0 {
        os::set_errno(libc::EINVAL);
        return -1;
    }
    if kind == kfd::IOCTL_TYPE {
        driver.processor.mapped(Address(at), bytes, offset);
    }
    // Allocating the buffer has already put memory there.
    at as i64
}

#[unsafe(no_mangle)]
extern "C" fn mmap64(
    at: u64,
    bytes: u64,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: u64,
) -> i64 {
    mmap(at, bytes, access, flags, file, offset)
}
