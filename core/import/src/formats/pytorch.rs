//! Reads the Chrome traces that PyTorch's profiler writes through Kineto.

use std::borrow::Cow;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result};
use prof_capture::Category;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::Agent;
use crate::decimal::parse_scaled;
use crate::input::open_input;
use crate::json::{Borrowed, Document, JsonStream};
use crate::trace::{Activity, Event, Family, Queue, Trace};

/// Strings that only Kineto writes.
pub const SIGNATURES: [&str; 5] =
    ["deviceProperties", "baseTimeNanoseconds", "cpu_op", "cuda_runtime", "External id"];

/// These take their grid in work-items, and every other launch call in workgroups.
const WORK_ITEM_LAUNCHES: [&[u8]; 2] = [b"hipExtModuleLaunchKernel", b"hipHccModuleLaunchKernel"];

/// Text is taken as bytes, because Kineto does not check that a name is UTF-8.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TraceEvent<'a> {
    #[serde(borrow)]
    ph: Cow<'a, [u8]>,
    #[serde(borrow)]
    cat: Cow<'a, [u8]>,
    #[serde(borrow)]
    name: Cow<'a, [u8]>,
    pid: Field<'a>,
    tid: Field<'a>,
    ts: Field<'a>,
    dur: Field<'a>,
    args: Option<Arguments<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Arguments<'a> {
    #[serde(borrow)]
    correlation: Field<'a>,
    device: Field<'a>,
    stream: Field<'a>,
    grid: Field<'a>,
    block: Field<'a>,
    bytes: Field<'a>,
    /// In place of `bytes`, in the copy calls of older releases for ROCm.
    size: Field<'a>,
}

/// A member whose type depends on the event's category, and is parsed only where it is needed.
#[derive(Clone, Copy, Default, Deserialize)]
struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl Field<'_> {
    fn parse<T: DeserializeOwned>(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }

    /// PyTorch 1 quotes its ids, and some systems' thread ids have 64 bits.
    fn parse_id(self) -> Option<u32> {
        self.0?.get().trim_matches('"').parse::<i128>().ok().map(|id| id as u32)
    }

    /// Converts microseconds to nanoseconds. Returns `None` for a negative time.
    fn parse_time(self, member: &str) -> Result<Option<u64>> {
        let text = self.0.with_context(|| format!("the event has no `{member}`"))?.get();
        let number = text.trim_matches('"');
        if let Some(ns) = parse_scaled(number.as_bytes(), 3) {
            return Ok(Some(ns));
        }
        let microseconds = number.parse::<f64>().ok().filter(|it| *it < u64::MAX as f64 / 1e3);
        let microseconds = microseconds.with_context(|| {
            format!("`{member}` is {text:.40}, which is not a time in microseconds")
        })?;
        Ok((microseconds >= 0.0).then(|| (microseconds * 1e3).round() as u64))
    }
}

impl Borrowed for TraceEvent<'_> {
    type Value<'a> = TraceEvent<'a>;
}

impl TraceEvent<'_> {
    fn parse_times(&self) -> Result<Option<(u64, u64)>> {
        let times = self.ts.parse_time("ts")?.zip(self.dur.parse_time("dur")?);
        Ok(times.and_then(|(start_ns, ns)| Some((start_ns, start_ns.checked_add(ns)?))))
    }
}

impl Arguments<'_> {
    fn parse_sizes(self, is_grid_in_work_items: bool) -> Option<[u64; 6]> {
        let (grid, block): ([u64; 3], [u64; 3]) = (self.grid.parse()?, self.block.parse()?);
        let [x, y, z] = match is_grid_in_work_items {
            true => grid,
            false => [0, 1, 2].map(|axis| grid[axis].saturating_mul(block[axis])),
        };
        Some([x, y, z, block[0], block[1], block[2]])
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceProperties {
    id: u64,
    name: String,
}

struct Reader<'a> {
    trace: &'a mut Trace,
    range_family: usize,
    /// Known from the name of the first call.
    call_family: Option<usize>,
    devices: Vec<DeviceProperties>,
}

pub fn read_file(path: &Path, trace: &mut Trace, progress: &AtomicU64) -> Result<()> {
    trace.metadata.device_backend = "pytorch";
    let range_family = trace.metadata.intern_family(Family::new("pytorch", Category::Range))?;
    let mut reader = Reader { trace, range_family, call_family: None, devices: Vec::new() };
    let stream = JsonStream::new(open_input(path, progress)?);
    let document = stream.read_document(|stream| match stream.peek()? {
        b'[' => reader.read_events(stream),
        _ => stream.for_each_member(|stream, key| reader.read_member(stream, key)),
    })?;
    reader.add_agents()?;
    if document == Document::Truncated {
        trace.metadata.mark_truncated(path);
    }
    Ok(())
}

