use prof_abi::Selection;
use prof_counters::CounterFile;

use crate::{BUILT_IN, asked, gpu, mutate};

const ROCPROF: &str = "# two runs\npmc : Wavefronts, VALUInsts\npmc: TCC_HIT[3] SQ_CYCLES:device=1 # note\n\
                       range: 1\nrange: 3 : 9\ngpu: 0 1\nkernel: gemm<4> a.b\n";
const YAML: &str = r#"
jobs:
  - pmc: [SQ_WAVES, GRBM_COUNT]
    kernel_include_regex: "gemm.*"
    kernel_exclude_regex: ""
    kernel_iteration_range: ["[3-4]", "[1-2, 7]"]
    output_format: [csv]
  - pmc_groups: [[SQ_CYCLES], [TCC_HIT_sum, TCC_MISS_sum]]
    kernel_exclude_regex: copy
"#;
const JSON: &str = r#"{"jobs": [
	{"pmc": "SQ_WAVES GRBM_COUNT", "kernel_include_regex": "gemm.*",
	 "kernel_iteration_range": [1, "2-4", 7], "output_format": "csv"},
	{"pmc": ["SQ_CYCLES", "TCC_HIT_sum", "TCC_MISS_sum"], "kernel_exclude_regex": "copy"}]}"#;

fn names(file: &CounterFile) -> Vec<&str> {
    file.requests.iter().map(|request| request.name.as_str()).collect()
}

#[test]
fn a_list_of_names() {
    let file = CounterFile::parse("SALUBusy\r\n\r\n  FetchSize \rSQ_WAVES:device=2").unwrap();
    assert_eq!(names(&file), ["SALUBusy", "FetchSize", "SQ_WAVES"]);
    assert_eq!(file.requests[0].selection, Selection::default());
    assert_eq!(file.requests[2].selection.devices, [2]);
}

#[test]
fn rocprofs_filters_apply_to_the_whole_file_and_the_last_one_wins() {
    let file = CounterFile::parse(ROCPROF).unwrap();
    assert_eq!(names(&file), ["Wavefronts", "VALUInsts", "TCC_HIT[3]", "SQ_CYCLES"]);
    let first = &file.requests[0].selection;
    assert_eq!(first.kernel.as_deref(), Some(r"gemm<4>|a\.b"));
    assert_eq!((&first.dispatches[0], &first.devices[..]), (&(3..9), &[0, 1][..]));
    assert_eq!(file.requests[3].selection.devices, [1]);
    for (written, range) in [("3", Some(3..4)), ("3:", Some(3..u64::MAX)), ("", None)] {
        let file = CounterFile::parse(&format!("PMC: A\ngpu:\nkernel:\nRange: {written}")).unwrap();
        let dispatches = range.into_iter().collect();
        assert_eq!(file.requests[0].selection, Selection { dispatches, ..Selection::default() });
    }
}

#[test]
fn jobs_are_the_same_in_yaml_and_json_and_launches_count_from_0() {
    let file = CounterFile::parse(YAML).unwrap();
    assert_eq!(file, CounterFile::parse(JSON).unwrap());
    let (kernel, launches) = (Some("gemm.*".into()), vec![0..4, 6..7]);
    assert_eq!(file.requests[1].selection, Selection { kernel, launches, ..Selection::default() });
    assert_eq!(file.requests[4].selection.except_kernel.as_deref(), Some("copy"));
    assert_eq!(Vec::from_iter(&file.ignored), ["output_format"]);
}

#[test]
fn yaml_aliases_and_merges_are_followed() {
    let text = "jobs:\n- &first {pmc: &names [A, B], kernel_include_regex: k, kernel_exclude_regex: }\n\
                - {<<: *first, pmc: C}\n- pmc: *names";
    let file = CounterFile::parse(text).unwrap();
    assert_eq!(names(&file), ["A", "B", "C", "A", "B"]);
    assert_eq!(
        file.requests[2].selection,
        Selection { kernel: Some("k".into()), ..Selection::default() }
    );
}

#[test]
fn lines_are_planned_together_only_where_their_selections_are_equal() {
    let passes = |text| {
        let requests = CounterFile::parse(text).unwrap().requests;
        let planned = prof_counters::plan(&BUILT_IN, &requests, &[gpu(0, "gfx90a", "gfx90a")]);
        planned.unwrap().plan.targets.remove("gfx90a").unwrap()
    };
    assert_eq!(passes("pmc: SQ_WAVES\npmc: GRBM_COUNT\nrange: 2:").len(), 1);
    let jobs = passes(YAML);
    assert_eq!(jobs.len(), 2);
    assert_eq!(asked(&jobs[1]), ["SQ_CYCLES", "TCC_HIT_sum", "TCC_MISS_sum"]);
    assert_eq!(jobs[0].selection.launches, [0..4, 6..7]);
}

#[test]
fn bad_files_name_the_place_and_the_cause() {
    let laughs: String = (0..40).map(|n| format!("- &a{} [*a{n}, *a{n}]\n", n + 1)).collect();
    let laughs = format!("&a0 ha\n{laughs}");
    let job = |line: &str| format!("jobs:\n- pmc: A\n- {line}");
    for (text, expected) in [
        ("# nothing\n".into(), "names no counters"),
        ("pmc: A\nrnage: 3".into(), "line 2: `rnage:` is none of"),
        ("range: 9:3".into(), "is empty"),
        ("gpu: first".into(), "`first` is not a whole number"),
        ("pmc: A:dev=1".into(), "only `:device=N`"),
        ("{\"jobs\": [".into(), "line 1"),
        ("{}".into(), "no list of `jobs`"),
        (job("kernel_include_regex: '('"), "job 2: the filter `(`: "),
        (job("kernel_iteration_range: '[0]'"), "they count from 1"),
        (job("{pmc: A, pmc: B}"), "`pmc` is twice"),
        (job(&"[".repeat(100_000)), "line 3"),
        (job(&laughs), "aliases written out"),
        (job("pmc: A\n---\njobs: []"), "more than one YAML document"),
        ("A ".repeat(5000), "more than 4096 counters"),
        (format!("A\nkernel: {}", "k".repeat(5000)), "longer than 4096 bytes"),
        (format!("A\ngpu: {}", "0 ".repeat(300)), "more than 256 items"),
        (job("pmc: {a: 1}"), "expected text or a list"),
    ] {
        let error = format!("{:#}", CounterFile::parse(&text).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn damaged_files_are_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(6);
    for text in [ROCPROF, YAML, JSON] {
        let read: Vec<_> =
            (0..1000).filter_map(|_| CounterFile::parse(&mutate(text, &mut random)).ok()).collect();
        assert!((1..1000).contains(&read.len()));
        for request in read.iter().flat_map(|file| &file.requests) {
            let Selection { dispatches, launches, .. } = &request.selection;
            assert!(dispatches.iter().chain(launches).all(|range| !range.is_empty()));
        }
    }
}
