//! Several captures as one: shared names, one clock, and the user's filter.

use prof_capture::{Capture, Device, Error, Event, Gaps, Name, Process, Queue, Status, Total};
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use crate::filters::get_sample_period;

/// Empty lists and `None` let everything through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Since the start of the job. An event is in the window if it begins there.
    pub from_ns: Option<u64>,
    pub to_ns: Option<u64>,
    pub pids: Vec<u32>,
    /// Leaves out the work of other devices, and keeps what the host did.
    pub devices: Vec<u32>,
    pub name: Option<Regex>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        !self.has_window() && !self.hides_activity()
    }

    pub fn has_window(&self) -> bool {
        self.from_ns.is_some() || self.to_ns.is_some()
    }

    pub fn matches_name(&self, text: &str) -> bool {
        self.name.as_ref().is_none_or(|regex| regex.is_match(text))
    }

    pub fn matches_pid(&self, pid: u32) -> bool {
        self.pids.is_empty() || self.pids.contains(&pid)
    }

    fn matches_device(&self, number: u32) -> bool {
        self.devices.is_empty() || self.devices.contains(&number)
    }

    /// Whether time that looks idle may hold events that were left out.
    pub fn hides_activity(&self) -> bool {
        !self.pids.is_empty() || !self.devices.is_empty() || self.name.is_some()
    }
}

/// Which of the filter's conditions an event meets.
#[derive(Clone, Copy)]
pub(crate) struct FilterMatch {
    pub is_in_window: bool,
    pub has_name: bool,
}

pub struct Source {
    pub capture: Capture,
    /// Added to the capture's times to put them on the job's clock.
    shift_ns: u64,
    names: Vec<usize>,
    first_process: usize,
    first_queue: usize,
}

impl Source {
    pub fn start_ns(&self) -> u64 {
        self.capture.run.start.ns.saturating_add(self.shift_ns)
    }

    pub fn end_ns(&self) -> u64 {
        self.capture.end_ns.saturating_add(self.shift_ns).max(self.start_ns())
    }
}

/// Something of one capture.
pub struct Owned<T> {
    /// Into [`Job::sources`].
    pub source: usize,
    pub item: T,
}

/// The indices in the events of a job are into its own lists, not its captures'.
#[derive(Default)]
pub struct Job {
    pub sources: Vec<Source>,
    pub names: Vec<Name>,
    pub processes: Vec<Owned<Process>>,
    pub devices: Vec<Owned<Device>>,
    pub queues: Vec<Queue>,
    pub filter: Filter,
    /// Ranks that the job had and whose captures were not found.
    pub missing_ranks: Vec<u32>,
    /// The value of `--ranks`, if that chose the captures.
    pub selected_ranks: Option<String>,
}

/// When the host clock read 0, in Unix time. It relates the clocks of different machines.
fn epoch(capture: &Capture) -> Option<i128> {
    let run = &capture.run;
    (run.start_unix_ns != 0).then(|| i128::from(run.start_unix_ns) - i128::from(run.start.ns))
}

impl Job {
    pub fn new(mut captures: Vec<Capture>) -> Self {
        captures.sort_by_key(|capture| capture.run.rank);
        captures.iter_mut().for_each(Capture::fold_short_label_series);
        // The earliest epoch, so that no time is negative.
        let job_epoch = captures.iter().filter_map(epoch).min().unwrap_or(0);
        let (mut job, mut known) = (Self::default(), FxHashMap::default());
        let mut index = |name| {
            *known.entry(name).or_insert_with(|| {
                job.names.push(Name::clone(name));
                job.names.len() - 1
            })
        };
        let names = captures.iter().map(|it| it.catalog.names.iter().map(&mut index).collect());
        let names: Vec<Vec<usize>> = names.collect();
        for (source, (capture, names)) in captures.into_iter().zip(names).enumerate() {
            let catalog = &capture.catalog;
            let (first_process, first_queue) = (job.processes.len(), job.queues.len());
            let first_device = job.devices.len();
            job.processes.extend(catalog.processes.iter().map(|it| Owned::new(source, it)));
            job.devices.extend(catalog.devices.iter().map(|it| Owned::new(source, it)));
            job.queues.extend(catalog.queues.iter().map(|queue| Queue {
                device: first_device + queue.device,
                process: first_process + queue.process,
                label: queue.label.clone(),
            }));
            let shift_ns = epoch(&capture).map_or(0, |epoch| (epoch - job_epoch) as u64);
            job.sources.push(Source { capture, shift_ns, names, first_process, first_queue });
        }
        job
    }

    /// Reads no further than the first event that the filter lets through.
    pub fn is_empty(&self) -> bool {
        let mut totals = (0..self.sources.len()).flat_map(|source| self.totals_of(source));
        !totals.any(|total| self.filter.matches_name(&self.names[total.name].text))
            && self.events(|_| Err::<(), _>(None::<Error>)).is_ok()
    }

