//! Where the spool goes: on this node's own storage, never beside the output.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use prof_spool::{Definition, SPOOL_VARIABLE, Spool, Stream, Ticker};

use crate::sys;

/// A spool takes at most this share of the free space, to leave the node room.
const SHARE_OF_FREE_SPACE: u64 = 4;
/// A container's /dev/shm is often tiny, and the program may need it.
const ROOMY_BYTES: u64 = 256 << 20;
/// How long a spool whose capture cannot be found waits for someone to open it.
const ORPHAN_LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);

fn prefix() -> String {
    format!("prof-{}-", sys::user_id())
}

/// The directories to try, best first, with their free bytes. Killed runs' spools there are settled,
/// which can take long.
pub fn candidates() -> Result<Vec<(PathBuf, u64)>> {
    let mut places: Vec<(PathBuf, u64)> = match std::env::var_os("PROF_SPOOL_DIR")
        .filter(|place| !place.is_empty())
    {
        Some(chosen) => {
            vec![(std::path::absolute(&chosen)?, sys::free_bytes(chosen.as_ref()).unwrap_or(0))]
        }
        None => {
            let usual = [sys::MEMORY_TEMPORARY.into(), std::env::temp_dir()]
                .into_iter()
                .chain(sys::SHARED_TEMPORARY.map(PathBuf::from));
            let local = usual.filter(|place: &PathBuf| place.is_absolute() && sys::is_local(place));
            local.filter_map(|place| Some((place.clone(), sys::free_bytes(&place)?))).collect()
        }
    };
    places.sort_by_key(|(_, free)| std::cmp::Reverse(ROOMY_BYTES.min(*free)));

    let prefix = prefix();
    let is_ours = |path: &PathBuf| {
        let name = path.file_name().and_then(|name| name.to_str());
        name.is_some_and(|name| name.starts_with(&prefix) && name.ends_with(".spool"))
    };
    let entries = places.iter().flat_map(|(place, _)| place.read_dir()).flatten();
    entries.flatten().map(|entry| entry.path()).filter(is_ours).for_each(|old| _ = tidy(&old));
    Ok(places)
}

/// The spool, and the file that marks this process as its packer.
pub fn create(places: &[(PathBuf, u64)], capture: &Path) -> Result<(Spool, File)> {
    let mut reasons = String::new();
    for (place, free) in places {
        let path = place.join(format!("{}{:016x}.spool", prefix(), fastrand::u64(..)));
        match Spool::create(&path, free / SHARE_OF_FREE_SPACE, Ticker::best(), capture) {
            Ok(spool) => {
                tell_outer_run(capture);
                return Ok(spool);
            }
            Err(reason) => reasons += &format!("\n  {}: {reason}", place.display()),
        }
    }
    bail!(
        "there is no place for the spool. Set PROF_SPOOL_DIR to a local directory with free space{reasons}"
    )
}

/// A `prof` inside another takes over the processes that it starts. The outer capture must say so.
fn tell_outer_run(capture: &Path) -> Option<()> {
    let outer = Spool::open(std::env::var_os(SPOOL_VARIABLE)?.as_ref()).ok()?;
    let text =
        format!("the command ran prof again, and what that started is in {}", capture.display());
    let mut chunk = outer.claim(Stream::Definitions, outer.join(), 0).ok()?;
    chunk.append_bytes(
        &Definition::Process { pid: std::process::id(), name: "prof".into() }.encode(),
    );
    chunk.append_bytes(&Definition::Note { backend: "prof".into(), text }.encode());
    chunk.seal();
    Some(())
}

/// Moves what an earlier, interrupted run left behind into that run's capture.
fn tidy(path: &Path) -> Result<()> {
    let file = path.symlink_metadata()?;
    if !sys::is_own_file(&file) {
        return Ok(());
    }
    // One that cannot be opened was never finished, or is another version's.
    if let Ok(spool) = Spool::open(path) {
        if spool.is_in_use()? {
            return Ok(());
        }
        let _ = prof_capture::settle(&spool.capture_path());
        // Writing through a mapping leaves the file's time at the start of its run, however long that was.
        if !spool.control().is_orphan.swap(true, Relaxed) {
            return Ok(File::open(path)?.set_modified(SystemTime::now())?);
        }
    }
    if file.modified()?.elapsed()? > ORPHAN_LIFETIME {
        std::fs::remove_file(path)?;
    }
    Ok(())
}
