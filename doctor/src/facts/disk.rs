//! The file system of the live machine, or of a directory tree that stands for one.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use super::{file_name, folder};

const LONGEST_TEXT: u64 = 16 << 20;
const MOST_LINKS: u32 = 40;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceNode {
    pub group: u32,
    pub mode: u32,
    /// The error number, if it cannot be opened for reading and writing.
    pub refusal: Option<i32>,
}

pub struct Disk {
    root: Option<PathBuf>,
    /// Programs and libraries that the tree lacks are taken from the live machine.
    borrows_software: bool,
    listings: Mutex<HashMap<String, Arc<[String]>>>,
}

impl Disk {
    pub fn live() -> Self {
        Self { root: None, borrows_software: false, listings: Mutex::default() }
    }

    /// A `program` that is only on the live machine is asked about with its libraries from there.
    pub fn tree(root: PathBuf, program: Option<&Path>) -> Self {
        let is_outside = |program: &Path| {
            program.is_file() && follow(&root, PathBuf::new(), program, &mut 0).is_err()
        };
        Self { borrows_software: program.is_some_and(is_outside), root: Some(root), ..Self::live() }
    }

    /// The place of `path` under the root, or `None` if the live machine's is meant. Links are
    /// followed without ever leaving the tree.
    fn in_tree(&self, path: &str) -> io::Result<Option<(&Path, PathBuf)>> {
        let Some(root) = &self.root else { return Ok(None) };
        let is_state =
            ["/sys", "/dev", "/proc", "/run", "/var", "/."].iter().any(|top| path.starts_with(top));
        match follow(root, PathBuf::new(), Path::new(path), &mut 0) {
            Err(_) if self.borrows_software && !is_state => Ok(None),
            inside => Ok(Some((root, inside?))),
        }
    }

    fn locate(&self, path: &str) -> io::Result<PathBuf> {
        Ok(self.in_tree(path)?.map_or(path.into(), |(root, inside)| root.join(inside)))
    }

    pub fn real_path(&self, path: &str) -> io::Result<String> {
        let real = match self.in_tree(path)? {
            Some((_, inside)) => Path::new("/").join(inside),
            None => fs::canonicalize(path)?,
        };
        Ok(real.to_string_lossy().into())
    }

    /// What the link `path` holds, whether or not that exists.
    pub fn read_link(&self, path: &str) -> io::Result<String> {
        let link = self.locate(folder(path))?.join(file_name(path));
        Ok(link.read_link()?.to_string_lossy().into())
    }

    /// Opening a GPU can wake it and takes time, so `really` may be off, to ask the kernel only.
    pub fn device(&self, path: &str, really: bool) -> io::Result<DeviceNode> {
        let path = self.locate(path)?;
        let metadata = path.metadata()?;
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK);
        let opened = match really {
            true => options.open(&path).map(drop),
            false => access(&path, libc::R_OK | libc::W_OK),
        };
        let refusal = opened.err().and_then(|error| error.raw_os_error());
        Ok(DeviceNode { group: metadata.gid(), mode: metadata.mode() & 0o777, refusal })
    }

    /// The name of the network file system that holds `path`, if one does.
    pub fn network_file_system(&self, path: &str) -> io::Result<Option<&'static str>> {
        let nearest = self.nearest(path).ok_or(io::ErrorKind::NotFound)?;
        let path = CString::new(nearest.as_os_str().as_bytes())?;
        // SAFETY: zeroes are a valid `statfs`, and both pointers outlive the call.
        let status = unsafe {
            let mut status: libc::statfs = std::mem::zeroed();
            (libc::statfs(path.as_ptr(), &mut status) == 0).then_some(status)
        };
        Ok(match status.ok_or_else(io::Error::last_os_error)?.f_type {
            0x6969 => Some("NFS"),
            0x0bd0_0bd0 => Some("Lustre"),
            0x4750_4653 => Some("GPFS"),
            _ => None,
        })
    }

    /// `path`, or the closest directory above it that exists.
    fn nearest(&self, path: &str) -> Option<PathBuf> {
        let mut above = Path::new(path).ancestors().filter_map(|at| self.locate(at.to_str()?).ok());
        above.find(|at| at.exists())
    }

    /// Opens a regular file. A pipe or a device in its place is refused, and never waited for.
    fn open(&self, path: &str) -> io::Result<File> {
        let file =
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.locate(path)?)?;
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(io::Error::other("it is not a regular file")),
        }
    }

    pub fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        self.open(path)?.take(LONGEST_TEXT).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// A whole file, of which only the pages that are looked at get read.
    pub fn map(&self, path: &str) -> io::Result<Mmap> {
        // SAFETY: the bytes are only parsed, with bounds checks, and package managers replace
        // libraries by renaming, which leaves a mapping as it was.
        unsafe { Mmap::map(&self.open(path)?) }
    }

    pub fn contains(&self, path: &str, text: &str) -> io::Result<bool> {
        let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        match path.starts_with("/proc/") || path.starts_with("/sys/") {
            true => Ok(holds(&self.read(path)?)),
            false => Ok(holds(&self.map(path)?)),
        }
    }

    pub fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.locate(path)?)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    pub fn find(&self, pattern: &str) -> Vec<String> {
        let Some(star) = pattern.find('*') else {
            let exists = self.locate(pattern).is_ok_and(|path| path.exists());
            return exists.then(|| pattern.into()).into_iter().collect();
        };
        let start = pattern[..star].rfind('/').map_or(0, |slash| slash + 1);
        let end = pattern[star..].find('/').map_or(pattern.len(), |slash| star + slash);
        let (folder, rest) = (&pattern[..start], &pattern[end..]);
        let listing = self.sorted_listing(if folder.is_empty() { "." } else { folder });
        let names = listing
            .iter()
            .filter(|name| matches(&pattern[start..end], name) && !name.contains('*'));
        names.flat_map(|name| self.find(&format!("{folder}{name}{rest}"))).collect()
    }

    fn sorted_listing(&self, folder: &str) -> Arc<[String]> {
        let mut listings = self.listings.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let read = || {
            let mut names = self.list(folder).unwrap_or_default();
            names.sort();
            names.into()
        };
        listings.entry(folder.into()).or_insert_with(read).clone()
    }

    pub fn writable(&self, path: &str) -> bool {
        self.nearest(path).is_some_and(|at| access(&at, libc::W_OK).is_ok())
    }
}

fn access(path: &Path, mode: i32) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the string is terminated and outlives the call.
    match unsafe { libc::access(path.as_ptr(), mode) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Walks `path` from `at`. Both `at` and the result are relative to `root` and free of links.
fn follow(root: &Path, mut at: PathBuf, path: &Path, links: &mut u32) -> io::Result<PathBuf> {
    for component in path.components() {
        match component {
            Component::RootDir => at.clear(),
            Component::ParentDir => drop(at.pop()),
            Component::Normal(name) => {
                let next = root.join(&at).join(name);
                if !next.symlink_metadata()?.is_symlink() {
                    at.push(name);
                    continue;
                }
                *links += 1;
                if *links > MOST_LINKS {
                    return Err(io::Error::from_raw_os_error(libc::ELOOP));
                }
                at = follow(root, at, &next.read_link()?, links)?;
            }
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
    Ok(at)
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len()).filter_map(|skip| rest.get(skip..)).any(|rest| matches(tail, rest))
    })
}
