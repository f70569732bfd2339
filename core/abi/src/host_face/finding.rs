//! What a doctor check reports.

use serde::{Deserialize, Serialize};

/// Ordered most important first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The kind of failure, such as `ocl-no-icd`.
    pub id: String,
    pub severity: Severity,
    pub summary: String,
    /// What was seen, one observation a line.
    pub evidence: Vec<String>,
    /// Sentences, and commands to paste on lines of their own, indented by four spaces. If it is
    /// empty, the host puts in the general fix for `id`.
    pub fix: String,
}

const COMMAND_INDENT: &str = "    ";

impl Finding {
    pub fn new(severity: Severity, id: &str, summary: impl Into<String>) -> Self {
        let (evidence, fix) = Default::default();
        Self { id: id.into(), severity, summary: summary.into(), evidence, fix }
    }

    pub fn error(id: &str, summary: impl Into<String>) -> Self {
        Self::new(Severity::Error, id, summary)
    }

    pub fn warning(id: &str, summary: impl Into<String>) -> Self {
        Self::new(Severity::Warning, id, summary)
    }

    pub fn note(id: &str, summary: impl Into<String>) -> Self {
        Self::new(Severity::Note, id, summary)
    }

    /// Lowers the severity to `ceiling` if it is above that.
    pub fn at_most(self, ceiling: Severity) -> Self {
        Self { severity: self.severity.max(ceiling), ..self }
    }

    pub fn seen(self, observation: impl Into<String>) -> Self {
        self.seen_all([observation])
    }

    pub fn seen_all(mut self, observations: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.evidence.extend(observations.into_iter().map(Into::into));
        self
    }

    /// Adds a line to the fix.
    pub fn advise(mut self, sentence: impl AsRef<str>) -> Self {
        if !self.fix.is_empty() {
            self.fix.push('\n');
        }
        // A line break in a path or a value must not start a command of its own.
        self.fix.push_str(&sentence.as_ref().replace('\n', "\\n"));
        self
    }

    /// Adds a command to the fix. Pass paths and values through [`shell_word`].
    pub fn command(self, command: impl AsRef<str>) -> Self {
        self.advise(format!("{COMMAND_INDENT}{}", command.as_ref()))
    }

    /// The command on a line of a fix, if it holds one.
    pub fn command_on(line: &str) -> Option<&str> {
        line.strip_prefix(COMMAND_INDENT)
    }
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}
