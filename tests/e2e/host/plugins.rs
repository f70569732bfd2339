//! Plugins from outside the built-in set, good and bad.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use prof_testkit::opencl::workload;
use prof_testkit::{Run, Sandbox, compile_c, outside_library, outside_plugin};
use serde_json::json;

use crate::opencl::{number, of_kind};
use crate::sandbox;

fn install_test_plugin(sandbox: &Sandbox, name: &str) -> PathBuf {
    static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| outside_plugin("tests/crates/underlayer"));
    sandbox.write(name, &*LIBRARY)
}

#[test]
fn two_plugins_in_one_process_share_correlation_ids() {
    let sandbox = sandbox();
    install_test_plugin(&sandbox, "under.so");
    sandbox.write("p.toml", "plugins = ['under.so']\n[options.under]\nlabel = 'from the file'");
    sandbox
        .profile(&["-c", "p.toml"], workload("cl_launch_storm"))
        .args(["20", "10"])
        .run()
        .success();
    let events = sandbox.events();
    let ids = |name: &str| {
        let mut ids: Vec<u64> = events
            .iter()
            .filter(|event| event["name"] == name)
            .map(|event| number(event, "correlation"))
            .collect();
        ids.sort_unstable();
        ids
    };
    assert_eq!(ids("clFinish").len(), 3);
    assert_eq!(ids("under(int)"), ids("clFinish"));
    assert_eq!(ids("underFinish"), ids("clFinish").iter().map(|id| id + 1).collect::<Vec<_>>());
    let kernel = events.iter().find(|event| event["name"] == "under(int)").unwrap();
    assert_eq!(
        (number(kernel, "end_ns") - number(kernel, "start_ns"), number(kernel, "answer")),
        (250, 42)
    );
    assert_eq!(
        of_kind(&events, "range").iter().map(|range| &range["name"]).collect::<Vec<_>>(),
        ["from the file"; 3]
    );
}

#[test]
fn a_plugins_panic_or_hang_is_reported_and_never_reaches_the_program() {
    let sandbox = sandbox();
    install_test_plugin(&sandbox, "under.so");
    let run = |label: &str| {
        let flags = ["-q", "--plugin", "under.so", "--set", &format!("under.label={label}")];
        (
            sandbox.profile(&flags, workload("cl_launch_storm")).arg("1").run().success().stderr,
            sandbox.report(),
        )
    };
    let (stderr, report) = run("panic in the program");
    assert_eq!((stderr.as_str(), &report["lost"]), ("", &2.into()));
    let (_, report) = run("panic when armed");
    assert!(report["notes"].to_string().contains("not recorded: it panicked"));
    assert_eq!(report["kernels"][0]["count"], 2);
    let (_, report) = run("hang when armed");
    assert!(report["notes"].to_string().contains("not recorded: it took more than 10 s"));
    assert_eq!(report["kernels"][0]["count"], 2);
}

#[test]
fn a_plugin_that_hangs_in_loading_is_skipped_whatever_the_signal_state() {
    let sandbox = sandbox();
    let source = "#include <unistd.h>\n\
                  __attribute__((constructor)) static void start(void) { for (;;) pause(); }";
    compile_c(&sandbox.write("hang.c", source), &sandbox.path("hang.so"), &["-shared", "-fPIC"]);
    let mut command = sandbox.command("env");
    command.args(["--ignore-signal=ALRM", "--block-signal=ALRM", crate::PROF]);
    command.args(["run", "--plugin", "hang.so", "sh", "-c", "exit 7"]);
    command.run().status(7).stderr_has("hang.so: loading it took more than 10 s");
}

#[test]
fn each_bad_library_gets_one_line_and_the_others_still_load() {
    let sandbox = sandbox();
    let good = fs::read(install_test_plugin(&sandbox, "plugins/good.so")).unwrap();
    install_test_plugin(&sandbox, "plugins/twin.so");
    sandbox.write("plugins/cut.so", &good[..good.len() / 8]);
    sandbox.write("plugins/text.so", "not a library; ".repeat(20));
    fs::set_permissions(sandbox.write("plugins/open.so", &good), Permissions::from_mode(0o666))
        .unwrap();
    for (name, source) in [
        ("foreign", "int unrelated;"),
        ("future", "unsigned PROF_PLUGIN_ABI = 2;"),
        ("hollow", "unsigned PROF_PLUGIN_ABI = 1;"),
        ("crash", "__attribute__((constructor)) static void start(void) { __builtin_trap(); }"),
    ] {
        compile_c(
            &sandbox.write("library.c", source),
            &sandbox.path(format!("plugins/{name}.so")),
            &["-shared", "-fPIC"],
        );
    }
    let search_path = format!("{}:.", sandbox.path("plugins").display());
    let listing =
        sandbox.prof(&["plugins", "--json"]).env("PROF_PLUGIN_PATH", search_path).run().success();
    let expected = [
        "crash.so: it crashes when it is loaded",
        "cut.so: it is cut short",
        "foreign.so: it is not a prof plugin",
        "future.so: it was built for plugin interface 2",
        "hollow.so: its root module does not match",
        "open.so: others can write",
        "text.so: it cannot be loaded: invalid ELF header",
        "twin.so: there already is a backend `under`",
        ".: PROF_PLUGIN_PATH takes absolute paths only",
    ];
    assert_eq!(listing.stderr.lines().count(), expected.len(), "{}", listing.stderr);
    listing
        .stderr
        .lines()
        .zip(expected)
        .for_each(|(line, expected)| assert!(line.contains(expected), "{line}"));
    let plugins = listing.json()["plugins"].take();
    let built_in = |name| {
        plugins
            .as_array()
            .unwrap()
            .iter()
            .find(|plugin| plugin["name"] == name)
            .map(|plugin| &plugin["built_in"])
    };
    assert_eq!([built_in("opencl"), built_in("under")], [Some(&json!(true)), Some(&json!(false))]);
}

