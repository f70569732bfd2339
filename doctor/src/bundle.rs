//! The file for bug reports: every fact that a diagnosis used, without personal names or credentials.

use std::io::Read;
use std::path::Path;

use prof_capture::redact_text;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::diagnosis::{Diagnosis, Probing};
use crate::facts::user::Personal;
use crate::facts::{Answer, Query, System, json, reason};
use crate::probes::Probes;

const FORMAT: u32 = 1;
const MOST_BYTES: usize = 16 << 20;
/// Checks compare the items of some lists with each other.
const MOST_ITEMS: usize = 4096;

/// Names that say nothing about a person, and that paths and files hold for other reasons.
const IMPERSONAL: &str = "root user admin host localhost ubuntu debian fedora arch centos linux amd amdgpu \
    rocm gpu hip hsa opencl vulkan cuda nvidia intel render video dev lib sys opt usr etc bin node home python \
    docker container read list find link path text name";

#[derive(Serialize, Deserialize)]
struct Bundle {
    prof_bundle: u32,
    prof_version: String,
    /// For whoever reads the file. `--root` works them out again from the rest.
    diagnosis: Value,
    probes: Probes,
    facts: Vec<(Query, Answer)>,
}

/// The text of the bundle for a diagnosis that was made on `system`, after [`System::redact_variables`].
pub fn write(system: &System, diagnosis: &Diagnosis) -> Result<String, String> {
    let mut bundle = json(Bundle {
        prof_bundle: FORMAT,
        prof_version: env!("CARGO_PKG_VERSION").into(),
        diagnosis: json(diagnosis)?,
        probes: diagnosis.probes.clone(),
        facts: system.answers().clone().into_iter().collect(),
    })?;
    // A probe runs with the real environment, and may print it.
    for part in ["diagnosis", "probes"] {
        edit_strings(&mut bundle[part], &|text| *text = redact_text(text));
    }
    for (name, with) in replacements(system.personal_words()) {
        edit_strings(&mut bundle, &|text| *text = replace_word(text, &name, with));
    }
    Ok(format!("{bundle:#}\n"))
}

pub fn read(path: &Path) -> Result<(System, Probing<'static>), String> {
    let mut file = Vec::new();
    let opened = std::fs::File::open(path).map_err(reason)?;
    opened.take(MOST_BYTES as u64 + 1).read_to_end(&mut file).map_err(reason)?;
    if file.len() > MOST_BYTES {
        return Err("it is larger than a bundle's limit of 16 MiB".into());
    }
    let foreign = "it is neither a directory nor a file from `prof doctor --bundle`";
    let bundle: Value = serde_json::from_slice(file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&file))
        .map_err(|error| format!("{foreign} ({error})"))?;
    if bundle["prof_bundle"].as_u64().ok_or(foreign)? > FORMAT.into() {
        return Err(format!("it was written by the newer prof {}", bundle["prof_version"]));
    }
    let bundle =
        Bundle::deserialize(bundle).map_err(|error| format!("the bundle is damaged ({error})"))?;
    if bundle.facts.iter().filter_map(|(_, answer)| answer.as_ref().ok()).any(has_long_list) {
        return Err(format!("one of its facts has more than {MOST_ITEMS} items"));
    }
    Ok((System::recorded(bundle.facts.into_iter().collect()), Probing::Recorded(bundle.probes)))
}

fn has_long_list(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.len() > MOST_ITEMS || items.iter().any(has_long_list),
        Value::Object(fields) => fields.values().any(has_long_list),
        _ => false,
    }
}

/// Queries and answers are changed alike, so they still fit each other afterwards.
fn replacements(Personal { user, login, home, host }: Personal) -> Vec<(String, &'static str)> {
    let home = home.trim_end_matches('/');
    let short_host = host.split('.').next().unwrap_or_default();
    let names = [(host.as_str(), "HOST"), (short_host, "HOST"), (&user, "USER"), (&login, "USER")];
    let personal = names
        .into_iter()
        .filter(|(name, _)| !IMPERSONAL.split_whitespace().any(|word| word == *name));
    // A home such as `/` or `/opt` also begins the paths that checks ask for by name.
    let home = (home.matches('/').count() > 1 && !home.starts_with("/opt/rocm"))
        .then_some((home, "/home/USER"));
    let all = home.into_iter().chain(personal).filter(|(text, _)| !text.is_empty());
    all.map(|(text, with)| (text.into(), with)).collect()
}

/// Replaces `name` wherever it is not part of a longer word.
fn replace_word(text: &str, name: &str, with: &str) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(name) {
        let end = start + name.len();
        let joined = text[..start].ends_with(char::is_alphanumeric) && !name.starts_with('/')
            || text[end..].starts_with(char::is_alphanumeric);
        if !joined {
            result.extend([&text[done..start], with]);
            done = end;
        }
    }
    result + &text[done..]
}

fn edit_strings(value: &mut Value, edit: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| edit_strings(field, edit)),
        _ => {}
    }
}
