//! Reads rocpd, the SQLite database of rocprofv3 and rocprof-sys, in schema 3.
//!
//! Each process has its own tables, whose names end in its UUID. The views over them are not used:
//! their inner joins drop rows, and they differ between releases.

use std::cmp::Ordering;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow};
use prof_capture::Category;
use rusqlite::config::DbConfig;
use rusqlite::fallible_streaming_iterator::FallibleStreamingIterator;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, Statement};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::domain::{DomainCache, is_copy_to_host};
use super::unsupported::{MEMORY_ALLOCATIONS, SPM_SAMPLES};
use crate::agents::AgentProperties;
use crate::trace::{Activity, Event, Family, Queue, Resources, Trace};

const KERNEL_TABLE: &str = "rocpd_kernel_dispatch";

// In these queries `[name]` is the process's table `rocpd_name`. An event's `stack_id` is its
// correlation id. The queries for events begin with the columns that `parse_common` reads.
const PROCESS_QUERY: &str = "SELECT p.pid, p.command, n.hostname FROM [info_process] p
    LEFT JOIN [info_node] n ON n.id = p.nid LIMIT 1";
const AGENT_QUERY: &str =
    "SELECT id, logical_index, type, name, product_name, extdata FROM [info_agent]";
const REGION_QUERY: &str = "SELECT t.tid, e.stack_id, r.start, r.end, n.string, c.string, e.extdata
    FROM [region] r LEFT JOIN [event] e ON e.id = r.event_id LEFT JOIN [info_thread] t ON t.id = r.tid
    LEFT JOIN [string] n ON n.id = r.name_id LEFT JOIN [string] c ON c.id = e.category_id";
const SAMPLE_QUERY: &str = "SELECT t.tid, e.stack_id, s.timestamp, s.timestamp, NULL, c.string, e.extdata
    FROM [sample] s LEFT JOIN [event] e ON e.id = s.event_id LEFT JOIN [track] k ON k.id = s.track_id
    LEFT JOIN [info_thread] t ON t.id = k.tid LEFT JOIN [string] c ON c.id = e.category_id";
const COPY_QUERY: &str = "SELECT t.tid, e.stack_id, m.start, m.end, n.string,
        m.src_agent_id, m.dst_agent_id, m.stream_id, m.size
    FROM [memory_copy] m LEFT JOIN [event] e ON e.id = m.event_id
    LEFT JOIN [info_thread] t ON t.id = m.tid LEFT JOIN [string] n ON n.id = m.name_id";
const SYMBOL_QUERY: &str = "SELECT id, coalesce(nullif(display_name, ''), kernel_name),
    arch_vgpr_count, accum_vgpr_count, sgpr_count FROM [info_kernel_symbol]";
const KERNEL_QUERY: &str = "SELECT t.tid, e.stack_id, k.start, k.end, k.kernel_id,
        k.agent_id, k.queue_id, k.dispatch_id, k.event_id,
        k.grid_size_x, k.grid_size_y, k.grid_size_z,
        k.workgroup_size_x, k.workgroup_size_y, k.workgroup_size_z,
        k.group_segment_size, k.private_segment_size
    FROM [kernel_dispatch] k LEFT JOIN [event] e ON e.id = k.event_id
    LEFT JOIN [info_thread] t ON t.id = k.tid ORDER BY k.event_id";
const COUNTER_QUERY: &str = "SELECT v.event_id, i.name, v.value FROM [pmc_event] v
    JOIN [info_pmc] i ON i.id = v.pmc_id WHERE v.event_id NOT NULL AND v.value NOT NULL";

/// An event's `extdata`.
#[derive(Deserialize)]
struct Marker {
    message: String,
}

fn open_database(path: &Path) -> Result<Connection> {
    // SQLite would take a relative path that begins with `file:` for a URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    // A view under the name of a table could run forever.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    Ok(connection)
}

/// Adds the likely cause to an error of SQLite.
fn explain_error(error: anyhow::Error) -> anyhow::Error {
    let Some(cause) = error.downcast_ref::<rusqlite::Error>() else { return error };
    let advice = match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            "the database is truncated or corrupt. Copy it again, or salvage it with sqlite3's `.recover`"
        }
        Some(ErrorCode::ReadOnly | ErrorCode::DatabaseBusy) => {
            "the profiler has not finished writing it. If it was killed, query the file once with \
             sqlite3, which rolls back the last transaction"
        }
        _ => return error,
    };
    anyhow!("{advice} ({cause})")
}

/// Returns the suffix of each process's tables, such as `_0198a2b4_...`.
pub fn list_suffixes(path: &Path) -> Result<Vec<String>> {
    let list = || -> Result<Vec<String>> {
        let connection = open_database(path)?;
        let mut statement = connection
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")?;
        let names: Vec<String> =
            statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(names
            .iter()
            .filter_map(|name| name.strip_prefix(KERNEL_TABLE))
            .map(Into::into)
            .collect())
    };
    list().map_err(explain_error)
}

