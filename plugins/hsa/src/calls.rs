//! Records every function of ROCr's core and AMD extension tables.
//!
//! They all take integers and pointers only, so one wrapper serves. A small stub for each slot tells it
//! which slot that is and who called, in two floating-point registers that no HSA function uses.

use std::arch::naked_asm;
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use prof_abi::{Correlation, Recorder, Role};
use prof_rocm::TracedCall;
use prof_rocm::rocr::{self, ApiTable, FUNCTION_COUNT, STATUSES, SUCCESS};

use crate::tool::KINDS;
use crate::{BACKEND, RUNTIME_CALLS, callers};

const STUB_BYTES: usize = 16;
const FIRST_ERROR: i32 = 0x1000;
const INCOMPATIBLE_ARGUMENTS: u32 = 0x100d;

static NEXT: [AtomicU64; FUNCTION_COUNT] = [const { AtomicU64::new(0) }; FUNCTION_COUNT];
static TRACED: [OnceLock<TracedCall>; FUNCTION_COUNT] = [const { OnceLock::new() }; FUNCTION_COUNT];
/// The start and length of the first runtime whose calls are hidden. HIP makes several in each launch, so
/// the stubs send them straight on, to these functions.
static HIDDEN_RUNTIME: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static SHORTCUTS: [AtomicU64; FUNCTION_COUNT] = [const { AtomicU64::new(0) }; FUNCTION_COUNT];
static WANTS_RUNTIME_CALLS: OnceLock<bool> = OnceLock::new();

thread_local! {
    /// The outermost call in progress on this thread, if it is an HSA call.
    static OUTERMOST: Cell<Correlation> = const { Cell::new(Correlation(0)) };
}

pub fn install(recorder: Recorder, table: &ApiTable) {
    WANTS_RUNTIME_CALLS.get_or_init(|| RUNTIME_CALLS.is_on(BACKEND));
    for &(code, name) in STATUSES {
        recorder.name_status(BACKEND, code, name, code >= FIRST_ERROR || name.contains("ERROR"));
    }
    let first_stub = (stubs as *const () as usize).next_multiple_of(STUB_BYTES);
    for (slot, next) in NEXT.iter().enumerate() {
        if let Some(entry) = table.entry(slot) {
            next.store(entry.load(Relaxed), Relaxed);
            // The queues that such a runtime writes to are not this plugin's.
            let name = rocr::function(slot).name;
            let is_for_queues = name.contains("_index_") || name.starts_with("hsa_signal_store");
            SHORTCUTS[slot].store(
                if is_for_queues { rocr::next_address(slot) } else { entry.load(Relaxed) },
                Relaxed,
            );
            entry.store((first_stub + slot * STUB_BYTES) as u64, Relaxed);
        }
    }
    if let unnamed @ 1.. = table.unnamed_functions() {
        let note = format!(
            "calls to {unnamed} functions that are new in this ROCr are not recorded; upgrade prof"
        );
        recorder.note(BACKEND, &note);
    }
}

#[unsafe(naked)]
extern "C" fn stubs() {
    naked_asm!(
        ".set prof_hsa_slot, 0",
        ".rept {count}",
        ".balign {bytes}",
        "endbr64",
        "mov eax, offset prof_hsa_slot",
        "jmp 2f",
        ".set prof_hsa_slot, prof_hsa_slot + 1",
        ".endr",
        "2:",
        // The length is read first, because it is written last.
        "mov r10, qword ptr [rip + {runtime} + 8]",
        "mov r11, qword ptr [rsp]",
        "sub r11, qword ptr [rip + {runtime}]",
        "cmp r11, r10",
        "jae 3f",
        "lea r11, [rip + {shortcuts}]",
        "jmp qword ptr [r11 + 8 * rax]",
        "3:",
        "movq xmm0, rax",
        "movq xmm1, qword ptr [rsp]",
        "jmp {wrapper}",
        count = const FUNCTION_COUNT,
        bytes = const STUB_BYTES,
        runtime = sym HIDDEN_RUNTIME,
        shortcuts = sym SHORTCUTS,
        wrapper = sym wrapper,
    )
}

