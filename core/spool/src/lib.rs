//! The spool: one file of fixed-size chunks, mapped by `prof` and by every process of a run.
//!
//! A thread claims a chunk, appends records and publishes each with one store, so whatever kills it
//! leaves only whole records. Chunks are packed into the capture byte for byte: the record encoding
//! in [`events`] and [`Definition`] is the capture's too, and `docs/capture-format.md` describes it.

mod chunk;
mod clock;
mod control;
mod definition;
pub mod events;
mod file;
mod flight;
mod process;
mod sys;
mod window;

pub use chunk::{CHUNK_BYTES, Chunk, ChunkInfo, ChunkWriter, PAYLOAD_BYTES, Stream};
pub use clock::{Anchor, Ticker, now_ns};
pub use control::{Control, Shortage};
pub use definition::{Definition, MAX_TEXT_BYTES, demangle};
pub use file::{MAX_SPOOL_BYTES, Presence, Spool};
pub use flight::{FlightState, MAX_PINNED_CHUNKS};
pub use process::{ProcessStatus, has_spool_variable};
pub use sys::file_size_limit;
pub use window::{Plan, Span, Switch, Windows};

/// Names the spool in the program's environment.
pub const SPOOL_VARIABLE: &str = "PROF_SPOOL";

/// The version of the spool's layout, the records and the capture file.
pub const FORMAT_VERSION: u32 = 1;
