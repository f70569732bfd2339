//! Broken set-ups of AMD's real runtimes on the simulated driver. In each, the program really
//! fails, the doctor names the cause first, and its fix makes the program run.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use prof_amdkit::{Rocm, Simulator};
use prof_testkit::{Run, Sandbox};

use super::support::{Report, Tree, Variables, after_fix, clean, node_file};
use crate::{PROF, sandbox};

pub struct Machine {
    pub sandbox: Sandbox,
    pub simulator: Simulator,
    pub program: PathBuf,
}

impl Machine {
    pub fn new(gpus: u32) -> Self {
        let sandbox = sandbox();
        let simulator = Simulator::new(sandbox.path("simulator"), gpus);
        Self { sandbox, simulator, program: Rocm::V7_2.hip_test() }
    }

    fn on_it(&self, mut command: Command, variables: Variables) -> Command {
        self.simulator.attach(&mut command).envs(variables.iter().copied());
        command
    }

    pub fn doctor(&self, flags: &[&str], variables: Variables) -> Command {
        let mut command = self.on_it(clean(&self.sandbox, PROF), variables);
        command.arg("doctor").args(flags).arg("--").arg(&self.program).arg("status");
        command
    }

    #[track_caller]
    fn report(&self, variables: Variables) -> Report {
        Report::of(&mut self.doctor(&["--json"], variables))
    }

    fn program_after(&self, fix: &str, variables: Variables) -> prof_testkit::Finished {
        self.on_it(after_fix(&self.sandbox, fix), variables).arg(&self.program).arg("status").run()
    }

    #[track_caller]
    fn fails_with(&self, variables: Variables, id: &str) -> Report {
        assert_ne!(self.program_after("", variables).status, 0, "{variables:?}");
        let report = self.report(variables);
        report.first("error", id);
        report
    }

    #[track_caller]
    fn is_cured(&self, variables: Variables, id: &str) {
        self.program_after(&self.fails_with(variables, id).fix(), variables).success();
    }

    pub fn set_gpu(&self, gpu: usize, target: u32, device: u32) {
        let file = self.simulator.root().join(node_file(gpu, "properties"));
        let text = fs::read_to_string(&file)
            .unwrap()
            .replace("version 90010", &format!("version {target}"));
        fs::write(file, text.replace("device_id 29711", &format!("device_id {device}"))).unwrap();
    }
}

#[test]
fn every_release_is_ready_on_a_healthy_machine() {
    let mut machine = Machine::new(2);
    for rocm in Rocm::with_hip() {
        machine.program = rocm.hip_test();
        let report = machine.report(&[]);
        report.calm().verdict("hip", "ready").verdict("hsa", "ready");
        let hip = report.backend("hip");
        assert_eq!(hip["devices"].as_array().unwrap().len(), 2);
        assert_eq!((&hip["probed"], &hip["runtime"]["used"]), (&true.into(), &"linked".into()));
        assert!(Path::new(hip["runtime"]["path"].as_str().unwrap()).starts_with(rocm.prefix()));
    }
    machine.program = Rocm::V5_2.hsa_test();
    machine.report(&[]).calm().verdict("hsa", "ready");
}

#[test]
fn missing_device_nodes() {
    for node in ["dev/kfd", "dev/dri/renderD128"] {
        let machine = Machine::new(1);
        fs::remove_file(machine.simulator.root().join(node)).unwrap();
        machine.fails_with(&[], "ctr-no-device").says(node).verdict("hip", "absent");
    }
}

fn as_root() -> Command {
    let mut command =
        Command::new(if fs::metadata("/proc/self").unwrap().uid() == 0 { "env" } else { "sudo" });
    command.arg("--");
    command
}

/// `command`, as the present user in no group but `group`, and with no right to pass over modes.
pub fn confined(command: &Command, group: &str) -> Command {
    let user = fs::metadata("/proc/self").unwrap().uid().to_string();
    let mut confined = as_root();
    confined.args(["setpriv", "--reuid", &user, "--regid", "60000", "--groups", group]);
    confined.args(["--bounding-set=-all", "--inh-caps=-all", "env", "-i"]);
    for (name, value) in command.get_envs() {
        confined.args(value.map(|value| format!("{}={}", name.display(), value.display())));
    }
    confined.arg(command.get_program()).args(command.get_args());
    confined.current_dir(command.get_current_dir().unwrap());
    confined
}

pub fn give_away(path: &Path, group: &str) {
    as_root().args(["chown", &format!("60001:{group}")]).arg(path).run().success();
    as_root().args(["chmod", "660"]).arg(path).run().success();
}

