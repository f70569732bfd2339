//! The Vulkan plugin beside a program that writes its own two timestamps for each dispatch.

use std::process::Command;

use prof_testkit::vulkan::workload;

use crate::{Bench, storms};

/// A label, `prof`'s flags if it is used, and the workload's option.
type Variant = (&'static str, Option<&'static [&'static str]>, &'static str);

const UNTRACED: Variant = ("untraced", None, "plain");
const PROF: Variant = ("prof", Some(&[]), "plain");
const OUTSIDE_WINDOW: Option<&[&str]> = Some(&["--dispatches", "999999999"]);
const VARIANTS: [Variant; 6] = [
    ("its own timestamps", None, "stamps"),
    UNTRACED,
    PROF,
    ("prof, outside a window", OUTSIDE_WINDOW, "plain"),
    ("untraced, one-time buffers", None, "once"),
    ("prof, outside, one-time buffers", OUTSIDE_WINDOW, "once"),
];

fn command(bench: &Bench, (_, flags, option): Variant, frames: u64, dispatches: u64) -> Command {
    let program = workload("vk_storm");
    let mut command = flags
        .map_or(bench.sandbox.command(&program), |flags| bench.sandbox.profile(flags, &program));
    command.args([frames, dispatches, 0].map(|number| number.to_string())).arg(option);
    command
}

pub fn run(bench: &Bench) {
    for (frames, dispatches) in [(11, 1000), (501, 10)] {
        // The workload leaves its first frame out of its loop.
        let (title, unit) = (
            format!("{dispatches} dispatches a submit: µs a dispatch"),
            ((frames - 1) * dispatches * 1000) as f64,
        );
        storms::compare(
            bench,
            &title,
            &VARIANTS,
            unit,
            |variant| variant.0.into(),
            |&variant| command(bench, variant, frames, dispatches),
        );
    }
    storms::sizes(bench, "Memory and size, frames of 10 dispatches", 500, |is_traced, frames| {
        command(bench, if is_traced { PROF } else { UNTRACED }, frames, 10)
    });
}
