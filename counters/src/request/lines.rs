//! RCP's list of names, and the `pmc:` lines and filters of rocprof and rocprofv3.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use prof_abi::Selection;

use super::{CounterFile, Request, number, words};

pub fn read(text: &str) -> Result<CounterFile> {
    let (mut file, mut filters) = (CounterFile::default(), Selection::default());
    for (index, line) in text.lines().enumerate() {
        for line in line.split('\r') {
            let line = line.split('#').next().unwrap_or(line);
            read_line(line, &mut file, &mut filters)
                .with_context(|| format!("line {}", index + 1))?;
        }
    }
    // Filters apply to the whole file, wherever they stand.
    let requests = std::mem::take(&mut file.requests);
    file.add(requests, &filters).map(|()| file)
}

fn read_line(line: &str, file: &mut CounterFile, filters: &mut Selection) -> Result<()> {
    let (key, value) = line.split_once(':').unwrap_or(("pmc", line));
    match key.trim().to_ascii_lowercase().as_str() {
        "pmc" => file.requests.extend(Request::list(value)?),
        "gpu" => filters.devices = words(value).map(number).collect::<Result<_>>()?,
        "range" => filters.dispatches = range(value.trim())?.into_iter().collect(),
        "kernel" => {
            let parts: Vec<_> = words(value).map(regex_lite::escape).collect();
            filters.kernel = (!parts.is_empty()).then(|| parts.join("|"));
        }
        key @ ("hip" | "hsa" | "roctx" | "kfd" | "att") => drop(file.ignored.insert(key.into())),
        _ if value.contains('=') => file.requests.extend(Request::list(line)?),
        other => bail!("`{other:.40}:` is none of pmc:, range:, kernel: and gpu:"),
    }
    Ok(())
}

/// `3:9` leaves out 9, `3:` has no end, and `3` is one dispatch.
fn range(text: &str) -> Result<Option<Range<u64>>> {
    let range = match text.split_once(':') {
        None if text.is_empty() => return Ok(None),
        None => number(text).map(|only: u64| only..only.saturating_add(1))?,
        Some((start, "")) => number(start)?..u64::MAX,
        Some((start, end)) => number(start)?..number(end)?,
    };
    ensure!(!range.is_empty(), "the range {text:.40} is empty, since its end is left out");
    Ok(Some(range))
}
