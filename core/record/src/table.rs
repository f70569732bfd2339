//! The entries of the C table.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;

use prof_abi::table::{self, DeviceTimes, Field, Slice, Table, Text};
use prof_spool::Definition;
use prof_spool::events::{self, MAX_DEPTH, Times};

use crate::definitions::{TEXT, string};
use crate::run::{self, Run};
use crate::thread::{self, Events};

const _: () = assert!(table::MAX_VALUES == events::MAX_VALUES);
const _: () = assert!(table::MAX_COUNTERS == events::MAX_COUNTERS);

pub static TABLE: Table = Table {
    size: size_of::<Table>(),
    now_ns,
    text,
    kind,
    name,
    status,
    device,
    queue,
    clock_sample,
    enter,
    describe,
    leave,
    current_call,
    hand_off,
    gate,
    submit,
    complete,
    complete_untimed,
    begin_range,
    end_range,
    mark,
    lost,
    note,
    set_paused,
    claim,
    is_claimed,
    next_frame,
    pass_label,
    counters,
    name_matches,
    may_record_soon,
    count_polling_threads,
    gate_kernel,
};

/// No panic leaves the recorder: the entry gives its "not recorded" value instead.
#[inline(always)]
fn entry<T: Default>(work: impl FnOnce(&'static Run) -> Option<T>) -> T {
    catch_unwind(AssertUnwindSafe(|| work(run::current()?))).ok().flatten().unwrap_or_default()
}

fn act(work: impl FnOnce(&'static Run)) {
    entry(|run| {
        work(run);
        Some(())
    });
}

/// Records something new, if the gate is open.
#[inline(always)]
fn begin<T: Default>(write: impl FnOnce(&'static Run, &mut Events) -> T) -> T {
    entry(|run| {
        run.gate.is_open(run.windows()).then(|| thread::record(run, |events| write(run, events)))?
    })
}

/// Records the end of `work`, unless its beginning was not recorded.
#[inline(always)]
fn end(work: u64, write: impl FnOnce(&'static Run, &mut Events)) {
    entry(|run| (work != 0).then(|| thread::record(run, |events| write(run, events)))?);
}

fn define(definition: impl FnOnce(u32) -> Definition) -> u32 {
    entry(|run| {
        let Some(id) = run.spool.control().new_id() else {
            return Some(run.definitions().out_of_ids(run));
        };
        run.definitions().define(run, &definition(id));
        Some(id)
    })
}

fn define_once(definition: impl FnOnce() -> Definition) {
    act(|run| run.definitions().define_once(run, &definition()));
}

fn owned(text: Text) -> String {
    string(text.get())
}

extern "C" fn now_ns() -> u64 {
    prof_spool::now_ns()
}

extern "C" fn text(text: Text) -> u32 {
    name(TEXT, text)
}

extern "C" fn name(kind: u32, name: Text) -> u32 {
    entry(|run| Some(run.definitions().intern(run, kind, name.get())))
}

extern "C" fn kind(backend: Text, category: Text, fields: Slice<Field>) -> u32 {
    let id = define(|id| Definition::Kind {
        id,
        backend: owned(backend),
        category: owned(category),
        fields: fields.get().iter().map(|field| (owned(field.name), owned(field.shape))).collect(),
    });
    entry(|run| {
        (category.get() == b"kernel").then(|| run.definitions().names.kernel_kinds.insert(id))
    });
    id
}

extern "C" fn status(backend: Text, code: i32, name: Text, is_failure: bool) {
    define_once(|| Definition::Status {
        backend: owned(backend),
        code,
        name: owned(name),
        is_failure,
    });
}

extern "C" fn note(backend: Text, text: Text) {
    define_once(|| Definition::Note { backend: owned(backend), text: owned(text) });
}

extern "C" fn device(backend: Text, number: u32, name: Text) -> u32 {
    define(|id| Definition::Device { id, backend: owned(backend), number, name: owned(name) })
}

extern "C" fn queue(device: u32, label: Text) -> u32 {
    define(|id| Definition::Queue { id, device, label: owned(label) })
}

extern "C" fn clock_sample(device: u32, device_ns: u64, host_ns: u64) {
    act(|run| {
        run.definitions().define(run, &Definition::ClockSample { device, device_ns, host_ns })
    });
}

extern "C" fn enter(name: u32) -> u64 {
    begin(|run, events| {
        if events.depth() < MAX_DEPTH {
            events.enter(name, run.ticker.now())
        } else {
            too_deep(run, events)
        }
    })
}

#[cold]
fn too_deep(run: &'static Run, events: &mut Events) -> u64 {
    write_lost(
        run,
        events,
        b"prof",
        format!("calls were nested more than {MAX_DEPTH} deep").as_bytes(),
        1,
    );
    0
}

extern "C" fn leave(status: i32) {
    entry(|run| {
        let now = run.ticker.now();
        thread::with_events(|events| events.leave(status, now))
    });
}

extern "C" fn describe(kind: u32, values: Slice<u64>) {
    entry(|run| thread::record(run, |events| events.describe(kind, values.get())));
}

extern "C" fn current_call() -> u64 {
    entry(|_| thread::with_events(|events| events.outermost_call()))
}

extern "C" fn hand_off() -> u64 {
    let call = current_call();
    end(call, |_, events| events.hand_off());
    call
}

extern "C" fn gate(name: u32, is_kernel: bool) -> u32 {
    entry(|run| Some(run.gate.admit(run, name, is_kernel)))
}

extern "C" fn gate_kernel(name: u32, shape: Slice<u64>) -> u32 {
    entry(|run| Some(run.gate.admit_kernel(run, name, shape.get())))
}

extern "C" fn may_record_soon(kernels_ahead: u64) -> bool {
    entry(|run| Some(run.gate.may_open_soon(run.windows(), kernels_ahead)))
}

extern "C" fn submit(name: u32, queue: u32, call: u64, values: Slice<u64>) -> u64 {
    entry(|run| {
        thread::record(run, |events| {
            events.submit(name, queue, call, values.get(), || run.ticker.now())
        })
    })
}

extern "C" fn complete(work: u64, times: &DeviceTimes) {
    let &DeviceTimes { queued, submitted, start, end: finish } = times;
    end(work, |_, events| events.complete(work, Times { queued, submitted, start, end: finish }));
}

extern "C" fn counters(work: u64, kind: u32, values: Slice<u64>) {
    end(work, |_, events| events.counters(work, kind, values.get()));
}

extern "C" fn name_matches(name: Text, pattern: Text) -> bool {
    entry(|_| {
        let pattern = regex_lite::Regex::new(&owned(pattern)).ok()?;
        Some(pattern.is_match(&prof_spool::demangle(&owned(name))))
    })
}

extern "C" fn complete_untimed(work: u64, status: i32) {
    end(work, |_, events| events.complete_untimed(work, status));
}

extern "C" fn begin_range(name: u32, values: Slice<u64>) -> u64 {
    entry(|run| {
        let opens_window = run.gate.enter_range(run, name);
        let range = begin(|run, events| events.begin_range(name, values.get(), run.ticker.now()));
        if opens_window {
            run.gate.hold_open(run, range);
        }
        Some(range)
    })
}

extern "C" fn end_range(range: u64) {
    end(range, |run, events| events.end_range(range, run.ticker.now()));
    act(|run| run.gate.end_range(run, range));
}

extern "C" fn mark(name: u32, values: Slice<u64>) {
    begin(|run, events| events.mark(name, values.get(), run.ticker.now()));
}

extern "C" fn lost(backend: Text, reason: Text, count: u64) {
    entry(|run| {
        thread::record(run, |events| write_lost(run, events, backend.get(), reason.get(), count))
    });
}

fn write_lost(run: &'static Run, events: &mut Events, backend: &[u8], reason: &[u8], count: u64) {
    let [backend, reason] = [backend, reason].map(|text| run.definitions().intern(run, TEXT, text));
    events.lost(backend, reason, count);
}

extern "C" fn set_paused(paused: bool) {
    act(|run| run.gate.set_paused(paused));
}

extern "C" fn claim(resource: u64) {
    act(|run| run.claims.add(resource));
}

extern "C" fn is_claimed(resource: u64) -> bool {
    entry(|run| Some(run.claims.contains(resource)))
}

extern "C" fn count_polling_threads(change: i32) -> i32 {
    entry(|run| Some(run.polling_thread_count.fetch_add(change, SeqCst) + change))
}

extern "C" fn next_frame() {
    act(|run| run.gate.next_frame(run.windows()));
}

extern "C" fn pass_label(name: u32, is_beginning: bool) {
    act(|run| {
        if is_beginning {
            _ = run.gate.enter_range(run, name)
        } else {
            run.gate.leave_range(run, name)
        }
    });
}
