//! `--bundle`, and `--root` on a bundle.

use std::fs;

use prof_testkit::Run;
use serde_json::Value;

use super::amd_setups::Machine;
use super::support::{Report, Tree, doctor};
use crate::sandbox;

#[test]
fn a_bundle_gives_the_same_diagnosis_elsewhere_probes_included() {
    let machine = Machine::new(2);
    let variables = [("SIMKFD_MAX_QUEUES", "1"), ("AMD_SERIALIZE_KERNEL", "3")];
    let live = Report::of(&mut machine.doctor(&["--json", "--bundle", "facts.json"], &variables));
    let mut elsewhere = doctor(&machine.sandbox, &["--json", "--root", "facts.json"]);
    let replayed = Report::of(elsewhere.env("HIP_VISIBLE_DEVICES", "junk"));
    replayed.first("error", "drv-no-queues").has("warning", "env-distorts-timing");
    for severity in ["error", "warning", "note"] {
        assert_eq!(live.ids(severity), replayed.ids(severity));
    }
    assert_eq!(live.0["gpus"], replayed.0["gpus"]);
}

#[test]
fn a_bundle_names_no_user_no_host_and_no_unrelated_variable() {
    let tree = Tree::with_gpus(&[90010]);
    tree.write("/proc/sys/kernel/hostname", "orion7.lab.example\n")
        .write("/proc/cmdline", "ip=orion7");
    tree.write("/etc/passwd", "").write("/etc/group", "render:x:993:mallory,carol\n");
    tree.library("/scratch/carol/orion7/lib/libhsa-runtime64.so.1", "", "");
    tree.library("/scratch/carol/orion7/lib/app", "", "libhsa-runtime64.so.1");
    let variables = [
        ("USER", "carol"),
        ("API_TOKEN", "hunter2"),
        ("AMD_LICENCE_KEY", "hunter3"),
        ("HSA_XNACK", "on"),
    ];
    let arguments =
        ["--bundle", "facts.json", "--", "/scratch/carol/orion7/lib/app", "--password=hunter4"];
    tree.command(&variables, &arguments)
        .run()
        .status(1)
        .stdout_has("carol")
        .stderr_has("facts.json");

    let bundle = fs::read_to_string(tree.sandbox.path("facts.json")).unwrap();
    for secret in ["carol", "mallory", "orion7", "lab.example", "API_TOKEN", "hunter"] {
        assert!(!bundle.contains(secret), "{secret} is in the bundle");
    }
    let replayed = Report::of(&mut doctor(&tree.sandbox, &["--json", "--root", "facts.json"]));
    replayed
        .first("error", "lib-not-found")
        .says("/scratch/USER/HOST/lib")
        .has("warning", "env-ignored-value");
}

#[test]
fn a_bundle_holds_no_credential() {
    let machine = Machine::new(1);
    let variables = [
        ("GPU_api_key", "hunter1"),
        ("amd_token", "hunter2"),
        ("HIP_MIRROR", "https://ann:hunter3@mirror.example"),
        ("LD_LIBRARY_PATH", "/lib:https://ann:hunter4@mirror.example/lib"),
        ("rocm_path", "https://mirror.example/rocm?access_token=hunter5"),
        // ROCr prints this one in the probe.
        ("HSA_TOOLS_LIB", "https://ann:hunter6@mirror.example/libtool.so"),
        ("HSA_TOOLS_REPORT_LOAD_FAILURE", "1"),
    ];
    machine.doctor(&["--bundle", "facts.json"], &variables).run().stderr_has("Wrote");
    let bundle = fs::read_to_string(machine.sandbox.path("facts.json")).unwrap();
    assert!(bundle.contains("mirror.example/libtool.so\\\" failed to load"), "{bundle}");
    assert_eq!(Vec::from_iter(bundle.lines().filter(|line| line.contains("hunter"))), [""; 0]);
}

#[test]
fn an_existing_file_is_kept_and_a_foreign_one_is_refused() {
    let sandbox = sandbox();
    let file = sandbox.write("notes.txt", "mine");
    doctor(&sandbox, &["--bundle", "notes.txt"]).run().status(1).stderr_has("--force");
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
    doctor(&sandbox, &["--root", "notes.txt"]).run().status(1).stderr_has("prof doctor --bundle");
    doctor(&sandbox, &["--root", "/dev/zero"]).run().status(1).stderr_has("16 MiB");
    doctor(&sandbox, &["--root", "nothing"]).run().status(1).stderr_has("No such file");

    doctor(&sandbox, &["--no-probes", "--force", "--bundle", "notes.txt"])
        .run()
        .stderr_has("Wrote");
    let bundle = fs::read_to_string(&file).unwrap();
    sandbox.write("newer.json", bundle.replace("\"prof_bundle\": 1", "\"prof_bundle\": 99"));
    doctor(&sandbox, &["--root", "newer.json"]).run().status(1).stderr_has("newer prof");
    let long = format!(r#""facts": [[{{"find": "*"}}, {{"Ok": {:?}}}],"#, ["a"; 5000]);
    sandbox.write("long.json", bundle.replace("\"facts\": [", &long));
    doctor(&sandbox, &["--root", "long.json"]).run().status(1).stderr_has("4096 items");
}

/// Every number and text in `value`.
fn leaves<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| leaves(item, found)),
        Value::Object(fields) => fields.values_mut().for_each(|field| leaves(field, found)),
        leaf => found.push(leaf),
    }
}

#[test]
fn a_bundle_with_damaged_facts_still_gives_a_report() {
    let machine = Machine::new(2);
    let variables = [("ROCR_VISIBLE_DEVICES", "1"), ("HSA_OVERRIDE_GFX_VERSION", "9.0.10")];
    machine.doctor(&["--no-probes", "--bundle", "facts.json"], &variables).run();
    let text = fs::read_to_string(machine.sandbox.path("facts.json")).unwrap();
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..15 {
        let mut bundle: Value = serde_json::from_str(&text).unwrap();
        let mut answers = Vec::new();
        for fact in bundle["facts"].as_array_mut().unwrap() {
            leaves(&mut fact[1], &mut answers);
        }
        for leaf in answers.into_iter().filter(|leaf| leaf.is_string()) {
            if random.u8(..20) == 0 {
                *leaf = ["", "/", "é", "-1", "\u{1b}[2J", "a:b/*"][random.usize(..6)].into();
            }
        }
        machine.sandbox.write("damaged.json", bundle.to_string());
        let finished = doctor(&machine.sandbox, &["--root", "damaged.json"]).run();
        assert!(finished.status <= 1 && finished.stderr.is_empty(), "{finished:#?}");
        assert!(finished.stdout.contains("hsa ") && !finished.stdout.contains('\u{1b}'));
    }
}
