//! `cargo xtask` rewrites the generated files. Its test fails when one of them is out of date.

mod amd;
mod doctor;
mod hip;
mod opencl;
mod rocr;
mod vulkan;

use std::path::{Path, PathBuf};

use anyhow::Result;

/// Each file's path from the repository's root, and what makes its text.
type Generator = (&'static str, fn() -> Result<String>);

const GENERATORS: &[Generator] = &[
    ("plugins/opencl/src/api/generated.rs", opencl::table),
    ("plugins/pal/src/api/generated.rs", vulkan::table),
    ("docs/findings.md", doctor::findings),
];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path)
}

fn main() -> Result<()> {
    GENERATORS
        .iter()
        .chain(&amd::generators())
        .try_for_each(|(path, generate)| Ok(std::fs::write(in_repository(path), generate()?)?))
}

#[test]
fn generated_files_are_up_to_date() {
    for (path, generate) in GENERATORS.iter().chain(&amd::generators()) {
        let committed = std::fs::read_to_string(in_repository(path)).unwrap();
        assert!(committed == generate().unwrap(), "{path} is out of date: run `cargo xtask`");
    }
}
