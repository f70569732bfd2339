//! The thread that lets held dispatches go while the program is not calling ROCr.

use std::sync::OnceLock;
use std::thread::{self, Thread};
use std::time::Duration;

use super::turns::Holding;
use crate::session::Session;

/// The driver has few interrupts to give, and one would cost more than this.
const POLL: Duration = Duration::from_micros(50);
const PROBE_POLL: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Keeper {
    started: OnceLock<Result<(), String>>,
    thread: OnceLock<Thread>,
}

impl Keeper {
    pub fn start(&self, session: &'static Session) -> Result<(), String> {
        let spawn = || {
            prof_abi::spawn_unsignalled("prof-counters".into(), || keep(session))
                .map_err(|error| format!("prof could not start a thread ({error})"))
        };
        self.started.get_or_init(spawn).clone()
    }

    pub fn wake(&self) {
        self.thread.get().into_iter().for_each(Thread::unpark);
    }
}

fn keep(session: &Session) {
    let Some(request) = &session.counters else { return };
    request.keeper.thread.get_or_init(thread::current);
    let watch = || {
        session.catch_up();
        session.countings().filter_map(|gpu| gpu.watch(session, request.timeout)).min()
    };
    loop {
        match session.guard(|| session.while_open(watch)) {
            Some(Some(Some(Holding::ForQueue))) => thread::sleep(POLL),
            Some(Some(Some(Holding::ForProbe))) => thread::sleep(PROBE_POLL),
            Some(Some(None)) => thread::park(),
            // The exit handler has taken over.
            Some(None) => return,
            None => return request.stop(session),
        }
    }
}
