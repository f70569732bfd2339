//! Follows `extends` through profiles, other files and the shipped configurations.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::file::{self, File, Reference, Section};
use super::shipped::SHIPPED;
use crate::Settings;
use crate::settings::normal_key;
use crate::suggest::suggestion;

const MAX_DEPTH: usize = 32;

/// A section of one of the library's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub file: usize,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Top,
    Profile(usize),
    Job(usize),
}

/// The files read so far.
#[derive(Default)]
pub struct Library {
    /// Each with the directory that its paths start from.
    files: Vec<(File, PathBuf)>,
    by_identity: BTreeMap<PathBuf, usize>,
    bases: BTreeMap<Id, Vec<Id>>,
}

fn shipped(name: &str) -> Option<(&'static str, &'static str)> {
    SHIPPED.into_iter().find(|(known, _)| normal_key(known) == normal_key(name))
}

fn is_path(name: &str) -> bool {
    name.contains(['.', '/'])
}

impl Library {
    pub fn file(&self, index: usize) -> &File {
        &self.files[index].0
    }

    pub fn section(&self, id: Id) -> &Section {
        let file = self.file(id.file);
        match id.part {
            Part::Top => &file.top,
            Part::Profile(index) => &file.profiles[index],
            Part::Job(index) => &file.jobs[index],
        }
    }

    /// What `-c` names: a shipped configuration or a file. Without it, an empty file.
    pub fn open(&mut self, config: Option<&Path>) -> Result<Id> {
        let Some(path) = config else { return self.add_text(("", "")) };
        let name = path.to_string_lossy();
        match shipped(&name) {
            Some(known) => self.add_text(known),
            None if is_path(&name) || path.exists() => self.add_file(path),
            None => bail!(
                "`{name}` is neither a file nor a shipped configuration; {}",
                suggestion(&name, SHIPPED.map(|known| known.0))
            ),
        }
    }

    fn add_text(&mut self, (name, text): (&str, &str)) -> Result<Id> {
        self.add(name.into(), || Ok((file::parse(text, name)?, PathBuf::new())))
    }

    fn add_file(&mut self, path: &Path) -> Result<Id> {
        let identity = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        self.add(identity, || Ok((file::read(path)?, path.with_file_name(""))))
    }

    fn add(
        &mut self,
        identity: PathBuf,
        read: impl FnOnce() -> Result<(File, PathBuf)>,
    ) -> Result<Id> {
        if !self.by_identity.contains_key(&identity) {
            self.files.push(read()?);
        }
        let file = *self.by_identity.entry(identity).or_insert(self.files.len() - 1);
        Ok(Id { file, part: Part::Top })
    }

    /// What `name` means in `file`: a path, or else one of its own profiles, a profile of a file
    /// that it extends, or a shipped configuration, in that order.
    pub fn find(&mut self, file: usize, Reference { name, origin }: &Reference) -> Result<Id> {
        let mut find = || {
            if is_path(name) {
                return self.add_file(&self.files[file].1.join(name));
            }
            let profiles = self.visible_profiles(file)?;
            let names = profiles.iter().map(|&id| self.section(id).name.as_str());
            match (
                names.clone().position(|known| normal_key(known) == normal_key(name)),
                shipped(name),
            ) {
                (Some(at), _) => Ok(profiles[at]),
                (None, Some(known)) => self.add_text(known),
                (None, None) => bail!(
                    "unknown profile `{name}`; {}",
                    suggestion(name, names.chain(SHIPPED.map(|known| known.0)))
                ),
            }
        };
        find().with_context(|| origin.clone())
    }

    fn visible_profiles(&mut self, file: usize) -> Result<Vec<Id>> {
        let (mut pending, mut seen, mut profiles) = (vec![file], BTreeSet::new(), Vec::new());
        while let Some(file) = pending.pop() {
            if seen.insert(file) {
                let count = self.file(file).profiles.len();
                profiles.extend((0..count).map(|index| Id { file, part: Part::Profile(index) }));
                for reference in self.file(file).top.extends.clone() {
                    if is_path(&reference.name) {
                        pending.push(self.find(file, &reference)?.file);
                    }
                }
            }
        }
        Ok(profiles)
    }

    /// These sections in order, each over all that it extends. One that is reached twice counts
    /// only the first time, so that it does not undo what was laid over it.
    pub fn settings(&mut self, sections: &[Id]) -> Result<Settings> {
        let (mut settings, mut done) = (Settings::default(), BTreeSet::new());
        for &id in sections {
            self.visit(id, &mut Vec::new(), &mut done, &mut settings)?;
        }
        Ok(settings)
    }

    fn visit(
        &mut self,
        id: Id,
        path: &mut Vec<Id>,
        done: &mut BTreeSet<Id>,
        settings: &mut Settings,
    ) -> Result<()> {
        if !done.insert(id) {
            return Ok(());
        }
        path.push(id);
        for (index, base) in self.bases(id)?.into_iter().enumerate() {
            let origin = &self.section(id).extends[index].origin;
            if let Some(start) = path.iter().position(|&earlier| earlier == base) {
                let names = path[start..].iter().chain([&base]).map(|&id| &*self.section(id).name);
                bail!(
                    "{origin}: these extend one another in a circle: {}",
                    Vec::from_iter(names).join(" -> ")
                );
            }
            ensure!(path.len() < MAX_DEPTH, "{origin}: `extends` goes more than {MAX_DEPTH} deep");
            self.visit(base, path, done, settings)?;
        }
        path.pop();
        settings.apply(&self.section(id).layer);
        Ok(())
    }

    fn bases(&mut self, id: Id) -> Result<Vec<Id>> {
        if !self.bases.contains_key(&id) {
            let references = self.section(id).extends.clone();
            let found =
                references.iter().map(|it| self.find(id.file, it)).collect::<Result<_>>()?;
            self.bases.insert(id, found);
        }
        Ok(self.bases[&id].clone())
    }
}
