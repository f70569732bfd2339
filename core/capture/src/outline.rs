//! What can be known of a capture without decoding its records or touching its spool.

use std::fs::File;
use std::io;
use std::path::Path;

use prof_spool::Stream;

use crate::block::SIGNATURE;
use crate::{RunInfo, index, sys};

pub struct Outline {
    pub run: RunInfo,
    /// Also true if the spool, which may have some, has not been moved into the file.
    pub has_events: bool,
    pub has_ending: bool,
}

impl Outline {
    /// `None` if the file has no valid run block.
    pub fn read(path: &Path) -> Option<Self> {
        // Opening a named pipe would wait for a writer.
        let file = path.is_file().then(|| File::open(path).ok())??;
        let (mut run, index) = (index::run_info(&file)?, index::scan(&file).ok()?);
        run.redact();
        let has_events = index.pieces.iter().any(|piece| piece.chunk.stream == Stream::Events)
            || run.spool.exists();
        Some(Self { run, has_events, has_ending: index.ending.is_some() })
    }
}

/// Whether `file` is a capture, the start of one, or empty.
pub fn is_capture_or_empty(file: &File) -> io::Result<bool> {
    let mut start = vec![0; file.metadata()?.len().min(SIGNATURE.len() as u64) as usize];
    sys::read_at(file, &mut start, 0)?;
    Ok(SIGNATURE.starts_with(&start) || index::run_info(file).is_some())
}
