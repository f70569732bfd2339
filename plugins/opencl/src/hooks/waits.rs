//! The calls by which a program learns that work has ended, or could notice our references to events.

use std::ffi::c_void;

use prof_abi::{Call, IgnoreRaces, Role};

use crate::api::*;
use crate::driver::{self, COMPLETE, EVENT_STATUS};
use crate::queue::Queue;
use crate::{completion, exit};

const PROFILING_INFO_NOT_AVAILABLE: i32 = -7;
const ERROR_FOR_EVENTS_IN_WAIT_LIST: i32 = -14;
const EVENT_REFERENCE_COUNT: u32 = 0x11d2;

macro_rules! synchronisers {
    ($($function:ident),*) => {$(
        impl $function {
            pub fn intercept(self, api: &'static Api, call: &Call) -> i32 {
                let status = api.forward(self);
                call.give_role(Role::Sync);
                status
            }
        }
    )*};
}

synchronisers!(clFinish, clWaitForEvents);

impl clFinish {
    pub fn afterwards(self, api: &'static Api, _: i32) {
        if let Some(queue) = Queue::of(api, self.command_queue) {
            completion::collect_with_dependencies(&queue, &[]);
        }
    }
}

impl clWaitForEvents {
    pub fn afterwards(self, api: &'static Api, status: i32) {
        if matches!(status, SUCCESS | ERROR_FOR_EVENTS_IN_WAIT_LIST) {
            completion::collect_events(api, driver::accepted(self.event_list, self.num_events));
        }
    }
}

impl clGetEventInfo {
    pub fn intercept(self, api: &'static Api, _: &Call) -> i32 {
        let is_held = self.param_name == EVENT_REFERENCE_COUNT
            && api.guard(|| completion::holds_event(api, self.event)) == Some(true);
        let status = api.forward(self);
        if status == SUCCESS && is_held {
            driver::amend(self.param_value, self.param_value_size, |references: u32| {
                references.saturating_sub(1).max(1)
            });
        }
        status
    }

    pub fn afterwards(self, api: &'static Api, status: i32) {
        if (status, self.param_name) == (SUCCESS, EVENT_STATUS) {
            driver::amend(self.param_value, self.param_value_size, |progress: i32| {
                if progress <= COMPLETE {
                    completion::collect_events(api, &[self.event]);
                }
                progress
            });
        }
    }
}

impl clGetEventProfilingInfo {
    pub fn intercept(self, api: &'static Api, _: &Call) -> i32 {
        let queue = api.guard(|| Queue::known(api.event_queue(self.event)?)).flatten();
        if queue.is_some_and(|queue| queue.hides_profiling()) {
            PROFILING_INFO_NOT_AVAILABLE
        } else {
            api.forward(self)
        }
    }

    pub fn afterwards(self, api: &'static Api, status: i32) {
        if status == SUCCESS {
            completion::collect_events(api, &[self.event]);
        }
    }
}

/// An event keeps its queue, context, kernel and buffers alive, so ours go before those are counted.
macro_rules! reference_counts {
    ($($function:ident $query:literal),*) => {$(
        impl $function {
            pub fn intercept(self, api: &'static Api, _: &Call) -> i32 {
                if self.param_name == $query {
                    api.guard(completion::release_completed_events);
                }
                api.forward(self)
            }
        }
    )*};
}

reference_counts!(clGetContextInfo 0x1080, clGetMemObjectInfo 0x1105, clGetProgramInfo 0x1160, clGetKernelInfo 0x1192);

type Callback = extern "C-unwind" fn(event: Handle, status: i32, data: *mut c_void);

struct Relay {
    api: &'static Api,
    callback: Callback,
    data: *mut c_void,
}

impl clSetEventCallback {
    pub fn intercept(self, api: &'static Api, _: &Call) -> i32 {
        // Only `relay_end` removes it again.
        exit::add_host_dependency();
        if self.command_exec_callback_type != COMPLETE || self.pfn_notify.is_null() {
            return api.forward(self);
        }
        // SAFETY: the program passed a function of this type.
        let callback = unsafe { std::mem::transmute::<*const c_void, Callback>(self.pfn_notify) };
        let relay = {
            let _ignore_races = IgnoreRaces::begin();
            Box::into_raw(Box::new(Relay { api, callback, data: self.user_data }))
        };
        let status = api.forward(Self {
            pfn_notify: relay_end as *const c_void,
            user_data: relay.cast(),
            ..self
        });
        if status != SUCCESS {
            // SAFETY: the driver refused it, so it will never call `relay_end` with it.
            drop(unsafe { Box::from_raw(relay) });
        }
        status
    }
}

extern "C-unwind" fn relay_end(event: Handle, status: i32, relay: *mut c_void) {
    // SAFETY: made by the hook above; a driver calls each callback once.
    let Relay { api, callback, data } = *unsafe { Box::from_raw(relay.cast::<Relay>()) };
    api.guard(|| completion::collect_events(api, &[event]));
    exit::remove_host_dependency();
    callback(event, status, data);
}

/// The end of a command may release an object's last reference, and so run such a callback.
macro_rules! destructor_callbacks {
    ($($function:ident),*) => {$(
        impl $function {
            pub fn afterwards(self, _: &'static Api, _: i32) {
                exit::add_host_dependency();
            }
        }
    )*};
}

destructor_callbacks!(
    clSetMemObjectDestructorCallback,
    clSetContextDestructorCallback,
    clSetProgramReleaseCallback
);
