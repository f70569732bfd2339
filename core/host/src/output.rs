//! The capture's file: claiming its name, keeping the capture that it replaces until the new one is
//! worth more, and writing it again if it is deleted during the run.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use prof_capture::{Outline, Packer, is_capture_or_empty};

use crate::names::tagged;
use crate::{Format, Names, sys};

/// Dropping it before [`Self::mark_started`] puts things back as they were.
pub struct Output {
    /// As the user knows it.
    pub path: PathBuf,
    /// Absolute, and through any link.
    real_path: PathBuf,
    /// Locked until drop, which keeps other runs away.
    file: File,
    previous: Option<PreviousCapture>,
    /// The exports of the capture that has been replaced.
    pub stale_exports: Vec<Format>,
    is_started: bool,
    /// Whether the last check found the file deleted and its directory present.
    was_deleted: bool,
}

/// The file that `--force` replaces.
struct PreviousCapture {
    backup_path: PathBuf,
    has_events: bool,
    exports: Vec<Format>,
}

/// Refuses an existing `path` that `--force` may not replace.
pub(crate) fn open_replaceable(path: &Path) -> Result<File> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    // NFS grants an exclusive lock only on a file that is open for writing.
    let file =
        OpenOptions::new().read(true).write(true).open(path).or_else(|_| File::open(path))?;
    ensure!(
        is_capture_or_empty(&file)?,
        "it is not a prof capture, and --force replaces only captures. Remove it, or choose another with -o"
    );
    Ok(file)
}

/// Takes the lock that marks the writer of `path`. Some file systems have no locks.
fn lock_capture(file: &File, path: &Path) -> Result<()> {
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !sys::is_file_at(file, path) {
        bail!("another prof is writing it");
    }
    Ok(())
}

fn add_random_suffix(path: &Path, label: &str) -> PathBuf {
    path.with_added_extension(format!("{label}-{:08x}", fastrand::u32(..)))
}

/// `app.TAG.prof`, `app.TAG2.prof` and so on.
fn list_tagged_paths(path: &Path, tag: &str) -> impl Iterator<Item = PathBuf> {
    let numbered = (2..1000).map(move |number| tagged(path, &format!("{tag}{number}")));
    [tagged(path, tag)].into_iter().chain(numbered)
}

impl Output {
    pub fn create(names: &mut Names, repeat: u16, pass: usize, force: bool) -> Result<Self> {
        loop {
            // Another `prof` may have taken the name since it was chosen.
            let path = names.capture(repeat, pass);
            let created = Self::create_at(&path, force)
                .with_context(|| format!("cannot write the capture {}", path.display()))?;
            match created {
                Some(output) => return Ok(output),
                None => names.avoid(&path)?,
            }
        }
    }

