use prof_abi::table::MAX_COUNTERS;
use prof_abi::{Compute, Formula, Reduction};
use prof_counters::{Planned, Request};

use crate::{BUILT_IN, asked, gpu};

fn plan(names: &str, gpus: &[Compute]) -> Result<Planned, String> {
    prof_counters::plan(&BUILT_IN, &Request::list(names).unwrap(), gpus)
        .map_err(|e| format!("{e:#}"))
}

fn passes(target: &str, names: &str) -> Vec<prof_abi::Pass> {
    crate::passes(&BUILT_IN, target, names).unwrap()
}

#[test]
fn a_metric_brings_its_raw_counters_and_shares_them() {
    let [pass] = &passes("gfx90a", "salubusy,SALUBusy VALUBusy sq_inst_cycles_salu")[..] else {
        panic!()
    };
    let events: Vec<_> = pass.events.iter().map(|e| (e.block.as_str(), e.number)).collect();
    assert_eq!(events[..2], [("SQ", 112), ("GRBM", 2)]);
    assert_eq!(events.len(), 3);
    assert_eq!(asked(pass), ["SALUBusy", "SQ_INST_CYCLES_SALU", "VALUBusy"]);
    let under: Vec<_> = pass.readings[3..].iter().map(|r| (r.name.as_str(), &r.formula)).collect();
    let expected = [
        ("GRBM_GUI_ACTIVE_max", &Formula::Event(1, Reduction::Max)),
        ("SQ_ACTIVE_INST_VALU", &Formula::Event(2, Reduction::Sum)),
    ];
    assert_eq!(under, expected);
}

#[test]
fn suffixes_and_instances_read_one_event() {
    let [pass] = &passes("gfx942", "tcc_hit[3] TCC_HIT_SUM TCC_HIT_min ta_busy_avr")[..] else {
        panic!()
    };
    assert_eq!(asked(pass), ["TCC_HIT[3]", "TCC_HIT_sum", "TCC_HIT_min", "TA_TA_BUSY_avr"]);
    assert_eq!(pass.events.len(), 2);
    assert_eq!(pass.readings[0].formula, Formula::Event(0, Reduction::Instance(3)));
    assert_eq!(pass.readings[3].formula, Formula::Event(1, Reduction::Mean));
}

#[test]
fn a_full_block_starts_another_pass() {
    assert_eq!(passes("gfx90a", "FetchSize WriteSize Bandwidth SALUBusy").len(), 1);
    assert_eq!(passes("gfx90a", "FetchSize WriteSize L2CacheHit").len(), 2);
    assert_eq!(passes("gfx906", "FetchSize WriteSize L2CacheHit").len(), 3);
}

#[test]
fn a_sum_that_fits_no_pass_is_collected_as_its_parts() {
    let passes = passes("gfx942", "Bandwidth");
    assert_eq!(
        passes.iter().map(asked).collect::<Vec<_>>(),
        [["ReadBandwidth"], ["WriteBandwidth"]]
    );
}

#[test]
fn no_pass_has_more_readings_than_a_record_holds() {
    let names: String =
        (0..128).map(|i| format!("TCC_HIT[{i}] TCC_MISS[{i}] TCC_REQ[{i}] ")).collect();
    let sizes: Vec<_> = passes("gfx942", &names).iter().map(|pass| pass.readings.len()).collect();
    assert_eq!(sizes, [MAX_COUNTERS, 384 - MAX_COUNTERS]);
}

#[test]
fn an_override_changes_the_key_and_not_the_events() {
    let plan = plan("SALUBusy", &[gpu(0, "gfx90a", "gfx906")]).unwrap().plan;
    assert_eq!(plan.targets["gfx906"][0].events[0].number, 112);
}

#[test]
fn chips_that_report_one_name_get_their_own_events() {
    let gpus = [gpu(0, "gfx908", "gfx90a"), gpu(1, "gfx90a", "gfx90a")];
    let passes = &plan("SALUBusy", &gpus).unwrap().plan.targets["gfx90a"];
    let found: Vec<_> =
        passes.iter().map(|p| (p.events[0].number, &p.selection.devices[..])).collect();
    assert_eq!(found, [(85, &[0][..]), (112, &[1][..])]);
}

#[test]
fn a_gpu_that_lacks_a_counter_stops_the_run_only_if_no_other_has_it() {
    let (big, small) = (gpu(0, "gfx90a", "gfx90a"), gpu(1, "gfx1036", "gfx1036"));
    let planned = plan("SALUBusy", &[big.clone(), small.clone()]).unwrap();
    assert_eq!(Vec::from_iter(planned.plan.targets.keys()), ["gfx90a"]);
    assert_eq!(planned.warnings, ["gfx1036 cannot count SALUBusy; other GPUs will"]);

    let error =
        plan("SALUBUSY VALUBusy", &[Compute { visible_as: None, ..big }, small]).err().unwrap();
    for part in ["gfx1036 cannot count SALUBusy", "SALUInsts", "L2CacheHit", "lacks VALUBusy"] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn counters_for_gpus_that_are_not_here() {
    let gpus = [gpu(0, "gfx90a", "gfx90a")];
    let planned = plan("SQ_WAVES GRBM_COUNT:device=0 SQ_CYCLES:device=9", &gpus).unwrap();
    assert_eq!(
        planned.plan.targets["gfx90a"].iter().map(asked).collect::<Vec<_>>(),
        [["SQ_WAVES", "GRBM_COUNT"]]
    );
    assert!(planned.warnings[0].contains("SQ_CYCLES"));
    assert!(plan("SQ_CYCLES:device=9", &gpus).err().unwrap().contains("the program sees 1"));
}

#[test]
fn bad_requests_name_the_cause() {
    let gpus = [gpu(0, "gfx90a", "gfx90a")];
    for (names, gpus, expected) in [
        ("SALUBsy", &gpus[..], "The nearest names: SALUBusy"),
        ("L2Cache", &gpus, "L2CacheHit"),
        ("TCC_HITS_sum", &gpus, "The nearest names: TCC_HIT"),
        ("memroy", &gpus, "memory"),
        ("zzzz", &gpus, "`prof counters` lists them"),
        ("SALUBusy_max", &gpus, "only raw counters take"),
        ("SALUBusy", &[], "need an AMD GPU"),
        ("SALUBusy", &[gpu(0, "gfx700", "gfx700")], "no counters for `gfx700`"),
        (&"SQ_WAVES ".repeat(4097), &gpus, "more than 4096"),
    ] {
        let error = plan(names, gpus).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}
