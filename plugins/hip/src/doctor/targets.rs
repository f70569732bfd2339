//! Whether the program and its libraries have code for the GPUs that it will see.

use prof_abi::{Compute, Finding, GpuCode, Machine, Severity};

/// The targets that each generic target stands for, by the start of their names.
const GENERIC: [(&str, &[&str]); 6] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx94", "gfx95"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx11"]),
    ("gfx12-generic", &["gfx120"]),
];

/// The runtime's version 1.14, in ROCm 6.3, is the first to read code objects of version 6.
const FIRST_WITH_V6: u32 = 14;

pub fn check(machine: Machine, gpus: &[Compute]) -> Vec<Finding> {
    if gpus.is_empty() {
        return Vec::new();
    }
    let files = machine.program_files();
    let mut findings = Vec::new();
    for (index, file) in files.iter().enumerate() {
        match machine.gpu_code(file) {
            Ok(code) if code.is_empty() => {}
            Ok(code) => {
                let found = coverage(machine, file, &code, gpus)
                    .or_else(|| xnack(machine, file, &code, gpus));
                let found = found.or_else(|| format_version(machine, file, &code));
                // The program may never call a library that lacks the code.
                let is_central = index == 0 || file.contains("libtorch_hip");
                findings.extend(
                    found.map(|f| if is_central { f } else { f.at_most(Severity::Warning) }),
                );
            }
            Err(why) => findings.push(
                Finding::note("check-incomplete", "The GPU code of a file could not be read")
                    .seen(format!("{file}: {why}")),
            ),
        }
    }
    findings.truncate(1);
    findings.extend(blas(machine, gpus));
    findings
}

fn processor(code: &GpuCode) -> &str {
    code.target.split(':').next().unwrap_or_default()
}

fn fits(code: &str, target: &str) -> bool {
    let generic = GENERIC.iter().find(|(name, _)| *name == code);
    code == target
        || code == "amdgcnspirv"
        || generic
            .is_some_and(|(_, members)| members.iter().any(|member| target.starts_with(member)))
}

/// An override that turns `real` into one of `built`, where RDNA chips of one family allow it.
fn stand_in<'a>(real: &str, mut built: impl Iterator<Item = &'a str>) -> Option<String> {
    let family = real.get(..6).filter(|_| real.len() == 7)?;
    let name = built.find(|name| name.len() == 7 && name.starts_with(family))?;
    Some(format!("export HSA_OVERRIDE_GFX_VERSION={}.{}.{}", &name[3..5], &name[5..6], &name[6..]))
}

fn hide_others(machine: Machine, keep: &[&Compute]) -> String {
    let indices: Vec<_> = keep.iter().filter_map(|gpu| Some(gpu.visible_as?.to_string())).collect();
    let name = if machine.variable("CUDA_VISIBLE_DEVICES").is_some()
        && machine.variable("HIP_VISIBLE_DEVICES").is_none()
    {
        "CUDA"
    } else {
        "HIP"
    };
    format!("export {name}_VISIBLE_DEVICES={}", indices.join(","))
}

fn coverage(machine: Machine, file: &str, code: &[GpuCode], gpus: &[Compute]) -> Option<Finding> {
    let has = |target: &str| code.iter().any(|code| fits(processor(code), target));
    let (covered, bare): (Vec<_>, Vec<_>) = gpus.iter().partition(|gpu| has(&gpu.target));
    let gpu = bare.first()?;
    let built: Vec<_> = code.iter().map(|code| code.target.as_str()).collect();
    let archives = code.iter().find_map(|code| code.archive_pattern.as_deref());
    let seen = match (archives, built.join(", ")) {
        (None, built) => format!("{file} has code for {built}"),
        (Some(archives), built) if built.is_empty() => {
            format!("{file} keeps its GPU code in {archives}, and no such archive exists")
        }
        (Some(archives), built) => {
            format!("{file} keeps its GPU code in {archives}, which exist for {built}")
        }
    };
    if !covered.is_empty() {
        let summary =
            format!("The program has no code for the {}, one of the GPUs that it sees", gpu.target);
        return Some(
            Finding::error("gfx-igpu", summary)
                .seen(seen)
                .advise("Show it only the others:")
                .command(hide_others(machine, &covered)),
        );
    }
    let finding = Finding::error(
        "gfx-no-code-object",
        format!("The program has no code for the {}", gpu.target),
    )
    .seen(seen);
    if has(&gpu.real_target) {
        return Some(
            finding
                .advise(format!("It has code for the {} that the GPU really is:", gpu.real_target))
                .command("unset HSA_OVERRIDE_GFX_VERSION"),
        );
    }
    let target = &gpu.real_target;
    let finding = finding.advise(match archives {
        Some(_) => {
            format!("Install the device package for {target} from the same source and release.")
        }
        None => format!("Rebuild it with --offload-arch={target}."),
    });
    Some(match stand_in(&gpu.real_target, code.iter().map(processor)) {
        Some(command) => {
            finding.advise("Or pass the GPU off as one of its family:").command(command)
        }
        None => finding,
    })
}

