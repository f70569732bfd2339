//! A signal's handle is the address of an `amd_signal_t`, which the GPU writes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{SUCCESS, call, slot};

const VALUE: u64 = 8;
const START_TICKS: u64 = 32;
const END_TICKS: u64 = 40;

/// Ours, or one of the program's that it has not destroyed: `hooks::signals` sees to that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Signal(pub u64);

impl Signal {
    pub const NONE: Self = Self(0);

    /// With the value 1. Unless it `interrupts`, it can only be polled, and costs the driver nothing.
    pub fn create(interrupts: bool) -> Option<Self> {
        let (mut handle, gpu_only) = (0u64, u64::from(!interrupts));
        let arguments = [1, 0, 0, gpu_only, &raw mut handle as u64];
        let status = call(const { slot("hsa_amd_signal_create") }, arguments) as u32;
        (status == SUCCESS).then_some(Self(handle))
    }

    pub fn destroy(self) {
        call(const { slot("hsa_signal_destroy") }, [self.0]);
    }

    #[inline]
    fn field(self, offset: u64) -> &'static AtomicU64 {
        // SAFETY: the signal is live, and the GPU's firmware fixes its layout.
        unsafe { AtomicU64::from_ptr((self.0 + offset) as *mut u64) }
    }

    #[inline]
    pub fn value(self) -> i64 {
        self.field(VALUE).load(Acquire) as i64
    }

    #[inline]
    pub fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch reads nothing and cannot fault.
        unsafe {
            std::arch::x86_64::_mm_prefetch(self.0 as *const i8, std::arch::x86_64::_MM_HINT_T0);
        }
    }

    #[inline]
    pub fn rearm(self) {
        self.clear_timestamps();
        self.field(VALUE).store(1, Relaxed);
    }

    /// A packet that gets no timestamps would otherwise have those of the signal's last use.
    #[inline]
    pub fn clear_timestamps(self) {
        self.field(START_TICKS).store(0, Relaxed);
        self.field(END_TICKS).store(0, Relaxed);
    }

    /// Opens the barriers that wait for it. It wakes no thread.
    pub fn clear(self) {
        self.field(VALUE).store(0, Release);
    }

    /// Wakes whoever waits for it.
    pub fn decrement(self) {
        call(const { slot("hsa_signal_subtract_screlease") }, [self.0, 1]);
    }

    /// When the last packet that carried this signal ended.
    #[inline]
    pub fn end_ticks(self) -> u64 {
        self.field(END_TICKS).load(Acquire)
    }

    pub fn copy_times_to(self, other: Self) {
        if self.end_ticks() == 0 {
            return;
        }
        for offset in [START_TICKS, END_TICKS] {
            other.field(offset).store(self.field(offset).load(Acquire), Release);
        }
    }

    /// Has ROCr's own thread run `handler` once this signal is below 1.
    pub fn when_done(self, handler: extern "C" fn(i64, u64) -> bool) {
        let (less_than, handler) = (2, handler as usize as u64);
        call(const { slot("hsa_amd_signal_async_handler") }, [self.0, less_than, 1, handler, 0]);
    }

    /// Start and end of a dispatch, in the GPU's ticks.
    #[inline]
    pub fn dispatch_ticks(self) -> [u64; 2] {
        [START_TICKS, END_TICKS].map(|offset| self.field(offset).load(Acquire))
    }

    /// Start and end of a copy, in ticks of the system clock. ROCr converts cleared timestamps too,
    /// into two equal times.
    pub fn copy_times(self) -> Option<[u64; 2]> {
        let mut times = [0; 2];
        let arguments = [self.0, &raw mut times as u64];
        let status =
            call(const { slot("hsa_amd_profiling_get_async_copy_time") }, arguments) as u32;
        (status == SUCCESS && times[0] < times[1]).then_some(times)
    }
}
