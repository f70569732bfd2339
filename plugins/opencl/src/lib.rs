//! The OpenCL plugin.
//!
//! A loader takes it in as a layer, or else as a driver with no platforms that patches the real
//! drivers' dispatch tables (`entry`). Either way every call goes through `api`'s generated hooks, and
//! those in `hooks` do more than forward. No object is wrapped: the program keeps the driver's handles.

mod api;
mod backlog;
mod completion;
mod doctor;
mod driver;
mod entry;
mod exit;
mod hooks;
mod key;
mod plugin;
mod queue;
mod recent;
mod state;
mod sys;
mod timing;
mod vendors;

const BACKEND: &str = "opencl";
