//! The flight recorder on a synthetic thread that labels every step and has one kernel that hangs.

use std::fs::File;
use std::path::Path;

use prof_capture::{Capture, Category, Ending, Error, KeepLast, Packer, RunInfo, State};
use prof_spool::events::{Encoder, Times};
use prof_spool::{ChunkWriter, Definition, MAX_SPOOL_BYTES, Spool, Stream, Ticker, now_ns};

const STEP_COUNT: u32 = 60_000;
const LABEL_BYTES: usize = 200;
const HUNG_STEP: u32 = 100;

const CALL: u32 = 1;
const KERNEL: u32 = 2;
const HUNG_KERNEL: u32 = 3;
const FIRST_LABEL: u32 = 10;
const RANGE_KIND: u32 = 3;
const QUEUE: u32 = 5;

struct Thread<'a> {
    spool: &'a Spool,
    process: u32,
    definitions: Option<ChunkWriter<'a>>,
    events: Encoder<ChunkWriter<'a>>,
}

impl<'a> Thread<'a> {
    fn define(&mut self, definition: Definition) {
        let record = definition.encode();
        if let Some(full) = self.definitions.take_if(|chunk| chunk.room() < record.len()) {
            full.seal();
        }
        let claim = || self.spool.claim(Stream::Definitions, self.process, 0).unwrap();
        assert!(self.definitions.get_or_insert_with(claim).append_bytes(&record));
    }

    fn get_encoder(&mut self) -> &mut Encoder<ChunkWriter<'a>> {
        if !self.events.has_room() {
            let chunk = self.spool.claim(Stream::Events, self.process, 1).unwrap();
            let serial = chunk.serial();
            if let Some(full) = self.events.start(chunk, serial, now_ns(), b"main") {
                full.seal();
            }
        }
        &mut self.events
    }
}

/// With letters for digits, because the reader folds labels that differ only by a number.
fn format_label(step: u32) -> String {
    format!("{step:0LABEL_BYTES$}").bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

/// Without `is_finished` the packer goes away as a killed `prof` does.
fn record(path: &Path, is_finished: bool) {
    let spool_path = path.with_extension("spool");
    let (packed, _lock) =
        Spool::create(&spool_path, MAX_SPOOL_BYTES, Ticker::HostClock, path).unwrap();
    let spool = Spool::open(&spool_path).unwrap();
    let run = RunInfo { start: Ticker::HostClock.anchor(), ..RunInfo::default() };
    let mut packer = Packer::start(File::create_new(path).unwrap(), packed, run).unwrap();
    packer.keep_last(KeepLast::Bytes(512 << 10));

    // This number counts as present without a lock, which would last until the test process exits.
    let process = 1 | 1 << 31;
    let mut thread = Thread { spool: &spool, process, definitions: None, events: Encoder::new() };
    thread.define(Definition::Process { pid: 1, name: "test".into() });
    for (id, category) in [(1, "call"), (2, "kernel"), (RANGE_KIND, "range")] {
        let (backend, category) = ("test".into(), category.into());
        thread.define(Definition::Kind { id, backend, category, fields: Vec::new() });
    }
    for (id, kind, text) in [(CALL, 1, "launch"), (KERNEL, 2, "step"), (HUNG_KERNEL, 2, "hung")] {
        thread.define(Definition::Name { id, kind, text: text.into() });
    }
    thread.define(Definition::Device {
        id: 4,
        backend: "test".into(),
        number: 0,
        name: "d".into(),
    });
    thread.define(Definition::Queue { id: QUEUE, device: 4, label: "q".into() });

    let mut in_flight = std::collections::VecDeque::new();
    for step in 0..STEP_COUNT {
        let (id, text) = (FIRST_LABEL + step, format_label(step));
        thread.define(Definition::Name { id, kind: RANGE_KIND, text });
        let range = thread.get_encoder().begin_range(id, &[], now_ns());
        let call = thread.get_encoder().enter(CALL, now_ns());
        for name in [KERNEL].into_iter().chain((step == HUNG_STEP).then_some(HUNG_KERNEL)) {
            let work = thread.get_encoder().submit(name, QUEUE, call, &[], now_ns);
            in_flight.extend((name == KERNEL).then_some(work));
        }
        // Chunks mostly end here, inside the call and the range.
        thread.get_encoder().describe(1, &[u64::MAX; 4]);
        thread.get_encoder().leave(0, now_ns());
        thread.get_encoder().end_range(range, now_ns());
        let backlog = if step + 1 == STEP_COUNT { 0 } else { 50 };
        for work in in_flight.drain(..in_flight.len().saturating_sub(backlog)) {
            thread.get_encoder().complete(work, Times { start: 1, end: 2, ..Times::default() });
        }
        if step % 500 == 0 {
            packer.pack().unwrap();
        }
    }
    if is_finished {
        packer.finish(Ending::default()).unwrap();
    }
}

#[test]
fn hung_work_is_kept_and_dropped_labels_take_no_space() {
    for is_finished in [true, false] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("c.prof");
        record(&path, is_finished);
        let capture = Capture::open(&path).unwrap();
        let (mut unfinished, mut labels) = (Vec::new(), Vec::new());
        let gaps = capture.events(|event| {
            let name = &capture.catalog.names[event.name];
            assert!(event.ranges.len() <= 1 && name.text != "(unknown)");
            match event.state {
                State::Timed if name.category == Category::Range => labels.push(name.text.clone()),
                State::Timed => {}
                State::Untimed => panic!("{name:?} is untimed"),
                State::Unfinished => unfinished.push(name.text.clone()),
            }
            Ok::<_, Error>(())
        });
        assert!(!gaps.unwrap().is_damaged);
        assert_eq!(unfinished, ["hung"]);
        assert!((3000..10_000).contains(&labels.len()), "{} labels", labels.len());
        assert_eq!(
            labels,
            Vec::from_iter((STEP_COUNT - labels.len() as u32..STEP_COUNT).map(format_label))
        );
        // All labels together take 12 MB.
        let max_bytes = if is_finished { 2_500_000 } else { 5_000_000 };
        let bytes = path.metadata().unwrap().len();
        assert!(bytes < max_bytes, "{bytes} bytes");
    }
}
