//! Turns profiling on for every queue, and keeps the program from seeing that.

use std::sync::atomic::Ordering::Relaxed;

use prof_abi::Call;

use super::wants_device_times;
use crate::api::*;
use crate::completion;
use crate::driver::{self, QUEUE_PROPERTIES};
use crate::queue::{ON_DEVICE, OUT_OF_ORDER, PROFILING, Queue};
use crate::state::state;

const QUEUE_REFERENCE_COUNT: u32 = 0x1092;
const QUEUE_PROPERTIES_ARRAY: u32 = 0x1098;

fn needs_profiling(flags: u64) -> bool {
    flags & (PROFILING | ON_DEVICE) == 0 && wants_device_times()
}

/// Tries `ours`, and then the program's own request: we never make a queue's creation fail.
fn create<F: Function<Result = Handle>>(
    api: &'static Api,
    ours: Option<F>,
    own: F,
    own_properties: Option<Vec<u64>>,
) -> Handle {
    let profiled = ours.map(|ours| api.forward(ours)).filter(|&queue| queue != 0);
    let queue = profiled.unwrap_or_else(|| api.forward(own));
    if queue != 0 {
        api.guard(|| Queue::register(api, queue, profiled.is_some(), profiled.and(own_properties)));
    }
    queue
}

impl clCreateCommandQueue {
    pub fn intercept(self, api: &'static Api, _: &Call) -> Handle {
        let ours = needs_profiling(self.properties)
            .then_some(Self { properties: self.properties | PROFILING, ..self });
        create(api, ours, self, None)
    }
}

macro_rules! creators {
    ($($function:ident),*) => {$(
        impl $function {
            pub fn intercept(self, api: &'static Api, _: &Call) -> Handle {
                // SAFETY: the program passed this list.
                let own = api.guard(|| unsafe { copy_properties(self.properties) }).unwrap_or_default();
                let with_profiling = api.guard(|| with_profiling(&own)).flatten();
                let ours = with_profiling.as_ref().map(|list| Self { properties: list.as_ptr(), ..self });
                create(api, ours, self, Some(own))
            }
        }
    )*};
}

creators!(clCreateCommandQueueWithProperties, clCreateCommandQueueWithPropertiesKHR);

/// With its final 0; empty for null.
///
/// # Safety
/// `properties` must be null, or pairs of key and value that end with a key of 0.
unsafe fn copy_properties(properties: *const u64) -> Vec<u64> {
    if properties.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller's promise.
    let end = (0..).step_by(2).find(|&key| unsafe { *properties.add(key) } == 0).unwrap_or(0);
    driver::accepted(properties, end as u32 + 1).to_vec()
}

fn with_profiling(own: &[u64]) -> Option<Vec<u64>> {
    let mut pairs = own.as_chunks::<2>().0.to_vec();
    let at =
        pairs.iter().position(|pair| pair[0] == u64::from(QUEUE_PROPERTIES)).unwrap_or_else(|| {
            pairs.push([QUEUE_PROPERTIES.into(), 0]);
            pairs.len() - 1
        });
    needs_profiling(pairs[at][1]).then_some(())?;
    pairs[at][1] |= PROFILING;
    Some(pairs.into_iter().flatten().chain([0]).collect())
}

impl clGetCommandQueueInfo {
    pub fn intercept(self, api: &'static Api, _: &Call) -> i32 {
        let Some(queue) = api.guard(|| Queue::known(self.command_queue)).flatten() else {
            return api.forward(self);
        };
        match (self.param_name, &queue.own_properties) {
            (QUEUE_REFERENCE_COUNT, _) => _ = api.guard(completion::release_completed_events),
            // Drivers before 3.0 do not know this query, and the program must get their error.
            (QUEUE_PROPERTIES_ARRAY, Some(own)) if self.is_known_to_driver(api) => {
                // SAFETY: these are the program's arguments for this query.
                return unsafe {
                    driver::answer(
                        own,
                        self.param_value_size,
                        self.param_value,
                        self.param_value_size_ret,
                    )
                };
            }
            _ => {}
        }
        let status = api.forward(self);
        if status == SUCCESS && self.param_name == QUEUE_PROPERTIES && queue.hides_profiling() {
            driver::amend(self.param_value, self.param_value_size, |flags: u64| flags & !PROFILING);
        }
        status
    }

    fn is_known_to_driver(self, api: &Api) -> bool {
        let (mut size, param_value) = (0, std::ptr::null_mut());
        api.forward(Self {
            param_value_size: 0,
            param_value,
            param_value_size_ret: &raw mut size,
            ..self
        }) == SUCCESS
    }
}

impl clSetCommandQueueProperty {
    pub fn intercept(self, api: &'static Api, _: &Call) -> i32 {
        let Some(queue) = api.guard(|| Queue::known(self.command_queue)).flatten() else {
            return api.forward(self);
        };
        let is_enabling = self.enable != 0;
        let keeps_profiling = queue.has_profiling && !is_enabling;
        let status = api.forward(Self {
            properties: self.properties & !if keeps_profiling { PROFILING } else { 0 },
            ..self
        });
        if status == SUCCESS {
            if queue.hides_profiling() {
                driver::amend(self.old_properties.cast(), size_of::<u64>(), |flags: u64| {
                    flags & !PROFILING
                });
            }
            if self.properties & PROFILING != 0 {
                queue.hides_profiling.store(keeps_profiling, Relaxed);
            }
            if self.properties & OUT_OF_ORDER != 0 {
                queue.is_out_of_order.store(true, Relaxed);
                state().collector.has_out_of_order_queue.store(true, Relaxed);
            }
        }
        status
    }
}

impl clEnqueueWaitForEvents {
    pub fn afterwards(self, _: &'static Api, _: i32) {
        if let Some(queue) = Queue::known(self.command_queue) {
            queue.has_dependencies.store(true, Relaxed);
            super::enqueue::note_untracked_command();
        }
    }
}
