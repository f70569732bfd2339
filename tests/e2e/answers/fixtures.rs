//! Real captures in version 1 of the format. They are never made again: every later `prof` must read them.

use std::fs;
use std::path::PathBuf;

use prof_answerkit::{answer_everything, mutated, shakes};
use prof_capture::{Capture, join_replays};
use prof_testkit::repository;
use serde_json::json;

use super::*;

const BACKENDS: [&str; 4] = ["opencl", "hip", "hsa", "pal"];

fn fixture(backend: &str, extension: &str) -> PathBuf {
    repository().join(format!("tests/fixtures/v1-{backend}.{extension}"))
}

#[test]
fn a_capture_of_each_backend_opens_whole() {
    let sandbox = sandbox();
    for backend in BACKENDS {
        let bytes = fs::read(fixture(backend, "prof")).unwrap();
        assert_eq!(bytes[8..12], 1u32.to_le_bytes());
        sandbox.write(CAPTURE, bytes);
        let expected = fs::read_to_string(fixture(backend, "jsonl")).unwrap();
        let expected = Vec::from_iter(expected.lines().map(|line| line.parse::<Value>().unwrap()));
        assert!(expected.iter().any(|it| it["kind"] == "kernel" && it["backend"] == backend));
        assert_eq!(sandbox.events(), expected, "{backend}");

        let report = sandbox.report();
        let gaps = ["damaged", "lost", "unfinished"].map(|member| &report[member]);
        assert_eq!(json!(gaps), json!([false, 0, []]), "{backend}");
        assert!(!each(&report["notes"], "backend").contains(&json!("prof")), "{backend}");
        assert_eq!(report["captures"][0]["exit"], json!({"code": 0}));
        let has_counters = report["kernels"][0]["counters"].is_array();
        assert_eq!(has_counters, matches!(backend, "hip" | "pal"), "{backend}");
    }
}

#[test]
fn any_edit_with_good_checksums_is_answered() {
    let sandbox = sandbox();
    for seed in 0..shakes(40) {
        let mut random = fastrand::Rng::with_seed(seed);
        let bytes = fs::read(fixture(BACKENDS[seed as usize % 4], "prof")).unwrap();
        let paths = ["a", "b"].map(|name| sandbox.write(name, mutated(&bytes, &mut random)));
        if random.bool() {
            join_replays(&paths[0], &paths[1..]).unwrap();
        }
        let report = answer_everything(paths.iter().map(|it| Capture::open(it).unwrap()).collect());
        assert!(report.events < 2 * bytes.len() as u64, "seed {seed}");
    }
}
