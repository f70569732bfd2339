//! Environment variables, on directory trees.

use prof_testkit::Run;

use super::support::Tree;

#[test]
fn each_variable_is_judged_as_its_reader_takes_it() {
    let tree = Tree::with_gpus(&[100301]);
    for (name, value, expected) in [
        ("AMD_SERIALIZE_KERNEL", "3", "warning env-distorts-timing unset"),
        ("AMD_SERIALIZE_KERNEL", "0", ""),
        ("AMD_LOG_LEVEL", "1", ""),
        ("AMD_LOG_LEVEL", " 4x", "warning env-distorts-timing unset"),
        ("AMD_OCL_WAIT_COMMAND", "true", "warning env-distorts-timing unset"),
        ("HIP_LAUNCH_BLOCKING", "true", "warning env-ignored-value HIP_LAUNCH_BLOCKING=1"),
        ("HIP_LAUNCH_BLOCKING", "false", ""),
        ("HSA_ENABLE_SDMA", "0", "warning env-distorts-timing unset"),
        ("HSA_ENABLE_SDMA", "off", "warning env-ignored-value HSA_ENABLE_SDMA=0"),
        ("HSA_XNACK", "1\r", "warning env-ignored-value HSA_XNACK=1"),
        ("HSA_MODEL_TOPOLOGY", "", "warning emu-no-hardware unset"),
        ("HSA_ENABLE_DTIF", "0", ""),
        ("RADV_FORCE_FAMILY", "navi21", "warning emu-no-hardware unset"),
        ("HSA_EMULATE_AQL", "1", "warning emu-soft-cp unset"),
        ("HSA_TOOLS_LIB", "libhsa-runtime-tools64.so.1", "warning lib-tool-load-failed unset"),
        ("ROCP_TOOL_LIBRARIES", "/opt/tool.so", "warning prof-tool-conflict unset"),
        ("HSA_ENABLE_IPC_MODE_LEGACY", "1", "warning env-ipc-legacy LEGACY=0"),
        ("HIP_PLATFORM", "hcc", "note env-obsolete HIP_PLATFORM=amd"),
        ("RADV_THREAD_TRACE", "100", "note env-obsolete unset"),
        ("HIP_VISIBLE_DEVICE", "0", "warning env-misspelt HIP_VISIBLE_DEVICES=0"),
        ("HSA_OVERRIDE_GFX_VERSION", "10.3.0", "note gfx-override-wrong Nothing"),
        ("HSA_OVERRIDE_GFX_VERSION", "gfx1030", "error gfx-override-malformed VERSION=10.3.0"),
        ("HSA_OVERRIDE_GFX_VERSION_1", "11.0.0", "error gfx-override-wrong VERSION_1"),
        ("HSA_OVERRIDE_GFX_VERSION_2", "11.0.0", ""),
    ] {
        let report = tree.report(&[(name, value)]);
        match expected.split(' ').collect::<Vec<_>>()[..] {
            [severity, id, text] => drop(report.first(severity, id).says(text)),
            _ => assert!(report.findings().is_empty(), "{name}={value}: {:#}", report.0),
        }
    }
}

#[test]
fn an_override_for_one_of_two_families_is_moved_to_its_node() {
    let report =
        Tree::with_gpus(&[110000, 100301]).report(&[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]);
    assert_eq!(
        report.first("error", "gfx-override-wrong").fix(),
        "unset HSA_OVERRIDE_GFX_VERSION\nexport HSA_OVERRIDE_GFX_VERSION_2=10.3.0\n"
    );
}

#[test]
fn tool_libraries_of_the_past_and_of_other_installs() {
    let tree = Tree::with_gpus(&[90010]);
    tree.rocm("5.7.0", "1.11.0").rocm("6.3.0", "1.14.0");
    let [old, own] =
        ["/opt/rocm-5.7.0/lib/libtool.so", "/opt/rocm-6.3.0/lib/libhsa-runtime-tools64.so.1"];
    tree.library(old, "void OnLoad(void) {}", "").library(own, "void OnLoad(void) {}", "");
    tree.report(&[("HSA_TOOLS_LIB", old)]).first("warning", "ver-tool-runtime");
    tree.report(&[("HSA_TOOLS_LIB", own)]).first("warning", "emu-soft-cp");
    tree.report(&[("HSA_TOOLS_LIB", &format!("{old}:{own}"))])
        .first("warning", "lib-tool-load-failed")
        .says("split at spaces");
}

#[test]
fn a_value_cannot_steer_the_terminal_or_add_a_command() {
    let tree = Tree::with_gpus(&[90010]);
    let variables = [
        ("HIP_VISIBLE_DEVICE", "0\n    touch x\u{1b}[2J'$(id)"),
        ("ROCR_VISIBLE_DEVICES", "\u{1b}]0;x"),
    ];
    let report = tree.report(&variables[..1]);
    assert_eq!(report.findings()[0]["commands"].as_array().unwrap().len(), 1);
    insta::assert_snapshot!(tree.command(&variables, &["-b", "hip"]).run().status(1).stdout);
}

#[test]
fn the_json_report() {
    let variables = [("ROCR_VISIBLE_DEVICES", "1"), ("HIP_VISIBLE_DEVICES", "1")];
    let tree = Tree::with_gpus(&[90010, 90010]);
    insta::assert_snapshot!(
        tree.command(&variables, &["--json", "-b", "hip"]).run().status(1).stdout
    );
}
