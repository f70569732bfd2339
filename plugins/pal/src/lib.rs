//! The Vulkan plugin: a layer that brackets device work with queries and reads them back later.
//!
//! `api` records every call. `observe` follows the calls that matter into a `recording` of each command
//! buffer. At a `submit`, `plan` resets their queries and sees to it that the results reach mapped memory,
//! by `fetch` or by a copy on the device, and `timeline` reads them there. Nothing ever waits for the device.

mod api;
mod clock;
mod device;
mod doctor;
mod fetch;
mod layer;
mod observe;
mod pipeline;
mod plan;
mod plugin;
mod queries;
mod queue;
mod recording;
mod rgp;
mod submit;
mod timeline;
mod watch;

use prof_abi::lock;

const BACKEND: &str = "pal";

/// An array of a Vulkan call, which may be null when it is empty.
///
/// # Safety
/// `start` must address `len` items that outlive the result.
unsafe fn items<'a, T>(start: *const T, len: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, len as usize) } }
}

/// The structure of type `T` in a `pNext` chain.
///
/// # Safety
/// `next` must be null or a valid chain that outlives the result.
unsafe fn in_chain<'a, T: ash::vk::TaggedStructure>(
    next: *const std::ffi::c_void,
) -> Option<&'a T> {
    // SAFETY: the caller's promise, and a link's `sType` says what it is.
    unsafe {
        let mut links =
            std::iter::successors(next.cast::<ash::vk::BaseInStructure>().as_ref(), |link| {
                link.p_next.as_ref()
            });
        links
            .find(|link| link.s_type == T::STRUCTURE_TYPE)
            .map(|link| &*std::ptr::from_ref(link).cast())
    }
}
