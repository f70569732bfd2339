//! The questions that we ask the driver ourselves, and reading the program's arguments.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use prof_abi::Recorder;

use crate::api::*;
use crate::sys;

pub const QUEUE_PROPERTIES: u32 = 0x1093;
pub const EVENT_STATUS: u32 = 0x11d3;
pub const COMPLETE: i32 = 0;
pub const QUEUED: i32 = 3;

/// The last three arguments of every query.
type Buffer = (usize, *mut c_void, *mut usize);

/// Gives a closure that asks `$function` about `$what` of an object.
macro_rules! query {
    ($api:expr, $function:ident { $object:ident }, $what:expr) => {
        |(param_value_size, param_value, param_value_size_ret): Buffer| {
            $api.forward($function {
                $object,
                param_name: $what,
                param_value_size,
                param_value,
                param_value_size_ret,
            })
        }
    };
}

#[inline(always)]
fn value<T: Default>(query: impl FnOnce(Buffer) -> i32) -> Option<T> {
    let mut value = T::default();
    (query((size_of::<T>(), (&raw mut value).cast(), null_mut())) == SUCCESS).then_some(value)
}

fn list<T: Copy + Default>(query: impl Fn(Buffer) -> i32) -> Option<Vec<T>> {
    let mut size = 0;
    if query((0, null_mut(), &raw mut size)) != SUCCESS {
        return None;
    }
    let mut items = vec![T::default(); size.div_ceil(size_of::<T>())];
    (query((size, items.as_mut_ptr().cast(), null_mut())) == SUCCESS).then_some(items)
}

fn text(query: impl Fn(Buffer) -> i32) -> Option<String> {
    let bytes: Vec<u8> = list(query)?;
    Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
}

#[derive(Clone, Copy)]
pub enum Stamp {
    Queued = 0x1280,
    Submitted,
    Start,
    End,
    /// When the kernels that the command enqueued on the device have ended too.
    Complete,
}

impl Api {
    /// Drivers give none until the command is complete.
    #[inline]
    pub fn event_time(&self, event: Handle, stamp: Stamp) -> Option<u64> {
        value(query!(self, clGetEventProfilingInfo { event }, stamp as u32))
    }

    /// Negative if the command failed.
    pub fn event_status(&self, event: Handle) -> Option<i32> {
        value(query!(self, clGetEventInfo { event }, EVENT_STATUS))
    }

    pub fn event_queue(&self, event: Handle) -> Option<Handle> {
        value(query!(self, clGetEventInfo { event }, 0x11d0))
    }

    pub fn event_command_type(&self, event: Handle) -> Option<u32> {
        value(query!(self, clGetEventInfo { event }, 0x11d1))
    }

    pub fn queue_device(&self, command_queue: Handle) -> Option<Handle> {
        value(query!(self, clGetCommandQueueInfo { command_queue }, 0x1091))
    }

    pub fn queue_properties(&self, command_queue: Handle) -> Option<u64> {
        value(query!(self, clGetCommandQueueInfo { command_queue }, QUEUE_PROPERTIES))
    }

    pub fn kernel_name(&self, kernel: Handle) -> Option<String> {
        text(query!(self, clGetKernelInfo { kernel }, 0x1190))
    }

    pub fn memory_size(&self, memobj: Handle) -> Option<usize> {
        value(query!(self, clGetMemObjectInfo { memobj }, 0x1102))
    }

    pub fn pixel_size(&self, image: Handle) -> Option<usize> {
        value(query!(self, clGetImageInfo { image }, 0x1111))
    }

    pub fn device_name(&self, device: Handle) -> Option<String> {
        text(query!(self, clGetDeviceInfo { device }, 0x102b))
    }

    pub fn device_platform(&self, device: Handle) -> Option<Handle> {
        value(query!(self, clGetDeviceInfo { device }, 0x1031))
    }

    /// The capabilities of a type of `cl_khr_unified_svm` memory, in the context's platform.
    pub fn svm_type_capabilities(&self, context: Handle, type_index: u32) -> Option<u64> {
        let devices: Vec<Handle> = list(query!(self, clGetContextInfo { context }, 0x1081))?;
        let platform = self.device_platform(*devices.first()?)?;
        list(query!(self, clGetPlatformInfo { platform }, 0x0909))?
            .get(type_index as usize)
            .copied()
    }

    /// Its index in its platform's list. A sub-device has its parent's.
    pub fn device_number(&self, device: Handle) -> Option<usize> {
        const ALL_TYPES: u64 = 0xffff_ffff;
        let platform = self.device_platform(device)?;
        let (mut all, num_devices) = ([0; 256], null_mut());
        let (num_entries, devices) = (all.len() as u32, all.as_mut_ptr());
        self.forward(clGetDeviceIDs {
            platform,
            device_type: ALL_TYPES,
            num_entries,
            devices,
            num_devices,
        });
        let parent = || {
            value(query!(self, clGetDeviceInfo { device }, 0x1042)).filter(|&parent| parent != 0)
        };
        all.iter().position(|&listed| listed == device).or_else(|| self.device_number(parent()?))
    }
}

/// `object` must be one that the driver made.
pub fn dispatch_table(object: Handle) -> *mut usize {
    // SAFETY: every object of an installable driver begins with this pointer.
    unsafe { *(object as *const *mut usize) }
}

/// Tells the plugins of lower layers that the work of the library at `address` is recorded here.
/// Gives the library's load address.
pub fn claim_library_of(recorder: Recorder, address: usize) -> Option<u64> {
    sys::library_base(address).map(|base| base as u64).inspect(|&base| recorder.claim(base))
}

/// Answers a query as a driver would.
///
/// # Safety
/// The last three must be the arguments of a query.
pub unsafe fn answer<T>(answer: &[T], room: usize, value: *mut c_void, size: *mut usize) -> i32 {
    let bytes = size_of_val(answer);
    if !value.is_null() && room < bytes {
        return INVALID_VALUE;
    }
    // SAFETY: each pointer is null or has room.
    unsafe {
        if !value.is_null() {
            value.copy_from_nonoverlapping(answer.as_ptr().cast(), bytes);
        }
        size.as_mut().into_iter().for_each(|size| *size = bytes);
    }
    SUCCESS
}

/// An array argument of a call that the driver has accepted. Null is empty.
pub fn accepted<'a, T>(start: *const T, len: u32) -> &'a [T] {
    // SAFETY: the driver has just read the same array.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, len as usize) } }
}

/// A string argument. Null is empty.
pub fn string(start: *const u8) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: the program passed it as a C string.
    unsafe { CStr::from_ptr(start.cast()) }.to_string_lossy().into_owned()
}

/// Changes the result that a successful query has just written.
pub fn amend<T>(value: *mut c_void, room: usize, change: impl FnOnce(T) -> T) {
    if !value.is_null() && room >= size_of::<T>() {
        // SAFETY: the program gave this buffer for the result, and it has room.
        unsafe { value.cast::<T>().write_unaligned(change(value.cast::<T>().read_unaligned())) };
    }
}
