//! The programs in `tests/workloads/answers`.

use std::path::PathBuf;
use std::process::Command;

use prof_testkit::{Run, Sandbox, built_once, compile_c, repository};

/// The ids of the advice that `cl_advice` can provoke, which are also its modes.
pub const PATTERNS: [&str; 7] = [
    "host-bound",
    "launch-bound",
    "needless-sync",
    "small-copies",
    "serial-copies",
    "allocation-in-loop",
    "build-in-loop",
];

fn build(program: &str, name: &str, flags: &[&str]) -> PathBuf {
    let workloads = repository().join("tests/workloads");
    let sources = [format!("answers/{name}.c"), "opencl/cl_common.h".into()];
    let sources = sources.map(|source| workloads.join(source));
    built_once(program, &sources, |output| {
        compile_c(&sources[0], output, &[flags, &["-lOpenCL"]].concat())
    })
}

pub fn cl_advice() -> PathBuf {
    build("cl_advice", "cl_advice", &[])
}

pub fn cl_steady() -> PathBuf {
    build("cl_steady", "cl_steady", &[])
}

/// `cl_steady` for [`mpirun`].
pub fn cl_steady_mpi() -> PathBuf {
    let shown = Command::new("mpicc.openmpi").arg("--showme").run().success().stdout;
    let flags: Vec<&str> = shown.split_whitespace().skip(1).chain(["-DWITH_MPI"]).collect();
    build("cl_steady_mpi", "cl_steady", &flags)
}

/// Open MPI on this machine alone, through shared memory. Add the command to the result.
pub fn mpirun(sandbox: &Sandbox, ranks: u32) -> Command {
    let mut mpirun = sandbox.command("mpirun.openmpi");
    mpirun.args(["-n", &ranks.to_string()]);
    mpirun.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    let settings = [
        ("rmaps_base_oversubscribe", "1"),
        ("hwloc_base_binding_policy", "none"),
        ("plm", "isolated"),
        ("pml", "ob1"),
        ("btl", "self,vader"),
        ("oob_tcp_if_include", "lo"),
        ("mpi_yield_when_idle", "1"),
    ];
    mpirun.envs(settings.map(|(key, value)| (format!("OMPI_MCA_{key}"), value)));
    mpirun
}
