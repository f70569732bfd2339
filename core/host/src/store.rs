//! The lasting, private, content-addressed directory that holds the libraries `prof` carries.
//!
//! It is never emptied: a child of a profiled program may load them long after the run.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::sys;

const RECORDER: &str = "libprof_record.so";

/// The libraries inside the `prof` binary.
#[derive(Clone, Copy)]
pub struct Embedded {
    /// Changes when any library does.
    pub digest: &'static str,
    pub libraries: &'static [(&'static str, &'static [u8])],
}

pub struct Store {
    pub directory: PathBuf,
    embedded: Embedded,
}

impl Store {
    /// Unpacks the libraries into the first place that suits, unless they are there already.
    pub fn open(embedded: Embedded) -> Result<Self> {
        let variable =
            |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let own = format!("prof-{}", sys::user_id());
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let places = match variable("PROF_CACHE_DIR") {
            Some(chosen) => vec![chosen],
            None => cache
                .map(|cache| cache.join("prof"))
                .into_iter()
                .chain(sys::SHARED_TEMPORARY.map(|at| Path::new(at).join(&own)))
                .collect(),
        };
        let mut reasons = String::new();
        for place in places {
            match unpack(&place, embedded) {
                Ok(directory) => return Ok(Self { directory, embedded }),
                Err(reason) => reasons += &format!("\n  {}: {reason:#}", place.display()),
            }
        }
        bail!(
            "there is no place for prof's libraries. Set PROF_CACHE_DIR to a directory of your own{reasons}"
        )
    }

    pub fn recorder(&self) -> PathBuf {
        self.directory.join(RECORDER)
    }

    pub fn built_in_plugins(&self) -> impl Iterator<Item = PathBuf> {
        let names = self.embedded.libraries.iter().map(|library| library.0);
        names.filter(|&name| name != RECORDER).map(|name| self.directory.join(name))
    }
}

fn unpack(place: &Path, embedded: Embedded) -> Result<PathBuf> {
    // Judged before anything is made, so that a place that is refused is left as it was.
    let wanted = place.join(embedded.digest);
    let existing = wanted.ancestors().find(|path| path.exists()).unwrap_or(&wanted);
    let real = existing.canonicalize()?;
    check_path(&real.join(wanted.strip_prefix(existing)?))?;
    ensure!(sys::allows_execution(&real), "it is mounted noexec");
    sys::check_only_ours_below(&real)?;

    sys::create_private_directories(&wanted)?;
    let directory = wanted.canonicalize()?;
    check_path(&directory)?;
    sys::check_only_ours(&directory)?;
    for (name, bytes) in embedded.libraries {
        put(&directory.join(name), bytes)?;
    }
    Ok(directory)
}

/// Runtimes and the dynamic loader split their lists of libraries at these characters.
fn check_path(path: &Path) -> Result<()> {
    let text = path.to_str().context("its path is not UTF-8")?;
    ensure!(!text.contains([':', ';', ' ', '"']), "its path has a space, a quote, `:` or `;`");
    Ok(())
}

/// Many ranks may do this at once. The first whole file stays: on NFS, replacing a library would
/// take it from under the programs that have loaded it on other nodes.
fn put(path: &Path, bytes: &[u8]) -> Result<()> {
    let found = has_contents(path, bytes);
    if matches!(found, Ok(true)) {
        return Ok(());
    }
    ensure!(bytes.len() as u64 <= prof_spool::file_size_limit(), "`ulimit -f` is too low");
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    draft.write_all(bytes)?;
    // NFS reports a full quota, and shows the bytes to other nodes, only now.
    draft.as_file().sync_data()?;
    let is_corrupt = !found.is_err_and(|error| error.kind() == ErrorKind::NotFound);
    match if is_corrupt { draft.persist(path) } else { draft.persist_noclobber(path) } {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error.into()),
        _ => Ok(()),
    }
}

fn has_contents(path: &Path, expected: &[u8]) -> io::Result<bool> {
    let mut file = File::open(path)?;
    if file.metadata()?.len() != expected.len() as u64 {
        return Ok(false);
    }
    let mut buffer = vec![0; 64 << 10];
    for expected_block in expected.chunks(buffer.len()) {
        let block = &mut buffer[..expected_block.len()];
        file.read_exact(block)?;
        if block != expected_block {
            return Ok(false);
        }
    }
    Ok(true)
}
