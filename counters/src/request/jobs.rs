//! rocprofv3's `jobs`, in JSON or YAML.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use prof_abi::Selection;
use serde_json::Value;

use super::{CounterFile, Request, number, words};

pub fn read(root: &Value) -> Result<CounterFile> {
    let mut keys = root.as_object().into_iter().flatten();
    let jobs = keys.find(|(key, _)| key.eq_ignore_ascii_case("jobs"));
    let jobs = jobs.and_then(|(_, jobs)| jobs.as_array()).context("it has no list of `jobs`")?;
    let mut file = CounterFile::default();
    for (index, job) in jobs.iter().enumerate() {
        read_job(job, &mut file).with_context(|| format!("job {}", index + 1))?;
    }
    Ok(file)
}

fn read_job(job: &Value, file: &mut CounterFile) -> Result<()> {
    let (mut requests, mut filters) = (Vec::new(), Selection::default());
    for (key, value) in job.as_object().context("it is not a table of keys such as `pmc`")? {
        let mut read_key = || {
            match key.to_ascii_lowercase().as_str() {
                "pmc" | "pmc_groups" => requests.extend(Request::list(&flatten(value)?)?),
                "kernel_include_regex" => filters.kernel = regex(value)?,
                "kernel_exclude_regex" => filters.except_kernel = regex(value)?,
                "kernel_iteration_range" => filters.launches = launches(&flatten(value)?)?,
                _ => drop(file.ignored.insert(format!("{key:.40}"))),
            }
            anyhow::Ok(())
        };
        read_key().with_context(|| key.clone())?;
    }
    file.add(requests, &filters)
}

/// People write one value, a list, or a list of lists.
fn flatten(value: &Value) -> Result<String> {
    Ok(match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Array(list) => list.iter().map(flatten).collect::<Result<Vec<_>>>()?.join(","),
        _ => bail!("expected text or a list"),
    })
}

fn regex(value: &Value) -> Result<Option<String>> {
    ensure!(!value.is_array(), "expected one regular expression; join several with |");
    let pattern = flatten(value)?;
    Ok(Some(pattern).filter(|pattern| !pattern.is_empty()))
}

/// `[1, 3-5]`: rocprofv3 counts from 1 and includes the end. The result counts from 0, and is the
/// same however a set of launches is written.
fn launches(text: &str) -> Result<Vec<Range<u64>>> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range = number::<u64>(first)?.saturating_sub(1)..number(last)?;
        ensure!(!range.is_empty(), "{word:.40} holds no launch: they count from 1");
        Ok(range)
    };
    let mut ranges =
        words(&text.replace(['[', ']'], " ")).map(range).collect::<Result<Vec<_>>>()?;
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    Ok(ranges)
}
