//! Each thread's memory of the queues and kernels that it launched with, which spares a launch all locks.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::LocalKey;

use crate::api::Handle;
use crate::key::Key;

const SLOT_BITS: u32 = 5;

/// What threads remember from an earlier epoch does not count.
static EPOCH: AtomicU64 = AtomicU64::new(0);

/// Call it once the shared tables say something new about a handle.
pub fn forget_all() {
    EPOCH.fetch_add(1, Ordering::Release);
}

/// Keep it in a `thread_local!`.
pub struct Recent<T>(RefCell<[Option<(Key, u64, T)>; 1 << SLOT_BITS]>);

impl<T: Clone> Recent<T> {
    pub const fn new() -> Self {
        Self(RefCell::new([const { None }; 1 << SLOT_BITS]))
    }

    #[inline(always)]
    pub fn get(
        memory: &'static LocalKey<Self>,
        handle: Handle,
        look_up: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let epoch = EPOCH.load(Ordering::Acquire);
        let slot =
            ((handle as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
        let remembered = memory.try_with(|recent| match &recent.0.borrow()[slot] {
            Some((key, its_epoch, value)) if (*key, *its_epoch) == (Key::new(handle), epoch) => {
                Some(value.clone())
            }
            _ => None,
        });
        remembered.ok().flatten().or_else(|| {
            let value = look_up()?;
            let entry = Some((Key::new(handle), epoch, value.clone()));
            let _ = memory.try_with(|recent| recent.0.borrow_mut()[slot] = entry);
            Some(value)
        })
    }
}
