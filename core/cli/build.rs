//! Builds the recorder and the built-in plugins and embeds them, because `cargo install` delivers
//! only binaries. A package is embedded if it has `[package.metadata.prof] embed = true`.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn embedded_package(directory: &Path) -> Option<String> {
    let manifest: toml::Table =
        fs::read_to_string(directory.join("Cargo.toml")).ok()?.parse().ok()?;
    let package = manifest.get("package")?;
    package
        .get("metadata")?
        .get("prof")?
        .get("embed")?
        .as_bool()?
        .then(|| package["name"].as_str())?
        .map(String::from)
}

fn main() {
    let root = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    let members =
        ["core", "plugins"].into_iter().flat_map(|group| root.join(group).read_dir().unwrap());
    let mut packages: Vec<String> =
        members.filter_map(|entry| embedded_package(&entry.unwrap().path())).collect();
    packages.sort();
    for source in ["Cargo.lock", "Cargo.toml", "core/abi", "core/record", "core/spool", "plugins"] {
        println!("cargo::rerun-if-changed=../../{source}");
    }

    // OUT_DIR is somewhere under TARGET/PROFILE/build. One nested build serves every profile and clippy.
    let (out, triple) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let build_directory = out.ancestors().find(|directory| directory.ends_with("build"));
    let target = build_directory.and_then(|directory| directory.ancestors().nth(2)).unwrap_or(&out);
    let nested = target.join("embedded-build");
    // An explicit `--target` fixes the output directory, whatever `build.target` is set to.
    let status = Command::new(variable("CARGO"))
        .args(["build", "--locked", "--profile", "embedded", "--target", &triple, "--target-dir"])
        .arg(&nested)
        .args(packages.iter().flat_map(|package| ["--package", package]))
        .current_dir(&root)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // Loaders unload what they have loaded, and our hooks and threads must outlive that.
        .env("CARGO_ENCODED_RUSTFLAGS", flags_with("-Clink-arg=-Wl,-z,nodelete"))
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the embedded libraries did not build");

    let (mut digest, mut libraries) = (DefaultHasher::new(), String::new());
    for package in &packages {
        let name = format!("lib{}.so", package.replace('-', "_"));
        let bytes = fs::read(nested.join(&triple).join("embedded").join(&name)).unwrap();
        digest.write(&bytes);
        fs::write(out.join(&name), bytes).unwrap();
        write!(libraries, "({name:?}, include_bytes!({:?})),", out.join(&name)).unwrap();
    }
    let source =
        format!("Embedded {{ digest: \"{:016x}\", libraries: &[{libraries}] }}", digest.finish());
    fs::write(out.join("embedded.rs"), source).unwrap();
}

fn flags_with(flag: &str) -> String {
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    flags
        .split('\x1f')
        .filter(|flag| !flag.is_empty())
        .chain([flag])
        .collect::<Vec<_>>()
        .join("\x1f")
}
