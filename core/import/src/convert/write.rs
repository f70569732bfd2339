//! Encodes correlated events as the records of a capture.

use std::io;

use anyhow::Result;
use prof_abi::Pass;
use prof_analyze::units;
use prof_capture::{Category, Writer};
use prof_counters::Catalogue;
use prof_spool::Definition;
use prof_spool::events::Times;
use rustc_hash::FxHashMap;

use super::correlate::CorrelatedEvent;
use super::devices::Devices;
use crate::Hints;
use crate::trace::{Activity, Event, Metadata, Queue, Resources, Summary};

/// The process that holds the definitions that belong to none.
pub const FIRST_PROCESS: u32 = 1;

/// Which fields an event has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Layout {
    Empty,
    /// A range of zero length.
    Mark,
    Copy {
        has_bytes: bool,
    },
    Kernel {
        has_resource: [bool; 6],
    },
}

impl Layout {
    fn list_fields(self) -> Vec<(&'static str, &'static str)> {
        match self {
            Self::Empty | Self::Mark => Vec::new(),
            Self::Copy { has_bytes: false } => vec![("direction", "text")],
            Self::Copy { has_bytes: true } => vec![("direction", "text"), ("bytes", "number")],
            Self::Kernel { has_resource } => {
                let resources = Resources::default().to_fields().into_iter().zip(has_resource);
                let resources = resources.filter(|it| it.1).map(|((name, _), _)| (name, "number"));
                [("grid", "size"), ("workgroup", "size")].into_iter().chain(resources).collect()
            }
        }
    }
}

/// A call that stays open because the activities that it launched follow it.
struct OpenCall {
    process: u32,
    tid: u32,
    times: (u64, u64),
}

pub struct Written {
    pub writer: Writer,
    pub start_ns: u64,
    pub end_ns: u64,
    pub passes: Vec<Pass>,
    pub notes: Vec<String>,
}

pub struct EventWriter<'a> {
    writer: Writer,
    metadata: &'a Metadata,
    summary: &'a Summary,
    devices: Devices<'a>,
    kinds: FxHashMap<(usize, Layout), u32>,
    names: FxHashMap<(u32, Layout), u32>,
    directions: FxHashMap<u32, u32>,
    /// By scope and pid.
    processes: FxHashMap<(u16, u32), u32>,
    /// By process and agent.
    queues: FxHashMap<(u32, u32, Queue), u32>,
    call: Option<OpenCall>,
    /// The start and the end of the timed events so far.
    extent: Option<(u64, u64)>,
    /// Of the activities that start before their call.
    early_count: u64,
    max_skew_ns: u64,
}

impl<'a> EventWriter<'a> {
    pub fn new(
        metadata: &'a Metadata,
        summary: &'a Summary,
        catalogue: &'a Catalogue,
        hints: &Hints,
    ) -> io::Result<Self> {
        let mut writer = Writer::temporary()?;
        Ok(Self {
            devices: Devices::new(&mut writer, metadata, summary, catalogue, hints)?,
            writer,
            metadata,
            summary,
            kinds: FxHashMap::default(),
            names: FxHashMap::default(),
            directions: FxHashMap::default(),
            processes: FxHashMap::default(),
            queues: FxHashMap::default(),
            call: None,
            extent: None,
            early_count: 0,
            max_skew_ns: 0,
        })
    }

    pub fn write_event(&mut self, correlated: CorrelatedEvent) -> Result<()> {
        let CorrelatedEvent { mut event, host_ns, has_call } = correlated;
        if let Some((start_ns, end_ns)) = event.times {
            // A capture's reader starts no activity before its call.
            let skew_ns = host_ns.saturating_sub(start_ns);
            self.early_count += u64::from(skew_ns > 0);
            self.max_skew_ns = self.max_skew_ns.max(skew_ns);
            let (first_ns, last_ns) = self.extent.unwrap_or((u64::MAX, 0));
            self.extent =
                Some((first_ns.min(host_ns), last_ns.max(end_ns.saturating_add(skew_ns))));
        }
        if !has_call {
            self.close_call()?;
        }
        let (process, tid) = match &self.call {
            Some(call) => (call.process, call.tid),
            None => (self.define_process(&event)?, event.tid.unwrap_or(0)),
        };
        match event.activity.take() {
            Some(activity) => self.write_activity(&event, activity, process, tid, host_ns),
            None => Ok(self.write_host_event(&event, process, tid)?),
        }
    }

    pub fn finish(mut self) -> io::Result<Written> {
        self.close_call()?;
        for total in &self.metadata.totals {
            let name = self.define_name(total.name, Layout::Empty)?;
            self.writer.total(name, total.count, total.total_ns);
        }
        let mut notes = self.devices.format_notes();
        if self.early_count > 0 {
            notes.push(format!(
                "the file's clocks disagree: {} kernel(s) or copies start up to {} before their \
                 launch call. They were moved to its start, and keep their durations",
                units::count(self.early_count),
                units::duration(self.max_skew_ns)
            ));
        }
        let (start_ns, end_ns) = self.extent.unwrap_or_default();
        Ok(Written { writer: self.writer, start_ns, end_ns, passes: self.devices.passes, notes })
    }

