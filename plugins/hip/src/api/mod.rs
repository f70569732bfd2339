//! Records HIP's calls, through its tracer callback.

mod arguments;
mod call_data;
mod generated;
mod layout;
mod measurement;
mod roles;
mod stack;
mod status;

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use prof_abi::{Call, Correlation, Field, Kind, Recorder, Role};
use prof_rocm::os::Module;
use prof_rocm::rocr::call_address;
use prof_rocm::{Direction, Origin, TracedCall, Transfer};

use self::arguments::{Arguments, CallTransfer};
use self::call_data::CallData;
use self::generated::LAST_OPERATION;
use self::layout::Layout;
use self::status::StatusVariable;
use crate::slot::Slot;
use crate::tool::KINDS;
use crate::{BACKEND, handed_off};

const DOMAIN_ACTIVITY: u32 = 2;
const DOMAIN_API: u32 = 3;
/// Dispatches and copies; barriers follow.
const WORK_ACTIVITIES: u32 = 2;
const TRACE_CALL: i32 = 0;
const SKIP_CALL: i32 = -1;
const MAX_OPERATIONS: usize = 2048;

static ON_STREAM: Kind = Kind::new(BACKEND, "call", &[Field::address("stream")]);
static TRANSFER: Kind =
    Kind::new(BACKEND, "call", &[Field::number("bytes"), Field::text("direction")]);
static UNSIZED_TRANSFER: Kind = Kind::new(BACKEND, "call", &[Field::text("direction")]);

struct Hip {
    recorder: Recorder,
    module: Module,
    api_name: u64,
    slot: Slot,
    /// Found out in the first call, when HIP can be called back. `None` if its layout is unknown.
    ready: OnceLock<Option<Ready>>,
}

struct Ready {
    layout: Layout,
    status: Option<StatusVariable>,
    directions: [u64; Direction::ALL.len()],
}

struct Operation {
    traced: TracedCall,
    arguments: Option<&'static Arguments>,
    /// False for the calls that report an earlier call's status.
    can_fail: bool,
    /// The error statuses that are an expected answer.
    probe_statuses: Vec<i32>,
    is_launch: bool,
    is_async: bool,
    allocates_on_host: bool,
}

static HIP: OnceLock<Hip> = OnceLock::new();
static HAS_LOST_SLOT: AtomicBool = AtomicBool::new(false);
static OPERATIONS: [OnceLock<Box<Operation>>; MAX_OPERATIONS] =
    [const { OnceLock::new() }; MAX_OPERATIONS];

/// The outermost call on this thread that can submit work.
struct Submitting {
    /// The address of its data, or 0 if there is no such call.
    call: Cell<usize>,
    stream: Cell<u64>,
    transfer: Cell<Option<Transfer>>,
}

thread_local! {
    static SUBMITTING: Submitting =
        const { Submitting { call: Cell::new(0), stream: Cell::new(0), transfer: Cell::new(None) } };
}

/// Where this thread's work comes from. The recorder knows the call's id.
#[inline]
pub fn origin(call: Correlation) -> Origin {
    SUBMITTING.with(|submitting| {
        let stream = (submitting.call.get() != 0).then(|| submitting.stream.get());
        Origin { call, stream, transfer: submitting.transfer.get() }
    })
}

pub fn attach(recorder: Recorder, module: &Module) {
    let Some((api_name, slot)) =
        module.symbol(c"hipApiName").zip(Slot::of(module, c"hipRegisterTracerCallback"))
    else {
        return note_no_calls(recorder, "this HIP has no tracer callback; use ROCm 5.3 or later");
    };
    HIP.get_or_init(|| Hip {
        recorder,
        module: module.clone(),
        api_name,
        slot,
        ready: OnceLock::new(),
    });
    check_slot();
}

/// Takes HIP's callback if it is free. The program's own use of it comes first.
pub fn check_slot() {
    if let Some(hip) = HIP.get()
        && !hip.slot.take(callback as *const () as u64)
        && !HAS_LOST_SLOT.swap(true, Relaxed)
    {
        let why = "another tool, such as roctracer or PyTorch's profiler, had HIP's one tracer \
                   callback for all or part of the run; turn that tool off";
        note_no_calls(hip.recorder, why);
    }
}

