//! Every OpenCL function as a struct of its arguments, and the hook that records it.
//!
//! A function that needs more than that gets, in `hooks`, an inherent `intercept` or `afterwards`,
//! which takes the place of the one in [`Plain`].

#![allow(non_camel_case_types)]

#[macro_use]
mod macros;
#[rustfmt::skip]
mod extensions;
#[rustfmt::skip]
mod generated;
mod probes;
mod route;
mod thunk;

use std::any::TypeId;

pub use extensions::*;
pub use generated::*;
use prof_abi::{Call, Kind, NameId, Recorder, Role};
pub use route::{Api, Route, install};
pub use thunk::{OpaqueCall, OpaqueResult, bind_extension};

use crate::BACKEND;

/// Any OpenCL object.
pub type Handle = usize;

pub const SUCCESS: i32 = 0;
pub const INVALID_VALUE: i32 = -30;

static CALLS: Kind = Kind::new(BACKEND, "call", &[]);

pub trait Dispatch {
    /// The function to forward to, given the next layer's or the driver's dispatch table.
    fn get_address(&self, table: &[usize; SLOTS]) -> usize;
}

/// A value of such a type is always the arguments of a call that may be made: the program's own, or
/// one that `driver` or a hook put together.
pub trait Function: Dispatch + Copy + 'static {
    type Result: Outcome;
    const NAME: &'static str;

    fn get_name_id(&self, recorder: Recorder) -> NameId;

    /// # Safety
    /// `function` must be the address of this function.
    unsafe fn call(self, function: usize) -> Self::Result;

    /// The `errcode_ret` argument of functions that do not return their status.
    fn errcode_ret_mut(&mut self) -> Option<&mut *mut i32> {
        None
    }

    fn status(mut self, result: Self::Result) -> i32 {
        match (result.status(), self.errcode_ret_mut()) {
            (Some(status), _) => status,
            // SAFETY: the hook makes sure that `errcode_ret` is not null, and a failed call has filled it.
            (None, Some(errcode_ret)) => unsafe { **errcode_ret },
            (None, None) => SUCCESS,
        }
    }

    fn run(self, api: &'static Api, call: &Call) -> Self::Result;
    fn finish(self, api: &'static Api, result: Self::Result);
}

pub trait Outcome: Copy {
    /// `None` for a null object, whose status is in `errcode_ret`.
    fn status(self) -> Option<i32>;

    /// The object or address that was returned, if any.
    fn address(self) -> usize {
        0
    }

    /// The value of the return register.
    fn into_word(self) -> usize {
        self.address()
    }
}

impl Outcome for i32 {
    fn status(self) -> Option<i32> {
        Some(self)
    }

    fn into_word(self) -> usize {
        self as usize
    }
}

impl Outcome for () {
    fn status(self) -> Option<i32> {
        Some(SUCCESS)
    }
}

impl Outcome for Handle {
    fn status(self) -> Option<i32> {
        (self != 0).then_some(SUCCESS)
    }

    fn address(self) -> usize {
        self
    }
}

impl Outcome for *mut std::ffi::c_void {
    fn status(self) -> Option<i32> {
        self.addr().status()
    }

    fn address(self) -> usize {
        self as usize
    }
}

/// A function that puts a command with an event on a queue.
pub trait Enqueue: Function {
    fn queue(&self) -> Handle;
    fn event_out_mut(&mut self) -> &mut *mut Handle;

    /// Call it only once the driver has accepted the command.
    fn wait_list(&self) -> &[Handle] {
        &[]
    }
}

pub trait Plain: Function {
    /// Runs in place of the function, within its recorded time.
    #[inline(always)]
    fn intercept(self, api: &'static Api, _call: &Call) -> Self::Result {
        api.forward(self)
    }

    /// Runs once the call's end is recorded, before the program sees its result.
    #[inline(always)]
    fn afterwards(self, _api: &'static Api, _result: Self::Result) -> NoPostCall {
        NoPostCall
    }
}

pub struct NoPostCall;

/// Most functions have only the default `afterwards`, and are spared the guard.
#[inline(always)]
fn run_post_call<F: Function, R: 'static>(
    afterwards: impl FnOnce(F, &'static Api, F::Result) -> R,
    arguments: F,
    api: &'static Api,
    result: F::Result,
) {
    if TypeId::of::<R>() != TypeId::of::<NoPostCall>() {
        api.guard(|| afterwards(arguments, api, result));
    }
}

impl<F: Function> Plain for F {}

#[inline(always)]
fn trace<F: Function>(api: &'static Api, mut arguments: F) -> F::Result {
    if !api.records(&arguments) {
        return api.forward(arguments);
    }
    let mut own_status = SUCCESS;
    if let Some(errcode_ret) = arguments.errcode_ret_mut().filter(|pointer| pointer.is_null()) {
        *errcode_ret = &raw mut own_status;
    }
    let call = api.recorder.enter(arguments.get_name_id(api.recorder));
    let result = arguments.run(api, &call);
    let status = arguments.status(result);
    if status == SUCCESS {
        call.leave(SUCCESS);
    } else {
        leave_failed_call(api, call, F::NAME, status);
    }
    arguments.finish(api, result);
    result
}

#[cold]
fn leave_failed_call(api: &Api, call: Call, function_name: &str, status: i32) {
    if probes::is_expected_answer(function_name, status) {
        call.give_role(Role::Probe);
    }
    call.leave(status);
    api.guard(|| name_status(api, status));
}

#[cold]
pub fn name_status(api: &Api, status: i32) {
    if let Some((_, name)) =
        STATUSES.iter().chain(EXTENSION_STATUSES).find(|known| known.0 == status)
    {
        api.recorder.name_status(BACKEND, status, name, true);
    }
}
