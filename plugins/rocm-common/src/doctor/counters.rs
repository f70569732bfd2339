//! What hardware counters need. Tracing needs none of it.

use prof_abi::{Finding, Machine, Severity, shell_word};

use super::gpu_state::check_gpus;

pub(crate) const AQLPROFILE: &str = "libhsa-amd-aqlprofile64.so";
const DEBIAN_PACKAGE: &str = "libhsa-amd-aqlprofile64-1";
const ROCR: &str = "libhsa-runtime64";

pub(crate) enum Whereabouts {
    OnPath,
    /// Where the loader does not look, or only under a name with a version.
    OffPath(String),
    Nowhere,
}

/// Looks as the ROCr that the program will load does, and then where that one's own would be.
pub(crate) fn find_aqlprofile(machine: Machine) -> Whereabouts {
    let runtime = machine.runtime(ROCR).map(|runtime| runtime.path);
    let on_path = match &runtime {
        Some(runtime) => machine.library_from(AQLPROFILE, runtime),
        None => machine.library(AQLPROFILE),
    };
    if on_path.is_some() {
        return Whereabouts::OnPath;
    }
    let beside = runtime.and_then(|runtime| folder_of(machine, &runtime));
    let roots =
        beside.iter().map(|folder| format!("{folder}/..")).chain(machine.variable("ROCM_PATH"));
    let roots = roots.chain(["/opt/rocm".into(), "/opt/rocm*".into()]);
    let installed =
        roots.flat_map(|root| [format!("{root}/lib"), format!("{root}/hsa-amd-aqlprofile/lib")]);
    let searched = machine.variable("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = searched.split(':').filter(|folder| folder.starts_with('/')).map(String::from);
    let folders = searched.chain(beside.clone()).chain(installed);
    let mut copies = folders.flat_map(|folder| machine.find(&format!("{folder}/{AQLPROFILE}*")));
    let copy = copies.find(|copy| machine.real_path(copy).is_some());
    copy.map_or(Whereabouts::Nowhere, Whereabouts::OffPath)
}

fn folder_of(machine: Machine, file: &str) -> Option<String> {
    Some(machine.real_path(file)?.rsplit_once('/')?.0.into())
}

/// For `prof doctor`, where tracing is what matters.
pub fn survey(machine: Machine, runtime: &str) -> Vec<Finding> {
    let library = missing_library(machine, runtime, find_aqlprofile(machine));
    library.into_iter().chain(check_gpus(machine)).collect()
}

/// For a run that asks for counters.
pub fn before_run(machine: Machine) -> Vec<Finding> {
    let runtime = machine.runtime(ROCR).map_or("The HSA runtime".into(), |runtime| runtime.path);
    // The program brings its own ROCr.
    let broken = |library: &str| {
        machine.load_problem(library).filter(|it| !it.evidence.concat().contains(ROCR))
    };
    let library = match find_aqlprofile(machine) {
        Whereabouts::Nowhere => missing_library(machine, &runtime, Whereabouts::Nowhere),
        Whereabouts::OffPath(library) => broken(&library),
        Whereabouts::OnPath => {
            machine.library_from(AQLPROFILE, &runtime).and_then(|it| broken(&it))
        }
    };
    let errors = too_old(machine)
        .into_iter()
        .chain(library)
        .map(|finding| Finding { severity: Severity::Error, ..finding });
    let warnings = check_gpus(machine)
        .into_iter()
        .map(|finding| Finding { severity: Severity::Warning, ..finding });
    errors.chain(warnings).collect()
}

pub(crate) fn why_too_old(target: &str) -> Option<&'static str> {
    let why =
        "gfx8 needs packets of an older format, which AMD's current aqlprofile no longer makes";
    target.starts_with("gfx8").then_some(why)
}

fn too_old(machine: Machine) -> Option<Finding> {
    let gpus = machine.gpus().into_iter().filter_map(|gpu| gpu.compute);
    let reasons = gpus.filter(|gpu| gpu.visible_as.is_some()).map(|gpu| why_too_old(&gpu.target));
    let why = reasons.reduce(Option::and)??;
    let finding =
        Finding::error("prof-counter-unsupported", "prof cannot collect counters on this GPU");
    Some(finding.seen(why).advise(
        "Collect them with the rocprof of that GPU's ROCm: `prof report` reads its CSV file.",
    ))
}

/// Debian's multiarch directory, which the loader searches and only packages should change.
fn is_debian_directory(directory: &str) -> bool {
    directory.contains("/usr/lib/") && directory.ends_with("-linux-gnu")
}

fn missing_library(machine: Machine, runtime: &str, whereabouts: Whereabouts) -> Option<Finding> {
    let copy = match whereabouts {
        Whereabouts::OnPath => return None,
        Whereabouts::OffPath(copy) => Some(copy),
        Whereabouts::Nowhere => None,
    };
    let runtime_directory = folder_of(machine, runtime).unwrap_or_default();
    // AMD's first two profilers do not start without it, so where they are installed it once was too.
    let has_rocprof =
        !machine.find(&format!("{runtime_directory}/librocprofiler64*.so*")).is_empty();

    let summary = match (copy.is_some(), has_rocprof) {
        (true, true) => {
            "aqlprofile is off the library path, so rocprof cannot start; prof finds it"
        }
        (true, false) => "Other profilers cannot load aqlprofile; prof finds it, and counters work",
        (false, true) => {
            "Without aqlprofile rocprof cannot start, and counters cannot be collected"
        }
        (false, false) => "Without aqlprofile counters cannot be collected; tracing works",
    };
    let make = if has_rocprof { Finding::warning } else { Finding::note };
    let finding = make("lib-aqlprofile-missing", summary)
        .seen(format!("{runtime} does not find {AQLPROFILE}"));
    match copy {
        Some(copy) => add_path_fix(machine, finding, &copy),
        None if is_debian_directory(&runtime_directory) => Some(
            finding
                .advise("Debian packages it from ROCm 7.2; for an older one, take hsa-amd-aqlprofile from AMD's repository.")
                .command(machine.install_command(DEBIAN_PACKAGE)),
        ),
        None => {
            let install = machine.install_command("hsa-amd-aqlprofile");
            let command = match has_rocprof {
                true => install.replace("apt install", "apt install --reinstall"),
                false => install,
            };
            Some(finding.advise("It comes from AMD's repository:").command(command))
        }
    }
}

/// Adds the commands that make ROCr find `copy` by its unversioned name.
fn add_path_fix(machine: Machine, finding: Finding, copy: &str) -> Option<Finding> {
    let (directory, name) = copy.rsplit_once('/')?;
    let directory = machine.real_path(directory)?;
    let mut finding = finding.seen(format!("there is {directory}/{name}"));
    if name != AQLPROFILE && is_debian_directory(&directory) {
        return Some(finding.command(machine.install_command(&format!("{DEBIAN_PACKAGE}-dev"))));
    }
    let directory = shell_word(&directory);
    if name != AQLPROFILE {
        finding =
            finding.command(format!("sudo ln -s {} {directory}/{AQLPROFILE}", shell_word(name)));
    }
    Some(finding.command(format!(
        "export LD_LIBRARY_PATH=${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}{directory}"
    )))
}
