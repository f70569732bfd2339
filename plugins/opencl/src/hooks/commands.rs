//! What is recorded about each kind of command.

use prof_abi::{Field, Kind, NameId, StaticName, StaticText, read_lock, write_lock};

use super::{memory, unified_memory};
use crate::BACKEND;
use crate::api::*;
use crate::driver::accepted;
use crate::key::Key;
use crate::recent::{self, Recent};
use crate::state::state;

pub static KERNEL: Kind =
    Kind::new(BACKEND, "kernel", &[Field::size("grid"), Field::size("workgroup")]);
static COPY: Kind = Kind::new(
    BACKEND,
    "copy",
    &[Field::number("bytes"), Field::text("direction"), Field::number("blocking")],
);
static OTHER: Kind = Kind::new(BACKEND, "command", &[]);

static TO_DEVICE: StaticText = StaticText::new("host-to-device");
static TO_HOST: StaticText = StaticText::new("device-to-host");
static ON_DEVICE: StaticText = StaticText::new("device-to-device");
static ON_HOST: StaticText = StaticText::new("host-to-host");
static FILL: StaticText = StaticText::new("fill");
static MAP: StaticText = StaticText::new("map");
static UNMAP: StaticText = StaticText::new("unmap");

pub trait Command: Enqueue {
    const IS_KERNEL: bool = false;
    /// A null `event` is an error that the program must still get.
    const FAILS_WITHOUT_EVENT: bool = false;
    /// Drivers may implement it by calling another enqueue function.
    const MAY_NEST: bool = false;
    /// Later commands wait for it, even on an out-of-order queue.
    const IS_BARRIER: bool = false;

    fn label(&self, api: &Api) -> Option<NameId>;

    /// A kernel's grid and workgroup sizes, which are its values. The driver has not validated them yet.
    fn read_shape(&self) -> [u64; 6] {
        [0; 6]
    }

    /// For other commands. Called once the driver has accepted the command; `mapped` is the address that it returned.
    fn values(&self, _api: &Api, _mapped: usize) -> impl AsRef<[u64]> {
        []
    }

    fn is_blocking(&self) -> bool {
        false
    }
}

/// A command is named after its function, less the prefix.
macro_rules! label {
    ($function:ident, $kind:ident) => {
        fn label(&self, api: &Api) -> Option<NameId> {
            static NAME: StaticName =
                StaticName::new(&$kind, stringify!($function).split_at("clEnqueue".len()).1);
            Some(api.recorder.static_name(&NAME))
        }
    };
}

#[inline]
fn kernel_label(api: &Api, kernel: Handle) -> Option<NameId> {
    thread_local! {
        static RECENT: Recent<NameId> = const { Recent::new() };
    }
    Recent::get(&RECENT, kernel, || shared_kernel_label(api, kernel))
}

fn shared_kernel_label(api: &Api, kernel: Handle) -> Option<NameId> {
    let names = &state().kernel_names;
    if let Some(&name) = read_lock(names).get(&Key::new(kernel)) {
        return Some(name);
    }
    let name = api.recorder.name(&KERNEL, &api.kernel_name(kernel)?);
    write_lock(names).insert(Key::new(kernel), name);
    Some(name)
}

impl clReleaseKernel {
    /// Another kernel may get the same address.
    pub fn intercept(self, api: &'static Api, _: &prof_abi::Call) -> i32 {
        api.guard(|| {
            write_lock(&state().kernel_names)
                .remove(&Key::new(self.kernel))
                .map(|_| recent::forget_all())
        });
        api.forward(self)
    }
}

impl Command for clEnqueueNDRangeKernel {
    const IS_KERNEL: bool = true;

    #[inline]
    fn label(&self, api: &Api) -> Option<NameId> {
        kernel_label(api, self.kernel)
    }

    #[inline]
    fn read_shape(&self) -> [u64; 6] {
        get_launch_sizes(self.work_dim, self.global_work_size, self.local_work_size)
    }
}

