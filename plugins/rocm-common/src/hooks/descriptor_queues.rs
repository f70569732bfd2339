//! `hsa_amd_queue_create`, with which HIP creates all its queues after ROCm 7.2.

use super::queues::{self, COOPERATIVE_QUEUE, Creator};
use crate::causes;
use crate::rocr::{ApiTable, OUT_OF_RESOURCES, Packet, SUCCESS, call, slot};
use crate::session::Session;

const KNOWN_VERSION: u16 = 1;
const COMPUTE_ENGINE: u8 = 0;
const NORMAL_PRIORITY: u32 = 1;

/// `hsa_amd_queue_create_desc_t`, with the compute engine's parameters.
#[repr(C)]
struct Descriptor {
    version: u16,
    flags: u16,
    engine: u8,
    size_bytes: u32,
    priority: u32,
    on_error: u64,
    on_error_data: u64,
    queue: u64,
    compute_unit_mask: u64,
    kind: u32,
    scratch_bytes: u32,
    compute_unit_mask_bits: u32,
    reserved: [u32; 9],
}

const _: () = assert!(size_of::<Descriptor>() == 96);

pub fn install(table: &ApiTable) {
    hook!(table, create_queues: "hsa_amd_queue_create");
}

/// `None` if a descriptor has another version, and so an unknown size.
///
/// # Safety
/// `first` must be null or point to `count` descriptors, which the caller does not otherwise use.
unsafe fn get_descriptors<'a>(first: *mut Descriptor, count: u32) -> Option<&'a mut [Descriptor]> {
    let count = count as usize;
    // SAFETY: each version is read only after those before it have confirmed its offset.
    unsafe {
        let is_known = |index| first.add(index).cast::<u16>().read() == KNOWN_VERSION;
        (!first.is_null() && (0..count).all(is_known))
            .then(|| std::slice::from_raw_parts_mut(first, count))
    }
}

extern "C-unwind" fn create_queues<const SLOT: usize>(
    agent: u64,
    first: *mut Descriptor,
    count: u32,
) -> u32 {
    // SAFETY: the program's own arguments.
    let descriptors = unsafe { get_descriptors(first, count) };
    let (Some(session), Some(descriptors)) = (Session::current(), descriptors) else {
        // Such queues are discovered when they are first written to.
        return call(SLOT, [agent, first as u64, count.into()]) as u32;
    };
    let callbacks = Vec::from_iter(descriptors.iter().map(|it| (it.on_error, it.on_error_data)));
    for descriptor in descriptors.iter_mut() {
        (descriptor.on_error, descriptor.on_error_data) =
            queues::collect_before(descriptor.on_error, descriptor.on_error_data);
        // A call that fails early would leave a stale address in this output.
        descriptor.queue = 0;
    }
    let status = call(SLOT, [agent, descriptors.as_mut_ptr() as u64, count.into()]) as u32;
    session.guard(|| trace_queues(session, agent, descriptors, status));
    for (descriptor, callback) in descriptors.iter_mut().zip(callbacks) {
        (descriptor.on_error, descriptor.on_error_data) = callback;
    }
    status
}

fn trace_queues(
    session: &'static Session,
    agent: u64,
    descriptors: &mut [Descriptor],
    status: u32,
) {
    let owner = queues::get_owner(session, agent);
    if owner.is_some() && status == OUT_OF_RESOURCES {
        causes::note_refused_queue(session);
    }
    for descriptor in descriptors.iter_mut().filter(|descriptor| descriptor.queue != 0) {
        if descriptor.engine != COMPUTE_ENGINE {
            session.queues.add(descriptor.queue, None);
            if owner.is_some() {
                session.lose(
                    "the copies of a queue are missing, because it is not a compute queue",
                    1,
                );
            }
            continue;
        }
        // An intercept queue cannot be in device memory, so it is used only for counters, which need it.
        let is_counted = owner.is_some_and(|owner| owner.gpu.counting().is_some());
        let mut creator = Creator::Below;
        if is_counted
            && !queues::has_tool_below()
            && descriptor.kind != COOPERATIVE_QUEUE
            && let Some(replacement) = create_intercept_queue(agent, descriptor)
        {
            destroy_queue(std::mem::replace(&mut descriptor.queue, replacement));
            creator = Creator::Profiler;
        }
        queues::adopt(session, descriptor.queue, owner, creator);
    }
}

fn create_intercept_queue(agent: u64, descriptor: &Descriptor) -> Option<u64> {
    let mut queue = 0u64;
    let arguments = [
        agent,
        u64::from(descriptor.size_bytes) / size_of::<Packet>() as u64,
        descriptor.kind.into(),
        descriptor.on_error,
        descriptor.on_error_data,
        descriptor.scratch_bytes.into(),
        u32::MAX.into(),
        &raw mut queue as u64,
    ];
    if call(queues::CREATE_INTERCEPTED, arguments) as u32 != SUCCESS {
        return None;
    }
    let (priority, mask_bits) = (descriptor.priority, descriptor.compute_unit_mask_bits);
    let has_priority = priority == NORMAL_PRIORITY
        || call(const { slot("hsa_amd_queue_set_priority") }, [queue, priority.into()]) as u32
            == SUCCESS;
    let mask = [queue, mask_bits.into(), descriptor.compute_unit_mask];
    let has_mask =
        mask_bits == 0 || call(const { slot("hsa_amd_queue_cu_set_mask") }, mask) as u32 == SUCCESS;
    if !(has_priority && has_mask) {
        destroy_queue(queue);
        return None;
    }
    Some(queue)
}

fn destroy_queue(queue: u64) {
    call(const { slot("hsa_queue_destroy") }, [queue]);
}
