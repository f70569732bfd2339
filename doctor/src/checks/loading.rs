//! Whether the dynamic loader can put a process together, and from one ROCm.

use prof_abi::{Finding, Severity, shell_word};

use super::assignment;
use crate::facts::binary::is_damage;
use crate::facts::loader::{Image, Object};
use crate::facts::program::SUFFIXES;
use crate::facts::{Query, System, file_name, folder, stem};

/// ROCm's layers, with the prefix of their functions.
const LAYERS: [(&str, &str); 5] = [
    ("libamdhip64", "hip"),
    ("libhsa-runtime64", "hsa_"),
    ("libamd_comgr", "amd_comgr_"),
    ("libhsakmt", "hsaKmt"),
    ("libdrm_amdgpu", "amdgpu_"),
];

const OPENED_BY_NAME: [&str; 4] = ["libamdhip64", "libhsa-runtime64", "libOpenCL", "libvulkan"];

const PACKAGES: [(&str, &str); 6] = [
    ("libOpenCL", "ocl-icd-libopencl1"),
    ("libvulkan", "libvulkan1"),
    ("libhsa-runtime64", "libhsa-runtime64-1"),
    ("libamdhip64", "libamdhip64-dev"),
    ("libatomic", "libatomic1"),
    ("libnuma", "libnuma1"),
];

/// The loader complains about a preload that it cannot load, and goes on without it.
pub fn preloads(system: &System) -> Vec<Finding> {
    let lost = system.preloads().into_iter().filter(|name| system.library(name).is_none());
    let describe = |name: String| {
        Finding::warning("lib-not-found", format!("{name} is to be preloaded, and cannot be"))
            .seen_all(opening(system, &name)?.evidence)
            .advise("Correct the entry in LD_PRELOAD or /etc/ld.so.preload, or remove it.")
            .into()
    };
    lost.filter_map(describe).collect()
}

pub fn check(system: &System) -> Vec<Finding> {
    let Some(program) = system.program() else { return Vec::new() };
    if system.real_path(&program.executable).is_none() {
        let name =
            if program.executable.is_empty() { &program.command } else { &program.executable };
        let advice = match name.contains(' ') {
            true => "The program and its arguments were given as one word. Leave the quotes out.",
            false => "Check the spelling and PATH. A program in this directory needs ./ in front.",
        };
        let finding =
            Finding::error("run-no-kernels", format!("There is no program {}", shell_word(name)));
        return vec![finding.seen("it is not a readable file, here or on PATH").advise(advice)];
    }
    if let Some(finding) = problem(system, system.started_image(), 0) {
        return vec![finding];
    }
    if let Some(finding) = OPENED_BY_NAME.iter().find_map(|wanted| unopenable(system, wanted)) {
        return vec![finding];
    }
    // A wheel may load its libraries by hand before its entry point, so a missing one proves nothing.
    let entries = system.wheel_entry_points();
    let found = entries.iter().filter_map(|entry| opening(system, entry));
    found
        .filter(|finding| !["lib-not-found", "ver-soname"].contains(&finding.id.as_str()))
        .collect()
}

/// A runtime that is installed, and that the program's `dlopen` would not find by any name it holds.
fn unopenable(system: &System, wanted: &str) -> Option<Finding> {
    system.runtime(wanted)?.used.filter(|how| how == "opened by name")?;
    let program = &system.started_image().objects[0].path;
    let mut names = SUFFIXES.map(|suffix| format!("{wanted}.so{suffix}")).to_vec();
    names.retain(|name| system.holds(program, &format!("{name}\0")));
    let first =
        names.first().filter(|_| names.iter().all(|name| system.library(name).is_none()))?;
    // It may open the file by a whole path, or do without.
    Some(opening(system, first)?.at_most(Severity::Warning))
}

/// What would go wrong if the program opened `name`.
pub fn opening(system: &System, name: &str) -> Option<Finding> {
    let (image, first) = (system.image_with(name), system.started_image().objects.len());
    let opened = &image.objects[first..];
    if opened.is_empty() && image.missing.is_empty() {
        return None;
    }
    executable_stack(system, &image, opened).or_else(|| problem(system, &image, first))
}

/// The first thing that is wrong with the objects from `first` on.
fn problem(system: &System, image: &Image, first: usize) -> Option<Finding> {
    if let Some((name, caller)) = image.missing.first() {
        let others =
            image.missing[1..].iter().map(|(name, _)| format!("{name} is not found either"));
        return Some(missing(system, image, name, *caller).seen_all(others));
    }
    let mut links = image.objects[first..].iter().flat_map(|user| {
        user.binary.needed.iter().filter_map(move |name| Some((user, name, image.get(name)?)))
    });
    links
        .find_map(|(user, name, provider)| mismatch(system, user, name, provider))
        .or_else(|| mixture(system, image))
}

