//! The CSV files of rocprof, rocprofv3, `rocpd convert` and rocprof-compute.

use prof_answerkit::Count;

use super::*;

const KERNELS: &str = r#""Kind","Agent_Id","Queue_Id","Thread_Id","Dispatch_Id","Kernel_Name","Correlation_Id","Start_Timestamp","End_Timestamp","LDS_Block_Size","VGPR_Count","Accum_VGPR_Count","SGPR_Count","Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z","Grid_Size_X","Grid_Size_Y","Grid_Size_Z"
"KERNEL_DISPATCH","Agent 2",1,71,2,"scale(float*, int)",5,9000,9500,0,96,32,16,64,4,1,512,8,1
"KERNEL_DISPATCH","Agent 2",1,71,1,"_Z4fillPf.kd",3,4000,5000,32768,8,0,16,256,1,1,1024,1,1
"#;
const CALLS: &str = r#""Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"HIP_RUNTIME_API_EXT","hipLaunchKernel",70,71,3,3000,3400
"HIP_RUNTIME_API","hipMemcpy",70,71,1,1000,2000
"HIP_RUNTIME_API","hipLaunchKernel",70,71,5,7000,7200
"#;
const MARKERS: &str = r#""Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"MARKER_CORE_API","here",70,71,4,6000,6000
"MARKER_CORE_API","set-up",70,71,2,2500,3500
"#;
const COPIES: &str = r#""Kind","Direction","Source_Agent_Id","Destination_Agent_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"MEMORY_COPY","MEMORY_COPY_HOST_TO_DEVICE","Agent 0","Agent 2",1,1200,1900
"#;
const COUNTERS: &str = r#""Correlation_Id","Dispatch_Id","Agent_Id","Queue_Id","Process_Id","Thread_Id","Grid_Size","Kernel_Name","Counter_Name","Counter_Value","Start_Timestamp","End_Timestamp"
3,1,"Agent 2",1,70,71,1024,"_Z4fillPf.kd","SQ_INST_CYCLES_SALU",2600.000000,4000,5000
5,2,"Agent 2",1,70,71,4096,"scale(float*, int)","SQ_INST_CYCLES_SALU",5.20000000e+03,9000,9500
3,1,"Agent 2",1,70,71,1024,"_Z4fillPf.kd","GRBM_GUI_ACTIVE",100.000000,4000,5000
5,2,"Agent 2",1,70,71,4096,"scale(float*, int)","GRBM_GUI_ACTIVE",100.000000,9000,9500
"#;
const AGENTS: &str = r#""Node_Id","Logical_Node_Id","Agent_Type","Cu_Count","Num_Xcc","Name","Product_Name"
0,0,"CPU",16,1,"A processor","A processor"
2,2,"GPU",104,1,"gfx90a","Some GPU"
"#;
const STATS: &str = r#""Name","Calls","TotalDurationNs","AverageNs","Percentage"
"scale(float*, int) [clone .kd]",40,80000000,2000000,80.0
"fill.kd",2,20000000,10000000,20.0
"#;
/// Old releases do not quote names.
const RESULTS: &str = "Index,KernelName,gpu-id,queue-id,pid,tid,grd,wgr,lds,scr,vgpr,sgpr,sig,obj,\
    TCC_EA_RDREQ_sum,TCC_EA_RDREQ_32B_sum,SQ_WAVES,DispatchNs,BeginNs,EndNs,CompleteNs,DurationNs
0,copy<int, 2>(int*, int) [clone .kd],1,0,9,9,4096,256,0,0,128,16,0x0,0x7f00,48,32,64,100,400,1400,2000,1000
1,\"fill.kd\",1,0,9,9,4096,256,0,0,8,16,0x0,0x7f00,16,0,64,2100,2400,2900,3000,500
";

pub const RUN_FILES: [(&str, &str); 7] = [
    ("kernel_trace", KERNELS),
    ("hip_api_trace", CALLS),
    ("marker_api_trace", MARKERS),
    ("memory_copy_trace", COPIES),
    ("counter_collection", COUNTERS),
    ("agent_info", AGENTS),
    ("kernel_stats", STATS),
];

pub fn create_rocprofv3_sandbox() -> Sandbox {
    let sandbox = sandbox();
    for (name, text) in RUN_FILES {
        sandbox.write(&format!("out/node/70_{name}.csv"), text);
    }
    sandbox
}

