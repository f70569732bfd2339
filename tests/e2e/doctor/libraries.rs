//! Library resolution, compared with what the real dynamic loader does.

use std::fs;
use std::path::PathBuf;

use prof_testkit::{Run, Sandbox};

use super::support::{Report, Tree, Variables, after_fix, clean, compile, doctor};
use crate::sandbox;

const MAIN: &str = "int main(void) { return 0; }";
const MACHINE_AT: usize = 18;
const POWERPC64: u8 = 21;

fn library(sandbox: &Sandbox, path: &str, source: &str, flags: &str) -> PathBuf {
    let name = path.rsplit('/').next().unwrap();
    compile(&sandbox.path(path), source, &format!("-shared -fPIC -Wl,-soname,{name} {flags}"));
    sandbox.path(path)
}

/// Asserts that the doctor finds an error exactly if `bin/app` really does not start.
#[track_caller]
fn examine(sandbox: &Sandbox, variables: Variables) -> Report {
    let report = Report::of(
        doctor(sandbox, &["--json", "--no-probes", "--", "bin/app"])
            .envs(variables.iter().copied()),
    );
    let ran = clean(sandbox, sandbox.path("bin/app")).envs(variables.iter().copied()).run();
    assert_eq!(ran.status == 0, report.ids("error").is_empty(), "{ran:#?}\n{:#}", report.0);
    report
}

#[test]
fn rpath_is_inherited_and_runpath_is_not() {
    let sandbox = sandbox();
    library(&sandbox, "lib/libinner.so.1", "", "");
    library(&sandbox, "lib/libouter.so.1", "", "libinner.so.1");
    let link = |tags| {
        let flags = format!("../lib/libouter.so.1 -Wl,--{tags}-new-dtags,-rpath,$ORIGIN/../lib");
        compile(&sandbox.path("bin/app"), MAIN, &flags);
    };
    link("disable");
    examine(&sandbox, &[]).calm();
    link("enable");
    let report = examine(&sandbox, &[]);
    report.first("error", "lib-not-found").says("libouter.so.1 needs libinner.so.1");
    after_fix(&sandbox, &report.fix()).arg("bin/app").run().success();
}

#[test]
fn a_file_of_another_architecture_is_passed_over_and_another_version_is_named() {
    let sandbox = sandbox();
    let good = library(&sandbox, "good/libkernels.so.5", "", "");
    compile(&sandbox.path("bin/app"), MAIN, "../good/libkernels.so.5");
    let mut foreign = fs::read(good).unwrap();
    foreign[MACHINE_AT] = POWERPC64;
    sandbox.write("foreign/libkernels.so.5", foreign);
    library(&sandbox, "new/libkernels.so.6", "", "");

    examine(&sandbox, &[("LD_LIBRARY_PATH", "foreign:good")]).calm();
    examine(&sandbox, &[("LD_LIBRARY_PATH", "foreign")])
        .first("error", "lib-wrong-arch")
        .says("powerpc64");
    examine(&sandbox, &[("LD_LIBRARY_PATH", "new")])
        .first("error", "ver-soname")
        .says("libkernels.so.6");
    examine(&sandbox, &[]).first("error", "lib-not-found");
    sandbox.write("cut/libkernels.so.5", "\x7fELF");
    examine(&sandbox, &[("LD_LIBRARY_PATH", "cut:good")])
        .first("error", "lib-wrong-arch")
        .says("cut short");
}

#[test]
fn a_missing_link_without_version() {
    let sandbox = sandbox();
    let file = library(&sandbox, "it's here/libtool.so", "", "");
    compile(&sandbox.path("it's here/app"), MAIN, "libtool.so");
    fs::create_dir(sandbox.path("bin")).unwrap();
    fs::rename(sandbox.path("it's here/app"), sandbox.path("bin/app")).unwrap();
    fs::rename(&file, file.with_extension("so.1")).unwrap();
    let variables = [("LD_LIBRARY_PATH", "it's here")];
    let report = examine(&sandbox, &variables);
    report.first("error", "lib-unversioned-name");
    after_fix(&sandbox, &report.fix()).envs(variables).arg("bin/app").run().success();
}

