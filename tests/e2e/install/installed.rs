//! The check for an installed binary: `PROF_INSTALLED=PATH cargo test --test e2e install::installed`.
//! Without the variable, it takes a copy of this build.

use std::path::PathBuf;
use std::process::Command;

use prof_amdkit::{Rocm, Simulator};
use prof_testkit::{Run, Sandbox, opencl, vulkan};

use crate::opencl::total;
use crate::{PROF, sandbox};

#[test]
fn the_doctor_runs_and_each_kind_of_program_is_profiled() {
    let elsewhere = sandbox();
    let prof = std::env::var_os("PROF_INSTALLED").map(PathBuf::from).unwrap_or_else(|| {
        let copy = elsewhere.write("my tools/prof", "");
        // Not `fs::copy`: a file that any thread's child has open for writing cannot be run.
        Command::new("cp").arg("--remove-destination").arg(PROF).arg(&copy).run().success();
        copy
    });
    let sandbox = Sandbox::new(prof).with_default_spool();
    let in_new_home = |command: &mut Command| {
        command
            .env("HOME", elsewhere.path("."))
            .env_remove("XDG_CACHE_HOME")
            .env_remove("PROF_CACHE_DIR");
        vulkan::on_lavapipe(command).run().success()
    };

    let doctor = in_new_home(&mut sandbox.prof(&["doctor", "--json", "-b", "opencl,pal"])).json();
    for backend in doctor["backends"].as_array().unwrap() {
        assert!(backend["verdict"] == "ready" && backend["probed"] == true, "{doctor:#}");
    }
    assert!(elsewhere.path(".cache/prof").is_dir());

    let simulator = Simulator::new(sandbox.path("simulator"), 1);
    for (backend, program, arguments) in [
        ("opencl", opencl::workload("cl_launch_storm"), &["19"][..]),
        ("hip", Rocm::V6_3.hip_test(), &["end", "return", "20"]),
        ("pal", vulkan::workload("vk_storm"), &["4", "5", "0"]),
    ] {
        let mut command = sandbox.profile(&["-c", "timeline"], program);
        if backend == "hip" {
            simulator.attach(&mut command);
        }
        in_new_home(command.args(arguments));
        let report = sandbox.report();
        let kernel = &report["kernels"][0];
        assert!(kernel["backend"] == backend && kernel["timed"] == 20, "{report:#}");
        assert_eq!(total(&report, "kernels"), 20);
    }
}
