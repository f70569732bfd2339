//! One event, in the form that every format's reader produces.

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Event {
    /// Index into `Metadata::names`.
    pub name: u32,
    /// Numbers the processes of a file in which each has its own correlation ids.
    pub scope: u16,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    /// 0 if there is none.
    pub correlation: u64,
    /// The start and the end, in nanoseconds. Only an activity may lack them.
    pub times: Option<(u64, u64)>,
    /// The grid in work-items, then the workgroup. A call's apply to the kernel that it launched.
    pub sizes: Option<[u64; 6]>,
    /// A call's apply to the copy that it launched.
    pub bytes: Option<u64>,
    pub activity: Option<Activity>,
}

/// A kernel or a copy.
#[derive(Default, Serialize, Deserialize)]
pub struct Activity {
    /// Index into `Metadata::agent_ids`.
    pub agent: u32,
    pub queue: Queue,
    pub dispatch_id: Option<u64>,
    pub queued_ns: Option<u64>,
    pub resources: Resources,
    /// Indices into `Metadata::counters`, with the values.
    pub counters: Vec<(u32, f64)>,
    pub coverage: Coverage,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Queue {
    Hardware(u64),
    /// rocprofv3 gives a copy's stream, and a kernel's hardware queue.
    CopyStream(u64),
    Stream(u64),
}

impl Default for Queue {
    fn default() -> Self {
        Self::Hardware(0)
    }
}

/// How much of a dispatch one record describes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Coverage {
    #[default]
    Dispatch,
    /// Some of its counters. Values of the same counter are instances, and are summed.
    Counters,
    /// Some of its counters in one of several runs of the program, each with its own timestamps.
    Pass,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Resources {
    pub lds: Option<u64>,
    pub scratch: Option<u64>,
    pub vgprs: Option<u64>,
    pub agprs: Option<u64>,
    pub sgprs: Option<u64>,
    pub wave_size: Option<u64>,
}

impl Resources {
    /// Returns each value with the name of its field in a capture.
    pub fn to_fields(self) -> [(&'static str, Option<u64>); 6] {
        [
            ("lds", self.lds),
            ("scratch", self.scratch),
            ("vgprs", self.vgprs),
            ("agprs", self.agprs),
            ("sgprs", self.sgprs),
            ("wave_size", self.wave_size),
        ]
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            lds: self.lds.or(other.lds),
            scratch: self.scratch.or(other.scratch),
            vgprs: self.vgprs.or(other.vgprs),
            agprs: self.agprs.or(other.agprs),
            sgprs: self.sgprs.or(other.sgprs),
            wave_size: self.wave_size.or(other.wave_size),
        }
    }
}