    /// `None` if the file exists and may not be replaced.
    fn create_at(path: &Path, force: bool) -> Result<Option<Self>> {
        let (real_path, file, previous) = match File::create_new(path) {
            Ok(file) => {
                lock_capture(&file, path)?;
                (std::path::absolute(path)?, file, None)
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            Err(_) if !force => return Ok(None),
            Err(_) => {
                let real_path = path.canonicalize()?;
                let (file, previous) = replace_capture(&real_path)?;
                (real_path, file, Some(previous))
            }
        };
        Ok(Some(Self {
            path: path.into(),
            real_path,
            file,
            previous,
            stale_exports: Vec::new(),
            is_started: false,
            was_deleted: false,
        }))
    }

    pub fn clone_file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Call it once the program has started.
    pub fn mark_started(&mut self) {
        self.is_started = true;
        if self.previous.as_ref().is_some_and(|previous| !previous.has_events) {
            self.discard_previous();
        }
    }

    /// Whether a capture with events can still be put back.
    pub fn has_previous(&self) -> bool {
        self.previous.as_ref().is_some_and(|previous| previous.backup_path.exists())
    }

    pub fn discard_previous(&mut self) {
        if let Some(previous) = self.previous.take() {
            let _ = fs::remove_file(previous.backup_path);
            self.stale_exports = previous.exports;
        }
    }

    /// Renames the new capture to `NAME.failed.prof`, and puts back the one that it replaced.
    pub fn move_to_failed_path(&mut self) -> io::Result<()> {
        let is_free = |path: &PathBuf| {
            path.symlink_metadata().is_err() || Outline::read(path).is_some_and(|it| !it.has_events)
        };
        let base = if self.path.is_symlink() { &self.real_path } else { &self.path };
        let failed_path =
            list_tagged_paths(base, "failed").find(is_free).ok_or(ErrorKind::AlreadyExists)?;
        fs::rename(&self.real_path, &failed_path)?;
        self.path = failed_path;
        match self.previous.take() {
            Some(previous) => fs::rename(previous.backup_path, &self.real_path),
            None => Ok(()),
        }
    }

    /// Call it about once a second. It leaves the program time to remove and recreate the directory.
    pub fn restore_if_deleted(&mut self, packer: &mut Packer) {
        let is_deleted = sys::find_path(&self.file).is_none()
            && self.real_path.parent().is_some_and(Path::exists);
        if std::mem::replace(&mut self.was_deleted, is_deleted) && is_deleted {
            // On failure the open file goes on taking the records, and the next call tries again.
            let _ = self.copy_to(self.real_path.clone(), packer);
        }
    }

    /// Call it when the program has ended. Afterwards `self.path` names the capture.
    pub fn ensure_exists(&mut self, packer: &mut Packer) -> io::Result<()> {
        if !sys::is_file_at(&self.file, &self.real_path) {
            match sys::find_path(&self.file) {
                Some(moved_to) => self.real_path = moved_to,
                None => self.copy_to_free_path(packer)?,
            }
        }
        if !sys::is_file_at(&self.file, &self.path) {
            self.path = self.real_path.clone();
        }
        Ok(())
    }

    fn copy_to_free_path(&mut self, packer: &mut Packer) -> io::Result<()> {
        let original = self.real_path.clone();
        let _ = fs::create_dir_all(original.with_file_name(""));
        let beside = [original.clone()].into_iter().chain(list_tagged_paths(&original, "restored"));
        let temporary = std::env::temp_dir().join(original.file_name().unwrap_or_default());
        let is_free = |path: &PathBuf| path.symlink_metadata().is_err();
        let (beside, temporary) =
            ({ beside }.find(is_free), list_tagged_paths(&temporary, "restored").find(is_free));
        let mut result = Err(ErrorKind::AlreadyExists.into());
        for path in beside.into_iter().chain(temporary) {
            result = result.or_else(|_| self.copy_to(path, packer));
        }
        result
    }

    fn copy_to(&mut self, path: PathBuf, packer: &mut Packer) -> io::Result<()> {
        let file = sys::create_like(&path, &self.file.metadata()?)?;
        let _ = file.try_lock();
        file.try_clone()
            .and_then(|file| packer.move_to(file))
            .inspect_err(|_| drop(fs::remove_file(&path)))?;
        (self.file, self.real_path) = (file, path);
        Ok(())
    }
}

/// Puts a new, locked file at `path` in one step, so that of several runs only one gets the name.
fn replace_capture(path: &Path) -> Result<(File, PreviousCapture)> {
    let old_file = open_replaceable(path)?;
    lock_capture(&old_file, path)?;
    let outline = Outline::read(path);
    let exports = outline.as_ref().map(|outline| outline.run.settings["exports"].clone());
    let previous = PreviousCapture {
        backup_path: add_random_suffix(path, "replaced"),
        has_events: outline.is_some_and(|outline| outline.has_events),
        exports: exports.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default(),
    };
    let temp_path = tempfile::TempPath::try_from_path(add_random_suffix(path, "new"))?;
    let file = sys::create_like(&temp_path, &old_file.metadata()?)?;
    let _ = file.try_lock();
    // Some file systems have no hard links.
    fs::hard_link(path, &previous.backup_path)
        .or_else(|_| fs::rename(path, &previous.backup_path))?;
    temp_path.persist(path)?;
    Ok((file, previous))
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.is_started {
            let _ = match &self.previous {
                Some(previous) => fs::rename(&previous.backup_path, &self.real_path),
                None => fs::remove_file(&self.real_path),
            };
        }
    }
}
