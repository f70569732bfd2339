//! Makes a report of its captures' tallies.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use prof_capture::{Category, Exit, Gaps, Loss, Progress, Total};
use rustc_hash::FxHashSet;

use crate::completeness::Completeness;
use crate::no_kernel::explain_no_kernel;
use crate::shape_split::ShapeSplit;
use crate::share::{Share, TableTotal};
use crate::tally::{StatusKey, Tally, Totals};
use crate::{
    CaptureSummary, DeviceUse, Distribution, Failure, Job, RankSpread, Report, Row, Statistics,
    advice,
};

const UNKNOWN_TIMES: &str = "some work has no times, and too little like it was timed";

pub struct Builder<'a> {
    job: &'a Job,
    report: Report,
    pub has_history: bool,
    /// By name.
    is_selected: Vec<bool>,
    totals: Vec<Totals>,
    spreads: Vec<Option<RankSpread>>,
    shapes: ShapeSplit,
    failures: BTreeMap<(usize, i32), (String, u64)>,
    /// By capture.
    completeness: Vec<Completeness>,
    /// The names of ranges in which recording was paused.
    interrupted_ranges: FxHashSet<usize>,
    has_kernels: bool,
    time_in_ranges_ns: u64,
}

impl<'a> Builder<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self {
            job,
            report: Report::default(),
            has_history: false,
            is_selected: job.names.iter().map(|name| job.filter.matches_name(&name.text)).collect(),
            totals: vec![Totals::default(); job.names.len()],
            spreads: vec![None; job.names.len()],
            shapes: ShapeSplit::default(),
            failures: BTreeMap::new(),
            completeness: Vec::new(),
            interrupted_ranges: FxHashSet::default(),
            has_kernels: false,
            time_in_ranges_ns: 0,
        }
    }

    pub fn add_capture(&mut self, index: usize, mut tally: Tally, gaps: Gaps) {
        let job = self.job;
        self.completeness.push(Completeness::new(&job.sources[index].capture, &gaps));
        self.report.captures.push(summary(job, index));
        tally.estimate_untimed_work(&mut self.shapes);
        for Total { name, count, total_ns } in job.totals_of(index) {
            tally.totals[name].add(&Totals {
                timed: count,
                timed_ns: total_ns,
                ..Totals::default()
            });
            // Ranges that are known only by their sums cannot be told to nest.
            if job.names[name].category == Category::Range {
                self.time_in_ranges_ns = self.time_in_ranges_ns.saturating_add(total_ns);
            }
        }
        self.add_totals(index, &tally.totals);
        self.add_failures(index, &tally);
        self.add_devices(index, &mut tally);
        self.add_gaps(gaps);
        self.has_kernels |= tally.has_kernels();
        self.interrupted_ranges
            .extend(tally.pauses.into_iter().flat_map(|it| it.interrupted_names));
        self.time_in_ranges_ns =
            self.time_in_ranges_ns.saturating_add(tally.nesting.sum_covered_ns());
        tally.unfinished.retain(|event| job.filter.matches_name(&event.name));
        self.report.unfinished.extend(tally.unfinished);
    }

    fn add_totals(&mut self, index: usize, totals: &[Totals]) {
        let summary = &mut self.report.captures[index];
        for (name, totals) in totals.iter().enumerate() {
            self.totals[name].add(totals);
            if !self.is_selected[name] {
                continue;
            }
            let ns = totals.total_ns();
            let alone = RankSpread {
                min_total_ns: ns,
                min_capture: index,
                max_total_ns: ns,
                max_capture: index,
            };
            let spread = self.spreads[name].get_or_insert(alone);
            if ns < spread.min_total_ns {
                (spread.min_total_ns, spread.min_capture) = (ns, index);
            } else if ns > spread.max_total_ns {
                (spread.max_total_ns, spread.max_capture) = (ns, index);
            }
            let name = &self.job.names[name];
            if advice::is_collective(name) {
                summary.collective_ns = summary.collective_ns.saturating_add(ns);
            } else if is_device_work(&name.category) {
                summary.work_ns = summary.work_ns.saturating_add(ns);
            }
        }
    }

    fn add_failures(&mut self, index: usize, tally: &Tally) {
        let has_failed = self.report.captures[index].exit.is_some_and(|exit| exit != Exit::Code(0));
        // A filter or a window may exclude every kernel of a run that had some.
        let has_run_no_kernel = !tally.has_kernels()
            && self.job.filter.is_empty()
            && self.completeness[index].explain_missing_work().is_none();
        for (&StatusKey { name, code, is_probe }, (status, count)) in &tally.statuses {
            let is_unexpected = !is_probe || has_failed || has_run_no_kernel;
            if status.is_failure && is_unexpected && self.is_selected[name] {
                self.failures.entry((name, code)).or_insert((status.name.clone(), 0)).1 += count;
            }
        }
    }

    fn add_devices(&mut self, index: usize, tally: &mut Tally) {
        let (job, summary) = (self.job, &self.report.captures[index]);
        let run_start_ns = summary.start_ns.max(job.window().start);
        let run = run_start_ns..run_start_ns.saturating_add(summary.duration_ns);
        let devices = job.devices.iter().zip(tally.devices.drain(..)).enumerate();
        for (device_index, (device, activity)) in devices.filter(|it| it.1.0.source == index) {
            let queues = job.queues.iter().enumerate().filter(|it| it.1.device == device_index);
            let is_shared = queues
                .clone()
                .any(|(_, queue)| !job.filter.matches_pid(job.processes[queue.process].item.pid));
            let withheld = match self.completeness[index].explain_missing_work() {
                Some(reason) => Some(reason.as_str()),
                None if is_shared => Some("--pid leaves out a process that used it"),
                None if tally.sample_period.is_some() && job.filter.has_window() => {
                    Some("it is unknown when the untimed launches ran")
                }
                None => None,
            };
            let usage = DeviceUse {
                backend: device.item.backend.clone(),
                number: device.item.number,
                name: device.item.name.clone(),
                rank: summary.rank,
                withheld: withheld.map(Into::into),
                source: index,
                ..DeviceUse::default()
            };
            let queues = Vec::from_iter(queues.filter_map(|(queue, _)| tally.queues.get(queue)));
            self.report.devices.extend(activity.finish(
                usage,
                run.clone(),
                &queues,
                self.has_history,
            ));
        }
    }

    fn add_gaps(&mut self, gaps: Gaps) {
        let report = &mut self.report;
        for loss in gaps.lost {
            report.lost = report.lost.saturating_add(loss.count);
            let is_same = |it: &&mut Loss| it.backend == loss.backend && it.reason == loss.reason;
            match report.losses.iter_mut().find(is_same) {
                Some(known) => known.count = known.count.saturating_add(loss.count),
                None => report.losses.push(loss),
            }
        }
        for note in gaps.notes {
            if !report.notes.contains(&note) {
                report.notes.push(note);
            }
        }
        report.damaged |= gaps.is_damaged;
    }

    fn make_row(&mut self, index: usize, distribution: Option<Distribution>) -> Row {
        let (name, totals) = (&self.job.names[index], &self.totals[index]);
        let distribution = distribution.filter(|it| totals.timed > 0 && it.count() == totals.timed);
        let failed = self.failures.range((index, i32::MIN)..=(index, i32::MAX));
        let (is_work, is_estimate) = (is_device_work(&name.category), totals.counted > 0);
        let mean_of_timed = |ns: u64| ns / totals.timed.max(1);
        let mut row = Row {
            kind: name.category.as_str().into(),
            backend: name.backend.clone(),
            name: name.text.clone(),
            count: totals.count(),
            timed: totals.timed,
            failed: failed.map(|(_, (_, count))| count).sum(),
            total_ns: totals.total_ns(),
            is_estimate,
            error_ns: totals.untimed.error_ns().filter(|_| is_estimate),
            share: Share::default(),
            mean_ns: totals.untimed.add_to(totals.timed_ns)
                / totals.timed.saturating_add(totals.counted).max(1),
            statistics: distribution.map(Statistics::new),
            launch_ns: is_work.then(|| mean_of_timed(totals.launch_ns)),
            queue_ns: is_work.then(|| mean_of_timed(totals.queue_ns)),
            bytes: (name.category == Category::Copy).then_some(totals.bytes),
            device_ns: None,
            device_error_ns: None,
            shapes: self.shapes.take_rows(index),
            spread: self.spreads[index].filter(|_| self.job.sources.len() > 1),
            counted: None,
            occupancy: None,
            index,
        };
        if name.category == Category::Range {
            self.set_device_time(&mut row);
        }
        row
    }

    fn set_device_time(&mut self, range: &mut Row) {
        let totals = &self.totals[range.index];
        if totals.is_device_range {
            let is_known = !range.is_estimate;
            range.device_ns = is_known.then_some(range.total_ns);
            return;
        }
        let untimed = totals.untimed_in_range.unwrap_or_default();
        let missing =
            self.completeness.iter().find_map(Completeness::explain_missing_work_in_ranges);
        let is_interrupted = self.interrupted_ranges.contains(&range.index);
        let reason = missing
            .map(String::as_str)
            .or(is_interrupted.then_some("the program paused recording inside a range"))
            .or(untimed.error_ns().is_none().then_some(UNKNOWN_TIMES));
        if let Some(reason) = reason {
            self.report.withheld.range_device_time = Some(reason.into());
            return;
        }
        range.device_ns = Some(untimed.add_to(totals.device_ns));
        range.device_error_ns = totals.untimed_in_range.and_then(|it| it.error_ns());
    }

    /// A share is of all rows of the table, so this comes before `--name` removes any.
    fn set_shares(&mut self) {
        let mut withheld = None;
        for rows in self.report.tables_mut() {
            let Some(kind) = rows.first().map(|row| row.kind.as_str()) else { continue };
            let mut total = TableTotal::from_rows(rows);
            let missing = self.completeness.iter().find_map(|it| it.explain_incomplete_table(kind));
            let reason =
                missing.map(String::as_str).or(total.error_ns.is_none().then_some(UNKNOWN_TIMES));
            if reason.is_some() {
                withheld = withheld.or(reason);
                continue;
            }
            if kind == "range" {
                // Ranges of one name that overlap without nesting can sum to more than their union.
                let longest_ns = rows.iter().map(|row| row.total_ns).max().unwrap_or(0);
                total.total_ns = self.time_in_ranges_ns.clamp(longest_ns, total.total_ns);
            }
            for row in rows {
                row.share = total.compute_share(row.total_ns, row.error_ns);
                for shape in &mut row.shapes {
                    shape.share = total.compute_share(shape.total_ns, shape.error_ns);
                }
            }
        }
        self.report.withheld.share = withheld.map(Into::into);
    }

    /// Also returns what each capture lacks.
    pub fn finish(mut self, distributions: Vec<Distribution>) -> (Report, Vec<Completeness>) {
        let (job, mut distributions) = (self.job, distributions.into_iter());
        for (index, name) in job.names.iter().enumerate() {
            let distribution = distributions.next();
            if self.totals[index].count() == 0 {
                continue;
            }
            let (row, report) = (self.make_row(index, distribution), &mut self.report);
            match name.category {
                Category::Kernel => report.kernels.push(row),
                Category::Copy => report.copies.push(row),
                Category::Command => report.commands.push(row),
                Category::Call => report.calls.push(row),
                Category::Range => report.ranges.push(row),
                Category::Mark | Category::Other(_) => report.others.push(row),
            }
        }
        self.set_shares();
        let Self { mut report, is_selected, failures, completeness, has_kernels, .. } = self;
        for rows in report.tables_mut() {
            rows.retain(|row| is_selected[row.index]);
            rows.sort_by_key(|row| Reverse((row.total_ns, row.count)));
        }
        for ((name, code), (status, count)) in failures {
            let name = job.names[name].clone();
            let (kind, backend) = (name.category.as_str().into(), name.backend);
            report.failed.push(Failure { kind, backend, name: name.text, status, code, count });
        }
        report.failed.sort_by_key(|failure| Reverse(failure.count));
        report.unfinished.sort_by_key(|event| event.start_ns);
        let counts = report.rows().map(|row| row.count);
        report.events = counts.fold(report.unfinished.len() as u64, u64::saturating_add);
        report.missing_ranks = job.missing_ranks.clone();
        report.filters = job.list_filters();
        report.start_ns = job.start_ns();
        let (window, ends) = (job.window(), job.sources.iter().map(|source| source.end_ns()));
        let end = ends.max().unwrap_or(0).min(window.end);
        report.duration_ns = end.saturating_sub(report.start_ns.max(window.start));
        // Another tool may have been asked to trace no kernels.
        let is_imported = job.sources.iter().any(|it| it.capture.progress == Progress::Imported);
        if !has_kernels && job.filter.is_empty() && !is_imported {
            let missing_work = completeness.iter().find_map(Completeness::explain_missing_work);
            report.no_kernel = Some(explain_no_kernel(&report, missing_work));
        }
        (report, completeness)
    }
}

