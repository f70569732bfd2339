//! The ioctls of `/dev/kfd`. They are matched by number alone, because their structs grow.

use crate::address::Address;
use crate::driver::Driver;
use crate::settings::GPU_ID_BASE;
use crate::{Outcome, clock, os};

pub const IOCTL_TYPE: u8 = b'K';

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOCATE_MEMORY: u8 = 0x16;
const FREE_MEMORY: u8 = 0x17;
const MAP_MEMORY: u8 = 0x18;
const UNMAP_MEMORY: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;

pub fn ioctl(driver: &'static Driver, number: u8, arguments: Address) -> Outcome {
    let Driver { memory, events, processor, .. } = driver;
    match number {
        CREATE_QUEUE => processor.create_queue(driver, arguments)?,
        DESTROY_QUEUE => processor.destroy_queue(arguments.get(0))?,
        UPDATE_QUEUE => processor.update_queue(arguments.get(8), arguments.get::<u32>(16) == 0)?,
        CREATE_EVENT => events.create(arguments)?,
        DESTROY_EVENT => events.destroy(arguments.get(0))?,
        SET_EVENT => events.set(arguments.get(0))?,
        RESET_EVENT => events.reset(arguments.get(0))?,
        WAIT_EVENTS => events.wait(arguments)?,
        ALLOCATE_MEMORY => memory.allocate(arguments)?,
        FREE_MEMORY => {
            processor.freed(arguments.follow(0));
            memory.free(arguments.get(0))?;
        }
        // Every device that was asked for succeeds.
        MAP_MEMORY | UNMAP_MEMORY => arguments.set(20, arguments.get::<u32>(16)),
        GET_VERSION => arguments.set(0, [1u32, 14]),
        GET_CLOCK_COUNTERS => {
            let (now, cpu) = (clock::now(), os::clock_ns(libc::CLOCK_MONOTONIC_RAW));
            arguments.set(0, [driver.ticks(now), cpu, now, 1_000_000_000]);
        }
        GET_PROCESS_APERTURES => apertures(driver.settings.render_nodes.len() as u32, arguments),
        AVAILABLE_MEMORY => arguments.set(0, 8u64 << 30),
        SET_XNACK_MODE if arguments.get::<i32>(0) > 0 => return Err(libc::EPERM),
        SET_XNACK_MODE => arguments.set(0, 0i32),
        // gfx9 has no tile tables.
        GET_TILE_CONFIG => arguments.set(16, [0u32, 0]),
        ACQUIRE_VM
        | SET_MEMORY_POLICY
        | SET_SCRATCH_BACKING_VA
        | SET_TRAP_HANDLER
        | SET_CU_MASK => {}
        _ => return Err(libc::EINVAL),
    }
    Ok(())
}

fn apertures(gpus: u32, arguments: Address) {
    let (lds, scratch, span) = (1u64 << 48, 2u64 << 48, u64::from(u32::MAX));
    for n in 0..gpus.min(arguments.get(8)) {
        let gpu_id = u64::from(GPU_ID_BASE + 1 + n);
        let aperture = [lds, lds + span, scratch, scratch + span, 1 << 16, (1 << 47) - 1, gpu_id];
        arguments.follow(0).set(u64::from(n) * size_of_val(&aperture) as u64, aperture);
    }
    arguments.set(8, gpus);
}
