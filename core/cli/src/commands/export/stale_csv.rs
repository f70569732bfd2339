//! Removes what an earlier CSV export left among the files of a new one.

use std::io;
use std::path::{Path, PathBuf};

/// Every export has this file.
const AGENT_SUFFIX: &str = "_agent_info.csv";
const SUFFIXES: [&str; 4] = ["_trace.csv", "_stats.csv", "_counter_collection.csv", AGENT_SUFFIX];

/// The files of the CSV export whose names begin with `prefix`, if there is one.
pub fn list_csv_export(prefix: &Path) -> Vec<PathBuf> {
    let entries = Path::new(".").join(prefix).with_file_name("").read_dir().into_iter().flatten();
    let names = Vec::from_iter(entries.flatten().map(|entry| entry.file_name()));
    let has_prefix = |name: &[u8], prefix: &[u8]| {
        name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(b"_"))
    };
    let prefixes = Vec::from_iter(
        names.iter().flat_map(|name| name.as_encoded_bytes().strip_suffix(AGENT_SUFFIX.as_bytes())),
    );
    // `a_b_kernel_trace.csv` is of the export `a_b`, if there is one, and not of `a`.
    let is_member = |name: &[u8]| {
        let owner = prefixes.iter().filter(|it| has_prefix(name, it)).max_by_key(|it| it.len());
        owner.copied() == Some(prefix.file_name().unwrap_or_default().as_encoded_bytes())
            && SUFFIXES.iter().any(|suffix| name.ends_with(suffix.as_bytes()))
    };
    let members = names.iter().filter(|name| is_member(name.as_encoded_bytes()));
    members.map(|name| prefix.with_file_name(name)).collect()
}

/// Removes those of `old_files` that are not among `new_files`.
pub fn remove_stale_files(old_files: &[PathBuf], new_files: &[PathBuf]) -> io::Result<()> {
    let new_files = Vec::from_iter(new_files.iter().flat_map(|path| path.canonicalize()));
    let is_stale = |path: &&PathBuf| path.canonicalize().is_ok_and(|it| !new_files.contains(&it));
    old_files.iter().filter(is_stale).try_for_each(std::fs::remove_file)
}