fn note_no_calls(recorder: Recorder, why: &str) {
    let note = format!("HIP calls are missing, though kernels and copies are recorded: {why}");
    recorder.note(BACKEND, &note);
}

impl Hip {
    fn operation_name(&self, id: u32) -> String {
        // SAFETY: `hipApiName` gives a static string for any number.
        let text =
            unsafe { CStr::from_ptr(call_address(self.api_name, [id.into()]) as *const c_char) };
        text.to_string_lossy().into()
    }

    #[cold]
    fn prepare(&self) -> Option<Ready> {
        let (status, layout) = measurement::run_untraced(|| {
            let find_layout = || layout::find_layout(&self.module, |id| self.operation_name(id));
            StatusVariable::find_during(&self.module, find_layout)
        });
        let explain = |cause: &&str| {
            let why =
                format!("the layout of this HIP's trace data is unknown ({cause}); upgrade prof");
            note_no_calls(self.recorder, &why);
        };
        let layout = layout.inspect_err(explain).ok()?;
        if !layout.has_arguments {
            let note = "HIP calls have no streams, bytes or allocations, because the layout of \
                        this HIP's call arguments is unknown; upgrade prof";
            self.recorder.note(BACKEND, note);
        }
        if status.is_none() {
            self.recorder.note(BACKEND, "this HIP does not let prof see whether a call has failed");
        }
        status::name_all(self.recorder);
        let directions = Direction::ALL.map(|direction| self.recorder.text(direction.text()));
        Some(Ready { layout, status, directions })
    }

    #[cold]
    fn describe_operation(&self, id: u32, layout: Layout) -> Box<Operation> {
        let name = self.operation_name(id);
        // The program wrote `hipGetDeviceProperties`; a macro added the revision.
        let name = name.trim_end_matches("R0600").trim_end_matches("R0000");
        if id > LAST_OPERATION && roles::needs_arguments(name) {
            let note = format!(
                "{name} is newer than this prof, so it is recorded without its stream, bytes or \
                 allocation; upgrade prof"
            );
            self.recorder.note(BACKEND, &note);
        }
        Box::new(Operation {
            traced: TracedCall::new(self.recorder, &KINDS, name, roles::find_role(name)),
            arguments: Arguments::find(name).filter(|_| layout.has_arguments),
            can_fail: !name.ends_with("LastError"),
            probe_statuses: roles::list_probe_statuses(name),
            is_launch: name.contains("Launch"),
            is_async: name.ends_with("Async"),
            allocates_on_host: name.contains("Host"),
        })
    }
}

extern "C" fn callback(domain: u32, id: u32, data: CallData) -> i32 {
    match (domain, HIP.get()) {
        (DOMAIN_API, Some(hip)) => {
            hip.recorder.guard(BACKEND, || begin(hip, id, data)).flatten().unwrap_or(SKIP_CALL)
        }
        // Only then does HIP put correlation ids in its packets. The records that follow are ignored.
        (DOMAIN_ACTIVITY, _) if id < WORK_ACTIVITIES && handed_off::is_in_use() => TRACE_CALL,
        _ => SKIP_CALL,
    }
}

#[inline]
fn begin(hip: &Hip, id: u32, data: CallData) -> Option<i32> {
    if hip.ready.get().is_none()
        && let Some(is_accepted) = measurement::handle_probe(data)
    {
        return is_accepted.then_some(TRACE_CALL);
    }
    let ready = hip.ready.get_or_init(|| hip.prepare()).as_ref()?;
    let operation =
        OPERATIONS.get(id as usize)?.get_or_init(|| hip.describe_operation(id, ready.layout));
    let call = operation.traced.enter(hip.recorder).correlation();
    if call == Correlation(0) && operation.arguments.is_none() {
        return None;
    }
    data.set_correlation(call);
    // HIP copies a call's arguments only if there is a hook for its entry.
    let entry_hook = operation.arguments.and(Some(on_entry as _));
    // SAFETY: the offset is generated for this release, or HIP has called test hooks there.
    unsafe { data.set_hooks(ready.layout.hooks_offset, entry_hook, on_exit) };
    Some(TRACE_CALL)
}

