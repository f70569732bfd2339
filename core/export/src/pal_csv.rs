//! The columns of PAL's GpuProfiler, for all frames and queues in one file. Clocks are in nanoseconds.

use prof_analyze::Job;
use prof_capture::{Category, Event, State};

use crate::attributes::join_filters;
use crate::csv::Csv;
use crate::sink::{Append, Sink};
use crate::{Error, Exported, Output};

const COLUMNS: &str = "Queue Call,CmdBuffer Index,CmdBuffer Call,SubQueueIdx,Start Clock,End Clock,\
    Time (us) [Frequency: 1000000000],PipelineHash,CompilerHash,VS/CS/TS,HS,DS,MS/GS,PS,\
    Verts/ThreadGroups,Instances,Comments";
const STATISTICS: &str = "IaVertices,IaPrimitives,VsInvocations,GsInvocations,GsPrimitives,\
    CInvocations,CPrimitives,PsInvocations,HsInvocations,DsInvocations,CsInvocations,TsInvocations,\
    MsInvocations,MsPrimitives";
/// PAL has these in its files' names.
const PLACE: &str = "Frame,Device,Queue";

pub fn write(job: &Job, output: Output) -> Exported {
    let mut sink = Sink::new(output);
    let filters = join_filters(job);
    let filters_column = if filters.is_some() { ",Filters" } else { "" };
    sink.bytes.raw(format!("{COLUMNS},{STATISTICS},{PLACE}{filters_column}\n"));
    let gaps = job.events(|event| {
        if let Some(launch) = event.launch {
            let row = &mut sink.bytes;
            describe(row, job, event);
            STATISTICS.split(',').for_each(|name| optional(row, event.counters.number(name)));
            optional(row, event.fields.number("frame"));
            row.figure(job.device_of(launch.queue).number)
                .text(&job.queues[launch.queue].label)
                .optional_text(filters.as_deref())
                .end_row();
        }
        sink.pass_on().map_err(Error::Write)
    })?;
    sink.finish()?;
    Ok(gaps.into())
}

fn optional(row: &mut Vec<u8>, number: Option<u64>) {
    match number {
        Some(number) => row.figure(number),
        None => row.raw(","),
    };
}

fn describe(row: &mut Vec<u8>, job: &Job, event: &Event) {
    let (name, fields) = (&job.names[event.name], event.fields);
    let (call, comment) = match name.category {
        Category::Kernel => (fields.text("command").unwrap_or("Dispatch"), &*name.text),
        Category::Range => ("CommentString", &*name.text),
        _ => (&*name.text, ""),
    };
    let nesting = if fields.number("nested").unwrap_or(0) > 0 { "- " } else { "" };
    let call = call.replace(|letter: char| !letter.is_alphanumeric(), "_");
    row.raw("Submit(),");
    optional(row, fields.number("command_buffer"));
    row.raw(format!("{nesting}Cmd{call}(),0,"));
    if event.state == State::Timed {
        row.figure(event.start_ns)
            .figure(event.end_ns)
            .raw(format!("{:.3},", event.duration_ns() as f64 / 1e3));
    } else {
        row.raw(",,,");
    }
    // Only the driver knows the compiler's hash and each shader's.
    row.raw(fields.number("pipeline").map_or(String::new(), |hash| format!("{hash:#018x}")))
        .raw(",,,,,,,");
    let groups = fields.volume("groups");
    optional(row, groups.or(fields.number("vertices").filter(|&vertices| vertices > 0)));
    optional(row, fields.number("instances").filter(|&instances| instances > 0));
    row.text(comment);
}