#[test]
fn the_files_of_a_run_become_one_trace() {
    let sandbox = create_rocprofv3_sandbox();
    assert_eq!(assert_rocprofv3_run(&sandbox, "out")["notes"], json!([]));
    let text = prof(&sandbox, &["report", "out/node/70_kernel_trace.csv"]);
    assert!(
        text.contains("50.0%    4/8  96 VGPRs + 32 AGPRs      1  scale(float*, int)"),
        "{text}"
    );
    assert_eq!(
        visit(&sandbox, "out", "read")["tables"]["Occupancy"],
        json!(["fill(float*)", "scale(float*, int)"])
    );
}

#[test]
fn what_depends_on_the_gpu_waits_until_it_is_known() {
    let sandbox = sandbox();
    sandbox.write("results.csv", RESULTS);
    let unknown = report(&sandbox, &["results.csv"]);
    let copy = row(&unknown["kernels"], "copy<int, 2>(int*, int)");
    assert!(unknown["notes"].to_string().contains("--arch"), "{}", unknown["notes"]);
    assert_eq!((&copy["occupancy"], &copy["queue_ns"]), (&Value::Null, &json!(300)));
    assert_eq!(row(&copy["counters"], "Wavefronts")["mean"], 64.0);
    assert!(!each(&copy["counters"], "name").contains(&json!("FetchSize")));

    let known = &report(&sandbox, &["--arch", "GFX908", "results.csv"])["kernels"][0];
    assert_eq!(row(&known["counters"], "FetchSize")["mean"], 2.0);
    assert_eq!(known["occupancy"]["waves_per_simd"], 2.0);

    sandbox.write("c.csv", COUNTERS);
    let without_size = report(&sandbox, &["--arch", "gfx90a", "c.csv"]);
    assert!(without_size["notes"].to_string().contains("--compute-units"));
    let with_size = report(&sandbox, &["--arch", "gfx90a", "--compute-units", "52", "c.csv"]);
    assert_eq!(row(&with_size["kernels"][0]["counters"], "SALUBusy")["mean"], 50.0);
}

#[test]
fn rocprofiler_computes_instances_are_summed_and_its_passes_are_not_read_twice() {
    let sandbox = sandbox();
    let columns = |name: &'static str| (0..32).map(move |instance| format!("{name}[{instance}]"));
    let header = Vec::from_iter(columns("TCC_HIT").chain(columns("TCC_MISS"))).join(",");
    let table = format!(
        "Dispatch_ID,Kernel_Name,GPU_ID,wave_size,obj_1,{header}\n0,k,2,64,0x7f,{}{}\n",
        "3,".repeat(32),
        ["1"; 32].join(",")
    );
    sandbox.write("w/pmc_perf.csv", &table);
    sandbox.write("w/pmc_perf_0.csv", &table);
    sandbox.write(
        "w/sysinfo.csv",
        "workload_name,gpu_model,gpu_arch,cu_per_gpu\nw,MI200,gfx90a,104\n",
    );
    let kernel = &report(&sandbox, &["w"])["kernels"][0];
    assert_eq!((&kernel["count"], &kernel["timed"]), (&json!(1), &json!(0)));
    assert_eq!(
        (&kernel["counters"][0]["name"], &kernel["counters"][0]["mean"]),
        (&json!("L2CacheHit"), &json!(75.0))
    );
}

#[test]
fn stats_files_are_reported_and_compared() {
    let sandbox = sandbox();
    sandbox.write("a.stats.csv", STATS);
    sandbox.write("b.stats.csv", STATS.replace("80000000", "99000000"));
    let kernels = &report(&sandbox, &["a.stats.csv"])["kernels"];
    assert_eq!(each(kernels, "name"), ["scale(float*, int)", "fill"]);
    assert_eq!([&kernels[0]["count"], &kernels[0]["mean_ns"]], [40, 2_000_000]);
    let diff = sandbox.prof(&["diff", "--threshold", "10%", "a.stats.csv", "b.stats.csv"]).run();
    diff.status(1).stderr_has("scale(float*, int) at +23.");
    sandbox
        .prof(&["export", "-f", "jsonl", "-o", "-", "a.stats.csv"])
        .run()
        .success()
        .stderr_has("only counts and totals");
}