extern "C-unwind" fn wrapper(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
    i: u64,
    j: u64,
    slot: f64,
    return_address: f64,
) -> u64 {
    record(slot.to_bits() as usize, return_address.to_bits(), [a, b, c, d, e, f, g, h, i, j])
}

#[inline(always)]
fn forward(slot: usize, arguments: [u64; 10]) -> u64 {
    // SAFETY: the caller's own arguments, and whatever lay after them, for the function that it called.
    unsafe { rocr::call_address(NEXT[slot].load(Relaxed), arguments) }
}

#[inline(always)]
fn record(slot: usize, return_address: u64, arguments: [u64; 10]) -> u64 {
    let Some(recorder) = Recorder::open() else { return forward(slot, arguments) };
    let outermost = recorder.current_call();
    let is_programs = (outermost == Correlation(0) || outermost == OUTERMOST.get())
        && !callers::is_runtime(recorder, return_address, outermost != Correlation(0));
    if !is_programs && WANTS_RUNTIME_CALLS.get() != Some(&true) {
        if HIDDEN_RUNTIME[0].load(Relaxed) == 0
            && let Some(runtime) = callers::claimed_module(recorder, return_address)
            // With counters, this plugin traces that runtime's queues.
            && !recorder.are_kernels_claimed(runtime.start)
            && HIDDEN_RUNTIME[0].compare_exchange(0, runtime.start, SeqCst, SeqCst).is_ok()
        {
            HIDDEN_RUNTIME[1].store(runtime.end - runtime.start, SeqCst);
        }
        return forward(slot, arguments);
    }

    let function = rocr::function(slot);
    let traced = TRACED[slot]
        .get_or_init(|| TracedCall::new(recorder, &KINDS, function.name, role(function.name)));
    let call = traced.enter(recorder);
    if outermost == Correlation(0) {
        OUTERMOST.set(call.correlation());
    }
    let result = forward(slot, arguments);
    let status = if function.returns_status { result as u32 } else { SUCCESS };
    if is_programs && traced.role.is_some() {
        recorder.guard(BACKEND, || describe(recorder, traced, function.name, &arguments, status));
    }
    if status != SUCCESS && is_probe(function.name) {
        call.give_role(Role::Probe);
    }
    call.leave(status as i32);
    result
}

/// Whether an error is how this function says that something is absent or unsupported.
#[cold]
fn is_probe(name: &str) -> bool {
    name.contains("_get_") || name.ends_with("_on_engine")
}

fn role(name: &str) -> Option<Role> {
    match name {
        "hsa_memory_allocate" | "hsa_amd_memory_pool_allocate" => Some(Role::Alloc),
        "hsa_memory_free" | "hsa_amd_memory_pool_free" => Some(Role::Free),
        "hsa_executable_freeze" => Some(Role::Build),
        _ if name.starts_with("hsa_executable_load_") => Some(Role::Build),
        _ if name.contains("signal") && name.contains("_wait_") => Some(Role::Sync),
        _ => None,
    }
}

fn describe(recorder: Recorder, traced: &TracedCall, name: &str, arguments: &[u64], status: u32) {
    match (traced.role, status) {
        (Some(Role::Alloc), SUCCESS) => {
            let result = arguments[if name == "hsa_memory_allocate" { 2 } else { 3 }];
            // SAFETY: ROCr has just put the address there.
            let address = unsafe { rocr::read(result) };
            traced.allocated(
                recorder,
                address,
                arguments[1],
                !prof_rocm::is_device_memory(address),
            );
        }
        (Some(Role::Free), SUCCESS) => traced.freed(recorder, arguments[0]),
        (Some(Role::Build), INCOMPATIBLE_ARGUMENTS) => prof_rocm::note_wrong_target(),
        _ => {}
    }
}
