//! The recorder as a plugin sees it inside the profiled program.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libloading::Library;

pub use super::table::{DeviceTimes, Field};
use super::table::{OPEN_SYMBOL, Open, RECORDER_VARIABLE, Slice, Table, Text};
use crate::IgnoreRaces;

/// A kind of event, declared on first use. Keep it in a `static`.
pub struct Kind {
    backend: &'static str,
    category: &'static str,
    fields: &'static [Field<'static>],
    id: AtomicU32,
}

impl Kind {
    /// Reports know the categories `call`, `kernel`, `copy`, `command` (other device work), `range`
    /// and `mark`, and the fields `bytes`, `direction`, `grid` and `workgroup`. Others are exported
    /// as they are.
    pub const fn new(
        backend: &'static str,
        category: &'static str,
        fields: &'static [Field<'static>],
    ) -> Self {
        Self { backend, category, fields, id: AtomicU32::new(0) }
    }
}

/// A name known at compile time, defined on first use. Keep it in a `static`.
pub struct StaticName {
    kind: &'static Kind,
    text: &'static str,
    id: AtomicU32,
}

impl StaticName {
    pub const fn new(kind: &'static Kind, text: &'static str) -> Self {
        Self { kind, text, id: AtomicU32::new(0) }
    }
}

/// The same for the value of a [`Field::text`].
pub struct StaticText {
    text: &'static str,
    id: AtomicU32,
}

impl StaticText {
    pub const fn new(text: &'static str) -> Self {
        Self { text, id: AtomicU32::new(0) }
    }
}

/// An event's kind and name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameId(u32);
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceId(u32);
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueId(u32);

/// Shared by a call and its device work; 0 is "no call". It may be carried to another thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Correlation(pub u64);

/// Device work or a range that has begun. Any thread may end it; if none does, it is unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkId(pub u64);

/// What the run wants of one piece of device work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Skip,
    /// Submit it, then call [`Recorder::complete_untimed`] at once.
    Count,
    Time,
}

impl Gate {
    #[inline]
    fn from_code(code: u32) -> Self {
        match code {
            0 => Self::Skip,
            1 => Self::Count,
            _ => Self::Time,
        }
    }
}

/// A call in progress on this thread.
#[must_use]
pub struct Call {
    pub(super) recorder: Recorder,
    correlation: Correlation,
    this_thread: PhantomData<*const ()>,
}

impl Call {
    #[inline]
    pub fn correlation(&self) -> Correlation {
        self.correlation
    }

    /// Attaches the fields of `kind` to the call.
    pub fn describe(&self, kind: &Kind, values: &[u64]) {
        if self.correlation.0 != 0 {
            (self.recorder.0.describe)(self.recorder.kind(kind), Slice::new(values));
        }
    }

    /// 0 is success. Give other codes a meaning with [`Recorder::name_status`].
    #[inline]
    pub fn leave(self, status: i32) {
        if self.correlation.0 != 0 {
            (self.recorder.0.leave)(status);
        }
    }
}

/// The one recorder of this process, shared by all plugins.
#[derive(Clone, Copy)]
pub struct Recorder(&'static Table);

#[inline]
fn text(text: &str) -> Text<'_> {
    Slice::new(text.as_bytes())
}

#[inline]
fn cached(id: &AtomicU32, define: impl FnOnce() -> u32) -> u32 {
    #[cold]
    fn first_use(id: &AtomicU32, define: impl FnOnce() -> u32) -> u32 {
        let defined = define();
        id.store(defined, Relaxed);
        defined
    }
    match id.load(Relaxed) {
        0 => first_use(id, define),
        known => known,
    }
}

thread_local! {
    static LAST_PANIC: Cell<String> = const { Cell::new(String::new()) };
}

