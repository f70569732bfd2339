//! What the exports say of an event besides its times, under the same names in every format.

use std::borrow::Cow;

use prof_analyze::Job;
use prof_capture::{Event, Fields, State, Value};

#[derive(Clone, Copy)]
pub enum Attribute<'a> {
    Signed(i64),
    Value(Value<'a>),
    Counters(Fields<'a>),
}

/// Each name that [`all`] can give besides the plugins' own, and whether it is text.
pub const STANDARD: [(&str, bool); 18] = [
    ("kind", true),
    ("backend", true),
    ("name", true),
    ("rank", false),
    ("host", true),
    ("pid", false),
    ("tid", false),
    ("status", false),
    ("status_name", true),
    ("state", true),
    ("device", false),
    ("device_name", true),
    ("queue", false),
    ("queue_name", true),
    ("range", true),
    ("range_number", false),
    ("filters", true),
    ("counters", true),
];

/// The numbers that change with every event.
pub const CHANGING: [&str; 5] = ["start_ns", "end_ns", "correlation", "queued_ns", "submitted_ns"];

#[inline]
pub fn changing(event: &Event) -> [Option<u64>; CHANGING.len()] {
    let (queued, submitted) =
        event.launch.map_or((None, None), |it| (it.queued_ns, it.submitted_ns));
    [Some(event.start_ns), Some(event.end_ns), Some(event.correlation), queued, submitted]
}

/// A plugin's field may not hide one of ours.
pub fn field_name(name: &str) -> Cow<'_, str> {
    let is_ours = CHANGING.contains(&name) || STANDARD.iter().any(|(ours, _)| *ours == name);
    if is_ours { format!("field_{name}").into() } else { name.into() }
}

fn text(text: &str) -> Attribute<'_> {
    Attribute::Value(Value::Text(text))
}

/// The job's filters as one text, if it has any.
pub fn join_filters(job: &Job) -> Option<String> {
    Some(job.list_filters().join(" ")).filter(|filters| !filters.is_empty())
}

/// `filters` is the result of [`join_filters`].
pub fn all(job: &Job, filters: Option<&str>, event: &Event, mut give: impl FnMut(&str, Attribute)) {
    let (name, run) = (&job.names[event.name], &job.capture_of(event.process).run);
    give("kind", text(name.category.as_str()));
    give("backend", text(&name.backend));
    give("name", text(&name.text));
    if let Some(rank) = run.rank {
        give("rank", Attribute::Signed(rank.into()));
    }
    if run.rank.is_some() || job.sources.len() > 1 {
        give("host", text(&run.host));
    }
    give("pid", Attribute::Signed(job.processes[event.process].item.pid.into()));
    give("tid", Attribute::Signed(event.tid.into()));
    give("status", Attribute::Signed(event.status.into()));
    if let Some(launch) = event.launch {
        let device = job.device_of(launch.queue);
        give("device", Attribute::Signed(device.number.into()));
        give("device_name", text(&device.name));
        give("queue", Attribute::Signed(launch.queue as i64));
        give("queue_name", text(&job.queues[launch.queue].label));
    }
    circumstances(job, event, &mut give);
    if let Some(filters) = filters {
        give("filters", text(filters));
    }
    if event.counters.iter().next().is_some() {
        give("counters", Attribute::Counters(event.counters));
    }
}

/// Those that an event's place in a timeline does not show.
pub fn details(job: &Job, event: &Event, mut give: impl FnMut(&str, Attribute)) {
    circumstances(job, event, &mut give);
    each(event.counters, give);
}

fn each(fields: Fields, mut give: impl FnMut(&str, Attribute)) {
    fields.iter().for_each(|(name, value)| give(&field_name(name), Attribute::Value(value)));
}

fn circumstances(job: &Job, event: &Event, mut give: impl FnMut(&str, Attribute)) {
    if event.status != 0 {
        give("status_name", text(&job.status(event).name));
    }
    match event.state {
        State::Timed => {}
        State::Untimed => give("state", text("untimed")),
        State::Unfinished => give("state", text("unfinished")),
    }
    if let Some(range) = event.ranges.last() {
        give("range", text(&job.names[range.name].text));
        if let Some(number) = range.number {
            give("range_number", Attribute::Value(Value::Number(number)));
        }
    }
    each(event.fields, give);
}

/// For people to read.
impl std::fmt::Display for Attribute<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Counters(_) => write!(out, "{}", serde_json::json!(self)),
            Self::Signed(number) => write!(out, "{number}"),
            Self::Value(Value::Number(number)) => write!(out, "{number}"),
            Self::Value(Value::Real(number)) => write!(out, "{number}"),
            Self::Value(Value::Address(address)) => write!(out, "{address:#x}"),
            Self::Value(Value::Text(text)) => out.write_str(text),
            Self::Value(Value::Size(size)) => {
                out.write_str(&Vec::from_iter(size.iter().map(u64::to_string)).join(" x "))
            }
        }
    }
}
