//! Known faults of AMD's counters and of aqlprofile, by target and event.

use prof_abi::CounterEvent;

use crate::Chip;

/// Above the boost clock of every gfx11 and gfx12 GPU.
const MAX_CYCLES_PER_NS: f64 = 3.5;
/// A workgroup processor holds 64 waves, and each adds to these in every cycle.
const PER_WAVE_COUNTERS: [&str; 4] =
    ["SQ_WAVE_CYCLES", "SQ_WAIT_ANY", "SQ_WAIT_INST_ANY", "SQ_WAIT_INST_LDS"];

/// A reason to doubt a value.
#[derive(Debug)]
pub struct Erratum {
    pub id: &'static str,
    /// Whole sentences.
    pub explanation: &'static str,
    target_prefix: &'static str,
    counter_prefixes: &'static [&'static str],
}

static ERRATA: [Erratum; 2] = [
    Erratum {
        id: "partial-l2",
        explanation: "On gfx1151, aqlprofile up to ROCm 7.2.4 reads 4 of the 8 L2 slices. With it, \
            sums of GL2C counters and rocprofv3's sizes are half the true value; prof's own sizes \
            and bandwidths are estimates, 8 times the mean of the slices that were read.",
        target_prefix: "gfx1151",
        counter_prefixes: &["GL2C_"],
    },
    Erratum {
        id: "unconfirmed-events",
        explanation: "ROCm 7.2.4 does not define the events behind them for gfx115x. They are \
            counted with gfx1100's event numbers, and may be wrong.",
        target_prefix: "gfx115",
        counter_prefixes: &[
            "SQ_WAIT_",
            "SQ_INST_CYCLES_VMEM",
            "SQ_INSTS_GDS",
            "TA_BUFFER_LOAD_WAVEFRONTS",
            "TA_BUFFER_STORE_WAVEFRONTS",
        ],
    },
];

/// How far a counter or metric can be trusted on one target.
#[derive(Debug, Default)]
pub struct Reliability {
    /// In a longer dispatch, one of its inputs can overflow.
    pub max_duration_ns: Option<u64>,
    /// Some GPUs report 0 for `SQ_WAVE_CYCLES`, which no kernel can have.
    pub uses_wave_cycles: bool,
    pub errata: Vec<&'static Erratum>,
}

impl Reliability {
    /// Of a value that is computed from `events`.
    pub fn assess(chip: &Chip, events: &[CounterEvent]) -> Self {
        let target = chip.target();
        let find_name = |event: &CounterEvent| {
            let counter = chip.counters().iter().find(|counter| counter.event == *event);
            counter.map_or("", |counter| counter.description.name.as_str())
        };
        let names: Vec<_> = events.iter().map(find_name).collect();
        let applies = |erratum: &&Erratum| {
            let is_input = |prefix| names.iter().any(|name| name.starts_with(prefix));
            target.starts_with(erratum.target_prefix)
                && erratum.counter_prefixes.iter().any(is_input)
        };
        // On these, each workgroup processor's SQ counters have 32 bits.
        let has_narrow_counters = target.starts_with("gfx11") || target.starts_with("gfx12");
        let narrow_inputs = (events.iter().zip(&names)).filter(|(event, name)| {
            has_narrow_counters && event.block == "SQ" && **name != "SQ_WAVES"
        });
        Self {
            max_duration_ns: narrow_inputs.map(|(_, name)| compute_overflow_ns(name)).min(),
            uses_wave_cycles: names.contains(&"SQ_WAVE_CYCLES"),
            errata: ERRATA.iter().filter(applies).collect(),
        }
    }
}

/// The least time in which a 32-bit SQ counter can overflow.
fn compute_overflow_ns(counter: &str) -> u64 {
    // The others count at most once in a cycle for each of four SIMDs.
    let max_increment = if PER_WAVE_COUNTERS.contains(&counter) { 64.0 } else { 4.0 };
    (f64::from(u32::MAX) / max_increment / MAX_CYCLES_PER_NS) as u64
}
