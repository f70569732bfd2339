//! `prof explain`.

use prof_doctor::catalogue;
use prof_testkit::Run;

use crate::sandbox;

/// Each log, after the ids that must come first.
fn logs() -> impl Iterator<Item = (Vec<&'static str>, &'static str)> {
    include_str!("logs.txt").split("\n== ").skip(1).map(|entry| {
        let (ids, log) = entry.split_once('\n').unwrap();
        (ids.split(' ').filter(|&id| id != "none").collect(), log)
    })
}

fn ids(log: &[u8]) -> Vec<String> {
    prof_doctor::explain(log).unwrap().into_iter().map(|finding| finding.id).collect()
}

#[test]
fn each_log_gets_its_causes_best_first() {
    let wrong = logs().filter_map(|(expected, log)| {
        let found = ids(log.as_bytes());
        let is_right = match expected.len() {
            0 | 1 => found == expected,
            count => found.get(..count).is_some_and(|first| first == expected),
        };
        (!is_right).then(|| format!("{log}\n  gave {found:?}, not {expected:?}\n"))
    });
    assert_eq!(wrong.collect::<String>(), "");
}

#[test]
fn every_kind_that_has_a_rule_has_a_log() {
    for kind in catalogue::kinds().filter(|kind| kind.has_rules()) {
        assert!(logs().any(|(ids, _)| ids.first() == Some(&kind.id.as_str())), "{}", kind.id);
    }
}

#[test]
fn noise_changes_no_answer() {
    let mut random = fastrand::Rng::with_seed(4);
    for (_, log) in logs() {
        let mut noisy = b"\xef\xbb\xbf".to_vec();
        for line in log.lines() {
            let prefixes: [&[u8]; 4] =
                [b"[1,3]<stderr>:", b"2026-01-02T03:04:05.678Z ", b"\xff\xfe\0 ", b"50%|##\r"];
            noisy.extend(random.choice(prefixes).unwrap());
            for word in line.split(' ') {
                let word = if random.bool() { word.to_uppercase() } else { word.into() };
                let gap = random.choice([" ", "\t", "  ", "\u{a0}"]).unwrap();
                noisy.extend(format!("\x1b[1;3{}m{word}\x1b[0m{gap}", random.u8(1..8)).bytes());
            }
            noisy.extend(b"\r\n\r\n");
        }
        let utf16: Vec<_> =
            format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = ids(log.as_bytes());
        assert_eq!(ids(&noisy), clean, "{}", String::from_utf8_lossy(&noisy));
        assert_eq!(ids(&utf16), clean, "{log}");
    }
}

#[test]
fn a_message_is_found_anywhere_in_an_endless_line() {
    for length in (65_500..65_540).step_by(13).chain([1_000_000]) {
        let log =
            format!("{}aqlprofile API table load failed{}", ".".repeat(length), "é".repeat(length));
        let findings = prof_doctor::explain(log.as_bytes()).unwrap();
        let quote = &findings[0].evidence[0];
        assert!(
            quote.starts_with("line 1: ...") && quote.contains("aqlprofile") && quote.len() < 400,
            "{quote}"
        );
    }
}

#[test]
fn the_text_for_a_named_cause_for_candidates_and_for_nothing() {
    let sandbox = sandbox();
    let explain = |log| {
        sandbox.write("run.log", log);
        sandbox.prof(&["explain", "run.log"]).run().success().stdout
    };
    insta::assert_snapshot!(explain(
        "Successfully began trace\nok\nClient disconnected\n\x1b[31mFailed to capture trace\n"
    ));
    insta::assert_snapshot!(explain("HIP error: invalid device function\n"));
    insta::assert_snapshot!(explain(""));
}

#[test]
fn standard_input_json_and_a_missing_file() {
    let sandbox = sandbox();
    let pipeline = "echo 'Tool lib \"a.so\" failed to load.' | \"$0\" explain --json";
    insta::assert_snapshot!(
        sandbox.command("sh").args(["-c", pipeline, crate::PROF]).run().success().stdout
    );
    sandbox.prof(&["explain", "gone.log"]).run().status(1).stderr_has("gone.log");
    sandbox.prof(&["explain", "."]).run().status(1).stderr_has("directory");
}
