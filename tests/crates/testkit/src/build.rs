//! Finds installed runtimes and builds fixtures.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Run;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).unwrap()
}

/// A directory made by a script in `tests/setup`.
pub fn runtime(name: &str) -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let all = variable("PROF_TEST_RUNTIMES").or_else(|| Some(cache?.join("prof-tests")));
    let path = all.expect("HOME is not set").join(name);
    assert!(path.exists(), "{} is missing: run scripts/test to set it up", path.display());
    path
}

fn fixtures() -> PathBuf {
    repository().join("target/fixtures")
}

/// The file `name`, made by `build` unless it was already made from the same `sources`.
pub fn built_once(name: &str, sources: &[PathBuf], build: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    // Programs are linked with runtimes and other fixtures by their paths.
    (runtime(""), fixtures()).hash(&mut hasher);
    sources.iter().for_each(|source| fs::read(source).unwrap().hash(&mut hasher));
    let folder = fixtures().join(format!("{name}-{:016x}", hasher.finish()));
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join(".lock")).unwrap();
    lock.lock().unwrap();
    let (file, done) = (folder.join(name), folder.join(".done"));
    if !done.exists() {
        build(&file);
        File::create(done).unwrap();
    }
    file
}

/// Compiles one C file, with every warning an error.
pub fn compile_c(source: &Path, output: &Path, flags: &[&str]) {
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]).arg(output).arg(source);
    cc.args(flags).arg("-ldl").run().success();
}

/// Builds a `cdylib` package of this workspace, optimised, and gives its library.
pub fn cargo_library(package: &str) -> PathBuf {
    let target = repository().join("target/fixtures/cargo");
    Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--profile", "embedded", "--package", package, "--target-dir"])
        .arg(&target)
        .current_dir(repository())
        .run_within(3600)
        .success();
    target.join(format!("embedded/lib{}.so", package.replace('-', "_")))
}

/// Builds a package in a directory of its own, outside the workspace, and gives the bytes of `library`.
pub fn outside_library(manifest: &str, source: &str, library: &str) -> Vec<u8> {
    let (package, target) = (tempfile::TempDir::new().unwrap(), fixtures().join("outside"));
    fs::create_dir(package.path().join("src")).unwrap();
    fs::write(package.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(package.path().join("src/lib.rs"), source).unwrap();
    // The workspace's versions have been downloaded, and these tests need no speed.
    fs::copy(repository().join("Cargo.lock"), package.path().join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--offline", "--target-dir"]).arg(&target);
    cargo
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
        .current_dir(&package)
        .run_within(3600)
        .success();
    fs::read(target.join("release").join(library)).unwrap()
}

/// Builds `PACKAGE/src/lib.rs` of this repository as `docs/plugins.md` tells a stranger to.
pub fn outside_plugin(package: &str) -> Vec<u8> {
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let (guide, name) = (read("docs/plugins.md"), package.rsplit('/').next().unwrap());
    let manifest = guide.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let manifest = manifest
        .replace("../prof/", &format!("{}/", repository().display()))
        .replace("my-plugin", name);
    outside_library(&manifest, &read(&format!("{package}/src/lib.rs")), &format!("lib{name}.so"))
}
