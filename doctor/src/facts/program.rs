//! What the program will load, learnt without running it.

use prof_abi::Runtime;
use serde::{Deserialize, Serialize};

use super::loader::default_folders;
use super::{Query, System, file_name, folder, stem};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The file that was named, or the bare name if there is no such file.
    pub command: String,
    /// That file, or its interpreter if it is a script. Empty if it was not found.
    pub executable: String,
    /// By `mpirun` or `srun`, so perhaps on other nodes.
    pub is_launched: bool,
}

/// Where wheels keep libraries, under `site-packages`. auditwheel puts a hash after the stem.
const WHEEL_LIBRARIES: [&str; 5] = [
    "torch/lib/STEM.so*",
    "_rocm_sdk_*/lib/STEM.so*",
    "*rocm*.libs/STEM-*.so*",
    "pyopencl.libs/STEM-*.so*",
    "pyopencl/.libs/STEM-*.so*",
];

/// Libraries of wheels that hold GPU code or bring a runtime in.
const WHEEL_ENTRY_POINTS: [&str; 4] = [
    "torch/lib/libtorch_hip.so",
    "pyopencl/_cl.*.so",
    "cupy_backends/cuda/api/runtime.*.so",
    "hip/hip.*.so",
];

/// What follows `.so` in the names of the runtimes and libraries in use today.
pub const SUFFIXES: [&str; 6] = [".1", ".7", ".6", ".5", ".4", ""];

impl System {
    pub(crate) fn program(&self) -> Option<Program> {
        self.ask(Query::Program).ok().flatten()
    }

    /// The name of the command, such as `rocprofv3`.
    pub(crate) fn command_name(&self) -> String {
        self.program().map(|program| file_name(&program.command).into()).unwrap_or_default()
    }

    /// Where the program finds packages, if it is Python.
    pub(crate) fn python_folders(&self) -> Vec<String> {
        let executable = self.program().map(|program| program.executable).unwrap_or_default();
        let Some(real) = self.real_path(&executable) else { return Vec::new() };
        let Some(version) = file_name(&real).strip_prefix("python") else { return Vec::new() };
        let version = if version.contains('.') { version } else { "3*" };
        let within = |prefix: &str| format!("{prefix}/lib*/python{version}/*-packages");

        let listed = self.variable("PYTHONPATH").unwrap_or_default();
        let mut patterns: Vec<_> =
            listed.split(':').filter(|f| !f.is_empty()).map(String::from).collect();
        let (own, base) = (format!("{}/..", folder(&executable)), folder(folder(&real)));
        let own = self.real_path(&own).unwrap_or(own);
        let settings = format!("{own}/pyvenv.cfg");
        let is_virtual = self.exists(&settings);
        patterns.extend(is_virtual.then(|| within(&own)));
        if !is_virtual || self.holds(&settings, "include-system-site-packages = true") {
            patterns.extend(self.variable("HOME").map(|home| within(&format!("{home}/.local"))));
            patterns.extend([within(&format!("{base}/local")), within(base)]);
            patterns.push(format!("{base}/lib/python3/dist-packages"));
        }
        patterns.iter().flat_map(|pattern| self.find(pattern)).collect()
    }

    fn in_wheels(&self, patterns: &[&str], wanted: &str) -> Vec<String> {
        let under = |site: &String| -> Vec<String> {
            let pattern = |pattern: &&str| format!("{site}/{}", pattern.replace("STEM", wanted));
            patterns.iter().flat_map(|each| self.find(&pattern(each))).collect()
        };
        self.python_folders().iter().flat_map(under).collect()
    }

    pub(crate) fn bundled(&self, wanted: &str) -> Option<String> {
        self.in_wheels(&WHEEL_LIBRARIES, wanted).into_iter().next()
    }

    pub(crate) fn wheel_entry_points(&self) -> Vec<String> {
        self.in_wheels(&WHEEL_ENTRY_POINTS, "")
    }

    pub(crate) fn program_files(&self) -> Vec<String> {
        let mut images = vec![self.started_image().clone()];
        images.extend(self.wheel_entry_points().iter().map(|entry| self.image_with(entry)));
        let mut files = Vec::new();
        for object in images.into_iter().flat_map(|image| image.objects) {
            if !files.contains(&object.path) {
                files.push(object.path);
            }
        }
        if files[0].is_empty() { Vec::new() } else { files }
    }

    /// The first of the versions in use today that the loader finds.
    pub(crate) fn any_version(&self, wanted: &str) -> Option<String> {
        SUFFIXES.iter().find_map(|suffix| self.library(&format!("{wanted}.so{suffix}")))
    }

    pub(crate) fn runtime(&self, wanted: &str) -> Option<Runtime> {
        let used = |path, how: &str| Some(Runtime { path, used: Some(how.into()) });
        let files = self.program_files();
        let linked = files.iter().find(|path| stem(path) == wanted).cloned();
        if let Some(path) = linked.or_else(|| self.bundled(wanted)) {
            let is_bundled = self.python_folders().iter().any(|site| path.starts_with(site));
            return used(path, if is_bundled { "bundled in a wheel" } else { "linked" });
        }
        // A file of the right name counts even if it cannot be loaded, so that this gets reported.
        let off_path = || {
            let files = self.in_chosen_folders(&format!("{wanted}.so*"));
            files.iter().find(|path| self.fits(path)).or(files.first()).cloned()
        };
        let path = self.any_version(wanted).or_else(off_path)?;
        match files.first().is_some_and(|program| self.holds(program, &format!("{wanted}.so"))) {
            true => used(path, "opened by name"),
            false => Some(Runtime { path, used: None }),
        }
    }

    /// The libraries that match `pattern` in the usual places, whether or not the loader looks there.
    pub(crate) fn installed(&self, pattern: &str) -> Vec<String> {
        let defaults = default_folders(self.started_image().architecture());
        let mut found = self.in_chosen_folders(pattern);
        found.extend(defaults.iter().flat_map(|at| self.find(&format!("{at}/{pattern}"))));
        found.retain(|path| self.fits(path));
        found
    }

    fn fits(&self, path: &str) -> bool {
        self.binary(path).is_ok_and(|file| file.architecture == self.started_image().architecture())
    }

    /// The usual places but for the system's own folders, which take long to list.
    fn in_chosen_folders(&self, pattern: &str) -> Vec<String> {
        let image = self.started_image();
        let searched = self.variable("LD_LIBRARY_PATH").unwrap_or_default();
        let mut folders: Vec<_> =
            searched.split(':').filter(|f| !f.is_empty()).map(String::from).collect();
        let beside = Some(folder(&image.objects[0].path)).filter(|&folder| folder != ".");
        let named =
            ["ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"].iter().filter_map(|v| self.variable(v));
        let usual = [
            "/opt/rocm",
            "/opt/rocm*",
            "/opt/rocm*/*",
            "/opt/amdgpu",
            "/usr/local",
            "/usr/local/cuda",
        ];
        let prefixes =
            named.chain(beside.map(|at| folder(at).into())).chain(usual.map(String::from));
        for prefix in prefixes.filter(|prefix| !prefix.is_empty()) {
            let below = ["lib", "lib64", "lib/x86_64-linux-gnu"];
            folders.extend(below.map(|below| format!("{prefix}/{below}")));
        }
        folders.extend(beside.map(String::from));
        let defaults = default_folders(image.architecture());
        folders.retain(|at| !defaults.contains(at));
        folders.iter().flat_map(|at| self.find(&format!("{at}/{pattern}"))).collect()
    }
}
