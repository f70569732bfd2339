//! Findings as text for a terminal, and as JSON.

use colored::Colorize;
use prof_abi::{Finding, Severity};
use prof_analyze::names::printable;
use serde_json::{Value, json};

use crate::catalogue;
use crate::diagnosis::{Diagnosis, State, Verdict};

/// One paragraph for each finding, with empty lines between them.
pub fn render(findings: &[Finding]) -> String {
    findings.iter().map(paragraph).collect::<Vec<_>>().join("\n")
}

/// Each finding with its kind's `cause`, and the `commands` of its fix on their own.
pub fn findings_as_json(findings: &[Finding]) -> Value {
    let describe = |finding: &Finding| {
        let mut object = json!(finding);
        object["cause"] = json!(catalogue::kind(&finding.id).map(|kind| &kind.cause));
        object["commands"] = finding.fix.lines().filter_map(Finding::command_on).collect();
        object
    };
    findings.iter().map(describe).collect()
}

fn paragraph(finding: &Finding) -> String {
    let id = printable(&finding.id);
    let label = match finding.severity {
        Severity::Error => format!("error[{id}]").red(),
        Severity::Warning => format!("warning[{id}]").yellow(),
        Severity::Note => format!("note[{id}]").cyan(),
    };
    let mut text = format!("{}: {}\n", label.bold(), printable(&finding.summary).bold());
    let mut section = |heading: &str, lines: Vec<String>| {
        for (index, line) in lines.iter().enumerate() {
            let heading = if index == 0 { heading } else { "" };
            text += &format!("  {} {line}\n", format!("{heading:5}").dimmed());
        }
    };
    section("seen:", finding.evidence.iter().map(|line| printable(line)).collect());
    let fix_line = |line| match Finding::command_on(line) {
        Some(command) => format!("  {}", printable(command).green()),
        None => printable(line),
    };
    section("fix:", finding.fix.lines().map(fix_line).collect());
    text
}

/// The verdicts, the findings, and one line that sums up.
pub fn render_diagnosis(diagnosis: &Diagnosis) -> String {
    let Diagnosis { findings, backends, program, .. } = diagnosis;
    let mut text =
        program.iter().map(|path| format!("program  {}\n", printable(path))).collect::<String>();
    text.extend(backends.iter().map(|backend| verdict(backend, program.is_some())));
    if !findings.is_empty() {
        text += &format!("\n{}", render(findings));
    }
    let count = |severity, noun| match findings.iter().filter(|f| f.severity == severity).count() {
        0 => None,
        1 => Some(format!("1 {noun}")),
        count => Some(format!("{count} {noun}s")),
    };
    let counts = [count(Severity::Error, "error"), count(Severity::Warning, "warning")];
    let counts: Vec<_> = counts.into_iter().flatten().collect();
    match counts.is_empty() {
        true => text + "\nNo problems found.\n",
        false => text + &format!("\nFound {}.\n", counts.join(" and ")),
    }
}

fn verdict(backend: &Verdict, for_program: bool) -> String {
    let state = match backend.verdict {
        State::Ready => "ready  ".green(),
        State::Limited => "limited".yellow(),
        State::Absent => "absent ".dimmed(),
    };
    let mut lines: Vec<_> = backend.reason.iter().cloned().collect();
    lines.extend(backend.devices.iter().map(|device| {
        let marks = [(device.software, " (CPU)"), (!backend.probed, " (not tried)")];
        marks
            .iter()
            .filter(|(applies, _)| *applies)
            .fold(device.name.clone(), |name, (_, mark)| name + mark)
    }));
    lines.extend(backend.runtime.iter().map(|runtime| match &runtime.used {
        Some(how) => format!("{} ({how})", runtime.path),
        None if for_program => format!("{} (not seen in the program)", runtime.path),
        None => runtime.path.clone(),
    }));
    let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
    format!("{:8} {state}  {}\n", printable(&backend.name), lines.join(&format!("\n{:18}", "")))
}
