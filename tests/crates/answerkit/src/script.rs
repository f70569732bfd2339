//! Captures of an imagined program, whose every time is known. They are real files, written by the
//! recorder's own encoder.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use prof_capture::{Ending, Exit, Packer, RunInfo, Value};
use prof_spool::events::{Encoder, Times};
use prof_spool::{Anchor, ChunkWriter, Definition, MAX_SPOOL_BYTES, Spool, Stream, Ticker, now_ns};

const BACKEND: &str = "script";
const PROCESS: u32 = 1;
const PID: u32 = 4242;
const QUEUES: usize = 4;
const FAILURE: i32 = -5;

/// By id from 1: a category, and its fields as names and shapes.
const KINDS: [(&str, &[(&str, &str)]); 8] = [
    ("call", &[]),
    ("call", &[("role", "text")]),
    ("kernel", &[("grid", "size"), ("workgroup", "size")]),
    ("copy", &[("bytes", "number"), ("direction", "text")]),
    ("range", &[]),
    ("alloc", &[("address", "address"), ("bytes", "number")]),
    ("free", &[("address", "address")]),
    ("pause", &[]),
];
const CALL: u32 = 1;
const ROLE: u32 = 2;
const KERNEL: u32 = 3;
const COPY: u32 = 4;
const RANGE: u32 = 5;
const ALLOC: u32 = 6;
const FREE: u32 = 7;
const PAUSE: u32 = 8;
/// Stands for a kind where a plain text is meant.
const TEXT: u32 = 0;

/// One thread, and one device with four in-order queues.
pub struct Script<'a> {
    /// `None` in the rehearsal that finds the script's length.
    spool: Option<&'a Spool>,
    events: Encoder<ChunkWriter<'a>>,
    ids: [HashMap<String, u32>; KINDS.len() + 1],
    counter_kinds: HashMap<Vec<(String, String)>, u32>,
    definitions: Vec<Definition>,
    now: u64,
    queues_free: [u64; QUEUES],
    outstanding: Vec<(u64, Times)>,
    exit: Exit,
}

pub fn scripted(path: &Path, play: impl Fn(&mut Script)) {
    scripted_as(path, |_| (), play);
}

/// `describe` may change what the capture says of its run.
pub fn scripted_as(path: &Path, describe: impl FnOnce(&mut RunInfo), play: impl Fn(&mut Script)) {
    let mut rehearsal = Script::new(None, 0);
    play(&mut rehearsal);
    // A capture ends when its file does, so it has to begin in the past.
    let duration_ns = rehearsal.queues_free.into_iter().fold(rehearsal.now, u64::max);
    let ns = now_ns().saturating_sub(duration_ns).max(1);
    let mut run = RunInfo {
        command: vec!["./scripted".into()],
        host: "node".into(),
        start: Anchor { ticks: ns, ns },
        start_unix_ns: 1_800_000_000_000_000_000,
        ..RunInfo::default()
    };
    describe(&mut run);
    let spool_path = path.with_extension("spool");
    let (packed, _lock) =
        Spool::create(&spool_path, MAX_SPOOL_BYTES, Ticker::HostClock, path).unwrap();
    let spool = Spool::open(&spool_path).unwrap();
    let packer = Packer::start(File::create(path).unwrap(), packed, run).unwrap();

    let mut script = Script::new(Some(&spool), ns);
    play(&mut script);
    script.collect(u64::MAX);
    let mut chunk: Option<ChunkWriter> = None;
    for definition in script.definitions.iter().map(Definition::encode) {
        chunk.take_if(|chunk| chunk.room() < definition.len());
        let claim = || spool.claim(Stream::Definitions, PROCESS, PID).unwrap();
        chunk.get_or_insert_with(claim).append(|free| {
            free[..definition.len()].copy_from_slice(&definition);
            definition.len()
        });
    }
    packer.finish(Ending { exit: Some(script.exit), ..Ending::default() }).unwrap();
}

impl<'a> Script<'a> {
    /// How long every launching call takes. Its work begins no sooner than it returns.
    pub const LAUNCH_NS: u64 = 3000;
    /// How long after the last work a wait returns.
    pub const WAKE_NS: u64 = 10_000;