fn xnack(machine: Machine, file: &str, code: &[GpuCode], gpus: &[Compute]) -> Option<Finding> {
    let is_on = match machine.variable("HSA_XNACK").as_deref() {
        Some(value @ ("0" | "1")) => value == "1",
        // Left alone, the driver decides: off, unless it was loaded with retries allowed.
        _ => machine
            .read("/sys/module/amdgpu/parameters/noretry")
            .is_ok_and(|value| value.trim() == "0"),
    };
    let (state, clash, wanted) = if is_on { ("on", "xnack-", 0) } else { ("off", "xnack+", 1) };
    let fitting = |gpu: &Compute| {
        code.iter().filter(|code| fits(processor(code), &gpu.target)).collect::<Vec<_>>()
    };
    let only =
        gpus.iter().map(fitting).find(|all| all.iter().all(|code| code.target.contains(clash)))?;
    Some(
        Finding::error(
            "gfx-xnack",
            format!("The program is built for {clash}, and XNACK is {state}"),
        )
        .seen(format!("{file} has code for {}", only.first()?.target))
        .command(format!("export HSA_XNACK={wanted}")),
    )
}

fn format_version(machine: Machine, file: &str, code: &[GpuCode]) -> Option<Finding> {
    let version =
        code.iter().filter_map(|code| code.version).min().filter(|&version| version >= 6)?;
    let runtime = machine.real_path(&machine.runtime("libhsa-runtime64")?.path)?;
    let minor: u32 = runtime.rsplit_once(".so.1.")?.1.split('.').next()?.parse().ok()?;
    (minor < FIRST_WITH_V6).then(|| {
        Finding::error(
            "ver-code-object",
            "The program's GPU code is in a newer format than the runtime reads",
        )
        .seen(format!("{file} has code objects of version {version}"))
        .seen(format!("{runtime} is from before ROCm 6.3"))
        .advise("Rebuild it with -mcode-object-version=5, or upgrade ROCm.")
    })
}

fn blas(machine: Machine, gpus: &[Compute]) -> Option<Finding> {
    let library = machine.runtime("librocblas")?;
    let real = machine.real_path(&library.path)?;
    let folder = machine
        .variable("ROCBLAS_TENSILE_LIBPATH")
        .unwrap_or(format!("{}/rocblas/library", real.rsplit_once('/')?.0));
    let files = machine.find(&format!("{folder}/TensileLibrary_lazy_gfx*"));
    let names = files.iter().filter_map(|file| file.rsplit_once("_lazy_")?.1.split('.').next());
    let built: Vec<_> = names.collect();
    let (covered, bare): (Vec<_>, Vec<_>) =
        gpus.iter().partition(|gpu| built.iter().any(|name| fits(name, &gpu.target)));
    let gpu = bare.first().filter(|_| !built.is_empty())?;
    let finding = Finding::error(
        "gfx-blas-missing",
        format!("rocBLAS has no kernels for the {}", gpu.target),
    )
    .seen(format!("{folder} has files for {}", built.join(", ")))
    .at_most(if library.used.is_some() { Severity::Error } else { Severity::Warning });
    let command = if covered.is_empty() {
        stand_in(&gpu.real_target, built.into_iter())
    } else {
        Some(hide_others(machine, &covered))
    };
    Some(command.into_iter().fold(finding, Finding::command))
}
