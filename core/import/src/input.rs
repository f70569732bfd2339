//! Opens a file, gzipped or not, as a stream of bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Reading a truncated gzip file ends in [`io::ErrorKind::UnexpectedEof`].
pub type Input<'a> = Box<dyn Read + 'a>;

struct ProgressReader<'a> {
    file: File,
    progress: &'a AtomicU64,
}

impl Read for ProgressReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.progress.fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}

/// Adds the number of bytes read from `path` to `progress`.
pub fn open_input<'a>(path: &Path, progress: &'a AtomicU64) -> io::Result<Input<'a>> {
    // Opening a named pipe would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = ProgressReader { file: File::open(path)?, progress };
    let mut reader = BufReader::with_capacity(1 << 15, file);
    if reader.fill_buf()?.starts_with(GZIP_MAGIC) {
        return Ok(Box::new(MultiGzDecoder::new(reader)));
    }
    Ok(Box::new(reader))
}

pub fn format_read_error(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn strip_gzip_extension(path: &Path) -> &Path {
    match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        true => Path::new(path.file_stem().unwrap_or_default()),
        false => path,
    }
}

/// Returns `trace` for `out/trace.json` and for `out/trace.json.gz`. An extension with a digit, as in
/// `trace.json.1`, tells runs apart and is kept.
pub fn get_stem(path: &Path) -> String {
    let is_numbered = get_extension(path).contains(|it: char| it.is_ascii_digit());
    let path = strip_gzip_extension(path);
    let stem = if is_numbered { path.file_name() } else { path.file_stem() };
    stem.unwrap_or_default().to_string_lossy().into()
}

/// Returns `json` for `trace.JSON` and for `trace.json.gz`.
pub fn get_extension(path: &Path) -> String {
    strip_gzip_extension(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
