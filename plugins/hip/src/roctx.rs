//! roctx marks and ranges.
//!
//! A preloaded plugin defines the roctx functions itself, and passes each call on. A program that gets
//! them from the library's own handle, as `ctypes` does, is heard through that library's callback.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use prof_abi::{Kind, Recorder, WorkId};
use prof_rocm::os::{self, Module};
use prof_rocm::rocr::call_address;
use rustc_hash::FxHashMap;

use crate::slot::Slot;

const BACKEND: &str = "roctx";
static RANGE: Kind = Kind::new(BACKEND, "range", &[]);
static MARK: Kind = Kind::new(BACKEND, "mark", &[]);

/// In the order of the library's operation ids.
#[derive(Clone, Copy)]
enum Operation {
    Mark,
    Push,
    Pop,
    Start,
    Stop,
}

static STARTED: LazyLock<Mutex<FxHashMap<u64, WorkId>>> = LazyLock::new(Mutex::default);

thread_local! {
    static PUSHED: RefCell<Vec<WorkId>> = const { RefCell::new(Vec::new()) };
    /// The library's callback is about to repeat what is recorded here.
    static IS_FORWARDING: Cell<bool> = const { Cell::new(false) };
}

/// `argument` is the message, or for `Stop` the range's id.
fn record(operation: Operation, argument: u64, new_id: u64) {
    let Some(recorder) = Recorder::open() else { return };
    let name = |kind| {
        // SAFETY: roctx takes a string, which its users sometimes leave null.
        let text = (argument != 0).then(|| unsafe { CStr::from_ptr(argument as *const c_char) });
        recorder.name(kind, &text.unwrap_or_default().to_string_lossy())
    };
    let begin = || recorder.begin_range(name(&RANGE), &[]);
    let end = |range: Option<WorkId>| range.into_iter().for_each(|range| recorder.end_range(range));
    recorder.guard(BACKEND, || match operation {
        Operation::Mark => recorder.mark(name(&MARK), &[]),
        Operation::Push => _ = PUSHED.try_with(|pushed| pushed.borrow_mut().push(begin())),
        Operation::Pop => end(PUSHED.try_with(|pushed| pushed.borrow_mut().pop()).ok().flatten()),
        Operation::Start => _ = STARTED.lock().insert(new_id, begin()),
        Operation::Stop => end(STARTED.lock().remove(&argument)),
    });
}

/// One of the library's functions.
struct Real {
    name: &'static CStr,
    /// 0 until it is found.
    address: AtomicU64,
    /// `os::libraries_loaded` at the last search. A search takes tens of microseconds beside PyTorch.
    searched_at: AtomicU64,
}

impl Real {
    const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicU64::new(0), searched_at: AtomicU64::new(0) }
    }

    /// Searches only if a library has been loaded since the last search.
    fn find_address(&self) -> Option<u64> {
        let load_count = os::libraries_loaded();
        if self.searched_at.load(Relaxed) == load_count {
            return None;
        }
        let address = os::hidden_symbol(self.name).or_else(|| {
            // That search does not reach a library that was loaded `RTLD_LOCAL`.
            Module::named("roctx").iter().find_map(|module| module.symbol(self.name))
        });
        match address {
            Some(address) => self.address.store(address, Relaxed),
            None => self.searched_at.store(load_count, Relaxed),
        }
        address
    }

    /// `None` if no roctx library is loaded.
    fn call(&self, argument: u64) -> Option<u64> {
        let known = Some(self.address.load(Relaxed)).filter(|&address| address != 0);
        let address = known.or_else(|| self.find_address())?;
        IS_FORWARDING.set(true);
        // SAFETY: each of these functions takes at most one integer or pointer.
        let result = unsafe { call_address(address, [argument]) };
        IS_FORWARDING.set(false);
        Some(result)
    }
}

macro_rules! real {
    ($name:literal, $argument:expr) => {{
        static REAL: Real = Real::new($name);
        REAL.call($argument)
    }};
}

#[unsafe(no_mangle)]
extern "C" fn roctxMarkA(message: u64) {
    record(Operation::Mark, message, 0);
    real!(c"roctxMarkA", message);
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePushA(message: u64) -> i32 {
    let level = real!(c"roctxRangePushA", message);
    record(Operation::Push, message, 0);
    level.unwrap_or(0) as i32
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> i32 {
    record(Operation::Pop, 0, 0);
    real!(c"roctxRangePop", 0).unwrap_or(0) as i32
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStartA(message: u64) -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 63);
    let id = real!(c"roctxRangeStartA", message).unwrap_or_else(|| NEXT_ID.fetch_add(1, Relaxed));
    record(Operation::Start, message, id);
    id
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStop(id: u64) {
    record(Operation::Stop, id, 0);
    real!(c"roctxRangeStop", id);
}

/// The whole process pauses, whichever thread is named.
#[unsafe(no_mangle)]
extern "C" fn roctxProfilerPause(thread: u64) -> i32 {
    Recorder::open().inspect(|recorder| recorder.set_paused(true));
    real!(c"roctxProfilerPause", thread).unwrap_or(0) as i32
}

#[unsafe(no_mangle)]
extern "C" fn roctxProfilerResume(thread: u64) -> i32 {
    Recorder::open().inspect(|recorder| recorder.set_paused(false));
    real!(c"roctxProfilerResume", thread).unwrap_or(0) as i32
}

extern "C" fn callback(_domain: u32, id: u32, &[argument, new_id]: &[u64; 2]) -> i32 {
    use Operation::{Mark, Pop, Push, Start, Stop};
    if let Some(&operation) = [Mark, Push, Pop, Start, Stop].get(id as usize)
        && !IS_FORWARDING.get()
    {
        record(operation, argument, new_id);
    }
    0
}

/// Takes the callback of any roctx library that has been loaded since the last time.
pub fn listen() {
    static LIBRARIES_SEEN: AtomicU64 = AtomicU64::new(0);
    let loaded = os::libraries_loaded();
    if LIBRARIES_SEEN.swap(loaded, Relaxed) != loaded {
        for module in Module::named("roctx") {
            let slot = Slot::of(&module, c"roctxRegisterTracerCallback");
            slot.map(|slot| slot.take(callback as *const () as u64));
        }
    }
}
