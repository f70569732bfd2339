//! Opens the libraries that this binary carries.

use std::path::PathBuf;

use anyhow::Result;
use prof_host::{Embedded, Plugins, Store};

const EMBEDDED: Embedded = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// Loads every plugin, with a line on stderr for each library that is refused.
pub fn open(named_plugins: &[PathBuf]) -> Result<(Store, Plugins)> {
    let store = Store::open(EMBEDDED)?;
    let plugins = Plugins::load(&store, named_plugins);
    plugins.refused.iter().for_each(crate::terminal::warning);
    Ok((store, plugins))
}
