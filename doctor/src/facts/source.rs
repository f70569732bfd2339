//! Answers queries by looking at a disk and an environment.

use std::ffi::OsStr;
use std::io;
use std::sync::OnceLock;

use prof_capture::redact_text;
use serde::Serialize;

use super::disk::Disk;
use super::program::Program;
use super::user::{self, Personal, User};
use super::{Answer, Invocation, Query, binary, fat_binary, file_name, json, kpack, loader_cache};
use crate::variables;

pub struct Source {
    disk: Disk,
    pub invocation: Invocation,
    pub redacts_variables: bool,
    loader_cache: OnceLock<Vec<u8>>,
}

impl Source {
    pub fn new(disk: Disk, invocation: Invocation) -> Self {
        Self { disk, invocation, redacts_variables: false, loader_cache: OnceLock::new() }
    }

    pub fn observe(&self, query: &Query) -> Answer {
        let disk = &self.disk;
        let map = |path| disk.map(path).map_err(reason);
        match query {
            Query::Program => json(self.program()),
            Query::GpuVariables => {
                let names = self.invocation.environment.keys().filter_map(|name| name.to_str());
                json(names.filter(|name| variables::concerns_gpus(name)).collect::<Vec<_>>())
            }
            Query::Variable(name) => json(self.variable(name)),
            Query::User => json(self.user()),
            Query::Group(id) => {
                json(user::group(&self.text("/etc/group"), *id, &self.personal_words().user))
            }
            Query::Read(path) => json(String::from_utf8_lossy(&disk.read(path).map_err(reason)?)),
            Query::List(path) => outcome(disk.list(path)),
            Query::Find(pattern) => json(disk.find(pattern)),
            Query::RealPath(path) => outcome(disk.real_path(path)),
            Query::Link(path) => outcome(disk.read_link(path)),
            Query::Contains { path, text } => outcome(disk.contains(path, text)),
            Query::Writable(path) => json(disk.writable(path)),
            Query::NetworkFileSystem(path) => outcome(disk.network_file_system(path)),
            Query::Device { path, really_open } => outcome(disk.device(path, *really_open)),
            Query::Binary(path) => json(binary::describe(&map(path)?)?),
            Query::MissingSymbols { user, provider, prefix } => {
                let (user, provider) = (map(user)?, map(provider)?);
                let defined = binary::symbols(&provider, prefix, false).map_err(binary::damaged)?;
                let imported = binary::symbols(&user, prefix, true).map_err(binary::damaged)?;
                json(&imported - &defined)
            }
            Query::GpuCode(path) => {
                let file = map(path)?;
                json(match kpack::read_search_paths(&file)? {
                    Some(paths) => {
                        kpack::list_code(disk, path, &paths, |name| self.variable(name))?
                    }
                    None => fat_binary::gpu_code(&file)?,
                })
            }
            Query::CachedLibraries(name) => {
                let read = || disk.read("/etc/ld.so.cache").unwrap_or_default();
                json(loader_cache::paths(self.loader_cache.get_or_init(read), name))
            }
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        let value = self.invocation.environment.get(OsStr::new(name))?.to_string_lossy();
        Some(if self.redacts_variables { redact_text(&value) } else { value.into() })
    }

    fn text(&self, path: &str) -> String {
        String::from_utf8_lossy(&self.disk.read(path).unwrap_or_default()).into()
    }

    /// A tree that does not say who is running is looked at as the present user.
    fn user(&self) -> User {
        let status = "/proc/self/status";
        let own = || User::parse(&std::fs::read_to_string(status).ok()?);
        User::parse(&self.text(status)).or_else(own).unwrap_or_default()
    }

    pub fn personal_words(&self) -> Personal {
        let listed = user::name(&self.text("/etc/passwd"), self.user().id);
        Personal {
            user: listed.or_else(|| self.variable("USER")).unwrap_or_default(),
            login: self.variable("USER").unwrap_or_default(),
            home: self.variable("HOME").unwrap_or_default(),
            host: self.text("/proc/sys/kernel/hostname").trim().into(),
        }
    }

    fn program(&self) -> Option<Program> {
        let command = self.invocation.program.as_ref()?.to_string_lossy().into_owned();
        let path = self.on_path(&command);
        let executable = path.as_deref().map(|path| self.interpreter(path).unwrap_or(path.into()));
        Some(Program {
            command: path.unwrap_or(command),
            executable: executable.unwrap_or_default(),
            is_launched: self.invocation.is_launched,
        })
    }

    /// Not `which`: the search must also work inside a tree.
    fn on_path(&self, command: &str) -> Option<String> {
        let folders = self.variable("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let paths: Vec<_> = match command.contains('/') {
            true => vec![command.into()],
            false => folders.split(':').map(|folder| format!("{folder}/{command}")).collect(),
        };
        paths.into_iter().find(|path| self.disk.map(path).is_ok())
    }

    /// What runs a script, looking through `env`.
    fn interpreter(&self, path: &str) -> Option<String> {
        let script = self.disk.map(path).ok()?;
        let line = script.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        let mut words = str::from_utf8(line).ok()?.split_whitespace();
        match words.next()? {
            env if file_name(env) == "env" => {
                self.on_path(words.find(|word| !word.starts_with('-') && !word.contains('='))?)
            }
            interpreter => Some(interpreter.into()),
        }
    }
}

fn outcome(result: io::Result<impl Serialize>) -> Answer {
    json(result.map_err(reason)?)
}

pub fn reason(error: io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().into()
}
