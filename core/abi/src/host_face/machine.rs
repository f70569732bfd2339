//! How a plugin learns facts about the machine.
//!
//! Plugins ask instead of looking for themselves, so that their checks are pure functions of the
//! answers and work on a bundle or a directory tree as well as on the live machine.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Finding;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Variable { name: String },
    Read { path: String },
    List { path: String },
    Library { name: String },
    Contains { path: String, text: String },
    RealPath { path: String },
    Find { pattern: String },
    Writable { path: String },
    LibraryFrom { name: String, caller: String },
    Needs { path: String },
    LoadProblem { name: String },
    Runtime { stem: String },
    ProgramFiles,
    GpuCode { path: String },
    Gpus,
    InstallCommand { package: String },
}

/// A vendor's runtime library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runtime {
    pub path: String,
    /// How the program gets to it, if it is known to: "linked", for one.
    pub used: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// `AMD`, `NVIDIA` or `Intel`.
    pub vendor: String,
    /// The PCI address, such as `0000:03:00.0`.
    pub address: String,
    /// The kernel driver that is bound to it.
    pub driver: Option<String>,
    /// Present if the kernel driver offers it for compute and describes it.
    pub compute: Option<Compute>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compute {
    /// The driver's number for it.
    pub node: u32,
    /// Its instruction set, such as `gfx90a`.
    pub real_target: String,
    /// The instruction set that runtimes report, which the environment can override.
    pub target: String,
    pub uuid: Option<String>,
    pub units: u32,
    pub render_node: String,
    /// Its place among the GPUs that the vendor's lowest runtime shows, unless it is hidden there.
    pub visible_as: Option<usize>,
}

/// Device code inside a program or library.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GpuCode {
    /// With its features, such as `gfx90a:xnack+`.
    pub target: String,
    /// The version of the code object format, where it could be read.
    pub version: Option<u8>,
    /// For code that is kept in archives beside the file, their paths, with `*` for the target. If no
    /// archive exists, the file has one item, whose `target` is empty.
    #[serde(default)]
    pub archive_pattern: Option<String>,
}

/// The host's side: the answer as JSON, or why there is none.
pub trait Facts {
    fn answer(&self, question: &Question) -> Result<serde_json::Value, String>;
}

/// The machine as the program would see it.
#[derive(Clone, Copy)]
pub struct Machine<'a>(pub &'a dyn Facts);

impl Machine<'_> {
    fn ask<T: DeserializeOwned>(self, question: Question) -> Result<T, String> {
        serde_json::from_value(self.0.answer(&question)?).map_err(|error| error.to_string())
    }

    pub fn variable(self, name: &str) -> Option<String> {
        self.ask(Question::Variable { name: name.into() }).ok().flatten()
    }

    pub fn read(self, path: &str) -> Result<String, String> {
        self.ask(Question::Read { path: path.into() })
    }

    /// The names in a directory, in the order that the file system gives them.
    pub fn list(self, path: &str) -> Result<Vec<String>, String> {
        self.ask(Question::List { path: path.into() })
    }

    /// The file that the dynamic loader would open if the program asked for `name`.
    pub fn library(self, name: &str) -> Option<String> {
        self.ask(Question::Library { name: name.into() }).ok().flatten()
    }

    /// Whether a file, which may be binary, holds `text`.
    pub fn contains(self, path: &str, text: &str) -> Result<bool, String> {
        self.ask(Question::Contains { path: path.into(), text: text.into() })
    }

    /// The path without links, if it leads anywhere.
    pub fn real_path(self, path: &str) -> Option<String> {
        self.ask(Question::RealPath { path: path.into() }).ok()
    }

    /// The existing paths that match `pattern`, sorted. A `*` stands for any part of one name.
    pub fn find(self, pattern: &str) -> Vec<String> {
        self.ask(Question::Find { pattern: pattern.into() }).unwrap_or_default()
    }

    /// Whether the user may write to `path`, or create it.
    pub fn writable(self, path: &str) -> Result<bool, String> {
        self.ask(Question::Writable { path: path.into() })
    }

    /// The file that the dynamic loader would open if the library `caller` asked for `name`.
    pub fn library_from(self, name: &str, caller: &str) -> Option<String> {
        self.ask(Question::LibraryFrom { name: name.into(), caller: caller.into() }).ok().flatten()
    }

    /// The libraries that a file is linked with.
    pub fn needs(self, path: &str) -> Result<Vec<String>, String> {
        self.ask(Question::Needs { path: path.into() })
    }

    /// Why the program could not load the library `name` with all that it needs.
    pub fn load_problem(self, name: &str) -> Option<Finding> {
        self.ask(Question::LoadProblem { name: name.into() }).ok().flatten()
    }

    /// The library `STEM.so`, in any version, that the program will load, or else the installed one.
    pub fn runtime(self, stem: &str) -> Option<Runtime> {
        self.ask(Question::Runtime { stem: stem.into() }).ok().flatten()
    }

    /// The program and the libraries that it is known to load. Empty if no program was named.
    pub fn program_files(self) -> Vec<String> {
        self.ask(Question::ProgramFiles).unwrap_or_default()
    }

    pub fn gpu_code(self, path: &str) -> Result<Vec<GpuCode>, String> {
        self.ask(Question::GpuCode { path: path.into() })
    }

    pub fn gpus(self) -> Vec<Gpu> {
        self.ask(Question::Gpus).unwrap_or_default()
    }

    /// The command that installs, on this machine, the package that Debian calls `package`.
    pub fn install_command(self, package: &str) -> String {
        self.ask(Question::InstallCommand { package: package.into() }).unwrap_or_default()
    }
}
