//! The union of many intervals, which arrive roughly in order, in bounded memory.
//!
//! Recent intervals are kept as they are. Older ones are pooled into coarse spans that remember how
//! much of them is covered, so the total stays exact unless a very late interval lands in one.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
struct Span {
    start: u64,
    end: u64,
    covered: u64,
}

impl Span {
    fn solid(start: u64, end: u64) -> Self {
        Self { start, end, covered: end - start }
    }

    fn is_solid(&self) -> bool {
        self.covered == self.end - self.start
    }

    fn covered_in(&self, start: u64, end: u64) -> u64 {
        let overlap = end.min(self.end).saturating_sub(start.max(self.start));
        if overlap == 0 || self.is_solid() {
            return overlap;
        }
        let length = (self.end - self.start).max(1);
        (u128::from(self.covered) * u128::from(overlap) / u128::from(length)) as u64
    }
}

pub struct Coverage {
    spans: Vec<Span>,
    capacity: usize,
    is_estimate: bool,
}

/// A [`Coverage`] that has all its intervals.
pub struct Covered {
    spans: Vec<Span>,
    pub is_estimate: bool,
}

impl Coverage {
    /// It stays exact while no interval comes later than about `capacity / 2` others.
    pub fn new(capacity: usize) -> Self {
        Self { spans: Vec::new(), capacity, is_estimate: false }
    }

    #[inline]
    pub fn add(&mut self, start: u64, end: u64) {
        if let Some(last) = self.spans.last_mut()
            && (last.start..=last.end).contains(&start)
            && last.is_solid()
        {
            *last = Span::solid(last.start, last.end.max(end));
            return;
        }
        if self.spans.len() == self.capacity {
            self.make_room();
        }
        self.spans.push(Span::solid(start, end));
    }

    /// For intervals that come after those that they enclose. It keeps the spans sorted.
    #[inline]
    pub fn add_enclosing(&mut self, start: u64, end: u64) {
        while self.spans.pop_if(|last| start <= last.start && last.end <= end).is_some() {}
        self.add(start, end);
    }

    pub fn finish(mut self) -> Covered {
        self.merge();
        Covered { spans: self.spans, is_estimate: self.is_estimate }
    }

    fn merge(&mut self) {
        self.spans.sort_by_key(|span| span.start);
        self.spans.dedup_by(|next, last| {
            if next.start >= last.end {
                return false;
            }
            if last.is_solid() && (next.is_solid() || next.end <= last.end) {
                *last = Span::solid(last.start, last.end.max(next.end));
                return true;
            }
            self.is_estimate |= next.start > last.start || next.end < last.end || !next.is_solid();
            if next.is_solid() && next.end >= last.end {
                (last.covered, last.end) = (last.covered_in(last.start, next.start), next.start);
                return false;
            }
            // Where both have gaps, take them to be independent.
            let overlap = last.end.min(next.end) - next.start;
            let both = u128::from(last.covered_in(next.start, next.end))
                * u128::from(next.covered_in(last.start, last.end))
                / u128::from(overlap.max(1));
            last.end = last.end.max(next.end);
            let added = next.covered.saturating_sub(both as u64);
            last.covered = last.covered.saturating_add(added).min(last.end - last.start);
            true
        });
    }

    #[cold]
    fn make_room(&mut self) {
        self.merge();
        let old = self.spans.len().saturating_sub(self.capacity / 2);
        if old <= self.capacity / 8 {
            return;
        }
        let (from, to) = (self.spans[0].start, self.spans[old - 1].end);
        let width = (to - from).div_ceil(self.capacity as u64 / 16);
        let mut pooled = 0;
        for index in 1..old {
            let (next, last) = (self.spans[index], &mut self.spans[pooled]);
            if next.end - last.start <= width {
                (last.end, last.covered) = (next.end, last.covered + next.covered);
            } else {
                pooled += 1;
                self.spans[pooled] = next;
            }
        }
        self.spans.drain(pooled + 1..old);
    }
}

impl Covered {
    pub fn total(&self) -> u64 {
        self.spans.iter().map(|span| span.covered).sum()
    }

    /// From the first start to the last end.
    pub fn extent(&self) -> Option<Range<u64>> {
        Some(self.spans.first()?.start..self.spans.last()?.end)
    }

    pub fn uncovered_in(&self, range: &Range<u64>) -> u64 {
        let covered = self.spans.iter().map(|span| span.covered_in(range.start, range.end));
        (range.end - range.start).saturating_sub(covered.sum())
    }

    /// The percentage covered in each of `bins` equal parts of the extent, with each part's start.
    pub fn history(&self, bins: u64) -> Vec<(u64, u64)> {
        let Some(extent) = self.extent() else { return Vec::new() };
        let width = (extent.end - extent.start) / bins + 1;
        let mut covered = vec![0; bins as usize];
        for span in &self.spans {
            for bin in (span.start - extent.start) / width..=(span.end - extent.start) / width {
                let start = extent.start + bin * width;
                covered[bin as usize] += span.covered_in(start, start.saturating_add(width));
            }
        }
        let percentage = |ns: u64| (ns as f64 * 100.0 / width as f64).round() as u64;
        let starts = (extent.start..extent.end).step_by(width as usize);
        let mut history: Vec<_> = starts.zip(covered.into_iter().map(percentage)).collect();
        history.dedup_by_key(|point| point.1);
        history.push((extent.end, 0));
        history
    }

    pub fn longest_gap_in(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let gaps = self.spans.windows(2).map(|pair| pair[0].end..pair[1].start);
        gaps.filter(|gap| range.contains(&gap.start)).max_by_key(|gap| gap.end - gap.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(intervals: &[(u64, u64)], capacity: usize) -> (Covered, u64) {
        let mut coverage = Coverage::new(capacity);
        let mut ticks = vec![false; intervals.iter().map(|it| it.1).max().unwrap() as usize];
        for &(start, end) in intervals {
            coverage.add(start, end);
            assert!(coverage.spans.len() <= capacity);
            ticks[start as usize..end as usize].fill(true);
        }
        (coverage.finish(), ticks.iter().filter(|&&tick| tick).count() as u64)
    }

    fn nearly_in_order(seed: u64) -> Vec<(u64, u64)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let interval = |step: u64| {
            let start = step * 10 + random.u64(..300);
            (start, start + random.u64(..12))
        };
        (0..5000).map(interval).collect()
    }

    #[test]
    fn the_union_is_exact_for_intervals_nearly_in_order() {
        for seed in 0..20 {
            let (covered, expected) = check(&nearly_in_order(seed), 128);
            assert_eq!((covered.total(), covered.is_estimate), (expected, false), "seed {seed}");
        }
    }

    #[test]
    fn very_late_intervals_give_a_close_estimate_that_says_so() {
        for seed in 0..20 {
            let late = [nearly_in_order(seed), vec![(10_000, 30_000)], nearly_in_order(seed + 99)];
            let (covered, expected) = check(&late.concat(), 512);
            assert!(covered.is_estimate);
            assert!(covered.total().abs_diff(expected) < expected / 20, "seed {seed}");
        }
    }
}
