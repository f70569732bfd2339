//! Records Kokkos's regions and kernel labels as ranges, so that reports count device work toward
//! them. It is the example of `docs/plugins.md`: a whole plugin in one file.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use prof_abi::{
    Field, Info, Kind, Launch, Machine, OptionInfo, OptionValue, Plugin, Recorder, StaticText,
    Variable, VendorLibrary, WorkId, export_plugin,
};

const BACKEND: &str = "kokkos";

// ---- The face that `prof` sees: who we are, and how we get into a program. ----

/// Kokkos 3.7 and later read this, and print a warning if the old variable is set.
const VARIABLE: &str = "KOKKOS_TOOLS_LIBS";
const OLD_VARIABLE: &str = "KOKKOS_PROFILE_LIBRARY";

#[derive(Default)]
struct Kokkos;

export_plugin!(Kokkos);

impl Plugin for Kokkos {
    fn info(&self) -> Info {
        Info {
            name: BACKEND.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "Kokkos's regions and kernel labels".into(),
            options: vec![OptionInfo::new(
                "old",
                "The command is a script that starts a program with Kokkos 3.4 to 3.6",
                OptionValue::Switch(false),
            )],
        }
    }

    fn arm(&self, launch: &Launch, machine: Machine) -> Result<Vec<Variable>, String> {
        let has = |file: &str, text| machine.contains(file, text) == Ok(true);
        // Kokkos is in the program itself, or in a library with that name.
        let mut files = machine.program_files().into_iter().enumerate();
        let kokkos = files
            .find(|(at, file)| (*at == 0 || file.contains("kokkos")) && has(file, OLD_VARIABLE))
            .map(|(_, file)| file);
        if let Some(file) = &kokkos {
            if !has(file, "--kokkos-tools-args") {
                return Err("this Kokkos is older than 3.4, and would fence for any tool".into());
            }
            if has(file, "kokkos-tools is disabled") {
                return Err("this Kokkos was built without Kokkos_ENABLE_LIBDL".into());
            }
        }
        let is_old = launch.is_on("old") || kokkos.is_some_and(|file| !has(&file, VARIABLE));

        // Kokkos aborts if both variables are set and differ, so we join the ones that the user set.
        let mut names = Vec::new();
        for name in [VARIABLE, OLD_VARIABLE] {
            let Some(tools) = machine.variable(name) else { continue };
            if tools.split(';').any(|tool| has(tool, "kokkosp_request_values")) {
                return Err(format!("{name} names a tuning tool, which must come first"));
            }
            names.push(name);
        }
        if names.is_empty() || is_old {
            names.push(if is_old { OLD_VARIABLE } else { VARIABLE });
        }
        Ok(names.into_iter().map(|name| Variable::prepend(name, &launch.library, ';')).collect())
    }
}

// ---- The face that the program sees: Kokkos looks up `kokkosp_*` in its first tool. ----

static RANGES: Kind = Kind::new(BACKEND, "range", &[Field::text("construct")]);
static MARKS: Kind = Kind::new(BACKEND, "mark", &[]);

static REGION: StaticText = StaticText::new("region");
static FOR: StaticText = StaticText::new("parallel_for");
static REDUCE: StaticText = StaticText::new("parallel_reduce");
static SCAN: StaticText = StaticText::new("parallel_scan");

