//! YAML as a JSON value, with every scalar as text. The parser's own loader copies what an alias
//! names without limit, so that a few lines could fill the memory.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::MAX_FILE_BYTES;

const MAX_DEPTH: usize = 8;
/// Each can nest the last one deeper.
const MAX_ANCHORS: usize = 100;

pub fn parse(text: &str) -> Result<Value> {
    let mut reader =
        Reader { parser: Parser::new_from_str(text), anchors: HashMap::new(), size: 0 };
    let root = reader.node(0)?;
    ensure!(reader.node(0)?.is_none(), "it holds more than one YAML document");
    Ok(root.unwrap_or_default())
}

struct Reader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// Each with its size.
    anchors: HashMap<usize, (Value, usize)>,
    size: usize,
}

impl Reader<'_> {
    /// `None` at the end of a list, a table or the text.
    fn node(&mut self, depth: usize) -> Result<Option<Value>> {
        let (event, place) = self.parser.next_token()?;
        let (line, size_before) = (place.line(), self.size);
        ensure!(depth <= MAX_DEPTH, "line {line} is nested more than {MAX_DEPTH} deep");
        let (value, anchor) = match event {
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            Event::Scalar(text, style, anchor, _) => {
                self.size += text.len();
                let is_null = style == TScalarStyle::Plain && ["", "~", "null"].contains(&&*text);
                (if is_null { Value::Null } else { text.into() }, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.children(depth)?.into(), anchor),
            Event::MappingStart(anchor, _) => (table(self.children(depth)?, line)?, anchor),
            Event::Alias(anchor) => {
                let named = self.anchors.get(&anchor);
                let (value, size) = named.with_context(|| format!("line {line} holds itself"))?;
                self.size += size;
                (value.clone(), 0)
            }
            _ => return self.node(depth),
        };
        self.size += 1;
        ensure!(
            self.size <= MAX_FILE_BYTES,
            "with its aliases written out, it is larger than 1 MiB"
        );
        if anchor != 0 {
            ensure!(self.anchors.len() < MAX_ANCHORS, "it has more than {MAX_ANCHORS} anchors");
            self.anchors.insert(anchor, (value.clone(), self.size - size_before));
        }
        Ok(Some(value))
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Value>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }
}

fn table(keys_and_values: Vec<Value>, line: usize) -> Result<Value> {
    let (mut table, mut rest) = (serde_json::Map::new(), keys_and_values.into_iter());
    while let (Some(key), Some(value)) = (rest.next(), rest.next()) {
        let key = key.as_str().with_context(|| format!("a key from line {line} is not text"))?;
        ensure!(
            table.insert(key.into(), value).is_none(),
            "`{key:.40}` is twice in the table at line {line}"
        );
    }
    // `<<: *defaults` gives the keys that the table does not have itself.
    if let Some(merged) = table.remove("<<") {
        let Value::Object(defaults) = merged else {
            anyhow::bail!("line {line}: `<<` takes one table")
        };
        defaults.into_iter().for_each(|(key, value)| _ = table.entry(key).or_insert(value));
    }
    Ok(table.into())
}
