//! Other people's programs that read what `prof` writes. `tests/setup/40-answers.sh` installs them.

use std::path::PathBuf;
use std::process::Command;

use prof_testkit::{Run, Sandbox, repository, runtime};
use serde_json::Value;

/// The rows of each query, and how long the engine itself took.
pub struct Answers {
    pub results: Vec<Value>,
    pub ms: f64,
}

fn script(name: &str) -> PathBuf {
    repository().join("tests/e2e/answers/readers").join(name)
}

fn node() -> PathBuf {
    runtime("node").join("bin/node")
}

fn python(sandbox: &Sandbox, name: &str) -> Command {
    let mut python = sandbox.command(runtime("readers").join("bin/python"));
    python.arg(script(name));
    python
}

fn answers(command: &mut Command) -> Answers {
    let output = command.run_within(900).success().json();
    Answers {
        results: output["results"].as_array().unwrap().clone(),
        ms: output["ms"].as_f64().unwrap(),
    }
}

pub fn duckdb(sandbox: &Sandbox, statements: &[&str]) -> Answers {
    answers(python(sandbox, "sql.py").args(statements))
}

/// A `trace` whose name ends in `.json` is Chrome's format. Any other must also satisfy Perfetto's schema.
pub fn perfetto(sandbox: &Sandbox, trace: &str, queries: &[&str]) -> Answers {
    answers(python(sandbox, "trace_query.py").arg(node()).arg(trace).args(queries))
}

/// Plays a scenario of `browser.cjs` on a page in Chromium, and gives what it saw.
pub fn browser(sandbox: &Sandbox, scenario: &str, page: &str) -> Value {
    let mut node = sandbox.command(node());
    node.arg(script("browser.cjs")).args([scenario, page]);
    node.env("NODE_PATH", runtime("web").join("node_modules")).run().success().json()
}
