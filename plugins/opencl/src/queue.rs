//! A command queue, and the commands on it whose end we have not seen.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use prof_abi::{DeviceClock, DeviceId, QueueId, Watcher, lock, read_lock, write_lock};

use crate::api::{Api, Handle};
use crate::backlog::{Backlog, Pending};
use crate::key::Key;
use crate::recent::{self, Recent};
use crate::state::state;
use crate::{BACKEND, driver};

pub const OUT_OF_ORDER: u64 = 1;
pub const PROFILING: u64 = 2;
pub const ON_DEVICE: u64 = 4;

pub struct Device {
    id: DeviceId,
    pub clock: DeviceClock,
    /// Its kernels may then enqueue others.
    pub has_device_queue: AtomicBool,
}

/// The launch path's side of a queue. Its lock is never held while the driver is called.
#[derive(Default)]
pub struct Incoming {
    pub commands: VecDeque<Pending>,
    /// Whether the queue is on the collector's list.
    pub is_listed: bool,
}

/// A thread counts its own references to a queue, which takes no atomic operation.
pub type Local = Rc<Arc<Queue>>;

pub struct Queue {
    pub api: &'static Api,
    pub id: QueueId,
    /// Unique in the process.
    pub number: u32,
    pub watcher: &'static Watcher,
    pub device: Arc<Device>,
    pub has_profiling: bool,
    /// A lower layer records its kernels, with their counters.
    pub leaves_kernels: bool,
    pub is_out_of_order: AtomicBool,
    /// The program did not ask for profiling, and must not see that it is on.
    pub hides_profiling: AtomicBool,
    /// The program's own list, if we gave the driver another.
    pub own_properties: Option<Vec<u64>>,
    /// Some command waited for an event, so its end may prove that other queues' commands ended.
    pub has_dependencies: AtomicBool,
    /// The backlog's `removed_count` when the dependencies on other queues were last collected.
    pub resolved_count: AtomicU64,
    /// On an out-of-order queue, the event of the barrier that later commands wait for; else 0.
    pub last_barrier: AtomicUsize,
    pub incoming: Mutex<Incoming>,
    /// Held while the driver is asked about the commands.
    pub backlog: Mutex<Backlog>,
    /// A thread has had to wait for `backlog`.
    pub is_contended: AtomicBool,
}

impl Queue {
    #[inline]
    pub fn known(handle: Handle) -> Option<Arc<Self>> {
        read_lock(&state().queues).get(&Key::new(handle)).cloned()
    }

    /// For launches and waits. It also finds queues that an extension function made, past our hooks.
    #[inline]
    pub fn of(api: &'static Api, handle: Handle) -> Option<Local> {
        thread_local! {
            static RECENT: Recent<Local> = const { Recent::new() };
        }
        Recent::get(&RECENT, handle, || {
            Self::known(handle).or_else(|| Self::register(api, handle, false, None)).map(Rc::new)
        })
    }

    pub fn register(
        api: &'static Api,
        handle: Handle,
        hides_profiling: bool,
        own_properties: Option<Vec<u64>>,
    ) -> Option<Arc<Self>> {
        let (properties, device) =
            (api.queue_properties(handle)?, device(api, api.queue_device(handle)?));
        let library = driver::claim_library_of(api.recorder, driver::dispatch_table(handle).addr());
        let is_out_of_order = properties & OUT_OF_ORDER != 0;
        device.has_device_queue.fetch_or(properties & ON_DEVICE != 0, Relaxed);
        let collector = &state().collector;
        collector.has_out_of_order_queue.fetch_or(is_out_of_order, Relaxed);
        let number = collector.next_queue_number();
        let label =
            format!("queue {number}{}", if is_out_of_order { " (out of order)" } else { "" });
        let queue = Arc::new(Self {
            api,
            id: api.recorder.queue(device.id, &label),
            number,
            watcher: collector.get_watcher(api.recorder),
            device,
            has_profiling: properties & PROFILING != 0,
            leaves_kernels: library
                .is_some_and(|library| api.recorder.are_kernels_claimed(library)),
            is_out_of_order: is_out_of_order.into(),
            hides_profiling: hides_profiling.into(),
            own_properties,
            has_dependencies: false.into(),
            resolved_count: 0.into(),
            last_barrier: 0.into(),
            incoming: Mutex::default(),
            backlog: Mutex::default(),
            is_contended: false.into(),
        });
        write_lock(&state().queues).insert(Key::new(handle), queue.clone());
        recent::forget_all();
        Some(queue)
    }

    pub fn hides_profiling(&self) -> bool {
        self.hides_profiling.load(Relaxed)
    }
}

fn device(api: &Api, handle: Handle) -> Arc<Device> {
    if let Some(known) = lock(&state().devices).get(&handle) {
        return known.clone();
    }
    let (number, name) =
        (api.device_number(handle).unwrap_or(0), api.device_name(handle).unwrap_or_default());
    let id = api.recorder.device(BACKEND, number as u32, name.trim());
    let device =
        Arc::new(Device { id, clock: DeviceClock::new(id), has_device_queue: false.into() });
    lock(&state().devices).entry(handle).or_insert(device).clone()
}
