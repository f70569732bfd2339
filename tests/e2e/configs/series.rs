//! Jobs, warm-ups, repeats and exports.

use std::fs;

use prof_testkit::Run;
use prof_testkit::opencl::workload;

use super::written;
use crate::opencl::total;
use crate::{PROF, sandbox};

#[test]
fn jobs_run_in_the_files_order_and_one_failure_does_not_stop_the_rest() {
    let sandbox = sandbox();
    sandbox.write("p.toml", format!(
        "command = ['sh', '-c', 'echo $N; [ $N != 0 ] || exit 7; exec $0 $N >/dev/null', {:?}]\noutput = 'out.prof'\n\
         [jobs.small]\nenvironment.N = 9\n[jobs.broken]\nenvironment.N = 0\n\
         [jobs.Large]\nenvironment.N = 99\noutput = 'own.prof'",
        workload("cl_launch_storm")
    ));
    let run = sandbox
        .prof(&["run", "-c", "p.toml"])
        .run()
        .status(7)
        .stderr_has("prof: job Large, run 1 of 1\n");
    assert_eq!(run.stdout, "9\n0\n99\n");
    assert_eq!(written(&sandbox), ["out.broken.prof", "out.small.prof", "own.prof"]);
    let kernels =
        |file| total(&sandbox.prof(&["report", "--json", file]).run().success().json(), "kernels");
    assert_eq!((kernels("out.small.prof"), kernels("own.prof")), (10, 100));

    sandbox.prof(&["run", "-c", "p.toml", "-j", "large", "-o", "one.prof"]).run().success();
    assert_eq!(kernels("one.prof"), 100);
}

#[test]
fn what_would_stop_a_later_run_stops_the_first() {
    let sandbox = sandbox();
    sandbox.write("taken.run2.html", "precious");
    for (second, message) in [
        ("command = ['./missing']", "job b: cannot run ./missing"),
        ("output = 'taken.prof'\nrepeat = 2\nexports = ['html']", "taken.run2.html exists"),
        ("output = './a.prof'", "would be written twice"),
        ("baseline = 'old.prof'", "make it by adding --save-baseline"),
        ("baseline = 'taken.run2.html'", "taken.run2.html"),
        ("baseline = 'b.prof'", "would replace its own baseline"),
        ("output = 'missing/b.prof'", "cannot write the capture missing/b.prof"),
    ] {
        sandbox
            .write("p.toml", format!("command = ['touch', 'ran']\n[jobs.a]\n[jobs.b]\n{second}"));
        let run = sandbox.prof(&["run", "-c", "p.toml"]).run().stderr_has(message);
        assert!(run.status >= 125);
        assert_eq!(written(&sandbox), ["taken.run2.html"], "{second}");
    }
}

