//! Values that flags and files both give as text.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use prof_capture::KeepLast;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::suggest::suggestion;

/// Below this, the chunks that threads are still writing would be all that is kept.
const MIN_KEPT_BYTES: u64 = 1_000_000;

/// A parsed value that is written out again as it was typed.
macro_rules! from_text {
    ($name:ident($inner:ty), $parse:expr) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(transparent)]
        #[cfg_attr(test, derive(schemars::JsonSchema), schemars(!transparent, inline, with = "super::schema::TextOrNumber"))]
        pub struct $name {
            #[serde(skip)]
            pub value: $inner,
            text: String,
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $parse(text).map(|value| Self { value, text: text.into() })
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                text_or_number(from)?.parse().map_err(D::Error::custom)
            }
        }
    };
}

from_text!(Time(Duration), time);
from_text!(Amount(KeepLast), amount);
from_text!(Pattern(String), pattern);
from_text!(Percent(f64), share);
from_text!(RankSet(Vec<RangeInclusive<u32>>), ranks);

fn text_or_number<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match toml::Value::deserialize(from)? {
        toml::Value::String(text) => Ok(text),
        number @ (toml::Value::Integer(_) | toml::Value::Float(_)) => Ok(number.to_string()),
        _ => Err(D::Error::custom("write it as text, in quotes")),
    }
}

fn time(text: &str) -> Result<Duration, String> {
    let with_unit = if text.trim().parse::<f64>().is_ok() { &format!("{text}s") } else { text };
    let time = humantime::parse_duration(&with_unit.to_lowercase()).ok();
    time.filter(|time| time.as_nanos() < 1 << 62)
        .ok_or_else(|| "write a time such as 500ms, 2.5s or 10min".into())
}

fn amount(text: &str) -> Result<KeepLast, String> {
    if !text.trim_end().ends_with(['b', 'B', 'M', 'G']) {
        return time(text)
            .map(KeepLast::Time)
            .map_err(|_| "write a time such as 30s, or a size such as 64MB".into());
    }
    let bytes = text.trim().parse::<bytesize::ByteSize>()?.0;
    if bytes < MIN_KEPT_BYTES {
        Err("keep at least 1MB".into())
    } else {
        Ok(KeepLast::Bytes(bytes))
    }
}

fn pattern(text: &str) -> Result<String, String> {
    regex_lite::Regex::new(text)
        .map(|_| text.into())
        .map_err(|error| format!("it is not a valid regex: {error}"))
}

/// `5%` and `5` are both 0.05.
fn share(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let number = number.filter(|number| number.is_finite() && *number >= 0.0);
    number.map(|number| number / 100.0).ok_or_else(|| "write a percentage, such as 5%".into())
}

fn ranks(list: &str) -> Result<Vec<RangeInclusive<u32>>, String> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|it| !it.is_empty())
    };
    let ranges = list.split(',').map(range).collect::<Option<_>>();
    ranges.ok_or_else(|| "write ranks as numbers and rising ranges, such as 0,4-7".into())
}

impl RankSet {
    pub fn contains(&self, rank: u32) -> bool {
        self.value.iter().any(|range| range.contains(&rank))
    }

    pub fn lowest(&self) -> u32 {
        self.value.iter().map(|range| *range.start()).min().unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Format {
    /// A timeline for Perfetto
    Perfetto,
    /// A timeline in the JSON of Chrome's trace viewer
    Chrome,
    /// The page of `prof view`
    Html,
    /// One JSON object for each event
    Jsonl,
    /// One row for each event, for DuckDB, pandas and Spark
    Parquet,
    /// The files and columns of rocprofv3
    Csv,
    /// Device work in the columns of PAL's GpuProfiler
    PalCsv,
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        ValueEnum::from_str(&name.trim().replace('_', "-"), true).map_err(|_| {
            let known =
                Vec::from_iter(Self::value_variants().iter().flat_map(Self::to_possible_value));
            let hint = suggestion(&name, known.iter().map(|format| format.get_name()));
            D::Error::custom(format!("unknown format `{name}`; {hint}"))
        })
    }
}
