//! Finds a queue by its address or its doorbell, without a lock.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::queue::{Queue, Tracing};
use crate::rocr::{RingBuffer, Signal};

/// More than the driver lets a process have at once.
const CAPACITY: usize = 2048;

#[derive(Default)]
struct Entry {
    /// 0 while the entry is free.
    address: AtomicU64,
    /// `None` for a queue that was looked at and is not ours to trace.
    queue: OnceLock<Option<&'static Queue>>,
    /// If `address` is another handle of a traced hardware queue: the index of its entry, plus 1.
    /// Counted queues are such handles, and must share one write index.
    alias_of: AtomicUsize,
}

pub struct Registry {
    entries: Box<[Entry]>,
    used: AtomicUsize,
    adding: Mutex<()>,
}

impl Registry {
    pub fn new() -> Self {
        let entries = (0..CAPACITY).map(|_| Entry::default()).collect();
        Self { entries, used: AtomicUsize::new(0), adding: Mutex::new(()) }
    }

    #[inline]
    fn used(&self) -> impl Iterator<Item = &Entry> {
        self.entries[..self.used.load(Acquire)].iter()
    }

    #[inline]
    fn entry(&self, address: u64) -> Option<&Entry> {
        self.used().find(|entry| address != 0 && entry.address.load(Acquire) == address)
    }

    /// `None` for a queue that has not been seen, and `Some(None)` for one that is not traced.
    #[inline]
    pub fn find(&self, address: u64) -> Option<Option<&'static Queue>> {
        let entry = self.entry(address)?;
        match entry.alias_of.load(Acquire).checked_sub(1) {
            Some(index) => self.entries[index].queue.get().copied(),
            None => entry.queue.get().copied(),
        }
    }

    /// Destroyed ones too, which have nothing in flight.
    #[inline]
    pub fn queues(&self) -> impl Iterator<Item = &'static Queue> {
        self.used().filter_map(|entry| *entry.queue.get()?)
    }

    /// Notes a queue, and traces it if told how. One that is already known stays as it is.
    pub fn add(&self, address: u64, traced: Option<Tracing>) -> Option<&'static Queue> {
        let _adding = self.adding.lock();
        if let Some(known) = self.find(address) {
            return known;
        }
        let primary = traced.and_then(|_| self.find_by_doorbell(RingBuffer::at(address).doorbell));
        let traced = traced.filter(|_| primary.is_none());
        let gpu = traced.map(|tracing| tracing.gpu.index);
        let fits = |queue: &Option<&Queue>| queue.map(|queue| queue.gpu.index) == gpu;
        let (index, entry) = self.entries.iter().enumerate().find(|(_, entry)| {
            entry.address.load(Acquire) == 0 && entry.queue.get().is_none_or(fits)
        })?;
        let queue = *entry.queue.get_or_init(|| Some(Box::leak(Box::new(Queue::new(traced?.gpu)))));
        if let Some((queue, tracing)) = queue.zip(traced) {
            queue.open(address, tracing);
        }
        entry.alias_of.store(primary.map_or(0, |index| index + 1), Release);
        entry.address.store(address, Release);
        self.used.fetch_max(index + 1, Release);
        self.find(address)?
    }

    /// The index of the entry whose queue has its write index held back behind `doorbell`.
    fn find_by_doorbell(&self, doorbell: Signal) -> Option<usize> {
        let has_doorbell = |queue: &Queue| queue.doorbell.load(Acquire) == doorbell.0;
        self.used().position(|entry| entry.queue.get().copied().flatten().is_some_and(has_doorbell))
    }

    /// Removes the handle `address` and returns true, if its queue has another one.
    pub fn remove_if_shared(&self, address: u64) -> bool {
        let _adding = self.adding.lock();
        let Some(index) = self.used().position(|it| it.address.load(Acquire) == address) else {
            return false;
        };
        let entry = &self.entries[index];
        if entry.alias_of.load(Acquire) != 0 {
            entry.address.store(0, Release);
            return true;
        }
        let is_alias =
            |it: &&Entry| it.alias_of.load(Acquire) == index + 1 && it.address.load(Acquire) != 0;
        let (Some(alias), Some(Some(queue))) = (self.used().find(is_alias), entry.queue.get())
        else {
            return false;
        };
        let remaining_handle = alias.address.load(Acquire);
        queue.set_handle(remaining_handle);
        entry.address.store(remaining_handle, Release);
        alias.address.store(0, Release);
        true
    }

    pub fn remove(&self, address: u64) {
        self.entry(address).inspect(|entry| entry.address.store(0, Release));
    }
}
