//! The queues and libraries whose work some plugin records. Asked on hot paths, so it takes no lock.

use std::sync::OnceLock;

/// A list that only grows. It stays short: plugins claim whole libraries where they can.
#[derive(Default)]
pub struct Claims(OnceLock<(u64, Box<Claims>)>);

impl Claims {
    pub fn add(&self, resource: u64) {
        let mut link = self;
        loop {
            match link.0.get_or_init(|| (resource, Box::default())) {
                (claimed, _) if *claimed == resource => return,
                (_, next) => link = next,
            }
        }
    }

    pub fn contains(&self, resource: u64) -> bool {
        std::iter::successors(self.0.get(), |(_, next)| next.0.get())
            .any(|(claimed, _)| *claimed == resource)
    }
}
