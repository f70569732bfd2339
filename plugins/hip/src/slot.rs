//! The one place for a tracer callback that HIP has, as roctx does.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use prof_rocm::os::Module;
use prof_rocm::rocr::{call_address, read};

pub struct Slot {
    /// The function that sets the callback.
    register: u64,
    /// The variable that the function's code stores to, which shows who else uses the callback.
    variable: Option<&'static AtomicU64>,
    /// Set by the first registration: whether the callback then appeared in `variable`.
    is_verified: OnceLock<bool>,
}

/// Where a function stores its argument, if that is the first thing that it does.
fn stored_to(function: u64, code: &[u8]) -> Option<u64> {
    const BRANCH_TARGET: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const SET_UP_FRAME: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
    let rest = code.strip_prefix(BRANCH_TARGET).unwrap_or(code);
    let rest = rest.strip_prefix(SET_UP_FRAME).unwrap_or(rest);
    let distance = match *rest {
        // mov [rip + d], rdi; xchg [rip + d], rdi; or lea rax, [rip + d] and one of those through rax.
        [0x48, 0x89 | 0x87, 0x3d, a, b, c, d, ..]
        | [0x48, 0x8d, 0x05, a, b, c, d, 0x48, 0x89 | 0x87, 0x38, ..] => {
            i32::from_le_bytes([a, b, c, d])
        }
        _ => return None,
    };
    let next_instruction = function + (code.len() - rest.len()) as u64 + 7;
    next_instruction.checked_add_signed(distance.into())
}

impl Slot {
    pub fn of(module: &Module, register: &CStr) -> Option<Self> {
        let register = module.symbol(register)?;
        // SAFETY: code is readable, and more of it follows this function.
        let code: [u8; 18] = unsafe { read(register) };
        let is_variable = |at: &u64| module.addresses.contains(at) && at.is_multiple_of(8);
        // SAFETY: the library itself stores a pointer there, atomically.
        let as_atomic = |address| unsafe { AtomicU64::from_ptr(address as *mut u64) };
        let variable = stored_to(register, &code).filter(is_variable).map(as_atomic);
        Some(Self { register, variable, is_verified: OnceLock::new() })
    }

    /// Registers `callback` unless there is one. False if another tool is seen to have it.
    pub fn take(&self, callback: u64) -> bool {
        let read_holder = || self.variable.map_or(0, |variable| variable.load(SeqCst));
        let holder = read_holder();
        if holder != 0 {
            return holder == callback;
        }
        // The variable is never written until the library's own function has been seen to write it.
        let is_verified = *self.is_verified.get_or_init(|| {
            // SAFETY: it takes one callback.
            unsafe { call_address(self.register, [callback]) };
            read_holder() == callback
        });
        self.variable.filter(|_| is_verified).is_none_or(|variable| {
            let exchanged = variable.compare_exchange(0, callback, SeqCst, SeqCst);
            exchanged.err().is_none_or(|holder| holder == callback)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::stored_to;

    #[test]
    fn only_a_plain_store_is_understood() {
        assert_eq!(stored_to(0x1000, &[0x48, 0x89, 0x3d, 9, 0, 0, 0, 0xc3]), Some(0x1010));
        let through_rax = [0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8d, 0x05, 5, 0, 0, 0, 0x48, 0x89, 0x38];
        assert_eq!(stored_to(0x1000, &through_rax), Some(0x1010));
        assert_eq!(stored_to(0x1000, &[0xe9, 1, 2, 3, 4]), None);
    }
}
