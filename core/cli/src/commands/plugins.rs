//! `prof plugins`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use colored::Colorize;
use prof_host::{Config, Plugin, Settings};
use serde_json::json;

/// List the backends and their options
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof plugins                         the backends, and what `prof run --set` takes
  prof plugins --plugin ./libmine.so   does my own plugin load?")]
pub struct Arguments {
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,

    /// Also list the plugins that this TOML file names
    #[arg(short, long, value_name = "CONFIG")]
    config: Option<PathBuf>,

    /// Also load this plugin, or every plugin in this directory
    #[arg(long = "plugin", value_name = "PATH")]
    plugins: Vec<PathBuf>,
}

pub fn execute(Arguments { json, config, plugins }: Arguments) -> Result<u8> {
    let jobs =
        Config { config, ..Config::default() }.jobs(Settings { plugins, ..Settings::default() })?;
    let named = Vec::from_iter(jobs.into_iter().flat_map(|job| job.settings.plugins));
    let (_, plugins) = crate::host::open(&named)?;
    let mut out = std::io::stdout().lock();
    if json {
        let describe = |Plugin { info, path, is_built_in, .. }: &Plugin| {
            json!({"name": info.name, "version": info.version, "summary": info.summary, "options": info.options,
                   "path": path.to_string_lossy(), "built_in": is_built_in})
        };
        let refused = plugins.refused.iter().map(
            |refused| json!({"path": refused.path.to_string_lossy(), "reason": refused.reason}),
        );
        let (loaded, refused): (Vec<_>, Vec<_>) =
            (plugins.loaded.iter().map(describe).collect(), refused.collect());
        writeln!(out, "{:#}", json!({"plugins": loaded, "refused": refused}))?;
        return Ok(0);
    }
    for Plugin { info, path, is_built_in, .. } in &plugins.loaded {
        let origin = if *is_built_in { "built in".into() } else { format!("{path:?}") };
        writeln!(out, "{} {} ({origin})\n  {}", info.name.bold(), info.version, info.summary)?;
        for option in &info.options {
            writeln!(
                out,
                "  --set {}.{}={}\n      {}",
                info.name,
                option.name,
                json!(option.default),
                option.help
            )?;
        }
    }
    Ok(0)
}