fn is_device_work(category: &Category) -> bool {
    matches!(category, Category::Kernel | Category::Copy | Category::Command)
}

fn summary(job: &Job, source: usize) -> CaptureSummary {
    let (source, window) = (&job.sources[source], job.window());
    let capture = &source.capture;
    let (progress, exit) = match capture.progress {
        Progress::Running => ("running", None),
        Progress::Ended(exit) => ("ended", Some(exit)),
        Progress::Interrupted => ("interrupted", None),
        Progress::Imported => ("imported", None),
    };
    let (start, end) = (source.start_ns().max(window.start), source.end_ns().min(window.end));
    let stored = capture.run.settings.as_object().into_iter().flatten();
    let settings = stored.filter(|(name, _)| *name != "counter_plan");
    let settings = settings.map(|(name, value)| (name.clone(), value.clone())).collect();
    CaptureSummary {
        path: capture.path.display().to_string(),
        command: capture.run.command.clone(),
        host: capture.run.host.clone(),
        rank: capture.run.rank,
        progress,
        exit,
        settings,
        start_ns: source.start_ns(),
        duration_ns: end.saturating_sub(start),
        work_ns: 0,
        collective_ns: 0,
        host_only_ns: None,
    }
}

impl Statistics {
    fn new(distribution: Distribution) -> Self {
        let [median_ns, p99_ns] = distribution.percentiles([50, 99]);
        let (min_ns, max_ns) = (distribution.min(), distribution.max());
        let stddev_ns = distribution.standard_deviation();
        Self { min_ns, median_ns, p99_ns, max_ns, stddev_ns, distribution }
    }
}
