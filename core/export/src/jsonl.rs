//! One JSON object a line, one line an event.

use prof_analyze::Job;

use crate::attributes::{self, CHANGING, changing};
use crate::json::Json;
use crate::memo::Memo;
use crate::sink::{Append, Sink};
use crate::{Error, Exported, Output};

pub fn write(job: &Job, output: Output) -> Exported {
    let (mut sink, mut memo) = (Sink::new(output), Memo::<Vec<u8>>::new());
    let filters = attributes::join_filters(job);
    let gaps = job.events(|event| {
        let line = sink.bytes.raw(memo.get(event, |bytes| {
            bytes.clear();
            bytes.raw("{");
            attributes::all(job, filters.as_deref(), event, |name, value| {
                _ = bytes.member(name, &value)
            });
        }));
        for (name, number) in CHANGING.into_iter().zip(changing(event)) {
            if let Some(number) = number {
                line.raw(",\"").raw(name).raw("\":").number(number);
            }
        }
        line.raw("}\n");
        sink.pass_on().map_err(Error::Write)
    })?;
    sink.finish()?;
    Ok(gaps.into())
}