fn prepend(folder: &str) -> String {
    format!("export LD_LIBRARY_PATH={}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}", shell_word(folder))
}

fn missing(system: &System, image: &Image, name: &str, caller: usize) -> Finding {
    let asker = &image.objects[caller];
    let asked = match asker.binary.needed.iter().any(|needed| needed == name) {
        true => format!("{} needs {name}, which the loader does not find", asker.path),
        false => format!("the loader does not find {name}"),
    };
    let short = file_name(name);
    let tried: Vec<_> = system.candidates(image, caller, name).collect();
    let damaged = tried.iter().find(|path| system.binary(path).is_err_and(|why| is_damage(&why)));
    let elsewhere = system.installed(short).into_iter().next();
    if let Some(path) = elsewhere.filter(|_| short == name && damaged.is_none()) {
        return Finding::error(
            "lib-not-found",
            format!("{name} is installed off the library path"),
        )
        .seen(asked)
        .seen(format!("it is at {path}"))
        .command(prepend(folder(&path)));
    }
    if let Some(path) = damaged.or_else(|| tried.iter().find(|path| system.exists(path))) {
        let why = system
            .binary(path)
            .map(|file| format!("it is for {}, not {}", file.architecture, image.architecture()));
        return Finding::error("lib-wrong-arch", format!("{short} cannot be loaded"))
            .seen(asked)
            .seen(format!("{path}: {}", why.unwrap_or_else(|why| why)));
    }
    let versions = format!("{}.so.*", stem(name));
    let beside = tried.iter().flat_map(|path| system.find(&format!("{}/{versions}", folder(path))));
    let sibling =
        beside.chain(system.installed(&versions).into_iter().filter(|_| short == name)).next();
    match sibling {
        Some(path) if name.ends_with(".so") => {
            let link = format!("{}/{short}", folder(&path));
            let sudo =
                if system.ask(Query::Writable(link.clone())) == Ok(true) { "" } else { "sudo " };
            Finding::error(
                "lib-unversioned-name",
                format!("{short} exists only with a version in its name"),
            )
            .seen(asked)
            .seen(format!("there is {path}"))
            .command(format!(
                "{sudo}ln -s {} {}",
                shell_word(file_name(&path)),
                shell_word(&link)
            ))
        }
        Some(path) if !file_name(&path).starts_with(&format!("{short}.")) => Finding::error(
            "ver-soname",
            format!("{short} is needed, and another major version is installed"),
        )
        .seen(asked)
        .seen(format!("there is {path}")),
        _ => {
            let finding =
                Finding::error("lib-not-found", format!("{short} is not installed")).seen(asked);
            match PACKAGES.iter().find(|(library, _)| *library == stem(name)) {
                Some((_, package)) => finding.command(system.install_command(package)),
                None => finding,
            }
        }
    }
}

/// A version or a function that `user` needs from the library `name`, and `provider` lacks.
fn mismatch(system: &System, user: &Object, name: &str, provider: &Object) -> Option<Finding> {
    let layer = LAYERS.iter().find(|(library, _)| *library == stem(name));
    let is_cxx = stem(name) == "libstdc++";
    if layer.is_none() && !is_cxx && stem(name) != "libc" {
        return None;
    }
    let defined = &provider.binary.defines;
    let mut required = user.binary.requires.get(name).into_iter().flatten();
    // A library without any versions is accepted for all of them.
    let version = required.find(|version| !defined.is_empty() && !defined.contains(version));
    let lacking = version.cloned().or_else(|| {
        let (user, provider, prefix) = (user.path.clone(), provider.path.clone(), layer?.1.into());
        let missing: Vec<String> =
            system.ask(Query::MissingSymbols { user, provider, prefix }).ok()?;
        // hipBLAS, hipRTC and their like share HIP's prefix, but go on in lower case.
        missing.into_iter().find(|symbol| {
            !symbol
                .strip_prefix("hip")
                .is_some_and(|rest| rest.starts_with(|c: char| !c.is_uppercase()))
        })
    })?;
    let seen = format!("{} needs {lacking}, which {} does not have", user.path, provider.path);
    if is_cxx {
        let finding =
            Finding::error("lib-libstdcxx-old", "The libstdc++ that is loaded is too old")
                .seen(seen);
        let has_it =
            |path: &String| system.binary(path).is_ok_and(|file| file.defines.contains(&lacking));
        return Some(match system.installed(name).into_iter().find(has_it) {
            Some(newer) => finding.advise("Load a newer one first:").command(format!(
                "export LD_PRELOAD={}${{LD_PRELOAD:+:$LD_PRELOAD}}",
                shell_word(&newer)
            )),
            None => finding,
        });
    }
    if layer.is_none() {
        let finding = Finding::error(
            "lib-wrong-arch",
            format!("{} was built for a newer glibc", file_name(&user.path)),
        );
        return Some(finding.seen(seen).advise("Use a build that is made for this distribution."));
    }
    let summary = format!("{} is too old for {}", file_name(&provider.path), file_name(&user.path));
    Some(separate(system, Finding::error("ver-mixed-install", summary).seen(seen), user, provider))
}

