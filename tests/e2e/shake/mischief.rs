//! Programs that pull away what a tracer stands on.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use prof_testkit::opencl::{self, workload};
use prof_testkit::vulkan::{self, on_lavapipe};
use prof_testkit::{Run, compile_c, repository};

use super::{as_root, assert_no_gaps};
use crate::opencl::{counts, total};
use crate::{PROF, sandbox};

/// `prof` is frozen meanwhile, so the spool has to grow.
const FROZEN: &str = r#""$0" run -q --force -o capture.prof sh -c 'kill -STOP $PPID; "$@"; status=$?; kill -CONT $PPID; exit $status' sh "$@""#;

#[test]
fn recording_goes_on_when_the_program_can_no_longer_open_the_spool() {
    let sandbox = sandbox();
    for harm in ["close", "clearenv", "setuid", "chroot", "unlink", "descriptors", "file-size"] {
        // Enough to outgrow the spool's first mapping, or else only its first chunks.
        let calls = if harm == "setuid" { 600_000 } else { 50_000 };
        as_root(&sandbox, FROZEN)
            .arg(workload("cl_shake"))
            .args([harm, &calls.to_string()])
            .run()
            .success();
        let report = sandbox.report();
        assert_no_gaps(&report);
        assert_eq!(report["kernels"][0]["timed"], 101, "{harm}");
        assert_eq!(counts(&report, "calls")["clGetDeviceInfo"], 2 * calls + 1, "{harm}");
        assert_eq!(sandbox.path("spool").read_dir().unwrap().count(), 0, "{harm}");
    }
}

#[test]
fn a_program_out_of_address_space_goes_on_and_its_loss_is_counted() {
    let sandbox = sandbox();
    let mut command = sandbox.command("bash");
    command.args(["-c", FROZEN, PROF]).arg(workload("cl_shake")).args(["addresses", "700000"]);
    command.run().success();
    let report = sandbox.report();
    let asked = counts(&report, "calls")["clGetDeviceInfo"] + report["lost"].as_u64().unwrap();
    assert!(asked.abs_diff(1_400_001) <= 1, "{asked}");
    assert!(report["losses"].to_string().contains("address space"), "{}", report["losses"]);
}

#[test]
fn a_process_that_hooks_cannot_reach_is_named() {
    let sandbox = sandbox();
    for (copy, script) in [
        ("cleared", "./cleared clearenv-first 4"),
        ("emptied", "env -i ./emptied idle 4"),
        ("demoted", "setpriv --reuid 65534 env POCL_CACHE_DIR=$PWD/pocl ./demoted idle 4"),
    ] {
        fs::copy(workload("cl_shake"), sandbox.path(copy)).unwrap();
        sandbox.write(&format!("{copy}.sh"), script);
    }
    // One that is recorded, so that the capture is not simply empty.
    let script = r#"chmod 777 .; "$0" run -o capture.prof sh -c '"$0" 9; for s in *.sh; do sh $s & done; wait' "$1"; rm -rf pocl"#;
    let run = as_root(&sandbox, script).arg(workload("cl_launch_storm")).run().success();
    let report = sandbox.report();
    let named =
        |note: &serde_json::Value| Some(note["text"].as_str()?.split('`').nth(1)?.to_owned());
    let named: Vec<_> = report["notes"].as_array().unwrap().iter().filter_map(named).collect();
    assert_eq!(named, ["cleared", "demoted", "emptied"], "{}", run.stderr);
    assert_eq!(total(&report, "kernels"), 10);
}

#[test]
fn a_runtime_can_be_closed_and_opened_again_more_often_than_we_have_routes() {
    let sandbox = sandbox();
    let reload = sandbox.path("reload");
    compile_c(&repository().join("tests/workloads/shake/reload.c"), &reload, &[]);
    for (library, arguments) in [
        (opencl::library("cl_launch_storm"), &["9"][..]),
        (vulkan::library("vk_storm"), &["2", "5", "0"]),
    ] {
        on_lavapipe(sandbox.profile(&[], &reload).arg("10").arg(library).args(arguments))
            .run()
            .success();
        let report = sandbox.report();
        assert_no_gaps(&report);
        assert_eq!(report["kernels"][0]["timed"], 100);
    }
}

#[test]
fn an_inner_prof_takes_over_and_the_outer_says_so() {
    let sandbox = sandbox();
    // Another store stands for another build of prof, whose hooks are in the environment too.
    for store in ["", "PROF_CACHE_DIR=$PWD/other"] {
        let script = format!(
            r#""$1" 4; {store} "$0" run --force -o inner.prof sh -c '"$0" 99; "$1" 2 5 0' "$1" "$2""#
        );
        let mut command = sandbox.profile(&[], "sh");
        command
            .args(["-c", &script, PROF])
            .args([workload("cl_launch_storm"), vulkan::workload("vk_storm")]);
        on_lavapipe(&mut command).run().success();
        let inner = sandbox.prof(&["report", "--json", "inner.prof"]).run().success().json();
        let (outer, calls) = (sandbox.report(), counts(&inner, "calls"));
        assert_eq!((calls["clEnqueueNDRangeKernel"], calls["vkCmdDispatch"]), (100, 10), "{store}");
        assert_eq!(total(&outer, "kernels"), 5);
        assert!(outer["notes"].to_string().contains("/inner.prof"), "{}", outer["notes"]);
    }
}

#[test]
fn spools_left_behind_are_cleared_by_later_runs_and_not_before_their_time() {
    let sandbox = sandbox();
    let spools = || -> Vec<_> {
        sandbox.path("spool").read_dir().unwrap().map(|file| file.unwrap().path()).collect()
    };
    let age_all_and_run = || {
        for spool in spools() {
            let long_ago = SystemTime::now() - Duration::from_secs(15 * 24 * 3600);
            File::open(spool).unwrap().set_modified(long_ago).unwrap();
        }
        sandbox.profile(&[], "true").run().success();
    };
    let mut killed = sandbox.prof(&[
        "run",
        "-o",
        "gone.prof",
        "sh",
        "-c",
        r#"kill -KILL $PPID; "$0" 9; echo $$ >pid; : >done"#,
    ]);
    killed.arg(workload("cl_launch_storm")).run().status(-9);
    prof_testkit::wait_until("the program has ended", || sandbox.path("done").exists());
    let shell = fs::read_to_string(sandbox.path("pid")).unwrap();
    prof_testkit::wait_until("its shell has exited", || {
        fs::read(format!("/proc/{}/environ", shell.trim())).unwrap_or_default().is_empty()
    });
    fs::remove_file(sandbox.path("gone.prof")).unwrap();
    let orphan = spools();
    // As `prof` leaves it when it is killed while making it.
    File::create(orphan[0].with_extension("0.spool")).unwrap();

    // The job itself may have taken that long, so the time counts from when its spool is first found.
    age_all_and_run();
    assert_eq!(spools(), orphan);
    sandbox.profile(&[], "true").run().success();
    assert_eq!(spools(), orphan);
    age_all_and_run();
    assert!(spools().is_empty());
}
