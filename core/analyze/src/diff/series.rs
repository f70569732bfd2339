//! A sequence of durations as the sums of consecutive blocks, in bounded memory.

/// Consecutive durations are autocorrelated, so variance is estimated from blocks of them.
const MAX_BLOCK_COUNT: usize = 32;
/// The median or the scatter of fewer blocks is too uncertain to lower an estimate.
const MIN_BLOCK_COUNT: usize = 8;
/// The standard error of a median, times the root of the count, in median absolute deviations.
const MEDIAN_ERROR_FACTOR: f64 = 1.86;

#[derive(Clone, Debug, Default)]
pub struct Series {
    block_sums: Vec<u64>,
    /// Each block but the last holds `1 << block_shift` durations.
    block_shift: u32,
    count: u64,
}

impl Series {
    #[inline]
    pub fn add(&mut self, duration_ns: u64) {
        if (self.count >> self.block_shift) as usize == self.block_sums.len() {
            self.start_block();
        }
        let last_index = self.block_sums.len() - 1;
        self.block_sums[last_index] = self.block_sums[last_index].saturating_add(duration_ns);
        self.count += 1;
    }

    #[cold]
    fn start_block(&mut self) {
        if self.block_sums.len() == MAX_BLOCK_COUNT {
            let pairs = self.block_sums.as_chunks().0.iter();
            self.block_sums = pairs.map(|&[first, second]| first.saturating_add(second)).collect();
            self.block_shift += 1;
        }
        self.block_sums.push(0);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn total_ns(&self) -> f64 {
        self.block_sums.iter().map(|&sum| sum as f64).sum()
    }

    /// The sum of the first `length` durations, interpolated within a block.
    fn sum_prefix(&self, length: f64) -> f64 {
        let sums = (0u64..).zip(&self.block_sums).map(|(index, &sum)| {
            let [start, end] =
                [index, index + 1].map(|index| (index << self.block_shift).min(self.count) as f64);
            sum as f64 * ((length - start) / (end - start)).clamp(0.0, 1.0)
        });
        sums.sum()
    }

    /// The share of each block in the sum of the first `length` durations. `edges` are fractions of
    /// `length`. An empty series is uniform.
    fn compute_shares(&self, length: u64, edges: &[f64]) -> Vec<f64> {
        let total_ns = self.sum_prefix(length as f64);
        let accumulate = |&edge: &f64| match total_ns {
            0.0 => edge,
            _ => self.sum_prefix(edge * length as f64) / total_ns,
        };
        let cumulative = Vec::from_iter(edges.iter().map(accumulate));
        cumulative.array_windows().map(|[start, end]| end - start).collect()
    }

    /// The variance of the logarithm of the ratio of the two totals.
    ///
    /// Each block is compared with the same part of `other`, so a pattern that both runs have is not
    /// noise.
    pub fn estimate_ratio_variance(&self, other: &Self) -> f64 {
        let is_ascending = self.total_ns() <= other.total_ns();
        let (lower, higher) = if is_ascending { (self, other) } else { (other, self) };
        let estimate = |lengths: [u64; 2], grid_length: u64, block_shift: u32| {
            let edges = (0..grid_length).step_by(1 << block_shift).chain([grid_length]);
            let edges = Vec::from_iter(edges.map(|edge| edge as f64 / grid_length as f64));
            let blocks = BlockShares {
                lower: lower.compute_shares(lengths[0], &edges),
                higher: higher.compute_shares(lengths[1], &edges),
            };
            blocks.estimate_variance()
        };
        let (shorter, longer) =
            if self.count <= other.count { (self, other) } else { (other, self) };
        let grid = if shorter.count > 0 { shorter } else { longer };
        let stretched = estimate([lower.count, higher.count], grid.count, grid.block_shift);
        // The longer run has either stretched every phase, or gone on for more iterations.
        let common_block_count = shorter.count >> longer.block_shift;
        if shorter.count == longer.count || common_block_count < MIN_BLOCK_COUNT as u64 {
            return stretched;
        }
        let common_length = common_block_count << longer.block_shift;
        stretched.min(estimate([common_length; 2], common_length, longer.block_shift))
    }
}

/// The same blocks of two runs: the one with the lower total, and the one with the higher.
struct BlockShares {
    lower: Vec<f64>,
    higher: Vec<f64>,
}

impl BlockShares {
    fn estimate_variance(&self) -> f64 {
        match self.lower.len() {
            ..2 => 0.0,
            2..MIN_BLOCK_COUNT => self.estimate_from_scatter(),
            _ => self.estimate_from_scatter().min(self.estimate_from_median()),
        }
    }

    /// Only differences between adjacent blocks count, so a slower phase is not noise.
    fn estimate_from_scatter(&self) -> f64 {
        let residuals = Vec::from_iter(self.higher.iter().zip(&self.lower).map(|(a, b)| a - b));
        let squares = residuals.array_windows().map(|[first, second]| (second - first).powi(2));
        let block_count = residuals.len() as f64;
        squares.sum::<f64>() / 2.0 * block_count / (block_count - 1.0)
    }

    /// Stalls can explain only the part of the change that the median block does not show too.
    fn estimate_from_median(&self) -> f64 {
        let blocks = self.higher.iter().zip(&self.lower).filter(|(a, b)| a.min(**b) > 0.0);
        let mut ratios = Vec::from_iter(blocks.map(|(a, b)| ((a / b).ln(), a.min(*b))));
        let Some(median) = find_weighted_median(&mut ratios) else { return f64::INFINITY };
        ratios.iter_mut().for_each(|(ratio, _)| *ratio = (*ratio - median).abs());
        let deviation = find_weighted_median(&mut ratios).unwrap_or(0.0);
        let total_weight: f64 = ratios.iter().map(|(_, weight)| weight).sum();
        let concentration: f64 = ratios.iter().map(|(_, it)| (it / total_weight).powi(2)).sum();
        median.min(0.0).powi(2) + (MEDIAN_ERROR_FACTOR * deviation).powi(2) * concentration
    }
}

/// `samples` are values and their weights.
fn find_weighted_median(samples: &mut [(f64, f64)]) -> Option<f64> {
    samples.sort_by(|first, second| first.0.total_cmp(&second.0));
    let mut remaining_weight = samples.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    samples.iter().find_map(|&(value, weight)| {
        remaining_weight -= weight;
        (remaining_weight <= 0.0).then_some(value)
    })
}