    fn new(spool: Option<&'a Spool>, now: u64) -> Self {
        let backend = || BACKEND.to_owned();
        let mut definitions = vec![
            Definition::Process { pid: PID, name: "scripted".into() },
            Definition::Device {
                id: 1,
                backend: backend(),
                number: 0,
                name: "Imagined GPU".into(),
            },
            Definition::ClockSample { device: 1, device_ns: now, host_ns: now },
            Definition::Status {
                backend: backend(),
                code: FAILURE,
                name: "NO_ROOM".into(),
                is_failure: true,
            },
        ];
        let queue = |id| Definition::Queue { id, device: 1, label: format!("queue {}", id - 1) };
        definitions.extend((1..=QUEUES as u32).map(queue));
        definitions.extend((1..).zip(KINDS).map(|(id, (category, fields))| {
            let fields = fields.iter().map(|&(name, shape)| (name.into(), shape.into())).collect();
            Definition::Kind { id, backend: backend(), category: category.into(), fields }
        }));
        let (events, ids, counter_kinds, queues_free, outstanding) = Default::default();
        let exit = Exit::Code(0);
        Self { spool, events, ids, counter_kinds, definitions, now, queues_free, outstanding, exit }
    }

    fn id(&mut self, kind: u32, text: &str) -> u32 {
        self.ids[kind as usize].get(text).copied().unwrap_or_else(|| {
            let (id, text) = (self.definitions.len() as u32, text.to_owned());
            self.ids[kind as usize].insert(text.clone(), id);
            self.definitions.push(match kind {
                TEXT => Definition::Text { id, text },
                kind => Definition::Name { id, kind, text },
            });
            id
        })
    }

