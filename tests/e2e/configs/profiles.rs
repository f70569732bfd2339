//! Profiles, `extends`, and the resolved plan.

use prof_testkit::{Run, Sandbox};
use serde_json::json;

use super::{validate, written};
use crate::sandbox;

fn resolved(sandbox: &Sandbox, flags: &[&str]) -> serde_json::Value {
    let plan = sandbox.prof(&["run", "--dry-run"]).args(flags).run().success().stdout;
    toml::from_str(&plan).unwrap()
}

#[test]
fn each_layer_lies_over_the_one_before() {
    let sandbox = sandbox();
    sandbox.write(
        "team/base.toml",
        "extends = 'low-overhead'\nquiet = true\noutput = 'team.prof'\n\
                   environment = { A = 'team', B = 'team' }\n[profiles.late]\ndelay = '1min'",
    );
    let own = sandbox.write(
        "p.toml",
        "extends = ['team/base.toml', 'timeline']\ncommand = ['true']\nsample = 4\n\
         environment.B = 'own'\n\
         [profiles.loud]\nquiet = false\nexports = []\n\
         [profiles.Both-Ways]\nextends = ['loud', 'late', 'low-overhead']\nkernel = 'a'",
    );
    validate(&[own]).success();

    let top = json!({"command": ["true"], "sample": 4, "quiet": true, "output": "team/team.prof",
                     "exports": ["html", "perfetto"], "environment": {"A": "team", "B": "own"}});
    assert_eq!(resolved(&sandbox, &["-c", "p.toml"]), top);
    // `low-overhead` is below the file already, and does not undo its `sample`.
    assert_eq!(
        resolved(
            &sandbox,
            &["-c", "p.toml", "-p", "both_ways", "--kernel", "b", "-e", "A=flag", "env"]
        ),
        json!({"command": ["env"], "sample": 4, "output": "team/team.prof", "delay": "1min", "kernel": "b",
               "environment": {"A": "flag", "B": "own"}})
    );
    assert_eq!(written(&sandbox), ["team"]);
}

#[test]
fn the_plan_is_a_configuration_and_the_capture_records_it() {
    let sandbox = sandbox();
    let flags = "-o a.prof -b opencl --set opencl.device_times=false --dispatches 3:9 --delay 1.5s \
                 --keep-last 64MB --ranks 0,4-7 --export jsonl --repeat 2 -e SECRET=1 true";
    let flags = Vec::from_iter(flags.split(' '));
    let plan = sandbox.prof(&["run", "-n"]).args(&flags).run().success();
    let plan = plan
        .stdout_has("# Backend: opencl device_times=false\n")
        .stdout_has("# Writes: a.run2.jsonl\n");
    validate(&[sandbox.write("plan.toml", &plan.stdout)]).success();
    assert_eq!(sandbox.prof(&["run", "-nc", "plan.toml"]).run().success().stdout, plan.stdout);

    sandbox.prof(&["run", "-c", "plan.toml"]).run().success();
    let mut report = sandbox.prof(&["report", "--json", "a.run2.prof"]).run().success().json();
    let settings = &mut report["captures"][0]["settings"];
    assert!(settings.as_object_mut().unwrap().remove("series_id").is_some());
    assert_eq!(
        *settings,
        json!({"output": "a.prof", "backends": ["opencl"], "options": {"opencl": {"device_times": "false"}},
               "dispatches": ["3:9"], "delay": "1.5s", "keep_last": "64MB", "ranks": "0,4-7",
               "exports": ["jsonl"], "repeat": 2, "partial": true})
    );
}

#[test]
fn a_circle_or_an_unknown_name_gets_its_file_and_line() {
    let sandbox = sandbox();
    sandbox.write("back.toml", "\nextends = './p.toml'");
    sandbox.write("typo.toml", "\n\nsampel = 2");
    let deep =
        String::from_iter((0..40).map(|n| format!("profiles.p{n}.extends = 'p{}'\n", n + 1)));
    for (text, flags, message) in [
        (
            "[profiles.a]\nextends = 'b'\n[profiles.b]\nextends = 'a'",
            &[][..],
            "p.toml:4: these extend one another in a circle: a -> b -> a",
        ),
        (
            "extends = 'back.toml'",
            &[],
            "back.toml:2: these extend one another in a circle: p.toml -> back.toml -> p.toml",
        ),
        (
            "extends = 'typo.toml'",
            &[],
            "p.toml:1: typo.toml:3: unknown key `sampel`; did you mean `sample`?",
        ),
        ("\nextends = 'none.toml'", &[], "p.toml:2: cannot read the configuration none.toml"),
        (
            "[jobs.a]\nextends = [\n'timelime']",
            &[],
            "p.toml:3: unknown profile `timelime`; did you mean `timeline`?",
        ),
        (&deep, &[], "p.toml:32: `extends` goes more than 32 deep"),
        (
            "[profiles.quick]",
            &["-p", "quik"],
            "--profile: unknown profile `quik`; did you mean `quick`?",
        ),
        ("[jobs.small]", &["-j", "smal"], "unknown job `smal`; did you mean `small`?"),
        ("", &["-j", "small"], "--job needs a file with [jobs.NAME]"),
        ("replay = true", &[], "--replay is for counters"),
        ("threshold = 5", &[], "add --baseline"),
    ] {
        sandbox.write("p.toml", text);
        sandbox
            .prof(&["run", "-c", "p.toml"])
            .args(flags)
            .arg("true")
            .run()
            .status(125)
            .stderr_has(message);
    }
    sandbox
        .prof(&["run", "-c", "ci_gait", "true"])
        .run()
        .status(125)
        .stderr_has("did you mean `ci-gate`?");
    sandbox
        .prof(&["run", "-c", "/dev/zero", "true"])
        .run()
        .status(125)
        .stderr_has("larger than 1 MiB");
    assert_eq!(written(&sandbox), [""; 0]);
}
