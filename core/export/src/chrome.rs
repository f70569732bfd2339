//! The JSON of Chrome's trace viewer. It knows only threads, so each lane poses as one.

use prof_analyze::Job;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use crate::json::Json;
use crate::memo::Memo;
use crate::sink::{Append, Sink};
use crate::timeline::{Content, FIRST_INVENTED_ID, Tracks, extent, flow};
use crate::{Error, Exported, Output, attributes};

#[inline]
fn microseconds(text: &mut Vec<u8>, ns: u64) -> &mut Vec<u8> {
    let digit = |place: u64| b'0' + (ns / place % 10) as u8;
    text.number(ns / 1000).raw([b'.', digit(100), digit(10), digit(1)])
}

/// Perfetto's parser misses the end of a string that ends in one.
fn without_double_backslashes(json: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(json).replace(r"\\", r"\u005c").into()
}

fn write_metadata(text: &mut Vec<u8>, name: &str, (pid, tid): (u32, u32), arguments: Value) {
    let metadata = json!({"ph": "M", "name": name, "pid": pid, "tid": tid, "args": arguments});
    text.raw(without_double_backslashes(Vec::new().json(&metadata))).raw(",\n");
}

pub fn write(job: &Job, output: Output) -> Exported {
    let (mut sink, mut memo) = (Sink::new(output), Memo::<(usize, Vec<u8>)>::new());
    let (mut tracks, mut tids) = (Tracks::new(job), FxHashMap::default());
    let mut named_processes = FxHashSet::default();
    // A double holds microseconds to three decimals only while they are small.
    let origin = job.start_ns();
    let filters = attributes::join_filters(job);
    sink.bytes.raw("{").member("displayTimeUnit", "ns");
    if let Some(filters) = &filters {
        let metadata = Vec::new().json(&json!({"filters": filters})).clone();
        sink.bytes.raw(",\"metadata\":").raw(without_double_backslashes(&metadata));
    }
    sink.bytes.raw(",\"traceEvents\":[\n");
    let mut separator = "";
    let gaps = job.events(|event| {
        let text = sink.bytes.raw(std::mem::replace(&mut separator, ",\n"));
        let (index, members) = memo.get(event, |(index, members)| {
            *index = tracks.index(event);
            let name = &job.names[event.name];
            members.clear();
            members.raw("{").member("name", &name.text).member("cat", name.category.as_str());
            members.member("pid", &tracks.pid(event.process)).raw(",\"ph\":\"X\",\"args\":{");
            attributes::details(job, event, |name, value| _ = members.member(name, &value));
            members.raw("},\"tid\":");
            *members = without_double_backslashes(members);
        });
        let (start, end) = extent(job, event);
        let lane = tracks.all[*index].lane(start, end);
        let invented = 2 * FIRST_INVENTED_ID + tids.len() as u32;
        let tid = *tids.entry((*index, lane)).or_insert_with(|| {
            let (track, pid) = (&tracks.all[*index], tracks.pid(event.process));
            let tid = if let Content::Calls { tid } = track.content { tid } else { invented };
            if named_processes.insert(pid) {
                let title = tracks.process_title(track.process);
                write_metadata(text, "process_name", (pid, tid), json!({"name": title}));
                if let Some(filters) = &filters {
                    write_metadata(text, "process_labels", (pid, tid), json!({"labels": filters}));
                }
            }
            write_metadata(text, "thread_name", (pid, tid), json!({"name": track.title}));
            tid
        });
        microseconds(text.raw(members).number(tid).raw(",\"ts\":"), start.saturating_sub(origin));
        microseconds(text.raw(",\"dur\":"), end - start);
        if let Some(flow) = flow(job, event) {
            let end = if event.has_work { ",\"flow_out\":true" } else { ",\"flow_in\":true" };
            text.raw(",\"bind_id\":").number(flow).raw(end);
        }
        text.raw("}");
        sink.pass_on().map_err(Error::Write)
    })?;
    sink.bytes.raw("\n]}\n");
    sink.finish()?;
    Ok(gaps.into())
}
