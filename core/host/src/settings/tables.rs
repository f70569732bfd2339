//! The settings that have one shape as flags and another in a file.

use std::collections::BTreeMap;

use prof_abi::OptionValue;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::normal_key;

/// A value for a backend's option. It is checked once the plugins are loaded.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub backend: String,
    pub option: String,
    pub value: OptionValue,
    /// The flag, or the file and line, for error messages.
    pub origin: String,
    /// Where it is in its file.
    pub(crate) offset: usize,
}

impl Choice {
    pub(super) fn from_flag(text: &str) -> Result<Self, String> {
        let parts =
            text.split_once('=').and_then(|(key, value)| Some((key.split_once('.')?, value)));
        let ((backend, option), value) = parts.ok_or("write it as BACKEND.OPTION=VALUE")?;
        let (value, origin) = (OptionValue::Text(value.into()), format!("--set {text}"));
        Ok(Self {
            backend: normal_key(backend),
            option: normal_key(option),
            value,
            origin,
            offset: 0,
        })
    }
}

pub fn as_text(value: &OptionValue) -> String {
    match value {
        OptionValue::Switch(on) => on.to_string(),
        OptionValue::Number(number) => number.to_string(),
        OptionValue::Text(text) => text.clone(),
    }
}

/// `[options.BACKEND]`.
pub(super) mod choices {
    use toml::Spanned;

    use super::*;

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Choice>, D::Error> {
        let backends =
            BTreeMap::<String, BTreeMap<Spanned<String>, OptionValue>>::deserialize(from)?;
        let choices = backends.into_iter().flat_map(|(backend, values)| {
            values.into_iter().map(move |(option, value)| Choice {
                backend: backend.clone(),
                offset: option.span().start,
                option: option.into_inner(),
                value,
                origin: String::new(),
            })
        });
        Ok(choices.collect())
    }

    pub fn serialize<S: Serializer>(choices: &[Choice], to: S) -> Result<S::Ok, S::Error> {
        let mut backends = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Choice { backend, option, value, .. } in choices {
            backends.entry(backend).or_default().insert(option, value);
        }
        backends.serialize(to)
    }
}

/// `[environment]`.
pub(super) mod variables {
    use super::*;

    pub fn from_flag(text: &str) -> Result<(String, String), String> {
        let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
        parts
            .map(|(name, value)| (name.into(), value.into()))
            .ok_or_else(|| "write it as NAME=VALUE".into())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Vec<(String, String)>, D::Error> {
        let table = BTreeMap::<String, OptionValue>::deserialize(from)?;
        if let Some(name) = table.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(D::Error::custom(format!("`{name}` cannot be the name of a variable")));
        }
        Ok(table.into_iter().map(|(name, value)| (name, as_text(&value))).collect())
    }

    pub fn serialize<S: Serializer>(
        variables: &[(String, String)],
        to: S,
    ) -> Result<S::Ok, S::Error> {
        BTreeMap::from_iter(variables.iter().cloned()).serialize(to)
    }
}

/// `command`.
pub(super) mod words {
    use std::ffi::OsString;

    use super::*;

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<OsString>, D::Error> {
        let words = Vec::<String>::deserialize(from).map_err(|_| {
            D::Error::custom(r#"write the command as a list of words: ["./app", "--size", "4"]"#)
        })?;
        Ok(words.into_iter().map(OsString::from).collect())
    }

    pub fn serialize<S: Serializer>(words: &[OsString], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(words.iter().map(|word| word.to_string_lossy()))
    }
}
