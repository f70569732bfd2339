//! The OpenCL plugin on PoCL 3.1 and 7.1 and Intel's CPU runtime, under five loaders.

mod blocked_work;
mod commands;
mod counts;
mod endings;
mod extensions;
mod loaders;
mod others_programs;

use std::collections::BTreeMap;

use serde_json::Value;

/// The counts in one of the lists of `prof report --json`, by name.
pub fn counts(report: &Value, list: &str) -> BTreeMap<String, u64> {
    let rows = report[list].as_array().unwrap().iter();
    rows.map(|row| (row["name"].as_str().unwrap().into(), row["count"].as_u64().unwrap())).collect()
}

pub fn total(report: &Value, list: &str) -> u64 {
    counts(report, list).values().sum()
}

/// The capture holds what the workload says it did, and nothing else.
#[track_caller]
pub fn assert_complete(report: &Value, own: &Value) {
    assert_eq!(serde_json::json!(counts(report, "calls")), own["calls"], "{own}");
    assert_eq!(total(report, "kernels"), own["kernels"], "{own}");
    assert_eq!(total(report, "copies"), own["transfers"], "{own}");
    assert_eq!(report["kernels"][0]["timed"], own["kernels"], "{own}");
    assert_eq!(
        (&report["unfinished"], &report["lost"]),
        (&serde_json::json!([]), &0.into()),
        "{own}"
    );
}

/// In the order of their calls, whichever thread saw them end.
pub fn of_kind<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    let mut found: Vec<&Value> = events.iter().filter(|event| event["kind"] == kind).collect();
    found.sort_by_key(|event| (number(event, "correlation"), number(event, "start_ns")));
    found
}

pub fn number(event: &Value, field: &str) -> u64 {
    event[field].as_u64().unwrap_or_else(|| panic!("no {field} in {event}"))
}

/// For each event, the list of these fields' values.
fn get_fields<'a>(events: impl IntoIterator<Item = &'a Value>, fields: &[&str]) -> Value {
    let get_row =
        |event: &Value| fields.iter().map(|field| event[field].clone()).collect::<Value>();
    events.into_iter().map(get_row).collect()
}
