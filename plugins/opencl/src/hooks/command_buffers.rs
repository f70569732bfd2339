//! `cl_khr_command_buffer`. Drivers time a command buffer only as a whole, so each enqueue is one event.
//!
//! On PoCL and on Intel's CPU runtime, the event of an enqueue spans only a marker that follows the buffer's
//! commands. So the start is taken from a marker of ours that precedes them.

use std::sync::atomic::Ordering::Relaxed;

use prof_abi::{Call, Field, Gate, Kind, NameId, lock};

use super::commands::{KERNEL, get_launch_sizes};
use super::enqueue::{Enqueued, Plan};
use super::extensions::count_lost_command;
use crate::api::*;
use crate::driver::accepted;
use crate::key::Key;
use crate::queue::Queue;
use crate::state::state;
use crate::{BACKEND, completion};

const COUNT_FIELDS: &[Field] = &[Field::number("commands"), Field::number("kernels")];
static WITH_KERNELS: Kind = Kind::new(BACKEND, "kernel", COUNT_FIELDS);
static WITHOUT_KERNELS: Kind = Kind::new(BACKEND, "command", COUNT_FIELDS);

const MAX_LISTED_KERNELS: usize = 4;

#[derive(Clone, Default)]
pub struct CommandBuffer {
    /// The program's own.
    reference_count: u32,
    first_queue: Handle,
    queue_count: u32,
    /// Barriers are not counted.
    command_count: u64,
    kernel_count: u64,
    /// Distinct, and at most one more than `MAX_LISTED_KERNELS`.
    kernel_names: Vec<String>,
    /// The grid and workgroup of the last kernel.
    launch_sizes: [u64; 6],
    /// Set by the first enqueue, before which the buffer is finalised.
    name: Option<NameId>,
}

/// What one enqueue of a buffer records.
struct Replay {
    plan: Plan,
    queue: Handle,
    queue_count: u32,
    values: Vec<u64>,
}

impl CommandBuffer {
    /// Such a buffer is recorded as a launch of that kernel.
    fn is_one_kernel(&self) -> bool {
        self.command_count == 1 && self.kernel_count == 1
    }

    fn define_name(&self, api: &Api) -> NameId {
        if self.kernel_count == 0 {
            return api.recorder.name(&WITHOUT_KERNELS, "CommandBuffer");
        }
        if self.is_one_kernel() {
            return api.recorder.name(&KERNEL, &self.kernel_names[0]);
        }
        let mut names: Vec<&str> = self.kernel_names.iter().map(String::as_str).collect();
        if let Some(surplus) = names.get_mut(MAX_LISTED_KERNELS) {
            *surplus = "...";
        }
        api.recorder.name(&WITH_KERNELS, &format!("CommandBuffer[{}]", names.join(", ")))
    }

    fn get_values(&self) -> Vec<u64> {
        if self.is_one_kernel() {
            self.launch_sizes.into()
        } else {
            vec![self.command_count, self.kernel_count]
        }
    }
}

fn with_buffer<T>(handle: Handle, action: impl FnOnce(&mut CommandBuffer) -> T) -> Option<T> {
    lock(&state().command_buffers).get_mut(&Key::new(handle)).map(action)
}

fn register_buffer(handle: Handle, queues: &[Handle], contents: CommandBuffer) {
    let Some(&first_queue) = queues.first() else { return };
    let queue_count = queues.len() as u32;
    let buffer = CommandBuffer { reference_count: 1, first_queue, queue_count, ..contents };
    lock(&state().command_buffers).insert(Key::new(handle), buffer);
}

pub fn add_command(handle: Handle) {
    with_buffer(handle, |buffer| buffer.command_count += 1);
}

/// An update of mutable commands may have changed them.
pub fn forget_launch_sizes(handle: Handle) {
    with_buffer(handle, |buffer| buffer.launch_sizes = [0; 6]);
}

impl clCreateCommandBufferKHR {
    pub fn afterwards(self, _: &'static Api, handle: Handle) {
        if handle != 0 {
            register_buffer(
                handle,
                accepted(self.queues, self.num_queues),
                CommandBuffer::default(),
            );
        }
    }
}

impl clRemapCommandBufferKHR {
    pub fn afterwards(self, _: &'static Api, handle: Handle) {
        if handle != 0
            && let Some(contents) = with_buffer(self.command_buffer, |buffer| buffer.clone())
        {
            let contents = CommandBuffer { name: None, ..contents };
            register_buffer(handle, accepted(self.queues, self.num_queues), contents);
        }
    }
}

impl clRetainCommandBufferKHR {
    pub fn afterwards(self, _: &'static Api, status: i32) {
        if status == SUCCESS {
            with_buffer(self.command_buffer, |buffer| buffer.reference_count += 1);
        }
    }
}

