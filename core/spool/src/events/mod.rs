//! The records of a thread's chunks: a tag, then numbers, all as LEB128.
//!
//! Times are differences from the previous record's, and ids are implied by position, so a call takes
//! four or five bytes. All of that state starts afresh in each chunk.

mod decode;
mod encode;

pub use decode::{Decoder, List, Record};
pub use encode::{Encoder, MAX_DEPTH, Output};

/// Nanoseconds on a device's clock; `queued` and `submitted` are 0 where unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub queued: u64,
    pub submitted: u64,
    pub start: u64,
    pub end: u64,
}

pub const MAX_VALUES: usize = 32;
pub const MAX_COUNTERS: usize = 256;

/// Recent launches that a one-byte record can repeat.
pub const LAUNCH_SLOTS: usize = 32;

/// The id of a chunk's first call and of its first work. Each later one is one more.
pub fn first_id(serial: u64) -> u64 {
    const _: () = assert!(crate::PAYLOAD_BYTES <= 1 << 16);
    serial << 16
}

/// The serial of the chunk that gave out an id.
pub fn serial_of(id: u64) -> u64 {
    id / first_id(1)
}

mod tag {
    pub const LEAVE: u64 = 0;
    pub const LEAVE_WITH_STATUS: u64 = 1;
    pub const START: u64 = 2;
    pub const STILL_IN_CALL: u64 = 3;
    pub const DESCRIBE: u64 = 4;
    pub const HAND_OFF: u64 = 5;
    pub const SUBMIT: u64 = 6;
    pub const ORIGIN: u64 = 7;
    /// Plus the two flags below.
    pub const COMPLETE: u64 = 8;
    pub const HAS_ID: u64 = 1;
    pub const HAS_QUEUE_TIMES: u64 = 2;
    pub const COMPLETE_UNTIMED: u64 = 12;
    pub const BEGIN_RANGE: u64 = 13;
    pub const END_RANGE: u64 = 14;
    pub const MARK: u64 = 15;
    pub const LOST: u64 = 16;
    pub const COUNTERS: u64 = 17;
    /// Plus the slot.
    pub const SUBMIT_AGAIN: u64 = 32;
    /// Plus the name.
    pub const ENTER: u64 = SUBMIT_AGAIN + super::LAUNCH_SLOTS as u64;
}
