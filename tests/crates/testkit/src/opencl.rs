//! The OpenCL workloads, and the drivers they run on.

use std::path::PathBuf;
use std::process::Command;

use crate::{built_once, repository, runtime};

/// An OpenCL 1.2 driver, whose dispatch table is shorter.
pub const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

fn source(name: &str) -> PathBuf {
    repository().join("tests/workloads/opencl").join(name)
}

/// `tests/workloads/opencl/NAME.c`, linked with the system's loader.
pub fn workload(name: &str) -> PathBuf {
    compile(name, name, &["-lOpenCL"])
}

/// The same program with no link to a loader: it opens `$CL_WORKLOAD_LIBRARY` or `libOpenCL.so.1`.
pub fn dlopen_workload(name: &str) -> PathBuf {
    compile(name, &format!("{name}_dlopen"), &["-DVIA_DLOPEN"])
}

/// The same program as a library, whose `main` can be called.
pub fn library(name: &str) -> PathBuf {
    compile(name, &format!("{name}.so"), &["-shared", "-fPIC", "-lOpenCL"])
}

fn compile(name: &str, program: &str, flags: &[&str]) -> PathBuf {
    let sources = [source(&format!("{name}.c")), source("cl_common.h")];
    built_once(program, &sources, |output| crate::compile_c(&sources[0], output, flags))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pocl {
    /// The system's (3.1 on Debian 12), under the system's ocl-icd.
    System,
    /// 7.1, a `cl_khr_icd` 2 driver, under the ocl-icd 2.3.4 beside it.
    V7,
}

impl Pocl {
    pub const ALL: [Self; 2] = [Self::System, Self::V7];

    pub fn manifest(self) -> PathBuf {
        match self {
            Self::System => "/etc/OpenCL/vendors/pocl.icd".into(),
            Self::V7 => runtime("pocl-7.1").join("etc/OpenCL/vendors/pocl.icd"),
        }
    }

    /// Makes this the only driver that `command` sees.
    pub fn select(self, command: &mut Command) -> &mut Command {
        if self == Self::V7 {
            command.env("LD_LIBRARY_PATH", runtime("pocl-7.1").join("lib"));
        }
        command.env("OCL_ICD_VENDORS", self.manifest())
    }
}

/// Intel's wheel carries Khronos's loader, built with layers.
pub fn khronos_loader_directory() -> PathBuf {
    runtime("intel-opencl").join("lib")
}

/// Makes Intel's CPU runtime, under Khronos's loader, the only driver that `command` sees.
pub fn select_intel(command: &mut Command) -> &mut Command {
    let libraries = khronos_loader_directory();
    command.env("OCL_ICD_FILENAMES", libraries.join("libintelocl.so"));
    // A directory without manifests.
    command.env("OCL_ICD_VENDORS", &libraries).env("LD_LIBRARY_PATH", &libraries)
}
