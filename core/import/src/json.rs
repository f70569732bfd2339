//! Streams a JSON document that is larger than memory.
//!
//! The caller walks the outer objects and arrays. Each value inside them is parsed by `serde_json`
//! from a slice of the buffer, which is several times faster than its reader interface.

use std::fmt;
use std::io::{self, Read};
use std::marker::PhantomData;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::input::Input;

const READ_BYTES: usize = 256 << 10;
const MAX_VALUE_BYTES: usize = 32 << 20;
/// A skipped value is streamed to this depth, which reaches the records of every supported format.
const SKIP_DEPTH: usize = 3;

/// The input ended inside the document.
#[derive(Debug)]
struct Truncated;

impl fmt::Display for Truncated {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the file is truncated")
    }
}

impl std::error::Error for Truncated {}

#[derive(Debug, PartialEq, Eq)]
pub enum Document {
    Complete,
    Truncated,
}

/// Names a type for any lifetime of the text that it borrows from.
pub trait Borrowed {
    type Value<'a>: Deserialize<'a>;
}

struct Owned<T>(PhantomData<T>);

impl<T: DeserializeOwned> Borrowed for Owned<T> {
    type Value<'a> = T;
}

pub struct JsonStream<'a> {
    input: Input<'a>,
    read_bytes: usize,
    buffer: Vec<u8>,
    /// The index in `buffer` of the first byte that is not parsed yet.
    position: usize,
    /// The bytes and newlines before `buffer`.
    discarded_bytes: u64,
    discarded_lines: u64,
    is_input_truncated: bool,
}

