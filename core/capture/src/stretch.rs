//! Reads a clock's [`Line`] with one multiplication, for times that come close together.

use crate::clock::Line;

/// A few milliseconds, over which a line bends by no more than nanoseconds.
const BITS: u32 = 22;

/// The straight piece between the line's values at two multiples of `1 << BITS`.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    line: &'a Line,
    number: u64,
    start_ns: u64,
    length_ns: u64,
}

impl<'a> Stretch<'a> {
    pub fn new(line: &'a Line) -> Self {
        Self { line, number: u64::MAX, start_ns: 0, length_ns: 0 }
    }

    /// A line with no points leaves times as they are.
    #[inline(always)]
    pub fn map(&mut self, time: u64) -> u64 {
        if time >> BITS != self.number && !self.move_to(time >> BITS) {
            return self.line.map(time).unwrap_or(time);
        }
        self.start_ns + (((time & ((1 << BITS) - 1)) * self.length_ns) >> BITS)
    }

    /// False where the line is cut off at an end of the host's clock, or absurdly steep.
    #[cold]
    fn move_to(&mut self, number: u64) -> bool {
        let at = |number: u64| self.line.map(number.checked_mul(1 << BITS)?);
        let ends = at(number).zip(at(number + 1)).filter(|ends| ends.0 > 0 && ends.1 < u64::MAX);
        let Some((start_ns, end_ns)) = ends else {
            return false;
        };
        let Some(length_ns @ ..0x100_0000_0000) = end_ns.checked_sub(start_ns) else {
            return false;
        };
        *self = Self { line: self.line, number, start_ns, length_ns };
        true
    }
}

#[cfg(test)]
mod tests {
    use prof_spool::Anchor;

    use super::*;

    #[test]
    fn it_agrees_with_the_line() {
        let anchors = [(0, 1000), (3_000_000_000, 1_000_001_000), (9_000_000_000, 3_000_002_000)];
        let line =
            Line::through_anchors(anchors.into_iter().map(|(ticks, ns)| Anchor { ticks, ns }));
        let (mut stretch, mut random) = (Stretch::new(&line), fastrand::Rng::with_seed(1));
        for time in (0..100_000).map(|step| step * 100_000 + random.u64(..10_000_000)) {
            assert!(stretch.map(time).abs_diff(line.map(time).unwrap()) <= 2, "at {time}");
        }
    }
}
