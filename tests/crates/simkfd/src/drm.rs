//! Enough of a render node's ioctls for the real libdrm_amdgpu to open a device.

use crate::Outcome;
use crate::address::Address;
use crate::clock::TICK_NS;

pub const IOCTL_TYPE: u8 = b'd';

const VERSION: u8 = 0x00;
const GET_CLIENT: u8 = 0x05;
const AMDGPU_INFO: u8 = 0x45;

const INFO_ACCEL_WORKING: u32 = 0x00;
const INFO_READ_REGISTER: u32 = 0x15;
const INFO_DEVICE: u32 = 0x16;

pub fn ioctl(number: u8, arguments: Address) -> Outcome {
    match number {
        VERSION => version(arguments),
        // Not authenticated.
        GET_CLIENT => arguments.set(4, 0i32),
        AMDGPU_INFO => info(arguments)?,
        _ => return Err(libc::EINVAL),
    }
    Ok(())
}

fn version(arguments: Address) {
    arguments.set(0, [3i32, 57, 0]);
    for (offset, text) in [(16, "amdgpu"), (32, "0"), (48, "simkfd")] {
        let (room, target) = (arguments.get::<usize>(offset), arguments.follow(offset + 8));
        if target.0 != 0 {
            let count = room.min(text.len());
            target.bytes(count as u64).copy_from_slice(&text.as_bytes()[..count]);
        }
        arguments.set(offset, text.len());
    }
}

fn info(arguments: Address) -> Outcome {
    let mut bytes = [0u8; 1024];
    let answer = Address(bytes.as_mut_ptr() as u64);
    match arguments.get(12) {
        INFO_ACCEL_WORKING => answer.set(0, 1u32),
        INFO_READ_REGISTER => {}
        INFO_DEVICE => {
            // Fields of `drm_amdgpu_info_device`.
            let (device_id, pci_revision, family, engines, arrays) = (0x740f, 2, 141, 2, 1);
            let counter_khz = (1_000_000 / TICK_NS) as u32;
            answer.set(0, [device_id, 0, 0, pci_revision, family, engines, arrays, counter_khz]);
            let (compute_units, address_range, alignment) = (8u32, [1u64 << 21, 1 << 47], 4096u32);
            answer.set(48, compute_units);
            answer.set(144, address_range);
            answer.set(160, alignment);
        }
        _ => return Err(libc::EINVAL),
    }
    let room = u64::from(arguments.get::<u32>(8));
    arguments.follow(0).bytes(room).fill(0);
    arguments.follow(0).copy_from(answer, room.min(bytes.len() as u64));
    Ok(())
}
