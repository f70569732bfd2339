//! The durations of one name, in bounded memory.

use serde::Serialize;

/// Up to this many durations are all kept, and their quantiles are exact.
const SAMPLE_SIZE: usize = 512;

/// Each doubling has 128 buckets, so a bucket's middle is within 0.4% of what it holds.
const PRECISION_BITS: u32 = 7;

#[derive(Clone, Debug, Default)]
pub struct Distribution {
    count: u64,
    min: u64,
    max: u64,
    /// Sums of the differences from the first duration, which keeps the variance precise.
    first: u64,
    sum: f64,
    sum_of_squares: f64,
    /// In order of arrival: the durations whose `luck` is at least `thinning`.
    sample: Vec<u64>,
    sample_luck: Vec<u8>,
    thinning: u8,
    /// Empty while the sample has everything.
    buckets: Vec<u32>,
    first_bucket: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bin {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}

#[inline]
fn bucket(ns: u64) -> usize {
    let shift = (ns | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
    ((shift as usize) << PRECISION_BITS) + (ns >> shift) as usize
}

fn middle(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    (((bucket - (shift << PRECISION_BITS)) as u64) << shift) + (1 << shift >> 1)
}

/// At least `n` for one position in `2^n`: the same ones in every run, with no period.
#[inline]
fn luck(position: u64) -> u8 {
    position.wrapping_mul(0x9e37_79b9_7f4a_7c15).leading_zeros() as u8
}

impl Distribution {
    #[inline]
    pub fn add(&mut self, ns: u64) {
        if luck(self.count) >= self.thinning {
            self.keep(ns);
        }
        self.count += 1;
        (self.min, self.max) = (self.min.min(ns), self.max.max(ns));
        let difference = ns.wrapping_sub(self.first) as i64 as f64;
        self.sum += difference;
        self.sum_of_squares += difference * difference;
        if self.thinning > 0 {
            self.count_in_bucket(ns);
        }
    }

    fn keep(&mut self, ns: u64) {
        if self.count == 0 {
            (self.first, self.min) = (ns, ns);
        }
        if self.sample.len() >= SAMPLE_SIZE {
            if self.thinning == 0 {
                self.first_bucket = bucket(self.min);
                self.sample.clone().into_iter().for_each(|ns| self.count_in_bucket(ns));
            }
            self.thinning += 1;
            let mut lucks = self.sample_luck.iter();
            self.sample.retain(|_| lucks.next() >= Some(&self.thinning));
            self.sample_luck.retain(|&luck| luck >= self.thinning);
        }
        if luck(self.count) >= self.thinning {
            self.sample.push(ns);
            self.sample_luck.push(luck(self.count));
        }
    }

    #[inline]
    fn count_in_bucket(&mut self, ns: u64) {
        let bucket = bucket(ns);
        if bucket.wrapping_sub(self.first_bucket) >= self.buckets.len() {
            self.widen(bucket);
        }
        let count = &mut self.buckets[bucket - self.first_bucket];
        *count = count.saturating_add(1);
    }

    #[cold]
    fn widen(&mut self, bucket: usize) {
        let below = self.first_bucket.saturating_sub(bucket);
        self.buckets.splice(..0, std::iter::repeat_n(0, below));
        self.first_bucket -= below;
        self.buckets.resize(self.buckets.len().max(bucket - self.first_bucket + 1), 0);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn min(&self) -> u64 {
        self.min
    }

    pub fn max(&self) -> u64 {
        self.max
    }

    /// Of a sample, so 0 for a single duration.
    pub fn standard_deviation(&self) -> f64 {
        let count = self.count.max(1) as f64;
        ((self.sum_of_squares - self.sum * self.sum / count).max(0.0) / (count - 1.0).max(1.0))
            .sqrt()
    }

    /// Some hundreds of durations from all through the run, in order.
    pub fn sample(&self) -> &[u64] {
        &self.sample
    }

    /// Durations and how often each came, shortest first.
    fn counts(&self) -> Vec<(u64, u64)> {
        if self.thinning == 0 {
            let mut counts: Vec<_> = self.sample.iter().map(|&ns| (ns, 1)).collect();
            counts.sort_unstable();
            return counts;
        }
        let used = (self.first_bucket..).zip(&self.buckets).filter(|(_, count)| **count > 0);
        used.map(|(bucket, &count)| (middle(bucket).clamp(self.min, self.max), count.into()))
            .collect()
    }

    /// For each percentage, the least duration that so many are no longer than.
    pub fn percentiles<const N: usize>(&self, percentages: [u64; N]) -> [u64; N] {
        let counts = self.counts();
        percentages.map(|percentage| {
            let (rank, mut seen) = ((self.count * percentage).div_ceil(100), 0);
            let reached = counts.iter().find(|(_, count)| {
                seen += count;
                seen >= rank
            });
            reached.map_or(self.max, |(ns, _)| *ns)
        })
    }

    /// Bins of equal ratio, from the shortest duration to the longest.
    pub fn histogram(&self, bins: usize) -> Vec<Bin> {
        let (low, high) = (self.min.max(1) as f64, self.max as f64 + 1.0);
        let edge = |bin: usize| match bin {
            0 => self.min,
            _ => (low * (high / low).powf(bin as f64 / bins as f64)).round() as u64,
        };
        let bin = |bin| Bin { from_ns: edge(bin), to_ns: edge(bin + 1), count: 0 };
        let mut bins: Vec<Bin> = (0..bins).map(bin).filter(|bin| bin.to_ns > bin.from_ns).collect();
        for (ns, count) in self.counts() {
            let after = bins.partition_point(|bin| bin.from_ns <= ns);
            if let Some(bin) = bins[..after].last_mut() {
                bin.count += count;
            }
        }
        bins
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_match_those_of_the_whole_list() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, bits) = (random.usize(1..5000 >> (seed % 6)), random.u32(1..50));
            let mut duration = || {
                let bits = random.u32(1..=bits);
                random.u64(..1 << bits)
            };
            let mut all: Vec<u64> = (0..count).map(|_| duration()).collect();
            let mut distribution = Distribution::default();
            all.iter().for_each(|&ns| distribution.add(ns));
            all.sort_unstable();

            assert_eq!((distribution.min(), distribution.max()), (all[0], all[count - 1]));
            for (percentage, found) in [50, 99].into_iter().zip(distribution.percentiles([50, 99]))
            {
                let exact = all[(count * percentage).div_ceil(100) - 1];
                let tolerance = if count <= SAMPLE_SIZE { 0 } else { exact / 250 };
                assert!(found.abs_diff(exact) <= tolerance, "seed {seed}: {found}, not {exact}");
            }
            let mean = all.iter().map(|&ns| ns as f64).sum::<f64>() / count as f64;
            let squares: f64 = all.iter().map(|&ns| (ns as f64 - mean).powi(2)).sum();
            let deviation = (squares / (count.max(2) - 1) as f64).sqrt();
            assert!((distribution.standard_deviation() - deviation).abs() <= deviation * 1e-6);
            let binned: u64 = distribution.histogram(30).iter().map(|bin| bin.count).sum();
            assert_eq!(binned, count as u64, "seed {seed}");
            assert!(distribution.sample().len() <= SAMPLE_SIZE);
        }
    }
}