    fn record<T>(&mut self, write: impl FnOnce(&mut Encoder<ChunkWriter<'a>>, u64) -> T) -> T {
        if let Some(spool) = self.spool.filter(|_| !self.events.has_room()) {
            let chunk = spool.claim(Stream::Events, PROCESS, PID).unwrap();
            let serial = chunk.serial();
            self.events.start(chunk, serial, self.now, b"main");
        }
        write(&mut self.events, self.now)
    }

    fn enter(&mut self, name: &str) -> u64 {
        let name = self.id(CALL, name);
        self.record(|events, now| events.enter(name, now))
    }

    fn leave(&mut self, after_ns: u64, status: i32) {
        self.now += after_ns;
        self.events.leave(status, self.now);
    }

    /// Records the ends of the work that is over by then.
    fn collect(&mut self, until: u64) {
        let mut outstanding = std::mem::take(&mut self.outstanding);
        for (work, times) in outstanding.extract_if(.., |(_, times)| times.end <= until) {
            self.record(|events, _| events.complete(work, times));
        }
        self.outstanding = outstanding;
    }

    pub fn name_device(&mut self, new: &str) {
        for definition in &mut self.definitions {
            if let Definition::Device { name, .. } = definition {
                *name = new.into();
            }
        }
    }

    /// Time outside any call.
    pub fn host(&mut self, ns: u64) {
        self.now += ns;
    }

    pub fn call(&mut self, name: &str, ns: u64) {
        self.enter(name);
        self.leave(ns, 0);
    }

    pub fn failed_call(&mut self, name: &str) {
        self.enter(name);
        self.leave(100, FAILURE);
    }

    fn enter_with_role(&mut self, name: &str, role: &str) {
        self.enter(name);
        let role = self.id(TEXT, role);
        self.record(|events, _| events.describe(ROLE, &[role.into()]));
    }

    pub fn fail_probe(&mut self, name: &str) {
        self.enter_with_role(name, "probe");
        self.leave(100, FAILURE);
    }

    /// A call that is named after its role.
    pub fn pause(&mut self, role: &str, ns: u64) {
        self.enter_with_role(role, role);
        self.leave(ns, 0);
    }

    pub fn set_exit(&mut self, exit: Exit) {
        self.exit = exit;
    }

    pub fn wait(&mut self) {
        let until = self.queues_free.into_iter().fold(self.now, u64::max);
        self.pause("sync", until - self.now + Self::WAKE_NS);
        self.collect(self.now);
    }

    fn submit(&mut self, call: &str, name: u32, queue: usize, values: &[u64]) -> u64 {
        let call = self.enter(call);
        let work =
            self.record(|events, now| events.submit(name, queue as u32 + 1, call, values, || now));
        self.leave(Self::LAUNCH_NS, 0);
        work
    }

    /// Returns the start of the work.
    fn occupy_queue(&mut self, queue: usize, ns: u64) -> u64 {
        let start = self.queues_free[queue].max(self.now);
        self.queues_free[queue] = start + ns;
        start
    }

    fn run(&mut self, work: u64, queue: usize, ns: u64) {
        let start = self.occupy_queue(queue, ns);
        let times = Times { queued: self.now - 1000, submitted: self.now, start, end: start + ns };
        self.outstanding.push((work, times));
    }

    fn launch(&mut self, name: &str, queue: usize) -> u64 {
        let name = self.id(KERNEL, name);
        self.submit("launch", name, queue, &[4096, 2, 0, 64, 1, 0])
    }

    pub fn kernel(&mut self, name: &str, queue: usize, ns: u64) {
        let work = self.launch(name, queue);
        self.run(work, queue, ns);
    }

    /// The kernel takes `ns` whether or not it is timed.
    pub fn launch_with_grid(
        &mut self,
        name: &str,
        grid: u64,
        queue: usize,
        ns: u64,
        is_timed: bool,
    ) {
        let name = self.id(KERNEL, name);
        let work = self.submit("launch", name, queue, &[grid, 2, 0, 64, 1, 0]);
        if is_timed {
            return self.run(work, queue, ns);
        }
        self.occupy_queue(queue, ns);
        self.record(|events, _| events.complete_untimed(work, 0));
    }

    pub fn measured_kernel(&mut self, name: &str, counters: &[(&str, Value)]) {
        let field = |&(name, value): &(&str, Value)| match value {
            Value::Number(count) => ((name.into(), "number".into()), count),
            Value::Real(real) => ((name.into(), "real".into()), real.to_bits()),
            other => panic!("{other:?} is no counter"),
        };
        let (fields, values): (Vec<_>, Vec<_>) = counters.iter().map(field).unzip();
        let kind = *self.counter_kinds.entry(fields.clone()).or_insert_with(|| {
            let (id, backend) = (self.definitions.len() as u32, BACKEND.into());
            let category = "counters".into();
            self.definitions.push(Definition::Kind { id, backend, category, fields });
            id
        });
        let work = self.launch(name, 0);
        self.record(|events, _| events.counters(work, kind, &values));
        self.run(work, 0, 1000);
    }

    pub fn counted_kernel(&mut self, name: &str) {
        let work = self.launch(name, 0);
        self.record(|events, _| events.complete_untimed(work, 0));
    }

    pub fn endless_kernel(&mut self, name: &str, queue: usize) {
        self.launch(name, queue);
    }

    pub fn endless_call(&mut self, name: &str) {
        self.enter(name);
    }

    pub fn copy(&mut self, direction: &str, bytes: u64, queue: usize, ns: u64) {
        let (name, direction) = (self.id(COPY, direction), self.id(TEXT, direction));
        let work = self.submit("copy", name, queue, &[bytes, direction.into()]);
        self.run(work, queue, ns);
    }

    pub fn begin_range(&mut self, name: &str) -> u64 {
        let name = self.id(RANGE, name);
        self.now += 10;
        self.record(|events, now| events.begin_range(name, &[], now))
    }

    pub fn end_range(&mut self, range: u64) {
        self.now += 10;
        self.record(|events, now| events.end_range(range, now));
    }

    /// With no `bytes`, it frees.
    pub fn memory(&mut self, address: u64, bytes: Option<u64>) {
        let name = self.id(if bytes.is_some() { ALLOC } else { FREE }, "buffer");
        self.now += 10;
        self.record(|events, now| {
            events.mark(name, &Vec::from_iter([address].into_iter().chain(bytes)), now)
        });
    }

    pub fn pause_recording(&mut self) {
        let name = self.id(PAUSE, "recording paused");
        self.now += 10;
        self.record(|events, now| events.mark(name, &[], now));
    }

    pub fn lose(&mut self, reason: &str, count: u64) {
        let (backend, reason) = (self.id(TEXT, BACKEND), self.id(TEXT, reason));
        self.record(|events, _| events.lost(backend, reason, count));
    }

    /// At least `events` events of a training loop: 60 kernels on two queues, with long names and
    /// scattered times, and copies, ranges and allocations.
    pub fn train(&mut self, events: u64) {
        let name = |layer: usize| {
            let operation = ["gemm", "softmax", "layer_norm", "gelu", "adam", "reduce"][layer % 6];
            format!(
                "void net::ops::{operation}<net::Tile<{}, 64>, float>(float*, int)",
                16 + layer / 6 * 16
            )
        };
        let (names, mut random) = (Vec::from_iter((0..60).map(name)), fastrand::Rng::with_seed(1));
        for step in 0..events.div_ceil(250) {
            let range = self.begin_range("step");
            self.memory(0x1000 * (step % 5000 + 1), Some(random.u64(1..64) << 16));
            self.copy("host-to-device", random.u64(1..16) << 16, 2, random.u64(20_000..90_000));
            for (layer, name) in names.iter().enumerate() {
                self.call("set_argument", random.u64(40..200));
                self.call("get_last_error", random.u64(20..60));
                self.host(random.u64(..900));
                let typical = 1500 + layer as u64 * 250;
                self.kernel(name, usize::from(layer % 4 == 3), typical + random.u64(..typical / 3));
            }
            self.copy("device-to-host", 4, 0, random.u64(2000..3000));
            self.wait();
            self.call("get_last_error", 30);
            self.call("get_last_error", 30);
            self.memory(0x1000 * (step % 5000 + 1), None);
            self.end_range(range);
        }
    }
}
