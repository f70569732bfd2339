//! Messages on stderr. A closed stderr is never a reason to stop.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use colored::Colorize;

/// Call before making text for stderr: `colored` by itself looks at stdout.
pub fn colour_for_stderr() {
    let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    colored::control::set_override(is_wanted && io::stderr().is_terminal());
}

pub fn say(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Paths and names in a message are the user's, and may hold terminal escapes.
fn message(label: impl FnOnce() -> colored::ColoredString, text: impl Display) {
    let escape = |c: char| {
        if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() }
    };
    colour_for_stderr();
    say(format_args!(
        "prof: {}: {}\n",
        label(),
        text.to_string().chars().map(escape).collect::<String>()
    ));
    colored::control::unset_override();
}

pub fn error(text: impl Display) {
    message(|| "error".red().bold(), text);
}

pub fn warning(text: impl Display) {
    message(|| "warning".yellow().bold(), text);
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
