//! Names that AMD's profilers have and the catalogue leaves out, each with the reason.

use regex_lite::Regex;

use crate::{formula, names};

/// A reason, and patterns for whole names. A `#` stands for a number, and a `*` for any text.
const OMITTED: [(&str, &str); 3] = [
    (
        "prof leaves it out, because it needs a level counter and an accumulator in adjacent slots, \
         which prof's passes do not arrange. Collect it with rocprofv3; `prof report` reads the result",
        "SQ_ACCUM_PREV* SQ_*LEVEL* InstrFetchLatency LdsLatency SmemLatency VmemLatency \
         MeanOccupancyPerCU MeanOccupancyPerActiveCU",
    ),
    (
        "it is one of AMD's specialised counters, which prof leaves out. To collect it, give its \
         block and event number in a file for `--counter-definitions`",
        "CPC_ALWAYS_COUNT CPC_ADC_* CPC_SYNC_* CPC_GD_BUSY CPC_TG_SEND CPC_WALK_NEXT_CHUNK \
         CPC_STALLED_BY_SE#_SPI CPC_LTE_ALL CPC_CANE_* SPI_CS#_CRAWLER_STALL SPI_CS#_EVENT_WAVE \
         SPI_CSQ_*_OCCUPANCY SPI_VWC#_VDATA_VALID_WR SPI_CSC_WAVE_CNT_BUSY SQ_INSTS_VALU_FLOPS_* \
         SQ_ACTIVE_INST_VALU2 SQ_INSTS_LDS_*_BANDWIDTH SQ_INSTS_VALU_IOPS SQ_VMEM_*_FIFO_FULL \
         SQ_INSTS_FLAT_FLATSEG SQ_INSTS_FLAT_NO_LDS SQ_INSTS_EXP SQ_EVENTS SQ_INST_CYCLES_VALU \
         TA_*_COALESCEABLE_WAVEFRONTS TCC_EA_WRREQ_ATOMIC_* TCC_EA_WRREQ_WRITE_ATOMIC_32B \
         TCC_EA_WRREQ_WRITE_DRAM TCC_*_FIFO_FULL TCC_IB_REQ TCC_IB_STALL TCC_CLIENT#_REQ \
         TCP_*FIFO_STALL_CYCLES TCP_TCR_RDRET_STALL TCP_UTCL1_*STALL* TCP_UTCL1_LFIFO_FULL \
         TCP_UTCL1_TRANSLATION_MISS_UNDER_MISS TCP_CLIENT_UTCL1_INFLIGHT TCP_TAGRAM#_REQ \
         TCP_TCC_WRITE_REQ_HOLE_LATENCY TCP_*_VOL TCP_REQ TCP_REQ_MISS TD_WRITE_ACKT_WAVEFRONT \
         TD_TD_SP_TRAFFIC",
    ),
    (
        "it is one of AMD's derived metrics, which prof leaves out. To collect it, give its formula \
         in a file for `--counter-definitions`",
        "AggSysCycles AvgNumActiveThreads CP_UTIL EA_UTIL GDS_UTIL SPI_UTIL TA_UTIL TcUtil LdsUtil \
         EaAtomicLatency Ea*StallRate EaWrStarveRate BANDWIDTH_EA L2CacheTagRamStallRate \
         *PipeIssueUtil MAX_WAVE_SIZE RDATA1_SIZE WDATA1_SIZE TCC_WRREQ1_STALL TOTAL_#_OPS \
         RDC_OPS_#_PER_SIMDCYCLE SIMD_UTILIZATION ValuIops WaveExec vL1d*Rate vL1d*Latency \
         vL1dCacheUtil SerializedAtomicRatio L0CacheHit",
    ),
];

/// Why the catalogue lacks `name`, if that is by design.
pub fn explain_omission(name: &str) -> Option<&'static str> {
    if formula::fact(name).is_some() {
        return Some("it is a constant of the device or the dispatch, for use in formulas");
    }
    let key = names::key(names::split(name).map_or(name, |(base, _)| base));
    let is_listed = |patterns: &str| {
        let alternatives = names::key(patterns).replace(' ', "|");
        let pattern = alternatives.replace('*', ".*").replace('#', r"\d+");
        Regex::new(&format!("^({pattern})$")).is_ok_and(|regex| regex.is_match(&key))
    };
    OMITTED.iter().find(|(_, patterns)| is_listed(patterns)).map(|&(reason, _)| reason)
}
