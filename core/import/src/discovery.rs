//! Finds the files of each run.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::formats::csv::{Content, Header, split_stem};
use crate::formats::{Format, Source, detect_format, unsupported};
use crate::input::{format_read_error, get_extension, get_stem};

/// Enough for rocprofv3's `pmc_1/host/pid/`, under a directory of runs.
const MAX_DEPTH: usize = 5;
/// rocprof-compute's file of all passes, and the prefix of its file of each pass.
const MERGED_STEM: &str = "pmc_perf";
const PASS_PREFIX: &str = "results_";

pub struct Run {
    /// What the user called it.
    pub path: PathBuf,
    /// One for each time that the program ran to collect other counters. Never empty.
    pub(crate) passes: Vec<Source>,
    /// On the files that were left out.
    pub(crate) notes: Vec<String>,
}

impl Run {
    pub fn bytes(&self) -> u64 {
        self.passes.iter().map(Source::count_bytes).sum()
    }
}

struct InputFile {
    /// The file, or the directory above it, that the user named.
    argument: PathBuf,
    path: PathBuf,
    format: Format,
}

/// A directory, and the beginning of the names of one run's files in it.
type RunKey = (PathBuf, String);

fn has_known_extension(path: &Path) -> bool {
    let extension = get_extension(path);
    matches!(&*extension, "csv" | "json" | "db" | "rpd")
        || unsupported::find_by_extension(&extension).is_some()
}

/// Whether `path`, which is not a capture, is for [`find`].
pub fn is_foreign(path: &Path) -> bool {
    path.is_dir()
        || has_known_extension(path)
        || path.is_file() && !matches!(detect_format(path), Ok(Format::Unknown(_)))
}

/// Groups the files at and under `paths` into runs.
pub fn find(paths: &[PathBuf]) -> Result<Vec<Run>> {
    let (files, mut notes) = detect_files(paths)?;
    let mut groups: BTreeMap<RunKey, Vec<InputFile>> = BTreeMap::new();
    for file in remove_converted_files(files, &mut notes) {
        groups.entry(get_run_key(&file)?).or_default().push(file);
    }
    let mut executions: BTreeMap<PathBuf, Vec<(u32, Run)>> = BTreeMap::new();
    for ((directory, prefix), files) in groups {
        let argument = files[0].argument.clone();
        let (key, pass) = match parse_pass_directory(&directory) {
            Some((parent, pass)) => (parent.into(), pass),
            None => (directory.join(&prefix), 0),
        };
        for source in select_sources(&directory, &prefix, files) {
            let run = Run { path: argument.clone(), passes: vec![source], notes: Vec::new() };
            executions.entry(key.clone()).or_default().push((pass, run));
        }
    }
    let joined: Vec<_> = executions.into_values().map(join_passes).collect::<Result<_>>()?;
    let mut runs = Vec::from_iter(joined.into_iter().flatten());
    ensure!(
        !runs.is_empty(),
        "{} describes devices, and holds no events: name the traces too",
        paths.first().context("no file was named")?.display()
    );
    if runs.len() > 1 {
        for run in &mut runs {
            run.path = run.passes[0].paths()[0].clone();
        }
    }
    runs[0].notes = notes;
    Ok(runs)
}

fn list_files(directory: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut subdirectories) = (Vec::new(), Vec::new());
    for entry in directory.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            subdirectories.push(entry.path());
        } else if has_known_extension(&entry.path()) && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    // The other files of a rocprof-compute workload are its passes again, in other forms.
    let select_csv = |is_match: fn(&str) -> bool| {
        let is_selected =
            |file: &&PathBuf| get_extension(file) == "csv" && is_match(&get_stem(file));
        Some(Vec::from_iter(files.iter().filter(is_selected).cloned())).filter(|it| !it.is_empty())
    };
    let pass_files = select_csv(|stem| stem.starts_with(PASS_PREFIX));
    let pass_files = pass_files.filter(|_| directory.join("sysinfo.csv").is_file());
    if let Some(workload) = select_csv(|stem| stem == MERGED_STEM).or(pass_files) {
        return Ok(workload);
    }
    for subdirectory in subdirectories.iter().filter(|_| depth > 0) {
        files.extend(list_files(subdirectory, depth - 1)?);
    }
    Ok(files)
}

/// Returns the files that can be read, each once, and notes on the others.
fn detect_files(arguments: &[PathBuf]) -> Result<(Vec<InputFile>, Vec<String>)> {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    let (mut unsupported_files, mut unknown_files) = (BTreeMap::new(), Vec::new());
    for argument in arguments {
        let mut paths = match argument.is_dir() {
            true => list_files(argument, MAX_DEPTH).with_context(|| format_read_error(argument))?,
            false => vec![argument.clone()],
        };
        paths.sort();
        let mut has_known_file = false;
        for path in paths {
            match detect_format(&path)? {
                Format::Unknown(reason) if path == *argument => {
                    bail!("{} is not a prof capture, and {reason}", path.display())
                }
                Format::Unknown(_) => {
                    unknown_files.push(path);
                    continue;
                }
                Format::Unsupported(format) => _ = unsupported_files.entry(format).or_insert(path),
                format => {
                    if seen.insert(path.canonicalize().with_context(|| format_read_error(&path))?) {
                        files.push(InputFile { argument: argument.clone(), path, format });
                    }
                }
            }
            has_known_file = true;
        }
        ensure!(
            has_known_file,
            "{} is not a prof capture, and holds no rocpd database, no JSON of rocprofv3 or \
             PyTorch, and no CSV file with the columns of rocprof, rocprofv3 or rocprof-compute",
            argument.display()
        );
    }
    if let Some((format, path)) = unsupported_files.first_key_value() {
        ensure!(files.iter().any(has_events), format.format_error(path));
    }
    let mut notes = Vec::from_iter(unsupported_files.iter().map(|(format, path)| {
        format!("not imported: {}, which holds {}", path.display(), format.content)
    }));
    notes.extend(unknown_files.first().map(|first| {
        let (count, first) = (unknown_files.len(), first.display());
        format!("not imported: {count} file(s) of unknown format, such as {first}")
    }));
    Ok((files, notes))
}

