//! What a run's events refer to, and what is known of the run as a whole.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use prof_capture::Category;
use rustc_hash::FxHashMap;

use crate::agents::Agent;

const MAX_FAMILIES: usize = 256;
const MAX_COUNTERS: usize = 4096;
const MAX_AGENTS: usize = 1024;

/// Numbers strings in order of first use.
#[derive(Default)]
pub struct Interner {
    indices: FxHashMap<Box<[u8]>, u32>,
    pub texts: Vec<String>,
}

impl Interner {
    pub fn intern(&mut self, text: &[u8]) -> u32 {
        self.indices.get(text).copied().unwrap_or_else(|| {
            self.indices.insert(text.into(), self.texts.len() as u32);
            self.texts.push(String::from_utf8_lossy(text).into());
            self.texts.len() as u32 - 1
        })
    }
}

/// A backend and a category, whose names share one table of a report.
#[derive(Clone, PartialEq, Eq)]
pub struct Family {
    /// `None` stands for [`Metadata::device_backend`].
    pub backend: Option<String>,
    pub category: Category,
}

impl Family {
    pub const KERNEL: Self = Self { backend: None, category: Category::Kernel };
    pub const COPY: Self = Self { backend: None, category: Category::Copy };

    pub fn new(backend: &str, category: Category) -> Self {
        Self { backend: Some(backend.into()), category }
    }
}

pub struct Total {
    /// Index into [`Metadata::names`].
    pub name: u32,
    pub count: u64,
    pub total_ns: u64,
}

#[derive(Default)]
pub struct Metadata {
    pub families: Vec<Family>,
    /// Each with its index in `families`.
    pub names: Vec<(usize, String)>,
    /// By family.
    name_indices: Vec<FxHashMap<Box<[u8]>, u32>>,
    /// As the files write them, such as `Agent 2`.
    pub agent_ids: Interner,
    pub agents: Vec<Agent>,
    pub counters: Interner,
    pub totals: Vec<Total>,
    pub device_backend: &'static str,
    pub command: Vec<String>,
    pub hostname: String,
    pub rank: Option<u32>,
    /// The process of the events that name none.
    pub default_pid: Option<u32>,
    /// The Unix time of timestamp 0.
    pub epoch_ns: Option<u64>,
    pub notes: Vec<String>,
    /// The number of records of each kind that is not read.
    pub skipped: BTreeMap<String, u64>,
    pub is_truncated: bool,
}

impl Metadata {
    pub fn intern_family(&mut self, family: Family) -> Result<usize> {
        if let Some(index) = self.families.iter().position(|known| *known == family) {
            return Ok(index);
        }
        ensure!(self.families.len() < MAX_FAMILIES, "there are more than {MAX_FAMILIES} domains");
        self.families.push(family);
        self.name_indices.push(FxHashMap::default());
        Ok(self.families.len() - 1)
    }

    pub fn intern_name(&mut self, family: usize, text: &[u8]) -> u32 {
        self.name_indices[family].get(text).copied().unwrap_or_else(|| {
            self.name_indices[family].insert(text.into(), self.names.len() as u32);
            let category = &self.families[family].category;
            self.names.push((family, normalize_name(category, &String::from_utf8_lossy(text))));
            self.names.len() as u32 - 1
        })
    }

    pub fn get_category(&self, name: u32) -> &Category {
        &self.families[self.names[name as usize].0].category
    }

    pub fn intern_counter(&mut self, name: &[u8]) -> Result<u32> {
        let counter = self.counters.intern(name);
        ensure!((counter as usize) < MAX_COUNTERS, "there are more than {MAX_COUNTERS} counters");
        Ok(counter)
    }

    pub fn intern_agent(&mut self, id: &[u8]) -> Result<u32> {
        let agent = self.agent_ids.intern(id);
        ensure!((agent as usize) < MAX_AGENTS, "there are more than {MAX_AGENTS} agents");
        Ok(agent)
    }

    /// Every process of a file lists the machine's agents again.
    pub fn add_agent(&mut self, agent: Agent) -> Result<()> {
        if self.agents.iter().all(|known| known.node != agent.node) {
            ensure!(self.agents.len() < MAX_AGENTS, "there are more than {MAX_AGENTS} agents");
            self.agents.push(agent);
        }
        Ok(())
    }

    /// `kind` is a plural noun, such as `PC samples`.
    pub fn count_skipped(&mut self, kind: &str, count: u64) {
        match self.skipped.get_mut(kind) {
            Some(total) => *total += count,
            None if count > 0 => _ = self.skipped.insert(kind.into(), count),
            None => {}
        }
    }

    pub fn mark_truncated(&mut self, path: &Path) {
        self.is_truncated = true;
        self.notes.push(format!(
            "{} is truncated: its complete records were read, and the rest of the run is missing",
            path.display()
        ));
    }
}

/// Returns the name that `prof run` gives to the same event.
fn normalize_name(category: &Category, name: &str) -> String {
    match (category, name.strip_prefix("MEMORY_COPY_")) {
        (Category::Copy, Some(direction)) => direction.to_lowercase().replace('_', "-"),
        (Category::Kernel, _) => name.trim_end_matches(" [clone .kd]").into(),
        _ => name.into(),
    }
}
