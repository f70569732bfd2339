//! One module for each subcommand.

mod counters;
pub mod diff;
mod doctor;
mod explain;
mod export;
mod generate;
mod init;
mod plugins;
mod report;
pub mod run;
mod switch;
mod view;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(Box<run::Arguments>),
    Report(report::Arguments),
    View(view::Arguments),
    Diff(Box<diff::Arguments>),
    Export(export::Arguments),
    Doctor(doctor::Arguments),
    Explain(explain::Arguments),
    Counters(counters::Arguments),
    Plugins(plugins::Arguments),
    Init(init::Arguments),
    /// Start recording in a program that is running under `prof run`
    Start(switch::Arguments),
    /// Stop recording in it; the program goes on
    Stop(switch::Arguments),
    Generate(generate::Arguments),
}

impl Command {
    /// Gives the exit code.
    pub fn execute(self) -> anyhow::Result<u8> {
        match self {
            Self::Run(arguments) => run::execute(*arguments),
            Self::Report(arguments) => report::execute(arguments),
            Self::View(arguments) => view::execute(arguments),
            Self::Diff(arguments) => diff::execute(*arguments),
            Self::Export(arguments) => export::execute(arguments),
            Self::Doctor(arguments) => doctor::execute(arguments),
            Self::Explain(arguments) => explain::execute(arguments),
            Self::Counters(arguments) => counters::execute(arguments),
            Self::Plugins(arguments) => plugins::execute(arguments),
            Self::Init(arguments) => init::execute(arguments),
            Self::Generate(arguments) => generate::execute(arguments),
            Self::Start(arguments) => switch::execute(arguments, true),
            Self::Stop(arguments) => switch::execute(arguments, false),
        }
    }
}
