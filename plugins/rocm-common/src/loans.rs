//! The program's signals that we still have to read.
//!
//! A signal holds one pair of times. While it is lent to one piece of work, any other that the program
//! gives it to gets a signal of ours, and the decrement is relayed from ROCr's interrupt thread.
//! This table is locked after a lane, never before.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::lane::{Lane, SIGNAL_DESTROYED};
use crate::rocr::Signal;
use crate::session::Session;

#[derive(Clone, Copy, Default)]
struct Loan {
    borrower: Option<&'static Lane>,
    relays: usize,
}

#[derive(Default)]
pub struct Loans {
    count: AtomicUsize,
    by_signal: Mutex<FxHashMap<Signal, Loan>>,
}

impl Loans {
    fn update<T>(&self, signal: Signal, change: impl FnOnce(&mut Loan) -> T) -> T {
        let mut loans = self.by_signal.lock();
        let loan = loans.entry(signal).or_default();
        let result = change(loan);
        if loan.borrower.is_none() && loan.relays == 0 {
            loans.remove(&signal);
        }
        self.count.store(loans.len(), SeqCst);
        result
    }

    fn get(&self, signal: Signal) -> Option<Loan> {
        (self.count.load(SeqCst) != 0).then(|| self.by_signal.lock().get(&signal).copied())?
    }

    /// True if `signal` is in use, and so must be relayed. If not, it is lent to `borrower`.
    pub fn borrow_or_relay(
        &self,
        session: &Session,
        signal: Signal,
        borrower: Option<&'static Lane>,
    ) -> bool {
        match self.get(signal) {
            Some(Loan { borrower: Some(lane), .. }) => lane.settle(session, signal),
            None if borrower.is_none() => return false,
            _ => {}
        }
        self.update(signal, |loan| {
            let is_in_use = loan.borrower.is_some() || loan.relays != 0;
            loan.relays += usize::from(is_in_use);
            loan.borrower = if is_in_use { loan.borrower } else { borrower };
            is_in_use
        })
    }

    pub fn give_back(&self, signal: Signal) {
        self.update(signal, |loan| loan.borrower = None);
    }

    /// Passes the end of the work that carried `ours` on to the program's signal.
    pub fn relay(&self, session: &Session, ours: Signal, theirs: Signal) {
        match self.get(theirs) {
            Some(Loan { borrower: Some(lane), .. }) => {
                self.end_relay(theirs);
                lane.relay(session, ours, theirs);
            }
            // The loan ends first: the program may use the signal again as soon as it is decremented.
            Some(_) => {
                ours.copy_times_to(theirs);
                self.end_relay(theirs);
                theirs.decrement();
            }
            // The program has destroyed it.
            None => {}
        }
        ours.destroy();
    }

    pub fn end_relay(&self, signal: Signal) {
        self.update(signal, |loan| loan.relays = loan.relays.saturating_sub(1));
    }

    /// The program is about to destroy `signal`.
    pub fn recall(&self, session: &Session, signal: Signal) {
        let Some(loan) = self.get(signal) else { return };
        let work = loan.borrower.and_then(|lane| lane.abandon(session, signal));
        session.lose_times(work, SIGNAL_DESTROYED);
        self.update(signal, |loan| *loan = Loan::default());
    }
}
