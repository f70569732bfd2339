//! Writes a job in other formats, one module for each. `docs/exports.md` describes them.
//!
//! All stream, in memory that does not grow with the number of events.

pub mod chrome;
pub mod csv;
pub mod html;
pub mod jsonl;
pub mod pal_csv;
pub mod parquet;
pub mod perfetto;

mod attributes;
mod json;
mod memo;
mod sink;
mod timeline;

pub use json::write_json_pretty;
use prof_capture::Gaps;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] prof_capture::Error),
    #[error(transparent)]
    Write(#[from] std::io::Error),
}

pub type Output = Box<dyn std::io::Write + Send>;

/// What an export lacks.
#[derive(Default)]
pub struct Omissions {
    pub lost: u64,
    pub is_damaged: bool,
    /// What the format could not hold.
    pub remarks: Vec<String>,
}

pub type Exported = Result<Omissions, Error>;

impl From<Vec<Gaps>> for Omissions {
    fn from(gaps: Vec<Gaps>) -> Self {
        let losses = gaps.iter().flat_map(|gaps| &gaps.lost).map(|loss| loss.count);
        let is_damaged = gaps.iter().any(|gaps| gaps.is_damaged);
        Self { lost: losses.fold(0, u64::saturating_add), is_damaged, remarks: Vec::new() }
    }
}

impl From<&prof_analyze::Report> for Omissions {
    fn from(report: &prof_analyze::Report) -> Self {
        Self { lost: report.lost, is_damaged: report.damaged, remarks: Vec::new() }
    }
}
