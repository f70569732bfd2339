//! `prof doctor`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use colored::Colorize;
use prof_abi::module::Remote;
use prof_analyze::names::printable;
use prof_doctor::bisect::{self, Bisection, Fault, Step};
use prof_doctor::{Invocation, Lab, Probing, System, bundle};
use prof_host::{Plugin, Settings};
use serde_json::json;

use crate::terminal;

const PROBE_SECONDS: u64 = 30;
const PROGRAM_SECONDS: u64 = 60;

/// Check this machine, and name the cause and the fix of each problem
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof doctor                       check this machine
  prof doctor -- ./app              will this program run and profile here?
  prof doctor --bisect -- ./app     whose fault is it that it fails?
  prof doctor --bundle facts.json   the facts for a bug report")]
#[command(override_usage = "prof doctor [OPTIONS] [-- CMD...]")]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// The backends to check, such as opencl,hip [default: all]
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    backends: Vec<String>,

    /// Read files and variables only; start no runtime
    #[arg(long)]
    no_probes: bool,

    /// Diagnose this bundle, or this directory as if it were /
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// Write the facts for a bug report, without user or host name
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,

    /// Replace the bundle if it exists
    #[arg(long, requires = "bundle")]
    force: bool,

    /// Run CMD several times, to find whose fault it is that it fails
    #[arg(long, requires = "command", conflicts_with_all = ["root", "no_probes"])]
    bisect: bool,

    /// Stop a probe, or a run of CMD, after this long [default: 30 and 60]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..1_000_000))]
    time_limit: Option<u64>,

    /// The child's side of a probe
    #[arg(long, hide = true, num_args = 2, exclusive = true)]
    probe: Vec<String>,

    /// Also check what this program will load; only --bisect runs it
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    if let [backend, runtime] = &arguments.probe[..] {
        let system = System::live(std::env::vars_os().collect(), None);
        let plugin = select_plugins(std::slice::from_ref(backend))?[0].remote;
        return prof_doctor::serve_probe(plugin, runtime, &system)
            .map(|()| 0)
            .map_err(|why| anyhow!(why));
    }
    if let Some(path) = arguments.bundle.as_ref().filter(|_| !arguments.force) {
        ensure!(!path.exists(), "{} exists; give --force to replace it", path.display());
    }
    let plugins = select_plugins(&arguments.backends)?;
    let seconds = |default| Duration::from_secs(arguments.time_limit.unwrap_or(default));
    let lab = Lab { prof: std::env::current_exe()?, time_limit: seconds(PROBE_SECONDS) };
    let (mut system, probing) = machine(&arguments, &lab)?;
    if arguments.bundle.is_some() {
        system.redact_variables();
    }
    let plugins: Vec<_> = plugins.iter().filter_map(|it| try_checks(it, &system)).collect();

    let (diagnosis, bisection) = if arguments.bisect {
        let name = printable(&arguments.command[0].to_string_lossy());
        terminal::say(format_args!("This will run {name} several times, with no input.\n"));
        let (command, limit) = (&arguments.command, seconds(PROGRAM_SECONDS));
        let (diagnosis, bisection) =
            bisect::bisect(&system, &plugins, &lab, command, limit, &mut announce);
        terminal::say("\n");
        (diagnosis, Some(bisection))
    } else {
        (prof_doctor::diagnose(&system, &plugins, probing), None)
    };

    let text = if arguments.json {
        let mut report = json!(diagnosis);
        report["findings"] = prof_doctor::findings_as_json(&diagnosis.findings);
        if let Some(bisection) = &bisection {
            report["bisect"] = json!(bisection);
        }
        format!("{report:#}\n")
    } else {
        prof_doctor::render_diagnosis(&diagnosis)
            + &bisection.as_ref().map(conclusion).unwrap_or_default()
    };
    let printed = io::stdout().write_all(text.as_bytes());
    if let Some(path) = &arguments.bundle {
        let text = bundle::write(&system, &diagnosis).map_err(|why| anyhow!(why))?;
        save(path, &text, arguments.force)
            .with_context(|| format!("cannot write {}", path.display()))?;
        terminal::say(format_args!("Wrote {}\n", printable(&path.to_string_lossy())));
    }
    // A reader that has gone does not make the errors go away.
    printed.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )?;
    Ok(prof_doctor::has_error(&diagnosis.findings).into())
}

fn select_plugins(backends: &[String]) -> Result<Vec<Plugin>> {
    let settings = Settings { backends: backends.into(), ..Settings::default() };
    crate::host::open(&[])?.1.select(&settings)
}

/// `None`, with a warning, for an external plugin whose checks crash or hang in a child process.
pub fn try_checks(plugin: &Plugin, system: &System) -> Option<Remote> {
    if !plugin.is_built_in
        && let Err(why) = plugin.call(|remote| Ok(remote.survey(system).is_ok()))
    {
        terminal::warning(format_args!("the checks of `{}` are left out: {why}", plugin.info.name));
        return None;
    }
    Some(plugin.remote)
}

fn machine<'a>(arguments: &Arguments, lab: &'a Lab) -> Result<(System, Probing<'a>)> {
    let invocation = Invocation::of(&arguments.command, std::env::vars_os().collect(), None);
    Ok(match &arguments.root {
        None if arguments.no_probes => (System::of(invocation, None), Probing::None),
        None => (System::of(invocation, None), Probing::Live(lab)),
        Some(root) if root.is_dir() => (System::of(invocation, Some(root.clone())), Probing::None),
        Some(file) => {
            let read = bundle::read(file)
                .map_err(|why| anyhow!("cannot use {}: {why}", file.display()))?;
            ensure!(
                arguments.command.is_empty(),
                "a bundle holds the program that it was made for; leave CMD out"
            );
            read
        }
    })
}

fn save(path: &Path, text: &str, replace: bool) -> io::Result<()> {
    let mut file = if replace { File::create(path) } else { File::create_new(path) }?;
    file.write_all(text.as_bytes())
}

fn announce(step: &Step) {
    terminal::colour_for_stderr();
    let mark = if step.passed { "ok    ".green() } else { "FAILED".red().bold() };
    terminal::say(format_args!(
        "  {mark} {}: {}\n",
        printable(&step.name),
        printable(&step.result)
    ));
    colored::control::unset_override();
}

fn conclusion(bisection: &Bisection) -> String {
    let side = match bisection.fault {
        None => return "The program ran in every step.\n".into(),
        Some(Fault::Machine) => "the machine",
        Some(Fault::Environment) => "the environment",
        Some(Fault::Program) => "the program",
        Some(Fault::Profiler) => "the profiler",
    };
    let step = printable(bisection.first_failure.as_deref().unwrap_or_default());
    format!("The first step to fail: {step}. {}\n", format!("At fault: {side}.").bold())
}
