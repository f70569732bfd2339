//! No credential is stored, or shown from an older capture.

use std::fs;

use prof_testkit::{Run, Sandbox};

use crate::sandbox;

#[track_caller]
fn assert_no_output_has_secret(sandbox: &Sandbox) {
    let shown = sandbox.prof(&["report", Sandbox::CAPTURE]).run().success().stdout;
    let mut outputs = vec![shown, sandbox.report().to_string()];
    assert!(outputs.iter().all(|output| output.contains("<redacted>")), "{outputs:?}");
    for format in ["html", "chrome", "perfetto", "jsonl", "parquet"] {
        let export = ["export", "-f", format, "-o", "-", Sandbox::CAPTURE];
        outputs.push(sandbox.prof(&export).run().success().stdout);
    }
    assert_eq!(outputs.iter().position(|output| output.contains("SEKRET")), None);
}

#[test]
fn credentials_are_redacted_before_they_are_written() {
    let sandbox = sandbox();
    let mut command = sandbox.profile(&["-e", "API_SECRET=SEKRET"], "env");
    command.args(["HF_TOKEN=SEKRET", "sh", "-c", r#"echo "$@" # --password SEKRET"#, "sh"]);
    command.args(["--api-key", "SEKRET", "postgres://u:SEKRET@host/db"]);
    for name in ["PASSWORD", "GPU_DB_PWD", "AMD_PAT", "GPU_api_key", "ROCM_REPO_URL"] {
        command.env(name, "SEKRET");
    }
    command.env("AMD_OCL_BUILD_OPTIONS", "s3://u:SEKRET@host/").env("HSA_XNACK", "1");
    let run = command.run().success().stdout_has("--api-key SEKRET postgres://u:SEKRET@host/db");
    assert!(!run.stderr.contains("SEKRET"), "{}", run.stderr);
    let bytes = fs::read(sandbox.path(Sandbox::CAPTURE)).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    assert!(!text.contains("SEKRET"), "{text}");
    assert!(
        text.contains(r#""HSA_XNACK":"1""#) && text.contains(r#""ROCM_REPO_URL":"<redacted>""#)
    );
    assert_no_output_has_secret(&sandbox);
}

#[test]
fn an_older_capture_is_redacted_when_it_is_opened() {
    let sandbox = sandbox();
    sandbox.profile(&[], "true").arg("--token=x").run().success();
    // Puts a secret into the run block, and repairs its two checksums.
    let mut bytes = fs::read(sandbox.path(Sandbox::CAPTURE)).unwrap();
    let start = bytes.windows(10).position(|window| window == b"<redacted>").unwrap();
    bytes[start..start + 10].copy_from_slice(b"SEKRET1234");
    let length = u32::from_le_bytes(bytes[56..60].try_into().unwrap()) as usize;
    for (covered, offset) in [(68..68 + length, 60), (12..64, 64)] {
        let checksum = crc32fast::hash(&bytes[covered]);
        bytes[offset..offset + 4].copy_from_slice(&checksum.to_le_bytes());
    }
    sandbox.write(Sandbox::CAPTURE, bytes);
    assert_no_output_has_secret(&sandbox);
}
