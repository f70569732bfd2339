//! Finds and loads plugins, and asks them to arm a program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use libloading::Library;
use prof_abi::module::Remote;
use prof_abi::{Info, OptionValue};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::settings::{Choice, as_text, normal_key};
use crate::suggest::suggestion;
use crate::{ChildError, Settings, Store, sys};

const PATH_VARIABLE: &str = "PROF_PLUGIN_PATH";
/// For loading an external plugin, and for each request to it.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Plugin {
    pub info: Info,
    pub path: PathBuf,
    pub is_built_in: bool,
    pub remote: Remote,
    /// The defaults, until [`Plugins::select`] puts the user's choices over them.
    pub options: BTreeMap<String, OptionValue>,
}

/// A library that was not loaded.
pub struct Refused {
    pub path: PathBuf,
    pub reason: String,
}

impl std::fmt::Display for Refused {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "skipped the plugin {}: {}", self.path.display(), self.reason)
    }
}

#[derive(Default)]
pub struct Plugins {
    pub loaded: Vec<Plugin>,
    pub refused: Vec<Refused>,
}

impl Plugins {
    /// The built-in plugins, then those in `named`, then those on `PROF_PLUGIN_PATH`.
    ///
    /// Call it before starting threads: other people's libraries are first tried in a forked child.
    pub fn load(store: &Store, named: &[PathBuf]) -> Self {
        let mut plugins = Self::default();
        store.built_in_plugins().for_each(|path| plugins.add(&path, open(&path, true)));
        named.iter().for_each(|path| plugins.add_foreign(path));
        let search_path = std::env::var_os(PATH_VARIABLE).unwrap_or_default();
        for path in std::env::split_paths(&search_path).filter(|path| !path.as_os_str().is_empty())
        {
            if path.is_absolute() {
                plugins.add_foreign(&path);
            } else {
                plugins.add(&path, Err(anyhow!("{PATH_VARIABLE} takes absolute paths only")));
            }
        }
        plugins
    }

    fn add_foreign(&mut self, path: &Path) {
        let mut files = match path.read_dir() {
            Ok(entries) => entries
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| is_library(path))
                .collect(),
            Err(_) => vec![path.to_owned()],
        };
        files.sort();
        files.iter().for_each(|file| self.add(file, open_foreign(file)));
    }

    fn add(&mut self, path: &Path, plugin: Result<Plugin>) {
        let added = plugin.and_then(|plugin| {
            match self.loaded.iter().find(|other| other.info.name == plugin.info.name) {
                None => self.loaded.push(plugin),
                Some(other) => ensure!(
                    other.path == plugin.path,
                    "there already is a backend `{}`",
                    other.info.name
                ),
            }
            Ok(())
        });
        if let Err(reason) = added {
            self.refused.push(Refused { path: path.into(), reason: format!("{reason:#}") });
        }
    }

    /// The plugins that `settings` asks for, with its options checked and applied.
    pub fn select(&self, settings: &Settings) -> Result<Vec<Plugin>> {
        let mut plugins = self.loaded.clone();
        for choice in &settings.options {
            let chosen = self.position(&choice.backend).and_then(|at| plugins[at].choose(choice));
            chosen.with_context(|| choice.origin.clone())?;
        }
        let wanted: Vec<usize> =
            settings.backends.iter().map(|name| self.position(name)).collect::<Result<_>>()?;
        let plugins = plugins
            .into_iter()
            .enumerate()
            .filter(|(at, _)| wanted.is_empty() || wanted.contains(at));
        Ok(plugins.map(|(_, plugin)| plugin).collect())
    }

    fn position(&self, backend: &str) -> Result<usize> {
        let names = || self.loaded.iter().map(|plugin| plugin.info.name.as_str());
        let found = names().position(|name| normal_key(name) == normal_key(backend));
        found.with_context(|| {
            format!("unknown backend `{backend}`; {}", suggestion(backend, names()))
        })
    }
}

impl Plugin {
    /// Runs `request`. For an external plugin it runs in a child, so that a crash or hang is an error.
    pub fn call<T: Serialize + DeserializeOwned>(
        &self,
        request: impl FnOnce(Remote) -> Result<T, String>,
    ) -> Result<T, String> {
        if self.is_built_in {
            return request(self.remote);
        }
        sys::call_in_child(Some(PLUGIN_TIMEOUT), || request(self.remote))
            .map_err(|error| error.to_string())?
    }

    fn choose(&mut self, Choice { backend, option, value, .. }: &Choice) -> Result<()> {
        let Some((_, current)) =
            self.options.iter_mut().find(|(name, _)| normal_key(name) == *option)
        else {
            bail!(
                "`{backend}` has no option `{option}`; {}",
                suggestion(option, self.options.keys().map(String::as_str))
            );
        };
        let text = as_text(value);
        let wrong = |wanted| anyhow!("`{option}` takes {wanted}, not `{text}`");
        *current = match current {
            OptionValue::Switch(_) => OptionValue::Switch(
                text.to_lowercase().parse().map_err(|_| wrong("true or false"))?,
            ),
            OptionValue::Number(_) => {
                OptionValue::Number(text.parse().map_err(|_| wrong("a whole number"))?)
            }
            OptionValue::Text(_) => OptionValue::Text(text),
        };
        Ok(())
    }
}

fn is_library(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == std::env::consts::DLL_EXTENSION)
}

fn open_foreign(path: &Path) -> Result<Plugin> {
    let path = path.canonicalize()?;
    ensure!(path.is_file(), "it is not a regular file");
    sys::check_only_ours(&path)?;
    let trial = sys::call_in_child(Some(PLUGIN_TIMEOUT), || {
        sys::discard_output();
        open(&path, false).map(drop).map_err(|error| format!("{error:#}"))
    });
    match trial {
        Ok(result) => result.map_err(|reason| anyhow!(reason))?,
        Err(ChildError::Timeout(timeout)) => {
            bail!("loading it took more than {} s", timeout.as_secs())
        }
        Err(ChildError::Signal(sys::TRUNCATED_MAPPING_SIGNAL)) => {
            bail!("it is cut short; copy or build it again")
        }
        Err(ChildError::Signal(signal)) => bail!("it crashes when it is loaded (signal {signal})"),
        Err(ChildError::ExitCode(_)) => bail!("it ends the process when it is loaded"),
        Err(error) => return Err(error.into()),
    }
    open(&path, false)
}

fn open(path: &Path, is_built_in: bool) -> Result<Plugin> {
    // SAFETY: loading runs the library's code. It is ours, or the user named it and only they can write it.
    let library = unsafe { Library::new(path) }.map_err(|error| {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        anyhow!(
            "it cannot be loaded: {}",
            cause.trim_start_matches(&format!("{}: ", path.display()))
        )
    })?;
    let remote = Remote::connect(Box::leak(Box::new(library))).map_err(|reason| anyhow!(reason))?;
    let info = remote.info().map_err(|reason| anyhow!("it does not say who it is: {reason}"))?;
    let options =
        info.options.iter().map(|option| (option.name.clone(), option.default.clone())).collect();
    Ok(Plugin { info, path: path.into(), is_built_in, remote, options })
}
