//! Full disks and file size limits stop recording, never the program.

use prof_testkit::opencl::workload;
use prof_testkit::{Finished, Run, Sandbox};
use serde_json::Value;

use crate::opencl::{counts, total};
use crate::{PROF, sandbox};

/// Runs `script` with a 512 KiB file system on `small`, `prof` as `$0` and the call storm as `$1`.
fn with_small_disk(sandbox: &Sandbox, script: &str) -> Finished {
    let script = format!("mkdir small && mount -t tmpfs -o size=512k none small && {script}");
    sandbox
        .command("unshare")
        .args(["--map-root-user", "--mount", "bash", "-c", &script, PROF])
        .arg(workload("cl_api_storm"))
        .run()
}

/// Every call is either in the capture or counted as lost.
fn assert_accounted_for(report: &Value, own: &Value, reason: &str) {
    let (kept, lost) = (total(report, "calls"), report["lost"].as_u64().unwrap());
    assert!(kept > 10_000 && lost > 10_000, "{kept} kept, {lost} lost");
    // The few other events are a kernel, a copy, an allocation and a free.
    assert!(
        (kept + lost).abs_diff(own["total_calls"].as_u64().unwrap()) <= 4,
        "{kept} kept, {lost} lost"
    );
    assert!(report["losses"].to_string().contains(reason), "{}", report["losses"]);
}

#[test]
fn a_full_output_disk_loses_nothing() {
    let sandbox = sandbox();
    let script = r#""$0" run -o small/c.prof "$1" 500000; status=$?
        mount -o remount,size=64m small && "$0" report small/c.prof >/dev/null && cp small/c.prof capture.prof; exit $status"#;
    let run = with_small_disk(&sandbox, script).status(125).stderr_has("No space left");
    assert_eq!(run.json()["ok"], true);
    assert_eq!(sandbox.path("spool").read_dir().unwrap().count(), 0);
    assert_eq!(counts(&sandbox.report(), "calls")["clSetKernelArg"], 500_002);
}

#[test]
fn a_full_spool_disk_is_counted_as_loss() {
    let sandbox = sandbox();
    let script = r#"mount -o remount,size=4m small; PROF_SPOOL_DIR=small "$0" run -o capture.prof \
        sh -c 'kill -STOP $PPID; head -c 3600k /dev/zero >small/filler; "$0" 500000; kill -CONT $PPID' "$1""#;
    let own = with_small_disk(&sandbox, script).success().json();
    assert_accounted_for(&sandbox.report(), &own, "its disk is full");
}

#[test]
fn a_file_size_limit_is_counted_as_loss() {
    let sandbox = sandbox();
    // PoCL needs large files of its own until its cache is filled.
    let script = r#""$1" 1 >/dev/null; "$0" plugins >/dev/null; ulimit -f 2000; "$0" run -o capture.prof "$1" 3000000"#;
    let run =
        sandbox.command("bash").args(["-c", script, PROF]).arg(workload("cl_api_storm")).run();
    let own = run.status(125).stderr_has("File too large").json();
    assert_accounted_for(&sandbox.report(), &own, "reached its limit");
}

#[test]
fn from_another_node_a_capture_gives_what_was_packed_and_says_where_the_rest_is() {
    let sandbox = sandbox();
    let script = r#""$0" 200000; until [ $(stat -c %s capture.prof) -gt 500000 ]; do sleep 0.05; done; kill -KILL $PPID"#;
    sandbox.profile(&[], "sh").args(["-c", script]).arg(workload("cl_api_storm")).run().status(-9);
    std::fs::rename(sandbox.path("spool"), sandbox.path("away")).unwrap();
    let report = sandbox.report();
    assert!(counts(&report, "calls")["clSetKernelArg"] > 50_000);
    assert!(report["notes"].to_string().contains(".spool on "), "{}", report["notes"]);

    // Back on the node, a copy reads the spool too, but leaves it for the original.
    std::fs::rename(sandbox.path("away"), sandbox.path("spool")).unwrap();
    std::fs::copy(sandbox.path(Sandbox::CAPTURE), sandbox.path("copy.prof")).unwrap();
    for capture in ["copy.prof", Sandbox::CAPTURE] {
        let report = sandbox.prof(&["report", "--json", capture]).run().success().json();
        assert_eq!(counts(&report, "calls")["clSetKernelArg"], 200_002);
    }
}

#[test]
fn short_children_do_not_fill_a_small_spool() {
    let sandbox = sandbox();
    let script = format!(
        r#"mount -o remount,size=96m small; PROF_SPOOL_DIR=small "$0" run -o capture.prof '{}' children 600"#,
        workload("cl_shake").display()
    );
    with_small_disk(&sandbox, &script).success();
    let report = sandbox.report();
    assert_eq!((counts(&report, "calls")["clFlush"], &report["lost"]), (600, &0.into()));
}
