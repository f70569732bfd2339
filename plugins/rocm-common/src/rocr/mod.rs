//! The edge between this crate and ROCr: its tables of functions, and the memory that it shares with
//! the GPU.

pub(crate) mod aqlprofile;
mod generated;
mod packet;
pub(crate) mod queries;
mod signal;
mod table;

pub use generated::STATUSES;
pub(crate) use packet::{DispatchIdentity, Marker, Packet, PacketKind, RingBuffer};
pub(crate) use signal::Signal;
pub use table::{ApiTable, FUNCTION_COUNT, Function, call_address, function, next_address, slot};
pub(crate) use table::{call, is_present};

pub const SUCCESS: u32 = 0;
pub const ERROR: u32 = 0x1000;
pub const OUT_OF_RESOURCES: u32 = 0x1008;

/// Reads a result that ROCr has written, or an argument that the program has passed, by its address.
///
/// # Safety
/// `address` must point to a `T`.
pub unsafe fn read<T: Copy>(address: u64) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read_unaligned() }
}