pub fn read_process(
    path: &Path,
    suffix: &str,
    trace: &mut Trace,
    progress: &AtomicU64,
) -> Result<()> {
    let input_bytes = trace.input_bytes;
    let connection = open_database(path).map_err(explain_error)?;
    let tables = Tables { connection: &connection, suffix };
    let mut reader = Reader {
        tables,
        trace,
        domains: DomainCache::default(),
        agent_ids: FxHashMap::default(),
        symbols: FxHashMap::default(),
    };
    let steps = [
        Reader::read_metadata,
        Reader::read_regions,
        Reader::read_copies,
        Reader::read_symbols,
        Reader::read_kernels,
    ];
    for step in steps {
        step(&mut reader).map_err(explain_error)?;
        progress.fetch_add(input_bytes / steps.len() as u64, Relaxed);
    }
    Ok(())
}

/// The tables of one process.
#[derive(Clone, Copy)]
struct Tables<'a> {
    connection: &'a Connection,
    suffix: &'a str,
}

impl<'a> Tables<'a> {
    fn prepare(self, query: &str) -> Result<Statement<'a>> {
        let table_end = format!("{}\"", self.suffix.replace('"', "\"\""));
        let sql = query.replace('[', "\"rocpd_").replace(']', &table_end);
        self.connection.prepare(&sql).map_err(|error| {
            let message = match error {
                rusqlite::Error::SqlInputError { msg, .. } => msg,
                rusqlite::Error::SqliteFailure(failure, Some(message))
                    if failure.code == ErrorCode::Unknown =>
                {
                    message
                }
                _ => return error.into(),
            };
            anyhow!(
                "its tables are not those of rocpd's schema 3 ({message}). Convert it with \
                 `rocpd convert --output-format csv`, and name the CSV files"
            )
        })
    }

    fn for_each_row(self, query: &str, mut visit: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare(query)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    fn count_rows(self, source: &str) -> Result<u64> {
        let count: i64 = self
            .prepare(&format!("SELECT count(*) FROM {source}"))?
            .query_one([], |row| row.get(0))?;
        Ok(count.unsigned_abs())
    }
}

/// Returns `None` for NULL and for a negative number.
fn get_number(row: &Row, index: usize) -> Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(index)?.and_then(|number| number.try_into().ok()))
}

/// Returns an empty string for NULL.
fn get_bytes<'a>(row: &'a Row, index: usize) -> Result<&'a [u8]> {
    let bytes = row.get_ref(index)?.as_bytes_or_null();
    Ok(bytes.with_context(|| format!("column {index} of a row is not text"))?.unwrap_or_default())
}

fn get_text(row: &Row, index: usize) -> Result<String> {
    Ok(String::from_utf8_lossy(get_bytes(row, index)?).into())
}

fn parse_common(row: &Row, name: u32) -> Result<Event> {
    Ok(Event {
        name,
        tid: get_number(row, 0)?.map(|tid| tid as u32),
        correlation: get_number(row, 1)?.unwrap_or(0),
        times: get_number(row, 2)?.zip(get_number(row, 3)?),
        ..Event::default()
    })
}

struct Reader<'a> {
    tables: Tables<'a>,
    trace: &'a mut Trace,
    domains: DomainCache,
    /// By row id, as rocprofv3's CSV files name them.
    agent_ids: FxHashMap<u64, String>,
    /// By row id: the index of a kernel's name, and its register counts.
    symbols: FxHashMap<u64, (u32, Resources)>,
}