impl Reader<'_> {
    fn read_member(&mut self, stream: &mut JsonStream, key: &str) -> Result<()> {
        let metadata = &mut self.trace.metadata;
        match key {
            "traceEvents" => self.read_events(stream)?,
            "deviceProperties" => self.devices = stream.read_value()?,
            "distributedInfo" => {
                let rank = stream.read_value::<Value>()?["rank"].as_u64();
                metadata.rank = rank.and_then(|rank| rank.try_into().ok());
            }
            "baseTimeNanoseconds" => metadata.epoch_ns = stream.read_value::<Value>()?.as_u64(),
            "host_name" => metadata.hostname = stream.read_value()?,
            _ => stream.skip_value()?,
        }
        Ok(())
    }

    /// On ROCm an event's device is the driver's node and not an `id` of `deviceProperties`, so it
    /// can be named only if all devices have the same name.
    fn add_agents(self) -> Result<()> {
        let metadata = &mut self.trace.metadata;
        let is_uniform = self.devices.windows(2).all(|pair| pair[0].name == pair[1].name);
        if !is_uniform && metadata.device_backend == "hip" {
            return Ok(());
        }
        self.devices.into_iter().try_for_each(|DeviceProperties { id, name }| {
            let node = (!is_uniform).then_some(id);
            metadata.add_agent(Agent { node, product: name, ..Agent::default() })
        })
    }

    fn read_events(&mut self, stream: &mut JsonStream) -> Result<()> {
        stream.for_each_element(|stream| {
            stream.visit_value::<TraceEvent, _>(|it| self.add_event(&it))
        })
    }

    fn add_event(&mut self, source: &TraceEvent) -> Result<()> {
        let metadata = &mut self.trace.metadata;
        let event = match (&*source.ph, &*source.cat) {
            (b"X", b"cpu_op" | b"user_annotation" | b"Operator") => {
                self.parse_host_event(source, self.range_family)?
            }
            (
                b"X",
                b"cuda_runtime" | b"cuda_driver" | b"xpu_runtime" | b"xpu_driver" | b"Runtime",
            ) => self.parse_call(source)?,
            (b"X", b"kernel" | b"Kernel") => {
                self.parse_activity(source, Family::KERNEL, &source.name)?
            }
            (b"X", b"gpu_memcpy" | b"Memcpy") => {
                self.parse_activity(source, Family::COPY, parse_direction(&source.name))?
            }
            (b"X", b"gpu_memset" | b"Memset") => {
                self.parse_activity(source, Family::COPY, b"fill")?
            }
            // These repeat other events, or describe the profiler itself.
            (b"X", b"gpu_user_annotation" | b"Trace" | b"overhead") => return Ok(()),
            (b"X", category) => {
                let kind = match category {
                    b"python_function" => "Python stack frames",
                    b"cuda_sync" => "device-side waits",
                    _ => "events of other categories",
                };
                metadata.count_skipped(kind, 1);
                return Ok(());
            }
            (b"i", _) if *source.name == *b"[memory]" => {
                metadata.count_skipped("memory allocations", 1);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.trace.add_event(event)
    }

    fn parse_host_event(&mut self, source: &TraceEvent, family: usize) -> Result<Event> {
        Ok(Event {
            name: self.trace.metadata.intern_name(family, &source.name),
            pid: source.pid.parse_id(),
            tid: source.tid.parse_id(),
            times: source.parse_times()?,
            ..Event::default()
        })
    }

    fn parse_call(&mut self, source: &TraceEvent) -> Result<Event> {
        let family = match self.call_family {
            Some(family) => family,
            None => {
                // Kineto files HIP's calls under `cuda_runtime` too.
                let metadata = &mut self.trace.metadata;
                metadata.device_backend = match &*source.cat {
                    _ if source.name.windows(3).take(3).any(|it| it == b"hip") => "hip",
                    b"xpu_runtime" | b"xpu_driver" => "xpu",
                    _ => "cuda",
                };
                let family = Family::new(metadata.device_backend, Category::Call);
                *self.call_family.insert(metadata.intern_family(family)?)
            }
        };
        let arguments = source.args.unwrap_or_default();
        Ok(Event {
            correlation: arguments.correlation.parse().unwrap_or(0),
            sizes: arguments.parse_sizes(WORK_ITEM_LAUNCHES.contains(&&*source.name)),
            bytes: arguments.bytes.parse().or(arguments.size.parse()),
            ..self.parse_host_event(source, family)?
        })
    }

    fn parse_activity(
        &mut self,
        source: &TraceEvent,
        family: Family,
        name: &[u8],
    ) -> Result<Event> {
        let (metadata, arguments) = (&mut self.trace.metadata, source.args.unwrap_or_default());
        let device = arguments.device.parse_id().or(source.pid.parse_id()).unwrap_or(0);
        let stream = arguments.stream.parse_id().or(source.tid.parse_id()).unwrap_or(0);
        let agent = metadata.intern_agent(device.to_string().as_bytes())?;
        let family = metadata.intern_family(family)?;
        Ok(Event {
            name: metadata.intern_name(family, name),
            correlation: arguments.correlation.parse().unwrap_or(0),
            // Kineto writes 0 for a timestamp that the driver did not give.
            times: source.parse_times()?.filter(|&(start_ns, _)| start_ns > 0),
            sizes: arguments.parse_sizes(false),
            bytes: arguments.bytes.parse(),
            activity: Some(Activity {
                agent,
                queue: Queue::Stream(stream.into()),
                ..Activity::default()
            }),
            ..Event::default()
        })
    }
}

/// Returns `host-to-device` for `Memcpy HtoD (Pinned -> Device)`. `A` is an array, `P` a peer.
fn parse_direction(name: &[u8]) -> &[u8] {
    match name.strip_prefix(b"Memcpy ").and_then(|rest| rest.first_chunk()) {
        Some(b"HtoH") => b"host-to-host",
        Some(b"HtoD" | b"HtoA") => b"host-to-device",
        Some(b"DtoH" | b"AtoH") => b"device-to-host",
        Some(b"DtoD" | b"DtoA" | b"AtoD" | b"AtoA" | b"PtoP") => b"device-to-device",
        _ => name,
    }
}
