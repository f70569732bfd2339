//! A map from work ids, for ids that rise one by one and mostly leave again soon.

use rustc_hash::FxHashMap;

const RECENT: usize = 1 << 11;

/// Recent entries lie in order in a ring, where finding one costs no cache miss.
pub struct Outstanding<T> {
    recent: Vec<Option<(u64, T)>>,
    older: FxHashMap<u64, T>,
}

impl<T> Default for Outstanding<T> {
    fn default() -> Self {
        Self { recent: Vec::new(), older: FxHashMap::default() }
    }
}

impl<T> Outstanding<T> {
    /// Values are made, used and dropped where they lie: moving them would cost more than all the rest.
    #[inline(always)]
    pub fn insert_with(&mut self, work: u64, make: impl FnOnce() -> T) {
        let place = work as usize % RECENT;
        if self.recent.get(place).is_none_or(Option::is_some) {
            self.clear(place);
        }
        self.recent[place].get_or_insert_with(|| (work, make()));
    }

    #[inline(never)]
    fn clear(&mut self, place: usize) {
        self.recent.resize_with(self.recent.len().max(place + 1), || None);
        self.older.extend(self.recent[place].take());
    }

    #[inline(always)]
    pub fn get_mut(&mut self, work: u64) -> Option<&mut T> {
        match self.recent.get_mut(work as usize % RECENT) {
            Some(Some((own, value))) if *own == work => Some(value),
            _ if self.older.is_empty() => None,
            _ => self.older.get_mut(&work),
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, work: u64) {
        match self.recent.get_mut(work as usize % RECENT) {
            Some(entry) if entry.as_ref().is_some_and(|entry| entry.0 == work) => *entry = None,
            _ => _ = self.older.remove(&work),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&u64, &T)> {
        self.recent.iter().flatten().map(|(work, value)| (work, value)).chain(&self.older)
    }
}