/// The values of [`KERNEL`], from the arguments of a launch.
#[inline]
pub fn get_launch_sizes(work_dim: u32, global: *const usize, local: *const usize) -> [u64; 6] {
    // With an invalid `work_dim` the arrays may be shorter than it says.
    let length = if work_dim <= 3 { work_dim } else { 0 };
    let read = |sizes| match *accepted(sizes, length) {
        [x] => [x as u64, 0, 0],
        [x, y] => [x as u64, y as u64, 0],
        [x, y, z] => [x as u64, y as u64, z as u64],
        _ => [0; 3],
    };
    let (grid, workgroup) = (read(global), read(local));
    [grid[0], grid[1], grid[2], workgroup[0], workgroup[1], workgroup[2]]
}

impl Command for clEnqueueTask {
    const IS_KERNEL: bool = true;
    const MAY_NEST: bool = true;

    fn label(&self, api: &Api) -> Option<NameId> {
        kernel_label(api, self.kernel)
    }

    fn read_shape(&self) -> [u64; 6] {
        [1, 0, 0, 1, 0, 0]
    }
}

impl Command for clEnqueueNativeKernel {
    const IS_KERNEL: bool = true;
    label!(clEnqueueNativeKernel, KERNEL);
}

impl Command for clEnqueueMarker {
    const FAILS_WITHOUT_EVENT: bool = true;
    const MAY_NEST: bool = true;
    label!(clEnqueueMarker, OTHER);
}

impl Command for clEnqueueBarrierWithWaitList {
    const IS_BARRIER: bool = true;
    label!(clEnqueueBarrierWithWaitList, OTHER);
}

impl Command for clEnqueueSVMFree {
    label!(clEnqueueSVMFree, OTHER);

    fn values(&self, api: &Api, _: usize) -> impl AsRef<[u64]> {
        // With a callback, the program frees them itself.
        let freed = accepted(self.svm_pointers, self.num_svm_pointers)
            .iter()
            .filter(|_| self.pfn_free_func.is_null());
        freed.for_each(|pointer| unified_memory::record_free(api, pointer.addr()));
        []
    }
}

macro_rules! others {
    ($($function:ident),*) => {$(
        impl Command for $function {
            label!($function, OTHER);
        }
    )*};
}

others!(
    clEnqueueMarkerWithWaitList,
    clEnqueueAcquireGLObjects,
    clEnqueueReleaseGLObjects,
    clEnqueueAcquireEGLObjectsKHR,
    clEnqueueReleaseEGLObjectsKHR,
    clEnqueueMemAdviseINTEL,
    clEnqueueWaitSemaphoresKHR,
    clEnqueueSignalSemaphoresKHR,
    clEnqueueAcquireExternalMemObjectsKHR,
    clEnqueueReleaseExternalMemObjectsKHR,
    clEnqueueAcquireVA_APIMediaSurfacesINTEL,
    clEnqueueReleaseVA_APIMediaSurfacesINTEL
);

/// Each row is a function, its blocking flag if it has one, and its direction and size in bytes.
macro_rules! copies {
    (|$it:ident, $api:ident, $mapped:ident| $($function:ident $($blocking:ident)? => $direction:expr, $bytes:expr;)*) => {$(
        impl Command for $function {
            label!($function, COPY);

            #[allow(unused_variables)]
            fn values(&self, $api: &Api, $mapped: usize) -> impl AsRef<[u64]> {
                let $it = self;
                [$bytes as u64, $api.recorder.static_text(&$direction), self.is_blocking().into()]
            }

            $(fn is_blocking(&self) -> bool {
                self.$blocking != 0
            })?
        }
    )*};
}

