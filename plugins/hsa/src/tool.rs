//! How ROCr loads this plugin.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use prof_abi::Recorder;
use prof_rocm::os::{self, Module};
use prof_rocm::rocr::{self, ApiTable};
use prof_rocm::{Gpu, Kinds, Layer, Origin};

use crate::BACKEND;

pub const OPENCL_DRIVER: &str = "amdocl";
pub static KINDS: Kinds = Kinds::new(BACKEND);
/// Whether any queue or copy has been this plugin's to record.
pub static HAS_DEVICE_WORK: AtomicBool = AtomicBool::new(false);

/// Has the work that no higher layer, such as HIP or OpenCL, records.
struct HsaLayer(Recorder);

impl HsaLayer {
    fn is_called_by_claimed_runtime(&self) -> bool {
        os::callers().any(|module| self.0.is_claimed(module.addresses.start))
    }
}

impl Layer for HsaLayer {
    fn kinds(&self) -> &'static Kinds {
        &KINDS
    }

    fn on_init(&self, gpus: &[Gpu]) {
        if gpus.is_empty() && !self.is_called_by_claimed_runtime() {
            prof_rocm::note_no_gpu();
        }
        // Counters are collected in ROCr's queues, and must be on their kernel's row.
        if prof_rocm::is_counting() {
            let drivers = Module::named(OPENCL_DRIVER);
            drivers.iter().for_each(|driver| self.0.claim_kernels(driver.addresses.start));
        }
    }

    fn owns_callers_kernels(&self) -> bool {
        prof_rocm::is_counting()
            && os::callers().any(|module| self.0.are_kernels_claimed(module.addresses.start))
    }

    fn owns_caller(&self) -> bool {
        let is_ours = !self.is_called_by_claimed_runtime();
        HAS_DEVICE_WORK.fetch_or(is_ours, Relaxed);
        is_ours
    }

    fn origin(&self) -> Origin {
        Origin { call: self.0.hand_off(), ..Origin::default() }
    }
}

/// The hook that goes in last is the one that sees who calls, and that must be this plugin's.
fn let_other_plugins_go_first(table: &ApiTable) {
    let this = let_other_plugins_go_first as *const () as u64;
    for module in Module::named("prof").iter().filter(|module| !module.addresses.contains(&this)) {
        if let Some(on_load) = module.symbol(c"PROF_PLUGIN_ABI").and(module.symbol(c"OnLoad")) {
            // SAFETY: this is the type of every tool's `OnLoad`, and a plugin's may be repeated.
            unsafe { rocr::call_address(on_load, [std::ptr::from_ref(table) as u64]) };
        }
    }
}

/// Always true: ROCr 5.2 crashes if a tool declines.
#[unsafe(no_mangle)]
extern "C" fn OnLoad(table: &ApiTable) -> bool {
    let Some(recorder) = Recorder::open() else { return true };
    recorder.guard(BACKEND, || {
        let_other_plugins_go_first(table);
        static LAYER: OnceLock<HsaLayer> = OnceLock::new();
        if prof_rocm::load(recorder, LAYER.get_or_init(|| HsaLayer(recorder)), table) {
            #[cfg(target_arch = "x86_64")]
            crate::calls::install(recorder, table);
            #[cfg(not(target_arch = "x86_64"))]
            recorder.note(
                BACKEND,
                "HSA calls are recorded only on x86-64; kernels and copies are complete",
            );
        }
    });
    true
}

#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    prof_rocm::unload();
}
