//! Compares one kernel, copy, range or call: as a whole, by launch shape and by rank.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::metrics::{self, MetricChange};
use super::noise::{Comparison, Measurement, NoiseModel, Verdict, compute_mean};
use super::pairing::RowGroup;
use super::run::{Run, Stratum, StratumKey};
use super::series::Series;

/// The means over the runs of one side.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Side {
    pub count: u64,
    pub total_ns: u64,
    /// `total_ns` includes launches that were not timed.
    pub is_estimate: bool,
    /// Only for a whole row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct TimeChange {
    pub verdict: Verdict,
    pub before: Side,
    pub after: Side,
    /// Of `total_ns`: 0.1 is 10% more.
    pub change: Option<f64>,
    /// A change up to this size could be chance.
    pub noise: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct ShapeChange {
    /// `None` for launches with no recorded shape, and for those beyond the limit of shapes.
    pub shape: Option<Arc<str>>,
    #[serde(flatten)]
    pub time: TimeChange,
}

#[derive(Debug, Serialize)]
pub struct RankChange {
    pub rank: u32,
    #[serde(flatten)]
    pub time: TimeChange,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub kind: String,
    pub backend: String,
    pub name: String,
    /// The name in the baseline, if its hash has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_name: Option<String>,
    #[serde(flatten)]
    pub time: TimeChange,
    /// Both totals are below the minimum noise of a row, so no change in them counts.
    pub is_minor: bool,
    /// Each list is empty unless it would have several entries.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shapes: Vec<ShapeChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<RankChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<MetricChange>,
}

impl TimeChange {
    pub fn added_ns(&self) -> i128 {
        i128::from(self.after.total_ns) - i128::from(self.before.total_ns)
    }

    pub fn is_beyond_noise(&self) -> bool {
        !matches!(self.verdict, Verdict::Same | Verdict::Uncertain)
    }
}

/// How much two runs of one program differ, beyond what the events within each run show.
struct NoiseFloor {
    fraction: f64,
    /// The relative standard deviation of a lone event, which has no scatter to measure.
    single_event_deviation: f64,
    jitter_ns: f64,
}

impl NoiseFloor {
    fn for_kind(kind: &str) -> Self {
        let (fraction, single_event_deviation, jitter_ns) = match kind {
            "kernel" => (0.04, 0.12, 1000.0),
            "copy" | "command" => (0.25, 0.3, 2000.0),
            "range" => (0.08, 0.12, 20_000.0),
            _ => (0.4, 0.5, 5000.0),
        };
        Self { fraction, single_event_deviation, jitter_ns }
    }
}

/// The time and the count of a set of events.
#[derive(Clone)]
pub struct EventTotals {
    pub time: Measurement,
    count: Measurement,
}

/// What a row or a part of one is judged by.
#[derive(Clone, Copy)]
pub struct Criteria {
    pub noise_model: NoiseModel,
    pub min_noise_ns: f64,
    pub is_comparable: bool,
}

impl EventTotals {
    pub fn zero(run_counts: [usize; 2]) -> Self {
        Self { time: Measurement::zero(run_counts), count: Measurement::zero(run_counts) }
    }

    /// `strata` is by side, then by run.
    fn of_stratum(strata: &[Vec<Option<&Stratum>>; 2], floor: &NoiseFloor) -> Self {
        let measure =
            |get_value: fn(&Stratum) -> f64| {
                Measurement::new(strata.each_ref().map(|runs| {
                    runs.iter().map(|stratum| stratum.map_or(0.0, get_value)).collect()
                }))
            };
        let (mut time, count) = (measure(|it| it.total_ns), measure(|it| it.count as f64));
        let (empty, first) = (Series::default(), strata.each_ref().map(|runs| runs[0]));
        let [before, after] = first.map(|stratum| stratum.map_or(&empty, |it| &it.series));
        let sample_counts = first.into_iter().flatten().map(|it| match it.series.count() {
            0 => it.count,
            timed_count => timed_count,
        });
        let sample_count = sample_counts.min().unwrap_or(1) as f64;
        let ([before_ns, after_ns], midpoint_ns) = (time.compute_means(), time.compute_midpoint());
        time.variance = before.estimate_ratio_variance(after) * before_ns.max(after_ns).powi(2)
            + (floor.single_event_deviation * midpoint_ns / sample_count).powi(2);
        time.squared_error = first.into_iter().flatten().map(|it| it.squared_error).sum();
        time.is_estimate =
            strata.each_ref().map(|runs| runs.iter().flatten().any(|it| it.is_estimate()));
        time.floor = floor.fraction * midpoint_ns + floor.jitter_ns * count.compute_midpoint();
        Self { time, count }
    }

    pub fn add(&mut self, other: &Self) {
        self.time.add(&other.time);
        self.count.add(&other.count);
    }

