//! What a run can be told. Each setting is defined once, for the flag, the TOML key, the schema,
//! and the record in the capture.

mod baseline;
mod layer;
#[cfg(test)]
mod schema;
mod tables;
mod values;

use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use prof_spool::Span;
use serde::{Deserialize, Serialize};

pub use layer::Layer;
use layer::{Setting, settings};
pub use tables::{Choice, as_text};
use tables::{choices, variables, words};
pub use values::{Amount, Format, Pattern, Percent, RankSet, Time};

const WHAT: &str = "What to record";
const COUNTERS: &str = "Hardware counters";
const AROUND: &str = "Repetition and export";
const GATE: &str = "Comparison with a baseline";

settings! {
    /// Where to write the capture [default: PROGRAM.prof, numbered if that exists]
    #[arg(short, long, value_name = "CAPTURE")]
    pub output: Option<PathBuf>,

    /// Replace the capture and its exports if they exist
    #[arg(long)]
    pub force: bool,

    /// The backends to arm, such as opencl,hip [default: all]
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    pub backends: Vec<String>,

    /// Set a backend's option; `prof plugins` lists them
    #[arg(long = "set", value_name = "BACKEND.OPTION=VALUE", value_parser = Choice::from_flag)]
    #[serde(with = "choices")]
    #[cfg_attr(test, schemars(with = "schema::Options"))]
    pub options: Vec<Choice>,

    /// Also load this plugin, or every plugin in this directory
    #[arg(long = "plugin", value_name = "PATH")]
    pub plugins: Vec<PathBuf>,

    /// Set a variable for the program
    #[arg(short, long = "env", value_name = "NAME=VALUE", value_parser = variables::from_flag)]
    #[serde(with = "variables")]
    #[cfg_attr(test, schemars(with = "schema::Scalars"))]
    pub environment: Vec<(String, String)>,

    /// Run the program in this directory
    #[arg(short = 'C', long, value_name = "DIR")]
    pub working_directory: Option<PathBuf>,

    /// Under mpirun, srun or torchrun, profile only these ranks, such as 0,4-7
    #[arg(long, value_name = "LIST")]
    pub ranks: Option<RankSet>,

    /// Print no summary
    #[arg(short, long)]
    pub quiet: bool,

    /// Only these kernels of each process, counted from 0: 3:9 leaves out 9
    #[arg(long, value_name = "A:B", value_delimiter = ',', help_heading = WHAT)]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub dispatches: Vec<Span>,

    /// Only these frames of each process, counted from 0
    #[arg(long, value_name = "A:B", value_delimiter = ',', help_heading = WHAT)]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub frames: Vec<Span>,

    /// Only inside the roctx range or Vulkan debug label of this name
    #[arg(long = "range", value_name = "NAME", help_heading = WHAT)]
    pub ranges: Vec<String>,

    /// Begin this long after the program starts, such as 30s
    #[arg(long, value_name = "TIME", help_heading = WHAT)]
    pub delay: Option<Time>,

    /// Stop recording after this long; the program goes on
    #[arg(long, value_name = "TIME", help_heading = WHAT)]
    pub duration: Option<Time>,

    /// Record nothing until `prof start CAPTURE`
    #[arg(long, help_heading = WHAT)]
    pub start_paused: bool,

    /// Only the kernels whose demangled name matches
    #[arg(long, value_name = "REGEX", help_heading = WHAT)]
    pub kernel: Option<Pattern>,

    /// Time one in N launches of each kernel, and count them all
    #[arg(long, value_name = "N", help_heading = WHAT)]
    pub sample: Option<NonZeroU32>,

    /// Keep only the end of the run: a time such as 30s, or a size such as 64MB
    #[arg(long, value_name = "AMOUNT", help_heading = WHAT)]
    pub keep_last: Option<Amount>,

    /// Collect these counters and metrics for each kernel; `prof counters` lists them
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = COUNTERS)]
    pub counters: Vec<String>,

    /// Collect the counters that this file of RCP, rocprof or rocprofv3 names
    #[arg(long, value_name = "FILE", help_heading = COUNTERS)]
    pub counter_file: Option<PathBuf>,

    /// Load additional counter definitions from this TOML file
    #[arg(long, value_name = "FILE", help_heading = COUNTERS)]
    pub counter_definitions: Vec<PathBuf>,

    /// Run the program once for each pass, instead of rotating the passes over a kernel's launches
    #[arg(long, help_heading = COUNTERS)]
    pub replay: bool,

    /// First run the program this many times without profiling it
    #[arg(long, value_name = "N", help_heading = AROUND)]
    pub warm_up: Option<u16>,

    /// Profile it this many times, into CAPTURE.run1.prof and so on
    #[arg(long, value_name = "N", help_heading = AROUND)]
    pub repeat: Option<NonZeroU16>,

    /// Also write these formats of `prof export` beside the capture
    #[arg(long = "export", value_name = "LIST", value_delimiter = ',', ignore_case = true,
          hide_possible_values = true, help_heading = AROUND)]
    pub exports: Vec<Format>,

    /// Compare the run with this capture
    #[arg(long, value_name = "CAPTURE", help_heading = GATE)]
    pub baseline: Option<PathBuf>,

    /// Exit with 1 if device work or active time grew by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", help_heading = GATE)]
    pub threshold: Option<Percent>,

    /// Exit with 1 if the whole run's duration grew by more than this
    #[arg(long, value_name = "PERCENT", help_heading = GATE)]
    pub run_time_threshold: Option<Percent>,

    /// Exit with 1 if the number of kernel launches grew by more than this
    #[arg(long, value_name = "PERCENT", help_heading = GATE)]
    pub launch_count_threshold: Option<Percent>,

    /// Exit with 1 if the bytes copied grew by more than this
    #[arg(long, value_name = "PERCENT", help_heading = GATE)]
    pub bytes_copied_threshold: Option<Percent>,

    /// Exit with 1 if peak device memory grew by more than this
    #[arg(long, value_name = "PERCENT", help_heading = GATE)]
    pub peak_memory_threshold: Option<Percent>,

    /// Set by [`Self::redirect_output_to_baseline`].
    #[arg(skip)]
    #[serde(skip)]
    pub is_saving_baseline: bool,

    /// The program and its arguments
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    #[serde(with = "words")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub command: Vec<OsString>,
}

/// Keys and names match whatever their letter case, and `-` is `_`.
pub fn normal_key(key: &str) -> String {
    key.trim().to_lowercase().replace('-', "_")
}

impl Settings {
    pub fn warm_ups(&self) -> u16 {
        self.warm_up.unwrap_or(0)
    }

    pub fn repeats(&self) -> u16 {
        self.repeat.map_or(1, Into::into)
    }

    /// What differs from the defaults, as a file would say it.
    pub fn described(&self) -> toml::Table {
        let table = |settings| toml::Table::try_from(settings).expect("settings are TOML");
        let mut readable = self.clone();
        readable.change_paths(&|path| path.to_string_lossy().into_owned().into());
        let (mut described, defaults) = (table(readable), table(Self::default()));
        described.retain(|key, value| defaults.get(key) != Some(value));
        described
    }
}
