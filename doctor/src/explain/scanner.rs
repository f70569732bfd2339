//! Finds the first line that each of many patterns matches, in one pass.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::literal::Extractor;

use super::lines;

const LONGEST_OPENING: usize = 14;
const QUOTED_BEFORE: usize = 120;
const QUOTED_IN_ALL: usize = 360;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting {
    pub line: u64,
    pub text: String,
}

/// The texts with which a match of `pattern` can begin.
pub fn openings(pattern: &str) -> Vec<Vec<u8>> {
    let parsed = ParserBuilder::new().unicode(false).utf8(false).build().parse(pattern);
    let parsed = parsed.expect("the tests parse every pattern");
    let mut found = Extractor::new().limit_literal_len(LONGEST_OPENING).extract(&parsed);
    found.minimize_by_preference();
    found.literals().unwrap_or_default().iter().map(|text| text.as_bytes().to_vec()).collect()
}

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the tests parse every pattern")
}

/// Patterns are in lower case and match in any case. One is compiled and tried only once a line has
/// one of its openings, and never again after it has matched.
pub struct Scanner {
    patterns: Vec<(&'static str, OnceLock<Regex>)>,
    openings: AhoCorasick,
    /// For each opening, the index of its pattern.
    owners: Vec<usize>,
}

impl Scanner {
    pub fn new(patterns: Vec<&'static str>) -> Self {
        let owned = |(index, pattern)| openings(pattern).into_iter().map(move |text| (index, text));
        let (owners, texts): (_, Vec<_>) =
            patterns.iter().copied().enumerate().flat_map(owned).unzip();
        let openings = AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(texts);
        let patterns = patterns.into_iter().map(|pattern| (pattern, OnceLock::new())).collect();
        Self { patterns, openings: openings.expect("the tests build it"), owners }
    }

    pub fn scan(&self, log: impl BufRead) -> io::Result<HashMap<&'static str, Sighting>> {
        let mut sightings: Vec<Option<Sighting>> = vec![None; self.patterns.len()];
        let (mut lower, mut suspects) = (Vec::new(), Vec::new());
        lines::for_each(log, |line, text| {
            lower.clear();
            lower.extend(text.iter().map(u8::to_ascii_lowercase));
            let hits =
                self.openings.find_overlapping_iter(&lower).map(|hit| self.owners[hit.pattern()]);
            suspects.extend(hits.filter(|&index| sightings[index].is_none()));
            suspects.sort_unstable();
            suspects.dedup();
            for index in suspects.drain(..) {
                let (pattern, regex) = &self.patterns[index];
                let found = regex.get_or_init(|| compile(pattern)).find(&lower);
                sightings[index] =
                    found.map(|found| Sighting { line, text: quote(text, found.start()) });
            }
        })?;
        let seen = self.patterns.iter().zip(sightings);
        Ok(seen.filter_map(|((pattern, _), seen)| Some((*pattern, seen?))).collect())
    }
}

fn quote(line: &[u8], at: usize) -> String {
    let start = if line.len() > QUOTED_IN_ALL { at.saturating_sub(QUOTED_BEFORE) } else { 0 };
    let end = line.len().min(start + QUOTED_IN_ALL);
    let dots = |cut| if cut { "..." } else { "" };
    let text = String::from_utf8_lossy(&line[start..end]);
    format!("{}{text}{}", dots(start > 0), dots(end < line.len()))
}
