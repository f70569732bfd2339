//! One traced queue: who wrote each packet, and what is recorded of it.
//!
//! Packets reach [`Queue::choose_signal`] by one of two routes. With an intercept queue, ROCr passes
//! them to us. Otherwise they are changed in place: the write index that the program moves is ours, and
//! the GPU's follows when the doorbell rings. Only an intercept queue can take packets of ours, so
//! counters need one even where ROCr's overflow. Such a one is paced: its write index is ours too, and
//! follows one packet at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};

use parking_lot::Mutex;
use prof_abi::{Correlation, QueueId, WorkId};

use crate::counting::{Dispatch, Escort};
use crate::gpu::Row;
use crate::kernels::{Kernel, LaunchedKernels};
use crate::lane::{Job, Lane, SignalCheck};
use crate::rocr::{
    DispatchIdentity, Packet, PacketKind, RingBuffer, Signal, call, is_present, slot,
};
use crate::session::Session;
use crate::{Direction, Gpu, Origin};

const LOAD_WRITE_INDEX: usize = slot("hsa_queue_load_write_index_scacquire");
const STORE_WRITE_INDEX: usize = slot("hsa_queue_store_write_index_screlease");
const LOAD_READ_INDEX: usize = slot("hsa_queue_load_read_index_scacquire");
const RING: usize = slot("hsa_signal_store_screlease");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Intercepted,
    InPlace,
    Paced,
}

/// How a queue is traced.
#[derive(Clone, Copy)]
pub struct Tracing {
    pub gpu: &'static Gpu,
    pub route: Route,
    /// False if another plugin records the copies and fills that the runtime does with kernels.
    pub has_blits: bool,
    /// Whether another tool handles the packets after us.
    pub may_move_signals: bool,
}

/// The write index of a queue that is paced, or whose packets are changed in place.
#[derive(Clone, Copy)]
struct WriteIndex {
    programs: u64,
    gpus: u64,
}

#[derive(Default)]
struct State {
    address: u64,
    id: u64,
    /// Threads share queues, and one's doorbell can submit another's packets. So a packet's origin is
    /// taken when its slot is reserved.
    reservations: VecDeque<(Range<u64>, Origin)>,
    held_back: Option<WriteIndex>,
    /// The program's write index at its last doorbell. Our threads publish nothing beyond it, so that a
    /// packet is recorded on the thread that launched it.
    doorbell_index: u64,
    has_blits: bool,
    /// The initial value for each packet.
    signal_check: SignalCheck,
    last_row: Option<(Row, QueueId)>,
    kernels: LaunchedKernels,
}

/// Reused for another queue of the same GPU once its own is destroyed.
pub struct Queue {
    pub gpu: &'static Gpu,
    pub lane: Lane,
    /// 0 unless the write index is held back.
    pub doorbell: AtomicU64,
    /// Whether it is paced. It is locked before `state`, and for as long as the doorbell rings.
    is_paced: Mutex<bool>,
    needs_markers: AtomicBool,
    state: Mutex<State>,
}

impl Queue {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self {
            gpu,
            lane: Lane::new(gpu.index),
            doorbell: AtomicU64::new(0),
            is_paced: Mutex::new(false),
            needs_markers: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    pub fn open(&self, address: u64, Tracing { route, has_blits, may_move_signals, .. }: Tracing) {
        let ring = RingBuffer::at(address);
        let index = (route != Route::Intercepted).then(|| call(LOAD_WRITE_INDEX, [address]));
        let held_back = index.map(|index| WriteIndex { programs: index, gpus: index });
        *self.is_paced.lock() = route == Route::Paced;
        let signal_check = match route {
            _ if !may_move_signals => SignalCheck::Confirmed,
            Route::InPlace => SignalCheck::Pending,
            Route::Intercepted | Route::Paced => SignalCheck::Unconfirmed,
        };
        // Markers came with this function, in 6.0. Without them no signal can be confirmed.
        let has_markers = is_present(const { slot("hsa_amd_vmem_map") });
        self.needs_markers.store(has_markers && signal_check == SignalCheck::Unconfirmed, Relaxed);
        *self.state.lock() =
            State { address, id: ring.id, held_back, has_blits, signal_check, ..State::default() };
        self.doorbell.store(index.map_or(0, |_| ring.doorbell.0), SeqCst);
    }

    /// Whether each dispatch must be followed by a marker that checks its signal.
    #[inline]
    pub fn needs_markers(&self) -> bool {
        self.needs_markers.load(Relaxed)
    }

    /// Uses another handle of the same hardware queue from now on.
    pub fn set_handle(&self, address: u64) {
        self.state.lock().address = address;
    }

    /// Comes before ROCr destroys the queue.
    pub fn stop_publishing(&self) {
        self.doorbell.store(0, SeqCst);
        *self.is_paced.lock() = false;
        self.state.lock().held_back = None;
    }

