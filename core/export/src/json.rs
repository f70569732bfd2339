//! Pieces of JSON that several formats share.

use std::io::{self, Write};

use prof_analyze::names::is_terminal_control;
use prof_capture::Value;
use serde::{Serialize, Serializer};

use crate::attributes::Attribute;
use crate::sink::Append;

/// Escapes the terminal controls that JSON allows raw. They occur only inside strings, and
/// `serde_json` writes each fragment of a string in one call.
struct EscapingWriter<W>(W);

impl<W: Write> Write for EscapingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte < 0x7f) {
            return self.0.write_all(bytes).map(|()| bytes.len());
        }
        for character in String::from_utf8_lossy(bytes).chars() {
            if is_terminal_control(character) {
                write!(self.0, "\\u{:04x}", u32::from(character))?;
            } else {
                self.0.write_all(character.encode_utf8(&mut [0; 4]).as_bytes())?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Writes indented JSON that is safe to print on a terminal.
pub fn write_json_pretty(output: impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(serde_json::to_writer_pretty(EscapingWriter(output), value)?)
}

pub trait Json {
    fn json(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self;

    /// Appends to an object that is open.
    fn member(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> &mut Self;
}

impl Json for Vec<u8> {
    fn json(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(EscapingWriter(&mut *self), value)
            .expect("plain data always serialises");
        self
    }

    fn member(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        let separator = if self.ends_with(b"{") { "" } else { "," };
        self.raw(separator).json(name).raw(":").json(value)
    }
}

impl Serialize for Attribute<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Counters(counters) => out
                .collect_map(counters.iter().map(|(name, value)| (name, Attribute::Value(value)))),
            Self::Signed(number) => number.serialize(out),
            Self::Value(Value::Number(number) | Value::Address(number)) => number.serialize(out),
            Self::Value(Value::Real(number)) => number.serialize(out),
            Self::Value(Value::Text(text)) => text.serialize(out),
            Self::Value(Value::Size(size)) => size.serialize(out),
        }
    }
}
