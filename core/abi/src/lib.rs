//! The stable interface between `prof` and its plugins.
//!
//! A plugin is one shared library with two faces:
//!
//! - To the host it is a [`Plugin`], published with [`export_plugin!`]: who it is, its options, its
//!   doctor checks, and the environment that gets it into a program.
//! - Inside the profiled program it hooks its runtime and writes through the [`Recorder`].
//!
//! Neither face ever changes shape. The first grows by new topics and optional JSON fields, the
//! second by new entries at the end of a C table that states its own size. A field that is added
//! needs `#[serde(default)]`, and [`Severity`], [`Placement`] and [`OptionValue`] get no new variants.

mod host_face {
    pub mod counters;
    pub mod finding;
    pub mod machine;
    pub mod module;
    pub mod plugin;
    pub mod survey;
    pub mod vendor_library;
}
mod program_face {
    pub mod clock;
    pub mod exit;
    pub mod locks;
    pub mod recorder;
    pub mod sanitizer;
    pub mod sys;
    pub mod table;
    pub mod vocabulary;
    pub mod watcher;
}

pub use host_face::counters::*;
pub use host_face::finding::*;
pub use host_face::machine::*;
pub use host_face::module;
pub use host_face::plugin::*;
pub use host_face::survey::*;
pub use host_face::vendor_library::VendorLibrary;
pub use program_face::clock::DeviceClock;
pub use program_face::exit::*;
pub use program_face::locks::*;
pub use program_face::recorder::*;
pub use program_face::sanitizer::IgnoreRaces;
pub use program_face::sys::*;
pub use program_face::table;
pub use program_face::vocabulary::Role;
pub use program_face::watcher::*;
