//! A plugin as version 1 of the interface made them, stated without `core/abi`. NEVER CHANGE IT: if its
//! test fails, the interface has broken plugins that people have already built.
//!
//! It knows only the topics and fields that a plugin must know, and records as soon as it is loaded.

use std::ffi::{c_char, c_void};

use abi_stable::library::{
    __call_root_module_loader, CheckTypeLayout, LibHeader, RootModule, RootModuleResult,
};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{RResult, RStr, RString};
use abi_stable::{StableAbi, declare_root_module_statics};
use serde_json::{Value, json};

type Reply = RResult<RString, RString>;

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)))]
pub struct Module {
    #[sabi(last_prefix_field)]
    answer: extern "C" fn(topic: RStr<'_>, body: RStr<'_>, host: HostLine) -> Reply,
}

impl RootModule for ModuleRef {
    declare_root_module_statics! {ModuleRef}
    const BASE_NAME: &'static str = "prof_plugin";
    const NAME: &'static str = "prof_plugin";
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.0.0");
}

#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct HostLine {
    facts: *const (),
    ask: unsafe extern "C" fn(facts: *const (), question: RStr<'_>) -> Reply,
}

#[unsafe(no_mangle)]
static PROF_PLUGIN_ABI: u32 = 1;

#[unsafe(no_mangle)]
static PROF_PLUGIN_MODULE: LibHeader =
    unsafe { LibHeader::from_constructor::<ModuleRef>(root_module, CheckTypeLayout::Yes) };

extern "C" fn root_module() -> RootModuleResult {
    __call_root_module_loader(|| Module { answer }.leak_into_prefix())
}

extern "C" fn answer(topic: RStr<'_>, body: RStr<'_>, host: HostLine) -> Reply {
    let body: Value = serde_json::from_str(&body).unwrap();
    let variable = |name: &str| -> Value {
        let question = json!({"variable": {"name": name}}).to_string();
        let reply = unsafe { (host.ask)(host.facts, question.as_str().into()) };
        serde_json::from_str(&reply.unwrap()).unwrap()
    };
    let reply = match topic.as_str() {
        "info" => json!({"name": "first", "version": "1", "summary": "Frozen", "options": [
            {"name": "label", "help": "The range's name", "default": "plain"},
        ]}),
        "arm" => json!([
            {"name": "LD_PRELOAD", "value": body["library"], "placement": {"last": {"separator": ":"}}},
            {"name": "FIRST_LABEL", "value": body["options"]["label"], "placement": "replace"},
        ]),
        "check" if variable("FIRST_TROUBLE").is_string() => json!([
            {"id": "first-trouble", "severity": "error", "summary": "Trouble", "evidence": [], "fix": "Unset it."},
        ]),
        "check" => json!([]),
        _ => Value::Null,
    };
    RResult::ROk(reply.to_string().into())
}

#[repr(C)]
struct Slice<T>(*const T, usize);
type Text = Slice<u8>;

fn slice<T>(items: &[T]) -> Slice<T> {
    Slice(items.as_ptr(), items.len())
}

fn text(text: &str) -> Text {
    slice(text.as_bytes())
}

#[repr(C)]
struct Table {
    size: usize,
    now_ns: extern "C" fn() -> u64,
    text: extern "C" fn(Text) -> u32,
    kind: extern "C" fn(Text, Text, Slice<[Text; 2]>) -> u32,
    name: extern "C" fn(u32, Text) -> u32,
    status: extern "C" fn(Text, i32, Text, bool),
    device: extern "C" fn(Text, u32, Text) -> u32,
    queue: extern "C" fn(u32, Text) -> u32,
    clock_sample: extern "C" fn(u32, u64, u64),
    enter: extern "C" fn(u32) -> u64,
    describe: extern "C" fn(u32, Slice<u64>),
    leave: extern "C" fn(i32),
    current_call: extern "C" fn() -> u64,
    hand_off: extern "C" fn() -> u64,
    gate: extern "C" fn(u32, bool) -> u32,
    submit: extern "C" fn(u32, u32, u64, Slice<u64>) -> u64,
    complete: extern "C" fn(u64, &[u64; 4]),
    complete_untimed: extern "C" fn(u64, i32),
    begin_range: extern "C" fn(u32, Slice<u64>) -> u64,
    end_range: extern "C" fn(u64),
    mark: extern "C" fn(u32, Slice<u64>),
    lost: extern "C" fn(Text, Text, u64),
    note: extern "C" fn(Text, Text),
    set_paused: extern "C" fn(bool),
    claim: extern "C" fn(u64),
    is_claimed: extern "C" fn(u64) -> bool,
    next_frame: extern "C" fn(),
    pass_label: extern "C" fn(u32, bool),
    counters: extern "C" fn(u64, u32, Slice<u64>),
    name_matches: extern "C" fn(Text, Text) -> bool,
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    unsafe extern "C" {
        fn dlopen(path: *const c_char, flags: i32) -> *mut c_void;
        fn dlsym(library: *mut c_void, name: *const c_char) -> extern "C" fn() -> &'static Table;
    }
    if let (Ok(label), Ok(path)) = (std::env::var("FIRST_LABEL"), std::env::var("PROF_RECORDER")) {
        let path = path + "\0";
        record(unsafe { dlsym(dlopen(path.as_ptr().cast(), 2), c"prof_recorder_open".as_ptr()) }(), &label);
    }
}

fn record(table: &Table, label: &str) {
    assert!(table.size >= size_of::<Table>());
    let first = || text("first");
    let kind = |category, fields: &[[Text; 2]]| (table.kind)(first(), text(category), slice(fields));
    let name = |category, name| (table.name)(kind(category, &[]), text(name));
    let field = |name, shape| [text(name), text(shape)];

    let range = (table.begin_range)(name("range", label), slice(&[]));
    let call = (table.enter)(name("call", "launch"));
    assert_eq!([(table.current_call)(), (table.hand_off)()], [call; 2]);
    let options = (table.text)(text("-O3")).into();
    (table.describe)(kind("call", &[field("options", "text")]), slice(&[options]));
    let device = (table.device)(first(), 3, text("imaginary"));
    let queue = (table.queue)(device, text("only"));
    (table.clock_sample)(device, 1000, (table.now_ns)());
    let kernel = (table.name)(kind("kernel", &[field("grid", "size")]), text("_Z4fasti"));
    assert_eq!((table.gate)(kernel, true), 2);
    let [timed, untimed] = [(); 2].map(|()| (table.submit)(kernel, queue, call, slice(&[4, 2, 0])));
    (table.counters)(timed, kind("counters", &[field("Waves", "number")]), slice(&[42]));
    (table.complete)(timed, &[0, 0, 1000, 1250]);
    (table.complete_untimed)(untimed, 0);
    (table.status)(first(), 7, text("SEVEN"), true);
    (table.leave)(7);
    (table.end_range)(range);

    (table.set_paused)(true);
    (table.mark)(name("mark", "paused"), slice(&[]));
    (table.set_paused)(false);
    (table.mark)(name("mark", "done"), slice(&[]));
    (table.lost)(first(), text("as a test"), 5);
    (table.note)(first(), text("a frozen note"));
    (table.claim)(9);
    assert!((table.is_claimed)(9) && !(table.is_claimed)(10));
    (table.next_frame)();
    (table.pass_label)(kernel, true);
    assert!((table.name_matches)(text("_Z4fasti"), text(r"^fast\(int")));
}