    fn write_host_event(&mut self, event: &Event, process: u32, tid: u32) -> io::Result<()> {
        let (start_ns, end_ns) = event.times.unwrap_or_default();
        let category = self.metadata.get_category(event.name);
        let is_mark = *category == Category::Range && start_ns == end_ns;
        let name =
            self.define_name(event.name, if is_mark { Layout::Mark } else { Layout::Empty })?;
        let encoder = self.writer.thread(process, tid, start_ns)?;
        if *category == Category::Call {
            encoder.enter_as(name, event.correlation);
            self.call = Some(OpenCall { process, tid, times: (start_ns, end_ns) });
        } else if is_mark {
            encoder.mark(name, &[], start_ns);
        } else {
            let range = encoder.begin_range(name, &[], start_ns);
            self.writer.thread(process, tid, start_ns)?.end_range(range, end_ns);
        }
        Ok(())
    }

    fn close_call(&mut self) -> io::Result<()> {
        if let Some(OpenCall { process, tid, times: (start_ns, end_ns) }) = self.call.take() {
            self.writer.thread(process, tid, start_ns)?.leave(0, end_ns);
        }
        Ok(())
    }

    fn write_activity(
        &mut self,
        event: &Event,
        activity: Activity,
        process: u32,
        tid: u32,
        launch_ns: u64,
    ) -> Result<()> {
        let (layout, values) = self.encode_fields(event, &activity)?;
        let name = self.define_name(event.name, layout)?;
        let queue = self.define_queue(process, &activity)?;
        let encoder = self.writer.thread(process, tid, launch_ns)?;
        let id = encoder.submit(name, queue, event.correlation, &values, || launch_ns);
        let encoder = self.writer.thread(process, tid, launch_ns)?;
        match event.times {
            Some((start, end)) => encoder.complete(id, Times { start, end, ..Times::default() }),
            None => encoder.complete_untimed(id, 0),
        }
        let duration_ns = event.times.map(|(start_ns, end_ns)| end_ns - start_ns);
        self.devices.write_counters(&mut self.writer, id, activity, duration_ns)
    }

    fn encode_fields(
        &mut self,
        event: &Event,
        activity: &Activity,
    ) -> io::Result<(Layout, Vec<u64>)> {
        if *self.metadata.get_category(event.name) == Category::Copy {
            let direction = self.define_direction(event.name)?.into();
            let values = [direction].into_iter().chain(event.bytes).collect();
            return Ok((Layout::Copy { has_bytes: event.bytes.is_some() }, values));
        }
        let resources = activity.resources.to_fields().map(|(_, value)| value);
        let values =
            event.sizes.unwrap_or_default().into_iter().chain(resources.into_iter().flatten());
        let has_resource = resources.map(|value| value.is_some());
        Ok((Layout::Kernel { has_resource }, values.collect()))
    }

    fn define_name(&mut self, name: u32, layout: Layout) -> io::Result<u32> {
        if let Some(&id) = self.names.get(&(name, layout)) {
            return Ok(id);
        }
        let (family, text) = self.metadata.names[name as usize].clone();
        let kind = self.define_kind(family, layout)?;
        let id = self.writer.define(FIRST_PROCESS, |id| Definition::Name { id, kind, text })?;
        self.names.insert((name, layout), id);
        Ok(id)
    }

    fn define_kind(&mut self, family_index: usize, layout: Layout) -> io::Result<u32> {
        if let Some(&id) = self.kinds.get(&(family_index, layout)) {
            return Ok(id);
        }
        let family = &self.metadata.families[family_index];
        let backend = family.backend.as_deref().unwrap_or(self.metadata.device_backend).into();
        let category = if layout == Layout::Mark { &Category::Mark } else { &family.category };
        let category = category.as_str().into();
        let fields = layout.list_fields().into_iter();
        let fields = fields.map(|(name, shape)| (name.into(), shape.into())).collect();
        let id = self.writer.define(FIRST_PROCESS, |id| Definition::Kind {
            id,
            backend,
            category,
            fields,
        })?;
        self.kinds.insert((family_index, layout), id);
        Ok(id)
    }

    /// A copy's name is its direction.
    fn define_direction(&mut self, name: u32) -> io::Result<u32> {
        if let Some(&id) = self.directions.get(&name) {
            return Ok(id);
        }
        let text = self.metadata.names[name as usize].1.clone();
        let id = self.writer.define(FIRST_PROCESS, |id| Definition::Text { id, text })?;
        self.directions.insert(name, id);
        Ok(id)
    }

    fn define_process(&mut self, event: &Event) -> io::Result<u32> {
        let pid = event.pid.or_else(|| self.summary.pids.get(&event.scope).copied());
        let pid = pid.or(self.metadata.default_pid).unwrap_or(0);
        let next = FIRST_PROCESS + self.processes.len() as u32;
        let process = *self.processes.entry((event.scope, pid)).or_insert(next);
        if process == next {
            self.writer.define(process, |_| Definition::Process { pid, name: String::new() })?;
        }
        Ok(process)
    }

    fn define_queue(&mut self, process: u32, activity: &Activity) -> io::Result<u32> {
        let key = (process, activity.agent, activity.queue);
        if let Some(&id) = self.queues.get(&key) {
            return Ok(id);
        }
        let label = match activity.queue {
            Queue::Hardware(number) => format!("queue {number}"),
            Queue::CopyStream(number) => format!("copies of stream {number}"),
            Queue::Stream(number) => format!("stream {number}"),
        };
        let device = self.devices.get_id(activity.agent);
        let id = self.writer.define(process, |id| Definition::Queue { id, device, label })?;
        self.queues.insert(key, id);
        Ok(id)
    }
}
