//! Runs that a configuration drives.

mod counters;
mod init;
mod profiles;
mod series;
mod shipped;

use std::path::Path;

use prof_testkit::{Finished, Run, Sandbox, repository, runtime};

/// The files that runs have left in the sandbox.
fn written(sandbox: &Sandbox) -> Vec<String> {
    let entries = sandbox.path(".").read_dir().unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.retain(|name| !name.ends_with(".toml") && !["spool", "simulator"].contains(&&**name));
    names.sort();
    names
}

/// Checks TOML files against the committed schema, with Python's `jsonschema`.
fn validate(files: &[impl AsRef<Path>]) -> Finished {
    let script = "import json, jsonschema, sys, tomllib\n\
                  schema = json.load(open(sys.argv[1]))\n\
                  for file in sys.argv[2:]: jsonschema.validate(tomllib.load(open(file, 'rb')), schema)";
    let mut python = std::process::Command::new(runtime("jsonschema").join("bin/python"));
    python.args(["-c", script]).arg(repository().join("configs/schema.json"));
    python.args(files.iter().map(AsRef::as_ref)).run()
}
