//! The formats that are recognized and not read, each with what to do instead.

use std::path::Path;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Unsupported {
    pub content: &'static str,
    advice: &'static str,
}

impl Unsupported {
    pub fn format_error(&self, path: &Path) -> String {
        let Self { content, advice } = self;
        format!(
            "{} is not a prof capture. It holds {content}, which prof does not read: {advice}",
            path.display()
        )
    }
}

pub const PC_SAMPLES: Unsupported = Unsupported {
    content: "PC samples",
    advice: "use `rocprof-compute analyze` for them, or name the run's kernel trace for kernel times",
};
pub const SPM_SAMPLES: Unsupported = Unsupported {
    content: "SPM counter samples",
    advice: "collect counters for each dispatch with `prof run --counters` or `rocprofv3 --pmc`",
};
pub const SCRATCH_MEMORY: Unsupported = Unsupported {
    content: "scratch memory events",
    advice: "name the run's kernel trace, which has each kernel's scratch size",
};
pub const MEMORY_ALLOCATIONS: Unsupported = Unsupported {
    content: "memory allocations",
    advice: "record the program with `prof run`, whose report has its peak memory and leaks",
};
pub const CHROME_TRACE: Unsupported = Unsupported {
    content: "a Chrome trace that is not PyTorch's",
    advice: "open it in Perfetto, or name the capture or the CSV files of the same run",
};
pub const OTHER_DATABASE: Unsupported = Unsupported {
    content: "SQLite tables that are not rocpd's",
    advice: "for rocprof, name results.csv; for rocprof-compute, the workload's directory; for \
             rocmProfileData, record the program with `prof run`",
};
pub const COMPRESSED_DATABASE: Unsupported = Unsupported {
    content: "a gzipped SQLite database",
    advice: "decompress it with `gunzip` first",
};

/// Returns the format that has `extension`, in lower case.
pub fn find_by_extension(extension: &str) -> Option<&'static Unsupported> {
    Some(match extension {
        "rgp" => &Unsupported {
            content: "a Radeon GPU Profiler trace",
            advice: "open it in Radeon GPU Profiler, or record the program with `prof run`",
        },
        "att" => &Unsupported {
            content: "a thread trace",
            advice: "open it in ROCprof Compute Viewer, or name the run's kernel trace",
        },
        "atp" => &Unsupported {
            content: "a trace of rcprof",
            advice: "open it in CodeXL, or record the program with `prof run`",
        },
        "pftrace" | "perfetto-trace" => &Unsupported {
            content: "a Perfetto trace",
            advice: "open it in Perfetto, or name the capture or the rocpd database of the same run",
        },
        "otf2" => &Unsupported {
            content: "an OTF2 trace",
            advice: "open it in Vampir, or name the rocpd database of the same run",
        },
        "nsys-rep" | "ncu-rep" => &Unsupported {
            content: "an Nsight report",
            advice: "open it in Nsight, or name a trace of PyTorch's profiler",
        },
        _ => return None,
    })
}
