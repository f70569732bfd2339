//! The lookup of extension functions, and the calls of those whose parameters are unknown.

use std::ffi::c_void;

use prof_abi::Call;

use super::{command_buffers, enqueue};
use crate::api::*;
use crate::{BACKEND, driver};

macro_rules! lookups {
    ($($function:ident),*) => {$(
        impl $function {
            pub fn intercept(self, api: &'static Api, _: &Call) -> *mut c_void {
                let function = api.forward(self);
                if function.is_null() {
                    return function;
                }
                let bind = || bind_extension(api, &driver::string(self.func_name), function as usize);
                api.guard(bind).flatten().map_or(function, |thunk| thunk as *mut c_void)
            }
        }
    )*};
}

lookups!(clGetExtensionFunctionAddress, clGetExtensionFunctionAddressForPlatform);

impl OpaqueCall {
    pub fn intercept(self, api: &'static Api, call: &Call) -> OpaqueResult {
        let result = api.forward(self);
        if self.status(result) == SUCCESS {
            api.guard(|| self.record_effect(api, call));
        }
        result
    }

    fn record_effect(&self, api: &Api, call: &Call) {
        match self.name() {
            name if name.starts_with("clEnqueue") => count_lost_command(api, call, name),
            "clCommandBarrierWithWaitListKHR" => {}
            name if name.starts_with("clCommand") => {
                command_buffers::add_command(self.first_argument());
            }
            _ => command_buffers::forget_launch_sizes(self.first_argument()),
        }
    }
}

/// The device is busy with work that the capture lacks, so the report must not call it idle.
pub fn count_lost_command(api: &Api, call: &Call, function_name: &str) {
    enqueue::note_untracked_command();
    let is_call_recorded = call.correlation().0 != 0;
    if is_call_recorded {
        let reason = format!("the device work of {function_name} is unknown to prof");
        api.recorder.lost(BACKEND, &reason, 1);
    }
}
