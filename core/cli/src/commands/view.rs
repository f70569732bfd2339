//! `prof view`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use prof_analyze::names::printable;

use crate::answers::input::Selection;
use crate::answers::output::Outputs;

/// Open a capture's timeline in the browser, as one page that needs no network
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof view app.prof                     open the timeline
  prof view --from 2s --to 3s app.prof   one second of a long run")]
pub struct Arguments {
    /// For a job of many ranks, job.prof stands for all of job.rank*.prof
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// Where to write the page [default: CAPTURE.html]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Replace the page if it exists
    #[arg(long)]
    force: bool,

    /// Only write the page and print its path
    #[arg(long)]
    no_open: bool,

    #[command(flatten)]
    selection: Selection,
}

pub fn execute(Arguments { captures, output, force, no_open, selection }: Arguments) -> Result<u8> {
    let job = selection.open(&captures)?;
    let path = output.unwrap_or_else(|| unused_page(&captures[0], force));
    let mut outputs = Outputs::new(&job, force);
    let page = outputs.create(&path)?;
    outputs.export(&path, |_| prof_export::html::write(&job, page))?;
    if !path.is_file() {
        return Ok(0);
    }
    let path = std::path::absolute(path)?;
    writeln!(io::stdout(), "{}", printable(&path.display().to_string()))?;
    if !no_open && !open_in_browser(&path) {
        crate::terminal::say("Open it in any browser: it is one file, and needs no network.\n");
    }
    Ok(0)
}

/// Like captures, pages are numbered rather than replaced.
fn unused_page(capture: &Path, force: bool) -> PathBuf {
    // A folder of CSV files may be `.`, which takes no extension.
    let capture = if capture.file_name().is_some() { capture } else { Path::new("prof") };
    let numbered = (2..).map(|number| format!("{number}.html"));
    let mut pages =
        ["html".to_owned()].into_iter().chain(numbered).map(|it| capture.with_extension(it));
    pages.find(|page| force || !page.exists()).expect("the numbers do not end")
}

/// Over SSH the browser would be on the wrong machine, unless `BROWSER` says otherwise.
fn open_in_browser(page: &Path) -> bool {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let has_desktop = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some()
        && variable("SSH_CONNECTION").is_none();
    variable("BROWSER").or(has_desktop.then(|| "xdg-open".into())).is_some_and(|browser| {
        let mut browser = Command::new(browser);
        browser.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        browser.spawn().is_ok()
    })
}
