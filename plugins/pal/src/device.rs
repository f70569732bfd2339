//! What the layer knows about one logical device.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};

use ash::vk::{self, Handle};
use prof_abi::{DeviceId, Recorder, WATCH_INTERVAL, Watcher, read_lock, write_lock};
use rustc_hash::FxHashMap;

use crate::clock::Clock;
use crate::layer::Additions;
use crate::observe::{Objects, Pipelines};
use crate::queries::Stock;
use crate::queue::Queue;
use crate::recording::Buffer;
use crate::{BACKEND, in_chain, items, lock, watch};

/// Makes an object that a layer allocated for itself dispatchable.
pub type SetLoaderData = unsafe extern "system" fn(vk::Device, vk::CommandBuffer) -> vk::Result;

/// Presents so far, in the whole process.
pub static FRAME: AtomicU64 = AtomicU64::new(0);

/// Makes a software driver take a GPU's way to its results, which tests could not reach otherwise.
const AS_GPU_VARIABLE: &str = "PROF_PAL_AS_GPU";

#[derive(Clone, Copy, Default)]
pub struct Family {
    pub index: u32,
    pub flags: vk::QueueFlags,
    pub timestamp_bits: u32,
    pub queues_made: u32,
    /// Whether its command buffers can reset queries and copy their results.
    pub has_query_commands: bool,
    /// Why its work can only be counted.
    pub untimed: Option<&'static str>,
}

pub struct Device {
    pub recorder: Recorder,
    pub vk: ash::Device,
    pub id: DeviceId,
    pub watcher: &'static Watcher,
    pub clock: Clock,
    pub additions: Additions,
    /// A copy of ours has been sent behind a batch's semaphores, so the program's waits prove less.
    pub has_late_copies: AtomicBool,
    /// Software drivers such as lavapipe wait for the whole device when asked for a query's result.
    pub answers_at_once: bool,
    pub families: Vec<Family>,
    pub set_loader_data: Option<SetLoaderData>,
    pub stock: Arc<Stock>,
    pub objects: Objects,
    pub pipelines: Pipelines,
    pub swapchain: ash::khr::swapchain::DeviceFn,
    pub buffers: RwLock<FxHashMap<u64, Mutex<Buffer>>>,
    pub queues: Mutex<Vec<Arc<Queue>>>,
}

impl Device {
    /// # Safety
    /// `handle` must just have been made from `gpu` and `info`, and `load` must give its functions.
    #[allow(clippy::too_many_arguments)]
    pub unsafe fn new(
        recorder: Recorder,
        instance: &ash::Instance,
        gpu: vk::PhysicalDevice,
        info: &vk::DeviceCreateInfo,
        handle: vk::Device,
        load: &dyn Fn(&CStr) -> *const c_void,
        additions: Additions,
        set_loader_data: Option<SetLoaderData>,
    ) -> Self {
        // SAFETY: the caller's promise.
        let (vk, properties, memory, families, gpus, requests, group) = unsafe {
            (
                ash::Device::load_with(load, handle),
                instance.get_physical_device_properties(gpu),
                instance.get_physical_device_memory_properties(gpu),
                instance.get_physical_device_queue_family_properties(gpu),
                instance.enumerate_physical_devices().unwrap_or_default(),
                items(info.p_queue_create_infos, info.queue_create_info_count),
                in_chain::<vk::DeviceGroupDeviceCreateInfo>(info.p_next),
            )
        };
        let answers_at_once =
            [vk::PhysicalDeviceType::DISCRETE_GPU, vk::PhysicalDeviceType::INTEGRATED_GPU]
                .contains(&properties.device_type)
                || std::env::var_os(AS_GPU_VARIABLE).is_some();
        let family = |(index, family): (u32, vk::QueueFamilyProperties)| {
            use vk::QueueFlags as Queue;
            let has_query_commands =
                family.queue_flags.intersects(Queue::GRAPHICS | Queue::COMPUTE);
            let is_transfer_only = (Queue::TRANSFER | Queue::SPARSE_BINDING | Queue::PROTECTED)
                .contains(family.queue_flags);
            let obstacles = [
                (
                    group.is_some_and(|group| group.physical_device_count > 1),
                    "it is on a group of several GPUs",
                ),
                (family.timestamp_valid_bits == 0, "its queue has no timestamps"),
                (
                    !has_query_commands && !is_transfer_only,
                    "its queue is a video, optical-flow or data-graph queue",
                ),
                (
                    !(has_query_commands || additions.host_reset && answers_at_once),
                    "neither its queue nor the host can reset and read queries",
                ),
                (set_loader_data.is_none(), "the Vulkan loader is too old"),
            ];
            Family {
                index,
                flags: family.queue_flags,
                timestamp_bits: family.timestamp_valid_bits,
                queues_made: requests
                    .iter()
                    .filter(|request| request.queue_family_index == index)
                    .map(|request| request.queue_count)
                    .sum(),
                has_query_commands,
                untimed: obstacles
                    .into_iter()
                    .find(|obstacle| obstacle.0)
                    .map(|obstacle| obstacle.1),
            }
        };
        let number = gpus.iter().position(|&listed| listed == gpu).unwrap_or(0) as u32;
        let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy();
        let id = recorder.device(BACKEND, number, &name);
        crate::rgp::start(recorder, name.contains("RADV"));
        Self {
            recorder,
            id,
            watcher: watch::add_device(recorder),
            clock: Clock::new(id, handle, properties.limits.timestamp_period, load),
            answers_at_once,
            additions,
            has_late_copies: false.into(),
            families: (0..).zip(families).map(family).collect(),
            set_loader_data,
            stock: Arc::new(Stock::new(vk.clone(), memory)),
            vk,
            objects: Objects::default(),
            pipelines: Pipelines::default(),
            swapchain: ash::khr::swapchain::DeviceFn::load(load),
            buffers: RwLock::default(),
            queues: Mutex::default(),
        }
    }

