//! What the generators of ROCr's and HIP's tables share.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use prof_testkit::{Run, repository};
use regex_lite::Regex;

use crate::Generator;

/// The groups of each match.
pub fn matches<const N: usize>(pattern: &str, text: &str) -> Vec<[String; N]> {
    let groups = |found: regex_lite::Captures| found.extract::<N>().1.map(String::from);
    Regex::new(pattern).unwrap().captures_iter(text).map(groups).collect()
}

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).and_then(|(_, rest)| rest.split_once(end)).expect(start).0
}

pub fn read(folder: &Path, names: &[&str]) -> String {
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let comments = Regex::new(r"(?s)/\*.*?\*/|//[^\n]*").unwrap();
    comments.replace_all(&names.iter().map(read).collect::<String>(), "").into()
}

/// The first name of each code.
pub fn statuses(name_pattern: &str, text: &str) -> String {
    let mut all = std::collections::BTreeMap::new();
    for [name, code] in matches(&format!(r"\b({name_pattern})\s*=\s*(0x[[:xdigit:]]+|\d+)"), text) {
        let hex = code.strip_prefix("0x").map(|digits| u32::from_str_radix(digits, 16));
        all.entry(hex.unwrap_or_else(|| code.parse()).unwrap()).or_insert(name);
    }
    let rows: String = all.iter().map(|(code, name)| format!("({code}, {name:?}),")).collect();
    format!("pub const STATUSES: &[(i32, &str)] = &[{rows}];\n")
}

pub fn generators() -> Vec<Generator> {
    let hsa: Generator =
        ("plugins/rocm-common/src/rocr/generated.rs", || formatted(&crate::rocr::generate_table()));
    let hip: Generator =
        ("plugins/hip/src/api/generated.rs", || formatted(&crate::hip::generate_table()));
    vec![hsa, hip]
}

fn formatted(code: &str) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(
        &file,
        format!("//! Generated from AMD's headers by `cargo xtask`. Do not edit.\n\n{code}"),
    )?;
    let mut rustfmt = Command::new("rustfmt");
    rustfmt
        .args(["--edition", "2024", "--config-path"])
        .args([repository(), file.path()])
        .run()
        .success();
    Ok(fs::read_to_string(&file)?)
}