    pub fn start_ns(&self) -> u64 {
        self.sources.iter().map(Source::start_ns).min().unwrap_or(0)
    }

    /// The filter's window, on the job's clock.
    pub fn window(&self) -> std::ops::Range<u64> {
        let start = self.start_ns();
        let at = |since_start: u64| start.saturating_add(since_start);
        self.filter.from_ns.map_or(0, at)..self.filter.to_ns.map_or(u64::MAX, at)
    }

    pub fn capture_of(&self, process: usize) -> &Capture {
        &self.sources[self.processes[process].source].capture
    }

    pub fn device_of(&self, queue: usize) -> &Device {
        &self.devices[self.queues[queue].device].item
    }

    pub fn status(&self, event: &Event) -> Status {
        let catalog = &self.capture_of(event.process).catalog;
        catalog.status(&self.names[event.name].backend, event.status)
    }

    /// They have no time, process or device, so a filter by those leaves them out. Their names are
    /// not filtered.
    pub fn totals_of(&self, source: usize) -> impl Iterator<Item = Total> {
        let source = &self.sources[source];
        let is_selected = Filter { name: None, ..self.filter.clone() }.is_empty();
        let totals = source.capture.totals.iter().filter(move |_| is_selected);
        totals.map(|&total| Total { name: source.names[total.name], ..total })
    }

    /// The events of each capture in turn.
    pub fn events<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<Vec<Gaps>, E> {
        (0..self.sources.len()).map(|source| self.events_of(source, &mut visit)).collect()
    }

    /// In the order of [`Capture::events`].
    pub fn events_of<E: From<Error>>(
        &self,
        source: usize,
        mut visit: impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<Gaps, E> {
        self.scan_source(
            source,
            |event, FilterMatch { is_in_window, has_name }| {
                if is_in_window && has_name { visit(event) } else { Ok(()) }
            },
        )
    }

    /// [`Self::events_of`] with the events of other names and times, which figures such as busy time
    /// and leaks depend on.
    pub(crate) fn scan_source<E: From<Error>>(
        &self,
        source: usize,
        mut visit: impl FnMut(&Event, FilterMatch) -> Result<(), E>,
    ) -> Result<Gaps, E> {
        let (source, filter, window) = (&self.sources[source], &self.filter, self.window());
        let is_unchanged = self.sources.len() == 1 && filter.is_empty();
        let catalog = &source.capture.catalog;
        let names = Vec::from_iter(catalog.names.iter().map(|it| filter.matches_name(&it.text)));
        let processes =
            Vec::from_iter(catalog.processes.iter().map(|it| filter.matches_pid(it.pid)));
        let is_on_device = |it: &Queue| filter.matches_device(catalog.devices[it.device].number);
        let queues = Vec::from_iter(catalog.queues.iter().map(is_on_device));
        // An untimed launch has only the time of its call, and the timed ones must be chosen alike.
        let selects_by_launch = get_sample_period(&source.capture).is_some();

        let mut ranges = Vec::new();
        source.capture.events(|event| {
            let moved;
            let (event, filter_match) = if is_unchanged {
                (event, FilterMatch { is_in_window: true, has_name: true })
            } else if processes[event.process] && event.launch.is_none_or(|it| queues[it.queue]) {
                ranges.clear();
                ranges.extend_from_slice(event.ranges);
                for range in &mut ranges {
                    range.name = source.names[range.name];
                    range.start_ns = range.start_ns.saturating_add(source.shift_ns);
                }
                moved = Event { ranges: &ranges, ..source.moved(event) };
                let launch = moved.launch.filter(|_| selects_by_launch);
                let is_in_window = window.contains(&launch.map_or(moved.start_ns, |it| it.call_ns));
                (&moved, FilterMatch { is_in_window, has_name: names[event.name] })
            } else {
                return Ok(());
            };
            visit(event, filter_match)
        })
    }
}

impl<T: Clone> Owned<T> {
    fn new(source: usize, item: &T) -> Self {
        Self { source, item: item.clone() }
    }
}

impl Source {
    #[inline]
    fn moved<'a>(&self, event: &Event<'a>) -> Event<'a> {
        let shift = |ns: u64| ns.saturating_add(self.shift_ns);
        let mut event = *event;
        event.name = self.names[event.name];
        event.process += self.first_process;
        (event.start_ns, event.end_ns) = (shift(event.start_ns), shift(event.end_ns));
        if let Some(launch) = &mut event.launch {
            launch.queue += self.first_queue;
            launch.call_ns = shift(launch.call_ns);
            launch.returned_ns = launch.returned_ns.map(shift);
            launch.queued_ns = launch.queued_ns.map(shift);
            launch.submitted_ns = launch.submitted_ns.map(shift);
        }
        event
    }
}
