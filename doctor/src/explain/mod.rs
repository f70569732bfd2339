//! Names the causes of what a log shows.

mod lines;
mod scanner;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, BufRead};
use std::sync::LazyLock;

use prof_abi::{Finding, Severity};
use serde::Deserialize;

use crate::catalogue::{self, Kind, Rule, built_in};
use scanner::{Scanner, Sighting};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ambiguous {
    rule: Rule,
    candidates: Vec<String>,
}

static CLUES: LazyLock<BTreeMap<String, String>> =
    LazyLock::new(|| built_in(include_str!("../../catalogue/clues.toml")));

fn ambiguous() -> &'static [Ambiguous] {
    static FILE: LazyLock<BTreeMap<String, Vec<Ambiguous>>> =
        LazyLock::new(|| built_in(include_str!("../../catalogue/ambiguous.toml")));
    &FILE["message"]
}

/// The pattern that a term of a rule stands for.
fn pattern(term: &str) -> &str {
    let term = term.strip_prefix('!').unwrap_or(term);
    term.strip_prefix('@').map_or(term, |name| &CLUES[name])
}

fn patterns() -> Vec<&'static str> {
    let rules = catalogue::kinds().flat_map(|kind| kind.certain.iter().chain(&kind.likely));
    let terms = rules.chain(ambiguous().iter().map(|message| &message.rule)).flatten();
    terms.map(|term| pattern(term)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// What a log holds, as far as any rule cares.
pub(crate) struct Reading(HashMap<&'static str, Sighting>);

impl Reading {
    pub fn of(log: impl BufRead) -> io::Result<Self> {
        static SCANNER: LazyLock<Scanner> = LazyLock::new(|| Scanner::new(patterns()));
        SCANNER.scan(log).map(Self)
    }

    /// The lines that make `rule` hold, its main message first.
    fn lines(&self, rule: &Rule) -> Option<Vec<&Sighting>> {
        let mut lines = Vec::new();
        for term in rule {
            match (self.0.get(pattern(term)), term.starts_with('!')) {
                (Some(line), false) => lines.push(line),
                (None, true) => {}
                _ => return None,
            }
        }
        Some(lines)
    }

    /// The kinds that a rule names: the certain before the likely, then in the order of the log,
    /// since later failures tend to follow from the first.
    pub fn causes(&self) -> Vec<Finding> {
        let judge = |kind: &Kind| {
            let best =
                |rules: &[Rule]| rules.iter().filter_map(|r| self.lines(r)).max_by_key(Vec::len);
            let certain = best(&kind.certain).map(|lines| (false, lines));
            let (doubt, lines) = certain.or_else(|| Some((true, best(&kind.likely)?)))?;
            let mut finding = kind.finding().seen_all(quotes(&lines));
            if doubt {
                finding.summary.push_str(" (likely)");
            }
            Some(((doubt, lines[0].line), finding.advise(&kind.cause).advise(&kind.fix)))
        };
        let mut found: Vec<_> = catalogue::kinds().filter_map(judge).collect();
        found.sort_by_key(|(rank, _)| *rank);
        catalogue::root_causes(found.into_iter().map(|(_, finding)| finding).collect())
    }

    /// The possible causes of the first message that does not name its own.
    fn candidates(&self) -> Vec<Finding> {
        let seen =
            ambiguous().iter().filter_map(|message| Some((message, self.lines(&message.rule)?)));
        let Some((message, lines)) =
            seen.min_by_key(|(_, lines)| (lines[0].line, Reverse(lines.len())))
        else {
            return Vec::new();
        };
        let count = message.candidates.len();
        let describe = |(index, kind): (usize, &Kind)| {
            let summary = format!("{} (candidate {} of {count})", kind.summary, index + 1);
            let tell = kind.tell.iter().map(|tell| format!("Its sign: {tell}"));
            let finding = Finding::error(&kind.id, summary).seen_all(quotes(&lines));
            tell.fold(finding, Finding::advise).advise(&kind.fix)
        };
        message
            .candidates
            .iter()
            .filter_map(|id| catalogue::kind(id))
            .enumerate()
            .map(describe)
            .collect()
    }
}

fn quotes(lines: &[&Sighting]) -> Vec<String> {
    let in_order: BTreeSet<_> = lines.iter().collect();
    in_order.iter().map(|seen| format!("line {}: {}", seen.line, seen.text)).collect()
}

/// The causes that `log` points to, best first. It is read once, in bounded memory.
pub fn explain(log: impl BufRead) -> io::Result<Vec<Finding>> {
    let reading = Reading::of(log)?;
    let causes = reading.causes();
    if causes.iter().any(|cause| cause.severity == Severity::Error) {
        return Ok(causes);
    }
    Ok([reading.candidates(), causes].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_is_lower_case_and_begins_with_text_to_search_for() {
        for pattern in patterns() {
            let unescaped = pattern.replace(r"\S", "");
            assert_eq!(unescaped, unescaped.to_lowercase());
            let openings = scanner::openings(pattern);
            assert!(
                !openings.is_empty() && openings.iter().all(|text| text.len() > 1),
                "{pattern}"
            );
        }
    }

    #[test]
    fn every_candidate_says_how_to_tell_it_from_the_others() {
        for id in ambiguous().iter().flat_map(|message| &message.candidates) {
            assert!(catalogue::kind(id).is_some_and(|kind| kind.tell.is_some()), "{id}");
        }
    }
}
