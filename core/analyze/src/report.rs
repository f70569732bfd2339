//! The report as data. `prof report --json` is this, serialised.

use std::sync::Arc;

use prof_capture::{Error, Event, Exit, Loss, Note};
use serde::Serialize;
use serde_json::Value;

use crate::builder::Builder;
use crate::completeness::Completeness;
use crate::counters::Counters;
use crate::details::Details;
use crate::job::FilterMatch;
use crate::tally::Tally;
use crate::{
    Advice, Bandwidth, Counted, Counter, DeviceUse, Distribution, Job, KernelOccupancy, MemoryUse,
    Remark, ShapeRow, Share, Withheld, advice,
};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub captures: Vec<CaptureSummary>,
    pub missing_ranks: Vec<u32>,
    /// See [`Job::list_filters`].
    pub filters: Vec<String>,
    pub withheld: Withheld,
    /// Set if the run has no kernel: sentences that say so, and why as far as the calls show.
    pub no_kernel: Option<String>,
    /// When the first capture began, on the events' clock.
    pub start_ns: u64,
    pub duration_ns: u64,
    pub events: u64,
    pub advice: Vec<Advice>,
    pub devices: Vec<DeviceUse>,
    pub kernels: Vec<Row>,
    pub copies: Vec<Row>,
    pub commands: Vec<Row>,
    pub calls: Vec<Row>,
    pub ranges: Vec<Row>,
    /// Marks, allocations and the kinds that plugins add.
    pub others: Vec<Row>,
    /// The dispatches that ran alone so that they could be counted.
    pub serialised: u64,
    pub counter_remarks: Vec<Remark>,
    pub bandwidth: Vec<Bandwidth>,
    pub memory: Vec<MemoryUse>,
    pub failed: Vec<Failure>,
    /// Oldest first.
    pub unfinished: Vec<Unfinished>,
    pub lost: u64,
    pub losses: Vec<Loss>,
    pub notes: Vec<Note>,
    pub damaged: bool,
}

#[derive(Debug, Serialize)]
pub struct CaptureSummary {
    pub path: String,
    pub command: Vec<String>,
    pub host: String,
    pub rank: Option<u32>,
    /// `running`, `ended`, `interrupted` or `imported`.
    pub progress: &'static str,
    pub exit: Option<Exit>,
    /// Those that made it. The plan of its counters is left out.
    pub settings: Value,
    pub start_ns: u64,
    /// Within the filter's window.
    pub duration_ns: u64,
    /// Device time, summed, outside collective kernels and in them.
    pub work_ns: u64,
    pub collective_ns: u64,
    /// Pauses of over 0.1 ms with no call in progress and no work outstanding. `None` if events
    /// were left out.
    pub host_only_ns: Option<u64>,
}

/// All finished events of one name.
#[derive(Debug, Serialize)]
pub struct Row {
    pub kind: String,
    pub backend: String,
    pub name: String,
    pub count: u64,
    pub timed: u64,
    pub failed: u64,
    pub total_ns: u64,
    /// Some were counted and not timed, so the total is estimated from the rest.
    pub is_estimate: bool,
    /// The margin of error of an estimate, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_ns: Option<u64>,
    /// Of the total of its table; for a range, of the time in any range.
    #[serde(flatten)]
    pub share: Share,
    pub mean_ns: u64,
    #[serde(flatten)]
    pub statistics: Option<Statistics>,
    /// For device work, the mean time in the launching call, and from there to its own start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// For a range, the summed time of the device work launched in it, unless that is withheld.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_ns: Option<u64>,
    /// Set if `device_ns` is an estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_error_ns: Option<u64>,
    /// For a kernel whose launch shapes differ in time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shapes: Vec<ShapeRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<RankSpread>,
    #[serde(flatten)]
    pub counted: Option<Box<Counted>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occupancy: Option<Box<KernelOccupancy>>,
    /// Into [`Job::names`].
    #[serde(skip)]
    pub index: usize,
}

#[derive(Debug, Serialize)]
pub struct Statistics {
    pub min_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    pub stddev_ns: f64,
    #[serde(skip)]
    pub distribution: Distribution,
}

/// The captures with the least and the most time in a row, as indices into [`Report::captures`].
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RankSpread {
    pub min_total_ns: u64,
    pub min_capture: usize,
    pub max_total_ns: u64,
    pub max_capture: usize,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub kind: String,
    pub backend: String,
    pub name: String,
    pub status: String,
    pub code: i32,
    pub count: u64,
}

/// Its strings are shared, because a killed program can leave millions of these.
#[derive(Debug, Serialize)]
pub struct Unfinished {
    pub kind: Arc<str>,
    pub backend: Arc<str>,
    pub name: Arc<str>,
    pub pid: u32,
    pub tid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub correlation: u64,
    pub start_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<usize>,
}

impl Unfinished {
    pub(crate) fn new(job: &Job, event: &Event, [kind, backend, name]: [Arc<str>; 3]) -> Self {
        let queue = event.launch.map(|launch| launch.queue);
        Self {
            kind,
            backend,
            name,
            pid: job.processes[event.process].item.pid,
            tid: event.tid,
            rank: job.capture_of(event.process).run.rank,
            correlation: event.correlation,
            start_ns: event.start_ns,
            device: queue.map(|queue| job.device_of(queue).number),
            queue,
        }
    }
}

