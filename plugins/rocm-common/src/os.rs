//! Calls into the operating system and its dynamic loader.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;

use parking_lot::Mutex;

/// A loaded library or program.
#[derive(Clone, Debug)]
pub struct Module {
    path: CString,
    /// Its start is the load address by which a library is claimed.
    pub addresses: Range<u64>,
    /// The loader's id for its thread-local block, and that block's size.
    pub thread_block: Option<(usize, usize)>,
}

/// Gives each module to `visit` until that gives an answer.
fn search<T, V: FnMut(&libc::dl_phdr_info) -> Option<T>>(visit: V) -> Option<T> {
    extern "C" fn step<T, V: FnMut(&libc::dl_phdr_info) -> Option<T>>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a live record, and `state` is the pair below.
        let (info, (visit, answer)) = unsafe { (&*info, &mut *state.cast::<(V, Option<T>)>()) };
        *answer = visit(info);
        answer.is_some().into()
    }
    let mut state = (visit, None);
    // SAFETY: `step` is given the type of state that it expects.
    unsafe { libc::dl_iterate_phdr(Some(step::<T, V>), (&raw mut state).cast()) };
    state.1
}

fn segments(info: &libc::dl_phdr_info, kind: u32) -> impl Iterator<Item = Range<u64>> {
    // SAFETY: the loader's own array.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    headers.iter().filter(move |header| header.p_type == kind).map(|header| {
        let start = info.dlpi_addr + header.p_vaddr;
        start..start + header.p_memsz
    })
}

fn path(info: &libc::dl_phdr_info) -> &CStr {
    // SAFETY: the loader's own string, which is empty for the program.
    unsafe { CStr::from_ptr(info.dlpi_name) }
}

fn addresses(info: &libc::dl_phdr_info) -> Range<u64> {
    segments(info, libc::PT_LOAD).reduce(|all, next| all.start..next.end).unwrap_or(0..0)
}

fn file_name_has(path: &CStr, text: &str) -> bool {
    path.to_string_lossy().rsplit('/').next().is_some_and(|name| name.contains(text))
}

impl Module {
    fn new(info: &libc::dl_phdr_info) -> Self {
        let block = segments(info, libc::PT_TLS).next();
        let thread_block = block.map(|block| (info.dlpi_tls_modid, block.count()));
        Self { path: path(info).into(), addresses: addresses(info), thread_block }
    }

    pub fn containing(address: u64) -> Option<Self> {
        search(|info| addresses(info).contains(&address).then(|| Self::new(info)))
    }

    /// Those with `text` in their file name, in load order.
    pub fn named(text: &str) -> Vec<Self> {
        let mut found = Vec::new();
        search(|info| {
            found.extend(file_name_has(path(info), text).then(|| Self::new(info)));
            None::<()>
        });
        found
    }

    /// Wheels add a hash to the names of the libraries that they bundle, so part of a name must do.
    pub fn is_named(&self, text: &str) -> bool {
        file_name_has(&self.path, text)
    }

    /// The address of a symbol that this module itself defines, even if it was loaded `RTLD_LOCAL`.
    /// The module then stays loaded.
    pub fn symbol(&self, name: &CStr) -> Option<u64> {
        // SAFETY: both strings are terminated, and nothing new is loaded.
        let address = unsafe {
            let handle = libc::dlopen(self.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let address =
                if handle.is_null() { handle } else { libc::dlsym(handle, name.as_ptr()) };
            // The program must not find an error of ours.
            libc::dlerror();
            address as u64
        };
        self.addresses.contains(&address).then_some(address)
    }
}

/// The definition of `name` that this library's own hides from the program.
pub fn hidden_symbol(name: &CStr) -> Option<u64> {
    // SAFETY: the name is terminated. The program must not find an error of ours.
    let (address, _) = unsafe { (libc::dlsym(libc::RTLD_NEXT, name.as_ptr()), libc::dlerror()) };
    (!address.is_null()).then_some(address as u64)
}

/// Grows whenever a library is loaded.
pub fn libraries_loaded() -> u64 {
    search(|info| Some(info.dlpi_adds)).unwrap_or(0)
}

/// Of the nearest functions on this thread's stack, innermost first.
pub fn return_addresses() -> Vec<u64> {
    let mut frames = [std::ptr::null_mut(); 32];
    // SAFETY: the array has the room that is stated.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    frames[..count as usize].iter().map(|&frame| frame as u64).collect()
}

/// Their modules.
pub fn callers() -> impl Iterator<Item = Module> {
    let mut last = 0..0;
    return_addresses().into_iter().filter_map(move |address| {
        let module = (!last.contains(&address)).then(|| Module::containing(address))??;
        last = module.addresses.clone();
        Some(module)
    })
}

/// The start of the function that a return address lies in.
pub fn function_containing(return_address: u64) -> Option<u64> {
    unsafe extern "C" {
        safe fn _Unwind_FindEnclosingFunction(address: u64) -> u64;
    }
    Some(_Unwind_FindEnclosingFunction(return_address)).filter(|&start| start != 0)
}

/// Where this thread keeps byte `offset` of a module's thread-local block.
#[inline]
pub fn thread_variable(block_id: usize, offset: usize) -> *mut u8 {
    unsafe extern "C" {
        fn __tls_get_addr(index: &[usize; 2]) -> *mut u8;
    }
    // SAFETY: the id is that of a module which stays loaded.
    unsafe { __tls_get_addr(&[block_id, offset]) }
}

/// Like `Box::leak`, but the value stays reachable, so LeakSanitizer does not report it.
pub(crate) fn keep_for_process<T: Sync>(value: T) -> &'static T {
    static VALUES: Mutex<Vec<&'static dyn Sync>> = Mutex::new(Vec::new());
    let value = &*Box::leak(Box::new(value));
    VALUES.lock().push(value);
    value
}

pub(crate) fn after_fork(in_child: extern "C" fn()) {
    extern "C" fn nothing() {}
    prof_abi::on_fork(nothing, nothing, in_child);
}

pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: plugins are never unloaded.
    unsafe { libc::atexit(handler) };
}
