//! What AMD's GPUs can count, and the passes that collect what a user asks for.
//!
//! Data goes one way: definitions ([`Catalogue`]) -> one target's share of them ([`Chip`]) -> with
//! the user's [`Request`]s, a [`CounterPlan`](prof_abi::CounterPlan). Nothing here touches a GPU.

mod catalogue;
mod chip;
mod errata;
mod formula;
mod names;
mod occupancy;
mod omitted;
mod packing;
mod plan;
mod request;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

pub use catalogue::{Catalogue, Description, FAMILIES};
pub use chip::{Chip, Counter, Entry};
pub use errata::{Erratum, Reliability};
pub use formula::inputs as list_inputs;
pub use occupancy::{Limit, Needs, Occupancy, Processor, target_in};
pub use plan::{Planned, plan};
pub use request::{CounterFile, Request};

const MAX_FILE_BYTES: usize = 1 << 20;

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than the limit of 1 MiB");
    let Ok(text) = str::from_utf8(&bytes) else { anyhow::bail!("it is not UTF-8 text") };
    Ok(text.trim_start_matches('\u{feff}').into())
}
