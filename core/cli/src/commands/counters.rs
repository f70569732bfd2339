//! `prof counters`.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use colored::Colorize;
use prof_abi::{Formula, Machine};
use prof_counters::{Catalogue, Chip, Description, Entry, FAMILIES};
use prof_doctor::System;
use serde_json::{Value, json};

/// List and search the hardware counters and metrics of AMD's GPUs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof counters                             what this machine's GPUs can count
  prof counters --arch gfx942 matrix        search the names and meanings of one target
  prof counters --arch gfx1100 FetchSize    one metric, with its formula
  prof run --counters memory -- ./app       collect a group of metrics")]
pub struct Arguments {
    /// A target such as gfx90a or gfx1100 [default: this machine's GPUs, or else every target]
    #[arg(long, value_name = "TARGET")]
    arch: Option<String>,

    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,

    /// Also list the counters and metrics that this TOML file defines
    #[arg(long, value_name = "FILE", alias = "counter-definitions")]
    definitions: Vec<PathBuf>,

    /// Show only what has all these words in its name, unit or meaning, with its formula or event
    search: Vec<String>,
}

/// One name, on each of the listed targets that has it.
struct Row<'a> {
    description: &'a Description,
    is_metric: bool,
    places: Vec<(&'a Chip<'a>, &'a Entry)>,
}

pub fn execute(Arguments { arch, json, definitions, search }: Arguments) -> Result<u8> {
    let catalogue = Catalogue::with_files(&definitions)?;
    let targets = arch.map_or_else(|| default_targets(&catalogue), |arch| vec![arch]);
    let chips = targets.iter().map(|target| catalogue.chip(target)).collect::<Result<Vec<_>>>()?;
    let mut rows = rows(&chips);
    for word in &search {
        let (named, lower) = (catalogue.canonical(word), word.to_lowercase());
        rows.retain(|Row { description: Description { name, unit, meaning }, .. }| {
            named.contains(&name.as_str())
                || [name, unit, meaning].iter().any(|text| text.to_lowercase().contains(&lower))
        });
    }
    let text = if json {
        let targets: Vec<_> = chips.iter().map(Chip::target).collect();
        let of_kind = |is_metric| -> Vec<_> {
            rows.iter().filter(|row| row.is_metric == is_metric).map(row_as_json).collect()
        };
        let (metrics, counters, groups) = (of_kind(true), of_kind(false), catalogue.groups());
        let all =
            json!({"targets": targets, "metrics": metrics, "counters": counters, "groups": groups});
        format!("{all:#}\n")
    } else {
        if let ([], [name]) = (&rows[..], &search[..]) {
            ensure!(!chips[0].expand(name)?.is_empty(), chips[0].lacks(name));
        }
        ensure!(!rows.is_empty(), "no counter or metric matches `{}`", search.join(" "));
        listing(&catalogue, &chips, &rows, !search.is_empty())
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}

fn default_targets(catalogue: &Catalogue) -> Vec<String> {
    let gpus = Machine(&System::live(std::env::vars_os().collect(), None)).gpus();
    let own = gpus.into_iter().filter_map(|gpu| Some(gpu.compute?.real_target));
    let own: std::collections::BTreeSet<_> = own.filter(|t| catalogue.chip(t).is_ok()).collect();
    if own.is_empty() { FAMILIES.map(String::from).into() } else { own.into_iter().collect() }
}

fn rows<'a>(chips: &'a [Chip<'a>]) -> Vec<Row<'a>> {
    let mut rows = std::collections::BTreeMap::new();
    for chip in chips {
        for entry @ Entry { description, written, .. } in chip.entries() {
            let is_metric = written.is_some();
            let row = Row { description, is_metric, places: Vec::new() };
            let order = (!is_metric, description.name.to_lowercase());
            rows.entry(order).or_insert(row).places.push((chip, entry));
        }
    }
    rows.into_values().collect()
}

fn definition(chip: &Chip, entry: &Entry) -> String {
    match (&entry.written, &entry.formula) {
        (None, Formula::Event(place, _)) => {
            let event = &chip.counters()[*place].event;
            format!("{} event {}", event.block, event.number)
        }
        (written, _) => {
            let words: Vec<_> = written.iter().flat_map(|text| text.split_whitespace()).collect();
            let is_split = chip.overflow(entry).is_some();
            let note = if is_split { " (too much for one pass)" } else { "" };
            format!("= {}{note}", words.join(" "))
        }
    }
}

fn row_as_json(row: &Row) -> Value {
    let on = |&(chip, entry): &(&Chip, &Entry)| {
        let inputs = entry.inputs().into_iter().map(|(place, _)| &chip.counters()[place]);
        let inputs: Vec<_> = inputs
            .map(|c| json!({"name": c.description.name, "block": c.event.block, "event": c.event.number}))
            .collect();
        let fits = chip.overflow(entry).is_none();
        (
            chip.target().into(),
            json!({"formula": entry.written, "inputs": inputs, "fits_one_pass": fits}),
        )
    };
    let Description { name, unit, meaning } = row.description;
    let targets: serde_json::Map<_, _> = row.places.iter().map(on).collect();
    json!({"name": name, "unit": unit, "meaning": meaning, "targets": targets})
}

fn listing(catalogue: &Catalogue, chips: &[Chip], rows: &[Row], in_detail: bool) -> String {
    let mut text = String::new();
    let all: Vec<_> = chips.iter().map(Chip::target).collect();
    for rows in rows.chunk_by(|a, b| a.is_metric == b.is_metric) {
        let kind = if rows[0].is_metric { "Metrics" } else { "Raw counters" };
        let _ = writeln!(text, "{}", format!("{kind} of {}", all.join(", ")).bold());
        let width = rows.iter().map(|row| row.description.name.len()).max().unwrap_or(0);
        for Row { description: Description { name, unit, meaning }, places, .. } in rows {
            let unit = if unit.is_empty() { String::new() } else { format!(" [{unit}]") };
            let _ = write!(text, "  {name:width$}  {meaning}{unit}");
            let mut ways = Vec::<(String, Vec<&str>)>::new();
            for (chip, entry) in places {
                let way = if in_detail { definition(chip, entry) } else { String::new() };
                match ways.iter_mut().find(|(known, _)| *known == way) {
                    Some((_, targets)) => targets.push(chip.target()),
                    None => ways.push((way, vec![chip.target()])),
                }
            }
            for (way, targets) in ways {
                if in_detail {
                    let _ = write!(text, "\n      {way}");
                }
                if targets != all {
                    let _ = write!(text, "{}", format!("  on {}", targets.join(" ")).dimmed());
                }
            }
            text.push('\n');
        }
        text.push('\n');
    }
    if !in_detail {
        let _ = writeln!(text, "{}", "Groups, which stand for the members that a GPU has".bold());
        for (name, members) in catalogue.groups() {
            let _ = writeln!(text, "  {name}: {}", members.join(", "));
        }
    }
    text.trim_end().to_string() + "\n"
}
