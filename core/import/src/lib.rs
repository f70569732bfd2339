//! Reads the output of rocprof, rocprofv3, rocprof-compute and PyTorch's profiler as captures.
//!
//! [`find`] groups files into runs. One module of `formats` streams a run's events into a `Trace`,
//! and `convert` writes that as a temporary capture. `docs/import.md` has the formats and the limits.

mod agents;
mod convert;
mod decimal;
mod discovery;
mod formats;
mod input;
mod json;
mod trace;

use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result};
use prof_capture::Capture;

pub use discovery::{Run, find, is_foreign};

/// What the user says of devices that the files do not describe.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub target: Option<String>,
    pub compute_units: Option<u32>,
}

impl Run {
    /// Adds to `progress` as it goes, up to about twice [`Self::bytes`].
    pub fn open(&self, hints: &Hints, progress: &AtomicU64) -> Result<Capture> {
        let mut passes = Vec::new();
        for source in &self.passes {
            let mut trace = source.read(progress)?;
            trace.metadata.notes.extend_from_slice(&self.notes);
            let capture = convert::write_capture(&self.path, trace, hints, progress);
            passes.push(capture.with_context(|| format!("cannot read {}", self.path.display()))?);
        }
        let mut first = passes.remove(0);
        if passes.is_empty() {
            return Ok(first);
        }
        let planned = [&first].into_iter().chain(&passes).flat_map(convert::get_passes);
        first.run.settings = convert::build_settings(planned.collect());
        let joined = first.joined_with(&passes);
        joined.with_context(|| format!("cannot join the passes in {}", self.path.display()))
    }
}
