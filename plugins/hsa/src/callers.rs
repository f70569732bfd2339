//! Tells the program's own HSA calls from those of a runtime that another plugin records.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use prof_abi::Recorder;
use prof_rocm::os::{self, Module};

use crate::tool::{HAS_DEVICE_WORK, OPENCL_DRIVER};

#[derive(Clone, Copy)]
enum Identity {
    Rocr,
    Tool,
    OpenclDriver,
    Other,
}

impl Identity {
    fn of(module: &Module) -> Self {
        let tools = std::env::var("HSA_TOOLS_LIB").unwrap_or_default();
        let mut tools = tools.split([' ', '"']).filter_map(|path| path.rsplit('/').next());
        if module.is_named("hsa-runtime") {
            Self::Rocr
        } else if module.is_named(OPENCL_DRIVER) {
            Self::OpenclDriver
        } else if tools.any(|name| !name.is_empty() && module.is_named(name)) {
            Self::Tool
        } else {
            Self::Other
        }
    }
}

struct Caller {
    addresses: Range<u64>,
    identity: Identity,
}

/// The modules that have called so far. There are rarely more than a few.
static CALLERS: [OnceLock<Caller>; 64] = [const { OnceLock::new() }; 64];

impl Caller {
    #[inline]
    fn known(address: u64) -> Option<&'static Self> {
        CALLERS.iter().map_while(OnceLock::get).find(|caller| caller.addresses.contains(&address))
    }

    fn at(address: u64) -> Option<&'static Self> {
        Self::known(address).or_else(|| {
            let module = Module::containing(address)?;
            let identity = Identity::of(&module);
            let new = || Self { addresses: module.addresses.clone(), identity };
            CALLERS
                .iter()
                .map(|slot| slot.get_or_init(new))
                .find(|it| it.addresses == module.addresses)
        })
    }

    fn is_runtime(&self, recorder: Recorder) -> bool {
        // OpenCL's loader starts its drivers before the plugin that would claim them.
        recorder.is_claimed(self.addresses.start)
            || (matches!(self.identity, Identity::OpenclDriver) && !HAS_DEVICE_WORK.load(Relaxed))
    }
}

/// The addresses of the caller's module, if another plugin has claimed it.
pub fn claimed_module(recorder: Recorder, return_address: u64) -> Option<Range<u64>> {
    Caller::at(return_address)
        .map(|caller| caller.addresses.clone())
        .filter(|it| recorder.is_claimed(it.start))
}

/// `is_nested` if another HSA call is being recorded on this thread.
pub fn is_runtime(recorder: Recorder, return_address: u64, is_nested: bool) -> bool {
    let is_on_stack = || {
        let mut stack = os::return_addresses().into_iter().filter_map(Caller::at);
        stack.any(|caller| caller.is_runtime(recorder))
    };
    Caller::at(return_address).is_some_and(|caller| match caller.identity {
        // ROCr calls itself, or a callback has ended with a jump to this call and left no trace.
        Identity::Rocr => is_nested || is_on_stack(),
        // It passes on somebody else's call.
        Identity::Tool => is_on_stack(),
        _ => caller.is_runtime(recorder),
    })
}
