//! Reaches the spool of a capture from outside its run.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use prof_spool::{Chunk, Spool, Switch};
use rustc_hash::FxHashMap;

use crate::{Ending, Packer, index, sys};

/// Moves an abandoned spool into its capture, so that it survives a reboot and frees the node's space.
pub fn settle(path: &Path) -> io::Result<()> {
    let Some(run) = index::run_info(&File::open(path)?) else { return Ok(()) };
    let spool = Spool::open(&run.spool)?;
    let presence = spool.presence()?;
    if spool.is_in_use()? {
        return Ok(());
    }
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    // Another reader may be settling it: wait, and then the spool is gone.
    presence.wait_for_turn()?;
    if sys::file_id(&file)? != run.file_id || !run.spool.exists() {
        return Ok(());
    }
    let index = index::scan(&file)?;
    let mut packed = FxHashMap::default();
    for piece in index.pieces.iter().filter(|piece| !piece.is_cut_short()) {
        packed.insert(piece.chunk.serial, piece.offset + piece.len);
    }
    // Processes in another container may still begin to record, so their spool is copied and stays.
    let spool_kept = !spool.are_processes_visible();
    let is_packed = |chunk: &Chunk| {
        chunk.records().len() <= packed.get(&chunk.info().serial).copied().unwrap_or(0)
    };
    if spool_kept && index.ending.is_some() && spool.chunks()?.iter().all(is_packed) {
        return Ok(());
    }
    file.set_len(index.whole_bytes)?;
    let ending = Ending { spool_kept, ..index.ending.unwrap_or_default() };
    Packer::resume(file, index.whole_bytes, spool, packed)?.finish(ending)
}

/// Turns recording on or off in the run that is writing the capture at `path`.
pub fn switch_recording(path: &Path, is_on: bool) -> io::Result<()> {
    let run = index::run_info(&File::open(path)?)
        .ok_or_else(|| io::Error::other("it is not a prof capture"))?;
    let is_running = |spool: &Spool| spool.is_in_use().unwrap_or(false);
    let spool = Spool::open(&run.spool).ok().filter(is_running).ok_or_else(|| {
        io::Error::other(format!(
            "it has ended, or is another user's, or is not on this machine (it began on {})",
            run.host
        ))
    })?;
    spool.control().windows.set_switch(if is_on { Switch::On } else { Switch::Off });
    Ok(())
}