#[test]
fn an_old_libstdcxx_in_front_of_the_systems() {
    let sandbox = sandbox();
    sandbox.write("conda/versions", "GLIBCXX_3.4 { global: *; };");
    library(&sandbox, "conda/libstdc++.so.6", "", "-Wl,--version-script=versions");
    let newer_call = "void _ZSt20__throw_system_errori(int);\n\
        int main(int count, char **words) { if (count > 1) _ZSt20__throw_system_errori(0); return 0; }";
    compile(&sandbox.path("bin/app"), newer_call, "-l:libstdc++.so.6");
    let variables = [("LD_LIBRARY_PATH", "conda")];
    let report = examine(&sandbox, &variables);
    report.first("error", "lib-libstdcxx-old").says("GLIBCXX_3.4.11");
    after_fix(&sandbox, &report.fix()).envs(variables).arg("bin/app").run().success();
}

#[test]
fn a_command_that_does_not_exist() {
    let report = Report::of(&mut doctor(&sandbox(), &["--json", "--no-probes", "--", "ls -l"]));
    report.first("error", "run-no-kernels").says("one word");
}

#[test]
fn an_executable_stack_matters_from_glibc_2_41() {
    let tree = Tree::with_gpus(&[90010]);
    let libc = |version| {
        tree.write("/usr/lib/versions", format!("{version} {{ global: *; }};"));
        tree.library("/usr/lib/libc.so.6", "", "-Wl,--version-script=versions");
    };
    libc("GLIBC_2.39");
    tree.library("/usr/lib/libamdhip64.so.6", "", "libc.so.6 -Wl,-z,execstack").report(&[]).calm();
    libc("GLIBC_2.41");
    tree.report(&[]).first("error", "lib-execstack").says("patchelf");
    tree.report(&[("GLIBC_TUNABLES", "glibc.rtld.execstack=2")]).calm();
}

#[test]
fn two_copies_of_comgr() {
    let tree = Tree::with_gpus(&[90010]);
    tree.library("/usr/lib/libamd_comgr.so.2", "", "").library(
        "/usr/lib/libamd_comgr.so.3",
        "",
        "",
    );
    tree.library("/usr/lib/app", "", "libamd_comgr.so.2 libamd_comgr.so.3");
    tree.report_on("/usr/lib/app", &[]).first("error", "ver-two-llvm");
}

#[test]
fn a_runtime_that_the_program_opens_by_name() {
    let tree = Tree::with_gpus(&[90010]);
    tree.library("/opt/rocm/lib/libamdhip64.so.6", "", "");
    tree.library("/usr/bin/app", "char name[] = \"libamdhip64.so\";", "");
    let report = tree.report_on("app", &[("PATH", "/usr/bin")]);
    report.first("warning", "lib-unversioned-name").says("ln -s libamdhip64.so.6");
    assert_eq!(report.backend("hip")["runtime"]["used"], "opened by name");
    tree.link("/opt/rocm/lib/libamdhip64.so", "libamdhip64.so.6");
    tree.report_on("/usr/bin/app", &[]).first("warning", "lib-not-found").says("=/opt/rocm/lib");
    tree.report_on("/usr/bin/app", &[("LD_LIBRARY_PATH", "/opt/rocm/lib")]).calm();
}

#[test]
fn a_damaged_runtime_is_not_taken_for_a_missing_one() {
    let tree = Tree::with_gpus(&[90010]);
    tree.write("/opt/rocm/lib/libhsa-runtime64.so.1", "");
    tree.report(&[]).first("error", "lib-wrong-arch").says("not an ELF file");
}

#[test]
fn a_program_of_this_machine_is_checked_against_a_trees_gpus() {
    let program = prof_amdkit::Rocm::V6_3.hip_test();
    let report = |target| Tree::with_gpus(&[target]).report_on(program.to_str().unwrap(), &[]);
    report(90010).calm().verdict("hip", "ready");
    report(110000).first("error", "gfx-no-code-object");
}

#[test]
fn a_preload_that_is_gone() {
    let tree = Tree::bare();
    tree.write("/etc/ld.so.preload", "/opt/gone/libtool.so\n");
    tree.report(&[]).first("warning", "lib-not-found").says("/opt/gone/libtool.so");
}