/// Runs the work of a hook that `begin` has set.
#[inline(always)]
fn in_hook(id: u32, data: CallData, work: impl FnOnce(&Hip, &Ready, &Operation, Call)) {
    let find = || {
        Some((HIP.get()?, HIP.get()?.ready.get()?.as_ref()?, OPERATIONS.get(id as usize)?.get()?))
    };
    if let Some((hip, ready, operation)) = find() {
        hip.recorder.guard(BACKEND, || {
            work(hip, ready, operation, hip.recorder.resume(data.correlation()))
        });
    }
}

extern "C" fn on_entry(id: u32, data: CallData) {
    in_hook(id, data, |hip, ready, operation, call| {
        let Some(arguments) = operation.arguments else { return };
        let (stream, transfer) = (arguments.read_stream(data), arguments.read_transfer(data));
        match (transfer, stream) {
            (Some(CallTransfer { direction, bytes, .. }), _) => {
                let direction = direction.map_or(0, |it| ready.directions[it as usize]);
                match bytes {
                    Some(bytes) => call.describe(&TRANSFER, &[bytes, direction]),
                    None => call.describe(&UNSIZED_TRANSFER, &[direction]),
                }
            }
            // A launch's stream is its kernel's row.
            (None, Some(stream)) if !operation.is_launch => call.describe(&ON_STREAM, &[stream]),
            _ => {}
        }
        // A copy that names no stream is on the null stream.
        let Some(stream) = stream.or(transfer.map(|_| 0)) else { return };
        SUBMITTING.with(|submitting| {
            if submitting.call.get() == 0 {
                submitting.call.set(data.address());
                submitting.stream.set(stream);
                if let Some(transfer) = transfer {
                    submitting.transfer.set(transfer.for_kernels);
                }
            }
        });
        if handed_off::is_in_use() {
            // HIP marks the work with this call's id, which it has already read.
            hip.recorder.hand_off();
            handed_off::remember(origin(data.correlation()), arguments.read_addresses(data, 0));
        }
    });
}

extern "C" fn on_exit(id: u32, data: CallData) {
    in_hook(id, data, |hip, ready, operation, call| {
        let variable = ready.status.as_ref().filter(|_| operation.can_fail);
        let status = variable.map_or(0, StatusVariable::read);
        if let Some(arguments) = operation.arguments {
            let was_transfer = SUBMITTING.with(|submitting| {
                let is_outermost = submitting.call.get() == data.address();
                is_outermost
                    .then(|| submitting.call.set(0))
                    .and_then(|()| submitting.transfer.take())
            });
            if was_transfer.is_some() && !operation.is_async {
                handed_off::forget_copy(data.correlation());
            }
            if status == 0 {
                describe_result(hip.recorder, operation, arguments, data, &call);
            }
        }
        if status != 0 {
            describe_error(operation, status, &call);
        }
        call.leave(status);
    });
}

#[cold]
fn describe_error(operation: &Operation, status: i32, call: &Call) {
    if operation.probe_statuses.contains(&status) {
        call.give_role(Role::Probe);
    }
    if status::is_wrong_target(status) {
        prof_rocm::note_wrong_target();
    }
}

#[inline]
fn describe_result(
    recorder: Recorder,
    operation: &Operation,
    arguments: &Arguments,
    data: CallData,
    call: &Call,
) {
    let traced = &operation.traced;
    match (traced.role, arguments.read_result(data)) {
        (Some(Role::Alloc), Some(address)) => {
            let bytes = arguments.read_size(data, 0).unwrap_or(0);
            traced.allocated(recorder, address, bytes, operation.allocates_on_host);
        }
        (Some(Role::Free), _) => traced.freed(recorder, arguments.read_addresses(data, 0)[0]),
        (_, Some(new_stream)) => call.describe(&ON_STREAM, &[new_stream]),
        _ => {}
    }
}
