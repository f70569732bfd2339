//! Keeps the profiler's own memory accesses out of ThreadSanitizer's reports.
//!
//! ThreadSanitizer intercepts `malloc`, `free` and `memcpy` in uninstrumented libraries too, but does not
//! see Rust's futex locks and atomics there, so it reports correctly locked accesses as data races.

use std::ffi::{c_char, c_int};
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::sys::find_global_symbol;

type Annotation = extern "C" fn(file: *const c_char, line: c_int);

/// Cleared by the first lookup that finds no ThreadSanitizer.
static MAY_HAVE_SANITIZER: AtomicBool = AtomicBool::new(true);

/// While it lives, ThreadSanitizer ignores this thread's memory accesses.
/// [`Recorder::guard`](crate::Recorder::guard) holds one.
#[must_use]
pub struct IgnoreRaces {
    end: Option<Annotation>,
    not_send: PhantomData<*const ()>,
}

impl IgnoreRaces {
    #[inline(always)]
    pub fn begin() -> Self {
        let end = if MAY_HAVE_SANITIZER.load(Relaxed) { begin_ignoring() } else { None };
        Self { end, not_send: PhantomData }
    }
}

impl Drop for IgnoreRaces {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(end) = self.end {
            std::hint::cold_path();
            end(c"prof".as_ptr(), 0);
        }
    }
}

/// Returns the annotation that ends the ignored region.
#[cold]
fn begin_ignoring() -> Option<Annotation> {
    static ANNOTATIONS: OnceLock<Option<[Annotation; 2]>> = OnceLock::new();
    let find = |name| {
        // SAFETY: both annotations have this signature, and a sanitizer's runtime is never unloaded.
        find_global_symbol(name)
            .map(|address| unsafe { std::mem::transmute::<_, Annotation>(address) })
    };
    let annotations = ANNOTATIONS.get_or_init(|| {
        find_global_symbol(c"__tsan_init")?;
        // Despite their names, these cover reads too.
        Some([find(c"AnnotateIgnoreWritesBegin")?, find(c"AnnotateIgnoreWritesEnd")?])
    });
    let Some([begin, end]) = *annotations else {
        MAY_HAVE_SANITIZER.store(false, Relaxed);
        return None;
    };
    begin(c"prof".as_ptr(), 0);
    Some(end)
}
