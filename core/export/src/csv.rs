//! The CSV files of rocprofv3, with its names and columns.

use std::collections::BTreeMap;
use std::io;

use prof_analyze::names::printable;
use prof_analyze::units::{count, share};
use prof_analyze::{Job, Report, Row, Statistics};
use prof_capture::{Category, Event, Name, State, Value};

use crate::attributes::{Attribute, join_filters};
use crate::json::Json;
use crate::memo::Memo;
use crate::sink::{Append, Sink};
use crate::{Error, Exported, Omissions, Output};

const KERNEL_COLUMNS: &str = "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,\
    Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,\
    Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,\
    Grid_Size_Y,Grid_Size_Z";
const COUNTER_COLUMNS: &str = "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,\
    Grid_Size,Kernel_Id,Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,\
    Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp";
const COPY_COLUMNS: &str = "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,\
    Correlation_Id,Start_Timestamp,End_Timestamp";
const CALL_COLUMNS: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp";
const STATS_COLUMNS: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev";
const AGENT_COLUMNS: &str = "Node_Id,Logical_Node_Id,Name,Product_Name";

const HOST_AGENT: &str = "Agent 0";

pub(crate) trait Csv {
    /// Each appends a cell and a comma.
    fn text(&mut self, text: &str) -> &mut Self;
    fn figure(&mut self, number: impl itoa::Integer) -> &mut Self;
    fn end_row(&mut self);

    /// Appends nothing for `None`.
    fn optional_text(&mut self, text: Option<&str>) -> &mut Self {
        text.into_iter().fold(self, Self::text)
    }
}

impl Csv for Vec<u8> {
    fn text(&mut self, text: &str) -> &mut Self {
        // An apostrophe keeps a spreadsheet from taking the cell for a formula.
        let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
        self.raw(if is_formula { "\"'" } else { "\"" });
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'"') {
            return self.raw(text).raw("\",");
        }
        self.raw(printable(text).replace('"', "\"\"")).raw("\",")
    }

    #[inline(always)]
    fn figure(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.number(number).raw(",")
    }

    #[inline(always)]
    fn end_row(&mut self) {
        self.pop();
        self.push(b'\n');
    }
}

/// The start of the names of its two files, and the columns of its trace.
fn family(name: &Name) -> (String, &'static str) {
    let harmless = |text: &str| text.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    match &name.category {
        Category::Kernel => ("kernel".into(), KERNEL_COLUMNS),
        Category::Copy => ("memory_copy".into(), COPY_COLUMNS),
        Category::Call => (format!("{}_api", harmless(&name.backend)), CALL_COLUMNS),
        Category::Range | Category::Mark => ("marker_api".into(), CALL_COLUMNS),
        Category::Command | Category::Other(_) => ("other".into(), CALL_COLUMNS),
    }
}

fn domain(name: &Name) -> String {
    match (&name.category, &*name.backend) {
        (Category::Call, "hip") => "HIP_RUNTIME_API".into(),
        (Category::Call, "hsa") if name.text.starts_with("hsa_amd") => "HSA_AMD_EXT_API".into(),
        (Category::Call, "hsa") => "HSA_CORE_API".into(),
        (Category::Call, backend) => format!("{}_API", backend.to_uppercase()),
        (Category::Range | Category::Mark, _) => "MARKER_CORE_API".into(),
        (category, _) => category.as_str().to_uppercase(),
    }
}

/// A row without its changing numbers: `head`, a kernel's number, `middle`, the times, `tail`.
#[derive(Default)]
struct Template {
    file: usize,
    is_kernel: bool,
    head: Vec<u8>,
    middle: Vec<u8>,
    tail: Vec<u8>,
}

