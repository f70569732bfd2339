//! How ROCr loads this plugin, and how the plugin finds HIP from there.

use std::ffi::CStr;
use std::sync::OnceLock;

use prof_abi::{Correlation, Recorder};
use prof_rocm::os::{self, Module};
use prof_rocm::rocr::{ApiTable, call_address};
use prof_rocm::{Gpu, Kinds, Layer, Origin};

use crate::{BACKEND, api, devices, handed_off, roctx};

pub static KINDS: Kinds = Kinds::new(BACKEND);

/// Makes ROCr load a preloaded copy of this plugin even if the program has cleared `HSA_TOOLS_LIB`.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 0;

/// The HIP runtime of this process, once it has started.
struct Attached {
    module: Module,
    /// For each of HIP's devices, its place among ROCr's GPUs.
    devices: Vec<u32>,
}

static HIP: OnceLock<Attached> = OnceLock::new();

static LAYER: OnceLock<HipLayer> = OnceLock::new();

struct HipLayer(Recorder);

impl Layer for HipLayer {
    fn kinds(&self) -> &'static Kinds {
        &KINDS
    }

    /// HIP calls `hsa_init` before it reports its first call, however it was linked or loaded.
    fn on_init(&self, gpus: &[Gpu]) {
        roctx::listen();
        let Some(module) = os::callers().find(|module| module.is_named("amdhip64")) else { return };
        let attached = HIP.get_or_init(|| {
            self.0.claim(module.addresses.start);
            api::attach(self.0, &module);
            Attached { module: module.clone(), devices: devices::visible(gpus) }
        });
        if attached.module.addresses != module.addresses {
            let note = "the program started two copies of HIP, and only the first one's calls are \
                        recorded; `prof doctor -- COMMAND` shows where each comes from";
            self.0.note(BACKEND, note);
        }
        if attached.devices.is_empty() {
            prof_rocm::note_no_gpu();
        }
    }

    fn on_tick(&self) {
        roctx::listen();
        api::check_slot();
    }

    fn owns_caller(&self) -> bool {
        HIP.get().is_some_and(|hip| {
            api::origin(Correlation(0)).stream.is_some()
                || os::callers().any(|module| module.addresses == hip.module.addresses)
        })
    }

    fn device_number(&self, gpu: &Gpu) -> u32 {
        let number =
            HIP.get().and_then(|hip| hip.devices.iter().position(|&index| index == gpu.index));
        number.map_or(gpu.index, |number| number as u32)
    }

    fn origin(&self) -> Origin {
        let call = self.0.hand_off();
        if call == Correlation(0) {
            api::check_slot();
        }
        api::origin(call)
    }

    fn origin_of_dispatch(&self, tag: u64) -> Option<Origin> {
        handed_off::dispatch(tag)
    }

    fn origin_of_copy(&self, target: u64, source: u64, bytes: u64) -> Option<Origin> {
        handed_off::copy(target, source, bytes)
    }
}

/// Preloaded, this plugin hides any other library's functions of the next two names from that
/// library itself. A call that is not ROCr's, or another plugin's, is meant for the hidden one.
fn pass_on(name: &CStr, arguments: [u64; 6]) -> Option<u64> {
    let this = pass_on as *const () as u64;
    let caller = os::callers().find(|module| !module.addresses.contains(&this))?;
    let is_for_us = caller.is_named("hsa-runtime") || caller.symbol(c"PROF_PLUGIN_ABI").is_some();
    let hidden = os::hidden_symbol(name).filter(|_| !is_for_us)?;
    // SAFETY: the caller's own arguments, for the function that it meant.
    Some(unsafe { call_address(hidden, arguments) })
}

/// Always gives ROCr true: 5.2 crashes if a tool declines.
#[unsafe(no_mangle)]
extern "C-unwind" fn OnLoad(table: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> u64 {
    pass_on(c"OnLoad", [table, b, c, d, e, f]).unwrap_or_else(|| {
        if let Some(recorder) = Recorder::open() {
            // SAFETY: ROCr's first argument is its table.
            let table = unsafe { &*(table as *const ApiTable) };
            let layer = LAYER.get_or_init(|| HipLayer(recorder));
            recorder.guard(BACKEND, || prof_rocm::load(recorder, layer, table));
        }
        true.into()
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn OnUnload(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> u64 {
    pass_on(c"OnUnload", [a, b, c, d, e, f]).unwrap_or_else(|| {
        prof_rocm::unload();
        0
    })
}
