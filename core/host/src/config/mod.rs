//! Puts a configuration and the flags together into the jobs to run.

mod file;
mod library;
mod shipped;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use file::Reference;
use library::{Id, Library, Part};
pub use shipped::{SCHEMA, SHIPPED};

use crate::Settings;
use crate::names::tagged;
use crate::settings::{Layer, normal_key};
use crate::suggest::suggestion;

#[derive(Default, clap::Args)]
pub struct Config {
    /// Take settings from this TOML file or shipped configuration; flags override it
    #[arg(short, long, value_name = "CONFIG")]
    pub config: Option<PathBuf>,

    /// Apply these profiles of the file, or shipped configurations
    #[arg(short, long = "profile", value_name = "LIST", value_delimiter = ',')]
    pub profiles: Vec<String>,

    /// Only these jobs of the file [default: all]
    #[arg(short, long = "job", value_name = "LIST", value_delimiter = ',')]
    pub jobs: Vec<String>,
}

#[derive(Clone)]
pub struct Job {
    /// `None` unless the file has jobs.
    pub name: Option<String>,
    pub settings: Settings,
}

impl Config {
    /// From the bottom up: the top of the file, the job, each `--profile`, `flags`.
    pub fn jobs(&self, flags: Settings) -> Result<Vec<Job>> {
        let mut library = Library::default();
        let top = library.open(self.config.as_deref())?;
        let id = |part| Id { part, ..top };
        // A mistake in a profile shows at once, not on the day that it is first used.
        let profiles = (0..library.file(top.file).profiles.len()).map(Part::Profile);
        library.settings(&Vec::from_iter([Part::Top].into_iter().chain(profiles).map(id)))?;

        let find = |name: &String| {
            library.find(top.file, &Reference { name: name.clone(), origin: "--profile".into() })
        };
        let profiles: Vec<Id> = self.profiles.iter().map(find).collect::<Result<_>>()?;
        let chosen = self.chosen_jobs(&library.file(top.file).jobs)?;
        let flags = Layer { settings: flags, ..Layer::default() };
        let mut resolve = |part| {
            let mut settings = library.settings(&[&[top, id(part)], &profiles[..]].concat())?;
            settings.apply(&flags);
            let Part::Job(_) = part else { return Ok(Job { name: None, settings }) };
            let job = library.section(id(part));
            // Files that several jobs would share get each one's name.
            let (own, typed) = (&job.layer.settings, &flags.settings);
            for (path, own, typed) in [
                (&mut settings.output, &own.output, &typed.output),
                (&mut settings.baseline, &own.baseline, &typed.baseline),
            ] {
                if path != own && (typed.is_none() || chosen.len() > 1) {
                    *path = path.as_deref().map(|shared| tagged(shared, &job.name));
                }
            }
            Ok(Job { name: Some(job.name.clone()), settings })
        };
        chosen.iter().map(|&part| resolve(part)).collect()
    }

    fn chosen_jobs(&self, jobs: &[file::Section]) -> Result<Vec<Part>> {
        if jobs.is_empty() {
            ensure!(
                self.jobs.is_empty(),
                "--job needs a file with [jobs.NAME] tables, named with -c"
            );
            return Ok(vec![Part::Top]);
        }
        let names = || jobs.iter().map(|job| job.name.as_str());
        let position = |name: &String| {
            let found = names().position(|known| normal_key(known) == normal_key(name));
            found.with_context(|| format!("unknown job `{name}`; {}", suggestion(name, names())))
        };
        let wanted: Vec<usize> = self.jobs.iter().map(position).collect::<Result<_>>()?;
        let chosen = (0..jobs.len()).filter(|at| wanted.is_empty() || wanted.contains(at));
        Ok(chosen.map(Part::Job).collect())
    }
}
