//! What AMD's own profilers need, checked when one of them is the program.

use prof_abi::{Finding, shell_word};

use super::{HSA_RUNTIME, assignment, loading};
use crate::facts::{System, file_name, folder};

const CAP_SYS_PTRACE: u64 = 1 << 19;
const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;

pub fn check(system: &System) -> Vec<Finding> {
    let Some(tool) = system.program().and_then(|program| system.real_path(&program.command)) else {
        return Vec::new();
    };
    let found = match system.command_name().as_str() {
        "rocprofv3" => {
            let library =
                format!("{}/lib/rocprofiler-sdk/librocprofiler-sdk-tool.so", folder(folder(&tool)));
            let unversioned =
                loading::opening(system, &library).filter(|f| f.id == "lib-unversioned-name");
            vec![
                unversioned,
                registration(system),
                perfmon(system),
                decoder(system),
                attach(system),
            ]
        }
        "rocprof-compute" | "omniperf" => {
            vec![locale(system), requirements(system, &tool), perfmon(system)]
        }
        "RadeonDeveloperPanel" | "RadeonDeveloperService" | "RadeonDeveloperServiceCLI" => {
            vec![panel(system)]
        }
        _ => Vec::new(),
    };
    found.into_iter().flatten().collect()
}

fn registration(system: &System) -> Option<Finding> {
    let finding =
        Finding::error("prof-no-register", "rocprofv3 will not see this runtime's kernels");
    for (name, off) in [
        ("ROCPROFILER_REGISTER_ENABLED", &["0", "off", "false", "no"][..]),
        ("HSA_TOOLS_DISABLE_REGISTER", &["1"]),
    ] {
        if let Some(value) =
            system.variable(name).filter(|value| off.contains(&value.to_lowercase().as_str()))
        {
            return Some(finding.seen(assignment(name, &value)).command(format!("unset {name}")));
        }
    }
    let runtime = system.runtime(HSA_RUNTIME)?.path;
    let linked = system
        .binary(&runtime)
        .ok()?
        .needed
        .iter()
        .any(|name| name.starts_with("librocprofiler-register"));
    (!linked).then(|| finding.seen(format!("{runtime} is not linked with librocprofiler-register")))
}

fn perfmon(system: &System) -> Option<Finding> {
    (system.user().capabilities & (CAP_PERFMON | CAP_SYS_ADMIN) == 0).then(|| {
        Finding::note(
            "perm-perfmon",
            "Device-wide counters need a capability that this process lacks",
        )
        .seen("neither CAP_PERFMON nor CAP_SYS_ADMIN is in effect")
    })
}

fn decoder(system: &System) -> Option<Finding> {
    system.installed("librocprof-trace-decoder.so*").is_empty().then(|| {
        Finding::note("lib-trace-decoder", "Thread trace (--att) will not work")
            .seen("librocprof-trace-decoder.so is not installed")
    })
}

fn attach(system: &System) -> Option<Finding> {
    let file = "/proc/sys/kernel/yama/ptrace_scope";
    let scope = system.read(file).ok().filter(|scope| scope.trim() != "0")?;
    (system.user().capabilities & CAP_SYS_PTRACE == 0).then(|| {
        Finding::note("prof-attach", "Attaching to a running process (--attach) will be denied")
            .seen(format!("{file} is {}, and CAP_SYS_PTRACE is not in effect", scope.trim()))
    })
}

fn locale(system: &System) -> Option<Finding> {
    let installed = system.exists("/usr/lib/locale/en_US.*8")
        || system.holds("/usr/lib/locale/locale-archive", "en_US.utf8");
    (!installed).then(|| {
        Finding::error("env-locale", "rocprof-compute needs the en_US.UTF-8 locale")
            .seen("it is not in /usr/lib/locale")
            .command(system.install_command("locales"))
            .command("sudo localedef -i en_US -f UTF-8 en_US.UTF-8")
    })
}

fn requirements(system: &System, tool: &str) -> Option<Finding> {
    let file = format!("{}/requirements.txt", folder(tool));
    let package = |text: &str| {
        text.chars()
            .take_while(|c| c.is_alphanumeric() || "_-.".contains(*c))
            .collect::<String>()
            .to_lowercase()
            .replace(['-', '.'], "_")
    };
    let sites = system.python_folders();
    let present = sites.iter().flat_map(|site| system.find(&format!("{site}/*-info")));
    let present: Vec<_> = present
        .map(|path| package(file_name(&path).split('-').next().unwrap_or_default()))
        .collect();
    let mut lacking: Vec<_> = system.read(&file).ok()?.lines().map(package).collect();
    lacking.retain(|name| !name.is_empty() && !present.contains(name));
    (!lacking.is_empty()).then(|| {
        Finding::error("ver-python-env", "This Python lacks packages that rocprof-compute needs")
            .seen(format!("{file} asks for {}", lacking.join(", ")))
            .command(
                "python3 -m venv ~/rocprof-compute-env && . ~/rocprof-compute-env/bin/activate",
            )
            .command(format!("pip install -r {}", shell_word(&file)))
    })
}

fn panel(system: &System) -> Option<Finding> {
    let folders =
        ["/etc/vulkan/icd.d", "/usr/share/vulkan/icd.d", "/opt/amdgpu-pro/etc/vulkan/icd.d"];
    (!folders.iter().any(|at| system.exists(&format!("{at}/amd_*icd*.json")))).then(|| {
        Finding::error(
            "rgp-not-detected",
            "The Developer Panel will see no programs on this machine",
        )
        .seen("no PAL-based Vulkan driver (amd_icd64.json) is installed")
    })
}
