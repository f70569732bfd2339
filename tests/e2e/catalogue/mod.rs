//! `prof counters`, and what `prof run` says about counters before it starts a program.

use std::process::Command;

use prof_amdkit::{Rocm, Simulator, TOPOLOGY};
use prof_testkit::{Finished, Run, Sandbox};

use crate::sandbox;

fn counters(arguments: &[&str]) -> Finished {
    sandbox().prof(&["counters"]).args(arguments).run()
}

/// A machine whose one GPU has this `gfx_target_version`.
struct Machine(Sandbox, Simulator);

impl Machine {
    fn new(version: u32) -> Self {
        let sandbox = sandbox();
        let simulator = Simulator::new(sandbox.path("simulator"), 1);
        let file = simulator.root().join(format!("{TOPOLOGY}/nodes/1/properties"));
        let text = std::fs::read_to_string(&file).unwrap();
        std::fs::write(file, text.replace("version 90010", &format!("version {version}"))).unwrap();
        Self(sandbox, simulator)
    }

    fn prof(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.prof(arguments);
        let libraries = std::env::join_paths([self.1.fake_aqlprofile(), Rocm::V6_3.libraries()]);
        self.1.attach(&mut command).env("LD_LIBRARY_PATH", libraries.unwrap());
        command
    }

    #[track_caller]
    fn refuses(&self, flags: &[&str]) -> Finished {
        let finished = self.prof(&["run"]).args(flags).args(["--", "touch", "ran"]).run();
        assert!(!self.0.path("ran").exists(), "{finished:#?}");
        finished.status(125)
    }
}

#[test]
fn a_search_shows_formulas_and_events_for_each_target() {
    insta::assert_snapshot!(counters(&["salu", "time"]).success().stdout);
    counters(&["--arch", "gfx1100", "FETCH_SIZE"]).success().stdout_has("GL2C_EA_RDREQ_96B");
    counters(&["--arch", "gfx1031", "SALUBusy"]).status(1).stderr_has("gfx1031 cannot count");
    counters(&["SALUBsy"]).status(1).stderr_has("The nearest names: SALUBusy");
    counters(&["--arch", "mi200"]).status(1).stderr_has("gfx90a");
}

#[test]
fn the_list_is_of_this_machines_real_chip() {
    let machine = Machine::new(100301);
    let mut command = machine.prof(&["counters", "--json"]);
    let listed = command.env("HSA_OVERRIDE_GFX_VERSION", "10.3.0").run().success().json();
    assert_eq!(listed["targets"], serde_json::json!(["gfx1031"]));
    let metric =
        |name: &str| listed["metrics"].as_array().unwrap().iter().find(|m| m["name"] == name);
    assert!(metric("SALUBusy").is_none());
    assert_eq!(metric("L2CacheHit").unwrap()["targets"]["gfx1031"]["inputs"][0]["block"], "GL2C");
}

#[test]
fn the_manuals_own_definitions_are_listed() {
    let page = include_str!("../../../docs/counter-list.md");
    let example = page.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    let sandbox = sandbox();
    sandbox.write("own.toml", format!("\u{feff}{}", example.replace('\n', "\r\n")));
    let list = |search| sandbox.prof(&["counters", "--definitions", "own.toml", search]).run();
    list("mine").success().stdout_has("ALUInsts").stdout_has("SQ event 12  on gfx90a gfx942");
    sandbox.write("own.toml", "[metrics]\nM.formula = 'SQ_WAVS'");
    list("M").status(1).stderr_has("own.toml: M: no counter or metric is called `SQ_WAVS`");
}

#[test]
fn bad_counters_keep_the_program_from_starting() {
    let machine = Machine::new(100301);
    machine.refuses(&["--counters", "salubsy"]).stderr_has("The nearest names: SALUBusy");
    machine.refuses(&["--counters", "SQ_LEVEL_WAVES"]).stderr_has("prof leaves it out");
    let gfx1250 = Machine::new(120500).refuses(&["--counters", "SQ_WAVES"]);
    gfx1250.stderr_has("prof knows no counters for `gfx1250`");
    machine.0.write("rcp.txt", "\u{feff}SALUBusy\r\n");
    let lacking = machine.refuses(&["--counter-file", "rcp.txt"]);
    lacking.stderr_has("gfx1031 cannot count SALUBusy").stderr_has("SALUInsts");
    machine.refuses(&["--counter-file", "none.txt"]).stderr_has("none.txt: No such file");
    machine.refuses(&["--counter-file", "/dev/zero"]).stderr_has("limit of 1 MiB");
    let mut hidden = machine.prof(&["run", "--counters", "SQ_WAVES", "--", "true"]);
    hidden.env("ROCR_VISIBLE_DEVICES", "").run().status(125).stderr_has("prof counters --arch");
}
