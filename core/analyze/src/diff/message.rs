//! A sentence that quotes users' text, which Markdown must keep apart from its own.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::names::shortened;

const MAX_QUOTED_COLUMNS: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub prefix: String,
    pub quoted: String,
    pub suffix: String,
}

impl Message {
    pub(super) fn new(prefix: impl Into<String>, quoted: &str, suffix: impl Into<String>) -> Self {
        let quoted = shortened(quoted, MAX_QUOTED_COLUMNS);
        Self { prefix: prefix.into(), quoted, suffix: suffix.into() }
    }
}

impl From<String> for Message {
    fn from(prefix: String) -> Self {
        Self { prefix, ..Self::default() }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}{}", self.prefix, self.quoted, self.suffix)
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// `fraction` as a percentage with its sign.
pub fn format_change(fraction: f64) -> String {
    let decimal_count = usize::from(fraction < 10.0);
    format!("{:+.decimal_count$}%", fraction * 100.0)
}