    pub fn raw_handle(&self) -> u64 {
        self.vk.handle().as_raw()
    }

    pub fn with_buffer<T>(&self, handle: u64, work: impl FnOnce(&mut Buffer) -> T) -> Option<T> {
        Some(work(&mut lock(read_lock(&self.buffers).get(&handle)?)))
    }

    pub fn change_buffers(&self, change: impl FnOnce(&mut FxHashMap<u64, Mutex<Buffer>>)) {
        change(&mut write_lock(&self.buffers));
    }

    pub fn can_reset_on_host(&self) -> bool {
        self.additions.host_reset && !self.has_late_copies.load(Relaxed)
    }

    pub fn queue(&self, handle: u64) -> Option<Arc<Queue>> {
        lock(&self.queues).iter().find(|queue| queue.handle.as_raw() == handle).cloned()
    }

    /// Records everything whose results have arrived. It never waits for the device.
    pub fn collect(&self) {
        let queues = lock(&self.queues).clone();
        queues.iter().for_each(|queue| queue.collect(self));
    }

    /// Counts what was submitted before `before_ns` by this process, and has no results yet.
    pub fn count_pending_items(&self, before_ns: u64) -> usize {
        if !self.watcher.is_in_this_process() {
            return 0;
        }
        let queues = lock(&self.queues).clone();
        queues.iter().map(|queue| queue.count_pending_items(before_ns)).sum()
    }

    pub fn watch(&self) {
        // A forked child that makes a device of its own must leave its parent's alone.
        if !self.watcher.is_in_this_process() {
            return;
        }
        let recent_ns = self.recorder.now_ns().saturating_sub(WATCH_INTERVAL.as_nanos() as u64);
        let queues = lock(&self.queues).clone();
        queues.iter().for_each(|queue| {
            queue.collect_slow(self, if self.answers_at_once { recent_ns } else { 0 })
        });
    }

    /// The program is destroying the device, so it has seen all of its work end.
    pub fn finish(&self) {
        // SAFETY: nobody else may be using the device. Our own fences may be a moment behind.
        let _ = unsafe { self.vk.device_wait_idle() };
        self.collect();
        lock(&self.queues).drain(..).for_each(|queue| queue.destroy(self));
        self.stock.destroy();
        watch::remove_device(self);
    }
}

pub fn frame() -> u64 {
    FRAME.load(Relaxed)
}
