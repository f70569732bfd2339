//! Runs the commands of a copy engine's queue. Its read and write pointers count bytes.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use crate::clock::now;
use crate::driver::Driver;
use crate::processor::Ring;

const NO_OP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC_ADD: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const CACHE_CONTROL: u8 = 17;

/// Runs one command. Says whether there was one that could run.
pub fn step(driver: &Driver, ring: &Ring) -> bool {
    let offset: u64 = ring.read_pointer.get(0);
    if offset >= ring.limit {
        return false;
    }
    let command = ring.start.plus(offset % ring.bytes);
    let word = |n: u64| command.get::<u32>(4 * n);
    let long = |n: u64| command.get::<u64>(4 * n);
    let target = || driver.memory.host(long(1));
    let words = match command.get(0) {
        NO_OP => 1 + (word(0) >> 16 & 0x3fff),
        COPY => {
            assert_eq!(command.get::<u8>(1), 0, "only linear SDMA copies are simulated");
            let (start, bytes) = (now(), u64::from(word(1)) + 1);
            driver.memory.copy(long(5), long(3), bytes);
            driver.log.record("copy", ring, offset, start..now(), bytes, "sdma");
            7
        }
        FENCE => {
            target().atomic32().store(word(3), Release);
            4
        }
        TRAP => {
            let _ = driver.events.set(word(1));
            2
        }
        // Without bit 31 it polls a register, to flush the host data path.
        POLL if word(0) >> 31 == 1 && target().atomic32().load(Acquire) & word(4) != word(3) => {
            return false;
        }
        POLL => 6,
        ATOMIC_ADD => {
            target().atomic64().fetch_add(long(3), SeqCst);
            8
        }
        FILL => {
            let end = long(1) + u64::from(word(4) & !3) + 4;
            driver.memory.fill(long(1), end, &word(3).to_ne_bytes());
            5
        }
        TIMESTAMP => {
            target().atomic64().store(driver.ticks(now()), Release);
            3
        }
        CACHE_CONTROL => 5,
        other => panic!("SDMA opcode {other} is not simulated"),
    };
    ring.read_pointer.atomic64().store(offset + 4 * u64::from(words), Release);
    true
}
