//! What is added up while one capture's events go by.

use std::ops::Range;
use std::sync::Arc;

use prof_capture::{Category, Event, Launch, State, Status};
use rustc_hash::FxHashMap;

use crate::estimate::Estimate;
use crate::filters::get_sample_period;
use crate::nesting::Nesting;
use crate::pauses::{Pauses, has_pauses, is_pause};
use crate::shape_split::ShapeSplit;
use crate::strata::{Strata, Subset};
use crate::utilization::{DeviceActivity, QueueActivity};
use crate::{Job, Memory, Unfinished, units};

/// Intervals held for the devices' busy times, 24 bytes each.
const SUMMARY_SPANS: usize = 1 << 17;
const REPORT_SPANS: usize = 1 << 20;
/// The recorder leaves fewer than this many sampling periods of a shape's launches untimed in a row.
const MAX_UNTIMED_PERIODS: f64 = 7.0;

/// A name's category, as far as the statistics care.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Call,
    Kernel,
    Copy,
    Range,
    Memory,
    Pause,
    Other,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub timed: u64,
    /// Work that was counted and not timed.
    pub counted: u64,
    /// Work that failed and so has no times.
    pub aborted: u64,
    pub timed_ns: u64,
    /// The part of `timed_ns` that is in ranges nested in one of the same name.
    pub nested_ns: u64,
    pub launch_ns: u64,
    pub queue_ns: u64,
    pub bytes: u64,
    /// Of the timed work launched in a range.
    pub device_ns: u64,
    /// The name is that of ranges on a device.
    pub is_device_range: bool,
    /// Of the `counted` work.
    pub untimed: Estimate,
    /// Of the work launched in a range that was only counted, if there is any.
    pub untimed_in_range: Option<Estimate>,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.timed = self.timed.saturating_add(other.timed);
        self.counted += other.counted;
        self.aborted += other.aborted;
        self.timed_ns = self.timed_ns.saturating_add(other.timed_ns);
        self.nested_ns = self.nested_ns.saturating_add(other.nested_ns);
        self.launch_ns = self.launch_ns.saturating_add(other.launch_ns);
        self.queue_ns = self.queue_ns.saturating_add(other.queue_ns);
        self.device_ns = self.device_ns.saturating_add(other.device_ns);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.is_device_range |= other.is_device_range;
        self.untimed += other.untimed;
        if let Some(estimate) = other.untimed_in_range {
            *self.untimed_in_range.get_or_insert_default() += estimate;
        }
    }

    pub fn count(&self) -> u64 {
        self.timed.saturating_add(self.counted + self.aborted)
    }

    pub fn total_ns(&self) -> u64 {
        self.untimed.add_to(self.timed_ns.saturating_sub(self.nested_ns))
    }

    fn timed_mean_ns(&self) -> f64 {
        units::share(self.timed_ns, self.timed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StatusKey {
    pub name: usize,
    pub code: i32,
    /// The call has the role `probe`, so an error status is an expected answer.
    pub is_probe: bool,
}

pub struct Tally<'a> {
    job: &'a Job,
    /// The filter's.
    window: Range<u64>,
    pub sample_period: Option<u64>,
    has_strata: bool,
    /// By name.
    pub classes: Vec<Class>,
    pub totals: Vec<Totals>,
    /// How often each status other than 0 occurred.
    pub statuses: FxHashMap<StatusKey, (Status, u64)>,
    pub unfinished: Vec<Unfinished>,
    texts: FxHashMap<usize, [Arc<str>; 3]>,
    strata: Strata,
    pub nesting: Nesting,
    /// `None` if the capture has none.
    pub pauses: Option<Pauses>,
    pub devices: Vec<DeviceActivity>,
    pub queues: Vec<QueueActivity>,
}

impl<'a> Tally<'a> {
    /// A summary takes less memory, and tells launch shapes apart only if it must estimate.
    pub fn new(job: &'a Job, source: usize, is_summary: bool) -> Self {
        let class = |category: &Category| match category {
            Category::Call => Class::Call,
            Category::Kernel => Class::Kernel,
            Category::Copy => Class::Copy,
            Category::Range => Class::Range,
            _ if Memory::is_about(category) => Class::Memory,
            _ if is_pause(category) => Class::Pause,
            _ => Class::Other,
        };
        let capture = &job.sources[source].capture;
        let spans = if is_summary { SUMMARY_SPANS } else { REPORT_SPANS };
        let spans = (spans / capture.catalog.devices.len().max(1)).max(1 << 16);
        let sample_period = get_sample_period(capture);
        Self {
            job,
            window: job.window(),
            sample_period,
            has_strata: !is_summary || sample_period.is_some(),
            classes: job.names.iter().map(|name| class(&name.category)).collect(),
            totals: vec![Totals::default(); job.names.len()],
            statuses: FxHashMap::default(),
            unfinished: Vec::new(),
            texts: FxHashMap::default(),
            strata: Strata::new(job.names.len(), sample_period.is_some()),
            nesting: Nesting::default(),
            pauses: has_pauses(capture).then(Pauses::default),
            devices: job.devices.iter().map(|_| DeviceActivity::new(spans)).collect(),
            queues: vec![QueueActivity::default(); sample_period.map_or(0, |_| job.queues.len())],
        }
    }

    /// For an event in the filter's window.
    #[inline(always)]
    pub fn add(&mut self, event: &Event) {
        if event.status != 0 || event.state != State::Timed {
            self.add_unusual(event);
        }
        if event.state != State::Timed {
            return;
        }
        let (totals, class) = (&mut self.totals[event.name], self.classes[event.name]);
        totals.timed += 1;
        totals.timed_ns = totals.timed_ns.saturating_add(event.duration_ns());
        if matches!(class, Class::Range | Class::Pause) {
            return self.add_range_or_pause(event);
        }
        let Some(launch) = &event.launch else { return };
        let launched_ns = launch
            .returned_ns
            .map_or(launch.call_ns, |ns| ns.min(event.start_ns).max(launch.call_ns));
        totals.launch_ns = totals.launch_ns.saturating_add(launched_ns - launch.call_ns);
        totals.queue_ns = totals.queue_ns.saturating_add(event.start_ns - launched_ns);
        if class == Class::Copy {
            let bytes = event.fields.number("bytes").unwrap_or(0);
            totals.bytes = totals.bytes.saturating_add(bytes);
        } else if class == Class::Kernel && self.has_strata {
            self.strata.add_timed(event);
        }
        self.add_timed_work(event, launch, event.start_ns);
    }

    /// Work from outside the filter's window may still run in it, or belong to a range that began in it.
    #[inline(never)]
    pub fn add_outside_window(&mut self, event: &Event) {
        if self.classes[event.name] == Class::Pause {
            return self.add_range_or_pause(event);
        }
        let is_work = self.classes[event.name] != Class::Range;
        let Some(launch) = event.launch.as_ref().filter(|_| is_work) else { return };
        match event.state {
            State::Timed => {
                self.add_timed_work(event, launch, event.start_ns.max(self.window.start))
            }
            State::Untimed if event.status == 0 => {
                let stratum =
                    self.is_sampled_kernel(event).then(|| self.strata.find_stratum(event));
                self.add_untimed_to_ranges(event, stratum);
            }
            State::Untimed => {}
            State::Unfinished => {
                let device = &mut self.devices[self.job.queues[launch.queue].device];
                device.has_unfinished_work |= event.start_ns < self.window.end;
            }
        }
    }

    #[inline(never)]
    fn add_range_or_pause(&mut self, event: &Event) {
        match &mut self.pauses {
            Some(pauses) if self.classes[event.name] == Class::Pause => {
                return pauses.add_pause(event.start_ns);
            }
            Some(pauses) => pauses.add_range(event.name, event.start_ns..event.end_ns),
            None => {}
        }
        let (totals, nested_ns) = (&mut self.totals[event.name], self.nesting.add_range(event));
        totals.nested_ns = totals.nested_ns.saturating_add(nested_ns);
        totals.is_device_range |= event.launch.is_some();
    }

    fn is_sampled_kernel(&self, event: &Event) -> bool {
        self.sample_period.is_some() && self.classes[event.name] == Class::Kernel
    }

    #[inline(always)]
    fn add_timed_work(&mut self, work: &Event, launch: &Launch, clipped_start_ns: u64) {
        for range in work.ranges.iter().filter(|range| self.window.contains(&range.start_ns)) {
            let device_ns = &mut self.totals[range.name].device_ns;
            *device_ns = device_ns.saturating_add(work.duration_ns());
        }
        let device = self.job.queues[launch.queue].device;
        let clipped_end_ns = work.end_ns.min(self.window.end);
        if clipped_start_ns <= clipped_end_ns {
            self.devices[device].timed.add(clipped_start_ns, clipped_end_ns);
        }
        if self.sample_period.is_some() {
            self.add_to_samples(work, launch, device);
        }
    }

    #[inline(never)]
    fn add_to_samples(&mut self, work: &Event, launch: &Launch, device: usize) {
        let (is_kernel, activity) =
            (self.classes[work.name] == Class::Kernel, &mut self.devices[device]);
        activity.add_sampled_work(
            &mut self.queues[launch.queue],
            work.start_ns..work.end_ns,
            is_kernel,
        );
        activity.last_timed_launch_ns = activity.last_timed_launch_ns.max(launch.call_ns);
        if is_kernel {
            let stratum = self.strata.find_stratum(work);
            let ranges = work.ranges.iter().filter(|range| self.window.contains(&range.start_ns));
            for subset in ranges.map(|it| Subset::Range(it.name)).chain([Subset::Device(device)]) {
                self.strata
                    .get_subset(stratum, subset)
                    .add_timed(work.start_ns, work.duration_ns());
            }
        }
    }

    fn add_untimed(&mut self, work: &Event) {
        self.totals[work.name].counted += 1;
        let class = self.classes[work.name];
        let Some(launch) = work.launch.filter(|_| class != Class::Range) else { return };
        let stratum =
            (class == Class::Kernel && self.has_strata).then(|| self.strata.add_untimed(work));
        let stratum = stratum.filter(|_| self.sample_period.is_some());
        self.add_untimed_to_ranges(work, stratum);
        let device = self.job.queues[launch.queue].device;
        let activity = &mut self.devices[device];
        activity.untimed_count += 1;
        activity.last_untimed_launch_ns = activity.last_untimed_launch_ns.max(work.start_ns);
        match stratum {
            Some(stratum) => {
                self.queues[launch.queue].has_untimed_work = true;
                self.strata.get_subset(stratum, Subset::Device(device)).untimed_count += 1;
            }
            None => activity.untimed += Estimate::with_unknown_error(0.0),
        }
    }

    /// `stratum` is `None` unless sampling is why `work` has no times.
    fn add_untimed_to_ranges(&mut self, work: &Event, stratum: Option<usize>) {
        for range in work.ranges.iter().filter(|range| self.window.contains(&range.start_ns)) {
            let estimate = self.totals[range.name].untimed_in_range.get_or_insert_default();
            match stratum {
                Some(it) => {
                    self.strata.get_subset(it, Subset::Range(range.name)).untimed_count += 1
                }
                None => *estimate += Estimate::with_unknown_error(0.0),
            }
        }
    }

    #[inline(never)]
    fn add_unusual(&mut self, event: &Event) {
        match event.state {
            State::Timed => {}
            State::Untimed if event.status == 0 => self.add_untimed(event),
            State::Untimed => self.totals[event.name].aborted += 1,
            State::Unfinished => self.add_unfinished(event),
        }
        if event.status != 0 {
            let is_probe = event.fields.text("role") == Some("probe");
            let key = StatusKey { name: event.name, code: event.status, is_probe };
            let entry = self.statuses.entry(key);
            entry.or_insert_with(|| (self.job.status(event), 0)).1 += 1;
        }
    }

    fn add_unfinished(&mut self, event: &Event) {
        if let Some(launch) = event.launch.filter(|_| self.classes[event.name] != Class::Range) {
            self.devices[self.job.queues[launch.queue].device].has_unfinished_work = true;
        }
        let texts = self.texts.entry(event.name).or_insert_with(|| {
            let name = &self.job.names[event.name];
            [name.category.as_str(), &name.backend, &name.text].map(Arc::from)
        });
        self.unfinished.push(Unfinished::new(self.job, event, texts.clone()));
    }

    pub fn has_kernels(&self) -> bool {
        let is_run =
            |(class, totals): (&Class, &Totals)| *class == Class::Kernel && totals.count() > 0;
        self.classes.iter().zip(&self.totals).any(is_run)
            || self.unfinished.iter().any(|event| &*event.kind == "kernel")
    }

    /// After the last event: estimates the untimed work of each name, shape, range and device.
    pub fn estimate_untimed_work(&mut self, shapes: &mut ShapeSplit) {
        let means = Vec::from_iter(self.totals.iter().map(Totals::timed_mean_ns));
        for (name, totals) in self.totals.iter_mut().enumerate() {
            let is_in_strata = self.classes[name] == Class::Kernel && self.sample_period.is_some();
            if totals.counted > 0 && !is_in_strata {
                totals.untimed = Estimate::with_unknown_error(means[name] * totals.counted as f64);
            }
        }
        for stratum in &self.strata.all {
            let estimate = stratum.sample.estimate_untimed(means[stratum.name]);
            shapes.add_stratum(stratum, estimate);
            if self.sample_period.is_some() {
                self.totals[stratum.name].untimed += estimate;
            }
        }
        let max_untimed_in_a_row = MAX_UNTIMED_PERIODS * self.sample_period.unwrap_or(0) as f64;
        for (stratum, subset, estimate) in self.strata.estimate_subsets(|name| means[name]) {
            match subset {
                Subset::Range(name) => {
                    self.totals[name].untimed_in_range.iter_mut().for_each(|sum| *sum += estimate)
                }
                Subset::Device(device) => {
                    let activity = &mut self.devices[device];
                    activity.untimed += estimate;
                    if stratum.last_untimed_ns >= activity.last_timed_launch_ns {
                        let mean_ns = stratum.sample.estimate_mean_ns().unwrap_or(0.0);
                        activity.trailing_ns += estimate.ns.min(max_untimed_in_a_row * mean_ns);
                    }
                }
            }
        }
    }
}
