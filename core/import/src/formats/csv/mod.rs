//! Reads the CSV files of rocprof, rocprofv3, `rocpd convert` and rocprof-compute.

mod columns;
mod events;
mod file_name;
mod table;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use anyhow::Result;
use prof_counters::target_in;

pub use columns::Content;
pub use file_name::split_stem;

use crate::agents::Agent;
use crate::input::get_stem;
use crate::trace::Trace;
use columns::Column;
use events::EventReader;
use table::Table;

/// What the beginning of a file says.
pub struct Header {
    pub content: Content,
    /// The first row's `Guid`, which names the rocpd database that the file was converted from.
    pub guid: String,
}

/// Returns `None` if the file has no header of these tools.
pub fn read_header(path: &Path) -> Result<Option<Header>> {
    let progress = AtomicU64::new(0);
    let Some(mut table) = Table::open(path, &progress)? else { return Ok(None) };
    // A bad row is reported when the file is read.
    let has_row = table.read_row().unwrap_or(false);
    let guid = if has_row { table.get_text(Column::Scope) } else { String::new() };
    Ok(Some(Header { content: table.content, guid }))
}

/// `paths` must be in the order of their [`Content`].
pub fn read_files(paths: &[PathBuf], trace: &mut Trace, progress: &AtomicU64) -> Result<()> {
    let (mut events, mut traced) = (EventReader::default(), None);
    for path in paths {
        let Some(mut table) = Table::open(path, progress)? else { continue };
        let (prefix, suffix) = split_stem(&get_stem(path));
        // rocprofv3's default names begin with the pid.
        trace.metadata.default_pid = trace.metadata.default_pid.or(prefix.parse().ok());
        match table.content {
            Content::Agents => {
                table.for_each_row(|row| trace.metadata.add_agent(parse_agent(row)?))?
            }
            Content::Totals => {
                let traced = traced.get_or_insert_with(|| trace.metadata.families.clone());
                totals::read_totals(&mut table, &suffix, traced, &mut trace.metadata)?;
            }
            Content::Unsupported(_) => {}
            _ => events.read_table(&mut table, trace)?,
        }
        if table.is_truncated {
            trace.metadata.mark_truncated(path);
        }
    }
    if !trace.metadata.totals.is_empty() {
        trace.metadata.notes.push(
            "a stats file holds only counts and totals, so its rows have no median, timeline or \
             events to export"
                .into(),
        );
    }
    Ok(())
}

/// Parses a row of `agent_info.csv` or `sysinfo.csv`.
fn parse_agent(row: &Table) -> Result<Agent> {
    let parse_count = |column| row.parse_integer::<u64>(column).ok().flatten().filter(|&it| it > 0);
    let arrays = parse_count(Column::Arrays).zip(parse_count(Column::ArraysPerEngine));
    let name =
        row.get_text(if row.has_column(Column::Target) { Column::Target } else { Column::Name });
    Ok(Agent {
        node: row.parse_integer(Column::LogicalNode)?.or(row.parse_integer(Column::Node)?),
        product: row.get_text(Column::Product),
        target: target_in(&name).map(Into::into),
        compute_units: parse_count(Column::ComputeUnits),
        shader_engines: parse_count(Column::ShaderEngines).or(arrays.map(|(all, each)| all / each)),
        dies: parse_count(Column::Dies),
    })
}
