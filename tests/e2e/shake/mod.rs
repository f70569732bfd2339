//! What programs and machines do to a profiler. `docs/reliability.md` has the variables for longer runs.

mod crowds;
mod kills;
mod limits;
mod mischief;

use std::process::Command;

use prof_testkit::Sandbox;
use serde_json::{Value, json};

fn count_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |count| count.parse().unwrap())
}

#[track_caller]
fn assert_no_gaps(report: &Value) {
    assert_eq!((&report["unfinished"], &report["losses"]), (&json!([]), &json!([])));
}

/// `bash -c SCRIPT` as root, in the sandbox, with `prof` as `$0`.
fn as_root(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = sandbox.command("sh");
    command.args(["-c", r#"[ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@""#, "sh", "env"]);
    command.args(["PROF_SPOOL_DIR=spool", "NO_COLOR=1", "bash", "-c", script, crate::PROF]);
    command
}
