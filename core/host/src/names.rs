//! The names of the files that a job writes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::job_identity::JobIdentity;
use crate::output::open_replaceable;
use crate::run::describe_rank;
use crate::{Format, Rank, Settings, list_rank_files};

/// A rank's file is empty only for a moment, unless its `prof` was killed then.
const MAX_EMPTY_AGE: Duration = Duration::from_secs(60);

/// `app.prof` becomes `app.TAG.prof`.
pub fn tagged(path: &Path, tag: &str) -> PathBuf {
    let mut extension = OsString::from(tag);
    path.extension().into_iter().for_each(|own| extension.extend([".".as_ref(), own]));
    path.with_extension(extension)
}

/// Where an export goes. It is a directory for the format that has several files.
pub fn export_path(capture: &Path, format: Format) -> PathBuf {
    let is_usual = capture.extension().is_some_and(|extension| extension == "prof");
    let mut path =
        if is_usual { capture.with_extension("") } else { capture.into() }.into_os_string();
    path.push(match format {
        Format::Perfetto => ".pftrace",
        Format::Chrome => ".trace.json",
        Format::Html => ".html",
        Format::Jsonl => ".jsonl",
        Format::Parquet => ".parquet",
        Format::Csv => "-csv/",
        Format::PalCsv => ".pal.csv",
    });
    path.into()
}

#[derive(Clone)]
pub struct Names {
    /// The user's choice. Without one, `stem` is numbered until nothing is in the way.
    chosen: Option<PathBuf>,
    stem: OsString,
    number: u32,
    rank: Option<Rank>,
    repeats: u16,
    passes: usize,
    exports: Vec<Format>,
}

impl Names {
    /// Refuses now what would otherwise be refused after hours of runs.
    pub fn choose(settings: &Settings, stem: OsString, passes: usize) -> Result<Self> {
        let (chosen, exports) = (settings.output.clone(), settings.exports.clone());
        let (rank, repeats) = (Rank::current(), settings.repeats());
        let mut names = Self { chosen, stem, number: 1, rank, repeats, passes, exports };
        let exists = |path: &PathBuf| !settings.force && path.symlink_metadata().is_ok();
        let identity = JobIdentity::new(&describe_rank(settings)?, u64::MAX);
        let is_numbered = names.chosen.is_none() && !settings.force;
        loop {
            match names.all().into_iter().find(exists) {
                Some(taken) => names.avoid(&taken)?,
                None if is_numbered && names.is_used_by_another_job(&identity) => names.number += 1,
                None => break,
            }
        }
        for path in
            names.list_captures().chain(names.get_baseline(settings)).filter(|path| path.exists())
        {
            open_replaceable(&path)
                .with_context(|| format!("cannot write the capture {}", path.display()))?;
        }
        let capture = names.capture(0, 0);
        let directory = Path::new(".").join(&capture).with_file_name(".");
        directory
            .metadata()
            .with_context(|| format!("cannot write the capture {}", capture.display()))?;
        Ok(names)
    }

    /// Every rank of a job gets the same answer, whichever of them have started.
    fn is_used_by_another_job(&self, identity: &JobIdentity) -> bool {
        let shared = Self { rank: None, ..self.clone() }.capture(0, 0);
        let mut files = Vec::from_iter(list_rank_files(&shared));
        let Some(rank) = self.rank else { return !files.is_empty() };
        // One file decides, so that thousands of ranks do not all read each other's.
        files.sort_by_key(|(index, _)| index.abs_diff(rank.index));
        let is_foreign = |(_, path): &(u32, PathBuf)| match JobIdentity::read(path) {
            Some(other) => Some(identity.find_difference(&other).is_some()),
            None => (path.metadata().ok()?.modified().ok()?.elapsed().ok()? > MAX_EMPTY_AGE)
                .then_some(true),
        };
        shared.exists() || files.iter().find_map(is_foreign).unwrap_or(false)
    }

    /// The baseline that the job saves, if any.
    pub(crate) fn get_baseline(&self, settings: &Settings) -> Option<PathBuf> {
        settings.is_saving_baseline.then(|| Self { repeats: 1, ..self.clone() }.capture(0, 0))
    }

    fn list_captures(&self) -> impl Iterator<Item = PathBuf> {
        let list_passes =
            move |repeat| (0..self.passes).map(move |pass| self.capture(repeat, pass));
        (0..self.repeats).flat_map(list_passes)
    }

    pub(crate) fn avoid(&mut self, taken: &Path) -> Result<()> {
        self.number += 1;
        self.chosen.as_ref().map_or(Ok(()), |_| {
            Err(anyhow!(
                "{} exists: add --force to replace it, or choose another with -o",
                taken.display()
            ))
        })
    }

    /// Both count from 0. The first pass's capture takes in the others'.
    pub fn capture(&self, repeat: u16, pass: usize) -> PathBuf {
        let mut path = self.chosen.clone().unwrap_or_else(|| {
            let mut name = self.stem.clone();
            name.push(if self.number == 1 {
                ".prof".into()
            } else {
                format!(".{}.prof", self.number)
            });
            name.into()
        });
        if self.repeats > 1 {
            path = tagged(&path, &format!("run{}", repeat + 1));
        }
        if pass > 0 {
            path = tagged(&path, &format!("pass{}", pass + 1));
        }
        self.rank.map_or(path.clone(), |rank| rank.own_file(&path))
    }

    pub fn all(&self) -> Vec<PathBuf> {
        let of_repeat = |repeat| {
            let exports =
                self.exports.iter().map(move |&it| export_path(&self.capture(repeat, 0), it));
            (0..self.passes).map(move |pass| self.capture(repeat, pass)).chain(exports)
        };
        (0..self.repeats).flat_map(of_repeat).collect()
    }
}
