//! The columns of the CSV files, and what a set of columns says of a file's content.

use crate::formats::unsupported::{self, Unsupported};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Kind,
    /// Tells apart the processes of a file that has several.
    Scope,
    KernelName,
    Function,
    Domain,
    Name,
    Direction,
    Correlation,
    Dispatch,
    Agent,
    /// In place of `Agent`, in the files of rocprof and rocprof-compute.
    Gpu,
    Source,
    Destination,
    Queue,
    Stream,
    Pid,
    Tid,
    Queued,
    Start,
    End,
    GridX,
    GridY,
    GridZ,
    WorkgroupX,
    WorkgroupY,
    WorkgroupZ,
    Lds,
    Scratch,
    Vgprs,
    Agprs,
    Sgprs,
    WaveSize,
    CounterName,
    CounterValue,
    Calls,
    Total,
    Node,
    LogicalNode,
    Product,
    Target,
    ComputeUnits,
    Dies,
    ShaderEngines,
    Arrays,
    ArraysPerEngine,
    Timestamp,
    ExecMask,
    AllocationFlags,
    AllocationSize,
    /// Known not to be a counter.
    Unused,
}

/// Recognizes the headings of every release of the tools.
pub fn parse_heading(heading: &str) -> Option<Column> {
    let name = heading.replace(|it: char| !it.is_ascii_alphanumeric(), "").to_ascii_lowercase();
    Some(match &*name {
        "kind" => Column::Kind,
        "kernelname" => Column::KernelName,
        "function" => Column::Function,
        "domain" => Column::Domain,
        "name" => Column::Name,
        "direction" => Column::Direction,
        "correlationid" => Column::Correlation,
        "dispatchid" | "index" => Column::Dispatch,
        "agentid" => Column::Agent,
        "gpuid" => Column::Gpu,
        "guid" | "rank" | "node" => Column::Scope,
        "sourceagentid" => Column::Source,
        "destinationagentid" => Column::Destination,
        "queueid" => Column::Queue,
        "streamid" => Column::Stream,
        "processid" | "pid" => Column::Pid,
        "threadid" | "tid" => Column::Tid,
        "dispatchns" => Column::Queued,
        "starttimestamp" | "beginns" => Column::Start,
        "endtimestamp" | "endns" => Column::End,
        "gridsizex" | "gridsize" | "grd" => Column::GridX,
        "gridsizey" => Column::GridY,
        "gridsizez" => Column::GridZ,
        "workgroupsizex" | "workgroupsize" | "wgr" => Column::WorkgroupX,
        "workgroupsizey" => Column::WorkgroupY,
        "workgroupsizez" => Column::WorkgroupZ,
        "ldsblocksize" | "groupsegmentsize" | "ldsperworkgroup" | "lds" => Column::Lds,
        "scratchsize" | "privatesegmentsize" | "scratchperworkitem" | "scr" => Column::Scratch,
        "vgprcount" | "archvgpr" | "vgpr" => Column::Vgprs,
        "accumvgprcount" | "accumvgpr" => Column::Agprs,
        "sgprcount" | "sgpr" => Column::Sgprs,
        "wavesize" => Column::WaveSize,
        "countername" => Column::CounterName,
        "countervalue" => Column::CounterValue,
        "calls" => Column::Calls,
        "totaldurationns" => Column::Total,
        "nodeid" => Column::Node,
        "logicalnodeid" => Column::LogicalNode,
        "productname" | "gpumodel" => Column::Product,
        "gpuarch" | "gpusoc" => Column::Target,
        "cucount" | "cupergpu" | "numcu" => Column::ComputeUnits,
        "numxcc" | "numxcd" => Column::Dies,
        "sepergpu" | "numse" => Column::ShaderEngines,
        "arraycount" => Column::Arrays,
        "simdarraysperengine" => Column::ArraysPerEngine,
        "timestamp" => Column::Timestamp,
        "execmask" => Column::ExecMask,
        "allocflags" => Column::AllocationFlags,
        "allocationsize" => Column::AllocationSize,
        // rocprof-compute numbers these for each pass that it merged.
        _ => match name.trim_end_matches(|it: char| it.is_ascii_digit()) {
            "" | "unnamed" | "obj" | "sig" | "wavesize" | "fbar" | "queueindex" | "completens"
            | "durationns" | "kernelid" | "guid" | "rank" | "node" | "correlationid" => {
                Column::Unused
            }
            _ => return None,
        },
    })
}

/// In the order in which a run's files are read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Calls,
    Copies,
    Kernels,
    /// A row for each counter of each dispatch.
    Counters,
    /// The same for each of rocprof-compute's runs of the program.
    Passes,
    Totals,
    Agents,
    Unsupported(&'static Unsupported),
}

pub fn classify_header(has_column: impl Fn(Column) -> bool) -> Option<Content> {
    use Column::*;
    let signatures: [(&[Column], _); _] = [
        (&[KernelName, CounterName, Timestamp], Content::Unsupported(&unsupported::SPM_SAMPLES)),
        (&[KernelName, CounterName, CounterValue, Gpu, Dispatch], Content::Passes),
        (&[KernelName, CounterName, CounterValue], Content::Counters),
        (&[KernelName, Agent], Content::Kernels),
        (&[KernelName, Gpu], Content::Kernels),
        (&[Function, Start, End], Content::Calls),
        (&[Direction, Start, End], Content::Copies),
        (&[Name, Calls, Total], Content::Totals),
        (&[Node, Name], Content::Agents),
        (&[Target], Content::Agents),
        (&[ExecMask], Content::Unsupported(&unsupported::PC_SAMPLES)),
        (&[AllocationFlags], Content::Unsupported(&unsupported::SCRATCH_MEMORY)),
        (&[AllocationSize], Content::Unsupported(&unsupported::MEMORY_ALLOCATIONS)),
    ];
    let is_match = |columns: &[Column]| columns.iter().all(|&column| has_column(column));
    signatures.into_iter().find(|(columns, _)| is_match(columns)).map(|(_, content)| content)
}
