//! Durations counted in fixed buckets.

use std::fmt;
use std::time::Duration;

use crate::clock::{self, Nanos};

/// The first buckets are 2^8 ns wide. From 2^10 ns on, each doubling has four.
const UNIT_SHIFT: u32 = 8;
const PER_DOUBLING: usize = 4;
/// The last bounded bucket ends at about 32 minutes.
const BUCKETS: usize = 128;

/// A distribution of durations, in buckets that are at most a quarter of their value wide above 1 µs.
#[derive(Clone, PartialEq, Eq)]
#[repr(C)]
pub struct Histogram {
    sum: u128,
    shortest: Nanos,
    longest: Nanos,
    counts: [u64; BUCKETS],
}

#[inline]
fn bucket_of(time: Nanos) -> usize {
    let units = time >> UNIT_SHIFT;
    let doublings = (units | PER_DOUBLING as u64).ilog2() - PER_DOUBLING.ilog2();
    (doublings as usize * PER_DOUBLING + (units >> doublings) as usize).min(BUCKETS - 1)
}

fn lower_bound(bucket: usize) -> Nanos {
    let doublings = (bucket / PER_DOUBLING).saturating_sub(1);
    ((bucket - doublings * PER_DOUBLING) as Nanos) << doublings << UNIT_SHIFT
}

impl Histogram {
    #[inline]
    pub(super) fn record(&mut self, time: Nanos) {
        self.sum += u128::from(time);
        (self.shortest, self.longest) = (self.shortest.min(time), self.longest.max(time));
        self.counts[bucket_of(time)] += 1;
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.sum += other.sum;
        (self.shortest, self.longest) = (self.shortest.min(other.shortest), self.longest.max(other.longest));
        self.counts.iter_mut().zip(other.counts).for_each(|(ours, theirs)| *ours += theirs);
    }

    /// How many durations were recorded.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their exact total.
    pub fn sum(&self) -> Duration {
        clock::total(self.sum)
    }

    /// Their exact mean, or zero if there are none.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos((self.sum / u128::from(self.count().max(1))) as u64)
    }

    /// An estimate of the duration below which the fraction `q` lies, or zero if there are none.
    /// `quantile(0.99)` is the 99th percentile, and `quantile(1.0)` is the exact maximum.
    pub fn quantile(&self, q: f64) -> Duration {
        let mut rank = q.clamp(0.0, 1.0) * self.count() as f64;
        for (bucket, &count) in self.counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            if rank <= count as f64 {
                let (low, high) = (lower_bound(bucket).max(self.shortest), self.upper_bound(bucket));
                return Duration::from_nanos(low + ((high - low) as f64 * rank / count as f64) as u64);
            }
            rank -= count as f64;
        }
        Duration::ZERO
    }

    fn upper_bound(&self, bucket: usize) -> Nanos {
        if bucket + 1 == BUCKETS { self.longest } else { lower_bound(bucket + 1).min(self.longest) }
    }

    /// Each bucket's exclusive upper bound and count, shortest first. The last bound is `Duration::MAX`.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        let bounds = (1..BUCKETS).map(|next| Duration::from_nanos(lower_bound(next)));
        bounds.chain([Duration::MAX]).zip(self.counts.iter().copied())
    }
}

impl Default for Histogram {
    fn default() -> Self {
        Self { sum: 0, shortest: Nanos::MAX, longest: 0, counts: [0; BUCKETS] }
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Histogram")
            .field("count", &self.count())
            .field("mean", &self.mean())
            .field("p50", &self.quantile(0.5))
            .field("p99", &self.quantile(0.99))
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bucket_holds_exactly_its_range() {
        for bucket in 0..BUCKETS {
            assert_eq!(bucket_of(lower_bound(bucket)), bucket);
            assert_eq!(bucket_of(lower_bound(bucket + 1) - 1), bucket);
        }
        assert_eq!(bucket_of(Nanos::MAX), BUCKETS - 1);
    }

    #[test]
    fn quantiles_stay_between_the_shortest_and_the_longest() {
        let mut histogram = Histogram::default();
        [20_100_000, 20_200_000].into_iter().for_each(|time| histogram.record(time));
        let quantiles = [0.0, 0.5, 1.0].map(|q| histogram.quantile(q).as_nanos());
        assert!(quantiles[0] == 20_100_000 && quantiles.is_sorted() && quantiles[2] == 20_200_000, "{quantiles:?}");
    }

    #[test]
    fn quantiles_of_a_uniform_spread_are_close() {
        let mut histogram = Histogram::default();
        (1..=10_000).for_each(|micros| histogram.record(micros * 1_000));
        assert_eq!(histogram.mean(), Duration::from_nanos(5_000_500));
        for (q, micros) in [(0.1, 1_000.0), (0.5, 5_000.0), (0.99, 9_900.0)] {
            let estimate = histogram.quantile(q).as_secs_f64() * 1e6;
            assert!((estimate / micros - 1.0).abs() < 0.1, "quantile {q} is {estimate}");
        }
    }
}
