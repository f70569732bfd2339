//! What a plugin tells the host.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Deserializer, Serialize};

use crate::{CounterPlan, Finding, Machine, Probe, Survey};

pub trait Plugin {
    fn info(&self) -> Info;

    /// The environment that gets this plugin into a program.
    fn arm(&self, launch: &Launch, machine: Machine) -> Result<Vec<Variable>, String>;

    /// Checks that load no runtime, for `prof doctor` and after a run that went wrong.
    fn check(&self, _machine: Machine) -> Vec<Finding> {
        Vec::new()
    }

    /// `None` if this plugin collects no hardware counters. Otherwise what stands in their way: an
    /// error stops a run that asks for them before it starts, and a warning is shown.
    fn check_counters(&self, _machine: Machine) -> Option<Vec<Finding>> {
        None
    }

    /// In place of [`Self::check`], for a plugin that also knows its runtime and devices.
    fn survey(&self, machine: Machine) -> Survey {
        Survey { findings: self.check(machine), ..Survey::default() }
    }

    /// Starts the library `runtime` and runs a tiny job on its devices. This is called in a process
    /// of its own with a time limit, so it may crash or hang.
    fn probe(&self, _runtime: &str, _machine: Machine) -> Option<Probe> {
        None
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Info {
    /// The backend's name, as given to `-b`.
    pub name: String,
    pub version: String,
    pub summary: String,
    #[serde(default)]
    pub options: Vec<OptionInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OptionInfo {
    pub name: String,
    pub help: String,
    /// Also fixes the option's type.
    pub default: OptionValue,
}

impl OptionInfo {
    pub fn new(name: &str, help: &str, default: OptionValue) -> Self {
        Self { name: name.into(), help: help.into(), default }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false, a whole number or a string")]
pub enum OptionValue {
    Switch(bool),
    Number(i64),
    Text(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The absolute path of this plugin's own library.
    pub library: String,
    /// A private directory that outlives the run.
    pub store: PathBuf,
    /// A value of the right type for every declared option.
    pub options: BTreeMap<String, OptionValue>,
    /// `None` too if the plan has something that this version of the interface does not know.
    #[serde(default, deserialize_with = "if_known")]
    pub counters: Option<CounterPlan>,
}

fn if_known<'de, D: Deserializer<'de>>(plan: D) -> Result<Option<CounterPlan>, D::Error> {
    Ok(serde_json::from_value(serde_json::Value::deserialize(plan)?).ok())
}

impl Launch {
    pub fn is_on(&self, option: &str) -> bool {
        self.options.get(option) == Some(&OptionValue::Switch(true))
    }

    /// A folder in the store, made by `fill` the first time that `contents` is seen.
    ///
    /// Manifests belong here and not in a temporary directory: a child of the program may read them
    /// long after `prof` has gone.
    pub fn lasting_folder(
        &self,
        contents: impl Hash,
        fill: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        (&self.library, contents).hash(&mut hasher);
        let folder = self.store.join(format!("{:016x}", hasher.finish()));
        if folder.is_dir() {
            return Ok(folder);
        }
        let unique = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let draft = folder.with_extension(unique.to_string());
        fs::create_dir(&draft)?;
        if let Err(error) = fill(&draft).and_then(|()| fs::rename(&draft, &folder)) {
            fs::remove_dir_all(&draft)?;
            // Another run may have made the same folder first.
            if !folder.is_dir() {
                return Err(error);
            }
        }
        Ok(folder)
    }
}

/// A change to the program's environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub placement: Placement,
}

/// How a value joins what the variable already holds. An entry that a list has is not added again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    Replace,
    First { separator: char },
    Last { separator: char },
}

impl Variable {
    pub fn set(name: &str, value: &str) -> Self {
        Self { name: name.into(), value: value.into(), placement: Placement::Replace }
    }

    pub fn prepend(name: &str, value: &str, separator: char) -> Self {
        Self { placement: Placement::First { separator }, ..Self::set(name, value) }
    }

    pub fn append(name: &str, value: &str, separator: char) -> Self {
        Self { placement: Placement::Last { separator }, ..Self::set(name, value) }
    }
}

#[test]
fn a_plan_from_a_later_host_does_not_stop_a_plugin_from_arming() {
    let launch = |fact: &str| {
        let reading = serde_json::json!({"name": "", "unit": "", "is_asked_for": true, "formula": {"fact": fact}});
        let counters = serde_json::json!({"targets": {"chip": [{"readings": [reading]}]}});
        let launch =
            serde_json::json!({"library": "", "store": "", "options": {}, "counters": counters});
        serde_json::from_value::<Launch>(launch).unwrap()
    };
    assert!(launch("simds").counters.is_some() && launch("temperature").counters.is_none());
}
