//! `prof start` and `prof stop`.

use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof run --start-paused -o server.prof -- ./server   record nothing yet
  prof start server.prof                               from another shell
  prof stop server.prof                                the server goes on")]
pub struct Arguments {
    /// The capture that a `prof run` on this machine is writing
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
}

pub fn execute(Arguments { captures }: Arguments, is_on: bool) -> Result<u8> {
    for capture in captures {
        prof_capture::switch_recording(&capture, is_on)
            .with_context(|| format!("cannot switch the run of {}", capture.display()))?;
    }
    Ok(0)
}
