//! ROCr's core and AMD extension tables, as one list of slots.
//!
//! Every function in them takes and returns only integers and pointers, so all are called alike.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::generated::{AMD_EXTENSION, CORE};

#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    pub returns_status: bool,
}

pub(super) const fn status(name: &'static str) -> Function {
    Function { name, returns_status: true }
}

pub(super) const fn value(name: &'static str) -> Function {
    Function { name, returns_status: false }
}

/// What follows [`AMD_EXTENSION`] in releases whose headers no distribution has yet.
const LATER: &[Function] = &[
    status("hsa_amd_counted_queue_acquire"),
    status("hsa_amd_counted_queue_release"),
    status("hsa_amd_memory_async_batch_copy"),
    status("hsa_amd_agent_preload"),
    status("hsa_amd_svm_discard_batch_async"),
    status("hsa_amd_signal_get_event_id"),
    status("hsa_amd_external_semaphore_handle_open"),
    status("hsa_amd_external_semaphore_handle_close"),
    status("hsa_amd_vmem_export_fabric_handle"),
    status("hsa_amd_vmem_import_fabric_handle"),
    status("hsa_amd_queue_create"),
    status("hsa_amd_queue_signal_external_semaphore"),
    status("hsa_amd_queue_wait_external_semaphore"),
    status("hsa_amd_image_create_v2"),
    status("hsa_amd_interop_map_buffer_with_size"),
    status("hsa_amd_svm_discard_and_prefetch_batch_async"),
    status("hsa_amd_signal_create_v2"),
];

pub const FUNCTION_COUNT: usize = CORE.len() + AMD_EXTENSION.len() + LATER.len();

pub const fn function(slot: usize) -> Function {
    match (slot.checked_sub(CORE.len()), slot.checked_sub(CORE.len() + AMD_EXTENSION.len())) {
        (_, Some(later)) => LATER[later],
        (Some(extension), _) => AMD_EXTENSION[extension],
        _ => CORE[slot],
    }
}

/// For constants: a misspelt name does not compile.
pub const fn slot(name: &str) -> usize {
    let mut slot = 0;
    while !function(slot).name.as_bytes().eq_ignore_ascii_case(name.as_bytes()) {
        slot += 1;
    }
    slot
}

#[repr(C)]
struct Header {
    major: u32,
    bytes: u32,
    step: u32,
    reserved: u32,
}

impl Header {
    fn entries(&self) -> usize {
        (self.bytes as usize).saturating_sub(size_of::<Self>()) / size_of::<u64>()
    }
}

/// What ROCr passes to a tool's `OnLoad`.
#[repr(C)]
pub struct ApiTable {
    header: Header,
    core: *mut Header,
    extension: *mut Header,
}

/// Where a slot lies in an AMD extension table with this many entries. Slots are otherwise only added
/// at the end, but ROCr 5.6 put two in the middle, and 5.5 three before the last.
fn extension_index(slot: usize, entries: usize) -> Option<usize> {
    const ADDED_IN_5_6: usize = self::slot("hsa_amd_memory_async_copy_on_engine");
    const LAST_SHARED: usize = self::slot("hsa_amd_svm_prefetch_async");
    const ENTRIES_IN_5_6: usize = 55;
    let index = slot - CORE.len();
    match slot {
        _ if entries >= ENTRIES_IN_5_6 || slot < ADDED_IN_5_6 => Some(index),
        _ if (ADDED_IN_5_6 + 2..=LAST_SHARED).contains(&slot) => Some(index - 2),
        _ => None,
    }
    .filter(|&index| index < entries)
}

impl ApiTable {
    fn headers(&self) -> [&Header; 2] {
        // SAFETY: every release begins its table with these two pointers.
        unsafe { [&*self.core, &*self.extension] }
    }

