//! ROCr's own queues, on which it does some copies with kernels.
//!
//! The firmware reads a queue's profiling bit at its first packet, long before the first copy, so the
//! bit is set as the queue is created.

use parking_lot::Mutex;

use crate::rocr::{self, ApiTable, ERROR, SUCCESS, call, is_present, slot};

const REGISTER: usize = slot("hsa_amd_runtime_queue_create_register");

/// ROCr keeps one callback. That of the next tool, and its data, is called from ours.
static NEXT_CALLBACK: Mutex<Option<[u64; 2]>> = Mutex::new(None);

pub fn install(table: &ApiTable) {
    *NEXT_CALLBACK.lock() = None;
    let callback = on_queue_created as *const () as u64;
    // If an earlier tool has the callback, these copies are untimed.
    if is_present(REGISTER) && call(REGISTER, [callback, 0]) as u32 == SUCCESS {
        super::replace(table, REGISTER, register_callback as *const ());
    }
}

extern "C-unwind" fn on_queue_created(queue: u64, agent: u64, _data: u64) {
    super::queues::enable_profiling(queue);
    let next = *NEXT_CALLBACK.lock();
    if let Some([callback, data]) = next {
        // SAFETY: the tool's callback, with the arguments that ROCr would pass to it.
        unsafe { rocr::call_address(callback, [queue, agent, data]) };
    }
}

extern "C-unwind" fn register_callback(callback: u64, data: u64) -> u32 {
    let mut next = NEXT_CALLBACK.lock();
    if next.is_some() {
        return ERROR;
    }
    *next = (callback != 0).then_some([callback, data]);
    SUCCESS
}