#[test]
fn the_binary_alone_is_enough_and_replaces_corrupt_cached_libraries() {
    let (elsewhere, home) = (sandbox(), sandbox());
    let sandbox = Sandbox::new(elsewhere.path("prof"));
    elsewhere.command("cp").args([crate::PROF, "prof"]).run().success();
    for round in 0..3 {
        sandbox
            .profile(&[], workload("cl_launch_storm"))
            .arg("1")
            .env("PROF_CACHE_DIR", home.path("cache"))
            .run()
            .success();
        assert_eq!(sandbox.report()["kernels"][0]["count"], 2);
        let store = home.path("cache").read_dir().unwrap().next().unwrap().unwrap().path();
        for library in ["libprof_record.so", "libprof_hsa.so"].map(|name| store.join(name)) {
            let mut bytes = fs::read(&library).unwrap();
            if round == 0 {
                bytes.truncate(18)
            } else {
                bytes[4096..].fill(0)
            }
            fs::write(library, bytes).unwrap();
        }
    }
}

/// abi_stable goes by a type's package, so the frozen plugin has the name and version that ours had.
fn first_interface(source: &str, name: &str) -> Vec<u8> {
    let manifest = format!(
        r#"package = {{ name = "prof-abi", version = "1.0.0", edition = "2024" }}
        lib = {{ name = "{name}", crate-type = ["cdylib"] }}
        dependencies = {{ abi_stable = {{ version = "0.11.3", default-features = false }}, serde_json = "1" }}"#
    );
    outside_library(&manifest, source, &format!("lib{name}.so"))
}

const FIRST_INTERFACE: &str = include_str!("../../workloads/plugins/first_interface.rs");

#[test]
fn a_plugin_of_the_first_interface_still_loads_records_and_checks() {
    let sandbox = sandbox();
    sandbox.write("first.so", first_interface(FIRST_INTERFACE, "first"));
    sandbox.profile(&["--plugin", "first.so", "--set", "first.label=old"], "true").run().success();
    let events = sandbox.events();
    let mut seen: Vec<String> = events
        .iter()
        .map(|event| {
            json!(["name", "options", "status_name", "grid", "counters"].map(|field| &event[field]))
                .to_string()
        })
        .collect();
    seen.sort();
    let expected = [
        r#"["done",null,null,null,null]"#,
        r#"["fast(int)",null,null,[4,2],null]"#,
        r#"["fast(int)",null,null,[4,2],{"Waves":42}]"#,
        r#"["launch","-O3","SEVEN",null,null]"#,
        r#"["old",null,null,null,null]"#,
        r#"["recording paused",null,null,null,null]"#,
    ];
    assert_eq!(seen, expected);
    let report = sandbox.report();
    assert_eq!((&report["kernels"][0]["timed"], &report["lost"]), (&1.into(), &5.into()));
    assert!(report["notes"].to_string().contains("a frozen note"));

    // The doctor asks for topics that it has never heard of.
    let mut doctor = sandbox.prof(&["doctor", "--json", "-b", "first"]);
    doctor.env("PROF_PLUGIN_PATH", sandbox.path("first.so")).env("FIRST_TROUBLE", "1");
    assert_eq!(doctor.run().status(1).json()["findings"][0]["id"], "first-trouble");
}

/// The test above can fail: here the same changes are made on the plugin's side.
#[test]
fn a_changed_module_is_refused_and_a_changed_table_shows() {
    let sandbox = sandbox();
    let run = |name: &str, old: &str, new: &str| {
        assert!(FIRST_INTERFACE.contains(old));
        let library =
            sandbox.write(name, first_interface(&FIRST_INTERFACE.replace(old, new), name));
        sandbox.profile(&["--plugin", library.to_str().unwrap()], "true").run()
    };
    run("wider", "    facts: *const (),\n", "    facts: *const (),\n    more: u8,\n")
        .stderr_has("its root module does not match");
    let moved = run("moved", "    set_paused: extern", "    more: usize,\n    set_paused: extern");
    assert_ne!(moved.status, 0, "{moved:?}");
}

#[test]
fn clock_sample_of_zero_never_moves_work_outside_the_run() {
    let sandbox = sandbox();
    install_test_plugin(&sandbox, "under.so");
    for (label, timed_count) in [("valid and zero", 1), ("only zero", 0)] {
        let flags = ["--plugin", "under.so", "--set", &format!("under.label={label}")];
        sandbox.profile(&flags, workload("cl_launch_storm")).args(["10", "10"]).run().success();
        let report = sandbox.report();
        let rows = report["kernels"].as_array().unwrap();
        let row = rows.iter().find(|row| row["backend"] == "under").unwrap();
        let count = number(row, "count");
        assert_eq!(number(row, "timed"), timed_count * count, "{label}");
        assert_eq!(number(&report, "lost"), (1 - timed_count) * count, "{label}");
        assert!(row["queue_ns"].as_u64().unwrap_or(0) < number(&report, "duration_ns"), "{row}");
    }
}
