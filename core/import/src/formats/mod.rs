//! One module for each format, and the detection of a file's format by its content.

pub mod csv;
mod domain;
mod pytorch;
mod rocpd;
mod rocprofv3_json;
pub mod unsupported;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use crate::input::{format_read_error, get_extension, open_input};
use crate::trace::Trace;
use unsupported::Unsupported;

/// Scripts that wrap PyTorch's profiler put their own metadata before its members.
const DETECTION_BYTES: u64 = 1 << 20;
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

pub enum Format {
    /// With the suffix of each process's tables.
    Rocpd(Vec<String>),
    Rocprofv3Json,
    PyTorch,
    Csv(csv::Header),
    Unsupported(&'static Unsupported),
    /// With what the file lacks.
    Unknown(&'static str),
}

pub fn detect_format(path: &Path) -> Result<Format> {
    let extension = get_extension(path);
    let (progress, mut head) = (AtomicU64::new(0), Vec::new());
    let input = open_input(path, &progress).with_context(|| format_read_error(path))?;
    if let Some(format) = unsupported::find_by_extension(&extension) {
        return Ok(Format::Unsupported(format));
    }
    // The format's reader reports an error that comes after the first bytes.
    let result = input.take(DETECTION_BYTES).read_to_end(&mut head);
    let format = detect_by_content(path, &head)?;
    if let Format::Unknown(_) = format {
        result.with_context(|| format_read_error(path))?;
    }
    Ok(format)
}

fn detect_by_content(path: &Path, head: &[u8]) -> Result<Format> {
    if head.starts_with(SQLITE_MAGIC) {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            return Ok(Format::Unsupported(&unsupported::COMPRESSED_DATABASE));
        }
        let suffixes = rocpd::list_suffixes(path).with_context(|| format_read_error(path))?;
        return Ok(match suffixes.is_empty() {
            true => Format::Unsupported(&unsupported::OTHER_DATABASE),
            false => Format::Rocpd(suffixes),
        });
    }
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let has_string =
        |string: &str| memmem::find(text, format!("\"{string}\"").as_bytes()).is_some();
    if let Some(b'{' | b'[') = text.first() {
        if has_string(rocprofv3_json::ROOT_KEY) {
            return Ok(Format::Rocprofv3Json);
        } else if pytorch::SIGNATURES.into_iter().any(has_string) {
            return Ok(Format::PyTorch);
        } else if has_string("traceEvents") {
            return Ok(Format::Unsupported(&unsupported::CHROME_TRACE));
        } else if get_extension(path) == "json" {
            return Ok(Format::Unknown(
                "is neither rocprofv3's JSON nor a trace of PyTorch's profiler",
            ));
        }
    }
    Ok(match csv::read_header(path)? {
        Some(csv::Header { content: csv::Content::Unsupported(format), .. }) => {
            Format::Unsupported(format)
        }
        Some(header) => Format::Csv(header),
        None if head.is_empty() => Format::Unknown("is empty"),
        None if get_extension(path) == "json" => Format::Unknown("is not JSON in UTF-8"),
        None if get_extension(path) == "db" => Format::Unknown("is not an SQLite database"),
        None => Format::Unknown(
            "has no header in UTF-8 with the columns of rocprof, rocprofv3 or rocprof-compute, such \
             as Kernel_Name and Agent_Id",
        ),
    })
}

/// The files of one execution of a program.
pub enum Source {
    Rocpd {
        path: PathBuf,
        suffix: String,
        process_count: u64,
    },
    Rocprofv3Json(PathBuf),
    PyTorch(PathBuf),
    /// In the order of their content.
    Csv(Vec<PathBuf>),
}

impl Source {
    pub fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Rocpd { path, .. } | Self::Rocprofv3Json(path) | Self::PyTorch(path) => {
                slice::from_ref(path)
            }
            Self::Csv(paths) => paths,
        }
    }

    pub fn count_bytes(&self) -> u64 {
        let bytes: u64 =
            self.paths().iter().flat_map(|path| path.metadata()).map(|it| it.len()).sum();
        if let Self::Rocpd { process_count, .. } = self { bytes / process_count } else { bytes }
    }

    pub fn read(&self, progress: &AtomicU64) -> Result<Trace> {
        let mut trace = Trace::new(self.count_bytes())?;
        let result = match self {
            Self::Csv(paths) => {
                return csv::read_files(paths, &mut trace, progress).map(|()| trace);
            }
            Self::Rocpd { path, suffix, .. } => {
                rocpd::read_process(path, suffix, &mut trace, progress)
            }
            Self::Rocprofv3Json(path) => rocprofv3_json::read_file(path, &mut trace, progress),
            Self::PyTorch(path) => pytorch::read_file(path, &mut trace, progress),
        };
        let path = &self.paths()[0];
        result.with_context(|| format_read_error(path))?;
        ensure!(
            !trace.metadata.is_truncated || trace.summary.event_count > 0,
            "{} is truncated before its first event: copy it again, or record the run again",
            path.display()
        );
        Ok(trace)
    }
}