    /// Why the tables cannot be used, if so. A new major version means that slots have moved.
    pub fn check(&self) -> Result<(), String> {
        let [core, extension] = self.headers();
        let is_known = core.major <= 2
            && extension.major <= 2
            && self.entry(CORE.len() - 1).is_some()
            && self.entry(const { slot("hsa_amd_memory_async_copy_rect") }).is_some();
        is_known.then_some(()).ok_or_else(|| {
            format!(
                "this ROCr has function tables that prof does not know (core {}.{}, AMD extension \
                 {}.{}), so nothing that goes through it is recorded; upgrade prof",
                core.major, core.bytes, extension.major, extension.bytes
            )
        })
    }

    /// How many functions follow the last one that has a name here.
    pub fn unnamed_functions(&self) -> usize {
        self.headers().map(Header::entries).iter().sum::<usize>().saturating_sub(FUNCTION_COUNT)
    }

    /// `None` if this release does not have the function.
    pub fn entry(&self, slot: usize) -> Option<&AtomicU64> {
        let [core, extension] = self.headers();
        let (table, index) = match slot < CORE.len() {
            true => (self.core, Some(slot).filter(|&slot| slot < core.entries())?),
            false => (self.extension, extension_index(slot, extension.entries())?),
        };
        // SAFETY: the table's own size says that it has this entry.
        let entry = unsafe { AtomicU64::from_ptr(table.add(1).cast::<u64>().add(index)) };
        (entry.load(Relaxed) != 0).then_some(entry)
    }

    /// Notes what each slot holds now, for [`call`].
    pub(crate) fn remember(&self) {
        for (slot, next) in NEXT.iter().enumerate() {
            next.store(self.entry(slot).map_or(0, |entry| entry.load(Relaxed)), Relaxed);
        }
    }
}

/// What the slots held before this plugin's hooks: ROCr's functions, or another tool's.
static NEXT: [AtomicU64; FUNCTION_COUNT] = [const { AtomicU64::new(0) }; FUNCTION_COUNT];

/// The function behind this crate's own hook, if it has one.
#[inline]
pub fn next_address(slot: usize) -> u64 {
    NEXT[slot].load(Relaxed)
}

pub(crate) fn is_present(slot: usize) -> bool {
    next_address(slot) != 0
}

/// Calls the function behind this plugin's hook. Callers pass the program's own arguments, or handles
/// that ROCr gave and addresses of live values of the types that `hsa.h` states.
#[inline(always)]
pub(crate) fn call<const N: usize>(slot: usize, arguments: [u64; N]) -> u64 {
    // SAFETY: as above; `remember` has run before any hook can.
    unsafe { call_address(next_address(slot), arguments) }
}

/// Of a result or argument narrower than 64 bits, only the low bits count.
///
/// # Safety
/// `address` must be a C function of integers and pointers for which `arguments` are valid. It may
/// take fewer than are given.
#[inline(always)]
pub unsafe fn call_address<const N: usize>(address: u64, arguments: [u64; N]) -> u64 {
    type Short = extern "C-unwind" fn(u64, u64, u64, u64, u64, u64) -> u64;
    type Long = extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
    const { assert!(N <= 10) };
    let mut all = [0; 10];
    all[..N].copy_from_slice(&arguments);
    let [a, b, c, d, e, f, g, h, i, j] = all;
    // SAFETY: the caller's promise. In C's convention the caller removes surplus arguments.
    unsafe {
        match N <= 6 {
            true => std::mem::transmute::<u64, Short>(address)(a, b, c, d, e, f),
            false => std::mem::transmute::<u64, Long>(address)(a, b, c, d, e, f, g, h, i, j),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_tables_have_their_slots_earlier() {
        let index = |name, entries| extension_index(slot(name), entries);
        assert_eq!(index("hsa_amd_queue_intercept_create", 71), Some(37));
        assert_eq!(index("hsa_amd_queue_intercept_create", 48), Some(35));
        assert_eq!(index("hsa_amd_memory_async_copy", 48), Some(15));
        assert_eq!(index("hsa_amd_memory_async_copy_on_engine", 51), None);
        assert_eq!(index("hsa_amd_signal_wait_all", 71), None);
        assert_eq!(index("hsa_amd_signal_wait_all", 72), Some(71));
    }
}