#[test]
fn our_own_export_reads_back_with_the_same_figures() {
    let sandbox = sandbox_with(|script| {
        script.train(40_000);
        script.measured_kernel("=1+1", &[("Mine", Count::Real(0.25))]);
    });
    export(&sandbox, "csv", "out/", CAPTURE);
    let [ours, theirs] = [CAPTURE, "out"].map(|path| report(&sandbox, &["--sort", "name", path]));
    for table in ["kernels", "copies", "calls", "ranges"] {
        for member in [
            "name",
            "count",
            "total_ns",
            "p99_ns",
            "launch_ns",
            "queue_ns",
            "device_ns",
            "counters",
        ] {
            assert_eq!(
                each(&ours[table], member),
                each(&theirs[table], member),
                "{table} {member}"
            );
        }
    }
    assert_eq!(ours["devices"][0]["busy_ns"], theirs["devices"][0]["busy_ns"]);
    assert!(!prof(&sandbox, &["diff", CAPTURE, "out"]).contains("gone"));
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let sandbox = sandbox();
    let read = |text: String| {
        sandbox.write("k.csv", text);
        events(&sandbox, &["k.csv"])
    };
    let (header, rows) = KERNELS.split_once('\n').unwrap();
    let expected = read(KERNELS.into());
    for variant in [
        format!("\u{feff}{}", KERNELS.replace('\n', "\r\n")),
        format!("A title\n\n{}\n,,,\n{rows}\n\n", header.to_lowercase()),
        KERNELS.replace(',', ";").replace("; int", ", int"),
        KERNELS.replace('\n', ",\n"),
        format!("{KERNELS}Total,,2,142,3,,8,13000,14500,32768,104,32,32,320,5,2,1536,9,2\n"),
        format!("{KERNELS},,,,,Grand Total,,,,32768,,,,,,,,,\n"),
        format!("{KERNELS}\"KERNEL_DISPATCH\",\"Agent 2\",1"),
    ] {
        assert_eq!(read(variant.clone()), expected, "{variant}");
    }
}

#[test]
fn a_bad_file_is_refused_with_the_line_and_the_cause() {
    let sandbox = sandbox();
    for (text, cause) in [
        (KERNELS.replace("4000", "4.0E+03"), "line 3 of bad.csv: Start_Timestamp is `4.0E+03`"),
        (KERNELS.replace(",1,71,2", ""), "line 2 of bad.csv: it has 16 cells"),
        (CALLS.replace("3400", "34"), "ends before it starts"),
        (format!("{CALLS}\"{}", "x".repeat(5 << 20)), "limit of 4 MiB"),
        ("a,b\n1,2\n".into(), "columns of rocprof"),
        (AGENTS.into(), "holds no events"),
    ] {
        sandbox.write("bad.csv", text);
        assert_rejected(&sandbox, "bad.csv", cause);
    }
}

