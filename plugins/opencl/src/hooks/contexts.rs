//! Notices when the program has released its last context.

use std::sync::atomic::Ordering::Relaxed;

use prof_abi::Call;

use crate::api::*;
use crate::completion;
use crate::state::state;

fn add_context_reference() {
    state().context_reference_count.fetch_add(1, Relaxed);
}

macro_rules! creators {
    ($($function:ident),*) => {$(
        impl $function {
            pub fn afterwards(self, _: &'static Api, context: Handle) {
                if context != 0 {
                    add_context_reference();
                }
            }
        }
    )*};
}

creators!(clCreateContext, clCreateContextFromType);

impl clRetainContext {
    pub fn afterwards(self, _: &'static Api, status: i32) {
        if status == SUCCESS {
            add_context_reference();
        }
    }
}

impl clReleaseContext {
    /// So that the context is destroyed in this call, if it would have been without us.
    pub fn intercept(self, api: &'static Api, _: &Call) -> i32 {
        api.guard(completion::release_completed_events);
        api.forward(self)
    }

    pub fn afterwards(self, _: &'static Api, status: i32) {
        if status == SUCCESS && state().context_reference_count.fetch_sub(1, Relaxed) == 1 {
            completion::suspend_polling_if_idle();
        }
    }
}
