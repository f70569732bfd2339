//! Reads glibc's `ld.so.cache`.

use super::binary::{LONGEST_NAME, MOST_NAMES, text};

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const COUNT_AT: usize = 20;
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;

/// The files listed for `name`, for every architecture, in the loader's order.
pub fn paths(cache: &[u8], name: &str) -> Vec<String> {
    // Before glibc 2.32 a table in an older format comes first.
    let Some(start) = memchr::memmem::find(cache, MAGIC) else { return Vec::new() };
    let cache = &cache[start..];
    let number = |bytes: &[u8], at: usize| {
        Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
    };
    let wanted = [name.as_bytes(), b"\0"].concat();
    let is_named = |entry: &&[u8]| {
        let key = number(entry, 4).and_then(|at| cache.get(at..)?.get(..wanted.len()));
        // Most names differ in length, which one byte tells.
        key.is_some_and(|key| key.last() == Some(&0) && key == wanted)
    };
    let (entries, _) = cache.get(HEADER_SIZE..).unwrap_or_default().as_chunks::<ENTRY_SIZE>();
    entries
        .iter()
        .map(|entry| entry.as_slice())
        .take(number(cache, COUNT_AT).unwrap_or(0))
        .filter(is_named)
        .take(MOST_NAMES)
        .filter_map(|entry| text(cache, number(entry, 8)? as u64, LONGEST_NAME).map(String::from))
        .collect()
}