impl Report {
    /// Only counts, totals, counters, busy times and gaps, for the least cost an event.
    pub fn summarize(job: &Job) -> Result<Self, Error> {
        let (mut builder, mut counters) = (Builder::new(job), Counters::new(job, false));
        for source in 0..job.sources.len() {
            let mut tally = Tally::new(job, source, true);
            let gaps =
                job.scan_source(source, |event, FilterMatch { is_in_window, has_name }| {
                    if is_in_window {
                        tally.add(event);
                    } else {
                        tally.add_outside_window(event);
                    }
                    if is_in_window && has_name {
                        counters.add(event, tally.classes[event.name]);
                    }
                    Ok::<_, Error>(())
                })?;
            builder.add_capture(source, tally, gaps);
        }
        let (mut report, _) = builder.finish(Vec::new());
        counters.finish(&mut report);
        Ok(report)
    }

    pub fn new(job: &Job) -> Result<Self, Error> {
        Self::alongside(job, |_| Ok(()))
    }

    /// Also shows each event to `visit`, for those who need both from one pass.
    pub fn alongside<E: From<Error>>(
        job: &Job,
        mut visit: impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<Self, E> {
        let (mut builder, mut details) = (Builder::new(job), Details::new(job));
        builder.has_history = true;
        let mut counters = Counters::new(job, true);
        for source in 0..job.sources.len() {
            let (mut tally, mut gatherer) = (Tally::new(job, source, false), details.gather(job));
            let gaps =
                job.scan_source(source, |event, FilterMatch { is_in_window, has_name }| {
                    let class = tally.classes[event.name];
                    if is_in_window {
                        tally.add(event);
                    } else {
                        tally.add_outside_window(event);
                    }
                    if !(is_in_window && has_name) {
                        gatherer.add_unselected(event, class);
                        return Ok(());
                    }
                    gatherer.add(event, class);
                    counters.add(event, class);
                    visit(event)
                })?;
            gatherer.finish();
            builder.add_capture(source, tally, gaps);
        }
        let (mut report, completeness) = builder.finish(details.distributions);
        counters.finish(&mut report);
        report.bandwidth = details.transfers.finish();
        if job.filter.name.is_none() || report.others.iter().any(|row| row.kind == "alloc") {
            report.memory = details.memory.finish(job, &completeness);
        }
        report.withheld.advice = report.explain_withheld_advice(job, &completeness);
        if report.withheld.advice.is_none() {
            for (capture, evidence) in report.captures.iter_mut().zip(&details.evidence) {
                capture.host_only_ns =
                    Some(capture.duration_ns.saturating_sub(evidence.engaged_ns));
            }
            report.advice = advice::advise(job, &report, &details.evidence);
        }
        Ok(report)
    }

    /// With events missing, or dispatches made to wait for each other, a busy device would look idle.
    fn explain_withheld_advice(&self, job: &Job, completeness: &[Completeness]) -> Option<String> {
        if let Some(reason) = completeness.iter().find_map(Completeness::explain_missing_work) {
            return Some(reason.clone());
        }
        let has_ended = self.captures.iter().all(|capture| capture.progress != "running");
        let has_unfinished_work =
            self.unfinished.iter().any(|event| event.queue.is_some() && &*event.kind != "range");
        let is_imported = |capture: &CaptureSummary| capture.progress == "imported";
        let is_partial = |capture: &CaptureSummary| capture.settings["partial"] == true;
        let reasons = [
            (job.filter.hides_activity(), "a filter leaves events out"),
            (self.device_work().any(|row| row.is_estimate), "some launches were not timed"),
            (self.serialised > 0, "dispatches were serialised to collect counters"),
            (has_ended && has_unfinished_work, "some device work did not finish"),
            (self.captures.iter().any(is_imported), "another tool's files may lack events"),
            (self.captures.iter().any(is_partial), "the run was set to record only some events"),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then(|| reason.into()))
    }

    /// Each table with its title, in the order of a report.
    pub fn tables(&self) -> [(&'static str, &[Row]); 6] {
        [
            ("Kernels", &self.kernels),
            ("Copies", &self.copies),
            ("Other device work", &self.commands),
            ("Ranges", &self.ranges),
            ("Calls", &self.calls),
            ("Other events", &self.others),
        ]
    }

    pub fn tables_mut(&mut self) -> [&mut Vec<Row>; 6] {
        let Self { kernels, copies, commands, ranges, calls, others, .. } = self;
        [kernels, copies, commands, ranges, calls, others]
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.tables().into_iter().flat_map(|(_, rows)| rows)
    }

    pub fn device_work(&self) -> impl Iterator<Item = &Row> {
        self.kernels.iter().chain(&self.copies).chain(&self.commands)
    }
}

impl Row {
    pub fn counters(&self) -> &[Counter] {
        self.counted.as_ref().map_or(&[], |counted| &counted.counters)
    }
}

impl CaptureSummary {
    /// What tells it from the other captures of its job.
    pub fn label(&self) -> String {
        self.rank.map_or_else(|| self.path.clone(), |rank| format!("rank {rank}"))
    }
}
