//! Questions about places on disk.

use std::ffi::{CStr, CString};
use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, IsTerminal};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::user_id;

pub const MEMORY_TEMPORARY: &str = "/dev/shm";
pub const SHARED_TEMPORARY: [&str; 2] = ["/var/tmp", "/tmp"];

pub fn create_private_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Standard input, unless it is a terminal.
pub fn redirected_input() -> Option<File> {
    let input = io::stdin().as_fd().try_clone_to_owned().ok()?;
    (!input.is_terminal()).then(|| input.into())
}

/// False if the reader of `output` goes away first.
pub fn wait_for_input(input: &File, output: &impl AsRawFd) -> io::Result<bool> {
    let mut watched = [(input.as_raw_fd(), libc::POLLIN), (output.as_raw_fd(), 0)]
        .map(|(fd, events)| libc::pollfd { fd, events, revents: 0 });
    // SAFETY: the count is the array's.
    if unsafe { libc::poll(watched.as_mut_ptr(), 2, -1) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(watched[1].revents == 0)
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

/// Creates a file that the same users can access as `model`.
pub fn create_like(path: &Path, model: &Metadata) -> io::Result<File> {
    let file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    // The user may not be in that group, and some file systems have neither groups nor modes.
    let _ = std::os::unix::fs::fchown(&file, None, Some(model.gid()));
    let _ = file.set_permissions(model.permissions());
    Ok(file)
}

pub fn is_file_at(file: &File, path: &Path) -> bool {
    let get_id = |metadata: io::Result<Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
    get_id(path.metadata()).is_some_and(|id| Some(id) == get_id(file.metadata()))
}

/// Where `file` is now, or `None` if it has been deleted.
pub fn find_path(file: &File) -> Option<PathBuf> {
    let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    // NFS renames a deleted file that is still open.
    let is_deleted = path.file_name()?.as_bytes().starts_with(b".nfs") || !is_file_at(file, &path);
    (!is_deleted).then_some(path)
}

pub fn is_own_file(file: &Metadata) -> bool {
    file.is_file() && file.uid() == user_id()
}

/// Refuses a canonical path if anyone but this user and root could change what it holds.
pub fn check_only_ours(path: &Path) -> Result<()> {
    check_places(path, Some(path))
}

/// The same for something that is yet to be made in `directory`.
pub fn check_only_ours_below(directory: &Path) -> Result<()> {
    check_places(directory, None)
}

fn check_places(path: &Path, leaf: Option<&Path>) -> Result<()> {
    // In a user namespace, root's files belong to whoever owns `/`.
    let trusted = [0, user_id(), Path::new("/").metadata()?.uid()];
    for place in path.ancestors() {
        let (file, shown) = (place.metadata()?, place.display());
        ensure!(
            trusted.contains(&file.uid()),
            "{shown} belongs to another user; copy it to a place of your own"
        );
        let is_shared =
            file.mode() & 0o002 != 0 || (file.mode() & 0o020 != 0 && !is_private_group(file.gid()));
        // In a sticky directory such as /tmp, others cannot replace what is ours.
        let is_sticky_parent = Some(place) != leaf && file.mode() & libc::S_ISVTX != 0;
        ensure!(
            !is_shared || is_sticky_parent,
            "others can write to {shown}; run `chmod go-w` on it"
        );
    }
    Ok(())
}

/// Many systems give each user a group of their own, and a umask that lets it write.
fn is_private_group(gid: u32) -> bool {
    // SAFETY: both results are null or valid until the next such call, which only this function makes.
    unsafe {
        let (Some(user), Some(group)) =
            (libc::getpwuid(user_id()).as_ref(), libc::getgrgid(gid).as_ref())
        else {
            return false;
        };
        gid == 0
            || (CStr::from_ptr(user.pw_name) == CStr::from_ptr(group.gr_name)
                && (*group.gr_mem).is_null())
    }
}

fn file_system(path: &Path) -> Option<libc::statfs64> {
    let (path, mut facts) =
        (CString::new(path.as_os_str().as_bytes()).ok()?, MaybeUninit::uninit());
    // SAFETY: `path` ends in NUL, and success means that `facts` was filled in.
    unsafe { (libc::statfs64(path.as_ptr(), facts.as_mut_ptr()) == 0).then(|| facts.assume_init()) }
}

pub fn free_bytes(path: &Path) -> Option<u64> {
    file_system(path).map(|facts| facts.f_bavail.saturating_mul(facts.f_bsize as u64))
}

pub fn allows_execution(path: &Path) -> bool {
    file_system(path).is_none_or(|facts| facts.f_flags as u64 & libc::ST_NOEXEC == 0)
}

pub fn is_local(path: &Path) -> bool {
    // NFS, Lustre, GPFS, BeeGFS, Ceph, Panasas, AFS, SMB, CIFS, SMB2, FUSE.
    const REMOTE: [u32; 11] = [
        0x6969,
        0x0bd0_0bd0,
        0x4750_4653,
        0x1983_0326,
        0x00c3_6400,
        0xaad7_aaea,
        0x5346_414f,
        0x517b,
        0xff53_4d42,
        0xfe53_4d42,
        0x6573_5546,
    ];
    file_system(path).is_some_and(|facts| !REMOTE.contains(&(facts.f_type as u32)))
}