thread_local! {
    // No destructor: exit handlers and static destructors launch kernels after it would have run.
    static OPEN: ManuallyDrop<RefCell<Vec<WorkId>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// A label, which Kokkos always passes as a C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Label(*const c_char);

impl Label {
    fn name(self, recorder: Recorder, kind: &Kind) -> prof_abi::NameId {
        // SAFETY: see the type.
        recorder.name(kind, &unsafe { CStr::from_ptr(self.0) }.to_string_lossy())
    }
}

/// Does nothing when no run is active, and lets no panic out.
fn record(work: impl FnOnce(Recorder)) {
    Recorder::open().and_then(|recorder| recorder.guard(BACKEND, || work(recorder)));
}

fn begin(label: Label, construct: &StaticText) {
    record(|recorder| {
        let (name, construct) = (label.name(recorder, &RANGES), recorder.static_text(construct));
        OPEN.with(|open| open.borrow_mut().push(recorder.begin_range(name, &[construct])));
    });
}

fn end() {
    record(|recorder| {
        OPEN.with(|open| {
            let mut open = open.borrow_mut();
            if let Some(range) = open.pop() {
                recorder.end_range(range);
            }
            if open.is_empty() {
                open.shrink_to_fit();
            }
        });
    });
}

fn mark(label: Label) {
    record(|recorder| recorder.mark(label.name(recorder, &MARKS), &[]));
}

// ---- The user's own tool, which comes after us in the list and gets every callback from us. ----

static NEXT_TOOL: OnceLock<VendorLibrary> = OnceLock::new();
static NEXT_WANTS_FENCES: AtomicBool = AtomicBool::new(false);
static FENCE: OnceLock<extern "C" fn(device: u32)> = OnceLock::new();

#[repr(C)]
#[derive(Clone, Copy)]
struct Space([c_char; 64]);

#[repr(C)]
#[derive(Clone, Copy)]
struct Services {
    fence: extern "C" fn(device: u32),
    unused: [usize; 31],
}

/// The next tool's version of a callback, if it has one.
macro_rules! next {
    ($name:ident($($type:ty),*)) => {{
        static FOUND: OnceLock<Option<extern "C-unwind" fn($($type),*)>> = OnceLock::new();
        // SAFETY: these are the types in Kokkos_Profiling_C_Interface.h.
        let find = |tool: &VendorLibrary| unsafe { tool.function(stringify!($name)) }.ok();
        NEXT_TOOL.get().and_then(|tool| *FOUND.get_or_init(|| find(tool)))
    }};
}

/// Exports callbacks that go to the next tool, after `fence` if it is named, and then do our part.
macro_rules! callbacks {
    ($($name:ident($($argument:ident: $type:ty),*) $(after $fence:ident)? $(=> $ours:expr)?;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name($($argument: $type),*) {
            if let Some(next) = next!($name($($type),*)) {
                $($fence();)?
                next($($argument),*);
            }
            $($ours;)?
        }
    )*};
}

type Data = *const c_void;

callbacks! {
    kokkosp_push_profile_region(label: Label) after fence => begin(label, &REGION);
    kokkosp_begin_parallel_for(label: Label, device: u32, id: Data) after fence => begin(label, &FOR);
    kokkosp_begin_parallel_reduce(label: Label, device: u32, id: Data) after fence => begin(label, &REDUCE);
    kokkosp_begin_parallel_scan(label: Label, device: u32, id: Data) after fence => begin(label, &SCAN);
    kokkosp_pop_profile_region() after fence => end();
    kokkosp_end_parallel_for(id: u64) after fence => end();
    kokkosp_end_parallel_reduce(id: u64) after fence => end();
    kokkosp_end_parallel_scan(id: u64) after fence => end();
    kokkosp_profile_event(label: Label) => mark(label);

    kokkosp_provide_tool_programming_interface(count: u32, services: Services) => _ = FENCE.set(services.fence);
    kokkosp_finalize_library();
    kokkosp_parse_args(count: i32, arguments: Data);
    kokkosp_print_help(program: Data);
    kokkosp_declare_metadata(key: Data, value: Data);
    kokkosp_allocate_data(space: Space, label: Data, data: Data, bytes: u64);
    kokkosp_deallocate_data(space: Space, label: Data, data: Data, bytes: u64);
    kokkosp_begin_deep_copy(to: Space, to_label: Data, target: Data, from: Space, from_label: Data, source: Data, bytes: u64);
    kokkosp_end_deep_copy();
    kokkosp_begin_fence(label: Data, device: u32, id: Data);
    kokkosp_end_fence(id: u64);
    kokkosp_dual_view_sync(label: Data, data: Data, is_on_device: bool);
    kokkosp_dual_view_modify(label: Data, data: Data, is_on_device: bool);
    kokkosp_create_profile_section(label: Data, id: Data);
    kokkosp_start_profile_section(id: u32);
    kokkosp_stop_profile_section(id: u32);
    kokkosp_destroy_profile_section(id: u32);
}

/// By Kokkos's convention each tool loads the next in the list, and tells it its place there.
#[unsafe(no_mangle)]
extern "C-unwind" fn kokkosp_init_library(place: i32, version: u64, count: u32, devices: Data) {
    // Now, and not at the first label, in case the program goes on to clear its environment.
    Recorder::open();
    let tools = [VARIABLE, OLD_VARIABLE].map(|name| std::env::var(name).unwrap_or_default());
    let path = tools.iter().find_map(|tools| tools.split(';').nth(place as usize + 1));
    // SAFETY: Kokkos would have loaded it, had we not come first.
    match path.filter(|path| !path.is_empty()).map(|path| unsafe { VendorLibrary::open(path) }) {
        Some(Ok(tool)) => _ = NEXT_TOOL.set(tool),
        Some(Err(cause)) => {
            record(|recorder| recorder.note(BACKEND, &format!("your tool did not load: {cause}")))
        }
        None => {}
    }
    if let Some(next) = next!(kokkosp_init_library(i32, u64, u32, Data)) {
        next(place + 1, version, count, devices);
    }
}

/// Unless told not to, Kokkos waits for the device before each label that a tool listens to. That
/// would change the program, so it is turned off, and done for the next tool alone if it wants it.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_request_tool_settings(count: u32, needs_fences: *mut bool) {
    if let Some(next) = next!(kokkosp_request_tool_settings(u32, *mut bool)) {
        next(count, needs_fences);
    }
    // SAFETY: the settings begin with this flag.
    NEXT_WANTS_FENCES.store(unsafe { needs_fences.replace(false) }, Relaxed);
}

fn fence() {
    FENCE.get().filter(|_| NEXT_WANTS_FENCES.load(Relaxed)).inspect(|fence| fence(0));
}