#[test]
fn device_nodes_that_the_user_may_not_open() {
    for node in ["dev/kfd", "dev/dri/renderD128"] {
        let machine = Machine::new(1);
        let root = machine.simulator.root();
        give_away(&root.join(node), "0");
        let mut program = machine.on_it(clean(&machine.sandbox, &machine.program), &[]);
        program.arg("status");
        confined(&program, "60000").run().status(1);
        let report = Report::of(&mut confined(&machine.doctor(&["--json"], &[]), "60000"));
        report.first("error", "perm-device").says(node);

        // Here `usermod` only says which group the next login would have.
        let fix = report.fix().replace(" /dev/", &format!(" {}/dev/", root.display()));
        let script = format!("sudo() {{ \"$@\"; }}\nusermod() {{ printf %s \"$2\"; }}\n{fix}");
        let group = as_root().args(["sh", "-ec", &script]).run().success().stdout;
        confined(&program, &group).run().success();
    }
}

#[test]
fn the_owning_group_is_named_as_it_must_be_typed() {
    let tree = Tree::with_gpus(&[90010]);
    tree.write("/etc/group", "render:x:993:bob\n").write("/etc/passwd", "");
    give_away(&tree.path("/dev/kfd"), "993");
    let report = |user, group| {
        Report::of(&mut confined(&tree.command(&[("USER", user)], &["--json"]), group))
    };
    report("alice", "993").calm();
    report("alice", "60000")
        .first("error", "perm-device")
        .says("sudo usermod -aG render \"$USER\"");
    report("bob", "60000").first("error", "perm-device").says("newgrp render");
    tree.write("/.dockerenv", "");
    report("alice", "60000").first("error", "ctr-group-mismatch").says("--group-add 993");

    tree.library("/usr/lib/libMIOpen.so.1", "", "").write("/cache/x", "");
    as_root().args(["chmod", "555"]).arg(tree.path("/cache")).run().success();
    let command = tree.command(&[("MIOPEN_USER_DB_PATH", "/cache/db")], &["--json"]);
    Report::of(&mut confined(&command, "993")).first("warning", "perm-cache-dir").says("/cache/db");
    as_root().args(["chmod", "755"]).arg(tree.path("/cache")).run().success();
}

#[test]
fn a_gpu_that_the_runtime_does_not_know() {
    for target in [90900, 130000] {
        let machine = Machine::new(1);
        machine.set_gpu(0, target, 0x7fff);
        machine.fails_with(&[], "drv-gpu-unsupported");
    }
}

#[test]
fn a_program_that_is_not_built_for_the_gpu() {
    let machine = Machine::new(1);
    machine.set_gpu(0, 90008, 0x738c);
    machine
        .fails_with(&[], "gfx-no-code-object")
        .says("--offload-arch=gfx908")
        .says("code for gfx90a");

    let two = Machine::new(2);
    two.set_gpu(0, 90008, 0x738c);
    two.is_cured(&[], "gfx-igpu");
}

/// A library with one kernel, built by the real compiler and linked with `rocm`'s HIP.
fn kernel_library(machine: &Machine, rocm: Rocm, flags: &[&str]) -> PathBuf {
    let launch = "struct dim3 { int x, y, z; }; extern \"C\" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);";
    let source = machine
        .sandbox
        .write("kernel.hip", format!("{launch} __attribute__((global)) void kernel() {{}}"));
    let (object, library) = (source.with_extension("o"), source.with_extension("so"));
    let mut clang = Command::new(Rocm::V6_3.prefix().join("bin/clang++"));
    clang.args(["-x", "hip", "-nogpulib", "-nogpuinc", "-fPIC", "-c"]).args(flags);
    clang.arg(source).arg("-o").arg(&object).run().success();
    let mut gcc = Command::new("gcc");
    gcc.args(["-shared", "-o"]).args([&library, &object, &rocm.hip_library()]);
    gcc.arg(format!("-Wl,-rpath,{}", rocm.libraries().display())).run().success();
    library
}

#[test]
fn fat_binaries_of_every_form_are_compared_with_the_gpus() {
    let mut machine = Machine::new(1);
    let mut report = |rocm, flags: &str, variables| {
        machine.program = kernel_library(&machine, rocm, &flags.split(' ').collect::<Vec<_>>());
        Report::of(&mut machine.doctor(&["--json", "--no-probes"], variables))
    };
    let compressed = "--offload-compress --offload-arch=gfx1030 --offload-arch=gfx906";
    report(Rocm::V6_3, compressed, &[])
        .first("error", "gfx-no-code-object")
        .says("gfx1030, gfx906");
    report(Rocm::V6_3, &format!("{compressed} --offload-arch=gfx90a"), &[]).calm();
    report(Rocm::V6_3, "--offload-arch=gfx90a:xnack-", &[]).calm();
    report(Rocm::V6_3, "--offload-arch=gfx90a:xnack+", &[])
        .first("error", "gfx-xnack")
        .says("HSA_XNACK=1");
    report(Rocm::V6_3, "--offload-arch=gfx90a:xnack+", &[("HSA_XNACK", "1")]).calm();
    let newest = "--offload-arch=gfx90a -mcode-object-version=6";
    report(Rocm::V6_3, newest, &[]).calm();
    report(Rocm::V6_1, newest, &[]).first("error", "ver-code-object");
}