copies! { |it, api, mapped|
    clEnqueueReadBuffer blocking_read => TO_HOST, it.size;
    clEnqueueReadBufferRect blocking_read => TO_HOST, volume(it.region);
    clEnqueueReadImage blocking_read => TO_HOST, image_bytes(api, it.image, it.region);
    clEnqueueWriteBuffer blocking_write => TO_DEVICE, it.size;
    clEnqueueWriteBufferRect blocking_write => TO_DEVICE, volume(it.region);
    clEnqueueWriteImage blocking_write => TO_DEVICE, image_bytes(api, it.image, it.region);
    clEnqueueCopyBuffer => ON_DEVICE, it.size;
    clEnqueueCopyBufferRect => ON_DEVICE, volume(it.region);
    clEnqueueCopyImage => ON_DEVICE, image_bytes(api, it.src_image, it.region);
    clEnqueueCopyImageToBuffer => ON_DEVICE, image_bytes(api, it.src_image, it.region);
    clEnqueueCopyBufferToImage => ON_DEVICE, image_bytes(api, it.dst_image, it.region);
    clEnqueueFillBuffer => FILL, it.size;
    clEnqueueFillImage => FILL, image_bytes(api, it.image, it.region);
    clEnqueueMapBuffer blocking_map => MAP, memory::mapped(mapped, it.size);
    clEnqueueMapImage blocking_map => MAP, memory::mapped(mapped, image_bytes(api, it.image, it.region));
    clEnqueueUnmapMemObject => UNMAP, memory::unmapped(it.mapped_ptr.addr());
    clEnqueueMigrateMemObjects => migration(it.flags), objects_bytes(api, accepted(it.mem_objects, it.num_mem_objects));
    clEnqueueSVMMemcpy blocking_copy => between(it.src_ptr.addr(), it.dst_ptr.addr()), it.size;
    clEnqueueSVMMemFill => FILL, it.size;
    clEnqueueSVMMap blocking_map => MAP, memory::mapped(it.svm_ptr.addr(), it.size);
    clEnqueueSVMUnmap => UNMAP, memory::unmapped(it.svm_ptr.addr());
    clEnqueueSVMMigrateMem => migration(it.flags), shared_bytes(it);
    clEnqueueMigrateMemObjectEXT => migration(it.flags), objects_bytes(api, accepted(it.mem_objects, it.num_mem_objects));
    clEnqueueMemcpyINTEL blocking => between(it.src_ptr.addr(), it.dst_ptr.addr()), it.size;
    clEnqueueMemFillINTEL => FILL, it.size;
    clEnqueueMemsetINTEL => FILL, it.size;
    clEnqueueMigrateMemINTEL => migration(it.flags), it.size;
}

fn volume(region: *const usize) -> usize {
    accepted(region, 3).iter().product()
}

fn image_bytes(api: &Api, image: Handle, region: *const usize) -> usize {
    volume(region) * api.pixel_size(image).unwrap_or(0)
}

fn objects_bytes(api: &Api, objects: &[Handle]) -> usize {
    objects.iter().filter_map(|&object| api.memory_size(object)).sum()
}

/// A size of 0, or none, means the whole allocation.
fn shared_bytes(command: &clEnqueueSVMMigrateMem) -> usize {
    let sizes =
        accepted(command.sizes, command.num_svm_pointers).iter().chain(std::iter::repeat(&0));
    let ranges = accepted(command.svm_pointers, command.num_svm_pointers).iter().zip(sizes);
    let get_size = |address| unified_memory::find_allocation(address).map_or(0, |found| found.size);
    ranges.map(|(pointer, &size)| if size == 0 { get_size(pointer.addr()) } else { size }).sum()
}

fn migration(flags: u64) -> &'static StaticText {
    const MIGRATE_TO_HOST: u64 = 1;
    if flags & MIGRATE_TO_HOST == 0 { &TO_DEVICE } else { &TO_HOST }
}

fn between(from: usize, to: usize) -> &'static StaticText {
    let is_on_device =
        |address| unified_memory::find_allocation(address).is_some_and(|found| !found.is_on_host);
    match [from, to].map(is_on_device) {
        [false, false] => &ON_HOST,
        [false, true] => &TO_DEVICE,
        [true, false] => &TO_HOST,
        [true, true] => &ON_DEVICE,
    }
}
