//! Advice, ranked by the time it could save. `docs/report.md` gives each rule's conditions.

mod ranks;
mod rules;
mod watch;

use serde::Serialize;

pub use ranks::is_collective;
pub use watch::{BusCopy, Evidence, Role, Sample, Watch, What};

use crate::{Job, Report};
use rules::Case;

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub id: &'static str,
    pub summary: String,
    /// An upper bound. The savings of different advice may overlap.
    pub saving_ns: u64,
    pub evidence: Vec<String>,
    pub fix: &'static str,
}

/// `evidence` has an entry for each capture.
pub fn advise(job: &Job, report: &Report, evidence: &[Evidence]) -> Vec<Advice> {
    let case = |(source, evidence)| Case::new(job, report, source, evidence);
    let cases: Vec<Case> = evidence.iter().enumerate().map(case).collect();
    let cases: Vec<&Case> = cases.iter().filter(|case| case.active_ns > 0).collect();
    let mut advice = Vec::from_iter(ranks::slow_rank(report, &cases));
    for rule in rules::ALL {
        let found = cases.iter().filter_map(|case| Some((*case, rule(case)?)));
        let mut found: Vec<_> = found.filter(|(case, it)| case.is_worth(it.saving_ns)).collect();
        found.sort_by_key(|(_, advice)| advice.saving_ns);
        let count = found.len();
        // Ranks that wait for another look idle too, so only the idleness that all share is real.
        let chosen = match found.first() {
            Some((_, first)) if first.id == rules::HOST_BOUND => {
                found.into_iter().next().filter(|_| count == cases.len())
            }
            _ => found.pop(),
        };
        let Some((case, mut chosen)) = chosen else { continue };
        if report.captures.len() > 1 {
            let (all, label) = (report.captures.len(), case.capture.label());
            chosen.evidence.push(format!("seen in {count} of {all}; the figures are {label}'s"));
        }
        advice.push(chosen);
    }
    advice.sort_by_key(|advice| std::cmp::Reverse(advice.saving_ns));
    advice
}
