//! Reads the machine. Every observation is a [`Query`] whose answer is kept, so that the checks are
//! pure functions of the answers and a bundle is nothing but the answers.

pub mod binary;
mod disk;
mod fat_binary;
pub mod gpus;
mod kpack;
pub mod loader;
mod loader_cache;
mod packages;
pub mod program;
mod source;
pub mod target;
pub mod user;
mod wrappers;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use disk::DeviceNode;
use disk::Disk;
use source::Source;
pub use source::reason;
pub use wrappers::Invocation;

pub type Environment = BTreeMap<OsString, OsString>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    Program,
    /// The names of the variables that are, or look like, GPU settings.
    GpuVariables,
    Variable(String),
    User,
    Group(u32),
    Read(String),
    List(String),
    Find(String),
    RealPath(String),
    Link(String),
    Contains {
        path: String,
        text: String,
    },
    Writable(String),
    NetworkFileSystem(String),
    Device {
        path: String,
        really_open: bool,
    },
    Binary(String),
    /// The symbols with this prefix that `user` imports and `provider` does not define.
    MissingSymbols {
        user: String,
        provider: String,
        prefix: String,
    },
    GpuCode(String),
    CachedLibraries(String),
}

pub type Answer = Result<Value, String>;

/// A machine, with the environment and the program that are about to run on it.
pub struct System {
    /// `None` for a bundle, which has only its answers.
    source: Option<Source>,
    answers: Mutex<BTreeMap<Query, Answer>>,
    /// Those answers that are asked for most, already decoded.
    binaries: Mutex<HashMap<String, Result<Arc<binary::Binary>, String>>>,
    bare_image: OnceLock<loader::Image>,
    started_image: OnceLock<loader::Image>,
    topology: OnceLock<gpus::Topology>,
}

impl System {
    /// This machine, for `program` itself.
    pub fn live(environment: Environment, program: Option<PathBuf>) -> Self {
        Self::of(Invocation::direct(environment, program), None)
    }

    /// `root` is a directory that stands for a machine's `/`.
    pub fn of(invocation: Invocation, root: Option<PathBuf>) -> Self {
        let program = invocation.program.as_deref();
        let disk = root.map_or_else(Disk::live, |root| Disk::tree(root, program));
        Self::new(Some(Source::new(disk, invocation)), BTreeMap::new())
    }

    /// For a bundle: checks get variables without their credentials. Redacting afterwards would miss
    /// the pieces of a URL that a check has split at its colons.
    pub fn redact_variables(&mut self) {
        if let Some(source) = &mut self.source {
            source.redacts_variables = true;
        }
    }

    pub(crate) fn recorded(answers: BTreeMap<Query, Answer>) -> Self {
        Self::new(None, answers)
    }

    fn new(source: Option<Source>, answers: BTreeMap<Query, Answer>) -> Self {
        let (binaries, bare_image, started_image, topology) = Default::default();
        Self { source, answers: Mutex::new(answers), binaries, bare_image, started_image, topology }
    }

    pub(crate) fn answers(&self) -> MutexGuard<'_, BTreeMap<Query, Answer>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The program's variables. A bundle has none to run anything with.
    pub(crate) fn environment(&self) -> Environment {
        self.source.as_ref().map(|source| source.invocation.environment.clone()).unwrap_or_default()
    }

    pub(crate) fn personal_words(&self) -> user::Personal {
        self.source.as_ref().map(Source::personal_words).unwrap_or_default()
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, query: Query) -> Result<T, String> {
        let mut answers = self.answers();
        let answer = answers.entry(query).or_insert_with_key(|query| match &self.source {
            Some(source) => source.observe(query),
            None => Err("it is not in the bundle".into()),
        });
        T::deserialize(answer.as_ref()?).map_err(|error| error.to_string())
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        self.ask(Query::Variable(name.into())).ok().flatten()
    }

    pub(crate) fn gpu_variables(&self) -> Vec<String> {
        self.ask(Query::GpuVariables).unwrap_or_default()
    }

    pub(crate) fn read(&self, path: &str) -> Result<String, String> {
        self.ask(Query::Read(path.into()))
    }

    pub(crate) fn find(&self, pattern: &str) -> Vec<String> {
        self.ask(Query::Find(pattern.into())).unwrap_or_default()
    }

    pub(crate) fn exists(&self, pattern: &str) -> bool {
        !self.find(pattern).is_empty()
    }

    pub(crate) fn real_path(&self, path: &str) -> Option<String> {
        self.ask(Query::RealPath(path.into())).ok()
    }

    pub(crate) fn link(&self, path: &str) -> Option<String> {
        self.ask(Query::Link(path.into())).ok()
    }

    /// False for a file that cannot be read.
    pub(crate) fn holds(&self, path: &str, text: &str) -> bool {
        self.ask(Query::Contains { path: path.into(), text: text.into() }).unwrap_or(false)
    }

    pub(crate) fn device(&self, path: &str, really_open: bool) -> Result<DeviceNode, String> {
        self.ask(Query::Device { path: path.into(), really_open })
    }

    pub(crate) fn binary(&self, path: &str) -> Result<Arc<binary::Binary>, String> {
        let mut binaries = self.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        let decode = || self.ask(Query::Binary(path.into())).map(Arc::new);
        binaries.entry(path.into()).or_insert_with(decode).clone()
    }

    pub(crate) fn in_container(&self) -> bool {
        let marks = ["/.dockerenv", "/run/.containerenv", "/.singularity.d"];
        let variables = ["APPTAINER_CONTAINER", "SINGULARITY_CONTAINER", "container"];
        marks.iter().any(|mark| self.exists(mark))
            || variables.iter().any(|name| self.variable(name).is_some())
            || self.exists("/run/secrets/kubernetes.io")
    }

    pub(crate) fn kernel_release(&self) -> String {
        self.read("/proc/sys/kernel/osrelease").unwrap_or_default().trim().into()
    }

    pub(crate) fn in_wsl(&self) -> bool {
        self.kernel_release().to_lowercase().contains("microsoft") || self.exists("/dev/dxg")
    }
}

pub fn json(value: impl Serialize) -> Answer {
    serde_json::to_value(value).map_err(|error| error.to_string())
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

/// `libamdhip64` for `/opt/rocm/lib/libamdhip64.so.6`.
pub fn stem(path: &str) -> &str {
    let name = file_name(path);
    name.split_once(".so").map_or(name, |(stem, _)| stem)
}
