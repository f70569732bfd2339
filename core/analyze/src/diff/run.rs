//! What a diff needs of one run, gathered in the report's pass over its events.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use prof_capture::{Category, Error, Event, State};
use rustc_hash::FxHashMap;

use super::filters::is_selected_by_name;
use super::series::Series;
use crate::estimate::LaunchSample;
use crate::{Job, LaunchShape, Report, Row};

/// Further launch shapes of a kernel share one stratum.
const MAX_SHAPE_COUNT: usize = 64;

/// The events of one name that are compared as a unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StratumKey {
    pub rank: Option<u32>,
    /// As text, which is the same whether or not a tool records trailing dimensions of 1.
    pub shape: Option<Arc<str>>,
}

#[derive(Default)]
pub struct Stratum {
    pub count: u64,
    /// With an estimate for the events that were not timed. A name's strata add up to its row.
    pub total_ns: f64,
    /// The margin of error of that estimate, squared.
    pub squared_error: f64,
    pub series: Series,
    sample: LaunchSample,
}

#[derive(Default)]
pub struct NameSamples {
    pub strata: BTreeMap<StratumKey, Stratum>,
    /// The position of the name's first event among all events of the run.
    pub first_position: u64,
    shape_texts: FxHashMap<LaunchShape, Arc<str>>,
}

/// From the start of one rank's first device work to the end of its last.
#[derive(Debug)]
pub struct ActiveTime {
    extent: Range<u64>,
    /// How far each piece of device work moved the end.
    pub series: Series,
}

/// One execution of a program, with all its ranks.
pub struct Run {
    pub report: Report,
    /// By [`Row::index`].
    names: Vec<NameSamples>,
    /// Of the rank that has the longest.
    pub(super) active_time: Option<ActiveTime>,
}

impl Stratum {
    pub fn is_estimate(&self) -> bool {
        self.sample.untimed_count > 0
    }
}

impl NameSamples {
    fn intern_shape(&mut self, shape: LaunchShape) -> Option<Arc<str>> {
        if shape != LaunchShape::default() && self.shape_texts.len() < MAX_SHAPE_COUNT {
            return Some(
                self.shape_texts.entry(shape).or_insert_with(|| shape.to_string().into()).clone(),
            );
        }
        self.shape_texts.get(&shape).cloned()
    }

    fn add(&mut self, key: StratumKey, event: &Event) {
        let stratum = self.strata.entry(key).or_default();
        stratum.count += 1;
        if event.state == State::Timed {
            stratum.series.add(event.duration_ns());
            stratum.sample.add_timed(event.start_ns, event.duration_ns());
        } else if event.status == 0 {
            stratum.sample.untimed_count += 1;
        }
    }

    /// Divides the total of `row` among the strata.
    fn assign_totals(&mut self, row: &Row) {
        if self.strata.is_empty() {
            // A stats file has totals and no events.
            let (count, total_ns) = (row.count, row.total_ns as f64);
            self.strata
                .insert(StratumKey::default(), Stratum { count, total_ns, ..Stratum::default() });
            return;
        }
        for stratum in self.strata.values_mut() {
            let untimed = stratum.sample.estimate_untimed(row.mean_ns as f64);
            stratum.total_ns = stratum.series.total_ns() + untimed.ns;
            stratum.squared_error = untimed.error_ns().map_or(untimed.ns, |ns| ns as f64).powi(2);
        }
        let sum_ns: f64 = self.strata.values().map(|stratum| stratum.total_ns).sum();
        let scale = row.total_ns as f64 / sum_ns.max(1.0);
        self.strata.values_mut().for_each(|stratum| stratum.total_ns *= scale);
    }
}

impl ActiveTime {
    fn new(start_ns: u64) -> Self {
        Self { extent: start_ns..start_ns, series: Series::default() }
    }

    fn add(&mut self, event: &Event) {
        let Range { start, end } = self.extent;
        self.series.add(event.end_ns.saturating_sub(end));
        self.extent = start.min(event.start_ns)..end.max(event.end_ns);
    }

    pub fn duration_ns(&self) -> u64 {
        self.extent.end - self.extent.start
    }
}

impl Run {
    pub fn new(job: &Job) -> Result<Self, Error> {
        let mut names = Vec::from_iter(job.names.iter().map(|_| NameSamples::default()));
        let (mut active_times, mut position) = (BTreeMap::new(), 0);
        let report = Report::alongside(job, |event| {
            if event.state == State::Unfinished {
                return Ok::<_, Error>(());
            }
            let (rank, category) =
                (job.capture_of(event.process).run.rank, &job.names[event.name].category);
            let samples = &mut names[event.name];
            if samples.strata.is_empty() {
                samples.first_position = position;
            }
            position += 1;
            let shape = (*category == Category::Kernel).then(|| LaunchShape::from_event(event));
            let shape = shape.and_then(|shape| samples.intern_shape(shape));
            samples.add(StratumKey { rank, shape }, event);
            if event.state == State::Timed && is_device_work(category.as_str()) {
                active_times
                    .entry(rank)
                    .or_insert_with(|| ActiveTime::new(event.start_ns))
                    .add(event);
            }
            Ok(())
        })?;
        report.rows().for_each(|row| names[row.index].assign_totals(row));
        let active_time = active_times.into_values().max_by_key(ActiveTime::duration_ns);
        let active_time = active_time.filter(|_| !is_selected_by_name(&report));
        Ok(Self { report, names, active_time })
    }

    pub(super) fn get_samples(&self, row: &Row) -> &NameSamples {
        &self.names[row.index]
    }

    pub(super) fn sum_device_ns(&self) -> f64 {
        self.report.device_work().map(|row| row.total_ns as f64).sum()
    }

    pub(super) fn get_active_ns(&self) -> Option<f64> {
        self.active_time.as_ref().map(|active_time| active_time.duration_ns() as f64)
    }

    pub(super) fn count_launches(&self) -> f64 {
        self.report.kernels.iter().map(|row| row.count as f64).sum()
    }
}

pub fn is_device_work(kind: &str) -> bool {
    matches!(kind, "kernel" | "copy" | "command")
}
