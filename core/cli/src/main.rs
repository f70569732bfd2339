//! The `prof` command: arguments and printing only.

mod answers;
mod commands;
mod counting;
mod host;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;

/// A GPU profiler with a doctor, for HIP, HSA, OpenCL and Vulkan programs.
#[derive(Parser)]
#[command(
    name = "prof",
    version,
    after_help = "\
Examples:
  prof run -- ./app --size 4096    profile a program and print where the time went
  prof report app.prof             all the figures of a capture
  prof doctor -- ./app             will this program run and profile here?"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let subcommand = std::env::args_os().nth(1).unwrap_or_default();
    // `run` exits as the program did, so its own failures need a code that programs seldom use.
    let is_run = subcommand == "run";
    let result = match Arguments::try_parse() {
        Ok(arguments) => arguments.command.execute(),
        Err(usage) if is_run && usage.use_stderr() => {
            usage.print().map(|()| commands::run::OWN_FAILURE).map_err(Into::into)
        }
        Err(usage) => usage.exit(),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        if terminal::is_closed_pipe(&error) {
            return 0;
        }
        terminal::error(format_args!("{error:#}"));
        match error.downcast_ref::<prof_host::Unrunnable>() {
            Some(unrunnable) => unrunnable.exit_code,
            None if is_run => commands::run::OWN_FAILURE,
            None if subcommand == "diff" => commands::diff::ERROR_STATUS,
            None => 1,
        }
    }))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_subcommand_has_examples_that_parse() {
        let top = Arguments::command();
        for command in top.get_subcommands().chain([&top]) {
            let name = command.get_name();
            let text =
                command.get_after_help().unwrap_or_else(|| panic!("{name} has none")).to_string();
            assert!(text.starts_with("Examples:\n") && text.contains(name), "{name}: {text}");
            for line in text.lines().skip(1) {
                let example = line.trim().split("  ").next().unwrap();
                let words = shlex::split(example).unwrap().into_iter();
                let words = words.take_while(|word| word != ">" && word != "|");
                Arguments::try_parse_from(words)
                    .unwrap_or_else(|error| panic!("{example}: {error}"));
            }
        }
    }
}