/// Adds the fix that gives `user` its own install's copy of `intruder`.
fn separate(system: &System, finding: Finding, user: &Object, intruder: &Object) -> Finding {
    let from = folder(&intruder.path);
    for (name, entry) in [("LD_PRELOAD", intruder.name.as_str()), ("LD_LIBRARY_PATH", from)] {
        let value = system.variable(name).unwrap_or_default();
        let entries = value.split(|c| c == ':' || c == ' ' && name == "LD_PRELOAD");
        let (culprits, others): (Vec<_>, Vec<_>) =
            entries.partition(|each| each.trim_end_matches('/') == entry);
        if !culprits.is_empty() {
            let command = match others.is_empty() {
                true => format!("unset {name}"),
                false => format!("export {}", assignment(name, &others.join(":"))),
            };
            return finding.seen(format!("{name} has {entry}")).command(command);
        }
    }
    let own = folder(&user.path);
    match own != from && system.exists(&format!("{own}/{}", file_name(&intruder.name))) {
        true => finding.command(prepend(own)),
        false => finding,
    }
}

/// Layers that fit each other's symbols, but come from different installs.
fn mixture(system: &System, image: &Image) -> Option<Finding> {
    let all = |library| image.objects.iter().filter(move |object| stem(&object.path) == library);
    if let [first, second, ..] = all("libamd_comgr").collect::<Vec<_>>()[..] {
        let finding = Finding::error(
            "ver-two-llvm",
            "Two copies of comgr are loaded, each with its own LLVM",
        );
        return Some(finding.seen(&first.path).seen(&second.path));
    }
    let (hip, hsa) = (all("libamdhip64").next()?, all("libhsa-runtime64").next()?);
    let install = |object: &Object| {
        Some(
            folder(&system.real_path(&object.path)?)
                .replace("/hip/lib", "/lib")
                .replace("/hsa/lib", "/lib"),
        )
    };
    let own_copy = format!("{}/{}", folder(&hip.path), file_name(&hsa.name));
    // Nix and Spack give every package a prefix of its own, so another place alone is no mixture.
    (install(hip)? != install(hsa)?
        && system.real_path(&own_copy)? != system.real_path(&hsa.path)?)
    .then(|| {
        let finding =
            Finding::warning("ver-mixed-install", "HIP runs on the HSA runtime of another install");
        separate(system, finding.seen(&hip.path).seen(&hsa.path), hip, hsa)
    })
}

fn executable_stack(system: &System, image: &Image, opened: &[Object]) -> Option<Finding> {
    let library = opened.iter().find(|object| object.binary.executable_stack)?;
    let refuses = image.get("libc.so.6")?.binary.defines.iter().any(|version| {
        version
            .strip_prefix("GLIBC_2.")
            .and_then(|minor| minor.parse().ok())
            .is_some_and(|minor: u32| minor >= 41)
    });
    let allowed = system.variable("GLIBC_TUNABLES").is_some_and(|all| all.contains("execstack=2"));
    (refuses && !allowed && !image.objects[0].binary.executable_stack).then(|| {
        Finding::error(
            "lib-execstack",
            format!("{} asks for an executable stack", file_name(&library.path)),
        )
        .seen(format!("{} has PT_GNU_STACK with PF_X, which glibc refuses from 2.41", library.path))
        .command("export GLIBC_TUNABLES=glibc.rtld.execstack=2${GLIBC_TUNABLES:+:$GLIBC_TUNABLES}")
        .advise(format!("Or for good: `patchelf --clear-execstack {}`.", shell_word(&library.path)))
    })
}
