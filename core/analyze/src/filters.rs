//! Names the options that left events or times out of a job, when it was recorded or as it is read.

use prof_capture::Capture;
use serde_json::Value;

use crate::Job;
use crate::pauses::{PAUSES, has_pauses};

/// The stored settings that leave out events of every kind, and their flags.
const WINDOW_SETTINGS: [(&str, &str); 6] = [
    ("dispatches", "--dispatches"),
    ("frames", "--frames"),
    ("ranges", "--range"),
    ("delay", "--delay"),
    ("duration", "--duration"),
    ("start_paused", "--start-paused"),
];

/// Words of the notes with backend `window`, and the name of what left each note.
const WINDOW_NOTES: [(&str, &str); 2] = [
    ("switched with `prof start`", "prof start/stop"),
    ("only the end of the run was kept", "--keep-last"),
];

/// One flag for each value of the setting.
fn format_setting(flag: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Null | Value::Bool(false) => Vec::new(),
        Value::Bool(true) => vec![flag.into()],
        Value::Array(values) => values.iter().flat_map(|it| format_setting(flag, it)).collect(),
        Value::String(text) => vec![format!("{flag} {text}")],
        other => vec![format!("{flag} {other}")],
    }
}

/// What stopped the recording of all events for part of the run.
pub fn list_windows(capture: &Capture) -> Vec<String> {
    let settings = &capture.run.settings;
    let flags = WINDOW_SETTINGS.iter().flat_map(|(key, flag)| format_setting(flag, &settings[key]));
    let notes = capture.notes().iter().filter(|note| note.backend == "window");
    let noted =
        WINDOW_NOTES.iter().filter(|(words, _)| notes.clone().any(|it| it.text.contains(words)));
    flags
        .chain(noted.map(|(_, name)| name.to_string()))
        .chain(has_pauses(capture).then(|| PAUSES.into()))
        .collect()
}

pub fn get_kernel_filter(capture: &Capture) -> Option<String> {
    format_setting("--kernel", &capture.run.settings["kernel"]).pop()
}

/// `None` if every launch was to be timed.
pub fn get_sample_period(capture: &Capture) -> Option<u64> {
    capture.run.settings["sample"].as_u64().filter(|&period| period > 1)
}

impl Job {
    /// As flags, each once: first those of `prof run`, then those of this command.
    pub fn list_filters(&self) -> Vec<String> {
        let mut all = Vec::new();
        for capture in self.sources.iter().map(|source| &source.capture) {
            all.extend(list_windows(capture));
            all.extend(get_kernel_filter(capture));
            all.extend(get_sample_period(capture).map(|period| format!("--sample {period}")));
            all.extend(format_setting("--ranks", &capture.run.settings["ranks"]));
        }
        let format_time = |ns: u64| format!("{}s", ns as f64 / 1e9);
        let format_list = |list: &[u32]| {
            (!list.is_empty()).then(|| Vec::from_iter(list.iter().map(u32::to_string)).join(","))
        };
        let flags = [
            ("--from", self.filter.from_ns.map(format_time)),
            ("--to", self.filter.to_ns.map(format_time)),
            ("--pid", format_list(&self.filter.pids)),
            ("--device", format_list(&self.filter.devices)),
            ("--name", self.filter.name.as_ref().map(ToString::to_string)),
            ("--ranks", self.selected_ranks.clone()),
        ];
        all.extend(
            flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", value?))),
        );
        let mut seen = rustc_hash::FxHashSet::default();
        all.retain(|filter| seen.insert(filter.clone()));
        all
    }
}
