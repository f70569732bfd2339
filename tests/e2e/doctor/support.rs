//! Made-up machines, and a way to look at what the doctor says.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use prof_amdkit::{Simulator, TOPOLOGY};
use prof_testkit::{Run, Sandbox};
use serde_json::Value;

use crate::{PROF, sandbox};

pub type Variables<'a> = &'a [(&'a str, &'a str)];

/// A command in which no GPU variable of the test's own environment is set.
pub fn clean(sandbox: &Sandbox, program: impl AsRef<OsStr>) -> Command {
    let mut command = sandbox.command(program);
    let kept = ["PATH", "HOME", "XDG_CACHE_HOME"].map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(kept.into_iter().flatten()).env("NO_COLOR", "1");
    command.env("PROF_SPOOL_DIR", sandbox.path("spool"));
    command
}

pub fn doctor(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = clean(sandbox, PROF);
    command.arg("doctor").args(arguments);
    command
}

pub struct Report(pub Value);

impl Report {
    /// Runs a `doctor --json`, and checks what holds for every report.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let finished = command.run();
        let report = Self(finished.json());
        finished.status((!report.ids("error").is_empty()).into());
        for finding in report.findings() {
            assert!(finding["cause"].is_string(), "not in the catalogue: {finding}");
            assert!(finding["fix"] != "" && finding["evidence"][0].is_string(), "{finding}");
        }
        report
    }

    pub fn findings(&self) -> &[Value] {
        self.0["findings"].as_array().unwrap()
    }

    pub fn ids(&self, severity: &str) -> Vec<&str> {
        let chosen = self.findings().iter().filter(|finding| finding["severity"] == severity);
        chosen.map(|finding| finding["id"].as_str().unwrap()).collect()
    }

    /// Asserts the first finding, and that no other is an error.
    #[track_caller]
    pub fn first(&self, severity: &str, id: &str) -> &Self {
        let first = &self.0["findings"][0];
        assert!(
            first["severity"] == severity && first["id"] == id,
            "not {severity} {id}: {:#}",
            self.0["findings"]
        );
        assert!(self.ids("error").len() <= 1, "{:#}", self.0["findings"]);
        self
    }

    #[track_caller]
    pub fn has(&self, severity: &str, id: &str) -> &Self {
        assert!(self.ids(severity).contains(&id), "no {severity} {id}: {:#}", self.0);
        self
    }

    /// Asserts that there are notes at most.
    #[track_caller]
    pub fn calm(&self) -> &Self {
        assert!(self.ids("error").is_empty() && self.ids("warning").is_empty(), "{:#}", self.0);
        self
    }

    /// Asserts that the first finding's evidence or fix has `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let first = &self.findings()[0];
        let lines = first["evidence"].as_array().unwrap().iter().chain([&first["fix"]]);
        assert!(
            lines.filter_map(Value::as_str).any(|line| line.contains(text)),
            "no {text:?} in {first:#}"
        );
        self
    }

    /// The commands of the first finding's fix, as a script.
    pub fn fix(&self) -> String {
        let commands = self.findings()[0]["commands"].as_array().unwrap();
        assert!(!commands.is_empty(), "no command in {:#}", self.findings()[0]);
        commands.iter().map(|command| format!("{}\n", command.as_str().unwrap())).collect()
    }

    pub fn backend(&self, name: &str) -> &Value {
        self.0["backends"]
            .as_array()
            .unwrap()
            .iter()
            .find(|backend| backend["name"] == name)
            .unwrap()
    }

    #[track_caller]
    pub fn verdict(&self, name: &str, expected: &str) -> &Self {
        assert_eq!(self.backend(name)["verdict"], expected, "{:#}", self.0);
        self
    }
}

/// A shell that runs `fix` and then becomes the program given as its arguments.
pub fn after_fix(sandbox: &Sandbox, fix: &str) -> Command {
    let mut shell = clean(sandbox, "sh");
    shell.args(["-ec", &format!("{fix}exec \"$@\""), "sh"]);
    shell
}

