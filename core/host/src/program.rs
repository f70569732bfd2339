//! The command that is about to run.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Environment, Settings, sys};

/// The program could not be started. Its `exit_code` is what `env` would give.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {}: {cause}", .program.display())]
pub struct Unrunnable {
    program: OsString,
    cause: String,
    pub exit_code: u8,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    /// As typed, the program's name first.
    pub words: Vec<OsString>,
    /// The user's, before any hook is added.
    pub environment: Environment,
    pub directory: Option<PathBuf>,
}

impl Program {
    pub fn find(settings: &Settings) -> Result<Self> {
        let name = settings
            .command
            .first()
            .context("no program to run: write `prof run -- PROGRAM [ARGUMENTS]`")?;
        let mut environment: Environment = std::env::vars_os().collect();
        let directory =
            settings.working_directory.as_deref().map(std::path::absolute).transpose()?;
        if let Some(directory) = &directory {
            ensure!(
                directory.is_dir(),
                "the working directory {} does not exist",
                directory.display()
            );
            environment.insert("PWD".into(), directory.into());
        }
        environment
            .extend(settings.environment.iter().map(|(name, value)| (name.into(), value.into())));
        let search_path = environment
            .get(OsStr::new("PATH"))
            .map_or(sys::DEFAULT_PATH.as_ref(), OsString::as_os_str);
        let here = std::path::absolute(directory.as_deref().unwrap_or(".".as_ref()))?;
        let path = which::which_in(name, Some(search_path), &here)
            .map_err(|_| why_not(name, search_path, &here))?;
        Ok(Self { path, words: settings.command.clone(), environment, directory })
    }

    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    pub(crate) fn command(&self, environment: &Environment) -> Command {
        let mut command = Command::new(&self.path);
        sys::set_own_name(&mut command, &self.words[0]);
        command.args(&self.words[1..]).env_clear().envs(environment);
        self.directory.iter().for_each(|directory| _ = command.current_dir(directory));
        command
    }

    pub(crate) fn failed_to_start(&self, error: io::Error) -> Unrunnable {
        let (cause, exit_code) = match error.kind() {
            io::ErrorKind::NotFound => (
                "its interpreter is missing. Check its `#!` line (a Windows line ending breaks it), \
                 or that it was built for this system"
                    .into(),
                127,
            ),
            _ => (error.to_string(), 126),
        };
        Unrunnable { program: self.words[0].clone(), cause, exit_code }
    }
}

fn why_not(name: &OsStr, search_path: &OsStr, here: &Path) -> Unrunnable {
    let is_path = name.as_encoded_bytes().contains(&b'/');
    let places =
        if is_path { vec![here.into()] } else { std::env::split_paths(search_path).collect() };
    let found = places
        .into_iter()
        .map(|place: PathBuf| place.join(name))
        .find(|path| !name.is_empty() && path.exists());
    let (cause, exit_code) = match found {
        Some(path) if path.is_dir() => ("it is a directory".into(), 126),
        Some(_) => ("it is not executable. Use `chmod +x` on it, or name its interpreter first".into(), 126),
        None if name.as_encoded_bytes().contains(&b' ') => {
            ("there is no such program. Give the program and its arguments as separate words, without quotes".into(), 127)
        }
        None if is_path => ("there is no such file".into(), 127),
        None if here.join(name).is_file() => (format!("it is not on PATH. Write ./{}", name.display()), 127),
        None => ("it is not on PATH".into(), 127),
    };
    Unrunnable { program: name.into(), cause, exit_code }
}
