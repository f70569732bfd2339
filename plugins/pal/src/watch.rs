//! Collects the work that the program never waits for: on a thread while it has a device, and at exit.

use std::sync::Mutex;

use prof_abi::{Recorder, Watcher, run_before_exit_handlers, wait_for_pending_work};

use crate::device::Device;
use crate::{BACKEND, layer, lock};

/// The watcher, and the number of devices that its process has.
static STATE: Mutex<Option<(&Watcher, usize)>> = Mutex::new(None);

pub fn add_device(recorder: Recorder) -> &'static Watcher {
    let mut state = lock(&STATE);
    state.take_if(|(watcher, _)| !watcher.is_in_this_process());
    let (watcher, device_count) = state.get_or_insert_with(|| {
        (Watcher::new_suspended(recorder, BACKEND, |_, _| layer::each_device(Device::watch)), 0)
    });
    *device_count += 1;
    watcher.resume();
    register_exit_wait();
    watcher
}

/// The thread ends with the last device, because the program may then rely on having no other.
pub fn remove_device(device: &Device) {
    if let Some((watcher, device_count)) = &mut *lock(&STATE)
        && device.watcher.is_in_this_process()
    {
        *device_count -= 1;
        if *device_count == 0 {
            watcher.suspend();
        }
    }
}

/// Has an effect only on the main thread.
pub fn register_exit_wait() {
    run_before_exit_handlers(|| {
        if let Some(recorder) = Recorder::open() {
            recorder.guard(BACKEND, || wait_for_submitted_work(recorder));
        }
    });
}

fn wait_for_submitted_work(recorder: Recorder) {
    // Other threads may go on submitting.
    let exit_ns = recorder.now_ns();
    wait_for_pending_work(|| {
        let mut pending_count = 0;
        layer::each_device(|device| {
            device.watch();
            pending_count += device.count_pending_items(exit_ns);
        });
        pending_count
    });
}
