//! Times kernels and copies on ROCr, AMD's HSA runtime.
//!
//! The HSA and HIP plugins each carry their own copy of this crate, and describe themselves to it as
//! a [`Layer`]. Every queue and copy belongs to one layer, so work is recorded once.

mod calls;
mod causes;
mod counting;
pub mod doctor;
mod gpu;
mod hooks;
mod kernels;
mod lane;
mod layer;
mod loans;
pub mod os;
mod queue;
mod registry;
pub mod rocr;
mod session;
pub mod settings;
mod timebase;

pub use calls::TracedCall;
pub use causes::{note_no_gpu, note_wrong_target};
pub use gpu::{Gpu, is_device_memory};
pub use layer::{Direction, Kinds, Layer, Origin, Transfer};
pub use session::{is_counting, load, unload};
