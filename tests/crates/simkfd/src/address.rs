//! Memory that the runtime has handed to the driver.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// An address given by the runtime. Like a device, the simulator takes it on trust: this is the one
/// reason for every `unsafe` block here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub u64);

impl Address {
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }

    pub fn get<T: Copy>(self, offset: u64) -> T {
        // SAFETY: see the type.
        unsafe { (self.plus(offset).0 as *const T).read_unaligned() }
    }

    pub fn set<T>(self, offset: u64, value: T) {
        // SAFETY: see the type.
        unsafe { (self.plus(offset).0 as *mut T).write_unaligned(value) }
    }

    /// The address that is stored at `offset`.
    pub fn follow(self, offset: u64) -> Self {
        Self(self.get(offset))
    }

    pub fn atomic32(self) -> &'static AtomicU32 {
        // SAFETY: see the type.
        unsafe { AtomicU32::from_ptr(self.0 as *mut u32) }
    }

    pub fn atomic64(self) -> &'static AtomicU64 {
        // SAFETY: see the type.
        unsafe { AtomicU64::from_ptr(self.0 as *mut u64) }
    }

    pub fn text(self) -> String {
        // SAFETY: see the type.
        unsafe { CStr::from_ptr(self.0 as *const _) }.to_string_lossy().into_owned()
    }

    pub fn bytes(self, count: u64) -> &'static mut [u8] {
        // SAFETY: see the type.
        unsafe { std::slice::from_raw_parts_mut(self.0 as *mut u8, count as usize) }
    }

    pub fn copy_from(self, source: Self, count: u64) {
        // SAFETY: see the type.
        unsafe { std::ptr::copy(source.0 as *const u8, self.0 as *mut u8, count as usize) }
    }
}