impl Reader<'_> {
    fn read_metadata(&mut self) -> Result<()> {
        let metadata = &mut self.trace.metadata;
        self.tables.for_each_row(PROCESS_QUERY, |row| {
            metadata.default_pid = get_number(row, 0)?.map(|pid| pid as u32);
            metadata.command = get_text(row, 1)?.split_whitespace().map(Into::into).collect();
            metadata.hostname = get_text(row, 2)?;
            Ok(())
        })?;
        self.tables.for_each_row(AGENT_QUERY, |row| {
            let id = get_number(row, 0)?.unwrap_or(0);
            let number = get_number(row, 1)?.unwrap_or(id);
            self.agent_ids.insert(id, format!("Agent {number}"));
            if get_bytes(row, 2)? != b"GPU" {
                return Ok(());
            }
            let properties = AgentProperties {
                logical_node_id: Some(number),
                name: get_text(row, 3)?,
                product_name: get_text(row, 4)?,
                ..serde_json::from_slice(get_bytes(row, 5)?).unwrap_or_default()
            };
            metadata.add_agent(properties.into())
        })?;
        metadata.count_skipped(
            MEMORY_ALLOCATIONS.content,
            self.tables.count_rows("[memory_allocate]")?,
        );
        Ok(())
    }

    /// A mark is a sample. Other samples are rocprof-sys's call stacks and measurements, or SPM's.
    fn read_regions(&mut self) -> Result<()> {
        for query in [REGION_QUERY, SAMPLE_QUERY] {
            self.tables.for_each_row(query, |row| {
                let (metadata, domain) = (&mut self.trace.metadata, get_bytes(row, 5)?);
                let family = self.domains.get_family(domain, metadata)?;
                let marker: Option<Marker> = match metadata.families[family].category {
                    Category::Range => serde_json::from_slice(get_bytes(row, 6)?).ok(),
                    _ => None,
                };
                let name = marker.as_ref().map_or(get_bytes(row, 4)?, |it| it.message.as_bytes());
                if name.is_empty() || domain.ends_with(b"_sampling") {
                    metadata.count_skipped("samples", 1);
                    return Ok(());
                }
                let name = metadata.intern_name(family, name);
                self.trace.add_event(parse_common(row, name)?)
            })?;
        }
        Ok(())
    }

    fn intern_agent(&mut self, row: &Row, index: usize) -> Result<u32> {
        let id = get_number(row, index)?.unwrap_or(0);
        let text = self.agent_ids.get(&id);
        let text = text.with_context(|| format!("agent_id {id} is not in rocpd_info_agent"))?;
        self.trace.metadata.intern_agent(text.as_bytes())
    }

    fn read_copies(&mut self) -> Result<()> {
        let family = self.trace.metadata.intern_family(Family::COPY)?;
        self.tables.for_each_row(COPY_QUERY, |row| {
            let direction = get_bytes(row, 4)?;
            let activity = Activity {
                agent: self.intern_agent(row, if is_copy_to_host(direction) { 5 } else { 6 })?,
                queue: Queue::CopyStream(get_number(row, 7)?.unwrap_or(0)),
                ..Activity::default()
            };
            let event = parse_common(row, self.trace.metadata.intern_name(family, direction))?;
            self.trace.add_event(Event {
                bytes: get_number(row, 8)?,
                activity: Some(activity),
                ..event
            })
        })
    }

    fn read_symbols(&mut self) -> Result<()> {
        let family = self.trace.metadata.intern_family(Family::KERNEL)?;
        self.tables.for_each_row(SYMBOL_QUERY, |row| {
            let name = self.trace.metadata.intern_name(family, get_bytes(row, 1)?);
            let registers = Resources {
                vgprs: get_number(row, 2)?,
                agprs: get_number(row, 3)?,
                sgprs: get_number(row, 4)?,
                ..Resources::default()
            };
            self.symbols.insert(get_number(row, 0)?.unwrap_or(0), (name, registers));
            Ok(())
        })
    }

    /// No index relates counters to dispatches, so both are sorted by `event_id` and merged.
    fn read_kernels(&mut self) -> Result<()> {
        let tables = self.tables;
        // From schema 3.0.4 on, a value with a `sample_id` is one of a time series.
        let has_samples = tables.prepare("SELECT sample_id FROM [pmc_event]").is_ok();
        if has_samples {
            let count = tables.count_rows("[pmc_event] WHERE sample_id NOT NULL")?;
            self.trace.metadata.count_skipped(SPM_SAMPLES.content, count);
        }
        let filter = if has_samples { "AND v.sample_id IS NULL" } else { "" };
        let mut statement =
            tables.prepare(&format!("{COUNTER_QUERY} {filter} ORDER BY v.event_id, v.id"))?;
        let mut counter_rows = statement.query([])?;
        counter_rows.advance()?;
        tables.for_each_row(KERNEL_QUERY, |row| {
            let (event_id, mut counters) = (row.get::<_, Option<i64>>(8)?, Vec::new());
            while let Some(counter_row) = counter_rows.get() {
                match Some(counter_row.get::<_, i64>(0)?).cmp(&event_id) {
                    Ordering::Less => {}
                    Ordering::Equal => {
                        let counter =
                            self.trace.metadata.intern_counter(get_bytes(counter_row, 1)?)?;
                        counters.push((counter, counter_row.get(2)?));
                    }
                    Ordering::Greater => break,
                }
                counter_rows.advance()?;
            }
            let event = self.parse_kernel(row, counters)?;
            self.trace.add_event(event)
        })
    }

    fn parse_kernel(&mut self, row: &Row, counters: Vec<(u32, f64)>) -> Result<Event> {
        let (name, registers) = match get_number(row, 4)?.and_then(|id| self.symbols.get(&id)) {
            Some(&symbol) => symbol,
            // rocprofv3 writes no symbol for the kernel_id 0.
            None => {
                let family = self.trace.metadata.intern_family(Family::KERNEL)?;
                (self.trace.metadata.intern_name(family, b"unknown_kernel"), Resources::default())
            }
        };
        let mut sizes = [0; 6];
        for (size, index) in sizes.iter_mut().zip(9..) {
            *size = get_number(row, index)?.unwrap_or(0);
        }
        let activity = Activity {
            agent: self.intern_agent(row, 5)?,
            queue: Queue::Hardware(get_number(row, 6)?.unwrap_or(0)),
            dispatch_id: get_number(row, 7)?,
            resources: Resources {
                lds: get_number(row, 15)?,
                scratch: get_number(row, 16)?,
                ..registers
            },
            counters,
            ..Activity::default()
        };
        Ok(Event { sizes: Some(sizes), activity: Some(activity), ..parse_common(row, name)? })
    }
}
