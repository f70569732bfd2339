//! With `AMD_DIRECT_DISPATCH=0`, a thread for each stream submits the work, after its call has
//! returned. This remembers the calls until then.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use parking_lot::Mutex;
use prof_abi::Correlation;
use prof_rocm::Origin;
use rustc_hash::FxHashMap;

/// Work that waits behind more calls than this is still tied to its call, but not to its stream.
const REMEMBERED_CALLS: usize = 14_000;
const REMEMBERED_COPIES: usize = 1024;

struct WaitingCopy {
    origin: Origin,
    /// The target and the source.
    memory: [Range<u64>; 2],
    bytes_left: u64,
}

#[derive(Default)]
struct Waiting {
    /// By correlation id: the newest calls, and the generation before them.
    calls: [FxHashMap<u64, Origin>; 2],
    copies: VecDeque<WaitingCopy>,
}

static WAITING: LazyLock<Option<Mutex<Waiting>>> = LazyLock::new(|| {
    let value = std::env::var("AMD_DIRECT_DISPATCH").ok()?;
    let is_direct = value == "true" || value.trim().parse::<i64>().is_ok_and(|number| number != 0);
    (!is_direct).then(Mutex::default)
});

#[inline]
pub fn is_in_use() -> bool {
    WAITING.is_some()
}

pub fn remember(origin: Origin, target_and_source: [u64; 2]) {
    let Some(mut waiting) = WAITING.as_ref().map(Mutex::lock) else { return };
    if waiting.calls[0].len() == REMEMBERED_CALLS {
        waiting.calls.swap(0, 1);
        waiting.calls[0].clear();
    }
    waiting.calls[0].insert(origin.call.0, origin);
    if let Some(transfer) = origin.transfer {
        if waiting.copies.len() == REMEMBERED_COPIES {
            waiting.copies.pop_front();
        }
        let memory = target_and_source.map(|start| start..start.saturating_add(transfer.bytes));
        waiting.copies.push_back(WaitingCopy { origin, memory, bytes_left: transfer.bytes });
    }
}

/// A call that waited for its copy has returned, so no more of that copy will come.
pub fn forget_copy(call: Correlation) {
    if let Some(waiting) = WAITING.as_ref() {
        waiting.lock().copies.retain(|copy| copy.origin.call != call);
    }
}

/// HIP puts the call's correlation id in the packet.
pub fn dispatch(tag: u64) -> Option<Origin> {
    let remembered =
        WAITING.as_ref()?.lock().calls.iter().find_map(|calls| calls.get(&tag).copied());
    let origin = remembered.unwrap_or(Origin { call: Correlation(tag), ..Origin::default() });
    if origin.transfer.is_some() {
        forget_copy(origin.call);
    }
    Some(origin)
}

/// A copy carries no id. One of its ends may be a staging buffer, but the other is the program's.
pub fn copy(target: u64, source: u64, bytes: u64) -> Option<Origin> {
    let copies = &mut WAITING.as_ref()?.lock().copies;
    let is_it =
        |copy: &WaitingCopy| copy.memory[0].contains(&target) || copy.memory[1].contains(&source);
    let index = copies.iter().position(is_it)?;
    let WaitingCopy { origin, bytes_left, .. } = &mut copies[index];
    let origin = *origin;
    *bytes_left = bytes_left.saturating_sub(bytes);
    if *bytes_left == 0 {
        copies.remove(index);
    }
    Some(origin)
}
