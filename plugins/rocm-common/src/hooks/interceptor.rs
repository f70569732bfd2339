//! The callback through which an intercept queue passes its packets.

use crate::counting::Escort;
use crate::rocr::{Marker, Packet, PacketKind, RingBuffer, SUCCESS, call, slot};
use crate::session::Session;

/// False unless `address` is an intercept queue.
pub fn register(address: u64) -> bool {
    let arguments = [address, on_packets as *const () as u64, address];
    call(const { slot("hsa_amd_queue_intercept_register") }, arguments) as u32 == SUCCESS
}

extern "C-unwind" fn on_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    address: u64,
    write: extern "C-unwind" fn(*const Packet, u64),
) {
    let session = Session::current();
    let Some((session, queue)) =
        session.and_then(|session| Some((session, session.queues.find(address)??)))
    else {
        return write(packets, count);
    };
    // SAFETY: ROCr passes this many packets.
    let packets = unsafe { std::slice::from_raw_parts(packets, count as usize) };
    let needs_markers = queue.needs_markers();
    if let ([packet], None, false) = (packets, queue.gpu.counting(), needs_markers) {
        return write(
            &packet.signalling(queue.choose_signal(session, packet, first_index, None)),
            1,
        );
    }
    let mut rewritten = Vec::with_capacity(packets.len() + Escort::MAX_PACKETS + 1);
    for (index, packet) in (first_index..).zip(packets) {
        let mut escort = Escort::default();
        let packet =
            packet.signalling(queue.choose_signal(session, packet, index, Some(&mut escort)));
        if needs_markers && packet.kind() == PacketKind::Dispatch {
            escort.marker = Some(Marker::packet(check_dispatch, address, packet.identity()));
        }
        escort.put_around(packet, &mut rewritten);
    }
    // One write for all: ROCr can set aside only one for later, should the real queue be full.
    write(rewritten.as_ptr(), rewritten.len() as u64);
}

/// The marker follows its dispatch, unless a tool has put a barrier with the dispatch's signal between.
extern "C" fn check_dispatch(marker: &Marker, hardware_queue: u64, next_index: u64) {
    let previous = RingBuffer::at(hardware_queue).identity_at(next_index.wrapping_sub(1));
    if previous == marker.dispatch
        && let Some(session) = Session::current()
        && let Some(Some(queue)) = session.queues.find(marker.queue_address)
    {
        queue.lane.confirm_signal(previous.signal);
    }
}
