//! The variables that decide which GPUs the HSA runtime shows, and as what. They hold for HIP and
//! AMD's OpenCL too.

use prof_abi::{Finding, Severity};

use super::{assignment, rocm_ceiling};
use crate::facts::System;
use crate::facts::gpus::{Node, OVERRIDE, ROCR_LIST, select};
use crate::facts::target::Target;

pub fn check(system: &System) -> Vec<Finding> {
    let nodes = system.usable_nodes();
    // The runtime reads the override of every GPU before it hides any.
    let mut overrides: Vec<_> =
        nodes.iter().filter_map(|n| Some((system.override_for(n)?, n.target))).collect();
    overrides.extend(
        system
            .variable(OVERRIDE)
            .filter(|_| nodes.is_empty())
            .map(|to| ((OVERRIDE.into(), to), None)),
    );
    let ceiling = if nodes.is_empty() { Severity::Warning } else { Severity::Error };

    let bad = overrides.iter().filter_map(|((name, value), real)| malformed(name, value, *real));
    let mut findings: Vec<_> = bad.map(|finding| finding.at_most(ceiling)).collect();
    findings.extend(device_list(system, &nodes).map(|list| list.at_most(rocm_ceiling(system))));
    findings.extend(system.visible_nodes().into_iter().filter_map(|node| overridden(system, node)));
    findings
}

fn malformed(name: &str, value: &str, real: Option<Target>) -> Option<Finding> {
    if Target::from_override(value).is_some() {
        return None;
    }
    let finding = Finding::error(
        "gfx-override-malformed",
        format!("{name} is not three numbers, so the HSA runtime cannot start"),
    )
    .seen(assignment(name, value));
    let useful = |meant: &Target| real.is_none_or(|real| real != *meant && real.runs(*meant));
    Some(match Target::guess(value).filter(useful) {
        Some(meant) => finding
            .advise(format!("{meant} is written so:"))
            .command(format!("export {name}={}", meant.as_override())),
        None => finding.command(format!("unset {name}")),
    })
}

fn overridden(system: &System, node: &Node) -> Option<Finding> {
    let (name, value) = system.override_for(node)?;
    let (real, claimed) = (node.target?, Target::from_override(&value)?);
    let finding = |severity, summary| {
        Finding::new(severity, "gfx-override-wrong", summary)
            .seen(assignment(&name, &value))
            .seen(format!("the driver says that the GPU at {} is {real}", node.address))
    };
    if real == claimed {
        return None;
    }
    if real.runs(claimed) {
        let summary =
            format!("{name} passes the {real} off as {claimed}, which is of the same family");
        return Some(
            finding(Severity::Note, summary)
                .advise("Nothing, unless programs fault: then unset it."),
        );
    }
    let helped = |other: &&&Node| other.target.is_some_and(|t| t != claimed && t.runs(claimed));
    let mut finding = finding(
        Severity::Error,
        format!("{name} passes the {real} off as {claimed}, whose code it cannot run"),
    )
    .command(format!("unset {name}"));
    for other in system.visible_nodes().iter().filter(helped) {
        finding = finding.command(format!(
            "export {OVERRIDE}_{}={}",
            other.number,
            claimed.as_override()
        ));
    }
    Some(finding)
}

fn device_list(system: &System, nodes: &[&Node]) -> Option<Finding> {
    let list = system.variable(ROCR_LIST).filter(|_| !nodes.is_empty())?;
    let (chosen, stop) = select(&list, nodes);
    let finding = match (chosen.len(), stop) {
        (0, _) => Finding::error("env-visible-hides", format!("{ROCR_LIST} hides every GPU")),
        (count, Some(entry)) if count < nodes.len() => {
            let summary = format!("{ROCR_LIST} is read only up to its entry {entry:?}");
            Finding::warning("env-visible-hides", summary)
        }
        _ => return None,
    };
    let choices =
        nodes.iter().enumerate().map(|(index, node)| format!("GPU {index} is the {}", node.name()));
    Some(
        finding
            .seen(assignment(ROCR_LIST, &list))
            .seen_all(choices)
            .advise("List some of those numbers, or show all GPUs:")
            .command(format!("unset {ROCR_LIST}")),
    )
}
