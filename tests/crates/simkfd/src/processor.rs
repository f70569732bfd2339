//! The queues, and the one thread that advances them all.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::{Mutex, Once};
use std::time::Duration;

use crate::address::Address;
use crate::aql::{self, Running};
use crate::clock::now;
use crate::counters::Counters;
use crate::driver::Driver;
use crate::kernels::KernelCache;
use crate::settings::{GPU_ID_BASE, MAX_GPUS};
use crate::{Outcome, os, sdma};

/// GPU `n` has its doorbells at file offset `n << 46`; libhsakmt 5.2 needs the low 32 bits clear.
const DOORBELL_SHIFT: u32 = 46;
const NOT_RUNG: u64 = u64::MAX;
const RAW_PM4_QUEUE: u32 = 0;
const AQL_QUEUE: u32 = 2;
const PACKETS_PER_TURN: usize = 64;

pub struct Ring {
    pub id: usize,
    /// The KFD node, from 1.
    pub gpu: usize,
    pub start: Address,
    pub bytes: u64,
    pub read_pointer: Address,
    write_pointer: Address,
    /// The write pointer at the last doorbell.
    pub limit: u64,
    /// The firmware reads the queue's profiling bit at its first packet, and again only after an update.
    pub is_profiling: Option<bool>,
}

struct Queue {
    ring: Ring,
    is_compute: bool,
    is_paused: bool,
    running: Option<Running>,
}

#[derive(Default)]
pub struct Gpu {
    pub counters: Counters,
    pub kernels: KernelCache,
    /// How many kernels have started that wait for a partner.
    pub arrivals: u64,
    /// A slot for each queue id.
    doorbells: Option<Address>,
}

#[derive(Default)]
struct State {
    queues: BTreeMap<usize, Queue>,
    gpus: [Gpu; MAX_GPUS + 1],
}

pub struct Processor {
    state: Mutex<State>,
    thread: Once,
}

impl Default for Processor {
    fn default() -> Self {
        Self { state: Mutex::default(), thread: Once::new() }
    }
}

impl Processor {
    /// Takes a `kfd_ioctl_create_queue_args`.
    pub fn create_queue(&self, driver: &'static Driver, arguments: Address) -> Outcome {
        let [start, write_pointer, read_pointer] = arguments.get::<[u64; 3]>(0).map(Address);
        let [bytes, gpu_id, kind]: [u32; 3] = arguments.get(32);
        let gpu = gpu_id.wrapping_sub(GPU_ID_BASE) as usize;
        if !(1..=driver.settings.render_nodes.len()).contains(&gpu) || kind == RAW_PM4_QUEUE {
            return Err(libc::EINVAL);
        }
        let queues = &mut self.state.lock().unwrap().queues;
        let id = (0..driver.settings.max_queues).find(|id| !queues.contains_key(id));
        let id = id.ok_or(libc::ENOMEM)?;
        let ring = Ring {
            id,
            gpu,
            start,
            bytes: bytes.into(),
            read_pointer,
            write_pointer,
            limit: 0,
            is_profiling: None,
        };
        queues.insert(
            id,
            Queue { ring, is_compute: kind == AQL_QUEUE, is_paused: false, running: None },
        );
        arguments.set(24, (gpu << DOORBELL_SHIFT) + id * 8);
        arguments.set(52, id as u32);
        self.thread.call_once(|| os::spawn_device_thread(|| driver.processor.run(driver)));
        Ok(())
    }

    pub fn destroy_queue(&self, id: u32) -> Outcome {
        self.state.lock().unwrap().queues.remove(&(id as usize)).map(drop).ok_or(libc::EINVAL)
    }

    pub fn update_queue(&self, id: u32, is_paused: bool) -> Outcome {
        let queues = &mut self.state.lock().unwrap().queues;
        let queue = queues.get_mut(&(id as usize)).ok_or(libc::EINVAL)?;
        (queue.is_paused, queue.ring.is_profiling) = (is_paused, None);
        Ok(())
    }

    /// The runtime has mapped part of `/dev/kfd`, which may be a GPU's doorbells.
    pub fn mapped(&self, address: Address, bytes: u64, file_offset: u64) {
        let gpu = (file_offset >> DOORBELL_SHIFT) as usize;
        if (1..=MAX_GPUS).contains(&gpu) {
            address.bytes(bytes).fill(0xff);
            self.state.lock().unwrap().gpus[gpu].doorbells = Some(address);
        }
    }

    /// A runtime that shuts down gives up its doorbells, and maps others when it starts again.
    pub fn freed(&self, buffer: Address) {
        for gpu in &mut self.state.lock().unwrap().gpus {
            gpu.doorbells.take_if(|doorbells| *doorbells == buffer);
        }
    }

    /// A doorbell is a plain store, so it has to be polled.
    fn run(&self, driver: &Driver) {
        let mut last_work = 0;
        loop {
            if self.give_each_queue_a_turn(driver) {
                last_work = now();
                continue;
            }
            driver.log.flush();
            // Yielding instead would lose whole time slices to the runtimes' spinning waiters.
            let is_busy = now() - last_work < 50_000_000;
            std::thread::sleep(Duration::from_micros(if is_busy { 20 } else { 500 }));
        }
    }

    fn give_each_queue_a_turn(&self, driver: &Driver) -> bool {
        let State { queues, gpus } = &mut *self.state.lock().unwrap();
        let mut steps = 0;
        for Queue { ring, is_compute, is_paused, running } in queues.values_mut() {
            let gpu = &mut gpus[ring.gpu];
            let Some(doorbells) = gpu.doorbells.filter(|_| !*is_paused) else { continue };
            let doorbell = doorbells.plus(8 * ring.id as u64).atomic64();
            if doorbell.load(Acquire) != NOT_RUNG {
                doorbell.store(NOT_RUNG, SeqCst);
                ring.limit = ring.write_pointer.atomic64().load(SeqCst);
            }
            let step = |_: &usize| match is_compute {
                true => aql::step(driver, gpu, ring, running),
                false => sdma::step(driver, ring),
            };
            steps += (0..PACKETS_PER_TURN).take_while(step).count();
        }
        steps != 0
    }
}
