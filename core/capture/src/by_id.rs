//! A map from the ids of definitions, which a run counts up from 1.

use rustc_hash::FxHashMap;

/// A larger id is rare, or damage, and must not size a table.
const DENSE: usize = 1 << 16;

pub struct ById<T> {
    dense: Vec<Option<T>>,
    sparse: FxHashMap<u32, T>,
}

impl<T> Default for ById<T> {
    fn default() -> Self {
        Self { dense: Vec::new(), sparse: FxHashMap::default() }
    }
}

impl<T> ById<T> {
    pub fn insert(&mut self, id: u32, value: T) {
        match id as usize {
            place @ ..DENSE => {
                self.dense.resize_with(self.dense.len().max(place + 1), || None);
                self.dense[place] = Some(value);
            }
            _ => _ = self.sparse.insert(id, value),
        }
    }

    #[inline(always)]
    pub fn get(&self, id: u32) -> Option<&T> {
        match self.dense.get(id as usize) {
            Some(entry) => entry.as_ref(),
            None => self.get_sparse(id),
        }
    }

    #[inline(never)]
    fn get_sparse(&self, id: u32) -> Option<&T> {
        self.sparse.get(&id)
    }

    pub fn last_id(&self) -> u32 {
        self.sparse.keys().copied().max().unwrap_or(self.dense.len() as u32)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.dense.iter().flatten().chain(self.sparse.values())
    }
}
