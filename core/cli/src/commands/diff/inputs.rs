//! Reads the runs of one side of a diff.

use std::path::{Path, PathBuf};

use anyhow::Result;
use prof_analyze::Job;
use prof_analyze::diff::Run;

use crate::answers::input::Selection;
use crate::answers::output::warn_of_omissions;
use crate::answers::progress::while_reading;
use crate::terminal;

/// `app.prof` and 2 return `app.run2.prof`.
pub fn get_repeat_path(shared: &Path, repeat: u64) -> PathBuf {
    prof_host::tagged(shared, &format!("run{repeat}"))
}

fn read_run(job: &Job) -> Result<Run> {
    let run = while_reading(job, "Reading", || Run::new(job))?;
    warn_of_omissions(job, &(&run.report).into());
    Ok(run)
}

/// The run at `path`, and the repeats that the same command wrote beside it.
fn read_series(selection: &Selection, path: &Path) -> Result<Vec<Run>> {
    let first_repeat = get_repeat_path(path, 1);
    let first_path = if !path.exists() && first_repeat.is_file() { &first_repeat } else { path };
    let first_job = selection.open(&[first_path.into()])?;
    let settings = &first_job.sources[0].capture.run.settings;
    let repeat_count = settings["repeat"].as_u64().unwrap_or(1).min(u16::MAX.into());
    let mut runs = vec![read_run(&first_job)?];
    let paths = (2..=repeat_count).map(|repeat| get_repeat_path(path, repeat));
    for repeat_path in paths.filter(|path| path.is_file()) {
        let job = selection.open(&[repeat_path])?;
        if job.sources[0].capture.run.settings == *settings {
            runs.push(read_run(&job)?);
        }
    }
    let output_name = settings["output"].as_str().and_then(|output| Path::new(output).file_name());
    if output_name == path.file_name() && (runs.len() as u64) < repeat_count {
        terminal::warning(format_args!(
            "found {} of the {repeat_count} runs of {}: keep {} and the other repeats with it",
            runs.len(),
            path.display(),
            get_repeat_path(path, repeat_count).display()
        ));
    }
    Ok(runs)
}

/// A lone path stands for all its repeats. In a list, each path is one run.
pub fn read_side(selection: &Selection, paths: &[PathBuf]) -> Result<Vec<Run>> {
    match paths {
        [path] => read_series(selection, path),
        _ => paths
            .iter()
            .map(|path| read_run(&selection.open(std::slice::from_ref(path))?))
            .collect(),
    }
}
