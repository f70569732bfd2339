//! The rare records that give meaning to the ids in events. Each decodes on its own.

use serde::{Deserialize, Serialize};

/// Longer names and texts are cut, so that any definition fits a chunk.
pub const MAX_TEXT_BYTES: usize = 32_000;

/// Stored with postcard, which numbers the variants: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Definition {
    Process {
        pid: u32,
        name: String,
    },
    Text {
        id: u32,
        text: String,
    },
    /// `fields` are pairs of name and shape.
    Kind {
        id: u32,
        backend: String,
        category: String,
        fields: Vec<(String, String)>,
    },
    Name {
        id: u32,
        kind: u32,
        text: String,
    },
    Status {
        backend: String,
        code: i32,
        name: String,
        is_failure: bool,
    },
    Device {
        id: u32,
        backend: String,
        number: u32,
        name: String,
    },
    Queue {
        id: u32,
        device: u32,
        label: String,
    },
    ClockSample {
        device: u32,
        device_ns: u64,
        host_ns: u64,
    },
    Note {
        backend: String,
        text: String,
    },
}

impl Definition {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_vec(self).expect("plain data always serialises")
    }

    /// Takes one definition off the front of `bytes`.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let (definition, rest) = postcard::take_from_bytes(bytes).ok()?;
        *bytes = rest;
        Some(definition)
    }
}

/// A kernel's name as users see it, and as `--kernel` matches it.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    // Without the prefix check, a kernel called `f` would be demangled as the type `float`.
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok());
    let mut name = Bounded(String::new());
    match parsed.flatten().map(|parsed| parsed.structured_demangle(&mut name, &Default::default()))
    {
        Some(Ok(())) => name.0,
        _ => symbol.into(),
    }
}

/// Each substitution in a symbol can double its name, so a name past 1 MiB stays mangled.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= 1 << 20 { Ok(()) } else { Err(std::fmt::Error) }
    }
}
