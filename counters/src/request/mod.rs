//! What the user asks for, on the command line or in a file written for one of AMD's profilers.

mod jobs;
mod lines;
mod yaml;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use prof_abi::Selection;

pub const MAX_REQUESTS: usize = 4096;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_FILTER_ITEMS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub name: String,
    pub selection: Selection,
}

impl Request {
    /// Names with commas or spaces between them, each perhaps followed by `:device=N`.
    pub fn list(text: &str) -> Result<Vec<Self>> {
        let request = |word: &str| {
            let mut parts = word.split(':');
            let name = parts.next().unwrap_or(word).into();
            let device =
                |part: &str| part.to_ascii_lowercase().strip_prefix("device=")?.parse().ok();
            let devices = parts.map(device).collect::<Option<_>>().with_context(|| {
                format!("in `{word:.100}`, only `:device=N` may follow the counter's name")
            })?;
            Ok(Self { name, selection: Selection { devices, ..Selection::default() } })
        };
        words(text).map(request).collect()
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

fn number<T: std::str::FromStr>(word: &str) -> Result<T> {
    word.trim().parse().ok().with_context(|| format!("`{word:.40}` is not a whole number in range"))
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CounterFile {
    pub requests: Vec<Request>,
    /// The keys that have nothing to do with counters, or that no profiler knows.
    pub ignored: std::collections::BTreeSet<String>,
}

impl CounterFile {
    pub fn read(path: &Path) -> Result<Self> {
        crate::read_text(path)
            .and_then(|text| Self::parse(&text))
            .with_context(|| format!("cannot use the counter file {}", path.display()))
    }

    /// Adds the requests of a file or job under its filters. A request's `:device=N` is the narrower.
    fn add(&mut self, requests: Vec<Request>, filters: &Selection) -> Result<()> {
        let Selection { kernel, except_kernel, launches, devices, .. } = filters;
        for pattern in kernel.iter().chain(except_kernel) {
            ensure!(
                pattern.len() <= MAX_PATTERN_BYTES,
                "a kernel filter is longer than {MAX_PATTERN_BYTES} bytes"
            );
            regex_lite::Regex::new(pattern)
                .with_context(|| format!("the filter `{pattern:.100}`"))?;
        }
        ensure!(
            launches.len().max(devices.len()) <= MAX_FILTER_ITEMS,
            "a filter has more than {MAX_FILTER_ITEMS} items"
        );
        ensure!(
            self.requests.len() + requests.len() <= MAX_REQUESTS,
            "it names more than {MAX_REQUESTS} counters"
        );
        self.requests.extend(requests.into_iter().map(|Request { name, selection: own }| {
            let devices = if own.devices.is_empty() { devices.clone() } else { own.devices };
            Request { name, selection: Selection { devices, ..filters.clone() } }
        }));
        Ok(())
    }

    /// Tells the formats apart by content.
    pub fn parse(text: &str) -> Result<Self> {
        let is_jobs = |line: &str| {
            let key = line.split(':').next().unwrap_or(line);
            key.trim().trim_matches(['"', '\'']).eq_ignore_ascii_case("jobs")
        };
        let file = if text.trim_start().starts_with('{') {
            jobs::read(&serde_json::from_str(text)?)?
        } else if text.lines().any(is_jobs) {
            jobs::read(&yaml::parse(text)?)?
        } else {
            lines::read(text)?
        };
        ensure!(!file.requests.is_empty(), "it names no counters");
        Ok(file)
    }
}
