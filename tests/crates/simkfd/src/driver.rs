//! All that the driver holds for one process.

use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use crate::events::Events;
use crate::log::Log;
use crate::memory::Memory;
use crate::os;
use crate::processor::Processor;
use crate::settings::Settings;

pub struct Driver {
    pub settings: &'static Settings,
    pub memory: Memory,
    pub events: Events,
    pub processor: Processor,
    pub log: Log,
}

static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(null_mut());

/// A forked child has no GPU thread and starts from nothing, as a new KFD process does.
extern "C" fn forget() {
    DRIVER.store(null_mut(), SeqCst);
}

extern "C" fn flush_log() {
    if let Some(driver) = Driver::existing() {
        driver.log.flush();
    }
}

impl Driver {
    fn existing() -> Option<&'static Self> {
        // SAFETY: it is null or leaked.
        unsafe { DRIVER.load(SeqCst).as_ref() }
    }

    pub fn get(settings: &'static Settings) -> &'static Self {
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(|| os::at_fork_and_exit(forget, flush_log));
        loop {
            if let Some(driver) = Self::existing() {
                return driver;
            }
            let (memory, events, processor) = Default::default();
            let driver = Self { settings, memory, events, processor, log: Log::new(settings) };
            let _ =
                DRIVER.compare_exchange(null_mut(), Box::leak(Box::new(driver)), SeqCst, SeqCst);
        }
    }

    pub fn ticks(&self, ns: u64) -> u64 {
        crate::clock::ticks(ns, self.settings.drift_ppm)
    }
}