impl Template {
    fn fill(&mut self, job: &Job, extra: &ExtraColumns, event: &Event) {
        let (name, Self { head, middle, tail, .. }) = (&job.names[event.name], self);
        [&mut *head, middle, tail].into_iter().for_each(Vec::clear);
        let (agent, queue) = place(job, event);
        match name.category {
            Category::Kernel => {
                head.text("KERNEL_DISPATCH")
                    .text(&agent)
                    .figure(queue)
                    .figure(queue)
                    .figure(event.tid);
                middle.figure(event.name).text(&name.text);
                resources(tail, event);
                for field in ["workgroup", "grid"] {
                    let (size, rest) = match event.fields.get(field) {
                        Some(Value::Size(size)) => (size, 1),
                        _ => (&[][..], 0),
                    };
                    (0..3)
                        .for_each(|axis| _ = tail.figure(size.get(axis).copied().unwrap_or(rest)));
                }
            }
            Category::Copy => {
                let direction = event.fields.text("direction").unwrap_or("none");
                let end = |is_host| if is_host { HOST_AGENT } else { &agent };
                let kind = format!("MEMORY_COPY_{}", direction.to_uppercase().replace('-', "_"));
                head.text("MEMORY_COPY").text(&kind).figure(queue);
                head.text(end(direction.starts_with("host")))
                    .text(end(direction.ends_with("host")));
            }
            _ => {
                head.text(&domain(name)).text(&name.text);
                head.figure(job.processes[event.process].item.pid).figure(event.tid);
            }
        }
        extra.append_cells(tail, job, job.processes[event.process].source);
    }
}

/// The event's agent and queue.
fn place(job: &Job, event: &Event) -> (String, usize) {
    let agent = event.launch.map_or(0, |launch| job.queues[launch.queue].device + 1);
    (format!("Agent {agent}"), event.launch.map_or(0, |launch| launch.queue + 1))
}

fn resources(row: &mut Vec<u8>, event: &Event) {
    for field in ["lds", "scratch", "vgprs", "agprs", "sgprs"] {
        row.figure(event.fields.number(field).unwrap_or(0));
    }
}

/// One row for each counter. `dispatch` is 0 for work that is not a kernel.
fn counter_rows(rows: &mut Vec<u8>, job: &Job, extra: &ExtraColumns, event: &Event, dispatch: u64) {
    let ((agent, queue), process) = (place(job, event), &job.processes[event.process]);
    let volume = |field| event.fields.volume(field).unwrap_or(0);
    let mut head = Vec::new();
    head.figure(event.correlation).figure(dispatch).text(&agent).figure(queue);
    head.figure(process.item.pid).figure(event.tid).figure(volume("grid")).figure(event.name);
    resources(head.text(&job.names[event.name].text).figure(volume("workgroup")), event);
    let mut tail = Vec::new();
    tail.raw(",").figure(event.start_ns).figure(event.end_ns);
    extra.append_cells(&mut tail, job, process.source);
    tail.end_row();
    for (name, value) in event.counters.iter() {
        if matches!(value, Value::Number(_) | Value::Real(_)) {
            rows.raw(&head).text(name).json(&Attribute::Value(value)).raw(&tail);
        }
    }
}

/// The columns that follow rocprofv3's.
struct ExtraColumns {
    has_rank: bool,
    filters: Option<String>,
}

impl ExtraColumns {
    fn start_file(&self, output: Output, columns: &str) -> Sink {
        let mut sink = Sink::new(output);
        let extra = [self.has_rank.then_some("Rank"), self.filters.as_ref().map(|_| "Filters")];
        columns
            .split(',')
            .chain(extra.into_iter().flatten())
            .fold(&mut sink.bytes, Csv::text)
            .end_row();
        sink
    }

    fn append_cells(&self, row: &mut Vec<u8>, job: &Job, source: usize) {
        if self.has_rank {
            row.figure(job.sources[source].capture.run.rank.unwrap_or(source as u32));
        }
        row.optional_text(self.filters.as_deref());
    }
}

