//! The installed ROCm releases, and the workloads built for each.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use prof_testkit::{Run, built_once, repository, runtime};

use crate::Target;

/// A release that `tests/setup/20-amd.sh` installs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rocm {
    /// ROCr 5.2.3 and `rocminfo`; no HIP.
    V5_2,
    V6_0,
    V6_1,
    V6_3,
    /// HIP 5.7.1 over ROCr 6.1.2, with AMD's OpenCL, roctx and rocFFT.
    Debian13,
    /// 7.2 or later, with the same extras, the headers and aqlprofile. The main target.
    V7_2,
    /// The same with rocBLAS and RCCL. Installed only with `PROF_TEST_ROCM_LIBRARIES=1`.
    V7_2Libraries,
}

const WARNINGS: [&str; 4] = ["-O2", "-Wall", "-Wextra", "-Werror"];

/// A file in `tests/workloads/amd`.
pub fn workload(name: &str) -> PathBuf {
    repository().join("tests/workloads/amd").join(name)
}

/// A folder with `hsa/` and `hip/` and nothing else, for `-isystem`.
fn headers() -> PathBuf {
    built_once("rocm-headers", &[], |folder| {
        std::fs::create_dir(folder).unwrap();
        symlink(Rocm::V6_3.prefix().join("include/hsa"), folder.join("hsa")).unwrap();
        symlink(Rocm::V5_2.prefix().join("usr/include/hip"), folder.join("hip")).unwrap();
    })
}

/// The gfx90a kernels that `hsa_test` takes as its first argument.
pub fn code_object() -> PathBuf {
    code_object_for(Target::Gfx90a)
}

pub fn code_object_for(target: Target) -> PathBuf {
    let source = workload("kernels.cl");
    built_once(&format!("kernels-{}.co", target.name()), std::slice::from_ref(&source), |output| {
        Command::new(Rocm::V6_3.prefix().join("bin/clang"))
            .args(["-target", "amdgcn-amd-amdhsa", "-mcode-object-version=4"])
            .arg(format!("-mcpu={}", target.name()))
            .args(["-nogpulib", "-O2", "-o"])
            .args([output, &source])
            .run()
            .success();
    })
}

fn compile_hip(source: &Path, target: Target) -> PathBuf {
    let rocm = Rocm::V6_3.prefix();
    built_once(
        &format!("hip-{}.o", target.name()),
        &[source.into(), workload("check.h")],
        |output| {
            Command::new(rocm.join("bin/clang++"))
                .args(["-x", "hip", "-mcode-object-version=4", "-fPIC", "-c"])
                .arg(format!("--offload-arch={}", target.name()))
                .args(WARNINGS)
                .arg("--hip-version=6.3.0")
                .arg(format!("--rocm-path={}", rocm.display()))
                .arg(format!("--rocm-device-lib-path={}/lib/amdgcn/bitcode", rocm.display()))
                .args([Path::new("-isystem"), &headers(), source, Path::new("-o"), output])
                .run()
                .success();
        },
    )
}

impl Rocm {
    /// Those that have HIP.
    pub fn with_hip() -> Vec<Self> {
        [vec![Self::V6_0, Self::V6_1, Self::V6_3], Self::with_extras()].concat()
    }

    /// Those that have OpenCL, roctx and rocFFT.
    pub fn with_extras() -> Vec<Self> {
        vec![Self::Debian13, Self::V7_2]
    }

    pub fn all() -> Vec<Self> {
        [vec![Self::V5_2], Self::with_hip()].concat()
    }

    pub fn prefix(self) -> PathBuf {
        runtime(match self {
            Self::V5_2 => "rocm-5.2.3",
            Self::V6_0 => "rocm-6.0.2",
            Self::V6_1 => "rocm-6.1.0",
            Self::V6_3 => "rocm-6.3.3",
            Self::Debian13 => "rocm-debian-13",
            Self::V7_2 => "rocm-7.2",
            Self::V7_2Libraries => "rocm-7.2-libraries",
        })
    }

    pub fn libraries(self) -> PathBuf {
        let is_conda = matches!(self, Self::V6_0 | Self::V6_1 | Self::V6_3);
        self.prefix().join(if is_conda { "lib" } else { "usr/lib/x86_64-linux-gnu" })
    }

    pub fn hip_library(self) -> PathBuf {
        let names = (5..20).map(|major| self.libraries().join(format!("libamdhip64.so.{major}")));
        names.into_iter().find(|path| path.exists()).expect("this release has no HIP")
    }

    /// Builds a workload, in C or HIP, that finds this release with no variable set. An `output`
    /// that ends in `.so` is a shared library. `libraries` are paths, or names in this release.
    pub fn build(self, output: &str, source: &str, libraries: &[&Path]) -> PathBuf {
        self.build_for(Target::Gfx90a, output, source, libraries)
    }

    fn build_for(self, target: Target, output: &str, source: &str, libraries: &[&Path]) -> PathBuf {
        let (source, folder) = (workload(source), self.libraries());
        let mut sources = vec![source.clone(), workload("check.h")];
        sources
            .extend(libraries.iter().filter(|it| it.starts_with(repository())).map(PathBuf::from));
        built_once(&format!("{self:?}-{output}"), &sources, |built| {
            let is_hip = source.extension().is_some_and(|extension| extension == "hip");
            let mut command = Command::new(if is_hip { "g++" } else { "gcc" });
            command.arg(if is_hip { compile_hip(&source, target) } else { source.clone() });
            command.args(WARNINGS).arg("-isystem").arg(headers()).arg("-o").arg(built);
            command.args(libraries.iter().map(|library| folder.join(library))).arg("-pthread");
            // The old kind of search path also serves the libraries' own needs, and `dlopen`.
            command.arg(format!("-Wl,--disable-new-dtags,-rpath,{}", folder.display()));
            command.arg("-Wl,--allow-shlib-undefined");
            let loader = folder.join("ld-linux-x86-64.so.2");
            if output.ends_with(".so") {
                command.args(["-shared", "-fPIC"]);
            } else if loader.exists() {
                command.arg(format!("-Wl,--dynamic-linker={}", loader.display()));
            }
            command.run().success();
        })
    }

    /// Its modes are listed at the top of `hip_test.hip`.
    pub fn hip_test(self) -> PathBuf {
        self.build("hip_test", "hip_test.hip", &[&self.hip_library()])
    }

    pub fn hip_test_for(self, target: Target) -> PathBuf {
        let output = format!("hip_test_{}", target.name());
        self.build_for(target, &output, "hip_test.hip", &[&self.hip_library()])
    }

    /// The same as a library, for Python.
    pub fn hip_test_library(self) -> PathBuf {
        self.build("libhip_test.so", "hip_test.hip", &[&self.hip_library()])
    }

    /// Its modes are listed at the top of `hsa_test.c`.
    pub fn hsa_test(self) -> PathBuf {
        self.build("hsa_test", "hsa_test.c", &["libhsa-runtime64.so.1".as_ref()])
    }
}
