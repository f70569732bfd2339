//! The tables that hooks forward to: one for each loader we are a layer of, or driver we patched.

use std::any::Any;
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use prof_abi::Recorder;

use super::{Function, SLOTS, clGetPlatformInfo, generated::hooks};
use crate::BACKEND;

/// A C function pointer carries no state, so each route has its own copy of every hook.
const HOOKS: [fn() -> [usize; SLOTS]; 8] = [
    hooks::<0>, hooks::<1>, hooks::<2>, hooks::<3>, hooks::<4>, hooks::<5>, hooks::<6>, hooks::<7>,
];

static APIS: [OnceLock<Api>; HOOKS.len()] = [const { OnceLock::new() }; HOOKS.len()];
static ROUTES_TAKEN: AtomicUsize = AtomicUsize::new(0);
static HAS_PATCHED_DRIVER: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// With two loaders in one process, a call can meet a layer and then a patched table.
    static IS_BELOW_LAYER: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Layer,
    /// Khronos's loader goes on to ask each new platform about itself, through the patched table.
    Driver {
        hides_loader_queries: bool,
    },
}

pub struct Api {
    pub recorder: Recorder,
    is_layer: bool,
    loader_is_starting: AtomicBool,
    next: [usize; SLOTS],
    hooks: [usize; SLOTS],
}

/// Gives the hooks for the functions that `next` has, or `None` if nothing is to be recorded.
pub fn install(route: Route, next: &[usize]) -> Option<&'static [usize; SLOTS]> {
    let recorder = Recorder::open()?;
    // Read now, in case the program goes on to clear its environment.
    crate::hooks::wants_device_times();
    crate::exit::register_wait();
    let index = ROUTES_TAKEN.fetch_add(1, Relaxed);
    let Some(hooks) = HOOKS.get(index) else {
        let reason = format!("only {} loaders and drivers in a process are recorded", HOOKS.len());
        recorder.lost(BACKEND, &reason, 1);
        return None;
    };
    HAS_PATCHED_DRIVER.fetch_or(route != Route::Layer, Relaxed);
    let next = std::array::from_fn(|slot| next.get(slot).copied().unwrap_or(0));
    let hooks = hooks();
    let api = APIS[index].get_or_init(|| Api {
        recorder,
        is_layer: route == Route::Layer,
        loader_is_starting: (route == Route::Driver { hides_loader_queries: true }).into(),
        next,
        hooks: std::array::from_fn(|slot| if next[slot] == 0 { 0 } else { hooks[slot] }),
    });
    Some(&api.hooks)
}

#[inline(always)]
pub(super) fn api(route: usize) -> &'static Api {
    // SAFETY: a route's hooks are handed out only after its entry is set.
    unsafe { APIS[route].get().unwrap_unchecked() }
}

impl Api {
    /// Calls the next layer or the driver, unrecorded.
    #[inline(always)]
    pub fn forward<F: Function>(&self, arguments: F) -> F::Result {
        let was_below = (self.is_layer && HAS_PATCHED_DRIVER.load(Relaxed))
            .then(|| IS_BELOW_LAYER.replace(true));
        // SAFETY: the slot holds this function: hooks exist only for slots that are filled, and our own
        // calls are OpenCL 1.0's, or 1.2's on a driver that has command buffers.
        let result = unsafe { arguments.call(arguments.get_address(&self.next)) };
        if let Some(was_below) = was_below {
            IS_BELOW_LAYER.set(was_below);
        }
        result
    }

    /// Whether this call is the program's, and no other hook has recorded it.
    #[inline(always)]
    pub(super) fn records<F: Function>(&self, arguments: &F) -> bool {
        let is_loaders = || {
            (arguments as &dyn Any).downcast_ref().is_some_and(|query| self.is_loader_query(query))
        };
        self.is_layer || !((ROUTES_TAKEN.load(Relaxed) > 1 && IS_BELOW_LAYER.get()) || is_loaders())
    }

    fn is_loader_query(&self, query: &clGetPlatformInfo) -> bool {
        const EXTENSIONS: u32 = 0x0904;
        const ICD_SUFFIX: u32 = 0x0920;
        const UNLOADABLE: u32 = 0x0921;
        let is_loaders = self.loader_is_starting.load(Relaxed)
            && [EXTENSIONS, ICD_SUFFIX, UNLOADABLE].contains(&query.param_name);
        // Reading the suffix is the last thing that it does.
        if !is_loaders || (query.param_name == ICD_SUFFIX && !query.param_value.is_null()) {
            self.loader_is_starting.store(false, Relaxed);
        }
        is_loaders
    }

    #[inline(always)]
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.recorder.guard(BACKEND, work)
    }
}