#[test]
fn overrides() {
    let machine = Machine::new(1);
    for value in ["9.9.0", "9.0.8", "10.3.0"] {
        machine.is_cured(&[("HSA_OVERRIDE_GFX_VERSION", value)], "gfx-override-wrong");
    }
    for value in ["junk", "gfx90a", "9.0.a", ""] {
        machine.is_cured(&[("HSA_OVERRIDE_GFX_VERSION", value)], "gfx-override-malformed");
    }
    machine.report(&[("HSA_OVERRIDE_GFX_VERSION", "9.0.10")]).calm();
}

#[test]
fn device_lists_that_hide_everything() {
    let machine = Machine::new(2);
    for name in ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] {
        for value in ["", "-1", "7", "junk", "junk,0"] {
            machine.is_cured(&[(name, value)], "env-visible-hides");
        }
    }
    machine.is_cured(
        &[("ROCR_VISIBLE_DEVICES", "1"), ("HIP_VISIBLE_DEVICES", "1")],
        "env-visible-stacked",
    );
}

#[test]
fn device_lists_are_read_as_the_runtimes_read_them() {
    let machine = Machine::new(2);
    let values = [
        "0,junk,1",
        "0,0",
        "0,0,1",
        "0, 1",
        "1,0,",
        "01",
        "0x1",
        "GPU-0000000051300002",
        "gpu-0000000051300001,1",
    ];
    let single = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]
        .map(|name| values.map(|value| vec![(name, value)]));
    let others = [
        vec![("HIP_VISIBLE_DEVICES", "0"), ("CUDA_VISIBLE_DEVICES", "-1")],
        vec![("HIP_VISIBLE_DEVICES", ""), ("CUDA_VISIBLE_DEVICES", "0")],
        vec![("GPU_DEVICE_ORDINAL", "7")],
    ];
    for variables in single.into_iter().flatten().chain(others) {
        let report = Report::of(&mut machine.doctor(&["--json", "--no-probes"], &variables));
        let count = report.backend("hip")["devices"].as_array().unwrap().len();
        let real = machine.program_after("", &variables).stdout;
        assert!(
            real.contains(&format!(" {count} device(s)")),
            "{variables:?}: {count}, but {real}"
        );
    }
}

#[test]
fn tool_libraries_and_emulation() {
    let machine = Machine::new(1);
    let variables = [("HSA_TOOLS_LIB", "libmissing.so"), ("HSA_TOOLS_REPORT_LOAD_FAILURE", "1")];
    let report = machine.report(&variables);
    report.first("warning", "lib-tool-load-failed");
    let says_so =
        |fix| machine.program_after(fix, &variables).success().stderr.contains("failed to load");
    assert!(says_so("") && !says_so(&report.fix()));

    machine
        .report(&[("HSA_TOOLS_LIB", "libm.so.6")])
        .first("warning", "lib-tool-load-failed")
        .says("OnLoad");
    let report = machine.report(&[("HSA_EMULATE_AQL", "1")]);
    report.calm().has("note", "emu-soft-cp").has("note", "lib-aqlprofile-missing");
}

#[test]
fn too_few_queues() {
    let machine = Machine::new(1);
    for limit in ["0", "1"] {
        machine.fails_with(&[("SIMKFD_MAX_QUEUES", limit)], "drv-no-queues");
    }
    machine.is_cured(&[("HSA_MAX_QUEUES", "1")], "drv-no-queues");

    // A ROCr without assertions survives a refused queue, so the probe can count the queues.
    let machine = Machine { program: Rocm::V6_3.hip_test(), ..machine };
    let variables = [("SIMKFD_MAX_QUEUES", "4")];
    let report = machine.report(&variables);
    report.first("warning", "drv-no-queues");
    let with_streams = |fix| {
        machine.on_it(after_fix(&machine.sandbox, fix), &variables).arg(&machine.program).run()
    };
    assert_ne!(with_streams("").status, 0);
    with_streams(&report.fix()).success();
}

#[test]
fn hip_over_the_runtime_of_another_release() {
    // HIP 6.3 still runs over ROCr 6.1.
    let machine = Machine { program: Rocm::V6_3.hip_test(), ..Machine::new(1) };
    let preload = |rocm: Rocm, names: &[&str]| {
        let paths = names.iter().map(|name| rocm.libraries().join(name).display().to_string());
        paths
            .fold(Simulator::library().display().to_string(), |list, path| format!("{list}:{path}"))
    };
    let too_old = preload(
        Rocm::V5_2,
        &["libdrm.so.2", "libdrm_amdgpu.so.1", "libhsakmt.so.1", "libhsa-runtime64.so.1"],
    );
    machine.is_cured(&[("LD_PRELOAD", &too_old)], "ver-mixed-install");

    let variables = [("LD_PRELOAD", &*preload(Rocm::V6_1, &["libhsa-runtime64.so.1"]))];
    machine.program_after("", &variables).success();
    machine.report(&variables).first("warning", "ver-mixed-install");
}
