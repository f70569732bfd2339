//! A GPU, and how it appears in the capture: its number, its clock and its rows.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::Mutex;
use prof_abi::{Correlation, DeviceClock, DeviceId, QueueId};
use rustc_hash::FxHashMap;

use crate::counting::Counting;
use crate::lane::Lane;
use crate::rocr::queries;
use crate::session::Session;

pub struct Gpu {
    /// Its place among the GPUs that ROCr shows.
    pub index: u32,
    /// Such as `gfx90a`.
    pub target: String,
    /// Such as `GPU-0123456789abcdef`.
    pub uuid: String,
    pub(crate) agent: u64,
    pub(crate) copies: Lane,
    counting: OnceLock<Option<Counting>>,
    device: OnceLock<&'static Device>,
}

/// A row of the timeline.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Row {
    Stream(u64),
    Queue(u64),
    Copies,
}

struct RowState {
    id: QueueId,
    last_transfer: Correlation,
}

/// Outlives `hsa_shut_down`, so that a GPU is one device however often ROCr starts.
struct Device {
    id: DeviceId,
    clock: DeviceClock,
    rows: Mutex<FxHashMap<Row, RowState>>,
}

pub fn is_device_memory(address: u64) -> bool {
    let gpu = |agent| Session::current()?.gpu(agent);
    Session::current().and_then(|_| queries::memory_owner(address)).and_then(gpu).is_some()
}

impl Gpu {
    pub(crate) fn all() -> Vec<Self> {
        let agents = queries::agents().into_iter().filter(|&agent| queries::is_gpu(agent));
        let describe = |(index, agent)| Self {
            index,
            target: queries::agent_text(agent, queries::AGENT_TARGET),
            uuid: queries::agent_text(agent, queries::AGENT_UUID),
            agent,
            copies: Lane::new(index),
            counting: OnceLock::new(),
            device: OnceLock::new(),
        };
        (0..).zip(agents).map(describe).collect()
    }

    /// Comes before its first queue is used.
    pub(crate) fn prepare_counting(&self, session: &'static Session) {
        self.counting.get_or_init(|| Counting::new(session, self));
    }

    #[inline]
    pub(crate) fn counting(&self) -> Option<&Counting> {
        self.counting.get()?.as_ref()
    }

    /// Declared on first use, so that idle GPUs stay out of the capture.
    fn device(&self, session: &Session) -> &'static Device {
        static DEVICES: Mutex<BTreeMap<u32, &Device>> = Mutex::new(BTreeMap::new());
        self.device.get_or_init(|| {
            let number = session.layer.device_number(self);
            let device = *DEVICES.lock().entry(number).or_insert_with(|| {
                let name = match queries::agent_text(self.agent, queries::AGENT_PRODUCT) {
                    product if product.is_empty() => self.target.clone(),
                    product => format!("{product} ({})", self.target),
                };
                let id = session.recorder.device(session.kinds.backend, number, &name);
                Box::leak(Box::new(Device {
                    id,
                    clock: DeviceClock::new(id),
                    rows: Mutex::default(),
                }))
            });
            sample_clock(session, device);
            device
        })
    }

    pub(crate) fn sample_clock(&self, session: &Session) {
        if let Some(device) = self.device.get() {
            sample_clock(session, device);
        }
    }

    fn with_row<T>(&self, session: &Session, row: Row, work: impl FnOnce(&mut RowState) -> T) -> T {
        let device = self.device(session);
        let mut rows = device.rows.lock();
        work(rows.entry(row).or_insert_with(|| {
            let label = match row {
                // HIP's null stream, and `hipStreamPerThread`.
                Row::Stream(0) => "default stream".into(),
                Row::Stream(2) => "per-thread stream".into(),
                Row::Stream(handle) => format!("stream {handle:#x}"),
                Row::Queue(id) => format!("queue {id}"),
                Row::Copies => "copies".into(),
            };
            RowState {
                id: session.recorder.queue(device.id, &label),
                last_transfer: Correlation(0),
            }
        }))
    }

    pub(crate) fn row(&self, session: &Session, row: Row) -> QueueId {
        self.with_row(session, row, |state| state.id)
    }

    /// A runtime may do one copy in several pieces. True for the first that a call puts on a row.
    pub(crate) fn is_first_piece(&self, session: &Session, row: Row, call: Correlation) -> bool {
        self.with_row(session, row, |state| {
            std::mem::replace(&mut state.last_transfer, call) != call
        })
    }
}

/// ROCr turns a GPU's ticks into its system clock, drift included, so that is the clock to tie.
fn sample_clock(session: &Session, device: &Device) {
    let read = |_| Some((session.recorder.now_ns(), session.to_ns(queries::system_ticks()?)));
    // The first reading after a sleep is slow, and a thread can be stopped in the middle of any.
    let best =
        (0..4).filter_map(read).max_by_key(|&(host, system)| host.wrapping_sub(system) as i64);
    if let Some((host_ns, system_ns)) = best {
        device.clock.observe(session.recorder, system_ns, host_ns);
    }
}
