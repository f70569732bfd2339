//! Output files. They appear only once all of them are whole, and replace nothing unasked.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use prof_analyze::Job;
use prof_export::{Error, Exported, Omissions, Output};
use tempfile::TempPath;

use super::progress::while_reading;
use super::text::rank_list;
use crate::terminal;

pub struct Outputs<'a> {
    job: &'a Job,
    force: bool,
    captures: Vec<PathBuf>,
    drafts: Vec<(TempPath, PathBuf)>,
}

impl<'a> Outputs<'a> {
    pub fn new(job: &'a Job, force: bool) -> Self {
        let captures = job.sources.iter().flat_map(|source| source.capture.path.canonicalize());
        Self { job, force, captures: captures.collect(), drafts: Vec::new() }
    }

    /// `-` is standard output.
    pub fn create(&mut self, path: &Path) -> Result<Output> {
        if path == "-" {
            return Ok(Box::new(io::stdout()));
        }
        self.create_file(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn create_file(&mut self, path: &Path) -> Result<Output> {
        let mut path = path.to_owned();
        let existing = path.metadata().ok();
        if let Some(existing) = &existing {
            ensure!(!existing.is_dir(), "it is a directory");
            if !existing.is_file() {
                return Ok(Box::new(OpenOptions::new().write(true).open(path)?));
            }
            path = path.canonicalize()?;
            ensure!(!self.captures.contains(&path), "it is the capture being read");
            ensure!(self.force, "it exists. Add --force to replace it, or choose another with -o");
        }
        let folder = std::path::absolute(&path)?.with_file_name("");
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix(".prof-").make_in(folder, |draft| match &existing {
            Some(existing) => prof_host::create_like(draft, existing),
            None => File::create_new(draft),
        })?;
        let (file, draft) = draft.into_parts();
        self.drafts.push((draft, path));
        Ok(Box::new(file))
    }

    /// Runs `write`, puts the files in their places, and gives their paths.
    pub fn export(
        mut self,
        output: &Path,
        write: impl FnOnce(&mut Self) -> Exported,
    ) -> Result<Vec<PathBuf>> {
        let omissions = while_reading(self.job, "Writing", || write(&mut self));
        let omissions = omissions.map_err(|error| match error {
            Error::Read(error) => anyhow::Error::new(error),
            // One of several files could not be made, and the error names it.
            Error::Write(error) if error.kind() == io::ErrorKind::Other => error.into(),
            Error::Write(error) => {
                anyhow::Error::new(error).context(format!("cannot write {}", output.display()))
            }
        })?;
        warn_of_omissions(self.job, &omissions);
        let commit = |(draft, path): (TempPath, PathBuf)| {
            let moved =
                if self.force { draft.persist(&path) } else { draft.persist_noclobber(&path) };
            moved.with_context(|| format!("cannot write {}", path.display()))?;
            Ok(path)
        };
        self.drafts.into_iter().map(commit).collect()
    }
}

pub fn warn_of_omissions(job: &Job, omissions: &Omissions) {
    if job.is_empty() {
        let path = job.sources[0].capture.path.display();
        let which = if job.filter.is_empty() {
            ": `prof report` says why"
        } else {
            " that match the filters"
        };
        terminal::warning(format_args!("{path} has no events{which}"));
    }
    if job.sources.iter().any(|source| !source.capture.totals.is_empty()) {
        terminal::warning("a stats file holds only counts and totals, and no events");
    }
    if !job.missing_ranks.is_empty() {
        let ranks = rank_list(&job.missing_ranks);
        terminal::warning(format_args!("no capture was found for rank {ranks}"));
    }
    if omissions.lost > 0 {
        terminal::warning(format_args!(
            "{} events were lost: `prof report` says why",
            omissions.lost
        ));
    }
    if omissions.is_damaged {
        terminal::warning("a capture is damaged: only what is whole was read");
    }
    omissions.remarks.iter().for_each(terminal::warning);
}
