//! What the plugin remembers about this process.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use prof_abi::{NameId, on_fork};
use rustc_hash::FxHashMap;

use crate::api::Handle;
use crate::completion::Collector;
use crate::hooks::{Allocation, CommandBuffer};
use crate::key::Key;
use crate::queue::{Device, Queue};

#[derive(Default)]
pub struct State {
    /// An entry outlives its queue, as that queue's events may; a new queue at the address replaces it.
    pub queues: RwLock<FxHashMap<Key, Arc<Queue>>>,
    pub devices: Mutex<FxHashMap<Handle, Arc<Device>>>,
    pub kernel_names: RwLock<FxHashMap<Key, NameId>>,
    /// The program's own references to each memory object.
    pub memory_references: Mutex<FxHashMap<Key, u32>>,
    /// The program's own references to all contexts.
    pub context_reference_count: AtomicIsize,
    /// SVM and USM allocations, by start address.
    pub shared_memory: Mutex<BTreeMap<Key, Allocation>>,
    /// Sizes by address.
    pub mappings: Mutex<FxHashMap<Key, usize>>,
    pub command_buffers: Mutex<FxHashMap<Key, CommandBuffer>>,
    pub collector: Collector,
    /// The state of the process that forked this one, so that a leak detector finds it reachable.
    _parent: Option<&'static State>,
}

static STATE: AtomicPtr<State> = AtomicPtr::new(std::ptr::null_mut());
static PARENT_STATE: AtomicPtr<State> = AtomicPtr::new(std::ptr::null_mut());

/// `None` until something needs remembering.
#[inline]
pub fn existing() -> Option<&'static State> {
    // SAFETY: null, or a state that is never freed.
    unsafe { STATE.load(Ordering::Acquire).as_ref() }
}

#[inline]
pub fn state() -> &'static State {
    existing().unwrap_or_else(create)
}

#[cold]
fn create() -> &'static State {
    /// A child must not touch its parent's events, and inherits locks from threads that it lacks.
    extern "C" fn forget() {
        let parent = STATE.swap(std::ptr::null_mut(), Ordering::AcqRel);
        if !parent.is_null() {
            PARENT_STATE.store(parent, Ordering::Release);
        }
        crate::recent::forget_all();
    }
    extern "C" fn nothing() {}
    // Not a `Once`, which a child would wait for in vain if another thread was in it.
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.swap(true, Ordering::Relaxed) {
        on_fork(nothing, nothing, forget);
    }
    // SAFETY: null, or a state that is never freed.
    let _parent = unsafe { PARENT_STATE.load(Ordering::Acquire).as_ref() };
    let new = Box::into_raw(Box::new(State { _parent, ..State::default() }));
    if STATE
        .compare_exchange(std::ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire)
        .is_err()
    {
        // SAFETY: another thread was first, so nothing else has seen this one.
        drop(unsafe { Box::from_raw(new) });
    }
    state()
}
