//! Captures that are foreign, newer, cut short or corrupt.

use std::collections::BTreeSet;
use std::fs;

use prof_capture::{Capture, State};
use prof_testkit::opencl::workload;
use prof_testkit::{Run, Sandbox};

use crate::sandbox;

fn good_capture(sandbox: &Sandbox) -> Vec<u8> {
    sandbox.profile(&[], workload("cl_launch_storm")).args(["20000", "100"]).run().success();
    fs::read(sandbox.path(Sandbox::CAPTURE)).unwrap()
}

#[test]
fn what_is_not_a_capture_of_ours_is_refused_with_the_cause() {
    let sandbox = sandbox();
    let mut newer = good_capture(&sandbox);
    newer[8] += 1;
    for (bytes, cause) in [
        (&newer[..], "upgrade prof"),
        (b"", "it is empty"),
        (b"{\"traceEvents\": []}", "not a prof capture"),
    ] {
        sandbox.write("bad.prof", bytes);
        sandbox
            .prof(&["report", "bad.prof"])
            .run()
            .status(1)
            .stderr_has("bad.prof")
            .stderr_has(cause);
    }
    sandbox.prof(&["report", "none.prof"]).run().status(1).stderr_has("none.prof");
}

#[test]
fn a_damaged_capture_says_so_and_gives_up_what_is_whole() {
    let sandbox = sandbox();
    let good = good_capture(&sandbox);
    let mut corrupt = good.clone();
    corrupt[good.len() / 2] ^= 1;
    for (bytes, note, at_least) in
        [(&good[..good.len() / 2], "cut short", 8000), (&corrupt[..], "damaged in 1 place", 14_000)]
    {
        sandbox.write(Sandbox::CAPTURE, bytes);
        let report = sandbox.report();
        assert!(report["notes"].to_string().contains(note), "{}", report["notes"]);
        assert!(
            (at_least..20_000).contains(&report["kernels"][0]["count"].as_u64().unwrap()),
            "{}",
            report["kernels"]
        );
    }
}

/// The finished events by correlation id and kind, and whether the capture admits to a gap.
fn read(sandbox: &Sandbox, bytes: &[u8]) -> (BTreeSet<(u64, bool)>, bool) {
    let (capture, mut events) =
        (Capture::open(&sandbox.write("edited.prof", bytes)).unwrap(), BTreeSet::new());
    let gaps = capture.events(|event| {
        if event.state == State::Timed && event.end_ns > event.start_ns {
            events.insert((
                event.correlation,
                capture.catalog.names[event.name].category.as_str() == "call",
            ));
        }
        anyhow::Ok(())
    });
    (events, !gaps.unwrap().notes.is_empty())
}

#[test]
fn any_damage_is_admitted_and_invents_nothing() {
    let sandbox = sandbox();
    let good = good_capture(&sandbox);
    let (all, has_gap) = read(&sandbox, &good);
    assert!(!has_gap);
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..60 {
        let mut bytes = good.clone();
        // Half of the edits hit the start, where the names are.
        let at = random.usize(12..if round % 2 == 0 { 3000 } else { good.len() });
        let span = at..good.len().min(at + random.usize(1..200));
        match round % 4 {
            0 | 1 => bytes[span].iter_mut().for_each(|byte| *byte ^= random.u8(1..)),
            2 => bytes.truncate(at),
            _ => _ = bytes.drain(span),
        }
        let (events, has_gap) = read(&sandbox, &bytes);
        assert!(has_gap && events.is_subset(&all), "round {round}, byte {at}");
        assert!(
            round % 4 == 2 || events.len() >= all.len() / 3,
            "round {round}: {} events left",
            events.len()
        );
    }
}
