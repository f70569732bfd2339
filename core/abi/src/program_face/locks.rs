//! Locks that stay usable after a panic, which [`Recorder::guard`](crate::Recorder::guard) has counted.

use std::sync::{
    Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError,
};
use std::time::{Duration, Instant};

const LOCK_TIMEOUT: Duration = Duration::from_millis(200);

#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub fn read_lock<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub fn write_lock<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

/// For a lock whose holder may be waiting for us, as in a driver's callback or at exit: it gives up
/// after a fifth of a second.
pub fn lock_patiently<T>(lock: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    let mut deadline = None;
    loop {
        match lock.try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock)
                if Instant::now()
                    > *deadline.get_or_insert_with(|| Instant::now() + LOCK_TIMEOUT) =>
            {
                return None;
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(20)),
        }
    }
}