impl clReleaseCommandBufferKHR {
    /// Counted first: once it is released, another thread may get the same address.
    pub fn intercept(self, api: &'static Api, _: &Call) -> i32 {
        api.guard(|| {
            let mut buffers = lock(&state().command_buffers);
            let key = Key::new(self.command_buffer);
            let Some(buffer) = buffers.get_mut(&key) else { return };
            buffer.reference_count -= 1;
            if buffer.reference_count == 0 {
                buffers.remove(&key);
            }
        });
        api.forward(self)
    }
}

impl clGetCommandBufferInfoKHR {
    /// Its state tells the program when it has ended.
    pub fn afterwards(self, _: &'static Api, _: i32) {
        let handle = with_buffer(self.command_buffer, |buffer| buffer.first_queue);
        if let Some(queue) = handle.and_then(Queue::known) {
            completion::collect_with_dependencies(&queue, &[]);
        }
    }
}

impl clCommandNDRangeKernelKHR {
    pub fn afterwards(self, api: &'static Api, status: i32) {
        if status != SUCCESS {
            return;
        }
        let name = api.kernel_name(self.kernel).unwrap_or_default();
        with_buffer(self.command_buffer, |buffer| {
            buffer.command_count += 1;
            buffer.kernel_count += 1;
            buffer.launch_sizes =
                get_launch_sizes(self.work_dim, self.global_work_size, self.local_work_size);
            let names = &mut buffer.kernel_names;
            if names.len() <= MAX_LISTED_KERNELS && !names.contains(&name) {
                names.push(name);
            }
        });
    }
}

impl clEnqueueCommandBufferKHR {
    pub fn intercept(mut self, api: &'static Api, call: &Call) -> i32 {
        let Some(mut replay) = api.guard(|| self.plan_replay(api)).flatten() else {
            let status = api.forward(self);
            if status == SUCCESS {
                api.guard(|| count_lost_command(api, call, Self::NAME));
            }
            return status;
        };
        let host_ns = api.recorder.now_ns();
        let needs_marker = replay.plan.gate == Gate::Time;
        let start_marker = if needs_marker { self.enqueue_marker(api, &replay) } else { None };
        let is_untimed = needs_marker && start_marker.is_none();
        if is_untimed {
            replay.plan.gate = Gate::Count;
        }
        let mut own_event = 0;
        let is_own_event = replay.plan.gate == Gate::Time && self.event.is_null();
        if is_own_event {
            self.event = &raw mut own_event;
        }
        let status = api.forward(self);
        api.guard(|| {
            if status != SUCCESS {
                if let Some(event) = start_marker {
                    api.forward(clReleaseEvent { event });
                }
                return;
            }
            let event = accepted(self.event, 1).first().copied().unwrap_or(0);
            let wait_list = accepted(self.event_wait_list, self.num_events_in_wait_list);
            let enqueued = Enqueued { event, is_own_event, host_ns, wait_list, start_marker };
            replay.plan.submit(call, &replay.values, enqueued);
            if is_untimed {
                let reason = "command buffers on an out-of-order queue or on several queues are counted but not timed";
                api.recorder.lost(BACKEND, reason, 1);
            }
        });
        status
    }

    /// `None` if the buffer or its queue is unknown.
    fn plan_replay(&self, api: &'static Api) -> Option<Replay> {
        let (name, shape, values, first_queue, queue_count) =
            with_buffer(self.command_buffer, |buffer| {
                let name = buffer.name.unwrap_or_else(|| buffer.define_name(api));
                buffer.name = Some(name);
                let shape = (buffer.kernel_count > 0).then_some(buffer.launch_sizes);
                (name, shape, buffer.get_values(), buffer.first_queue, buffer.queue_count)
            })?;
        let queue = accepted(self.queues, self.num_queues).first().copied().unwrap_or(first_queue);
        let plan = Plan::new(Queue::of(api, queue)?, name, shape.as_ref());
        Some(Replay { plan, queue, queue_count, values })
    }

    /// A marker that ends when the buffer can start. Only one in-order queue has such a moment.
    fn enqueue_marker(&self, api: &Api, replay: &Replay) -> Option<Handle> {
        if replay.queue_count > 1 || replay.plan.queue.is_out_of_order.load(Relaxed) {
            return None;
        }
        let mut event = 0;
        let status = api.forward(clEnqueueMarkerWithWaitList {
            command_queue: replay.queue,
            num_events_in_wait_list: self.num_events_in_wait_list,
            event_wait_list: self.event_wait_list,
            event: &raw mut event,
        });
        (status == SUCCESS).then_some(event)
    }
}