    pub fn compare(&self, criteria: Criteria) -> TimeChange {
        let Comparison { before, after, change, noise, verdict } =
            criteria.noise_model.compare(&self.time, criteria.min_noise_ns);
        let [before_count, after_count] =
            self.count.compute_means().map(|mean| (mean.round() as u64).max(u64::from(mean > 0.0)));
        let verdict = match (before_count, after_count) {
            (0, _) => Verdict::New,
            (_, 0) => Verdict::Gone,
            _ if !criteria.is_comparable => Verdict::Uncertain,
            _ => verdict,
        };
        let has_both_sides = before_count > 0 && after_count > 0 && (before > 0) == (after > 0);
        let [change, noise] = [change, noise].map(|value| value.filter(|_| has_both_sides));
        let [before, after] =
            [(0, before_count, before), (1, after_count, after)].map(|(side, count, total_ns)| {
                Side { count, total_ns, is_estimate: self.time.is_estimate[side], median_ns: None }
            });
        TimeChange { verdict, before, after, change, noise }
    }
}

/// The totals of one row in every run, by stratum.
pub struct RowTotals<'a> {
    pub group: RowGroup<'a>,
    strata: Vec<(StratumKey, EventTotals)>,
    pub sum: EventTotals,
}

impl<'a> RowTotals<'a> {
    pub fn new(group: RowGroup<'a>, sides: &[Vec<&Run>; 2]) -> Self {
        let samples = [0, 1].map(|side| {
            let rows = group.0[side].iter().zip(&sides[side]);
            Vec::from_iter(rows.map(|(row, run)| row.map(|row| &run.get_samples(row).strata)))
        });
        let keys = BTreeSet::from_iter(samples.iter().flatten().flatten().flat_map(|it| it.keys()));
        let floor = NoiseFloor::for_kind(&group.get_latest().kind);
        let strata = Vec::from_iter(keys.into_iter().map(|key| {
            let strata = samples.each_ref().map(|runs| {
                runs.iter().map(|strata| strata.and_then(|strata| strata.get(key))).collect()
            });
            (key.clone(), EventTotals::of_stratum(&strata, &floor))
        }));
        let mut sum = EventTotals::zero(sides.each_ref().map(Vec::len));
        strata.iter().for_each(|(_, totals)| sum.add(totals));
        Self { group, strata, sum }
    }

    pub fn list_strata(&self) -> impl Iterator<Item = &(StratumKey, EventTotals)> {
        self.strata.iter()
    }

    pub fn compare(&self, criteria: Criteria) -> Change {
        let (row, first_rows) =
            (self.group.get_latest(), [0, 1].map(|it| self.group.get_first(it)));
        let mut time = self.sum.compare(criteria);
        [time.before.median_ns, time.after.median_ns] = self.group.0.each_ref().map(|rows| {
            let statistics = rows.iter().flatten().filter_map(|row| row.statistics.as_ref());
            Some(compute_mean(&Vec::from_iter(statistics.map(|it| it.median_ns as f64))) as u64)
        });
        let shapes =
            compare_parts(self.list_strata(), |key| key.shape.clone(), criteria).into_iter();
        let shapes = shapes.map(|(shape, time)| ShapeChange { shape, time });
        Change {
            kind: row.kind.clone(),
            backend: row.backend.clone(),
            name: row.name.clone(),
            previous_name: first_rows[0].map(|it| it.name.clone()).filter(|it| *it != row.name),
            time,
            is_minor: time.before.total_ns.max(time.after.total_ns) as f64 <= criteria.min_noise_ns,
            shapes: shapes.collect(),
            ranks: compare_ranks(self.list_strata(), criteria),
            metrics: match first_rows {
                [Some(before), Some(after)] => metrics::compare(before, after),
                _ => Vec::new(),
            },
        }
    }
}

/// Returns nothing if there is only one part.
fn compare_parts<'a, Key: Ord>(
    strata: impl Iterator<Item = &'a (StratumKey, EventTotals)>,
    get_key: impl Fn(&StratumKey) -> Key,
    criteria: Criteria,
) -> Vec<(Key, TimeChange)> {
    let mut parts: BTreeMap<Key, EventTotals> = BTreeMap::new();
    for (key, totals) in strata {
        parts
            .entry(get_key(key))
            .and_modify(|sum| sum.add(totals))
            .or_insert_with(|| totals.clone());
    }
    if parts.len() < 2 {
        return Vec::new();
    }
    parts.into_iter().map(|(key, totals)| (key, totals.compare(criteria))).collect()
}

pub fn compare_ranks<'a>(
    strata: impl Iterator<Item = &'a (StratumKey, EventTotals)>,
    criteria: Criteria,
) -> Vec<RankChange> {
    let parts = compare_parts(strata, |key| key.rank.unwrap_or(0), criteria).into_iter();
    parts.map(|(rank, time)| RankChange { rank, time }).collect()
}
