//! The files of AMD's profilers and of PyTorch's. Every test writes its own.

mod csv;
mod discovery;
mod properties;
mod pytorch;
mod rocpd;
mod rocprofv3_json;

use serde_json::json;

use super::*;

/// Returns each event's `members` as a JSON array, in order of time.
#[track_caller]
fn list_events(sandbox: &Sandbox, path: &str, members: &[&str]) -> Vec<String> {
    let select = |event: &Value| Value::from_iter(members.iter().map(|it| event[it].clone()));
    events(sandbox, &[path]).iter().map(|event| select(event).to_string()).collect()
}

#[track_caller]
fn assert_rejected(sandbox: &Sandbox, path: &str, cause: &str) {
    let output = sandbox.prof(&["report", path]).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && output.stdout.is_empty(), "{path} was accepted");
    assert!(stderr.contains(cause) && stderr.contains(path), "expected `{cause}` in {stderr}");
}

#[track_caller]
fn assert_note(report: &Value, text: &str) {
    assert!(report["notes"].to_string().contains(text), "expected `{text}` in {}", report["notes"]);
}

/// Writes `path`.gz beside `path`, and returns its bytes.
fn compress_file(sandbox: &Sandbox, path: &str) -> Vec<u8> {
    sandbox.command("gzip").args(["--keep", "--force", "--no-name", path]).run().success();
    std::fs::read(sandbox.path(format!("{path}.gz"))).unwrap()
}

const ROCPD_SCHEMA: &str = include_str!("rocpd_schema.sql");

/// Adds the tables of the process `uuid` to the database `path`, and runs `statements` on them.
fn write_database(sandbox: &Sandbox, path: &str, uuid: &str, statements: &str) {
    const SCRIPT: &str =
        "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(open(sys.argv[2]).read())";
    let sql = format!("PRAGMA page_size = 512; BEGIN; {ROCPD_SCHEMA} {statements} COMMIT;");
    let sql_path = sandbox.write(&format!("{path}.sql"), sql.replace('$', &format!("_{uuid}")));
    sandbox.command("python3").args(["-c", SCRIPT, path]).arg(sql_path).run().success();
}

/// The timeline of the run that each of rocprofv3's formats has a test file for.
const TIMELINE_MEMBERS: [&str; 8] =
    ["kind", "name", "pid", "tid", "correlation", "start_ns", "end_ns", "range"];
const TIMELINE: [&str; 8] = [
    r#"["call","hipMemcpy",70,71,1,1000,2000,null]"#,
    r#"["copy","host-to-device",70,71,1,1200,1900,null]"#,
    r#"["range","set-up",70,71,0,2500,3500,null]"#,
    r#"["call","hipLaunchKernel",70,71,3,3000,3400,null]"#,
    r#"["kernel","fill(float*)",70,71,3,4000,5000,"set-up"]"#,
    r#"["mark","here",70,71,0,6000,6000,null]"#,
    r#"["call","hipLaunchKernel",70,71,5,7000,7200,null]"#,
    r#"["kernel","scale(float*, int)",70,71,5,9000,9500,null]"#,
];

/// Checks that run's timeline, device, counters and occupancy. Returns its report.
#[track_caller]
fn assert_rocprofv3_run(sandbox: &Sandbox, path: &str) -> Value {
    assert_eq!(list_events(sandbox, path, &TIMELINE_MEMBERS), TIMELINE);
    let all = events(sandbox, &[path]);
    assert_eq!(all[7]["grid"], json!([512, 8, 1]));
    assert_eq!(all[7]["device_name"], "Some GPU (gfx90a)");
    assert_eq!([&all[4]["counters"]["SALUBusy"], &all[7]["counters"]["SALUBusy"]], [25.0, 50.0]);

    let report = report(sandbox, &[path]);
    let (fill, scale) = (&report["kernels"][0], &report["kernels"][1]);
    assert_eq!([&fill["count"], &fill["launch_ns"], &fill["queue_ns"]], [1, 400, 600]);
    assert_eq!(report["duration_ns"], 8500);
    let occupancies =
        [fill, scale].map(|it| json!([it["occupancy"]["share"], it["occupancy"]["limited_by"]]));
    assert_eq!(occupancies, [json!([0.25, "lds"]), json!([0.5, "vgprs"])]);
    report
}
