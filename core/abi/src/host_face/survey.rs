//! What a plugin tells `prof doctor` about its backend.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Finding, OptionValue, Runtime};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    /// The library that a probe would start. `None` if the backend is not installed.
    pub runtime: Option<Runtime>,
    /// What to expect from a probe, as far as files and variables tell.
    pub devices: Vec<Device>,
    pub findings: Vec<Finding>,
    /// The command that installs this backend's driver for the machine's GPU, if that is missing.
    pub missing_driver: Option<String>,
    /// Ways to attach, from the lightest to the heaviest, for `--bisect` to try.
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    /// A CPU that stands in for a GPU.
    #[serde(default)]
    pub software: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    /// Such as "hooks only".
    pub name: String,
    pub options: BTreeMap<String, OptionValue>,
    /// Hardware counters to collect.
    #[serde(default)]
    pub counters: Vec<String>,
}

impl Stage {
    /// The stage in which these switches are off.
    pub fn without(name: &str, switches: &[&str]) -> Self {
        let off = switches.iter().map(|&switch| (switch.into(), OptionValue::Switch(false)));
        Self { name: name.into(), options: off.collect(), counters: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Probe {
    /// The devices on which the job ran.
    pub devices: Vec<Device>,
    /// The call that failed, and its status. Having no device is not a failure.
    pub failure: Option<String>,
    pub findings: Vec<Finding>,
}
