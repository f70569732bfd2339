//! Where the libraries that `prof` carries are unpacked.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use prof_testkit::opencl::workload;
use prof_testkit::{Run, Sandbox};

use crate::opencl::total;
use crate::{PROF, sandbox};

/// Profiles a program with an empty /var/tmp, after `setup` has changed `home`. Gives the recorder's path.
fn recorder_with(sandbox: &Sandbox, home: &Path, setup: &str) -> String {
    fs::create_dir_all(home).unwrap();
    let script = format!(r#"mount -t tmpfs none /var/tmp && {setup} && exec "$@""#);
    let mut command = sandbox.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"]);
    command.args([PROF, "run", "--force", "-o", Sandbox::CAPTURE]);
    command
        .args(["sh", "-c", r#"echo "$PROF_RECORDER"; exec "$0" 9 >/dev/null"#])
        .arg(workload("cl_launch_storm"));
    command
        .env("HOME", home)
        .env_remove("XDG_CACHE_HOME")
        .env("POCL_CACHE_DIR", sandbox.path("pocl"));
    let recorder = command.run().success().stdout;
    assert_eq!(total(&sandbox.report(), "kernels"), 10, "{setup}");
    recorder
}

#[test]
fn a_home_that_does_not_suit_is_left_alone() {
    let sandbox = sandbox();
    for (name, setup) in [
        ("read-only", r#"mount --bind "$HOME" "$HOME" && mount -o remount,bind,ro "$HOME""#),
        ("noexec", r#"mount -t tmpfs -o noexec,mode=700 none "$HOME""#),
        ("full", r#"mount -t tmpfs -o size=64k,mode=700 none "$HOME""#),
        ("shared", r#"chmod 777 "$HOME""#),
        ("with spaces", "true"),
        ("unset", "unset HOME"),
    ] {
        let recorder = recorder_with(&sandbox, &sandbox.path(name), setup);
        assert!(recorder.starts_with("/var/tmp/prof-0/"), "{name}: {recorder}");
        assert!(!sandbox.path(name).join(".cache").exists(), "{name}");
    }
}

#[test]
fn a_cache_is_mended_and_serves_when_it_is_read_only() {
    let sandbox = sandbox();
    let home = sandbox.path("home");
    let recorder = recorder_with(&sandbox, &home, "true");
    assert!(Path::new(&recorder).starts_with(home.join(".cache/prof")), "{recorder}");
    fs::write(recorder.trim_end(), "cut short").unwrap();
    for setup in ["true", r#"mount --bind "$HOME" "$HOME" && mount -o remount,bind,ro "$HOME""#] {
        assert_eq!(recorder_with(&sandbox, &home, setup), recorder);
    }
}

/// NFS takes a file that is replaced away from those who have it open on other nodes.
#[test]
fn ranks_on_a_cold_cache_all_work_and_none_replaces_a_library() {
    const RANKS: usize = 16;
    let sandbox = sandbox();
    let script = r#"for rank in $(seq 0 $(($1 - 1))); do
            RANK=$rank WORLD_SIZE=$1 "$0" run -qo job.prof sh -c 'ls -i "${PROF_RECORDER%/*}"/*.so' >files.$rank &
        done; wait"#;
    let mut command = sandbox.command("sh");
    command
        .args(["-c", script, PROF, &RANKS.to_string()])
        .env("PROF_CACHE_DIR", sandbox.path("cache"));
    let stderr = command.run().success().stderr;
    assert!(stderr.lines().all(|line| line.contains("nothing was recorded")), "{stderr}");
    let seen =
        (0..RANKS).map(|rank| fs::read_to_string(sandbox.path(format!("files.{rank}"))).unwrap());
    assert_eq!(BTreeSet::from_iter(seen).len(), 1);
    let report = sandbox.prof(&["report", "--json", "job.prof"]).run().success().json();
    assert_eq!(report["captures"].as_array().unwrap().len(), RANKS);
}
