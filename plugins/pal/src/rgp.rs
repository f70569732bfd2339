//! Has RADV take its own thread traces, and moves its `.rgp` files beside the capture.
//!
//! RADV traces the frame after a present at which its trigger file exists. It writes the result during
//! a later present or submit, on the calling thread, to `/tmp/PROGRAM_DATE_TIME.rgp`. That name does not
//! identify the process, so a file is taken only if this thread wrote it during the call.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use prof_abi::table::CAPTURE_VARIABLE;
use prof_abi::{Gate, Launch, OptionValue, Recorder, Variable};

use crate::BACKEND;
use crate::observe::FRAME_END;

const MODE_VARIABLE: &str = "PROF_PAL_RGP";
const TRIGGER_VARIABLE: &str = "MESA_VK_TRACE_TRIGGER";
const TRIGGER_PREFIX: &str = "rgp-trigger-";
/// A trigger lasts for one present. An older one is from a program that was killed in it.
const TRIGGER_LIFETIME: Duration = Duration::from_secs(60);
const DRIVER_DIRECTORY: &str = "/tmp";
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

pub fn variables(launch: &Launch) -> Result<Vec<Variable>, String> {
    remove_stale_triggers(&launch.store);
    let mode = if let Some(OptionValue::Text(mode)) = launch.options.get("rgp") {
        mode.to_lowercase()
    } else {
        "off".into()
    };
    let when = match mode.as_str() {
        "off" => return Ok(Vec::new()),
        "frames" => {
            // Runs on other nodes may share the store, and have the same process id.
            let unique = RandomState::new().hash_one(());
            let trigger = launch.store.join(format!("{TRIGGER_PREFIX}{unique:016x}"));
            Variable::set(TRIGGER_VARIABLE, &trigger.display().to_string())
        }
        "submits" => Variable::set("MESA_VK_TRACE_PER_SUBMIT", "1"),
        _ => return Err(format!("the option `rgp` takes off, frames or submits, not `{mode}`")),
    };
    Ok(vec![
        Variable::append("MESA_VK_TRACE", "rgp", ','),
        Variable::set(MODE_VARIABLE, &mode),
        when,
    ])
}

fn remove_stale_triggers(store: &Path) {
    for file in store.read_dir().into_iter().flatten().flatten() {
        let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
        if file.file_name().to_string_lossy().starts_with(TRIGGER_PREFIX)
            && age() > Some(TRIGGER_LIFETIME)
        {
            let _ = fs::remove_file(file.path());
        }
    }
}

struct Tracing {
    trigger: Option<PathBuf>,
    destination: PathBuf,
}

static TRACING: LazyLock<Option<Tracing>> = LazyLock::new(|| {
    let trigger = (std::env::var_os(MODE_VARIABLE)? == "frames")
        .then(|| std::env::var_os(TRIGGER_VARIABLE))
        .flatten();
    let destination = PathBuf::from(std::env::var_os(CAPTURE_VARIABLE)?).with_extension("rgp.d");
    Some(Tracing { trigger: trigger.map(PathBuf::from), destination })
});

/// Before the driver can have written anything.
pub fn start(recorder: Recorder, is_radv: bool) {
    if TRACING.is_some() && !is_radv {
        recorder.note(BACKEND, "only RADV writes .rgp files, and this device has another driver");
    }
}

/// Runs `present`. The frame that it begins is traced if it is recorded.
pub fn trace_present<T>(recorder: Recorder, present: impl FnOnce() -> T) -> T {
    let Some(Tracing { trigger: Some(trigger), destination }) = &*TRACING else { return present() };
    collect_traces(recorder, destination, || {
        if recorder.gate(recorder.static_name(&FRAME_END), false) != Gate::Skip
            && let Err(error) = fs::write(trigger, "")
        {
            recorder.note(BACKEND, &format!("cannot trigger a thread trace: {error}"));
        }
        let result = present();
        // RADV has removed it. Other drivers, and a present that failed, leave it.
        let _ = fs::remove_file(trigger);
        result
    })
}

