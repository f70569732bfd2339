//! The entry points of a loader layer.

use std::ffi::c_void;

use crate::api::{self, INVALID_VALUE, Route, SLOTS, SUCCESS};
use crate::driver;

const LAYER_API_VERSION: u32 = 0x4240;
const LAYER_NAME: u32 = 0x4241;

static NO_HOOKS: [usize; SLOTS] = [0; SLOTS];

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    what: u32,
    room: usize,
    value: *mut c_void,
    size: *mut usize,
) -> i32 {
    let answer: &[u8] = match what {
        LAYER_API_VERSION => &100u32.to_ne_bytes(),
        LAYER_NAME => b"prof\0",
        _ => return INVALID_VALUE,
    };
    // SAFETY: the loader passes the buffers of an ordinary query.
    unsafe { driver::answer(answer, room, value, size) }
}

/// With no run active the table is all nulls, and the loader calls past it at no cost.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    slots: u32,
    next: *const usize,
    own_slots: *mut u32,
    own: *mut *const usize,
) -> i32 {
    // SAFETY: the loader passes a table of `slots` pointers.
    let next = unsafe { std::slice::from_raw_parts(next, (slots as usize).min(SLOTS)) };
    let hooks = api::install(Route::Layer, next).unwrap_or(&NO_HOOKS);
    // We may call down through the loader after the program has closed it.
    next.first().into_iter().for_each(|&function| prof_abi::keep_loaded(function));
    // SAFETY: the loader passes pointers for both results.
    unsafe { (*own_slots, *own) = (next.len() as u32, hooks.as_ptr()) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    slots: u32,
    next: *const usize,
    own_slots: *mut u32,
    own: *mut *const usize,
    _properties: *const c_void,
) -> i32 {
    // SAFETY: the same contract.
    unsafe { clInitLayer(slots, next, own_slots, own) }
}

#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    crate::completion::stop_polling();
    SUCCESS
}
