//! This thread's stack: its frames, and calls on a stack whose contents are known.

use std::ffi::{c_int, c_void};
use std::ops::Range;

pub const FILLED_BYTES: usize = 16 << 10;
const MAX_FRAMES: usize = 32;
const PAGE_BYTES: usize = 4096;
/// The part of a frame that `sub rsp` does not allocate: return address, registers and alignment.
const MAX_PUSHED_BYTES: usize = 128;

pub struct Frame {
    /// Where its function continues.
    pub return_address: u64,
    pub addresses: Range<usize>,
}

/// The innermost frames first.
pub fn unwind_frames() -> Vec<Frame> {
    type Calls = Vec<(u64, usize)>;
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            calls: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetIP(context: *mut c_void) -> u64;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }
    unsafe extern "C" fn visit(context: *mut c_void, calls: *mut c_void) -> c_int {
        // SAFETY: it is the list below.
        let calls = unsafe { &mut *calls.cast::<Calls>() };
        // SAFETY: the unwinder's own context. The CFA is the callee's, so this frame's lowest address.
        calls.push(unsafe { (_Unwind_GetIP(context), _Unwind_GetCFA(context)) });
        (calls.len() > MAX_FRAMES).into()
    }
    let mut calls = Calls::new();
    // SAFETY: `visit` gets the state that it expects.
    unsafe { _Unwind_Backtrace(visit, (&raw mut calls).cast()) };
    let frames = calls.array_windows().map(|&[(return_address, start), (_, end)]| Frame {
        return_address,
        addresses: start..end,
    });
    frames.collect()
}

/// Whether x86-64 `code` has the `sub rsp, imm32` that makes a frame of `frame_bytes`. The unwinder
/// also reports the cold part of a split function as a function, and that cannot be called.
pub fn allocates_frame(code: &[u8], frame_bytes: usize) -> bool {
    // With stack clash protection, a large frame is allocated a page at a time.
    let expected = frame_bytes.saturating_sub(MAX_PUSHED_BYTES).min(PAGE_BYTES)..frame_bytes;
    code.array_windows().any(|window| match *window {
        [0x48, 0x81, 0xec, a, b, c, d] => {
            expected.contains(&(u32::from_le_bytes([a, b, c, d]) as usize))
        }
        _ => false,
    })
}

/// Fills the [`FILLED_BYTES`] below the stack pointer with `word`, then calls `function(argument)`.
/// It is assembly so that no other frame can leave a word there in between.
///
/// # Safety
/// `function` takes `argument`, and does not unwind.
#[cfg(target_arch = "x86_64")]
pub unsafe fn call_on_filled_stack(function: u64, argument: *mut i32, word: usize) {
    // SAFETY: without `nostack`, the block may use the stack below the pointer, which is aligned for
    // a call. It fills downwards, as a stack grows.
    unsafe {
        std::arch::asm!(
            "mov rcx, rsp",
            "lea rdx, [rsp - {bytes}]",
            "2:",
            "sub rcx, 8",
            "mov [rcx], rax",
            "cmp rcx, rdx",
            "ja 2b",
            "call rsi",
            bytes = const FILLED_BYTES,
            in("rax") word,
            in("rdi") argument,
            in("rsi") function,
            clobber_abi("C"),
        );
    }
}

/// Makes no call, so the measurement observes nothing and fails.
#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn call_on_filled_stack(_function: u64, _argument: *mut i32, _word: usize) {}

#[cfg(test)]
mod tests {
    use super::allocates_frame;

    #[test]
    fn prologue_must_allocate_the_observed_frame() {
        let prologue = [0x55, 0x53, 0x48, 0x81, 0xec, 0x68, 0x06, 0, 0, 0x48];
        assert!(allocates_frame(&prologue, 0x680));
        assert!(!allocates_frame(&prologue, 0x600) && !allocates_frame(&prologue, 0x800));
        let landing_pad = [0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x89, 0xc3, 0xe9, 0, 0, 0, 0];
        assert!(!allocates_frame(&landing_pad, 0x680));
    }
}
