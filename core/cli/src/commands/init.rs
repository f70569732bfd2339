//! `prof init`.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use prof_analyze::names::printable;
use prof_doctor::{Diagnosis, Probing, State, System};
use prof_host::{Plugin, SHIPPED};

use crate::terminal;

/// Write a commented configuration to start from, fitted to this machine
#[derive(clap::Args)]
#[command(
    override_usage = "prof init [OPTIONS] [-- CMD...]",
    after_help = "\
Examples:
  prof init -- ./app --size 4096   write prof.toml; then use `prof run -c prof.toml`
  prof init --list                 the shipped configurations, with their settings"
)]
pub struct Arguments {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "prof.toml")]
    output: PathBuf,

    /// Replace the file if it exists
    #[arg(long)]
    force: bool,

    /// Print the shipped configurations instead
    #[arg(long, exclusive = true)]
    list: bool,

    /// The program and its arguments
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn execute(Arguments { output, force, list, command }: Arguments) -> Result<u8> {
    if list {
        let texts =
            SHIPPED.map(|(name, text)| format!("{name}\n{}", textwrap::indent(text, "    ")));
        io::stdout().write_all(texts.join("\n").as_bytes())?;
        return Ok(0);
    }
    let plugins = crate::host::open(&[])?.1.loaded;
    let system = System::live(std::env::vars_os().collect(), None);
    let remotes = Vec::from_iter(plugins.iter().map(|plugin| plugin.remote));
    let diagnosis = prof_doctor::diagnose(&system, &remotes, Probing::None);
    // The program is looked for in the working directory, and the file means the same from anywhere.
    let here = std::env::current_dir()?;
    let is_here = std::path::absolute(&output)?.parent() == Some(&here);
    let directory = if is_here { ".".into() } else { here.to_string_lossy() };
    let text = starter(&command, &directory, &plugins, &diagnosis)?;
    if output == *"-" {
        io::stdout().write_all(text.as_bytes())?;
        return Ok(0);
    }
    match if force { File::create(&output) } else { File::create_new(&output) } {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(
                "{} exists: add --force to replace it, or choose another with -o",
                output.display()
            )
        }
        file => file
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", output.display()))?,
    }
    let name = prof_abi::shell_word(&printable(&output.to_string_lossy()));
    let program = if command.is_empty() { " -- ./app" } else { "" };
    terminal::say(format_args!("Wrote {name}\nNext: prof run -c {name}{program}\n"));
    Ok(0)
}

/// A setting that is switched off has no space after its `#`.
fn starter(
    command: &[OsString],
    directory: &str,
    plugins: &[Plugin],
    diagnosis: &Diagnosis,
) -> Result<String> {
    let (mut machine, mut options, mut present) = (String::new(), String::new(), Vec::new());
    for (Plugin { info, .. }, verdict) in plugins.iter().zip(&diagnosis.backends) {
        let devices = Vec::from_iter(verdict.devices.iter().map(|device| device.name.as_str()));
        let found = verdict.reason.clone().unwrap_or_else(|| devices.join(", "));
        writeln!(machine, "#   {}: {}", info.name, printable(&found))?;
        if verdict.verdict != State::Absent {
            present.push(info.name.as_str());
            writeln!(options, "\n[options.{}]", info.name)?;
            for option in &info.options {
                let help = textwrap::indent(&textwrap::fill(&option.help, 96), "# ");
                writeln!(
                    options,
                    "{help}\n#{} = {}",
                    option.name,
                    toml::Value::try_from(&option.default)?
                )?;
            }
        }
    }
    let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy().into_owned()));
    let (off, words) = if words.is_empty() { ("#", vec!["./app".into()]) } else { ("", words) };
    let counters = if diagnosis.gpus.iter().any(|gpu| gpu.compute.is_some()) {
        "\n[profiles.counters]\nextends = \"compute-counters\"\n\
         # Run the program once for each pass, for kernels that are launched only a few times.\n#replay = true\n"
    } else {
        ""
    };
    Ok(format!(
        include_str!("init.toml.in"),
        machine = machine,
        shipped = SHIPPED.map(|shipped| shipped.0).join(", "),
        off = off,
        command = toml::Value::from(words),
        directory = toml::Value::from(directory),
        backends = toml::Value::from(present),
        options = options,
        counters = counters,
    ))
}
