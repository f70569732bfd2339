//! Reads the `results.json` of `rocprofv3 --output-format json`.

use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result};
use prof_capture::Category;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::domain::{DomainCache, is_copy_to_host};
use super::unsupported::{MEMORY_ALLOCATIONS, PC_SAMPLES, SCRATCH_MEMORY};
use crate::agents::AgentProperties;
use crate::input::open_input;
use crate::json::{Document, JsonStream};
use crate::trace::{Activity, Coverage, Event, Family, Queue, Resources, Trace};

pub const ROOT_KEY: &str = "rocprofiler-sdk-tool";

#[derive(Clone, Copy, Default, Deserialize)]
struct Handle {
    handle: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProcessMetadata {
    pid: Option<u32>,
    command: Vec<String>,
    node: Node,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    hostname: String,
}

#[derive(Deserialize)]
struct AgentId {
    id: Handle,
}

#[derive(Deserialize)]
struct Counter {
    id: Handle,
    name: String,
}

/// The names of a tracing domain and of its operations.
#[derive(Deserialize)]
struct Domain {
    kind: String,
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct MarkerMessage {
    key: u64,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KernelSymbol {
    kernel_id: u64,
    kernel_name: String,
    formatted_kernel_name: String,
    arch_vgpr_count: Option<u64>,
    accum_vgpr_count: Option<u64>,
    sgpr_count: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
struct CorrelationId {
    internal: u64,
}

/// A call, a marker, a copy or a dispatch.
#[derive(Deserialize)]
struct Record {
    #[serde(default)]
    kind: usize,
    #[serde(default)]
    operation: usize,
    thread_id: Option<u32>,
    correlation_id: CorrelationId,
    start_timestamp: Option<u64>,
    end_timestamp: Option<u64>,
    dispatch_info: Option<DispatchInfo>,
    stream_id: Option<Handle>,
    src_agent_id: Option<Handle>,
    dst_agent_id: Option<Handle>,
    bytes: Option<u64>,
}

#[derive(Deserialize)]
struct DispatchInfo {
    agent_id: Handle,
    queue_id: Handle,
    kernel_id: u64,
    dispatch_id: Option<u64>,
    private_segment_size: Option<u64>,
    group_segment_size: Option<u64>,
    workgroup_size: Dimensions,
    grid_size: Dimensions,
}

#[derive(Deserialize)]
struct Dimensions {
    x: u64,
    y: u64,
    z: u64,
}

#[derive(Deserialize)]
struct CounterRecord {
    thread_id: Option<u32>,
    dispatch_data: Record,
    records: Vec<CounterValue>,
}

#[derive(Deserialize)]
struct CounterValue {
    counter_id: Handle,
    value: Option<f64>,
}

/// What the records of one process refer to.
#[derive(Default)]
struct Tables {
    pid: Option<u32>,
    /// By handle, as rocprofv3's CSV files name them.
    agent_ids: FxHashMap<u64, String>,
    counter_names: FxHashMap<u64, String>,
    domains: Vec<Domain>,
    /// Correlation ids in ascending order, each with the index of its marker's name.
    marker_names: Vec<(u64, u32)>,
    kernels: FxHashMap<u64, KernelSymbol>,
    /// The members whose records came before these tables, as after `jq --sort-keys`.
    deferred_keys: Vec<String>,
}

struct Reader<'a> {
    trace: &'a mut Trace,
    domains: DomainCache,
    scope: u16,
    tables: Tables,
}

pub fn read_file(path: &Path, trace: &mut Trace, progress: &AtomicU64) -> Result<()> {
    let mut reader =
        Reader { trace, domains: DomainCache::default(), scope: 0, tables: Tables::default() };
    let mut deferred = FxHashMap::default();
    let document = for_each_process(path, progress, |stream, scope| {
        (reader.scope, reader.tables) = (scope, Tables::default());
        stream.for_each_member(|stream, key| reader.read_member(stream, key))?;
        if !reader.tables.deferred_keys.is_empty() {
            deferred.insert(scope, std::mem::take(&mut reader.tables));
        }
        Ok(())
    })?;
    if !deferred.is_empty() {
        for_each_process(path, &AtomicU64::new(0), |stream, scope| {
            (reader.scope, reader.tables) = (scope, deferred.remove(&scope).unwrap_or_default());
            stream.for_each_member(|stream, key| {
                match reader.tables.deferred_keys.iter().any(|it| it == key) {
                    true => reader.read_record_lists(stream),
                    false => stream.skip_value(),
                }
            })
        })?;
    }
    if document == Document::Truncated {
        trace.metadata.mark_truncated(path);
    }
    Ok(())
}

fn for_each_process(
    path: &Path,
    progress: &AtomicU64,
    mut read_process: impl FnMut(&mut JsonStream, u16) -> Result<()>,
) -> Result<Document> {
    let mut scopes = 0..=u16::MAX;
    let mut read_next = |stream: &mut JsonStream| {
        read_process(stream, scopes.next().context("there are more than 65,536 processes")?)
    };
    JsonStream::new(open_input(path, progress)?).read_document(|stream| {
        stream.for_each_member(|stream, key| match key {
            ROOT_KEY => stream.for_each_element(&mut read_next),
            _ => stream.skip_value(),
        })
    })
}

impl Reader<'_> {
    fn read_member(&mut self, stream: &mut JsonStream, key: &str) -> Result<()> {
        let (tables, metadata) = (&mut self.tables, &mut self.trace.metadata);
        match key {
            "metadata" => {
                let ProcessMetadata { pid, command, node } = stream.read_value()?;
                (tables.pid, metadata.command, metadata.hostname) = (pid, command, node.hostname);
                Ok(())
            }
            "agents" => stream.for_each_element(|stream| {
                let agent: serde_json::Value = stream.read_value()?;
                let (AgentId { id }, properties) =
                    (AgentId::deserialize(&agent)?, AgentProperties::deserialize(&agent)?);
                let number = properties.logical_node_id.unwrap_or(id.handle);
                tables.agent_ids.insert(id.handle, format!("Agent {number}"));
                metadata.add_agent(properties.into())
            }),
            "counters" => stream.for_each_element(|stream| {
                let Counter { id, name } = stream.read_value()?;
                tables.counter_names.insert(id.handle, name);
                Ok(())
            }),
            "strings" => stream.for_each_member(|stream, key| self.read_strings(stream, key)),
            "kernel_symbols" => stream.for_each_element(|stream| {
                let mut symbol: KernelSymbol = stream.read_value()?;
                if !symbol.formatted_kernel_name.is_empty() {
                    symbol.kernel_name = std::mem::take(&mut symbol.formatted_kernel_name);
                }
                tables.kernels.insert(symbol.kernel_id, symbol);
                Ok(())
            }),
            "buffer_records" | "callback_records" => {
                if tables.domains.is_empty()
                    || tables.kernels.is_empty()
                    || tables.agent_ids.is_empty()
                {
                    tables.deferred_keys.push(key.into());
                    return stream.skip_value();
                }
                self.read_record_lists(stream)
            }
            _ => stream.skip_value(),
        }
    }

    fn read_strings(&mut self, stream: &mut JsonStream, key: &str) -> Result<()> {
        match key {
            "buffer_records" => self.tables.domains = stream.read_value()?,
            "marker_api" => {
                let metadata = &mut self.trace.metadata;
                let family = metadata.intern_family(Family::new("roctx", Category::Range))?;
                stream.for_each_element(|stream| {
                    let MarkerMessage { key, value } = stream.read_value()?;
                    self.tables
                        .marker_names
                        .push((key, metadata.intern_name(family, value.as_bytes())));
                    Ok(())
                })?;
                self.tables.marker_names.sort_unstable();
            }
            _ => stream.skip_value()?,
        }
        Ok(())
    }

    fn read_record_lists(&mut self, stream: &mut JsonStream) -> Result<()> {
        stream.for_each_member(|stream, list| match stream.peek()? {
            b'[' => stream.for_each_element(|stream| self.read_record(stream, list)),
            _ => stream.skip_value(),
        })
    }

    fn read_record(&mut self, stream: &mut JsonStream, list: &str) -> Result<()> {
        let event = match list {
            "kernel_dispatch" => {
                self.convert_dispatch(&stream.read_value()?, Vec::new(), Coverage::Dispatch)?
            }
            "counter_collection" => self.convert_counters(stream.read_value()?)?,
            "memory_copy" => self.convert_copy(&stream.read_value()?)?,
            _ if list.ends_with("_api") => self.convert_call(&stream.read_value()?)?,
            _ => {
                let kind = match list {
                    "scratch_memory" => SCRATCH_MEMORY.content,
                    "memory_allocation" => MEMORY_ALLOCATIONS.content,
                    _ if list.starts_with("pc_sample") => PC_SAMPLES.content,
                    _ => "records of other kinds",
                };
                stream.skip_value()?;
                self.trace.metadata.count_skipped(kind, 1);
                return Ok(());
            }
        };
        self.trace.add_event(event)
    }

    fn convert_common(&self, record: &Record, name: u32) -> Event {
        Event {
            name,
            scope: self.scope,
            pid: self.tables.pid,
            tid: record.thread_id,
            correlation: record.correlation_id.internal,
            times: record.start_timestamp.zip(record.end_timestamp),
            ..Event::default()
        }
    }

    fn intern_agent(&mut self, Handle { handle }: Handle) -> Result<u32> {
        let id = self.tables.agent_ids.get(&handle);
        let id = id.with_context(|| format!("agent_id {handle} is not in `agents`"))?;
        self.trace.metadata.intern_agent(id.as_bytes())
    }

    fn convert_call(&mut self, record: &Record) -> Result<Event> {
        let (domain, operation) = self.tables.find_operation(record)?;
        let metadata = &mut self.trace.metadata;
        let family = self.domains.get_family(domain.as_bytes(), metadata)?;
        let markers = &self.tables.marker_names;
        let name = match markers.binary_search_by_key(&record.correlation_id.internal, |it| it.0) {
            Ok(index) if metadata.families[family].category == Category::Range => markers[index].1,
            _ => metadata.intern_name(family, operation.as_bytes()),
        };
        Ok(self.convert_common(record, name))
    }

    fn convert_copy(&mut self, record: &Record) -> Result<Event> {
        let direction = self.tables.find_operation(record)?.1.as_bytes();
        let family = self.trace.metadata.intern_family(Family::COPY)?;
        let name = self.trace.metadata.intern_name(family, direction);
        let agent =
            if is_copy_to_host(direction) { record.src_agent_id } else { record.dst_agent_id };
        let activity = Activity {
            agent: self.intern_agent(agent.context("the copy has no agent")?)?,
            queue: Queue::CopyStream(record.stream_id.unwrap_or_default().handle),
            ..Activity::default()
        };
        Ok(Event {
            bytes: record.bytes,
            activity: Some(activity),
            ..self.convert_common(record, name)
        })
    }

    fn convert_dispatch(
        &mut self,
        record: &Record,
        counters: Vec<(u32, f64)>,
        coverage: Coverage,
    ) -> Result<Event> {
        let info = record.dispatch_info.as_ref().context("the record has no `dispatch_info`")?;
        let agent = self.intern_agent(info.agent_id)?;
        let symbol = self.tables.kernels.get(&info.kernel_id);
        let symbol = symbol
            .with_context(|| format!("kernel_id {} is not in `kernel_symbols`", info.kernel_id))?;
        let activity = Activity {
            agent,
            queue: Queue::Hardware(info.queue_id.handle),
            dispatch_id: info.dispatch_id,
            queued_ns: None,
            resources: Resources {
                lds: info.group_segment_size,
                scratch: info.private_segment_size,
                vgprs: symbol.arch_vgpr_count,
                agprs: symbol.accum_vgpr_count,
                sgprs: symbol.sgpr_count,
                wave_size: None,
            },
            counters,
            coverage,
        };
        let family = self.trace.metadata.intern_family(Family::KERNEL)?;
        let name = self.trace.metadata.intern_name(family, symbol.kernel_name.as_bytes());
        let (grid, workgroup) = (&info.grid_size, &info.workgroup_size);
        let sizes = Some([grid.x, grid.y, grid.z, workgroup.x, workgroup.y, workgroup.z]);
        Ok(Event { sizes, activity: Some(activity), ..self.convert_common(record, name) })
    }

    fn convert_counters(&mut self, record: CounterRecord) -> Result<Event> {
        let mut counters = Vec::new();
        for CounterValue { counter_id: Handle { handle }, value } in record.records {
            let name = self.tables.counter_names.get(&handle);
            let name = name.with_context(|| format!("counter_id {handle} is not in `counters`"))?;
            let counter = self.trace.metadata.intern_counter(name.as_bytes())?;
            counters.extend(value.map(|value| (counter, value)));
        }
        let event = self.convert_dispatch(&record.dispatch_data, counters, Coverage::Counters)?;
        Ok(Event { tid: record.thread_id, ..event })
    }
}

impl Tables {
    /// Returns the names of the record's domain and operation.
    fn find_operation(&self, &Record { kind, operation, .. }: &Record) -> Result<(&str, &str)> {
        let domain = self.domains.get(kind);
        let names = domain.and_then(|it| Some((&*it.kind, &**it.operations.get(operation)?)));
        names.with_context(|| format!("kind {kind}, operation {operation} is not in `strings`"))
    }
}
