//! The tool libraries that the runtime is told to load.

use prof_abi::{Finding, Machine, Severity, shell_word};

const LIST: &str = "HSA_TOOLS_LIB";
const SOFT_CP: &str = "libhsa-runtime-tools64";
const OTHER_PROFILERS: [&str; 7] = [
    "librocprof",
    "libroctracer",
    "libtracer_tool",
    "libomnitrace",
    "librpd_tracer",
    "libRCP",
    "libTAU",
];

/// Split at spaces, except between double quotes.
fn entries(machine: Machine) -> Vec<String> {
    let list = machine.variable(LIST).unwrap_or_default();
    let pieces = list.split('"').enumerate().flat_map(|(index, piece)| match index % 2 {
        0 => piece.split(' ').collect(),
        _ => vec![piece],
    });
    pieces.filter(|entry| !entry.is_empty()).map(String::from).collect()
}

fn without(machine: Machine, entry: &str) -> String {
    let others = entries(machine).into_iter().filter(|other| other != entry);
    let quoted =
        others.map(|other| if other.contains(' ') { format!("\"{other}\"") } else { other });
    match quoted.collect::<Vec<_>>().join(" ") {
        rest if rest.is_empty() => format!("unset {LIST}"),
        rest => format!("export {LIST}={}", shell_word(&rest)),
    }
}

fn soft_cp_and_conflicts(machine: Machine) -> Vec<Finding> {
    let emulation =
        entries(machine).into_iter().find(|entry| entry.contains(SOFT_CP)).map(|entry| {
            Finding::warning("emu-soft-cp", "The old compute profiler's queue emulation is loaded")
                .seen(format!("{LIST} has {entry}"))
                .command(without(machine, &entry))
        });
    emulation.into_iter().chain(conflict(machine)).collect()
}

pub fn survey(machine: Machine, runtime: Option<&str>) -> Vec<Finding> {
    let judge = |entry: &String| {
        unloadable(machine, entry, runtime).or_else(|| foreign(machine, entry, runtime?))
    };
    let mut findings: Vec<_> = entries(machine).iter().filter_map(judge).collect();
    findings.extend(emulation(machine, runtime).into_iter().chain(soft_cp_and_conflicts(machine)));
    findings
}

fn resolve(machine: Machine, entry: &str, runtime: Option<&str>) -> Option<String> {
    runtime
        .and_then(|runtime| machine.library_from(entry, runtime))
        .or_else(|| machine.library(entry))
}

/// The program runs in both cases, without the tool.
fn unloadable(machine: Machine, entry: &str, runtime: Option<&str>) -> Option<Finding> {
    let path = resolve(machine, entry, runtime);
    let finding = |what| {
        Finding::warning("lib-tool-load-failed", format!("{entry}, named in {LIST}, {what}"))
    };
    let finding = match machine.load_problem(path.as_deref().unwrap_or(entry)) {
        Some(problem) if problem.severity == Severity::Error => {
            finding("cannot be loaded").seen_all(problem.evidence)
        }
        _ if machine.contains(path.as_ref()?, "OnLoad\0") == Ok(false) => {
            finding("is not an HSA tool").seen(format!("{} has no OnLoad function", path?))
        }
        _ => return None,
    };
    Some(match entry.contains(':') {
        true => finding.advise("The list is split at spaces, not at colons:").command(format!(
            "export {LIST}={}",
            shell_word(&machine.variable(LIST)?.replace(':', " "))
        )),
        false => finding.command(without(machine, entry)),
    })
}

/// A tool from the directory of another runtime.
fn foreign(machine: Machine, entry: &str, runtime: &str) -> Option<Finding> {
    let tool = machine.real_path(&resolve(machine, entry, Some(runtime))?)?;
    let beside = format!("{}/libhsa-runtime64.so.1", tool.rsplit_once('/')?.0);
    (machine.real_path(&beside)? != machine.real_path(runtime)?).then(|| {
        Finding::warning(
            "ver-tool-runtime",
            format!("{entry}, named in {LIST}, belongs to another ROCm"),
        )
        .seen(format!("the tool is {tool}"))
        .seen(format!("the runtime is {runtime}"))
        .command(without(machine, entry))
    })
}

fn emulation(machine: Machine, runtime: Option<&str>) -> Option<Finding> {
    const NAME: &str = "HSA_EMULATE_AQL";
    let value = machine.variable(NAME).filter(|value| value != "0")?;
    let finding = match runtime.map(|path| (path, machine.contains(path, NAME))) {
        Some((path, Ok(false))) => Finding::note(
            "emu-soft-cp",
            format!("{NAME} is set, and this runtime no longer reads it"),
        )
        .seen(format!("{path} does not hold that name")),
        Some((path, Ok(true))) => {
            Finding::warning("emu-soft-cp", format!("{NAME} makes the runtime emulate its queues"))
                .seen(format!("{path} reads it"))
        }
        _ => Finding::warning(
            "emu-soft-cp",
            format!("{NAME} makes early runtimes emulate their queues"),
        ),
    };
    Some(finding.seen(format!("{NAME}={}", shell_word(&value))).command(format!("unset {NAME}")))
}

fn conflict(machine: Machine) -> Option<Finding> {
    let is_profiler = |list: &str| OTHER_PROFILERS.iter().any(|name| list.contains(name));
    let finding =
        Finding::warning("prof-tool-conflict", "Another profiler is loaded into programs");
    for name in [LIST, "ROCP_TOOL_LIBRARIES", "LD_PRELOAD"] {
        let Some(list) = machine.variable(name) else { continue };
        let (tools, rest): (Vec<_>, Vec<_>) = list
            .split([' ', ':'])
            .filter(|entry| !entry.is_empty())
            .partition(|entry| name.starts_with("ROCP") || is_profiler(entry));
        if !tools.is_empty() {
            return Some(finding.seen(format!("{name} has {}", tools.join(" "))).command(
                match rest.is_empty() {
                    true => format!("unset {name}"),
                    false => format!("export {name}={}", shell_word(&rest.join(" "))),
                },
            ));
        }
    }
    let everywhere = machine.read("/etc/ld.so.preload").ok().filter(|list| is_profiler(list))?;
    Some(finding.seen(format!("/etc/ld.so.preload has {}", everywhere.trim())))
}
