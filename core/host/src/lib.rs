//! The host: loads plugins, reads the configuration, and runs a program under capture.
//!
//! It knows no backend by name, and prints nothing.

mod config;
mod environment;
mod input;
mod job_identity;
mod names;
mod output;
mod plugins;
mod program;
mod rank;
mod run;
mod schedule;
mod settings;
mod spool_place;
mod store;
mod suggest;
mod sys;
mod unrecorded;
mod windows;

pub use config::{Config, Job, SCHEMA, SHIPPED};
pub use environment::{Environment, is_gpu_variable};
pub use input::Input;
pub use job_identity::split_latest_job;
pub use names::{Names, export_path, tagged};
pub use plugins::{Plugin, Plugins, Refused};
pub use program::{Program, Unrunnable};
pub use rank::{Rank, list_rank_files, parse_rank_file};
pub use run::{Ended, Outcome, run_unprofiled};
pub use schedule::{Schedule, check_fits_in_a_rank};
pub use settings::{Format, Percent, RankSet, Settings, Time};
pub use store::{Embedded, Store};
pub use sys::{ChildError, create_like, run_isolated, terminate_by_signal};
