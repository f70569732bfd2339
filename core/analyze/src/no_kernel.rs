//! Explains a run that launched no kernel, as far as its calls show.

use crate::{Report, Row};

/// How far a program got, furthest first: words of the function names of any GPU API, in lower case
/// and without underscores, and what it means if such a call succeeded.
const STAGES: [(&[&str], &str); 3] = [
    (
        &["build", "moduleload", "pipelines", "createkernel", "executablefreeze"],
        "built or loaded its kernels and launched none",
    ),
    (
        &[
            "createcontext",
            "createdevice",
            "ctxcreate",
            "streamcreate",
            "queuecreate",
            "malloc",
            "alloca",
        ],
        "set a device up and gave it no work: it may have fallen back to the CPU",
    ),
    (
        &["getdevice", "getplatform", "physicaldevice", "iterateagents", "agentgetinfo"],
        "listed the devices and made no context: it probably fell back to the CPU",
    ),
];
const LAUNCH_WORDS: [&str; 4] = ["launch", "ndrange", "enqueuetask", "queuesubmit"];
const DEVICE_LIST_WORDS: [&str; 5] =
    ["getdeviceids", "getplatformids", "getdevicecount", "enumeratephysicaldevices", "init"];

fn has_any_word(call: &Row, words: &[&str]) -> bool {
    let name = call.name.to_lowercase().replace('_', "");
    words.iter().any(|word| name.contains(word))
}

/// `missing_work` says why the capture may lack kernels that did run.
pub fn explain_no_kernel(report: &Report, missing_work: Option<&String>) -> String {
    if let Some(reason) = missing_work {
        return format!("No kernel was recorded. Some may have run, because {reason}.");
    }
    if report.events == 0 {
        return "No kernel was recorded, and no call to a GPU API.".into();
    }
    let is_running = report.captures.iter().any(|capture| capture.progress == "running");
    let headline = if is_running { "No kernel has run yet" } else { "No kernel ran" };
    match describe_progress(report) {
        Some(progress) => format!("{headline}. The program {progress}."),
        None => format!("{headline}."),
    }
}

fn describe_progress(report: &Report) -> Option<String> {
    // A call counts as failed if it never succeeded.
    let find_failure = |words: &[&str]| {
        let mut calls = report.calls.iter().filter(|call| call.failed == call.count);
        let call = calls.find(|call| has_any_word(call, words))?;
        let failure = report.failed.iter().find(|failure| failure.name == call.name)?;
        Some(format!("{} returned {}", failure.name, failure.status))
    };
    let has_succeeded = |words: &[&str]| {
        report.calls.iter().any(|call| call.failed < call.count && has_any_word(call, words))
    };
    let [(build_words, _), (setup_words, _), _] = STAGES;
    if let Some(failure) = find_failure(&LAUNCH_WORDS) {
        return Some(format!("could not launch one: {failure}"));
    }
    if let Some(failure) = find_failure(build_words) {
        return Some(format!("could not build or load its kernels: {failure}"));
    }
    if report.device_work().next().is_some() {
        return Some("gave the device only copies and other commands".into());
    }
    if !has_succeeded(build_words) && !has_succeeded(setup_words) {
        if let Some(failure) = find_failure(&DEVICE_LIST_WORDS) {
            return Some(format!("found no device ({failure}): it probably fell back to the CPU"));
        }
        if let Some(failure) = find_failure(setup_words) {
            return Some(format!("could not set a device up: {failure}"));
        }
    }
    let stage = STAGES.into_iter().find(|(words, _)| has_succeeded(words));
    stage.map(|(_, description)| description.into())
}
