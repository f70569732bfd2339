//! Turns the settings that choose what is recorded into the spool's plan.

use anyhow::{Result, ensure};
use prof_spool::{Plan, Span};

use crate::Settings;

pub(crate) fn plan(settings: &Settings) -> Result<Plan> {
    let [delay, duration] = [&settings.delay, &settings.duration]
        .map(|time| time.as_ref().map(|time| time.value.as_nanos() as u64));
    ensure!(duration != Some(0), "a duration of 0 would record nothing");
    let start = delay.unwrap_or(0);
    Ok(Plan {
        dispatches: settings.dispatches.clone(),
        frames: settings.frames.clone(),
        time: delay
            .or(duration)
            .map(|_| Span { start, end: duration.map(|duration| start + duration) }),
        ranges: settings.ranges.clone(),
        starts_paused: settings.start_paused,
        kernel: settings.kernel.clone().map(|pattern| pattern.value),
        sample: settings.sample.map_or(0, Into::into),
    })
}
