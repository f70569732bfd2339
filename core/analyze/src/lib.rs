//! Turns captures into answers. It opens no file and prints nothing.
//!
//! A [`Job`] is one or more captures on one clock. [`Report`] reads it once, in memory that does not
//! grow with the number of events.

mod advice;
mod builder;
mod completeness;
mod counters;
mod coverage;
mod details;
pub mod diff;
mod distribution;
mod estimate;
mod filters;
mod job;
mod launch_shape;
mod memory;
pub mod names;
mod nesting;
mod no_kernel;
mod pauses;
mod report;
mod shape_split;
mod share;
mod strata;
mod tally;
mod transfers;
pub mod units;
mod utilization;
mod worker;

pub use advice::Advice;
pub use completeness::Withheld;
pub use counters::{Counted, Counter, KernelOccupancy, Remark, Values};
pub use distribution::{Bin, Distribution};
pub use job::{Filter, Job, Owned, Source};
pub use launch_shape::LaunchShape;
pub use memory::{Leak, Memory, MemoryUse};
pub use prof_counters::Limit;
pub use report::{CaptureSummary, Failure, RankSpread, Report, Row, Statistics, Unfinished};
pub use shape_split::ShapeRow;
pub use share::{Share, TableTotal};
pub use transfers::Bandwidth;
pub use utilization::{DeviceUse, UtilizationErrors};
pub use worker::{Batches, Worker};
