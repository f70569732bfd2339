//! Old and new loaders against old and new drivers, and the variables that control the loader.

use std::ffi::OsStr;

use prof_testkit::vulkan::{Release, Stack, workload};
use prof_testkit::{Run, repository, runtime};
use serde_json::Value;

use super::{compare_messages, run_validated};
use crate::opencl::{counts, total};
use crate::sandbox;

#[test]
fn every_lookup_has_the_same_result() {
    let table = include_str!("../../../plugins/pal/src/api/generated.rs");
    let names = table.lines().filter_map(|line| line.split_once(" = vk")?.0.rsplit(' ').next());
    let program = workload("vk_lookups");
    let command_line: Vec<&OsStr> =
        [program.as_os_str()].into_iter().chain(names.map(OsStr::new)).collect();
    assert!(command_line.len() > 800);
    let sandbox = sandbox();
    for stack in Stack::ALL {
        let [plain, profiled] = compare_messages(&sandbox, stack, &[], &command_line);
        let difference = profiled.stdout.lines().zip(plain.stdout.lines()).find(|(a, b)| a != b);
        assert_eq!((difference, profiled.stdout.len()), (None, plain.stdout.len()), "{stack:?}");
        if stack.driver == Release::New {
            profiled.stdout_has("\nmapped\n");
            assert_eq!(counts(&sandbox.report(), "calls")["vkMapMemory2KHR"], 1);
        }
    }
}

#[test]
fn vulkaninfo_prints_the_same_messages() {
    let sandbox = sandbox();
    for stack in Stack::ALL {
        let command_line = ["vulkaninfo", "--summary"].map(OsStr::new);
        let [_, profiled] = compare_messages(&sandbox, stack, &["-q"], &command_line);
        let is_new = [stack.loader, stack.driver].map(|release| release == Release::New);
        let new_versions = ["Instance Version: 1.4.357", "Mesa 26.2.3"];
        assert_eq!(new_versions.map(|version| profiled.stdout.contains(version)), is_new);
    }
    let is_format_query =
        |event: &Value| event["name"] == "vkGetPhysicalDeviceImageFormatProperties";
    assert_eq!(sandbox.events().into_iter().find(is_format_query).unwrap()["role"], "probe");
}

#[test]
fn vkcube_prints_the_same_messages() {
    let sandbox = sandbox();
    for stack in Stack::ALL {
        run_validated(&sandbox, stack, &[], "xvfb-run", &["-a", "vkcube", "--c", "3"]);
        assert_eq!(total(&sandbox.report(), "kernels"), 3, "{stack:?}");
    }
}

#[test]
#[ignore = "run `PROF_TEST_LLAMA=1 scripts/test -- --include-ignored`"]
fn llama_cpp_prints_the_same_messages() {
    let (sandbox, script) = (sandbox(), repository().join("tests/workloads/vulkan/llama_model.py"));
    sandbox.command(runtime("gguf").join("bin/python")).arg(script).arg("m.gguf").run().success();
    // The first variable admits a CPU device, and the others avoid shaders that are slow to compile.
    let prefix =
        "env GGML_VK_VISIBLE_DEVICES=0 GGML_VK_DISABLE_COOPMAT=1 GGML_VK_DISABLE_COOPMAT2=1";
    let program = runtime("llama.cpp").join("bin/llama-bench");
    let arguments = "-m m.gguf -p 0 -n 2 -r 1 -t 1 -ngl 99".split(' ').map(OsStr::new);
    let command_line: Vec<&OsStr> =
        prefix.split(' ').map(OsStr::new).chain([program.as_os_str()]).chain(arguments).collect();
    for stack in Stack::ALL {
        compare_messages(&sandbox, stack, &[], &command_line);
        let report = sandbox.report();
        assert_eq!(total(&report, "kernels"), counts(&report, "calls")["vkCmdDispatch"]);
        assert_eq!(report["lost"], 0, "{stack:?}");
    }
}

#[test]
fn loader_variables_do_not_hide_the_layer() {
    let sandbox = sandbox();
    for stack in [Stack::OLD, Stack::NEW] {
        for (name, value) in [
            ("VK_IMPLICIT_LAYER_PATH", sandbox.path("").to_str().unwrap()),
            ("VK_IMPLICIT_LAYER_PATH", ""),
            ("VK_LOADER_LAYERS_DISABLE", "~implicit~"),
            ("VK_LOADER_LAYERS_DISABLE", "~all~"),
        ] {
            let mut command = sandbox.profile(&[], workload("vk_storm"));
            command.args(["2", "5", "0"]).env(name, value).env("VK_LOADER_DEBUG", "error,warn");
            let run = stack.select(&mut command).run().success();
            assert!(!run.stderr.contains("VK_LAYER_PROF_pal"), "{}", run.stderr);
            assert_eq!(total(&sandbox.report(), "kernels"), 10, "{stack:?} {name}={value}");
        }
    }
}
