//! The capture file and the event model.
//!
//! [`Packer`] moves a run's spool into the file. [`Capture::open`] reads one, whether it is complete,
//! still being written, interrupted or damaged, and [`Capture::events`] streams its events in memory
//! that does not grow with their number. `docs/capture-format.md` describes the bytes.

mod block;
mod by_id;
mod catalog;
mod clock;
mod event;
mod flight;
mod index;
mod join;
mod open;
mod outline;
mod outstanding;
mod packer;
mod ranges;
mod redact;
mod replay;
mod run;
mod settle;
mod sorter;
mod stretch;
mod sys;
mod writer;

pub use catalog::{Catalog, Category, Device, Name, Process, Queue, Shape, Status};
pub use event::{EnclosingRange, Event, Fields, Launch, State, Value};
pub use flight::KeepLast;
pub use open::{Capture, Error, Gaps, Progress, Total};
pub use outline::{Outline, is_capture_or_empty};
pub use packer::Packer;
pub use redact::{is_secret_name, redact_command, redact_text};
pub use replay::join_replays;
pub use run::{Ending, Exit, Loss, Note, RunInfo};
pub use settle::{settle, switch_recording};
pub use sorter::{Key, Sorter};
pub use writer::Writer;