#[test]
fn a_name_that_would_demangle_to_gigabytes_stays_as_it_is() {
    let doublings = ('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E"));
    let (sandbox, name) = (sandbox(), format!("_Z1f1AIiiE{}", String::from_iter(doublings)));
    sandbox.write("k.csv", format!("Kernel_Name,Agent_Id\n{name},1\n"));
    assert_eq!(report(&sandbox, &["k.csv"])["kernels"][0]["name"], name);
}

#[test]
fn thousands_of_threads_keep_their_own_calls() {
    let (sandbox, threads) = (sandbox(), 5000);
    let row = |at: u64| format!("HIP_RUNTIME_API,call,1,{},{at},{at}0,{at}5\n", at % threads);
    let rows = String::from_iter((1..=3 * threads).map(row));
    sandbox.write("c.csv", format!("{}\n{rows}", CALLS.lines().next().unwrap()));
    let found = events(&sandbox, &["c.csv"]).into_iter().map(|it| json!([it["tid"], it["end_ns"]]));
    assert!(found.eq((1..=3 * threads).map(|at| json!([at % threads, at * 10 + 5]))));
}

#[test]
fn converted_regions_and_counters_belong_to_the_run_of_their_kernels() {
    let sandbox = sandbox();
    let add_guid =
        |table: &str| {
            let lines = table.lines().enumerate();
            String::from_iter(lines.map(|(index, line)| {
                format!("{},{line}\n", if index == 0 { "Guid" } else { "a-1" })
            }))
        };
    let regions = format!("{CALLS}{}", MARKERS.split_once('\n').unwrap().1);
    for (name, table) in [
        ("regions_trace", &*regions),
        ("kernel_trace", KERNELS),
        ("memory_copy_trace", COPIES),
        ("counter_collection_trace", COUNTERS),
        ("agent_info", AGENTS),
    ] {
        sandbox.write(&format!("converted/out_{name}.csv"), add_guid(table));
    }
    assert_rocprofv3_run(&sandbox, "converted");
}

#[test]
fn processes_with_equal_correlation_ids_are_told_apart_by_guid() {
    let sandbox = sandbox();
    sandbox.write(
        "out/out_regions_trace.csv",
        "Guid,Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         a,HIP_RUNTIME_API,launch,10,11,1,100,200\nb,HIP_RUNTIME_API,launch,20,21,1,110,140\n",
    );
    sandbox.write(
        "out/out_kernel_trace.csv",
        "Guid,Kind,Agent_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         b,K,2,second,1,400,500\na,K,1,first,1,300,500\n",
    );
    let all = events(&sandbox, &["out"]);
    let threads = all[2..].iter().map(|it| json!([it["name"], it["pid"], it["tid"]]));
    assert_eq!(Vec::from_iter(threads), [json!(["first", 10, 11]), json!(["second", 20, 21])]);
    assert_eq!(
        [&all[0]["correlation"], &all[1]["correlation"]],
        [&all[2]["correlation"], &all[3]["correlation"]]
    );
    assert_ne!(all[0]["correlation"], all[1]["correlation"]);
}

#[test]
fn fractional_timestamps_are_rounded_to_nanoseconds() {
    let sandbox = sandbox();
    sandbox.write(
        "pmc_perf.csv",
        "Dispatch_ID,GPU_ID,Kernel_Name,SQ_WAVES,Start_Timestamp,End_Timestamp\n\
         0,0,a,1.0,9999999999990000.5,9999999999991000.25\n1,0,b,1.0,1.0000000000000102e+16,1.00000000000004e+16\n",
    );
    assert_eq!(each(&report(&sandbox, &["pmc_perf.csv"])["kernels"], "total_ns"), [999, 298]);
}

#[test]
fn passes_of_the_long_form_are_one_kernel_for_each_dispatch() {
    const HEADER: &str = "GPU_ID,GUID,Dispatch_ID,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value\n";
    let sandbox = sandbox();
    let passes =
        [(9, "TCC_HIT_sum", 3), (1, "TCC_MISS_sum", 1), (5, "TCC_HIT_sum", 7)].map(
            |(pass, counter, value)| {
                let rows = [(2, 1), (3, 1), (2, 2)].map(|(gpu, id)| {
            format!("{gpu},guid{pass},{id},k,{pass}{id}00,{pass}{id}{pass}0,{counter},{value}.0\n")
        });
                rows.concat()
            },
        );
    sandbox.write("merged/pmc_perf.csv", format!("{HEADER}{}", passes.concat()));
    for (index, rows) in passes.iter().enumerate() {
        let path = format!("split/results_pmc_perf_{index}.csv");
        sandbox.write(&path, format!("{HEADER}{rows}"));
        compress_file(&sandbox, &path);
    }
    for path in ["merged", "split"] {
        sandbox.write(&format!("{path}/sysinfo.csv"), "gpu_model,gpu_arch\nMI300,gfx942\n");
        let report = report(&sandbox, &[path]);
        let kernel = &report["kernels"][0];
        assert_eq!(
            [&kernel["count"], &kernel["total_ns"], &report["duration_ns"]],
            [3, 270, 190],
            "{path}"
        );
        assert_eq!(row(&kernel["counters"], "L2CacheHit")["mean"], 75.0, "{path}");
    }
}

#[test]
fn total_row_is_no_kernel_and_a_kernel_named_total_is() {
    let sandbox = sandbox();
    for (last_row, expected_count) in [
        ("Total,42,100000000,,100", 2),
        ("TOTAL:,,1.00E+08,,", 2),
        (",42,100000000,,", 2),
        ("total,42,700,17,0", 3),
    ] {
        sandbox.write("a.stats.csv", format!("{STATS}{last_row}\n"));
        assert_eq!(
            each(&report(&sandbox, &["a.stats.csv"])["kernels"], "name").len(),
            expected_count,
            "{last_row}"
        );
    }
    sandbox.write(
        "k.csv",
        "Kernel_Name,Agent_Id,Start_Timestamp,End_Timestamp\nsum,1,5,9\nTotal,,5,9\n",
    );
    assert_eq!(each(&report(&sandbox, &["k.csv"])["kernels"], "name"), ["sum"]);
}
