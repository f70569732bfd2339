//! The operating system and the dynamic loader.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn library_at(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` only compares the address.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut info) != 0).then_some(info)
    }
}

pub fn library_base(address: usize) -> Option<usize> {
    library_at(address).map(|library| library.dli_fbase.addr())
}

/// Whether a loaded library has `symbol` itself, and not through one that it needs.
pub fn defines(library: &Path, symbol: &CStr) -> bool {
    let Ok(name) = CString::new(library.as_os_str().as_bytes()) else { return false };
    // SAFETY: nothing new is loaded, and the loader's name for a library is a C string.
    unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return false;
        }
        let owner = library_at(libc::dlsym(handle, symbol.as_ptr()).addr());
        libc::dlclose(handle);
        libc::dlerror();
        owner.is_some_and(|owner| CStr::from_ptr(owner.dli_fname) == name.as_c_str())
    }
}

pub fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn add(
        library: *mut libc::dl_phdr_info,
        _: usize,
        list: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry, and our own list.
        let (name, list) =
            unsafe { (CStr::from_ptr((*library).dlpi_name), &mut *list.cast::<Vec<PathBuf>>()) };
        list.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    let mut list = Vec::<PathBuf>::new();
    // SAFETY: `add` expects this list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}

/// Writes to memory that may be read-only, and leaves its protection as it was.
///
/// # Safety
/// `table` must have room for `slots`, and it must be sound to change them.
pub unsafe fn overwrite(table: *mut usize, slots: &[usize]) -> region::Result<()> {
    let pages: Vec<region::Region> =
        region::query_range(table, size_of_val(slots))?.collect::<Result<_, _>>()?;
    // Other threads may be running code in the same pages.
    let protection =
        pages.iter().fold(region::Protection::READ_WRITE, |all, pages| all | pages.protection());
    // SAFETY: access is only added, for the time of the caller's write.
    unsafe {
        let _restore = region::protect_with_handle(table, size_of_val(slots), protection)?;
        table.copy_from_nonoverlapping(slots.as_ptr(), slots.len());
    }
    Ok(())
}