    /// The program moves the write index, and is told where it was. `moved` gives the new index from
    /// the old one; `forward` does the same to the real index.
    #[inline]
    pub fn reserve(
        &self,
        session: &Session,
        moved: impl FnOnce(u64) -> u64,
        forward: impl FnOnce() -> u64,
    ) -> u64 {
        let origin = session.guard(|| session.layer.origin()).unwrap_or_default();
        let state = &mut *self.state.lock();
        let old = state.write_index(session).unwrap_or_else(forward);
        let new = moved(old);
        if let Some(index) = &mut state.held_back {
            index.programs = new;
        }
        match state.reservations.back_mut() {
            _ if new <= old => {}
            // A graph's launch reserves thousands of slots, one at a time.
            Some((slots, last)) if slots.end == old && *last == origin => slots.end = new,
            _ => state.reservations.push_back((old..new, origin)),
        }
        old
    }

    /// The index that the program should see, if that is not the real one.
    pub fn programs_write_index(&self, session: &Session) -> Option<u64> {
        self.state.lock().write_index(session)
    }

    /// The program rings the doorbell of a queue whose write index is held back.
    pub fn ring(&'static self, session: &Session, index: u64) {
        if self.pace(session, true) {
            return;
        }
        let state = &mut *self.state.lock();
        // Packets that were written without our hooks still need a ring.
        if !self.publish_locked(session, state, true)
            && let Some(WriteIndex { gpus, .. }) = state.held_back.filter(|ours| index < ours.gpus)
        {
            call(RING, [self.doorbell.load(SeqCst), gpus - 1]);
        }
    }

    /// Hands the GPU the finished packets that an earlier doorbell had to leave behind.
    pub fn publish(&'static self, session: &Session) {
        if self.doorbell.load(SeqCst) != 0 && !self.pace(session, false) {
            self.publish_locked(session, &mut self.state.lock(), false);
        }
    }

    /// Passes ROCr one packet after another for as long as it takes them. False if it is not paced.
    fn pace(&self, session: &Session, is_doorbell: bool) -> bool {
        let is_paced = self.is_paced.lock();
        let pass_one = || {
            let state = &mut *self.state.lock();
            let (end, ring) = (state.write_index(session)?, RingBuffer::at(state.address));
            let (next, limit) = (state.held_back?.gpus, state.update_limit(end, is_doorbell));
            let is_taken = call(LOAD_READ_INDEX, [state.address]) == next;
            (is_taken && next < limit && ring.is_written(next)).then_some(())?;
            state.held_back = Some(WriteIndex { programs: end, gpus: next + 1 });
            call(STORE_WRITE_INDEX, [state.address, next + 1]);
            Some([ring.doorbell.0, next])
        };
        while *is_paced && let Some(arguments) = pass_one() {
            call(RING, arguments);
        }
        *is_paced
    }

    /// Says whether there were any.
    fn publish_locked(
        &'static self,
        session: &Session,
        state: &mut State,
        is_doorbell: bool,
    ) -> bool {
        let Some(end) = state.write_index(session) else { return false };
        let (ring, first) =
            (RingBuffer::at(state.address), state.held_back.map_or(end, |at| at.gpus));
        // Further on, a slot still holds a packet from the ring's last turn.
        let read_index = call(LOAD_READ_INDEX, [state.address]);
        let mut next = first;
        let limit = state.update_limit(end, is_doorbell).min(read_index + u64::from(ring.size));
        while next < limit
            && ring.edit(next, |packet| self.guarded_choice(session, state, packet, next, None))
        {
            next += 1;
        }
        if next != first {
            state.held_back = Some(WriteIndex { programs: end, gpus: next });
            // A ring in device memory is write-combined.
            fence(SeqCst);
            let submit = || {
                call(STORE_WRITE_INDEX, [state.address, next]);
                call(RING, [ring.doorbell.0, next - 1]);
            };
            if state.signal_check == SignalCheck::Pending {
                let result = check_submission(state.address, first..next, submit);
                session.guard(|| self.lane.resolve_signal_checks(session, result));
            } else {
                submit();
            }
        }
        next != first
    }

    /// Records packet `index`, and gives the completion signal that it must carry.
    #[inline]
    pub fn choose_signal(
        &'static self,
        session: &Session,
        packet: &Packet,
        index: u64,
        escort: Option<&mut Escort>,
    ) -> Signal {
        self.guarded_choice(session, &mut self.state.lock(), packet, index, escort)
    }

