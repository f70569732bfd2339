//! The kinds of failure, read from the files in `catalogue/`. Checks, `explain` and the manual all
//! take their causes and fixes from here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use prof_abi::{Finding, Severity};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Patterns that must all be in a log. `@name` is a shared clue, and `!` in front forbids one.
pub type Rule = Vec<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chapter {
    pub title: String,
    #[serde(rename = "kind")]
    pub kinds: Vec<Kind>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    pub id: String,
    /// When it is found in a log. A check judges each case for itself.
    severity: Option<Severity>,
    pub summary: String,
    pub cause: String,
    pub fix: String,
    /// How to tell it from other causes of the same message.
    pub tell: Option<String>,
    /// Its consequences, which are not reported beside it.
    #[serde(default)]
    explains: Vec<String>,
    #[serde(default)]
    pub(crate) certain: Vec<Rule>,
    #[serde(default)]
    pub(crate) likely: Vec<Rule>,
}

macro_rules! chapters {
    ($($name:literal),*) => { [$(include_str!(concat!("../catalogue/", $name, ".toml"))),*] };
}

const SOURCES: [&str; 13] = chapters!(
    "01-drivers",
    "02-permissions",
    "03-containers",
    "04-libraries",
    "05-versions",
    "06-targets",
    "07-environment",
    "08-emulation",
    "09-opencl",
    "10-vulkan",
    "11-profilers",
    "12-runs",
    "13-windows"
);

pub(crate) fn built_in<T: DeserializeOwned>(source: &str) -> T {
    toml::from_str(source).expect("the tests read every built-in table")
}

pub fn chapters() -> &'static [Chapter] {
    static CHAPTERS: LazyLock<[Chapter; 13]> = LazyLock::new(|| SOURCES.map(built_in));
    &*CHAPTERS
}

pub fn kinds() -> impl Iterator<Item = &'static Kind> {
    chapters().iter().flat_map(|chapter| &chapter.kinds)
}

pub fn kind(id: &str) -> Option<&'static Kind> {
    kinds().find(|kind| kind.id == id)
}

impl Kind {
    /// Whether `explain` can name it from a log.
    pub fn has_rules(&self) -> bool {
        !self.certain.is_empty() || !self.likely.is_empty()
    }

    pub(crate) fn finding(&self) -> Finding {
        Finding::new(self.severity.unwrap_or(Severity::Error), &self.id, &self.summary)
    }

    pub(crate) fn consequences(&self) -> impl Iterator<Item = &String> {
        static GROUPS: LazyLock<BTreeMap<String, Vec<String>>> =
            LazyLock::new(|| built_in(include_str!("../catalogue/groups.toml")));
        self.explains.iter().flat_map(|entry| match entry.strip_prefix('@') {
            Some(group) => &GROUPS[group][..],
            None => std::slice::from_ref(entry),
        })
    }
}

/// Whether `effect` is only a consequence of `cause`. A lesser finding explains no greater one.
pub(crate) fn explains(cause: &Finding, effect: &Finding) -> bool {
    cause.severity <= effect.severity
        && kind(&cause.id).is_some_and(|kind| kind.consequences().any(|id| *id == effect.id))
}

/// Leaves root causes, each once and with a fix, most important first and otherwise in order.
pub fn root_causes(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| finding.severity);
    let mut causes: Vec<Finding> = Vec::new();
    for finding in &findings {
        let repeats =
            |other: &Finding| (&other.id, &other.summary) == (&finding.id, &finding.summary);
        let explained = |other: &Finding| other.id != finding.id && explains(other, finding);
        if !causes.iter().any(repeats) && !findings.iter().any(explained) {
            causes.push(finding.clone());
        }
    }
    for finding in causes.iter_mut().filter(|finding| finding.fix.is_empty()) {
        finding.fix = kind(&finding.id).map(|kind| kind.fix.clone()).unwrap_or_default();
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_unique_and_consequences_form_no_circle() {
        fn descend(id: &str, path: &mut Vec<String>) {
            assert!(!path.iter().any(|earlier| earlier == id), "{path:?} leads back to {id}");
            path.push(id.into());
            let kind = kind(id).unwrap_or_else(|| panic!("{path:?}: no such kind"));
            kind.consequences().for_each(|next| descend(next, path));
            path.pop();
        }
        for Kind { id, .. } in kinds() {
            assert_eq!(kinds().filter(|other| other.id == *id).count(), 1, "{id}");
            descend(id, &mut Vec::new());
        }
    }

    #[test]
    fn a_cause_hides_its_consequences_unless_they_are_worse() {
        let ids = |findings| root_causes(findings).into_iter().map(|f| f.id).collect::<Vec<_>>();
        let effect = Finding::error("probe-failed", "");
        assert_eq!(ids(vec![effect.clone(), Finding::error("perm-device", "")]), ["perm-device"]);
        let both = ids(vec![Finding::warning("perm-device", ""), effect]);
        assert_eq!(both, ["probe-failed", "perm-device"]);
    }
}