fn has_events(file: &InputFile) -> bool {
    !matches!(file.format, Format::Csv(Header { content: Content::Agents, .. }))
}

/// Removes what `rocpd convert` made of a database in `files`, whose events would count twice.
fn remove_converted_files(files: Vec<InputFile>, notes: &mut Vec<String>) -> Vec<InputFile> {
    let normalize = |guid: &str| guid.replace(['-', '_'], "");
    let mut databases = BTreeMap::new();
    for file in &files {
        if let Format::Rocpd(suffixes) = &file.format {
            databases.extend(suffixes.iter().map(|suffix| (normalize(suffix), file.path.clone())));
        }
    }
    let (converted, kept): (Vec<_>, _) = files.into_iter().partition(|file| {
        matches!(&file.format, Format::Csv(Header { guid, .. }) if !guid.is_empty() && databases.contains_key(&normalize(guid)))
    });
    notes.extend(converted.first().map(|first| {
        let (count, first) = (converted.len(), first.path.display());
        format!("not imported: {count} CSV file(s) converted from a database that was read, such as {first}")
    }));
    kept
}

fn get_run_key(file: &InputFile) -> Result<RunKey> {
    let directory = std::path::absolute(&file.path)?.with_file_name("").canonicalize()?;
    let stem = get_stem(&file.path);
    let prefix = match &file.format {
        Format::Csv(Header { content: Content::Passes, .. }) if stem.starts_with(PASS_PREFIX) => {
            PASS_PREFIX.into()
        }
        Format::Csv(_) => split_stem(&stem).0,
        // A slash keeps these apart from the prefixes of rocprofv3's files.
        Format::PyTorch => format!("pytorch/{stem}"),
        _ => stem.strip_suffix("_results").map_or(format!("renamed/{stem}"), Into::into),
    };
    Ok((directory, prefix))
}

/// rocprofv3 writes a run in each format that was requested. The most complete one is read.
fn select_sources(directory: &Path, prefix: &str, mut files: Vec<InputFile>) -> Vec<Source> {
    files.sort_by_key(|file| match &file.format {
        Format::Rocpd(_) => (0, None),
        Format::Csv(header) => (2, Some(header.content)),
        _ => (1, None),
    });
    let path = files[0].path.clone();
    match &files[0].format {
        Format::Rocpd(suffixes) => {
            let process_count = suffixes.len() as u64;
            let to_source = |suffix: &String| Source::Rocpd {
                path: path.clone(),
                suffix: suffix.clone(),
                process_count,
            };
            suffixes.iter().map(to_source).collect()
        }
        Format::Rocprofv3Json => vec![Source::Rocprofv3Json(path)],
        Format::PyTorch => vec![Source::PyTorch(path)],
        _ if !files.iter().any(has_events) => Vec::new(),
        _ => {
            let names = [&format!("{prefix}_agent_info.csv"), "agent_info.csv", "sysinfo.csv"];
            let agents = names.into_iter().map(|name| directory.join(name)).find(|it| it.is_file());
            // A table may be there both plain and gzipped.
            let mut stems = BTreeSet::new();
            let paths = files.into_iter().map(|file| file.path).chain(agents);
            vec![Source::Csv(paths.filter(|path| stems.insert(get_stem(path))).collect())]
        }
    }
}

/// Returns `out` and 2 for a directory such as `out/pmc_2/host`.
fn parse_pass_directory(directory: &Path) -> Option<(&Path, u32)> {
    directory.ancestors().take(3).find_map(|directory| {
        let name = directory.file_name().and_then(OsStr::to_str)?;
        let number = name.strip_prefix("pmc_").or(name.strip_prefix("pass_"))?;
        Some((directory.parent()?, number.parse().ok()?))
    })
}

/// Taken as separate runs, the passes would count every kernel several times.
fn join_passes(mut runs: Vec<(u32, Run)>) -> Result<Vec<Run>> {
    runs.sort_by_key(|(pass, _)| *pass);
    if runs.iter().all(|(pass, _)| *pass == runs[0].0) {
        return Ok(runs.into_iter().map(|(_, run)| run).collect());
    }
    let path = runs[0].1.path.clone();
    ensure!(
        runs.windows(2).all(|pair| pair[0].0 != pair[1].0),
        "{} holds several passes of several processes, which cannot be matched: name one pass's \
         directory, or one process's file from each",
        path.display()
    );
    let passes = runs.into_iter().flat_map(|(_, run)| run.passes).collect();
    Ok(vec![Run { path, passes, notes: Vec::new() }])
}
