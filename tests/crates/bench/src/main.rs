//! `cargo benchmark SUITE` measures `prof` beside its baselines, in shuffled, interleaved rounds.

mod amd;
mod answers;
mod doctor;
mod imports;
mod measure;
mod opencl;
mod storms;
mod vulkan;

use std::path::PathBuf;
use std::process::Command;

use clap::Parser;
use prof_testkit::{Run, Sandbox, repository};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Suite {
    Answers,
    Amd,
    Doctor,
    Imports,
    Opencl,
    Vulkan,
}

#[derive(Parser)]
struct Arguments {
    suite: Suite,
    /// The peer to compare with; each suite's page under docs/ says which
    #[arg(long)]
    peer: Option<PathBuf>,
    /// Measure this binary, and not a release build of the checkout
    #[arg(long)]
    prof: Option<PathBuf>,
    #[arg(long, default_value_t = 15)]
    rounds: usize,
    /// Run only the measures whose title has this text
    #[arg(long, default_value = "")]
    only: String,
}

pub struct Bench {
    pub sandbox: Sandbox,
    pub peer: Option<PathBuf>,
    pub rounds: usize,
    only: String,
}

impl Bench {
    /// Prints the measure's title, unless it is not to be run.
    pub fn begin(&self, title: &str) -> bool {
        let is_wanted = title.contains(&self.only);
        if is_wanted {
            println!("\n{title}");
        }
        is_wanted
    }
}

fn release_build() -> PathBuf {
    let target = repository().join("target");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--package", "prof", "--target-dir"]).arg(&target);
    cargo.current_dir(repository()).run_within(3600).success();
    target.join("release/prof")
}

fn main() {
    let Arguments { suite, peer, prof, rounds, only } = Arguments::parse();
    let absolute = |path: PathBuf| {
        path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    };
    let sandbox = Sandbox::new(absolute(prof.unwrap_or_else(release_build))).with_default_spool();
    let bench = Bench { sandbox, peer: peer.map(absolute), rounds, only };
    println!("Medians of {rounds} rounds, with the quartiles in brackets.");
    match suite {
        Suite::Answers => answers::run(&bench),
        Suite::Amd => amd::run(&bench),
        Suite::Doctor => doctor::run(&bench),
        Suite::Imports => imports::run(&bench),
        Suite::Opencl => opencl::run(&bench),
        Suite::Vulkan => vulkan::run(&bench),
    }
}
