//! The allocations and frees of memory objects, and the sizes of mappings.

use prof_abi::{Call, Kind, Role, StaticName, lock};

use crate::api::*;
use crate::key::Key;
use crate::state::state;
use crate::{BACKEND, exit};

/// For a memory object, the address is its handle.
pub static ALLOCATIONS: Kind = Kind::allocations(BACKEND);
pub static FREES: Kind = Kind::frees(BACKEND);

static OBJECT_MADE: StaticName = StaticName::new(&ALLOCATIONS, "memory object");
static OBJECT_FREED: StaticName = StaticName::new(&FREES, "memory object");

const USE_HOST_POINTER: u64 = 1 << 3;

pub fn mark<const N: usize>(api: &Api, name: &StaticName, values: [usize; N]) {
    api.recorder.mark(api.recorder.static_name(name), &values.map(|value| value as u64));
}

macro_rules! allocators {
    ($($function:ident),*) => {$(
        impl $function {
            pub fn intercept(self, api: &'static Api, call: &Call) -> Handle {
                let object = api.forward(self);
                api.guard(|| object_made(api, object, self.flags));
                call.give_role(Role::Alloc);
                object
            }
        }
    )*};
}

allocators!(
    clCreateBuffer,
    clCreateBufferWithProperties,
    clCreateBufferWithPropertiesINTEL,
    clCreateImage,
    clCreateImage2D,
    clCreateImage3D,
    clCreateImageWithProperties,
    clCreatePipe
);

fn object_made(api: &Api, object: Handle, flags: u64) {
    if flags & USE_HOST_POINTER != 0 {
        exit::add_host_dependency();
    }
    if object != 0 {
        lock(&state().memory_references).insert(Key::new(object), 1);
        mark(api, &OBJECT_MADE, [object, api.memory_size(object).unwrap_or(0)]);
    }
}

impl clRetainMemObject {
    pub fn afterwards(self, _: &'static Api, status: i32) {
        if let (SUCCESS, Some(references)) =
            (status, lock(&state().memory_references).get_mut(&Key::new(self.memobj)))
        {
            *references += 1;
        }
    }
}

impl clReleaseMemObject {
    /// Counted first: once it is released, another thread may get the same address.
    pub fn intercept(self, api: &'static Api, call: &Call) -> i32 {
        let is_last = api.guard(|| {
            let mut objects = lock(&state().memory_references);
            let references = objects.get_mut(&Key::new(self.memobj))?;
            *references -= 1;
            (*references == 0).then(|| objects.remove(&Key::new(self.memobj)))?;
            mark(api, &OBJECT_FREED, [self.memobj]);
            Some(())
        });
        let status = api.forward(self);
        if is_last.flatten().is_some() {
            call.give_role(Role::Free);
        }
        status
    }
}

/// Remembers a mapping's size for its unmap, and gives it back.
pub fn mapped(address: usize, size: usize) -> usize {
    lock(&state().mappings).insert(Key::new(address), size);
    size
}

pub fn unmapped(address: usize) -> usize {
    lock(&state().mappings).remove(&Key::new(address)).unwrap_or(0)
}
