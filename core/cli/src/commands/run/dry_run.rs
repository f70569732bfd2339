//! The resolved plan, as a configuration with comments.

use std::io::{self, Write};

use anyhow::Result;
use prof_analyze::names::printable;
use prof_host::Schedule;

use super::prepare::Prepared;

/// Of a long list of files.
const SHOWN_FILES: usize = 12;

pub fn print(jobs: &[Prepared]) -> Result<()> {
    let texts: Vec<String> =
        jobs.iter().map(|job| describe(&job.schedule)).collect::<Result<_>>()?;
    Ok(io::stdout().write_all(texts.join("\n").as_bytes())?)
}

fn describe(schedule: &Schedule) -> Result<String> {
    let Schedule { job, program, plugins, counters, names, passes, .. } = schedule;
    let (warm_ups, repeats) = (job.settings.warm_ups(), job.settings.repeats());
    let replayed = if *passes > 1 { format!(" in each of {passes} passes") } else { String::new() };
    let mut lines = vec![
        format!("Program: {}", program.path.display()),
        format!("Runs: {warm_ups} to warm up, then {repeats} profiled{replayed}"),
    ];
    lines.extend(plugins.iter().map(|plugin| {
        let options =
            plugin.options.iter().map(|(name, it)| format!(" {name}={}", serde_json::json!(it)));
        format!("Backend: {}{}", plugin.info.name, String::from_iter(options))
    }));
    let files = names.all();
    lines.extend(files.iter().take(SHOWN_FILES).map(|file| format!("Writes: {}", file.display())));
    if files.len() > SHOWN_FILES {
        lines.push(format!("Writes: {} more", files.len() - SHOWN_FILES));
    }
    lines.extend(
        counters
            .as_ref()
            .map(crate::counting::render)
            .unwrap_or_default()
            .lines()
            .map(String::from),
    );

    let mut table = job.settings.described();
    if let Some(name) = &job.name {
        let under =
            |key: &str, inner: toml::Table| toml::Table::from_iter([(key.into(), inner.into())]);
        table = under("jobs", under(name, table));
    }
    let comments = lines.iter().map(|line| format!("# {}\n", printable(line)));
    Ok(String::from_iter(comments) + &toml::to_string(&table)?)
}