#[test]
fn warm_ups_are_not_profiled_and_each_repeat_has_its_files() {
    let sandbox = sandbox();
    let flags = ["run", "--warm-up", "2", "--repeat", "2", "--export", "jsonl,CSV", "sh", "-c"];
    let mut command = sandbox.prof(&flags);
    command.arg("echo ${PROF_CAPTURE##*/}; exec $0 4 >/dev/null").arg(workload("cl_launch_storm"));
    let run =
        command.run().success().stderr_has("prof: warm-up 2 of 2\n").stderr_has("The 2 runs took");
    assert_eq!(run.stdout, "\n\nsh.run1.prof\nsh.run2.prof\n");
    let read = |file| fs::read_to_string(sandbox.path(file)).unwrap();
    assert_eq!(read("sh.run2.jsonl").matches(r#""kind":"kernel""#).count(), 5);
    assert_eq!(read("sh.run1-csv/sh.run1_kernel_trace.csv").lines().count(), 1 + 5);

    // One file in the way moves the whole set to the next number.
    fs::remove_file(sandbox.path("sh.run1.prof")).unwrap();
    assert_eq!(command.run().success().stdout, "\n\nsh.2.run1.prof\nsh.2.run2.prof\n");
}

#[test]
fn every_run_reads_the_same_input() {
    let sandbox = sandbox();
    sandbox.write("input", "skipped\nfirst\nsecond\n");
    let prof = r#""$0" run -q --warm-up 1 --repeat 2"#;
    for (script, once) in [
        (format!("{{ read -r line; {prof} cat; }} <input"), "first\nsecond\n"),
        (format!("seq 100000 | {prof} wc -l"), "100000\n"),
        (format!("yes | {prof} head -1"), "y\n"),
        // A pipe that stays open and silent, as under ssh.
        (format!("mkfifo idle; {prof} echo done 0<>idle"), "done\n"),
    ] {
        assert_eq!(
            sandbox.command("sh").args(["-c", &script, PROF]).run().success().stdout,
            once.repeat(3)
        );
    }
}

#[test]
fn a_silent_pipe_costs_no_descriptor_for_each_run() {
    let script = r#"mkfifo idle; ulimit -n 64; "$0" run -q --warm-up 200 true 0<>idle"#;
    sandbox().command("sh").args(["-c", script, PROF]).run().success();
}

#[test]
fn a_failure_or_an_interruption_ends_the_repeats_and_keeps_their_captures() {
    // The signal comes from a grandchild, as if from outside. The program takes it calmly.
    let interrupt = "trap 'exit 0' TERM; (kill -TERM $PPID) & while :; do sleep 0.01; done";
    for (second_run, status) in [("exit 3", 3), (interrupt, -libc::SIGTERM)] {
        let sandbox = sandbox();
        let script = format!("[ -e sh.run2.prof ] || exit 0; {second_run}");
        sandbox.prof(&["run", "--repeat", "3", "sh", "-c", &script]).run().status(status);
        assert_eq!(written(&sandbox), ["sh.run1.prof", "sh.run2.prof"]);
        sandbox.prof(&["report", "sh.run2.prof"]).run().success();
    }
    let sandbox = sandbox();
    sandbox.prof(&["run", "--warm-up", "1", "false"]).run().status(1).stderr_has("--warm-up 0");
    assert_eq!(written(&sandbox), [""; 0]);
    let gated = ["run", "--baseline", "true.prof", "--threshold", "5%", "sh", "-c", interrupt];
    let other = crate::sandbox();
    other.prof(&["run", "true"]).run().success();
    other.prof(&gated).run().status(-libc::SIGTERM);
    let hang_up = ["run", "--repeat", "2", "sh", "-c", "(kill -HUP $PPID) & wait"];
    sandbox.command("nohup").arg(PROF).args(hang_up).run().success();
    assert_eq!(written(&sandbox), ["sh.run1.prof", "sh.run2.prof"]);
}

#[test]
fn a_rank_runs_its_program_only_once() {
    let sandbox = sandbox();
    sandbox.write("p.toml", "[jobs.a]\n[jobs.b]");
    let in_rank = |flags: &[&str]| {
        let rank = [("OMPI_COMM_WORLD_RANK", "1"), ("OMPI_COMM_WORLD_SIZE", "2")];
        sandbox.prof(&["run"]).args(flags).arg("true").envs(rank).run()
    };
    for flags in [
        &["--replay", "--counters", "SALUBusy", "--ranks", "0"][..],
        &["--repeat", "2"],
        &["--warm-up", "1"],
        &["-c", "p.toml"],
    ] {
        in_rank(flags).status(125).stderr_has("MPI starts once in each launch");
    }
    in_rank(&["-c", "p.toml", "-j", "b", "--export", "jsonl"]).success();
    assert_eq!(written(&sandbox), ["b.rank1.jsonl", "b.rank1.prof"]);
}

#[test]
fn repeats_of_an_earlier_command_are_not_part_of_a_baseline() {
    let sandbox = sandbox();
    let save = ["run", "--baseline", "old.prof", "--save-baseline", "--repeat", "3"];
    let count_runs = |path| {
        let diff = sandbox.prof(&["diff", "--json", path, path]).run().success();
        (
            diff.json()["before"]["run_count"].as_u64().unwrap(),
            diff.stderr.contains("of the 3 runs"),
        )
    };
    sandbox.prof(&save).args(["--force", "true"]).run().success();
    assert_eq!(count_runs("old.prof"), (3, false));
    sandbox.prof(&save).arg("true").run().status(125).stderr_has("old.prof exists: add --force");

    fs::rename(sandbox.path("old.run3.prof"), sandbox.path("stale")).unwrap();
    sandbox.prof(&save).args(["--force", "true"]).run().success();
    fs::rename(sandbox.path("stale"), sandbox.path("old.run3.prof")).unwrap();
    assert_eq!(count_runs("old.prof"), (2, true));

    sandbox.prof(&["run", "--repeat", "2", "-o", "new.prof", "true"]).run().success();
    assert_eq!([count_runs("new.prof"), count_runs("new.run1.prof")], [(2, false), (1, false)]);
}
