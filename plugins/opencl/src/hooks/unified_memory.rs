//! The allocations and frees of shared virtual memory, and of Intel's and Khronos's unified memory.

use std::ffi::c_void;

use prof_abi::{Call, Role, StaticName, StaticText, lock};

use super::memory::{ALLOCATIONS, FREES, mark};
use crate::api::*;
use crate::completion;
use crate::key::Key;
use crate::state::state;

/// The names of the allocation and free events of one kind of memory.
struct Names {
    allocation: StaticName,
    free: StaticName,
}

impl Names {
    const fn new(text: &'static str) -> Self {
        Self {
            allocation: StaticName::new(&ALLOCATIONS, text),
            free: StaticName::new(&FREES, text),
        }
    }
}

static SVM: Names = Names::new("shared virtual memory");
static DEVICE_USM: Names = Names::new("device USM");
static HOST_USM: Names = Names::new("host USM");
static SHARED_USM: Names = Names::new("shared USM");

#[derive(Clone, Copy)]
pub struct Allocation {
    pub size: usize,
    pub is_on_host: bool,
    names: &'static Names,
}

fn record_allocation(api: &Api, address: usize, allocation: Allocation) {
    static HOST: StaticText = StaticText::new("host");
    static DEVICE: StaticText = StaticText::new("device");
    lock(&state().shared_memory).insert(Key::new(address), allocation);
    let memory = api.recorder.static_text(if allocation.is_on_host { &HOST } else { &DEVICE });
    mark(api, &allocation.names.allocation, [address, allocation.size, memory as usize]);
}

pub fn record_free(api: &Api, address: usize) {
    let freed = lock(&state().shared_memory).remove(&Key::new(address));
    if let Some(allocation) = freed {
        mark(api, &allocation.names.free, [address]);
    }
}

/// The allocation that contains `address`.
pub fn find_allocation(address: usize) -> Option<Allocation> {
    let allocations = lock(&state().shared_memory);
    let (start, &allocation) = allocations.range(..=Key::new(address)).next_back()?;
    (address.wrapping_sub(start.address()) < allocation.size).then_some(allocation)
}

/// Each row is a function, its kind of memory, and whether that is the host's.
macro_rules! allocators {
    (|$it:ident, $api:ident| $($function:ident => $names:ident, $is_on_host:expr;)*) => {$(
        impl $function {
            pub fn intercept(self, $api: &'static Api, call: &Call) -> *mut c_void {
                let $it = self;
                let pointer = $api.forward(self);
                if !pointer.is_null() {
                    $api.guard(|| {
                        let allocation = Allocation { size: $it.size, is_on_host: $is_on_host, names: &$names };
                        record_allocation($api, pointer.addr(), allocation);
                    });
                }
                call.give_role(Role::Alloc);
                pointer
            }
        }
    )*};
}

allocators! { |it, api|
    clSVMAlloc => SVM, false;
    clSVMAllocWithPropertiesKHR => SVM, is_host_owned(api, it.context, it.svm_type_index);
    clHostMemAllocINTEL => HOST_USM, true;
    clDeviceMemAllocINTEL => DEVICE_USM, false;
    clSharedMemAllocINTEL => SHARED_USM, false;
}

fn is_host_owned(api: &Api, context: Handle, svm_type_index: u32) -> bool {
    const HOST_OWNED: u64 = 1 << 5;
    api.svm_type_capabilities(context, svm_type_index).is_some_and(|flags| flags & HOST_OWNED != 0)
}

/// The free is recorded first: once it has happened, another thread may get the same address.
macro_rules! deallocators {
    ($($function:ident $pointer:ident),*) => {$(
        impl $function {
            pub fn intercept(self, api: &'static Api, call: &Call) -> <Self as Function>::Result {
                api.guard(|| record_free(api, self.$pointer.addr()));
                let result = api.forward(self);
                call.give_role(Role::Free);
                result
            }
        }
    )*};
}

deallocators!(clSVMFree svm_pointer, clSVMFreeWithPropertiesKHR ptr, clMemFreeINTEL ptr, clMemBlockingFreeINTEL ptr);

impl clMemBlockingFreeINTEL {
    /// It has waited for the commands that use the memory.
    pub fn afterwards(self, _: &'static Api, _: i32) {
        completion::release_completed_events();
    }
}
