//! Buffers. Device memory is host memory at the same address.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::address::Address;
use crate::{Outcome, os};

const VRAM: u32 = 1 << 0;
const USER_POINTER: u32 = 1 << 2;

#[derive(Clone, Copy)]
pub struct Buffer {
    pub start: u64,
    pub is_vram: bool,
    size: u64,
    /// Pinned memory of the program has a GPU address that differs from this one.
    host: u64,
}

/// By GPU address, which is also the buffer's handle.
#[derive(Default)]
pub struct Memory(Mutex<BTreeMap<u64, Buffer>>);

impl Memory {
    /// Takes a `kfd_ioctl_alloc_memory_of_gpu_args`.
    pub fn allocate(&self, arguments: Address) -> Outcome {
        let [start, size, _, user_address]: [u64; 4] = arguments.get(0);
        let flags: u32 = arguments.get(36);
        if start == 0 {
            return Err(libc::EINVAL); // The virtual memory API is not simulated.
        }
        let host = if flags & USER_POINTER != 0 {
            user_address
        } else if os::back_with_memory(start, size) {
            arguments.set(24, 0u64);
            start
        } else {
            return Err(libc::ENOMEM);
        };
        arguments.set(16, start);
        let buffer = Buffer { start, is_vram: flags & VRAM != 0, size, host };
        self.0.lock().unwrap().insert(start, buffer);
        Ok(())
    }

    pub fn free(&self, handle: u64) -> Outcome {
        self.0.lock().unwrap().remove(&handle).map(drop).ok_or(libc::EINVAL)
    }

    pub fn buffer_at(&self, address: u64) -> Buffer {
        let buffers = self.0.lock().unwrap();
        let mut below = buffers.range(..=address).rev().map(|(_, buffer)| *buffer);
        below
            .find(|buffer| address - buffer.start < buffer.size)
            .unwrap_or_else(|| panic!("GPU access to unmapped address {address:#x}"))
    }

    pub fn host(&self, address: u64) -> Address {
        let buffer = self.buffer_at(address);
        Address(buffer.host + (address - buffer.start))
    }

    pub fn copy(&self, target: u64, source: u64, bytes: u64) {
        if bytes != 0 {
            self.host(target).copy_from(self.host(source), bytes);
        }
    }

    pub fn fill(&self, start: u64, end: u64, pattern: &[u8]) {
        let slots = self.host(start).bytes(end - start).chunks_exact_mut(pattern.len());
        slots.for_each(|slot| slot.copy_from_slice(pattern));
    }
}
