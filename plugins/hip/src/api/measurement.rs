//! Measures the trace data of a HIP release that the generated table does not cover.
//!
//! The data is a local variable of the function that implements a HIP call. That function is called
//! directly, on a stack that is filled with the address of a no-op hook, the sentinel. HIP never
//! initialises the hooks, so they hold the sentinel, and HIP may safely call them. A word that still
//! holds the sentinel is one that HIP has not written, so it may safely be overwritten, and no other
//! word ever is. Nothing is written, and no call is accepted, until all of that has been verified.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use prof_rocm::os::{self, Module};
use prof_rocm::rocr::read;

use super::call_data::{CallData, Hook};
use super::generated::ARGUMENTS_OFFSET;
use super::layout::Layout;
use super::stack::{self, FILLED_BYTES, Frame};

const WORD: usize = size_of::<u64>();

/// What the tracer callback does with a call that this thread makes while it probes HIP.
#[derive(Clone, Copy)]
enum Probe {
    Decline,
    /// Decline the call, and record the stack's frames.
    Unwind,
    /// Decline the call, and record which words hold the sentinel.
    Snapshot,
    /// Accept the call with test hooks at this offset, if the stack equals the snapshot.
    Install(usize),
}

/// The address of a call's data, and for each word from there to the end of its frame, whether it
/// holds the sentinel.
#[derive(Default, PartialEq, Eq)]
struct Snapshot {
    data_address: usize,
    is_sentinel: Vec<bool>,
}

#[derive(Default)]
struct Observations {
    data_address: usize,
    frames: Vec<Frame>,
    snapshot: Option<Snapshot>,
    /// The first argument, as the entry hook read it.
    first_argument: Option<u64>,
    has_exited: bool,
}

thread_local! {
    static PROBE: Cell<Option<Probe>> = const { Cell::new(None) };
    static OBSERVATIONS: RefCell<Observations> = RefCell::default();
}

/// An inlinable function would have one address in each codegen unit.
#[inline(never)]
extern "C" fn sentinel(_: u32, _: CallData) {}

extern "C" fn observe_entry(_: u32, data: CallData) {
    OBSERVATIONS.with_borrow_mut(|it| it.first_argument = Some(data.word(ARGUMENTS_OFFSET)));
}

extern "C" fn observe_exit(_: u32, _: CallData) {
    OBSERVATIONS.with_borrow_mut(|it| it.has_exited = it.first_argument.is_some());
}

/// Keeps the HIP calls that `probe` makes out of the capture.
pub fn run_untraced<T>(probe: impl FnOnce() -> T) -> T {
    PROBE.set(Some(Probe::Decline));
    let result = probe();
    PROBE.set(None);
    result
}

/// `None` unless this thread is probing HIP; then whether to accept the call.
pub fn handle_probe(data: CallData) -> Option<bool> {
    let probe = PROBE.get()?;
    if matches!(probe, Probe::Decline) {
        return Some(false);
    }
    Some(OBSERVATIONS.with_borrow_mut(|observations| {
        match probe {
            Probe::Unwind => {
                observations.data_address = data.address();
                observations.frames = stack::unwind_frames();
            }
            Probe::Snapshot => observations.snapshot = take_snapshot(data),
            // A signal handler that ran on the filled stack would make them differ.
            Probe::Install(offset) if take_snapshot(data) == observations.snapshot => {
                data.set_correlation(Default::default());
                // SAFETY: `measure_layout` takes `offset` from the snapshot's sentinels.
                unsafe { data.set_hooks(offset, Some(observe_entry), observe_exit) };
                return true;
            }
            _ => {}
        }
        false
    }))
}

fn take_snapshot(data: CallData) -> Option<Snapshot> {
    let data_address = data.address();
    let frames = stack::unwind_frames();
    let frame = frames.iter().find(|frame| frame.addresses.contains(&data_address))?;
    // SAFETY: the address lies in a live frame of this thread.
    let read_word = |address| unsafe { read::<usize>(address as u64) };
    let words = (data_address..frame.addresses.end - WORD).step_by(WORD).map(read_word);
    let is_sentinel = words.map(|word| word == sentinel as Hook as usize).collect();
    Some(Snapshot { data_address, is_sentinel })
}

/// The entry point of the function whose frame holds the data. `exported` finds it in HIP's dispatch
/// table, which is not exported, and then calls it or jumps to it.
fn find_implementation(
    code: &Range<u64>,
    exported: u64,
    frames: &[Frame],
    data_address: usize,
) -> Result<u64, &'static str> {
    let index = frames.iter().position(|frame| frame.addresses.contains(&data_address));
    let index = index.ok_or("the data is not in a stack frame")?;
    let (owner, caller) = (&frames[index], frames.get(index + 1));
    let function = os::function_containing(owner.return_address)
        .filter(|function| code.contains(function))
        .ok_or("the unwinder found no function of HIP that holds the data")?;
    // An internal caller could pass other arguments than those of `hipGetDeviceCount`.
    let is_public_caller = |caller: &Frame| {
        !code.contains(&caller.return_address)
            || os::function_containing(caller.return_address) == Some(exported)
    };
    if !caller.is_some_and(is_public_caller) {
        return Err("an internal function of HIP holds the data");
    }
    // SAFETY: it is code, and more code follows a function with such a frame.
    let prologue: [u8; 128] = unsafe { read(function) };
    let frame_bytes = owner.addresses.len();
    if frame_bytes >= FILLED_BYTES || !stack::allocates_frame(&prologue, frame_bytes) {
        return Err("the function that holds the data has an unknown prologue");
    }
    Ok(function)
}

/// Must run inside [`run_untraced`]. The hooks are known to lie at `min_offset` or above.
pub fn measure_layout(module: &Module, min_offset: usize) -> Result<Layout, &'static str> {
    let exported = module.symbol(c"hipGetDeviceCount").ok_or("it has no hipGetDeviceCount")?;
    let mut device_count = 0i32;
    let argument = &raw mut device_count;
    let call = |probe, function| {
        PROBE.set(Some(probe));
        // SAFETY: `function` is `hipGetDeviceCount` or its verified implementation.
        unsafe { stack::call_on_filled_stack(function, argument, sentinel as Hook as usize) };
        PROBE.set(Some(Probe::Decline));
    };

    // The exported function's own callees leave stale words where the hooks may be.
    call(Probe::Unwind, exported);
    let Observations { data_address, frames, .. } = OBSERVATIONS.take();
    let function = find_implementation(&module.addresses, exported, &frames, data_address)?;

    call(Probe::Snapshot, function);
    let offsets: Vec<_> = OBSERVATIONS.with_borrow(|observations| {
        let pairs = observations.snapshot.iter().flat_map(|it| it.is_sentinel.windows(2));
        let unwritten = pairs.enumerate().filter(|(_, pair)| *pair == [true, true]);
        unwritten.map(|(index, _)| index * WORD).filter(|&offset| offset >= min_offset).collect()
    });
    if offsets.first() != Some(&min_offset) {
        return Err("HIP writes to the data before it calls the tracer");
    }
    for hooks_offset in offsets {
        call(Probe::Install(hooks_offset), function);
        let (first_argument, has_exited) = OBSERVATIONS
            .with_borrow_mut(|it| (it.first_argument.take(), std::mem::take(&mut it.has_exited)));
        if has_exited {
            let has_arguments = first_argument == Some(argument as u64);
            return Ok(Layout { hooks_offset, has_arguments });
        }
    }
    Err("HIP called the test hooks at no offset")
}
