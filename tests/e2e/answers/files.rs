//! Outputs that exist or cannot be written, closed pipes, and captures that are empty or damaged.

use std::fs;
use std::process::Stdio;

use super::*;

const FORMATS: [&str; 5] = ["jsonl", "perfetto", "chrome", "parquet", "html"];

#[test]
fn nothing_is_replaced_unasked_and_never_the_capture() {
    let sandbox = sandbox_with(|script| script.train(500));
    let export =
        |format, output| sandbox.prof(&["export", "--format", format, "-o", output, CAPTURE]);
    let kept = sandbox.write("kept", "mine");
    export("jsonl", "kept").run().status(1).stderr_has("kept: it exists. Add --force");
    assert_eq!(fs::read_to_string(&kept).unwrap(), "mine");
    export("JSONL", "kept").arg("--force").run().success();
    assert!(fs::read_to_string(&kept).unwrap().starts_with("{\"kind\""));
    export("jsonl", "./capture.prof").arg("--force").run().status(1).stderr_has("being read");
    export("jsonl", "nowhere/out").run().status(1).stderr_has("cannot write nowhere/out");
    export("csv", "-").run().status(1).stderr_has("several files");

    sandbox.write("set/e_agent_info.csv", "mine");
    export("csv", "set/e").run().status(1).stderr_has("e_agent_info.csv: it exists");
    assert_eq!(sandbox.path("set").read_dir().unwrap().count(), 1);
}

#[test]
fn a_full_disk_is_an_error_and_a_closed_pipe_is_not() {
    let sandbox = sandbox_with(|script| script.train(20_000));
    let mut commands = vec![vec!["report"], vec!["report", "--json"], vec!["diff", CAPTURE]];
    for format in FORMATS {
        let full = ["export", "--format", format, "-o", "/dev/full", CAPTURE];
        sandbox.prof(&full).run().status(1).stderr_has("/dev/full: No space left");
        commands.push(vec!["export", "--format", format, "-o", "-"]);
    }
    for arguments in commands {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        let mut command = sandbox.prof(&arguments);
        let output = command.arg(CAPTURE).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    }
}

#[test]
fn an_empty_capture_gets_a_plain_message_and_valid_files() {
    let sandbox = sandbox_with(|_| ());
    assert!(prof(&sandbox, &["report", CAPTURE]).contains("The capture is empty"));
    for format in FORMATS.into_iter().chain(["csv"]) {
        let export = ["export", "--format", format, "-o", &format!("e.{format}"), CAPTURE];
        sandbox.prof(&export).run().success().stderr_has("no events");
    }
    let rows = prof_answerkit::readers::duckdb(&sandbox, &["SELECT count(name) FROM 'e.parquet'"]);
    assert_eq!(rows.results[0][0][0], 0);
    serde_json::from_slice::<Value>(&fs::read(sandbox.path("e.chrome")).unwrap()).unwrap();
}

#[test]
fn a_damaged_capture_gives_what_is_whole_and_says_so() {
    let sandbox = sandbox_with(|script| script.train(60_000));
    let (whole, events) =
        (fs::read(sandbox.path(CAPTURE)).unwrap(), sandbox.report()["events"].as_u64());
    let mut random = fastrand::Rng::with_seed(1);
    for format in FORMATS.into_iter().chain(["csv"]) {
        // A block that is cut short has no checksum, so its wrong bytes reach the decoder.
        let mut bytes = whole[..random.usize(whole.len() / 2..whole.len() - 1000)].to_vec();
        let from = bytes.len() - 20_000;
        (0..20).for_each(|_| bytes[from + random.usize(..20_000)] = random.u8(..));
        sandbox.write(CAPTURE, bytes);
        let report = sandbox.report();
        assert!(
            report["damaged"] == true
                && (events.map(|it| it / 4)..events).contains(&report["events"].as_u64())
        );
        let export = ["export", "--force", "--format", format, "-o", "e", CAPTURE];
        sandbox.prof(&export).run().success().stderr_has("damaged");
    }
    sandbox.prof(&["report", "absent.prof"]).run().status(1).stderr_has("cannot read absent.prof");
}

#[test]
fn slow_work_shows_a_progress_bar_in_a_terminal_only() {
    let sandbox = sandbox_with(|script| script.train(20_000));
    // The export cannot end before its reader has seen the bar.
    let export = format!("'{}' export --format jsonl -o - {CAPTURE}", crate::PROF);
    let reader = "until grep -q 'W[r]iting' screen; do sleep 0.1; done; cat >/dev/null";
    let mut terminal = sandbox.command("script");
    terminal.args(["-qefc", &format!("stty cols 80 rows 24; {export} | ({reader})"), "screen"]);
    terminal.env("TERM", "xterm").env("SHELL", "sh").run_within(60).success().stdout_has("%");
    let piped = sandbox.command("sh").args(["-c", &format!("{export} | (sleep 1.5; wc -l)")]).run();
    assert_eq!(piped.success().stderr, "");
}