/// `create` is given the end of each file's name, such as `kernel_trace.csv`.
pub fn write(job: &Job, create: &mut dyn FnMut(&str) -> io::Result<Output>) -> Exported {
    let extra = ExtraColumns { has_rank: job.sources.len() > 1, filters: join_filters(job) };
    let mut families: Vec<_> = job.names.iter().map(family).collect();
    families.sort();
    families.dedup();
    let mut files: Vec<Option<Sink>> = families.iter().map(|_| None).collect();
    let (mut memo, mut dispatches, mut untimed) = (Memo::<Template>::new(), 0u64, 0);
    let mut counters = None;
    let report = Report::alongside(job, |event| {
        if event.state != State::Timed {
            untimed += 1;
            return Ok(());
        }
        let template = memo.get(&event.without_counters(), |template| {
            let name = &job.names[event.name];
            template.file = families.partition_point(|other| *other < family(name));
            template.is_kernel = name.category == Category::Kernel;
            template.fill(job, &extra, event);
        });
        let sink = match &mut files[template.file] {
            Some(sink) => sink,
            none => {
                let (family, columns) = &families[template.file];
                none.insert(extra.start_file(create(&format!("{family}_trace.csv"))?, columns))
            }
        };
        let row = sink.bytes.raw(&template.head);
        if template.is_kernel {
            dispatches += 1;
            row.figure(dispatches).raw(&template.middle);
        }
        row.figure(event.correlation).figure(event.start_ns).figure(event.end_ns);
        row.raw(&template.tail).end_row();
        if !event.counters.is_empty() {
            let sink = match &mut counters {
                Some(sink) => sink,
                none => {
                    let file = create("counter_collection.csv")?;
                    none.insert(extra.start_file(file, COUNTER_COLUMNS))
                }
            };
            let dispatch = if template.is_kernel { dispatches } else { 0 };
            counter_rows(&mut sink.bytes, job, &extra, event, dispatch);
            sink.pass_on()?;
        }
        sink.pass_on().map_err(Error::Write)
    })?;
    files.into_iter().chain([counters]).flatten().try_for_each(Sink::finish)?;

    let mut tables: BTreeMap<String, Vec<&Row>> = BTreeMap::new();
    for row in report.rows() {
        tables.entry(family(&job.names[row.index]).0).or_default().push(row);
    }
    for (family, rows) in tables {
        write_statistics(create(&format!("{family}_stats.csv"))?, &rows, extra.filters.clone())?;
    }
    let agent_columns = ExtraColumns { filters: None, ..extra };
    let mut agents = agent_columns.start_file(create("agent_info.csv")?, AGENT_COLUMNS);
    for (node, device) in (1..).zip(&job.devices) {
        let name = &device.item.name;
        let row = agents.bytes.figure(node).figure(node).text(name).text(name);
        agent_columns.append_cells(row, job, device.source);
        row.end_row();
    }
    agents.finish()?;

    let mut omissions = Omissions::from(&report);
    if untimed > 0 {
        omissions.remarks.push(format!(
            "{} events have no times, and so no row in these files: the other formats have them",
            count(untimed)
        ));
    }
    Ok(omissions)
}

fn write_statistics(output: Output, rows: &[&Row], filters: Option<String>) -> io::Result<()> {
    let has_estimates = rows.iter().any(|row| row.is_estimate);
    let columns = [STATS_COLUMNS, if has_estimates { ",TimedCalls,TotalErrorNs" } else { "" }];
    let extra = ExtraColumns { has_rank: false, filters };
    let mut sink = extra.start_file(output, &columns.concat());
    let total = rows.iter().map(|row| row.total_ns).fold(0, u64::saturating_add);
    for row in rows {
        let spread = |it: &Statistics| format!("{},{},{:.6}", it.min_ns, it.max_ns, it.stddev_ns);
        let spread = row.statistics.as_ref().map_or(",,".into(), spread);
        let (mean, percentage) =
            (share(row.total_ns, row.count), share(row.total_ns, total) * 100.0);
        let text = sink.bytes.text(&row.name).figure(row.count).figure(row.total_ns);
        text.raw(format!("{mean:.6},{percentage:.2},{spread},"));
        if has_estimates {
            let error_ns = if row.is_estimate { row.error_ns } else { Some(0) };
            text.figure(row.timed)
                .raw(error_ns.map(|ns| ns.to_string()).unwrap_or_default())
                .raw(",");
        }
        text.optional_text(extra.filters.as_deref()).end_row();
    }
    sink.finish()
}
