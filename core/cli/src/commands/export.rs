//! `prof export`.

mod stale_csv;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use prof_export::{chrome, csv, html, jsonl, parquet, perfetto};
use prof_host::Format;

use crate::answers::input::Selection;
use crate::answers::output::Outputs;
use crate::terminal;
use stale_csv::{list_csv_export, remove_stale_files};

/// Write a capture in another tool's format
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof export -f perfetto -o app.pftrace app.prof   a timeline for Perfetto
  prof export -f jsonl -o - app.prof                each event, on standard output
  prof export -f csv -o results/ app.prof           rocprofv3's files")]
pub struct Arguments {
    /// For a job of many ranks, job.prof stands for all of job.rank*.prof
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    #[arg(short, long, value_enum, ignore_case = true)]
    format: Format,

    /// The file to write, or - for standard output; for csv, a directory or the start of the names
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Replace the output if it exists
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    selection: Selection,
}

pub fn execute(Arguments { captures, format, output, force, selection }: Arguments) -> Result<u8> {
    let files = write(&selection, &captures, format, &output, force)?;
    for file in files.iter().filter(|_| format == Format::Csv) {
        let file = prof_analyze::names::printable(&file.display().to_string());
        terminal::say(format_args!("Wrote {file}\n"));
    }
    Ok(0)
}

/// Gives the files that it made.
pub fn write(
    selection: &Selection,
    captures: &[PathBuf],
    format: Format,
    output: &Path,
    force: bool,
) -> Result<Vec<PathBuf>> {
    let job = selection.open(captures)?;
    let mut outputs = Outputs::new(&job, force);
    let write = match format {
        Format::Perfetto => perfetto::write,
        Format::Chrome => chrome::write,
        Format::Html => html::write,
        Format::Jsonl => jsonl::write,
        Format::PalCsv => prof_export::pal_csv::write,
        Format::Parquet => parquet::write,
        Format::Csv => {
            let prefix = csv_prefix(output, &captures[0])?;
            let old_files = list_csv_export(&prefix);
            let files = outputs.export(output, |outputs| {
                csv::write(&job, &mut |name| {
                    let mut path = prefix.clone().into_os_string();
                    path.extend(["_", name].map(std::ffi::OsStr::new));
                    outputs.create(path.as_ref()).map_err(io::Error::other)
                })
            })?;
            remove_stale_files(&old_files, &files).with_context(|| {
                format!("cannot remove the earlier export {}", prefix.display())
            })?;
            return Ok(files);
        }
    };
    let file = outputs.create(output)?;
    outputs.export(output, |_| write(&job, file))
}

/// Removes what `prof run --export` wrote beside `capture` in `format`, if it is still there.
pub fn remove_beside(capture: &Path, format: Format) -> Result<()> {
    let path = prof_host::export_path(capture, format);
    let files = match format {
        Format::Csv if path.is_dir() => list_csv_export(&csv_prefix(&path, capture)?),
        _ => vec![path.clone()],
    };
    remove_stale_files(&files, &[])
        .with_context(|| format!("cannot remove the earlier export {}", path.display()))?;
    // This fails unless it is an empty directory.
    let _ = std::fs::remove_dir(path);
    Ok(())
}

fn csv_prefix(output: &Path, capture: &Path) -> Result<PathBuf> {
    ensure!(
        output != "-",
        "csv is several files: give -o a directory, or the start of their names"
    );
    if output.is_dir() || output.to_string_lossy().ends_with(std::path::is_separator) {
        std::fs::create_dir_all(output)
            .with_context(|| format!("cannot make the directory {}", output.display()))?;
        return Ok(output.join(capture.file_stem().unwrap_or_default()));
    }
    let is_csv = output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    Ok(if is_csv { output.with_extension("") } else { output.into() })
}
