//! `prof explain`.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::terminal;

/// Name the likely causes of the failure in a log
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof explain job.log   why did that job fail?
  prof explain --json    the same for standard input, for scripts")]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// A log of ROCm, HIP, OpenCL, Vulkan or one of AMD's profilers [default: standard input]
    log: Option<PathBuf>,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let explain = |log: &mut dyn Read| prof_doctor::explain(BufReader::with_capacity(1 << 16, log));
    let findings = match arguments.log.filter(|path| path.as_os_str() != "-") {
        Some(path) => File::open(&path)
            .and_then(|mut file| explain(&mut file))
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => {
            if io::stdin().is_terminal() {
                terminal::say("Paste the log, then press Ctrl+D.\n");
            }
            explain(&mut io::stdin()).context("cannot read standard input")?
        }
    };
    let text = if arguments.json {
        format!("{:#}\n", json!({ "findings": prof_doctor::findings_as_json(&findings) }))
    } else if findings.is_empty() {
        "The log shows no failure that prof knows. `prof doctor -- CMD` checks the machine itself.\n".into()
    } else {
        prof_doctor::render(&findings)
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}
