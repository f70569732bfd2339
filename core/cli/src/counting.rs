//! Plans a run's hardware counters before the program starts.

use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use prof_abi::{CounterPlan, Machine, Pass, Selection};
use prof_counters::{Catalogue, CounterFile, Planned, Request};

use crate::terminal;

/// `None` if no counters are asked for. Warns of what will not be collected everywhere.
pub fn plan(
    names: &[String],
    counter_file: Option<&Path>,
    definitions: &[PathBuf],
    machine: Machine,
) -> Result<Option<CounterPlan>> {
    let mut requests = Request::list(&names.join(","))?;
    if let Some(path) = counter_file {
        let file = CounterFile::read(path)?;
        requests.extend(file.requests);
        if !file.ignored.is_empty() {
            terminal::warning(format_args!(
                "only counters and their filters are taken from {}, not: {}",
                path.display(),
                Vec::from_iter(file.ignored).join(", ")
            ));
        }
    }
    if requests.is_empty() {
        return Ok(None);
    }
    let gpus: Vec<_> = machine.gpus().into_iter().filter_map(|gpu| gpu.compute).collect();
    let Planned { plan, warnings } =
        prof_counters::plan(&Catalogue::with_files(definitions)?, &requests, &gpus)?;
    warnings.iter().for_each(terminal::warning);
    Ok(Some(plan))
}

/// Whole lines, for `--dry-run`.
pub fn render(plan: &CounterPlan) -> String {
    let mut text = String::new();
    for (target, passes) in &plan.targets {
        let plural = if passes.len() == 1 { "" } else { "es" };
        let _ = writeln!(text, "Counters on {target}, in {} pass{plural}:", passes.len());
        for (index, pass) in passes.iter().enumerate() {
            let lines = [
                (format!("  {}. ", index + 1), names(pass, true)),
                ("     from ".into(), names(pass, false)),
                ("     only ".into(), selection(&pass.selection)),
            ];
            for (label, line) in lines.iter().filter(|(_, line)| !line.is_empty()) {
                let layout =
                    textwrap::Options::new(100).initial_indent(label).subsequent_indent("       ");
                let _ = writeln!(text, "{}", textwrap::fill(line, layout));
            }
        }
    }
    text
}

fn names(pass: &Pass, is_asked_for: bool) -> String {
    let chosen = pass.readings.iter().filter(|reading| reading.is_asked_for == is_asked_for);
    chosen.map(|reading| reading.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn selection(selection: &Selection) -> String {
    let Selection { kernel, except_kernel, dispatches, launches, devices } = selection;
    let range = |range: &Range<u64>| match range.end {
        u64::MAX => format!("{}:", range.start),
        end => format!("{}:{end}", range.start),
    };
    let quoted = |pattern: &Option<String>| pattern.iter().map(|p| format!("{p:?}")).collect();
    let parts: [(_, Vec<String>); 5] = [
        ("kernels that match", quoted(kernel)),
        ("kernels that do not match", quoted(except_kernel)),
        ("dispatches", dispatches.iter().map(range).collect()),
        ("launches", launches.iter().map(range).collect()),
        ("GPU", devices.iter().map(u32::to_string).collect()),
    ];
    let stated = parts.iter().filter(|(_, values)| !values.is_empty());
    stated
        .map(|(what, values)| format!("{what} {}", values.join(", ")))
        .collect::<Vec<_>>()
        .join("; ")
}
