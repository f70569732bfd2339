//! Variables that are misspelt, ignored, obsolete, or change what would be measured.

use prof_abi::Finding;

use super::assignment;
use crate::facts::System;
use crate::variables::{self, Effect, JUDGED, Reading, Variable, leading_number};

pub fn check(system: &System) -> Vec<Finding> {
    let names = system.gpu_variables();
    let judge = |name: &String| match JUDGED.iter().find(|variable| variable.name == name) {
        Some(variable) => judge(variable, &system.variable(name)?),
        None => misspelt(system, name),
    };
    let mut findings: Vec<_> = names.iter().filter_map(judge).collect();
    if let Some(old @ ("hcc" | "nvcc")) = system.variable("HIP_PLATFORM").as_deref() {
        findings.push(
            Finding::note("env-obsolete", format!("HIP_PLATFORM={old} is an old spelling"))
                .seen(assignment("HIP_PLATFORM", old))
                .command(format!(
                    "export HIP_PLATFORM={}",
                    if old == "hcc" { "amd" } else { "nvidia" }
                )),
        );
    }
    findings
}

fn misspelt(system: &System, name: &str) -> Option<Finding> {
    let right = variables::meant(name).filter(|right| system.variable(right).is_none())?;
    let value = system.variable(name)?;
    let finding = Finding::warning(
        "env-misspelt",
        format!("Nothing reads {name}; {right} is probably meant"),
    );
    Some(
        finding
            .seen(assignment(name, &value))
            .command(format!("export {}", assignment(right, &value))),
    )
}

/// The number that the reader takes from `value`, or `None` if it passes over it.
fn level(reading: Reading, value: &str) -> Option<i64> {
    match (reading, value) {
        (Reading::Switch, "0") | (Reading::Text, "" | "0") | (Reading::Flag, "false") => Some(0),
        (Reading::Switch, "1") | (Reading::Flag, "true") | (Reading::Text, _) => Some(1),
        (Reading::Switch, _) => None,
        (Reading::Number | Reading::Flag, _) => leading_number(value),
    }
}

fn judge(&Variable { name, reading, effect }: &Variable, value: &str) -> Option<Finding> {
    let setting = assignment(name, value);
    let Some(level) = level(reading, value) else {
        let word = value.trim().trim_matches(['"', '\'']).to_lowercase();
        let off = ["0", "false", "off", "no"].contains(&word.as_str());
        let finding = Finding::warning("env-ignored-value", format!("{setting} has no effect"))
            .seen(match reading {
                Reading::Switch => format!("{name} is compared with exactly 0 and 1"),
                _ => format!("{name} is read as a number"),
            })
            .command(format!("export {name}={}", u8::from(!off)));
        // For a number, a word that means "off" has the effect that was wanted.
        return (!word.is_empty() && (reading == Reading::Switch || !off)).then_some(finding);
    };
    let finding = match effect {
        Effect::Slows { from, how } if level >= from => Finding::warning(
            "env-distorts-timing",
            format!("{name} {how}, which changes the timing"),
        ),
        Effect::SlowsWhenOff(how) if level == 0 => Finding::warning(
            "env-distorts-timing",
            format!("{setting} {how}, which changes the timing"),
        ),
        Effect::FakesDevice(how) if level != 0 || reading == Reading::Text => {
            Finding::warning("emu-no-hardware", format!("{name} {how}, so times mean nothing"))
        }
        Effect::Obsolete(why) => {
            Finding::note("env-obsolete", format!("{name} is obsolete: {why}"))
        }
        _ => return None,
    };
    Some(finding.seen(setting).command(format!("unset {name}")))
}
