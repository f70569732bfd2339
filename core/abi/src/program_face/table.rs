//! The recorder's plain C table. Plugins written in Rust use [`crate::Recorder`] instead.
//!
//! The library named by [`RECORDER_VARIABLE`] exports [`OPEN_SYMBOL`]. Every entry may be called from
//! any thread. Ids are never 0, and stay valid in a forked child.

use std::marker::PhantomData;

pub const RECORDER_VARIABLE: &str = "PROF_RECORDER";
/// The capture's absolute path, for plugins that put files of their own beside it.
pub const CAPTURE_VARIABLE: &str = "PROF_CAPTURE";
pub const OPEN_SYMBOL: &str = "prof_recorder_open";

/// Gives null when no run is active. Check [`Table::size`] before using an entry.
pub type Open = extern "C" fn() -> *const Table;

/// The most values that one event can carry.
pub const MAX_VALUES: usize = 32;
/// The most counters that one call can attach to a piece of work.
pub const MAX_COUNTERS: usize = 256;

/// A pointer and a length.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Slice<'a, T> {
    start: *const T,
    len: usize,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: it is a shared slice in all but layout.
unsafe impl<T: Sync> Sync for Slice<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Send for Slice<'_, T> {}

impl<'a, T> Slice<'a, T> {
    #[inline]
    pub const fn new(items: &'a [T]) -> Self {
        Self { start: items.as_ptr(), len: items.len(), borrow: PhantomData }
    }

    #[inline]
    pub fn get(self) -> &'a [T] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: made by `new`, or by a caller of the table that promises the same.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

/// Bytes that are shown as UTF-8.
pub type Text<'a> = Slice<'a, u8>;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: Text<'a>,
    /// `number`, `real`, `address` and `text` (an id from [`Table::text`]) take one value; `size` takes three.
    pub shape: Text<'a>,
}

impl<'a> Field<'a> {
    const fn new(name: &'a str, shape: &'a str) -> Self {
        Self { name: Slice::new(name.as_bytes()), shape: Slice::new(shape.as_bytes()) }
    }

    pub const fn number(name: &'a str) -> Self {
        Self::new(name, "number")
    }

    /// The bits of an `f64`. Left out of an event when it is not finite.
    pub const fn real(name: &'a str) -> Self {
        Self::new(name, "real")
    }

    pub const fn address(name: &'a str) -> Self {
        Self::new(name, "address")
    }

    /// Left out of an event when its value is 0.
    pub const fn text(name: &'a str) -> Self {
        Self::new(name, "text")
    }

    /// Three values: x, y and z. Trailing zeros are dimensions that are not used.
    pub const fn size(name: &'a str) -> Self {
        Self::new(name, "size")
    }
}

/// Nanoseconds on the device's own clock. `queued` and `submitted` are 0 where the runtime has none.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceTimes {
    pub queued: u64,
    pub submitted: u64,
    pub start: u64,
    pub end: u64,
}

/// See [`crate::Recorder`] for the meaning of each entry.
#[repr(C)]
pub struct Table {
    /// The size of this table in bytes. Entries are only ever added at the end.
    pub size: usize,
    pub now_ns: extern "C" fn() -> u64,

    pub text: extern "C" fn(text: Text) -> u32,
    pub kind: extern "C" fn(backend: Text, category: Text, fields: Slice<Field>) -> u32,
    pub name: extern "C" fn(kind: u32, name: Text) -> u32,
    pub status: extern "C" fn(backend: Text, code: i32, name: Text, is_failure: bool),
    pub device: extern "C" fn(backend: Text, number: u32, name: Text) -> u32,
    pub queue: extern "C" fn(device: u32, label: Text) -> u32,
    pub clock_sample: extern "C" fn(device: u32, device_ns: u64, host_ns: u64),

    /// Gives the call's correlation id, or 0 if it is not recorded: then do not call `leave`.
    pub enter: extern "C" fn(name: u32) -> u64,
    pub describe: extern "C" fn(kind: u32, values: Slice<u64>),
    pub leave: extern "C" fn(status: i32),
    pub current_call: extern "C" fn() -> u64,
    pub hand_off: extern "C" fn() -> u64,

    /// 0: skip this work. 1: count it. 2: time it.
    pub gate: extern "C" fn(name: u32, is_kernel: bool) -> u32,
    pub submit: extern "C" fn(name: u32, queue: u32, correlation: u64, values: Slice<u64>) -> u64,
    pub complete: extern "C" fn(work: u64, times: &DeviceTimes),
    pub complete_untimed: extern "C" fn(work: u64, status: i32),

    pub begin_range: extern "C" fn(name: u32, values: Slice<u64>) -> u64,
    pub end_range: extern "C" fn(range: u64),
    pub mark: extern "C" fn(name: u32, values: Slice<u64>),

    pub lost: extern "C" fn(backend: Text, reason: Text, count: u64),
    pub note: extern "C" fn(backend: Text, text: Text),
    pub set_paused: extern "C" fn(paused: bool),
    pub claim: extern "C" fn(resource: u64),
    pub is_claimed: extern "C" fn(resource: u64) -> bool,
    pub next_frame: extern "C" fn(),
    pub pass_label: extern "C" fn(name: u32, is_beginning: bool),
    pub counters: extern "C" fn(work: u64, kind: u32, values: Slice<u64>),
    pub name_matches: extern "C" fn(name: Text, pattern: Text) -> bool,
    pub may_record_soon: extern "C" fn(kernels_ahead: u64) -> bool,
    /// Adds `change` to the number of polling threads of all plugins, and returns the new number.
    pub count_polling_threads: extern "C" fn(change: i32) -> i32,
    /// `gate` for a kernel. Launches with equal `name` and `shape` are sampled together.
    pub gate_kernel: extern "C" fn(name: u32, shape: Slice<u64>) -> u32,
}
