//! Runs a command with a time limit and checks how it ended.

use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

#[derive(Debug)]
pub struct Finished {
    pub command: String,
    /// The exit code, or minus the signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn status(self, expected: i32) -> Self {
        let Self { command, status, stdout, stderr } = &self;
        assert_eq!(*status, expected, "{command}\n--- stdout\n{stdout}--- stderr\n{stderr}");
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.status(0)
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in stdout:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub trait Run {
    fn run_within(&mut self, seconds: u64) -> Finished;

    fn run(&mut self) -> Finished {
        self.run_within(300)
    }
}

impl Run for Command {
    fn run_within(&mut self, seconds: u64) -> Finished {
        // Files, not pipes: a background child that keeps them open must not hold the test up.
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let command = format!("{self:?}");
        let mut child = self
            .stdin(Stdio::null())
            .stdout(files[0].try_clone().unwrap())
            .stderr(files[1].try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("{command}: {error}"));
        let ended = poll(seconds, || child.try_wait().unwrap().is_some());
        if !ended {
            child.kill().unwrap();
        }
        let status = child.wait().unwrap();
        let [stdout, stderr] = files.map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        assert!(ended, "{command} still ran after {seconds} s\n{stdout}{stderr}");
        let status = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Finished { command, status, stdout, stderr }
    }
}

fn poll(seconds: u64, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(120, condition), "gave up waiting until {what}");
}
