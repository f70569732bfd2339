use prof_abi::{Fact, Measured, Reduction};
use prof_counters::{Catalogue, Chip, FAMILIES};

use crate::BUILT_IN;

/// A kernel of 1 ms on 104 compute units in 8 engines.
struct Sample<'a>(&'a Chip<'a>, &'a [(&'a str, f64)]);

impl Measured for Sample<'_> {
    fn event(&self, event: usize, reduction: Reduction) -> f64 {
        let column =
            self.1.iter().find(|(name, _)| self.0.column(name) == Some((event, reduction)));
        column.map_or(f64::NAN, |(_, value)| *value)
    }

    fn fact(&self, fact: Fact) -> f64 {
        match fact {
            Fact::ComputeUnits => 104.0,
            Fact::Simds => 416.0,
            Fact::ShaderEngines => 8.0,
            Fact::Dies => 1.0,
            Fact::WaveSize => 64.0,
            Fact::MaxWavesPerComputeUnit => 32.0,
            Fact::DurationNs => 1e6,
        }
    }
}

pub fn value(catalogue: &Catalogue, target: &str, name: &str, counts: &[(&str, f64)]) -> f64 {
    let chip = catalogue.chip(target).unwrap();
    chip.find(name).unwrap().unwrap().formula.evaluate(&Sample(&chip, counts))
}

#[test]
fn sizes_add_up_the_requests_of_each_width() {
    let fetched = |target, counts: &[_]| value(&BUILT_IN, target, "FETCH_SIZE", counts) * 1024.0;
    let written = |target, counts: &[_]| value(&BUILT_IN, target, "WRITE_SIZE", counts) * 1024.0;
    let tcc = [
        ("TCC_MC_RDREQ", 5.0),
        ("TCC_MC_WRREQ", 6.0),
        ("TCC_EA_RDREQ_sum", 111.0),
        ("TCC_EA0_RDREQ_32B", 1.0),
        ("TCC_BUBBLE", 100.0),
        ("TCC_EA1_RDREQ", 7.0),
        ("TCC_EA1_RDREQ_32B", 3.0),
        ("TCC_EA_WRREQ", 11.0),
        ("TCC_EA_WRREQ_64B", 10.0),
        ("TCC_EA1_WRREQ", 5.0),
        ("TCC_EA1_WRREQ_64B", 2.0),
    ];
    assert_eq!(fetched("gfx803", &tcc), 5.0 * 32.0);
    assert_eq!(fetched("gfx90a", &tcc), 32.0 + 110.0 * 64.0);
    assert_eq!(fetched("gfx906", &tcc), 4.0 * 32.0 + 114.0 * 64.0);
    assert_eq!(fetched("gfx940", &tcc), 32.0 + 10.0 * 64.0 + 100.0 * 128.0);
    assert_eq!(written("gfx803", &tcc), 6.0 * 32.0);
    assert_eq!(written("gfx950", &tcc), 32.0 + 10.0 * 64.0);
    assert_eq!(written("gfx906", &tcc), 4.0 * 32.0 + 12.0 * 64.0);
    assert_eq!(value(&BUILT_IN, "gfx90a", "Bandwidth", &tcc), (7072.0 + 672.0) * 1000.0);
    let gl2c = [
        ("GL2C_EA_RDREQ_32B", 1.0),
        ("GL2C_EA_RDREQ_64B", 10.0),
        ("GL2C_EA_RDREQ_96B", 100.0),
        ("GL2C_EA_RDREQ_128B", 1000.0),
        ("GL2C_EA_RDREQ_256B", 10_000.0),
        ("GL2C_MC_WRREQ", 11.0),
        ("GL2C_EA_WRREQ_64B", 10.0),
    ];
    assert_eq!(fetched("gfx1031", &gl2c), 138_272.0);
    assert_eq!(fetched("gfx1201", &gl2c), 2_688_672.0);
    assert_eq!(written("gfx1150", &gl2c), 672.0);
}

#[test]
fn gfx1151_sizes_cover_eight_slices_however_many_are_read() {
    let means = [
        ("GL2C_EA_RDREQ_32B_avr", 0.0),
        ("GL2C_EA_RDREQ_64B_avr", 0.0),
        ("GL2C_EA_RDREQ_96B_avr", 0.0),
        ("GL2C_EA_RDREQ_128B_avr", 8.0),
        ("GL2C_MC_WRREQ_avr", 32.0),
        ("GL2C_EA_WRREQ_64B_avr", 32.0),
    ];
    assert_eq!(value(&BUILT_IN, "gfx1151", "FetchSize", &means), 8.0);
    assert_eq!(value(&BUILT_IN, "gfx1151", "WriteSize", &means), 16.0);
}

#[test]
fn gfx1250_does_not_get_the_events_of_gfx1200() {
    let error = crate::passes(&BUILT_IN, "gfx1250", "SQ_WAVES").unwrap_err();
    assert!(error.contains("prof knows no counters for `gfx1250`"), "{error}");
    for target in ["gfx12", "gfx1200", "gfx1201"] {
        assert_eq!(crate::passes(&BUILT_IN, target, "FetchSize").unwrap().len(), 1);
    }
}

#[test]
fn a_name_that_is_left_out_by_design_is_not_called_a_typo() {
    for (name, expected) in [
        ("SQ_LEVEL_WAVES", "adjacent slots"),
        ("sq_accum_prev_hires", "adjacent slots"),
        ("VmemLatency", "adjacent slots"),
        ("SPI_CSQ_P2_Q7_OCCUPANCY", "give its block and event number"),
        ("TCC_EA0_WRREQ_ATOMIC_DRAM_sum", "give its block and event number"),
        ("vL1dCacheUtil", "give its formula"),
        ("CU_NUM", "for use in formulas"),
        ("SQ_WAVS", "The nearest names: SQ_WAVES"),
    ] {
        let error = crate::passes(&BUILT_IN, "gfx942", name).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_override_does_not_hide_the_real_chips_errata() {
    let requests = prof_counters::Request::list("GL2C_HIT SQ_WAVES WaveDepWait").unwrap();
    let gpus = [crate::gpu(0, "gfx1151", "gfx1100")];
    let warnings = prof_counters::plan(&BUILT_IN, &requests, &gpus).unwrap().warnings;
    let subjects = warnings.iter().map(|warning| warning.split_once('.').unwrap().0);
    assert_eq!(Vec::from_iter(subjects), ["in doubt: GL2C_HIT", "in doubt: WaveDepWait"]);
}

#[test]
fn shares_and_rates() {
    let counts = [
        ("GRBM_GUI_ACTIVE_max", 1000.0),
        ("SQ_INST_CYCLES_SALU", 26_000.0),
        ("SQ_VALU_MFMA_BUSY_CYCLES", 208_000.0),
        ("SQ_WAVE_CYCLES", 416_000.0),
        ("SQ_INSTS_VALU_ADD_F32", 1.0),
        ("SQ_INSTS_VALU_MUL_F32", 2.0),
        ("SQ_INSTS_VALU_TRANS_F32", 3.0),
        ("SQ_INSTS_VALU_FMA_F32", 47.0),
    ];
    for (name, expected) in
        [("SALUBusy", 25.0), ("MfmaUtil", 50.0), ("OccupancyPercent", 50.0), ("FP32FLOPS", 6.4e6)]
    {
        assert_eq!(value(&BUILT_IN, "gfx90a", name, &counts), expected, "{name}");
    }
}

#[test]
fn event_numbers_follow_the_chip() {
    for (target, number) in
        [("gfx906", 84), ("gfx908", 85), ("gfx90a:xnack-", 112), ("gfx941", 117), ("GFX950", 133)]
    {
        let chip = BUILT_IN.chip(target).unwrap();
        let event = &chip.counters()[chip.column("SQ_INST_CYCLES_SALU").unwrap().0].event;
        assert_eq!((event.block.as_str(), event.number), ("SQ", number));
    }
}

#[test]
fn every_family_has_the_basic_metrics_and_can_collect_all_that_it_lists() {
    for family in FAMILIES {
        let basics = "Wavefronts VALUInsts FetchSize WriteSize Bandwidth L2CacheHit MemUnitBusy \
                      LDSBankConflict compute memory";
        crate::passes(&BUILT_IN, family, basics).unwrap();
        let chip = BUILT_IN.chip(family).unwrap();
        let all: Vec<_> = chip.entries().map(|entry| entry.description.name.as_str()).collect();
        crate::passes(&BUILT_IN, family, &all.join(" ")).unwrap();
        for entry in chip.entries() {
            assert!(!entry.description.meaning.is_empty() && !entry.description.unit.is_empty());
        }
    }
    // What a user's file is checked for holds for the built-in ones too.
    BUILT_IN.clone().add("").unwrap();
}
