//! What a capture says about the run as a whole. Stored as JSON, so fields can be added.

use std::collections::BTreeMap;
use std::path::PathBuf;

use prof_spool::{Anchor, Control, Shortage};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub prof_version: String,
    pub command: Vec<String>,
    pub host: String,
    pub rank: Option<u32>,
    pub backends: Vec<String>,
    /// GPU-related variables only, with the values of those that a runtime is known to read.
    pub environment: BTreeMap<String, String>,
    /// The resolved settings that made the capture.
    pub settings: serde_json::Value,
    /// `start.ns` is on the host clock, like every event; `start_unix_ns` is the same moment.
    pub start: Anchor,
    pub start_unix_ns: u64,
    pub spool: PathBuf,
    /// Tells the capture from a copy of it: only the original may use up the spool.
    pub file_id: (u64, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// `None` if `prof` did not live to see the program end.
    pub exit: Option<Exit>,
    pub end: Anchor,
    pub notes: Vec<Note>,
    pub lost: Vec<Loss>,
    /// Some of the program's processes outlived it and were still recording.
    pub spool_kept: bool,
    /// No process could record after `end`, so work with a later time is wrong.
    pub is_final: bool,
    /// The flight recorder dropped what came before this time.
    pub kept_from_ns: u64,
    /// The ids of earlier work that had not ended, and the serials of the chunks that were kept for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unfinished_work: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pinned_chunks: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub backend: String,
    pub text: String,
}

impl Note {
    pub fn from_prof(text: impl Into<String>) -> Self {
        Self { backend: "prof".into(), text: text.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub backend: String,
    pub reason: String,
    pub count: u64,
}

/// The events that never reached the spool.
pub(crate) fn shortages(control: &Control) -> Vec<Loss> {
    let loss = |cause: Shortage| Loss {
        backend: "prof".into(),
        reason: cause.reason().into(),
        count: control.lost(cause),
    };
    Shortage::ALL.into_iter().map(loss).filter(|loss| loss.count > 0).collect()
}