impl<'a> JsonStream<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self {
            input,
            read_bytes: READ_BYTES,
            buffer: Vec::new(),
            position: 0,
            discarded_bytes: 0,
            discarded_lines: 0,
            is_input_truncated: false,
        }
    }

    /// Calls `read_root`, which must consume the document's value.
    pub fn read_document(
        mut self,
        read_root: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Document> {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        self.refill()?;
        if self.buffer.starts_with(BYTE_ORDER_MARK) {
            self.position = BYTE_ORDER_MARK.len();
        }
        match read_root(&mut self) {
            Err(error) if error.is::<Truncated>() => return Ok(Document::Truncated),
            Err(error) => return Err(error.context(self.format_location())),
            Ok(()) => {}
        }
        // Reading to the end also verifies gzip's checksum.
        let has_more = self.skip_whitespace()?.is_some();
        ensure!(!has_more, "{}: unexpected text after the document", self.format_location());
        Ok(Document::Complete)
    }

    fn format_location(&self) -> String {
        let line = self.discarded_lines + count_lines(&self.buffer[..self.position]) + 1;
        format!("line {line}, byte {}", self.discarded_bytes + self.position as u64)
    }

    /// Returns false at the end of the input.
    fn refill(&mut self) -> Result<bool> {
        self.discarded_bytes += self.position as u64;
        self.discarded_lines += count_lines(&self.buffer[..self.position]);
        self.buffer.drain(..std::mem::take(&mut self.position));
        let length = self.buffer.len();
        ensure!(length <= MAX_VALUE_BYTES, "a value is longer than the limit of 32 MiB");
        if self.is_input_truncated {
            return Ok(false);
        }
        // Doubling keeps the time to reparse a long value linear.
        let limit = self.read_bytes.max(length) as u64;
        match self.input.by_ref().take(limit).read_to_end(&mut self.buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.is_input_truncated = true
            }
            result => _ = result?,
        }
        Ok(self.buffer.len() > length)
    }

    fn skip_whitespace(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.buffer[self.position..].trim_ascii_start();
            self.position = self.buffer.len() - rest.len();
            if let Some(&byte) = rest.first() {
                return Ok(Some(byte));
            }
            if !self.refill()? {
                return Ok(None);
            }
        }
    }

    /// Returns the first byte of the next token.
    pub fn peek(&mut self) -> Result<u8> {
        self.skip_whitespace()?.ok_or_else(|| Truncated.into())
    }

    fn consume(&mut self, expected: u8) -> Result<()> {
        let found = self.peek()?;
        ensure!(
            found == expected,
            "expected `{}`, found `{}`",
            expected as char,
            found.escape_ascii()
        );
        self.position += 1;
        Ok(())
    }

    pub fn read_value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.visit_value::<Owned<T>, T>(|value| Ok(value))
    }

    /// Parses the next value, which borrows from the buffer, and passes it to `visit`.
    pub fn visit_value<B: Borrowed, R>(
        &mut self,
        visit: impl FnOnce(B::Value<'_>) -> Result<R>,
    ) -> Result<R> {
        self.peek()?;
        loop {
            let rest = &self.buffer[self.position..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<B::Value<'_>>();
            match values.next() {
                // A number at the end of the buffer may have more digits.
                Some(Ok(_)) if values.byte_offset() == rest.len() && ends_in_digit(rest) => {}
                Some(Ok(value)) => {
                    self.position += values.byte_offset();
                    return visit(value);
                }
                Some(Err(error)) if !error.is_eof() && find_offset(rest, &error) < rest.len() => {
                    self.position += find_offset(rest, &error).saturating_sub(1);
                    return Err(strip_location(&error));
                }
                _ => {}
            }
            drop(values);
            ensure!(self.refill()?, Truncated);
        }
    }

    fn for_each_item(
        &mut self,
        [open, close]: [u8; 2],
        mut read_item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.consume(open)?;
        while self.peek()? != close {
            read_item(self)?;
            if self.peek()? != close {
                self.consume(b',')?;
            }
        }
        self.consume(close)
    }

    /// `read_element` must consume one value.
    pub fn for_each_element(
        &mut self,
        read_element: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.for_each_item(*b"[]", read_element)
    }

    /// `read_member` gets the key, and must consume its value.
    pub fn for_each_member(
        &mut self,
        mut read_member: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        self.for_each_item(*b"{}", |stream| {
            let key: String = stream.read_value()?;
            stream.consume(b':')?;
            read_member(stream, &key)
        })
    }

    pub fn skip_value(&mut self) -> Result<()> {
        self.skip_nested(SKIP_DEPTH)
    }

    fn skip_nested(&mut self, depth: usize) -> Result<()> {
        match self.peek()? {
            b'[' if depth > 0 => self.for_each_element(|stream| stream.skip_nested(0)),
            b'{' if depth > 0 => self.for_each_member(|stream, _| stream.skip_nested(depth - 1)),
            _ => self.read_value::<IgnoredAny>().map(drop),
        }
    }
}

fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

fn ends_in_digit(bytes: &[u8]) -> bool {
    bytes.last().is_some_and(u8::is_ascii_digit)
}

/// Returns how many of `bytes` were parsed before `error`.
fn find_offset(bytes: &[u8], error: &serde_json::Error) -> usize {
    let newlines = memchr::memchr_iter(b'\n', bytes).take(error.line().saturating_sub(1));
    newlines.last().map_or(0, |index| index + 1) + error.column()
}

/// The location in `error` is relative to the value, not to the file.
fn strip_location(error: &serde_json::Error) -> anyhow::Error {
    let message = error.to_string();
    anyhow!("{:.200}", message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn generate_value(random: &mut fastrand::Rng, depth: usize) -> Value {
        let length = random.usize(..4);
        match random.usize(..if depth == 0 { 5 } else { 7 }) {
            0 => json!(random.i64(..)),
            1 => json!(f64::from(random.i16(..)) / 8.0),
            2 => json!(1e21),
            3 => json!(random.choice(["", "a\"],\\", "核\n\u{1}"])),
            4 => json!(random.choice([None, Some(true)])),
            5 => (0..length).map(|_| generate_value(random, depth - 1)).collect(),
            _ => (0..length)
                .map(|key| (key.to_string(), generate_value(random, depth - 1)))
                .collect(),
        }
    }

    fn read_kept(text: &[u8], read_bytes: usize) -> (Vec<Value>, Result<Document>) {
        let mut values = Vec::new();
        let stream = JsonStream { read_bytes, ..JsonStream::new(Box::new(text)) };
        let document = stream.read_document(|stream| {
            stream.for_each_member(|stream, key| match key {
                "kept" => stream.for_each_element(|it| it.read_value().map(|it| values.push(it))),
                _ => stream.skip_value(),
            })
        });
        (values, document)
    }

    #[test]
    fn any_buffer_size_gives_every_value_and_any_truncation_gives_a_prefix() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let expected = Vec::from_iter((0..5).map(|_| generate_value(&mut random, 3)));
            let root = json!({"ignored": generate_value(&mut random, 5), "kept": expected});
            let text = if random.bool() { format!("{root}") } else { format!("{root:#}") };
            let (values, document) = read_kept(text.as_bytes(), random.usize(1..40));
            assert_eq!((&values, document.unwrap()), (&expected, Document::Complete), "{text}");

            let prefix = &text.as_bytes()[..random.usize(..text.len())];
            let (values, document) = read_kept(prefix, random.usize(1..40));
            assert_eq!(document.unwrap(), Document::Truncated, "{}", prefix.escape_ascii());
            assert!(expected.starts_with(&values), "{}", prefix.escape_ascii());
        }
    }

    #[test]
    fn syntax_error_has_the_same_location_at_any_buffer_size() {
        for read_bytes in 1..40 {
            let (_, document) = read_kept(b"{\"kept\": [\n1,\n{\"a\":\n  oops}]}", read_bytes);
            assert_eq!(format!("{:#}", document.unwrap_err()), "line 4, byte 22: expected value");
        }
    }
}