/// Builds C `source` into `output`. `flags` are split at spaces.
pub fn compile(output: &Path, source: &str, flags: &str) {
    fs::create_dir_all(output.parent().unwrap()).unwrap();
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.arg(file.path()).args(["-Wl,--no-as-needed", "-o"]).arg(output);
    gcc.args(flags.split_whitespace()).current_dir(output.parent().unwrap()).run().success();
}

/// A directory for `--root`. Paths are given as that machine sees them.
pub struct Tree {
    pub sandbox: Sandbox,
    pub root: PathBuf,
}

impl Tree {
    pub fn bare() -> Self {
        let sandbox = sandbox();
        let tree = Self { root: sandbox.path("machine/root"), sandbox };
        tree.write("/etc/os-release", "ID=ubuntu\nID_LIKE=debian\n");
        tree.write("/proc/sys/kernel/osrelease", "6.8.0-45-generic\n");
        tree
    }

    /// With GPUs of these `gfx_target_version`s, and their driver loaded.
    pub fn with_gpus(targets: &[u32]) -> Self {
        let tree = Self::bare();
        Simulator::new(tree.sandbox.path("machine"), targets.len() as u32);
        for (index, target) in targets.iter().enumerate() {
            tree.replace(
                &node_file(index, "properties"),
                "version 90010",
                &format!("version {target}"),
            );
            tree.pci(&format!("0000:{:02x}:00.0", 3 + index), "0x1002", Some("amdgpu"));
        }
        tree
    }

    pub fn path(&self, path: &str) -> PathBuf {
        let path = self.root.join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(path), contents).unwrap();
        self
    }

    pub fn replace(&self, path: &str, old: &str, new: &str) -> &Self {
        let text = fs::read_to_string(self.path(path)).unwrap();
        assert!(text.contains(old), "{path} has no {old}");
        self.write(path, text.replace(old, new))
    }

    pub fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.path(path)).unwrap();
        self
    }

    pub fn link(&self, path: &str, target: &str) -> &Self {
        symlink(target, self.path(path)).unwrap();
        self
    }

    pub fn pci(&self, address: &str, vendor: &str, driver: Option<&str>) -> &Self {
        let device = format!("/sys/bus/pci/devices/{address}");
        if let Some(driver) = driver {
            self.link(&format!("{device}/driver"), &format!("../../drivers/{driver}"));
        }
        self.write(&format!("{device}/class"), "0x030000\n")
            .write(&format!("{device}/vendor"), format!("{vendor}\n"))
    }

    /// A library that needs nothing, with its file name as its soname.
    pub fn library(&self, path: &str, source: &str, flags: &str) -> &Self {
        let name = path.rsplit('/').next().unwrap();
        compile(
            &self.path(path),
            source,
            &format!("-shared -fPIC -nostdlib -Wl,-soname,{name} {flags}"),
        );
        self
    }

    /// An install that has only the HSA runtime's file, as `/opt/rocm`.
    pub fn rocm(&self, release: &str, runtime_version: &str) -> &Self {
        let file = format!("libhsa-runtime64.so.{runtime_version}");
        self.library(
            &format!("/opt/rocm-{release}/lib/{file}"),
            "",
            "-Wl,-soname,libhsa-runtime64.so.1",
        );
        self.link(&format!("/opt/rocm-{release}/lib/libhsa-runtime64.so.1"), &file);
        let _ = fs::remove_file(self.path("/opt/rocm"));
        self.link("/opt/rocm", &format!("/opt/rocm-{release}"))
    }

    pub fn command(&self, variables: Variables, arguments: &[&str]) -> Command {
        let mut command = doctor(&self.sandbox, &["--root", self.root.to_str().unwrap()]);
        command.args(arguments).envs(variables.iter().copied());
        command
    }

    #[track_caller]
    pub fn report(&self, variables: Variables) -> Report {
        Report::of(&mut self.command(variables, &["--json"]))
    }

    #[track_caller]
    pub fn report_on(&self, program: &str, variables: Variables) -> Report {
        Report::of(&mut self.command(variables, &["--json", "--", program]))
    }
}

pub fn node_file(gpu: usize, name: &str) -> String {
    format!("{TOPOLOGY}/nodes/{}/{name}", gpu + 1)
}
