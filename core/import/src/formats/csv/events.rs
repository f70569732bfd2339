//! Reads the rows of a trace or of a counter collection as events.

use anyhow::{Context, Result, ensure};

use super::columns::{Column, Content};
use super::table::Table;
use crate::formats::domain::{DomainCache, is_copy_to_host};
use crate::trace::{
    Activity, Coverage, Event, Family, Interner, Metadata, Queue, Resources, Trace,
};

/// Holds what the files of one run share.
#[derive(Default)]
pub struct EventReader {
    domains: DomainCache,
    scopes: Interner,
}

impl EventReader {
    pub fn read_table(&mut self, table: &mut Table, trace: &mut Trace) -> Result<()> {
        let mut counter_columns = None;
        table.for_each_row(|row| {
            let metadata = &mut trace.metadata;
            let mut event = match row.content {
                Content::Calls => self.parse_call(row, metadata)?,
                Content::Copies => parse_copy(row, metadata)?,
                _ => {
                    if counter_columns.is_none() {
                        counter_columns = Some(find_counter_columns(row, metadata)?);
                    }
                    parse_kernel(row, counter_columns.as_deref().unwrap_or_default(), metadata)?
                }
            };
            // Each pass is another process, and only the dispatch id relates them.
            if row.content != Content::Passes {
                let scope = self.scopes.intern(row.get_cell(Column::Scope));
                event.scope =
                    scope.try_into().ok().context("there are more than 65,536 processes")?;
                event.pid = row.parse_integer(Column::Pid)?;
                event.tid = row.parse_integer(Column::Tid)?;
                event.correlation = row.parse_integer(Column::Correlation)?.unwrap_or(0);
            }
            trace.add_event(event)
        })
    }

    fn parse_call(&mut self, row: &Table, metadata: &mut Metadata) -> Result<Event> {
        let family = self.domains.get_family(row.get_cell(Column::Domain), metadata)?;
        let name = metadata.intern_name(family, unescape_name(row.get_cell(Column::Function)));
        let parse = |column| row.require(column, row.parse_timestamp(column)?);
        let (start_ns, end_ns) = (parse(Column::Start)?, parse(Column::End)?);
        ensure!(start_ns <= end_ns, "it ends before it starts");
        Ok(Event { name, times: Some((start_ns, end_ns)), ..Event::default() })
    }
}

/// `prof export` puts an apostrophe before what a spreadsheet would take for a formula.
pub fn unescape_name(name: &[u8]) -> &[u8] {
    let is_formula =
        |rest: &&[u8]| rest.trim_ascii().first().is_some_and(|it| b"=+-@".contains(it));
    name.strip_prefix(b"'").filter(is_formula).unwrap_or(name)
}

fn parse_times(row: &Table) -> Result<Option<(u64, u64)>> {
    Ok(row.parse_timestamp(Column::Start)?.zip(row.parse_timestamp(Column::End)?))
}

fn parse_copy(row: &Table, metadata: &mut Metadata) -> Result<Event> {
    let direction = row.get_cell(Column::Direction);
    let agent = if is_copy_to_host(direction) { Column::Source } else { Column::Destination };
    let activity = Activity {
        agent: metadata.intern_agent(row.get_cell(agent))?,
        queue: Queue::CopyStream(row.parse_integer(Column::Stream)?.unwrap_or(0)),
        ..Activity::default()
    };
    let family = metadata.intern_family(Family::COPY)?;
    let name = metadata.intern_name(family, direction);
    Ok(Event { name, times: parse_times(row)?, activity: Some(activity), ..Event::default() })
}

/// `counter_columns` has the index of each counter's column, and its index in `metadata`.
fn parse_kernel(
    row: &Table,
    counter_columns: &[(usize, u32)],
    metadata: &mut Metadata,
) -> Result<Event> {
    use Column::*;
    let mut sizes = [0; 6];
    for (size, column) in
        sizes.iter_mut().zip([GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ])
    {
        *size = row.parse_integer(column)?.unwrap_or(0);
    }
    let mut counters = Vec::new();
    for &(index, counter) in counter_columns {
        counters.extend(row.parse_real_at(index)?.map(|value| (counter, value)));
    }
    if let Some(value) = row.parse_real(CounterValue)? {
        counters.push((metadata.intern_counter(row.get_cell(CounterName))?, value));
    }
    let activity = Activity {
        agent: metadata.intern_agent(row.get_cell(row.get_agent_column()))?,
        queue: self::Queue::Hardware(row.parse_integer(Column::Queue)?.unwrap_or(0)),
        dispatch_id: row.parse_integer(Dispatch)?,
        queued_ns: row.parse_timestamp(Queued)?.filter(|&ns| ns > 0),
        resources: Resources {
            lds: row.parse_integer(Lds)?,
            scratch: row.parse_integer(Scratch)?,
            vgprs: row.parse_integer(Vgprs)?,
            agprs: row.parse_integer(Agprs)?,
            sgprs: row.parse_integer(Sgprs)?,
            wave_size: row.parse_integer(WaveSize)?,
        },
        counters,
        coverage: match row.content {
            Content::Counters => Coverage::Counters,
            Content::Passes => Coverage::Pass,
            _ => Coverage::Dispatch,
        },
    };
    let family = metadata.intern_family(Family::KERNEL)?;
    Ok(Event {
        name: metadata.intern_name(family, unescape_name(row.get_cell(KernelName))),
        times: parse_times(row)?,
        sizes: Some(sizes),
        activity: Some(activity),
        ..Event::default()
    })
}

/// In rocprof's own files every column of numbers that has no other meaning is a counter.
fn find_counter_columns(first_row: &Table, metadata: &mut Metadata) -> Result<Vec<(usize, u32)>> {
    let mut columns: Vec<(usize, u32)> = Vec::new();
    if first_row.content != Content::Kernels || first_row.has_column(Column::Kind) {
        return Ok(columns);
    }
    for (index, heading) in &first_row.other_columns {
        if !first_row.is_numeric_at(*index) {
            let note = format!("the column {heading:.40} is left out: its first cell is no number");
            metadata.notes.push(note);
            continue;
        }
        let counter = metadata.intern_counter(heading.as_bytes())?;
        // Passes that were merged may each have collected it.
        if columns.iter().all(|known| known.1 != counter) {
            columns.push((*index, counter));
        }
    }
    Ok(columns)
}
