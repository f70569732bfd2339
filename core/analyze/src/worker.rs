//! Events come in one stream, so a second core is used by passing batches on to it.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

/// A thread that takes batches, and hands each back to be filled again.
pub struct Worker<T, R = ()> {
    full: Option<SyncSender<T>>,
    spent: Receiver<T>,
    thread: Option<JoinHandle<io::Result<R>>>,
}

/// The worker's side: gives the next batch to a closure, until there are no more.
pub struct Batches<T> {
    full: Receiver<T>,
    spent: SyncSender<T>,
}

impl<T> Batches<T> {
    pub fn for_each(self, mut take: impl FnMut(&mut T) -> io::Result<()>) -> io::Result<()> {
        for mut batch in self.full {
            take(&mut batch)?;
            let _ = self.spent.try_send(batch);
        }
        Ok(())
    }
}

impl<T: Send + 'static, R: Default + Send + 'static> Worker<T, R> {
    pub fn start(work: impl FnOnce(Batches<T>) -> io::Result<R> + Send + 'static) -> Self {
        let ((full, to_take), (taken, spent)) = (sync_channel(1), sync_channel(2));
        let thread = std::thread::spawn(|| work(Batches { full: to_take, spent: taken }));
        Self { full: Some(full), spent, thread: Some(thread) }
    }

    /// Swaps `batch` for a spent one, or else a `new` one.
    pub fn send(&mut self, batch: &mut T, new: impl FnOnce() -> T) -> io::Result<()> {
        let batch = std::mem::replace(batch, self.spent.try_recv().unwrap_or_else(|_| new()));
        match self.full.as_ref().map(|full| full.send(batch)) {
            Some(Ok(())) => Ok(()),
            _ => self.finish().map(drop),
        }
    }

    pub fn finish(&mut self) -> io::Result<R> {
        self.full = None;
        let joined = self.thread.take().map_or_else(|| Ok(Ok(R::default())), JoinHandle::join);
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
