//! The status of a call. HIP does not give it to a tracer, but leaves it in a thread-local variable.

use prof_abi::Recorder;
use prof_rocm::os::{self, Module};
use prof_rocm::rocr::call_address;

use super::generated::STATUSES;
use crate::BACKEND;

const NOT_READY: i32 = 600;

pub struct StatusVariable {
    block_id: usize,
    offset: usize,
}

impl StatusVariable {
    /// Runs `other_probes`, then looks for the variable. All these calls change HIP's error state,
    /// which is restored afterwards.
    pub fn find_during<T>(module: &Module, other_probes: impl FnOnce() -> T) -> (Option<Self>, T) {
        let (block_id, bytes) = module.thread_block.unwrap_or_default();
        let words: Vec<_> =
            (0..bytes / 4).map(|index| Self { block_id, offset: 4 * index }).collect();
        let original_values: Vec<_> = words.iter().map(Self::read).collect();
        // SAFETY: it is called only with functions that take no argument.
        let call = |name| module.symbol(name).map(|it| unsafe { call_address(it, []) } as i32);
        let had_error = call(c"hipPeekAtLastError") != Some(0);

        let result = other_probes();
        let (error_indices, status_index) = find_error_words(module, &words).unwrap_or_default();
        if !had_error {
            // This also clears an error that HIP keeps outside its thread-local block.
            call(c"hipGetLastError");
        }
        for index in error_indices {
            // SAFETY: HIP keeps this thread's error status there, and it had this value.
            unsafe { words[index].address().write(original_values[index]) };
        }
        (status_index.and_then(|index| words.into_iter().nth(index)), result)
    }

    #[inline]
    fn address(&self) -> *mut i32 {
        os::thread_variable(self.block_id, self.offset).cast()
    }

    #[inline]
    pub fn read(&self) -> i32 {
        // SAFETY: it lies within this thread's block.
        unsafe { self.address().read_volatile() }
    }
}

/// Makes two calls that fail with different statuses, then one that normally succeeds. Gives the
/// indices of the `words` that held both error statuses, which no unrelated word does, and the first
/// of them that also held the last status.
fn find_error_words(
    module: &Module,
    words: &[StatusVariable],
) -> Option<(Vec<usize>, Option<usize>)> {
    let (count_devices, get_device) =
        module.symbol(c"hipGetDeviceCount").zip(module.symbol(c"hipDeviceGet"))?;
    let mut output = 0i32;
    let output = &raw mut output as u64;
    let mut indices = Vec::from_iter(0..words.len());
    let call = |function, output, indices: &mut Vec<usize>| {
        // SAFETY: both take where to put an `int`, and refuse null. `hipDeviceGet` refuses device -1.
        let status = unsafe { call_address(function, [output, u64::MAX]) } as i32;
        indices.retain(|&index| words[index].read() == status);
        status
    };
    let statuses = [call(count_devices, 0, &mut indices), call(get_device, output, &mut indices)];
    if statuses.contains(&0) || statuses[0] == statuses[1] {
        return None;
    }
    let error_indices = indices.clone();
    call(count_devices, output, &mut indices);
    Some((error_indices, indices.first().copied()))
}

pub fn name_all(recorder: Recorder) {
    for &(code, name) in STATUSES {
        recorder.name_status(BACKEND, code, name, code != 0 && code != NOT_READY);
    }
}

/// `hipErrorInvalidDeviceFunction`, `hipErrorNoBinaryForGpu` or `hipErrorSharedObjectInitFailed`.
#[inline]
pub fn is_wrong_target(status: i32) -> bool {
    matches!(status, 98 | 209 | 303)
}
