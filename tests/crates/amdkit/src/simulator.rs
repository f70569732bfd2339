//! One simulated machine, and the log of what its GPUs did.

use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use prof_testkit::cargo_library;

use crate::{Rocm, Target};

const AQLPROFILE: &str = "libhsa-amd-aqlprofile64.so";

pub struct Simulator {
    folder: PathBuf,
    /// When the log was last cleared.
    first_clock_offset_ns: AtomicI64,
}

/// The capture's clock, `CLOCK_MONOTONIC_RAW`, minus the log's. NTP changes it slowly.
fn measure_clock_offset_ns() -> i64 {
    let read_clock = |clock| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid output.
        unsafe { libc::clock_gettime(clock, &mut time) };
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    };
    // A delay between the two reads only lowers the result.
    let measure = |_| read_clock(libc::CLOCK_MONOTONIC_RAW) - read_clock(libc::CLOCK_BOOTTIME);
    (0..16).map(measure).max().unwrap()
}

/// A line of the log. Times are `CLOCK_BOOTTIME` nanoseconds.
#[derive(Clone, Debug)]
pub struct Logged {
    pub pid: u32,
    /// `kernel`, `barrier`, `copy`, `hang` or `fault`.
    pub kind: String,
    /// Counted from 0, before any variable hides one.
    pub gpu: u64,
    pub start: u64,
    pub end: u64,
    /// Work-items or bytes.
    pub size: u64,
    /// A kernel's is mangled, without `.kd`.
    pub name: String,
}

impl Logged {
    pub fn demangled(&self) -> String {
        let symbol = cpp_demangle::Symbol::new(&self.name).ok();
        symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| self.name.clone())
    }
}

impl Simulator {
    /// Makes a machine with up to 8 gfx90a GPUs in `folder`, which must be new.
    pub fn new(folder: impl AsRef<Path>, gpus: u32) -> Self {
        Self::with_target(folder, gpus, Target::Gfx90a)
    }

    pub fn with_target(folder: impl AsRef<Path>, gpus: u32, target: Target) -> Self {
        let folder = std::path::absolute(folder).unwrap();
        let simulator = Self { folder, first_clock_offset_ns: AtomicI64::new(0) };
        crate::root::create(&simulator.root(), gpus, target);
        simulator.clear_log();
        simulator
    }

    /// The library to preload.
    pub fn library() -> &'static Path {
        static LIBRARY: OnceLock<PathBuf> = OnceLock::new();
        LIBRARY.get_or_init(|| cargo_library("simkfd"))
    }

    /// A directory for `LD_LIBRARY_PATH` with AMD's counter library, which needs ROCm 7.2's libc.
    pub fn amd_aqlprofile(&self) -> PathBuf {
        self.link_aqlprofile("aqlprofile", &Rocm::V7_2.libraries().join(format!("{AQLPROFILE}.1")))
    }

    /// The same with the fake library, which runs under every release and can be made to fail.
    pub fn fake_aqlprofile(&self) -> PathBuf {
        self.link_aqlprofile("fake-aqlprofile", &cargo_library("simaqlprofile"))
    }

    fn link_aqlprofile(&self, name: &str, library: &Path) -> PathBuf {
        let directory = self.folder.join(name);
        if !directory.exists() {
            fs::create_dir(&directory).unwrap();
            symlink(library, directory.join(AQLPROFILE)).unwrap();
        }
        directory
    }

    /// The tree that holds this machine's `dev` and `sys`. Change it to break the machine.
    pub fn root(&self) -> PathBuf {
        self.folder.join("root")
    }

    /// Makes `command` and its children run on this machine.
    pub fn attach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LD_PRELOAD", Self::library()).env("SIMKFD_ROOT", self.root());
        // In `hsa_shut_down`, ROCr 6.1.0 can hang, even unprofiled, on a scratch lock that it has freed
        // already. A block that stays in the thread's cache still reads as a destroyed lock.
        command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=65535");
        command.env("SIMKFD_LOG", self.folder.join("log/%p"))
    }

    pub fn clear_log(&self) {
        let _ = fs::remove_dir_all(self.folder.join("log"));
        fs::create_dir(self.folder.join("log")).unwrap();
        self.first_clock_offset_ns.store(measure_clock_offset_ns(), Relaxed);
    }

    /// What must be added to a time of the log to get the capture's, from its start until now.
    pub fn clock_offset_range_ns(&self) -> RangeInclusive<i64> {
        let (first, last) = (self.first_clock_offset_ns.load(Relaxed), measure_clock_offset_ns());
        first.min(last)..=first.max(last)
    }

    /// Of all processes, by start time.
    pub fn log(&self) -> Vec<Logged> {
        let mut log = Vec::new();
        for file in fs::read_dir(self.folder.join("log")).unwrap().map(Result::unwrap) {
            let pid = file.file_name().to_str().unwrap().parse().unwrap();
            log.extend(fs::read_to_string(file.path()).unwrap().lines().map(|line| {
                let columns: Vec<_> = line.split('\t').collect();
                let [node, start, end, size] = [1, 4, 5, 6].map(|n| columns[n].parse().unwrap());
                let (kind, name) = (columns[0].into(), columns[7].trim_end_matches(".kd").into());
                Logged { pid, kind, gpu: node - 1, start, end, size, name }
            }));
        }
        log.sort_by_key(|logged| logged.start);
        log
    }

    /// The kernels that ended, but for those that ROCr runs on a queue that no tool can see.
    pub fn kernels(&self) -> Vec<Logged> {
        let mut log = self.log();
        log.retain(|logged| logged.kind == "kernel" && logged.name != "<rocr-blit>");
        log
    }
}
