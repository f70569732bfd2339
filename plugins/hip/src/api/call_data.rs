//! The data that HIP keeps on its stack during a traced call.

use prof_abi::Correlation;

pub type Hook = extern "C" fn(id: u32, data: CallData);

/// The address of a `hip_api_trace_data_t` whose call is in progress.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CallData(*mut u8);

impl CallData {
    pub fn address(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn word(self, offset: usize) -> u64 {
        // SAFETY: offsets come from HIP's header, and lie within the data of every release.
        unsafe { self.0.add(offset).cast::<u64>().read_unaligned() }
    }

    #[inline]
    pub fn correlation(self) -> Correlation {
        Correlation(self.word(0))
    }

    #[inline]
    pub fn set_correlation(self, call: Correlation) {
        // SAFETY: it is the first field in every release.
        unsafe { self.0.cast::<u64>().write(call.0) };
    }

    /// # Safety
    /// The two words at `offset` are HIP's hooks, or words that HIP does not use.
    #[inline]
    pub unsafe fn set_hooks(self, offset: usize, on_entry: Option<Hook>, on_exit: Hook) {
        // SAFETY: the caller's promise.
        unsafe { self.0.add(offset).cast::<[Option<Hook>; 2]>().write([on_entry, Some(on_exit)]) };
    }
}