    #[inline]
    fn guarded_choice(
        &'static self,
        session: &Session,
        state: &mut State,
        packet: &Packet,
        index: u64,
        escort: Option<&mut Escort>,
    ) -> Signal {
        let choose = || {
            let origin = state.origin_of(index);
            let (is_ordered, signal_check) = (packet.is_ordered(), state.signal_check);
            let job = Job { is_ordered, signal_check, ..Job::default() };
            match packet.kind() {
                PacketKind::Dispatch => {}
                PacketKind::Signalling => return self.lane.begin(session, job, packet.signal),
                PacketKind::Marker => return None,
                PacketKind::Unknown => {
                    session.lose("a queue had packets of a format that prof does not know", 1);
                    return None;
                }
            }
            let kernel =
                session.kernels.get(session, self.gpu, packet.kernel_object, &mut state.kernels);
            let (work, is_programs) = self.record_dispatch(session, state, packet, &kernel, origin);
            let job = Job { work, takes_turn: kernel.counting.is_some(), ..job };
            let signal = self.lane.begin(session, job, packet.signal)?;
            if let Some((kernel, counting)) = kernel.counting.zip(self.gpu.counting()) {
                let (lane, is_timed) = (self.lane.id(), work.is_some());
                counting.begin(
                    session,
                    Dispatch { lane, signal, kernel, is_programs, is_timed },
                    escort,
                );
            }
            Some(signal)
        };
        session.guard(choose).flatten().unwrap_or(packet.signal)
    }

    /// Gives the work, if it is to be timed, and says whether it is shown as a kernel.
    #[inline]
    fn record_dispatch(
        &self,
        session: &Session,
        state: &mut State,
        packet: &Packet,
        kernel: &Kernel,
        reserved_by: Option<Origin>,
    ) -> (Option<WorkId>, bool) {
        if kernel.blit.is_some() && !state.has_blits {
            return (None, false);
        }
        let origin = match reserved_by.unwrap_or_else(|| session.layer.origin()) {
            Origin { call: Correlation(0), .. } if let Some(tag) = packet.tag() => {
                session.layer.origin_of_dispatch(tag).unwrap_or_default()
            }
            origin => origin,
        };
        let row = origin.stream.map_or(Row::Queue(state.id), Row::Stream);
        let mut row_id = || {
            state.last_row.take_if(|(last, _)| *last != row);
            state.last_row.get_or_insert_with(|| (row, self.gpu.row(session, row))).1
        };

        if let (Some(blit), Some(transfer)) = (kernel.blit, origin.transfer) {
            // A kernel does not say how much it moves, so the first stands for the whole call.
            let is_first = self.gpu.is_first_piece(session, row, origin.call);
            let (name, direction) =
                session.copy_name(transfer.direction.unwrap_or(Direction::DeviceToDevice));
            let values = [if is_first { transfer.bytes } else { 0 }, direction, blit];
            return (session.submit(name, false, row_id, origin.call, &values), false);
        }
        let ([x, y, z], [width, height, depth]) = (packet.grid(), packet.workgroup.map(u64::from));
        let [vector, accumulation, scalar] = kernel.registers.map(u64::from);
        let (lds, scratch, wave) =
            (packet.lds_bytes.into(), packet.scratch_bytes.into(), kernel.wave_size.into());
        let values =
            [x, y, z, width, height, depth, lds, scratch, vector, accumulation, scalar, wave];
        (session.submit(kernel.name, true, &mut row_id, origin.call, &values), true)
    }
}

/// Runs `submit`, and checks that the tool which hooks the doorbell left the packets at `indices` alone.
#[cold]
fn check_submission(address: u64, indices: Range<u64>, submit: impl FnOnce()) -> SignalCheck {
    let ring = RingBuffer::at(address);
    let read_identities = || indices.clone().map(|index| ring.identity_at(index));
    let before: Vec<DispatchIdentity> = read_identities().collect();
    submit();
    let is_unchanged =
        RingBuffer::at(address).hardware_write_index == indices.end && read_identities().eq(before);
    if is_unchanged { SignalCheck::Confirmed } else { SignalCheck::Unconfirmed }
}

impl State {
    /// Returns the index up to which packets may be published, given the program's `write_index`.
    #[inline]
    fn update_limit(&mut self, write_index: u64, is_doorbell: bool) -> u64 {
        if is_doorbell {
            self.doorbell_index = write_index;
        }
        self.doorbell_index.min(write_index)
    }

    #[inline]
    fn origin_of(&mut self, index: u64) -> Option<Origin> {
        while self.reservations.front().is_some_and(|(slots, _)| slots.end <= index) {
            self.reservations.pop_front();
        }
        let (slots, origin) = self.reservations.front()?;
        slots.contains(&index).then_some(*origin)
    }

    #[inline]
    fn write_index(&mut self, session: &Session) -> Option<u64> {
        let index = self.held_back.as_mut()?;
        let real = call(LOAD_WRITE_INDEX, [self.address]);
        if real > index.gpus {
            session.lose("packets were put in a queue without a call to ROCr", real - index.gpus);
            *index = WriteIndex { programs: index.programs.max(real), gpus: real };
        }
        Some(index.programs)
    }
}
