//! The `SIMKFD_*` variables, and the device files of the root that they name.

use std::env;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::clock::TICK_NS;
use crate::os::{self, FileId};

pub const MAX_GPUS: usize = 8;
pub const MAX_QUEUES: usize = 128;
/// GPU node `n`, counted from 1, has this id plus `n`. The root's topology says the same.
pub const GPU_ID_BASE: u32 = 1000;

pub struct Settings {
    pub root: PathBuf,
    pub log: Option<String>,
    pub kernel_ns: u64,
    pub max_queues: usize,
    pub drift_ppm: i64,
    pub trace: bool,
    pub kfd: Option<FileId>,
    pub render_nodes: Vec<FileId>,
}

static SETTINGS: OnceLock<Option<Settings>> = OnceLock::new();

fn number(name: &str, default: i64) -> i64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} is not a number"));
    env::var(name).map_or(default, parse)
}

impl Settings {
    /// `None` without `SIMKFD_ROOT`: the simulator then changes nothing.
    pub fn load() -> Option<&'static Self> {
        let read = || {
            let root = PathBuf::from(env::var_os("SIMKFD_ROOT")?);
            let render_node = |n| os::path_id(&root.join(format!("dev/dri/renderD{}", 128 + n)));
            Some(Self {
                log: env::var("SIMKFD_LOG").ok(),
                kernel_ns: number("SIMKFD_KERNEL_NS", 10_000) as u64 / TICK_NS * TICK_NS,
                max_queues: MAX_QUEUES.min(number("SIMKFD_MAX_QUEUES", i64::MAX) as usize),
                drift_ppm: number("SIMKFD_DRIFT_PPM", 0),
                trace: number("SIMKFD_TRACE", 0) != 0,
                kfd: os::path_id(&root.join("dev/kfd")),
                render_nodes: (0..MAX_GPUS).map_while(render_node).collect(),
                root,
            })
        };
        SETTINGS.get_or_init(read).as_ref()
    }

    /// `None` until the program has asked for one of the driver's files.
    pub fn loaded() -> Option<&'static Self> {
        SETTINGS.get()?.as_ref()
    }
}
