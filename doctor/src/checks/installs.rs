//! Whether the paths that name a ROCm install agree, and its caches can be used.

use prof_abi::{Finding, shell_word};

use super::{HSA_RUNTIME, assignment};
use crate::facts::{Query, System, folder};

pub fn check(system: &System) -> Vec<Finding> {
    let mut findings: Vec<_> =
        ["ROCM_PATH", "HIP_PATH"].iter().filter_map(|name| prefix(system, name)).collect();
    findings.extend(
        [dangling_link(system), bundled(system), kernel_cache(system)].into_iter().flatten(),
    );
    findings
}

/// The install whose runtime would be loaded.
fn in_use(system: &System) -> Option<String> {
    let runtime = system.real_path(&system.runtime(HSA_RUNTIME)?.path)?;
    Some(
        runtime
            .rsplit_once("/lib/")
            .or(runtime.rsplit_once("/lib64/"))?
            .0
            .trim_end_matches("/hsa")
            .into(),
    )
}

fn prefix(system: &System, name: &str) -> Option<Finding> {
    let value = system.variable(name).filter(|value| !value.is_empty())?;
    let used = in_use(system).filter(|_| system.bundled(HSA_RUNTIME).is_none());
    let summary = match (system.real_path(&value), &used) {
        (None, _) => format!("{name} names a directory that does not exist"),
        (Some(named), Some(used))
            if named != *used && system.exists(&format!("{named}/lib*/{HSA_RUNTIME}.so*")) =>
        {
            format!("{name} names another ROCm than the one that is loaded, {used}")
        }
        _ => return None,
    };
    let command =
        used.map_or(format!("unset {name}"), |used| format!("export {}", assignment(name, &used)));
    Some(Finding::warning("lib-rocm-path", summary).seen(assignment(name, &value)).command(command))
}

fn dangling_link(system: &System) -> Option<Finding> {
    let target = system.link("/opt/rocm").filter(|_| !system.exists("/opt/rocm"))?;
    let finding =
        Finding::warning("lib-rocm-path", "/opt/rocm is a link to an install that is gone")
            .seen(format!("/opt/rocm -> {target}"));
    Some(match system.find("/opt/rocm-*/lib").last() {
        Some(newest) => {
            finding.command(format!("sudo ln -sfn {} /opt/rocm", shell_word(folder(newest))))
        }
        None => finding.command("sudo rm /opt/rocm"),
    })
}

fn bundled(system: &System) -> Option<Finding> {
    let own = system.bundled(HSA_RUNTIME)?;
    let finding =
        Finding::note("ver-bundled-runtime", "This Python environment brings its own ROCm")
            .seen(&own);
    let other = system
        .installed(&format!("{HSA_RUNTIME}.so.1"))
        .into_iter()
        .find(|path| folder(path) != folder(&own));
    Some(finding.seen_all(other.map(|path| format!("the system has {path}"))).advise(
        "Nothing for prof, which hooks the copy that is loaded. rocprof must come from the same packages as the wheel.",
    ))
}

fn kernel_cache(system: &System) -> Option<Finding> {
    system.runtime("libMIOpen")?;
    let home = system.variable("HOME").unwrap_or_default();
    let places =
        [("MIOPEN_USER_DB_PATH", ".config/miopen"), ("MIOPEN_CUSTOM_CACHE_DIR", ".cache/miopen")];
    let trouble = |(name, default): &(&str, &str)| {
        let path = system.variable(name).unwrap_or(format!("{home}/{default}"));
        if system.ask(Query::Writable(path.clone())) == Ok(false) {
            return Some(format!("{path} cannot be written"));
        }
        let network: Option<String> = system.ask(Query::NetworkFileSystem(path.clone())).ok()?;
        Some(format!("{path} is on {}, where its locks often fail", network?))
    };
    let seen: Vec<_> = places.iter().filter_map(trouble).collect();
    (!seen.is_empty()).then(|| {
        Finding::warning("perm-cache-dir", "MIOpen may not be able to use its kernel cache")
            .seen_all(seen)
            .command("export MIOPEN_USER_DB_PATH=\"$(mktemp -d)\"")
            .command("export MIOPEN_CUSTOM_CACHE_DIR=\"$MIOPEN_USER_DB_PATH\"")
    })
}
