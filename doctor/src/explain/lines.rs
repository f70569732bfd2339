//! Turns the bytes of a log into clean lines, in bounded memory.

use std::io::{self, BufRead, Read};

/// A longer line is taken in pieces, which overlap so that no message is cut in two.
const LONGEST_PIECE: u64 = 1 << 16;
const OVERLAP: usize = 1024;

/// Calls `visit` with each line's number and its text: without colour codes, control characters and
/// stray bytes, and with one space for each run of white space. ASCII in UTF-16 comes out as well.
pub fn for_each(mut log: impl BufRead, mut visit: impl FnMut(u64, &[u8])) -> io::Result<()> {
    let (mut raw, mut clean, mut number) = (Vec::new(), Vec::new(), 1);
    while log.by_ref().take(LONGEST_PIECE).read_until(b'\n', &mut raw)? > 0 {
        let text = raw.trim_ascii();
        let plain = text.iter().fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte));
        clean.clear();
        if plain {
            clean.extend_from_slice(text);
        } else {
            let valid: String = text.utf8_chunks().map(|chunk| chunk.valid()).collect();
            let visible = anstream::adapter::strip_str(&valid).flat_map(str::chars);
            let spaced: String = visible.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
            clean.extend_from_slice(spaced.as_bytes());
        }
        clean.dedup_by(|next, previous| (*next, *previous) == (b' ', b' '));
        visit(number, clean.trim_ascii());
        if raw.ends_with(b"\n") {
            number += 1;
            raw.clear();
        } else {
            raw.drain(..raw.len().saturating_sub(OVERLAP));
        }
    }
    Ok(())
}
