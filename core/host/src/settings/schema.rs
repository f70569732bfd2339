//! Makes `configs/schema.json` from [`Settings`], and keeps the committed file current.

#![expect(dead_code, reason = "these types only describe")]

use std::collections::BTreeMap;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use super::Settings;

pub type Scalars = BTreeMap<String, Scalar>;
pub type Options = BTreeMap<String, Scalars>;

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Scalar {
    Switch(bool),
    Number(i64),
    Text(String),
}

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum TextOrNumber {
    Text(String),
    Number(f64),
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum Names {
    One(String),
    Several(Vec<String>),
}

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Section {
    /// Start from these: a profile, a shipped configuration, or a .toml file
    extends: Option<Names>,
    #[serde(flatten)]
    settings: Settings,
}

/// Settings for `prof run -c`
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Configuration {
    /// Named sets of settings, for `extends` and `--profile`
    profiles: Option<BTreeMap<String, Section>>,
    /// What to run, in this order; `--job` picks some
    jobs: Option<BTreeMap<String, Section>>,
    #[serde(flatten)]
    top: Section,
}

/// TOML has no null, and a key that is left out takes what is below it, not a default.
fn for_toml(schema: &mut schemars::Schema) {
    schema.remove("default");
    for key in ["type", "anyOf"] {
        if let Some(choices) = schema.get_mut(key).and_then(|it| it.as_array_mut()) {
            choices.retain(|choice| choice != "null" && choice["type"] != "null");
        }
    }
}

#[test]
fn the_committed_schema_is_current() {
    let generator = SchemaSettings::draft07().with_transform(RecursiveTransform(for_toml));
    let schema = generator.into_generator().into_root_schema_for::<Configuration>();
    let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../configs/schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &text).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap();
    assert!(committed == text, "run `UPDATE_SCHEMA=1 cargo test -p prof-host schema`");
}