impl Recorder {
    /// `None` when no run is active: the plugin then passes every call through.
    ///
    /// This also stops the plugin's panics from printing on the program's stderr, and keeps its
    /// library loaded: runtimes unload their tools, and hooks and threads must outlive that.
    pub fn open() -> Option<Self> {
        static RECORDER: OnceLock<Option<Recorder>> = OnceLock::new();
        *RECORDER.get_or_init(|| {
            let _ignore_races = IgnoreRaces::begin();
            // SAFETY: the host names its own recorder here, which has no initialisers.
            let library = unsafe { Library::new(std::env::var_os(RECORDER_VARIABLE)?) }.ok()?;
            let library = ManuallyDrop::new(library);
            // SAFETY: the recorder exports this symbol with this type.
            let table = unsafe { library.get::<Open>(OPEN_SYMBOL) }.ok()?();
            // SAFETY: null, or a table of some version, which begins with its size.
            if *unsafe { table.cast::<usize>().as_ref() }? < size_of::<Table>() {
                let note = "a plugin was built for a newer prof, and recorded nothing";
                // SAFETY: every version has this entry.
                unsafe { ((*table).note)(text("prof"), text(note)) };
                return None;
            }
            panic::set_hook(Box::new(|panic| {
                let _ = LAST_PANIC.try_with(|last| last.set(panic.to_string()));
            }));
            crate::keep_loaded((&raw const RECORDER).addr());
            // SAFETY: it has all of our entries, and is never unloaded.
            Some(Self(unsafe { &*table }))
        })
    }

    /// Runs a hook's own work. A panic is counted as a loss and never reaches the program, and
    /// ThreadSanitizer ignores the memory accesses.
    #[inline]
    pub fn guard<T>(self, backend: &str, work: impl FnOnce() -> T) -> Option<T> {
        let _ignore_races = IgnoreRaces::begin();
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        if result.is_err() {
            let panic = LAST_PANIC.try_with(Cell::take).unwrap_or_default();
            self.lost(backend, &format!("a bug in the plugin, please report it: {panic}"), 1);
        }
        result.ok()
    }

    /// The host clock that all events end up on.
    #[inline]
    pub fn now_ns(self) -> u64 {
        (self.0.now_ns)()
    }

    /// The value for a [`Field::text`]. It takes a lock, so keep the result where you can.
    pub fn text(self, value: &str) -> u64 {
        (self.0.text)(text(value)).into()
    }

    #[inline]
    pub fn static_text(self, value: &StaticText) -> u64 {
        cached(&value.id, || (self.0.text)(text(value.text))).into()
    }

    fn kind(self, kind: &Kind) -> u32 {
        let Kind { backend, category, fields, id } = kind;
        cached(id, || (self.0.kind)(text(backend), text(category), Slice::new(fields)))
    }

    /// Mangled names are demangled later, by the host. It takes a lock, like [`Self::text`].
    pub fn name(self, kind: &Kind, name: &str) -> NameId {
        NameId((self.0.name)(self.kind(kind), text(name)))
    }

    #[inline]
    pub fn static_name(self, name: &StaticName) -> NameId {
        NameId(cached(&name.id, || self.name(name.kind, name.text).0))
    }

    /// A status with no name counts as a failure.
    pub fn name_status(self, backend: &str, code: i32, name: &str, is_failure: bool) {
        (self.0.status)(text(backend), code, text(name), is_failure);
    }

    /// `number` is the one that the program uses. Each device has a clock: see [`crate::DeviceClock`].
    pub fn device(self, backend: &str, number: u32, name: &str) -> DeviceId {
        DeviceId((self.0.device)(text(backend), number, text(name)))
    }

    pub fn queue(self, device: DeviceId, label: &str) -> QueueId {
        QueueId((self.0.queue)(device.0, text(label)))
    }

    pub(crate) fn clock_sample(self, device: DeviceId, device_ns: u64, host_ns: u64) {
        (self.0.clock_sample)(device.0, device_ns, host_ns);
    }

    pub(crate) fn count_polling_threads(self, change: i32) -> i32 {
        (self.0.count_polling_threads)(change)
    }

    /// Calls on one thread must nest.
    #[inline]
    pub fn enter(self, name: NameId) -> Call {
        self.resume(Correlation((self.0.enter)(name.0)))
    }

    /// The [`Call`] that `enter` gave, for runtimes that report entry and exit in separate callbacks.
    #[inline]
    pub fn resume(self, correlation: Correlation) -> Call {
        Call { recorder: self, correlation, this_thread: PhantomData }
    }

    /// The outermost call in progress on this thread, of any plugin: the one the program made.
    #[inline]
    pub fn current_call(self) -> Correlation {
        Correlation((self.0.current_call)())
    }

    /// [`Self::current_call`], marked as a call whose work is submitted later or by another thread.
    pub fn hand_off(self) -> Correlation {
        Correlation((self.0.hand_off)())
    }

