//! Each thread's own chunk.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use prof_abi::IgnoreRaces;
use prof_spool::events::Encoder;
use prof_spool::{ChunkWriter, Shortage, Stream};

use crate::run::Run;
use crate::sys;

/// While the spool has no room, asking again for every event would slow the program.
const EVENTS_BETWEEN_RETRIES: u32 = 256;

pub type Events = Encoder<ChunkWriter<'static>>;

struct Writer {
    events: Events,
    /// Why there is no chunk, and how many more events to drop before asking again.
    starved: Option<(Shortage, u32)>,
}

impl Writer {
    const fn new() -> Self {
        Self { events: Encoder::new(), starved: None }
    }

    #[cold]
    fn next_chunk(&mut self, run: &'static Run) -> bool {
        let shortage = match self.starved {
            Some((shortage, left @ 1..)) => (shortage, left - 1),
            _ => match self.claim(run) {
                Ok(()) => return true,
                Err(shortage) => (shortage, EVENTS_BETWEEN_RETRIES),
            },
        };
        self.starved = Some(shortage);
        run.spool.control().count_lost(shortage.0);
        // Open calls still end in the old chunk. Otherwise it is better recycled.
        if self.events.depth() == 0 {
            seal(self.events.take_output());
        }
        false
    }

    fn claim(&mut self, run: &'static Run) -> Result<(), Shortage> {
        let _errno = sys::KeepErrno::new();
        let _ignore_races = IgnoreRaces::begin();
        let process = run.definitions().flush(run)?;
        let chunk = run.spool.claim(Stream::Events, process, sys::thread_id())?;
        let serial = chunk.serial();
        seal(self.events.start(chunk, serial, run.ticker.now(), &sys::thread_name()));
        self.starved = None;
        run.thread_exit.arm();
        Ok(())
    }
}

fn seal(chunk: Option<ChunkWriter>) {
    if let Some(chunk) = chunk {
        chunk.seal();
    }
}

thread_local! {
    // No destructor of Rust's: runtimes are still called from other destructors after it would run.
    static WRITER: ManuallyDrop<RefCell<Writer>> = const { ManuallyDrop::new(RefCell::new(Writer::new())) };
}

/// `None` only in a signal handler that interrupted the recorder.
#[inline(always)]
fn with_writer<T>(work: impl FnOnce(&mut Writer) -> Option<T>) -> Option<T> {
    WRITER.try_with(|writer| work(&mut *writer.try_borrow_mut().ok()?)).ok()?
}

/// For what needs no room: ending a call, or looking at the open ones.
#[inline(always)]
pub fn with_events<T>(work: impl FnOnce(&mut Events) -> T) -> Option<T> {
    with_writer(|writer| Some(work(&mut writer.events)))
}

/// Runs `write` with room for one record, or counts the event as lost.
#[inline(always)]
pub fn record<T>(run: &'static Run, write: impl FnOnce(&mut Events) -> T) -> Option<T> {
    with_writer(|writer| {
        (writer.events.has_room() || writer.next_chunk(run)).then(|| write(&mut writer.events))
    })
}

fn reset() -> Option<ChunkWriter<'static>> {
    with_writer(|writer| std::mem::replace(writer, Writer::new()).events.take_output())
}

pub extern "C" fn retire(_: *mut std::ffi::c_void) {
    seal(reset());
}

pub fn forget_chunk() {
    reset();
}
