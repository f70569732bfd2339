//! Runs the packets of a compute queue, one at a time.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use crate::address::Address;
use crate::clock::now;
use crate::driver::Driver;
use crate::kernels::{self, Fate, Kernel};
use crate::processor::{Gpu, Ring};
use crate::settings::GPU_ID_BASE;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;
const VENDOR_DISPATCH: u8 = 3;

/// From `amd_queue_t::read_dispatch_id` to its `queue_properties`, and the bit that asks for times.
const QUEUE_PROPERTIES: u64 = 52;
const PROFILING: u32 = 1 << 3;
const START_TICKS: u64 = 32;
const END_TICKS: u64 = 40;
const FAULT_ADDRESS: u64 = 0xdead_0000;

/// The packet in progress.
pub struct Running {
    packet: [u64; 8],
    index: u64,
    start: u64,
    kernel: Option<Kernel>,
    has_timestamps: bool,
    /// For a kernel that waits for a partner: the GPU's arrivals once that has come.
    meeting: u64,
}

impl Running {
    fn packet(&self) -> Address {
        Address(self.packet.as_ptr() as u64)
    }

    fn stamp(&self, driver: &Driver, field: u64, time: u64) {
        let signal = self.packet().follow(56);
        if signal.0 != 0 && self.has_timestamps {
            signal.plus(field).atomic64().store(driver.ticks(time), Release);
        }
    }

    fn is_dispatch(&self) -> bool {
        let packet = self.packet();
        matches!((packet.get(0), packet.get(2)), (DISPATCH, _) | (VENDOR, VENDOR_DISPATCH))
    }

    /// In work-items. The vendor's dispatch packet has clusters, and workgroups for each cluster.
    fn grid(&self) -> [u32; 3] {
        let packet = self.packet();
        if packet.get::<u8>(0) == DISPATCH {
            return packet.get(12);
        }
        let clusters = [packet.get(12), packet.get::<u16>(16).into(), packet.get::<u16>(18).into()];
        let (cluster_size, workgroup): ([u8; 3], [u16; 3]) = (packet.get(20), packet.get(4));
        let get_size =
            |axis: usize| -> u32 { u32::from(cluster_size[axis]) * u32::from(workgroup[axis]) };
        std::array::from_fn(|axis| get_size(axis).strict_mul(clusters[axis]))
    }

    fn work_items(&self) -> u64 {
        self.grid().map(u64::from).iter().product()
    }
}

/// Takes the next packet or finishes the current one. Says whether anything happened.
pub fn step(
    driver: &Driver,
    gpu: &mut Gpu,
    ring: &mut Ring,
    current: &mut Option<Running>,
) -> bool {
    let was_idle = current.is_none();
    if was_idle {
        *current = take(driver, gpu, ring);
    }
    let Some(running) = current else { return false };
    let Some(end) = advance(driver, gpu, ring, running) else { return was_idle };
    let signal = running.packet().follow(56);
    if signal.0 != 0 {
        running.stamp(driver, END_TICKS, end);
        // Read first: the signal may be freed right after the decrement.
        let event = (signal.get::<u64>(16) != 0).then(|| signal.get(24));
        signal.plus(8).atomic64().fetch_sub(1, SeqCst);
        event.map(|id| driver.events.set(id));
    }
    *current = None;
    true
}

fn take(driver: &Driver, gpu: &mut Gpu, ring: &mut Ring) -> Option<Running> {
    let index = ring.read_pointer.get(0);
    let slot = ring.start.plus(index * 64 % ring.bytes);
    if index >= ring.limit || slot.atomic32().load(Acquire) as u8 == INVALID {
        return None;
    }
    let properties = ring.read_pointer.get::<u32>(QUEUE_PROPERTIES);
    let has_timestamps = *ring.is_profiling.get_or_insert(properties & PROFILING != 0);
    let (packet, start) = (slot.get(0), now());
    let mut running = Running { packet, index, start, kernel: None, has_timestamps, meeting: 0 };
    // As on hardware, the slot is free before the work completes.
    slot.set(0, u16::from(INVALID));
    ring.read_pointer.atomic64().store(index + 1, Release);

    let packet = running.packet();
    if running.is_dispatch() {
        let kernel = gpu.kernels.get(driver, packet.get(32));
        kernels::emulate(&driver.memory, &kernel.name, packet.follow(40), packet.get(12));
        let log = |kind| {
            driver.log.record(
                kind,
                ring,
                index,
                running.start..0,
                running.work_items(),
                &kernel.name,
            );
            driver.log.flush();
        };
        match kernel.fate {
            Fate::EndsAfter(_) | Fate::Meets => {}
            Fate::Hangs => log("hang"),
            Fate::Faults => {
                log("fault");
                driver.events.raise_memory_fault(FAULT_ADDRESS, GPU_ID_BASE + ring.gpu as u32);
            }
        }
        if let Fate::Meets = kernel.fate {
            gpu.arrivals += 1;
            running.meeting = gpu.arrivals.next_multiple_of(2);
        }
        running.has_timestamps &= !kernel.name.contains("_untimed");
        running.kernel = Some(kernel);
    }
    running.stamp(driver, START_TICKS, running.start);
    Some(running)
}

/// The time at which the packet ended, if it has.
fn advance(driver: &Driver, gpu: &mut Gpu, ring: &Ring, running: &Running) -> Option<u64> {
    let (packet, start) = (running.packet(), running.start);
    if let Some(kernel) = &running.kernel {
        let ns = match kernel.fate {
            Fate::EndsAfter(ns) => ns,
            Fate::Meets if gpu.arrivals >= running.meeting => now() - start,
            _ => return None,
        };
        if ns != 0 && now() < start + ns {
            return None;
        }
        gpu.counters.count_kernel(running.grid(), packet.get(4), ns);
        let size = running.work_items();
        driver.log.record("kernel", ring, running.index, start..start + ns, size, &kernel.name);
        return Some(start + ns);
    }

    let value_of = |signal: u64| Address(signal).plus(8).atomic64().load(Acquire) as i64;
    let mut dependencies = packet.get::<[u64; 5]>(8).into_iter().filter(|&signal| signal != 0);
    let (name, is_open) = match (packet.get(0), packet.get(2)) {
        (BARRIER_AND, _) => ("and", dependencies.all(|signal| value_of(signal) == 0)),
        (BARRIER_OR, _) => {
            let has_none = dependencies.clone().next().is_none();
            ("or", has_none || dependencies.any(|signal| value_of(signal) == 0))
        }
        (VENDOR, VENDOR_PM4) => {
            gpu.counters.run_pm4(packet, &driver.memory, &mut gpu.kernels);
            ("pm4", true)
        }
        (VENDOR, VENDOR_BARRIER_VALUE) if packet.get::<u64>(8) != 0 => {
            let order = (value_of(packet.get(8)) & packet.get::<i64>(24)).cmp(&packet.get(16));
            let conditions = [order.is_eq(), order.is_ne(), order.is_lt(), order.is_ge()];
            ("value", conditions[packet.get::<u32>(32) as usize])
        }
        (VENDOR, _) => ("value", true),
        (other, _) => panic!("bad AQL packet type {other}"),
    };
    let end = is_open.then(now)?;
    driver.log.record("barrier", ring, running.index, start..end, 0, name);
    Some(end)
}
