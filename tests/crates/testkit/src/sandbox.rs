//! A scratch directory in which `prof` runs.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::Run;

pub struct Sandbox {
    prof: PathBuf,
    dir: TempDir,
    spool: PathBuf,
}

impl Sandbox {
    /// The capture that [`Self::profile`] writes.
    pub const CAPTURE: &str = "capture.prof";

    pub fn new(prof: impl Into<PathBuf>) -> Self {
        let dir = TempDir::new().unwrap();
        let spool = dir.path().join("spool");
        fs::create_dir(&spool).unwrap();
        Self { prof: prof.into(), dir, spool }
    }

    /// Leaves the spool's place to `prof`, as users do.
    pub fn with_default_spool(self) -> Self {
        Self { spool: PathBuf::new(), ..self }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Any program, in this directory and with this sandbox's spool.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env("PROF_SPOOL_DIR", &self.spool);
        command.env("NO_COLOR", "1").env_remove("PROF_PLUGIN_PATH");
        command
    }

    pub fn prof(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.prof);
        command.args(arguments);
        command
    }

    /// `prof run FLAGS -- PROGRAM`; add the program's arguments to the result.
    pub fn profile(&self, flags: &[&str], program: impl AsRef<OsStr>) -> Command {
        let mut command = self.prof(&["run", "--force", "-o", Self::CAPTURE]);
        command.args(flags).arg("--").arg(program);
        command
    }

    pub fn report(&self) -> Value {
        self.prof(&["report", "--json", Self::CAPTURE]).run().success().json()
    }

    /// The capture's events, as `export --format jsonl` gives them.
    pub fn events(&self) -> Vec<Value> {
        let export = ["export", "--format", "jsonl", "-o", "-", Self::CAPTURE];
        let lines = self.prof(&export).run().success().stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
