//! The key of a table of the program's objects.

use crate::api::Handle;

/// A handle or address that a leak detector does not take for a pointer, so that our tables do not hide
/// the program's leaks. Keys sort as their addresses do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(usize);

const TOP_BIT: usize = 1 << (usize::BITS - 1);

impl Key {
    #[inline]
    pub fn new(handle: Handle) -> Self {
        Self(handle ^ TOP_BIT)
    }

    pub fn address(self) -> usize {
        self.0 ^ TOP_BIT
    }
}
