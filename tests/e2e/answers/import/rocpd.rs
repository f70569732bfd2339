//! rocpd databases.

use super::*;

/// Row ids differ from the pids, tids and agent numbers that they stand for, as in rocprof-sys's.
pub const ROWS: &str = r#"
INSERT INTO rocpd_info_node$ VALUES (1, 'node7');
INSERT INTO rocpd_info_process$ VALUES (1, 1, 70, './app --size 4', '{"MY_PASSWORD": "hunter2"}');
INSERT INTO rocpd_info_thread$ VALUES (1, 71);
INSERT INTO rocpd_track$ VALUES (1, 1);
INSERT INTO rocpd_info_agent$ VALUES (8, 'CPU', 0, 'A processor', NULL, '{}'),
    (9, 'GPU', 2, 'gfx90a', 'Some GPU', '{"cu_count": 104, "num_xcc": 1}');
INSERT INTO rocpd_info_pmc$ VALUES (1, 'SQ_INST_CYCLES_SALU'), (2, 'GRBM_GUI_ACTIVE');
INSERT INTO rocpd_info_kernel_symbol$ VALUES (1, '_Z4fillPf.kd', '', 8, 0, 16),
    (2, '_Z5scalePfi.kd', 'scale(float*, int)', 96, 32, 16);
INSERT INTO rocpd_string$ VALUES (1, 'HIP_RUNTIME_API_EXT'), (2, 'MARKER_CORE_RANGE_API'),
    (3, 'hipMemcpy'), (4, 'hipLaunchKernel'), (5, 'roctxThreadRangeA'), (6, 'MEMORY_COPY_HOST_TO_DEVICE');
INSERT INTO rocpd_event$ VALUES (1, 1, 1, '{}'), (2, 1, 3, '{}'), (3, 1, 5, '{}'),
    (4, 2, 2, '{"message": "set-up"}'), (5, 2, 4, '{"message": "here"}'),
    (6, NULL, 5, '{}'), (7, NULL, 3, '{}'), (8, NULL, 1, '{}');
INSERT INTO rocpd_region$ VALUES (1, 1, 1000, 2000, 3, 1), (2, 1, 3000, 3400, 4, 2),
    (3, 1, 7000, 7200, 4, 3), (4, 1, 2500, 3500, 5, 4);
INSERT INTO rocpd_sample$ VALUES (1, 1, 6000, 5);
INSERT INTO rocpd_kernel_dispatch$ VALUES (1, 1, 9, 1, 1, 1, 4000, 5000, 7, 32768, 0, 256, 1, 1, 1024, 1, 1),
    (2, 1, 9, 2, 2, 1, 9000, 9500, 6, 0, 0, 64, 4, 1, 512, 8, 1);
INSERT INTO rocpd_memory_copy$ VALUES (1, 1, 1200, 1900, 6, 8, 9, 4096, 0, 8);
INSERT INTO rocpd_pmc_event$ VALUES (1, 7, 1, 2000), (2, 6, 1, 5200), (3, 7, 2, 100), (4, 6, 2, 100),
    (5, 7, 1, 600), (6, 1, 1, 999);
"#;

fn create_sandbox(statements: &str) -> Sandbox {
    let sandbox = sandbox();
    write_database(&sandbox, "70_results.db", "a", &format!("{ROWS} {statements}"));
    sandbox
}

#[test]
fn database_gives_timeline_counters_and_run_information() {
    let sandbox = create_sandbox("");
    let report = assert_rocprofv3_run(&sandbox, "70_results.db");
    assert_eq!((&report["notes"], &report["copies"][0]["bytes"]), (&json!([]), &json!(4096)));
    assert_eq!(report["captures"][0]["command"], json!(["./app", "--size", "4"]));
    assert_eq!(report["captures"][0]["host"], "node7");
    assert!(!report.to_string().contains("hunter2"));
}

#[test]
fn credential_in_imported_command_is_redacted() {
    let sandbox =
        create_sandbox("UPDATE rocpd_info_process$ SET command = './app --token=hunter2';");
    let command = report(&sandbox, &["70_results.db"])["captures"][0]["command"].to_string();
    assert!(command.contains("--token") && !command.contains("hunter2"), "{command}");
}

#[test]
fn merged_database_keeps_its_processes_apart() {
    let sandbox = create_sandbox("");
    let other_process = format!("{ROWS} UPDATE rocpd_info_process$ SET pid = 80;");
    write_database(&sandbox, "70_results.db", "b", &other_process);
    let mut kernels = list_events(&sandbox, "70_results.db", &["start_ns", "pid", "range"]);
    kernels.retain(|event| event.starts_with("[4000,"));
    assert_eq!(kernels, [r#"[4000,70,"set-up"]"#, r#"[4000,80,"set-up"]"#]);
}

#[test]
fn databases_of_counter_passes_are_joined() {
    let sandbox = sandbox();
    for pass in 1..=2 {
        let statements = format!("{ROWS} DELETE FROM rocpd_pmc_event$ WHERE pmc_id != {pass};");
        write_database(
            &sandbox,
            &format!("out/pmc_{pass}/node7/7{pass}_results.db"),
            "a",
            &statements,
        );
    }
    let fill = &report(&sandbox, &["out"])["kernels"][0];
    let means =
        ["SQ_INST_CYCLES_SALU", "GRBM_GUI_ACTIVE"].map(|it| &row(&fill["counters"], it)["mean"]);
    assert_eq!((&fill["count"], means), (&json!(1), [&json!(2600.0), &json!(100.0)]));
}

#[test]
fn samples_and_allocations_are_counted_and_not_imported() {
    let sandbox = create_sandbox(
        "ALTER TABLE rocpd_pmc_event$ ADD sample_id;
         INSERT INTO rocpd_pmc_event$ VALUES (7, 7, 1, 5000, 1);
         INSERT INTO rocpd_memory_allocate$ VALUES (1), (2);
         INSERT INTO rocpd_string$ VALUES (7, 'timer_sampling');
         INSERT INTO rocpd_event$ VALUES (9, 7, 0, '{}');
         INSERT INTO rocpd_region$ VALUES (5, 1, 10, 99000, 3, 9);",
    );
    let report = assert_rocprofv3_run(&sandbox, "70_results.db");
    assert_note(&report, "SPM counter samples (1), memory allocations (2), samples (1)");
}

#[test]
fn bad_database_is_rejected_with_the_cause() {
    for (statements, cause) in [
        (
            "ALTER TABLE rocpd_region$ DROP start;",
            "(no such column: r.start). Convert it with `rocpd",
        ),
        (
            "UPDATE rocpd_kernel_dispatch$ SET agent_id = 4;",
            "agent_id 4 is not in rocpd_info_agent",
        ),
        ("DROP TABLE rocpd_kernel_dispatch$;", "SQLite tables that are not rocpd's"),
    ] {
        assert_rejected(&create_sandbox(statements), "70_results.db", cause);
    }
    let sandbox = create_sandbox("");
    let bytes = std::fs::read(sandbox.path("70_results.db")).unwrap();
    sandbox.write("partial.db", &bytes[..bytes.len() / 2]);
    assert_rejected(&sandbox, "partial.db", "truncated or corrupt");
    compress_file(&sandbox, "70_results.db");
    assert_rejected(&sandbox, "70_results.db.gz", "gunzip");
}