    /// Ask once for each piece of device work, in launch order. Kernels are numbered as they pass.
    #[inline]
    pub fn gate(self, name: NameId, is_kernel: bool) -> Gate {
        Gate::from_code((self.0.gate)(name.0, is_kernel))
    }

    /// [`Self::gate`] for a kernel whose launch shape is known. `shape` holds its grid and workgroup
    /// sizes; sampling then times some launches of every shape.
    #[inline]
    pub fn gate_kernel(self, name: NameId, shape: &[u64]) -> Gate {
        Gate::from_code((self.0.gate_kernel)(name.0, Slice::new(shape)))
    }

    /// For work that must be prepared before it is gated: false if no window is open, or due within
    /// `kernels_ahead` kernels, a few frames or a second. It is a forecast, and can be wrong.
    #[inline]
    pub fn may_record_soon(self, kernels_ahead: u64) -> bool {
        (self.0.may_record_soon)(kernels_ahead)
    }

    /// Whether a regular expression matches `name`, once demangled. It is slow: keep the answer.
    pub fn name_matches(self, name: &str, pattern: &str) -> bool {
        (self.0.name_matches)(text(name), text(pattern))
    }

    /// Ends the current frame. Frames are counted from 0.
    pub fn next_frame(self) {
        (self.0.next_frame)();
    }

    /// Says that the work being gated has reached the beginning or the end of a label on the device,
    /// which may open or close a window. Ranges on the host do that by themselves.
    pub fn pass_label(self, name: NameId, is_beginning: bool) {
        (self.0.pass_label)(name.0, is_beginning);
    }

    /// Records that work was handed to a queue. `values` follow the fields of the name's kind.
    #[inline]
    pub fn submit(self, name: NameId, queue: QueueId, call: Correlation, values: &[u64]) -> WorkId {
        WorkId((self.0.submit)(name.0, queue.0, call.0, Slice::new(values)))
    }

    #[inline]
    pub fn complete(self, work: WorkId, times: &DeviceTimes) {
        (self.0.complete)(work.0, times);
    }

    /// Attaches measured values, which are the fields of `kind`, whose category must be `counters`.
    /// Call it on the thread that completes the work, before it does.
    pub fn counters(self, work: WorkId, kind: &Kind, values: &[u64]) {
        (self.0.counters)(work.0, self.kind(kind), Slice::new(values));
    }

    /// Ends work that has no times: it failed with `status`, or (0) was only counted.
    pub fn complete_untimed(self, work: WorkId, status: i32) {
        (self.0.complete_untimed)(work.0, status);
    }

    /// Begins a span of host time on this thread.
    pub fn begin_range(self, name: NameId, values: &[u64]) -> WorkId {
        WorkId((self.0.begin_range)(name.0, Slice::new(values)))
    }

    pub fn end_range(self, range: WorkId) {
        (self.0.end_range)(range.0);
    }

    /// Records an instant.
    pub fn mark(self, name: NameId, values: &[u64]) {
        (self.0.mark)(name.0, Slice::new(values));
    }

    /// Counts events that could not be recorded.
    pub fn lost(self, backend: &str, reason: &str, count: u64) {
        (self.0.lost)(text(backend), text(reason), count);
    }

    /// Tells the user of a gap that cannot be counted. Repeats are dropped.
    pub fn note(self, backend: &str, note: &str) {
        (self.0.note)(text(backend), text(note));
    }

    /// While a process is paused its calls, work, ranges and marks are left out.
    pub fn set_paused(self, paused: bool) {
        (self.0.set_paused)(paused);
    }

    /// Says that this plugin records the work of `resource`, so that a plugin of a lower layer leaves
    /// it out. A resource is a queue's address, or a library's load address for all the queues it makes.
    pub fn claim(self, resource: u64) {
        (self.0.claim)(resource);
    }

    pub fn is_claimed(self, resource: u64) -> bool {
        (self.0.is_claimed)(resource)
    }

    /// Says that this plugin, of a lower layer, records the kernels of the library at this load
    /// address, because it measures them. The plugin that claims the library keeps the rest.
    pub fn claim_kernels(self, library: u64) {
        self.claim(!library);
    }

    pub fn are_kernels_claimed(self, library: u64) -> bool {
        self.is_claimed(!library)
    }
}
