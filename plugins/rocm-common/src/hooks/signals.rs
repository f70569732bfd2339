//! Every way in which a program learns that work has ended. Its times are recorded first, so they
//! survive whatever the program does next.

use prof_abi::IgnoreRaces;

use crate::rocr::{ApiTable, SUCCESS, Signal, call};
use crate::session::Session;

pub fn install(table: &ApiTable) {
    hook!(table, wait: "hsa_signal_wait_relaxed", "hsa_signal_wait_scacquire", "hsa_amd_signal_wait_any",
        "hsa_amd_signal_wait_all", "hsa_signal_group_wait_any_relaxed", "hsa_signal_group_wait_any_scacquire");
    hook!(table, load: "hsa_signal_load_relaxed", "hsa_signal_load_scacquire");
    hook!(table, set_handler: "hsa_amd_signal_async_handler");
    hook!(table, destroy: "hsa_signal_destroy");
}

extern "C-unwind" fn wait<const SLOT: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
) -> u64 {
    let result = call(SLOT, [a, b, c, d, e, f, g]);
    Session::collect();
    result
}

extern "C-unwind" fn load<const SLOT: usize>(signal: u64) -> u64 {
    let value = call(SLOT, [signal]);
    // 1 is "not yet", which a polling program sees millions of times.
    if value != 1 {
        Session::collect();
    }
    value
}

type Handler = extern "C-unwind" fn(value: i64, data: u64) -> bool;

extern "C-unwind" fn set_handler<const SLOT: usize>(
    signal: u64,
    condition: u64,
    value: u64,
    handler: Option<Handler>,
    data: u64,
) -> u32 {
    let Some(handler) = handler else {
        return call(SLOT, [signal, condition, value, 0, data]) as u32;
    };
    // ThreadSanitizer does not see ROCr hand it to the thread that frees it.
    let ignore_races = IgnoreRaces::begin();
    let boxed = Box::into_raw(Box::new((handler, data)));
    drop(ignore_races);
    let status =
        call(SLOT, [signal, condition, value, run_handler as *const () as u64, boxed as u64])
            as u32;
    if status != SUCCESS {
        // SAFETY: ROCr did not keep it.
        drop(unsafe { Box::from_raw(boxed) });
    }
    status
}

extern "C-unwind" fn run_handler(value: i64, boxed: *mut (Handler, u64)) -> bool {
    Session::collect();
    // SAFETY: `set_handler` made it, and ROCr calls no handler again after it has given false.
    unsafe {
        let (handler, data) = *boxed;
        let is_kept = handler(value, data);
        if !is_kept {
            drop(Box::from_raw(boxed));
        }
        is_kept
    }
}

extern "C-unwind" fn destroy<const SLOT: usize>(signal: u64) -> u64 {
    if let Some(session) = Session::current() {
        session.guard(|| session.loans.recall(session, Signal(signal)));
    }
    call(SLOT, [signal])
}
