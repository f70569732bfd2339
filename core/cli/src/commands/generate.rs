//! `prof generate`.

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

/// Print shell completions, the man page, or the schema of configurations
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof generate bash > ~/.local/share/bash-completion/completions/prof
  prof generate man | man -l -
  prof generate schema > prof.schema.json")]
pub struct Arguments {
    #[arg(value_enum, ignore_case = true)]
    what: What,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum What {
    Bash,
    Zsh,
    Fish,
    Man,
    Schema,
}

pub fn execute(Arguments { what }: Arguments) -> Result<u8> {
    // The generators panic if a write fails, so they write to memory.
    let (mut command, mut text) = (crate::Arguments::command(), Vec::new());
    let mut complete =
        |shell: Shell| clap_complete::generate(shell, &mut command, "prof", &mut text);
    match what {
        What::Bash => complete(Shell::Bash),
        What::Zsh => complete(Shell::Zsh),
        What::Fish => complete(Shell::Fish),
        What::Man => manual(command, &mut text)?,
        What::Schema => text = prof_host::SCHEMA.into(),
    }
    io::stdout().write_all(&text)?;
    Ok(0)
}

/// One page, with a section for each subcommand.
fn manual(command: clap::Command, page: &mut Vec<u8>) -> io::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let top = Man::new(command.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    examples(&command, "SH").to_writer(page)?;
    for subcommand in command.get_subcommands() {
        let title = format!("PROF {}", subcommand.get_name().to_uppercase());
        let usage = subcommand.clone().render_usage().to_string();
        let about = subcommand.get_about().unwrap_or_default().to_string();
        let mut roff = Roff::new();
        roff.control("SH", [&*title]).text([roman(about)]).control("PP", []).text([roman(usage)]);
        roff.to_writer(page)?;
        let mut options = Vec::new();
        Man::new(subcommand.clone()).render_options_section(&mut options)?;
        page.extend(String::from_utf8_lossy(&options).replace("\n.SH ", "\n.SS ").bytes());
        examples(subcommand, "SS").to_writer(page)?;
    }
    Ok(())
}

fn examples(command: &clap::Command, heading: &str) -> Roff {
    let (mut roff, text) = (Roff::new(), command.get_after_help().unwrap_or_default().to_string());
    roff.control(heading, ["EXAMPLES"]);
    for line in text.lines().skip(1).map(str::trim) {
        let (example, meaning) = line.split_once("  ").unwrap_or((line, ""));
        roff.control("TP", [])
            .text([clap_mangen::roff::bold(example)])
            .text([roman(meaning.trim())]);
    }
    roff
}
