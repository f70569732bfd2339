//! Everything downstream of a capture: the report, advice, exports, the page, diffs and ranks.

mod advice;
mod counters;
mod diff;
mod exports;
mod files;
mod fixtures;
mod grouping;
mod import;
mod occupancy;
mod page;
mod partial;
mod programs;
mod ranks;
mod replay;
mod report;

use prof_answerkit::{Script, scripted};
use prof_testkit::{Run, Sandbox};
use serde_json::Value;

use crate::sandbox;

const CAPTURE: &str = Sandbox::CAPTURE;

/// Names that a terminal, a page, a spreadsheet or Markdown might take for something else.
const AWKWARD_NAMES: [&str; 6] = [
    "say \"hi\", twice\r\nand again",
    "</script><img src=x onerror=alert(1)><!--",
    "\x1b[2J\x1b]0;title\x07\u{202e}\u{9b}",
    "=1+1",
    "a|b `c` @someone /*part*/",
    "核 'é' \\",
];

fn awkward(script: &mut Script) {
    for name in AWKWARD_NAMES {
        let range = script.begin_range(name);
        script.kernel(name, 0, 1000);
        script.end_range(range);
    }
    script.wait();
}

fn sandbox_with(play: impl Fn(&mut Script)) -> Sandbox {
    let sandbox = sandbox();
    scripted(&sandbox.path(CAPTURE), play);
    sandbox
}

/// The standard output of a `prof` command that must succeed.
#[track_caller]
fn prof(sandbox: &Sandbox, arguments: &[&str]) -> String {
    sandbox.prof(arguments).run().success().stdout
}

#[track_caller]
fn report(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    sandbox.prof(&["report", "--json"]).args(arguments).run().success().json()
}

#[track_caller]
fn export(sandbox: &Sandbox, format: &str, output: &str, capture: &str) {
    prof(sandbox, &["export", "--format", format, "-o", output, capture]);
}

/// What a scenario of `browser.cjs` sees on the capture's page.
fn visit(sandbox: &Sandbox, capture: &str, scenario: &str) -> Value {
    export(sandbox, "html", "page.html", capture);
    let seen = prof_answerkit::readers::browser(sandbox, scenario, "page.html");
    assert_eq!(seen["errors"], serde_json::json!([]));
    assert_eq!(seen["requests"].as_array().unwrap().len(), 1, "{}", seen["requests"]);
    seen
}

/// In order of time.
#[track_caller]
fn events(sandbox: &Sandbox, arguments: &[&str]) -> Vec<Value> {
    let lines = prof(sandbox, &[&["export", "--format", "jsonl", "-o", "-"], arguments].concat());
    let mut events = Vec::from_iter(lines.lines().map(|line| line.parse::<Value>().unwrap()));
    events.sort_by_key(|event| event["start_ns"].as_u64());
    events
}

/// One member of each entry of a list.
fn each(list: &Value, member: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|entry| entry[member].clone()).collect()
}

#[track_caller]
fn row<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}