/// Runs `submit`.
pub fn trace_submit<T>(recorder: Recorder, submit: impl FnOnce() -> T) -> T {
    match &*TRACING {
        Some(Tracing { trigger: None, destination }) => {
            collect_traces(recorder, destination, submit)
        }
        _ => submit(),
    }
}

/// Runs `driver_call`, and moves the traces that it wrote to `destination`.
fn collect_traces<T>(recorder: Recorder, destination: &Path, driver_call: impl FnOnce() -> T) -> T {
    let report_failure = |error: io::Error| {
        let note = format!("the driver's thread traces are left in {DRIVER_DIRECTORY}: {error}");
        recorder.note(BACKEND, &note);
    };
    let start = DirectoryLock::acquire().and_then(|lock| Ok((lock, count_written_bytes()?)));
    let Ok((_lock, start_byte_count)) = start.map_err(report_failure) else { return driver_call() };
    let old_traces = list_traces();
    let result = driver_call();

    let move_new_traces = || {
        let mut byte_count = count_written_bytes()?.saturating_sub(start_byte_count);
        let mut new_traces: Vec<_> = list_traces().difference(&old_traces).cloned().collect();
        new_traces.sort_unstable();
        // A process that is not under prof takes no lock, but its bytes are not this thread's.
        for trace in new_traces.iter().rev().filter(|trace| trace.size > 0) {
            let Some(remaining_count) = byte_count.checked_sub(trace.size) else { continue };
            byte_count = remaining_count;
            move_into(destination, &trace.path)?;
            let note = format!("the driver's thread traces are in {}", destination.display());
            recorder.note(BACKEND, &note);
        }
        Ok(())
    };
    recorder.guard(BACKEND, || move_new_traces().unwrap_or_else(report_failure));
    result
}

/// Excludes other processes under `prof`, which would write to the same name within one second.
struct DirectoryLock(File);

impl DirectoryLock {
    fn acquire() -> io::Result<Self> {
        let (directory, deadline) = (File::open(DRIVER_DIRECTORY)?, Instant::now() + LOCK_TIMEOUT);
        loop {
            match directory.try_lock() {
                Ok(()) => return Ok(Self(directory)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(TryLockError::WouldBlock) => {
                    let reason = format!("another process held its lock for {LOCK_TIMEOUT:?}");
                    return Err(io::Error::other(reason));
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

impl Drop for DirectoryLock {
    /// Closing the file would not release the lock while a forked child has the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The number of bytes that the calling thread has written.
fn count_written_bytes() -> io::Result<u64> {
    const PATH: &str = "/proc/thread-self/io";
    let text = fs::read_to_string(PATH).unwrap_or_default();
    let count = text.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok());
    count.ok_or_else(|| io::Error::other(format!("cannot read wchar from {PATH}")))
}

/// Ordered by size.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct TraceFile {
    size: u64,
    modified: SystemTime,
    path: PathBuf,
}

/// The traces of every program with this one's name.
fn list_traces() -> HashSet<TraceFile> {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let prefix = format!("{}_", program.file_name().unwrap_or_default().display());
    let has_trace_name = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        name.to_str().is_some_and(|name| name.starts_with(&prefix) && name.ends_with(".rgp"))
    };
    let describe_file = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        let modified = metadata.modified().ok()?;
        Some(TraceFile { size: metadata.len(), modified, path: entry.path() })
    };
    let entries = fs::read_dir(DRIVER_DIRECTORY).into_iter().flatten().flatten();
    entries.filter(has_trace_name).filter_map(describe_file).collect()
}

/// Numbered, because the driver's names repeat within a second.
fn move_into(directory: &Path, file: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let number = directory.read_dir()?.count();
    let name = format!("{number:04}-{}", file.file_name().unwrap_or_default().display());
    io::copy(&mut File::open(file)?, &mut File::create_new(directory.join(name))?)?;
    fs::remove_file(file)
}
