//! Every way that a program reaches a loader, under every kind of loader.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use prof_testkit::opencl::{OCLGRIND, Pocl, dlopen_workload, khronos_loader_directory, workload};
use prof_testkit::{Run, Sandbox, compile_c, repository, runtime};

use super::{assert_complete, counts};
use crate::sandbox;

const POCL: &str = "libpocl.so.2";

/// Each loader's directory, and whether it has layers.
fn loaders() -> [(PathBuf, bool); 5] {
    [
        (format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into(), true),
        (runtime("pocl-7.1").join("lib"), true),
        (runtime("cuda-loader").join("targets/x86_64-linux/lib"), false),
        (runtime("ocl-icd-2.2").join("lib"), false),
        (khronos_loader_directory(), true),
    ]
}

/// A directory that has this loader and none of the libraries beside it.
fn only_loader(sandbox: &Sandbox, directory: &std::path::Path) -> PathBuf {
    let link = sandbox.write("loader/libOpenCL.so.1", "");
    fs::copy(directory.join("libOpenCL.so.1"), &link).unwrap();
    // Intel's build of Khronos's loader needs its compiler's runtime.
    for name in ["libimf.so", "libintlc.so.5", "libirng.so", "libsvml.so"] {
        if directory.join(name).exists() {
            symlink(directory.join(name), sandbox.path("loader").join(name)).unwrap();
        }
    }
    sandbox.path("loader")
}

/// A vendor folder that lists these drivers in this order.
fn vendor_folder(sandbox: &Sandbox, drivers: &[&str]) -> String {
    (0..drivers.len()).for_each(|number| _ = sandbox.write(&format!("vendors/{number}.icd"), ""));
    for (entry, driver) in sandbox.path("vendors").read_dir().unwrap().zip(drivers) {
        fs::write(entry.unwrap().path(), driver).unwrap();
    }
    format!("{}/", sandbox.path("vendors").display())
}

#[test]
fn linked_programs_and_dlopen_by_name_or_path_are_seen_under_every_loader() {
    for (directory, has_layers) in loaders() {
        let sandbox = sandbox();
        let (loader, vendors) =
            (only_loader(&sandbox, &directory), vendor_folder(&sandbox, &[POCL]));
        let (linked, opened) = (workload("cl_launch_storm"), dlopen_workload("cl_launch_storm"));
        for (program, library) in [
            (&linked, "".into()),
            (&opened, "libOpenCL.so.1".into()),
            (&opened, loader.join("libOpenCL.so.1")),
        ] {
            let mut command = sandbox.profile(&[], program);
            command.arg("100").env("LD_LIBRARY_PATH", &loader).env("OCL_ICD_VENDORS", &vendors);
            let mut own = command.env("CL_WORKLOAD_LIBRARY", library).run().success().json();
            let report = sandbox.report();
            if !has_layers {
                own["calls"].as_object_mut().unwrap().remove("clGetPlatformIDs");
                assert!(report["notes"].to_string().contains("clGetPlatformIDs"), "{directory:?}");
            }
            assert_complete(&report, &own);
        }
    }
}

#[test]
fn with_two_drivers_platforms_keep_their_order_and_both_are_recorded() {
    for (directory, _) in loaders() {
        let listings = [[POCL, OCLGRIND], [OCLGRIND, POCL]].map(|drivers| {
            let sandbox = sandbox();
            let (loader, vendors) =
                (only_loader(&sandbox, &directory), vendor_folder(&sandbox, &drivers));
            let run = |mut command: Command| {
                command.env("OCL_ICD_PLATFORM_SORT", "none");
                command
                    .env("LD_LIBRARY_PATH", &loader)
                    .env("OCL_ICD_VENDORS", &vendors)
                    .run()
                    .success()
            };
            let [untraced, traced] = [
                sandbox.command(workload("cl_platforms")),
                sandbox.profile(&[], workload("cl_platforms")),
            ]
            .map(|command| run(command).stdout);
            assert_eq!(traced, untraced, "{directory:?}");
            assert_eq!(
                (traced.lines().count(), counts(&sandbox.report(), "copies")["FillBuffer"]),
                (2, 2),
                "{directory:?}"
            );
            traced
        });
        assert_ne!(
            listings[0], listings[1],
            "the folder's order must matter for this to be a test"
        );
    }
}

#[test]
fn with_two_loaders_in_a_process_each_call_is_recorded_once() {
    let sandbox = sandbox();
    let [(layered, _), _, (patching, _), ..] = loaders();
    let script = "import ctypes as c, sys\n\
        for path in sys.argv[1:]:\n\
        \x20   loader, platform = c.CDLL(path + '/libOpenCL.so.1'), c.c_void_p()\n\
        \x20   assert loader.clGetPlatformIDs(1, c.byref(platform), None) == 0\n\
        \x20   assert loader.clUnloadPlatformCompiler(platform) == 0\n";
    let mut command = sandbox.profile(&[], "/usr/bin/python3");
    command.args(["-c", script]).args([&patching, &layered, &patching]);
    command.env("OCL_ICD_VENDORS", vendor_folder(&sandbox, &[POCL])).run().success();
    assert_eq!(counts(&sandbox.report(), "calls")["clUnloadPlatformCompiler"], 3);
}

#[test]
fn a_program_that_names_its_own_driver_still_can() {
    let sandbox = sandbox();
    let source = format!(
        "#include <stdlib.h>\n__attribute__((constructor)) static void name_it(void) {{ \
         setenv(\"OCL_ICD_FILENAMES\", \"{POCL}\", 0); }}"
    );
    let platforms = repository().join("tests/workloads/opencl/cl_platforms.c");
    let extra = sandbox.write("extra.c", source);
    compile_c(&platforms, &sandbox.path("program"), &[extra.to_str().unwrap(), "-lOpenCL"]);
    let mut command = sandbox.profile(&[], "./program");
    command.env("LD_LIBRARY_PATH", only_loader(&sandbox, &loaders()[2].0));
    command.env("OCL_ICD_VENDORS", vendor_folder(&sandbox, &[OCLGRIND]));
    assert_eq!(command.run().success().stdout_has("PoCL").stdout.lines().count(), 2);
    assert_eq!(counts(&sandbox.report(), "copies")["FillBuffer"], 2);
}

#[test]
fn every_driver_in_the_users_own_list_is_recorded_under_cudas_loader() {
    let sandbox = sandbox();
    sandbox.write("vendors/none", "");
    let mut command = sandbox.profile(&[], workload("cl_platforms"));
    command
        .env("LD_LIBRARY_PATH", only_loader(&sandbox, &loaders()[2].0))
        .env("OCL_ICD_VENDORS", vendor_folder(&sandbox, &[]));
    let listing =
        command.env("OCL_ICD_FILENAMES", format!("{OCLGRIND}:{POCL}")).run().success().stdout;
    assert!(
        listing.starts_with("OpenCL 1.2 (Oclgrind") && listing.lines().count() == 2,
        "{listing}"
    );
    let report = sandbox.report();
    assert_eq!(
        (counts(&report, "copies")["FillBuffer"], counts(&report, "calls")["clGetPlatformInfo"]),
        (2, 2)
    );
}

/// No package has Khronos's loader without layers. Renaming the variable in a copy gives one that behaves so.
fn copy_khronos_loader_without_layers(sandbox: &Sandbox) -> PathBuf {
    let directory = only_loader(sandbox, &khronos_loader_directory());
    let mut loader = fs::read(directory.join("libOpenCL.so.1")).unwrap();
    while let Some(offset) = loader.windows(13).position(|text| text == b"OPENCL_LAYERS") {
        loader[offset] = b'X';
    }
    sandbox.write("loader/libOpenCL.so.1", loader);
    directory
}

#[test]
fn an_icd_2_driver_is_recorded_under_a_loader_without_layers() {
    let sandbox = sandbox();
    let loader = copy_khronos_loader_without_layers(&sandbox);
    let vendors =
        vendor_folder(&sandbox, &[fs::read_to_string(Pocl::V7.manifest()).unwrap().trim()]);
    let mut command = sandbox.profile(&[], workload("cl_launch_storm"));
    command.arg("100").env("LD_LIBRARY_PATH", &loader).env("OCL_ICD_VENDORS", &vendors);
    let mut own = command.run().success().json();
    own["calls"].as_object_mut().unwrap().remove("clGetPlatformIDs");
    assert_complete(&sandbox.report(), &own);

    // A loader that the program opens by path is not known before the run.
    let hidden_loader = sandbox.path("libOpenCL.so.1");
    fs::rename(loader.join("libOpenCL.so.1"), &hidden_loader).unwrap();
    let mut command = sandbox.profile(&[], dlopen_workload("cl_launch_storm"));
    command.arg("100").env("CL_WORKLOAD_LIBRARY", hidden_loader).env("LD_LIBRARY_PATH", &loader);
    command.env("OCL_ICD_VENDORS", &vendors).run().success().stderr_has("LD_LIBRARY_PATH");
    assert_eq!(sandbox.report()["lost"], 1);
}
