//! Quantiles from logarithmic buckets.

use serde::{Serialize, Serializer};

use super::{Merge, widen};

/// Each doubling has 128 buckets, so a bucket's middle is within 0.4% of every value in it.
const PRECISION_BITS: u32 = 7;

/// Counts of whole numbers. Those under 256 are exact. In JSON it is its quantiles, or `null`.
#[derive(Clone, Default)]
pub struct Histogram {
    /// The bucket that `counts` starts at. Only the range in use is stored.
    first: usize,
    counts: Vec<u32>,
    len: u64,
    /// The minimum and maximum, so that equal values give that value and not their bucket's middle.
    range: Option<(u64, u64)>,
}

/// The median and the tail, by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Quantiles {
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
}

impl Quantiles {
    pub const NAMES: [&str; 3] = ["p50", "p90", "p99"];

    pub fn values(self) -> [u64; 3] {
        [self.p50, self.p90, self.p99]
    }
}

impl Histogram {
    pub fn add(&mut self, value: u64) {
        let shift = (value | 1).ilog2().saturating_sub(PRECISION_BITS);
        self.count(((shift as usize) << PRECISION_BITS) + (value >> shift) as usize, 1);
        widen(&mut self.range, value, value);
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn quantiles(&self) -> Option<Quantiles> {
        let [p50, p90, p99] = [50, 90, 99].map(|percent| self.percentile(percent));
        Some(Quantiles { p50: p50?, p90: p90?, p99: p99? })
    }

    fn percentile(&self, percent: u64) -> Option<u64> {
        let rank = (self.len * percent).div_ceil(100);
        let mut seen = 0;
        let (bucket, _) = (self.first..).zip(&self.counts).find(|&(_, &count)| {
            seen += u64::from(count);
            seen >= rank
        })?;
        let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
        let lowest = ((bucket - (shift << PRECISION_BITS)) as u64) << shift;
        let (least, most) = self.range?;
        Some((lowest + (1 << shift) / 2).clamp(least, most))
    }

    fn count(&mut self, bucket: usize, times: u32) {
        if bucket.wrapping_sub(self.first) >= self.counts.len() {
            self.reach(bucket);
        }
        let count = &mut self.counts[bucket - self.first];
        *count = count.saturating_add(times);
        self.len += u64::from(times);
    }

    #[cold]
    fn reach(&mut self, bucket: usize) {
        if self.counts.is_empty() {
            self.first = bucket;
        }
        if bucket < self.first {
            self.counts.splice(..0, std::iter::repeat_n(0, self.first - bucket));
            self.first = bucket;
        } else {
            self.counts.resize(bucket - self.first + 1, 0);
        }
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.quantiles().serialize(serializer)
    }
}

impl Merge for Histogram {
    fn merge(&mut self, other: &Self) {
        for (bucket, &times) in (other.first..).zip(&other.counts) {
            self.count(bucket, times);
        }
        if let Some((least, most)) = other.range {
            widen(&mut self.range, least, most);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn quantiles_are_within_the_stated_error_after_a_merge(
            values in prop::collection::vec((any::<u64>(), 0..64_u32), 1..300),
        ) {
            let mut values: Vec<u64> = values.iter().map(|(value, shift)| value >> shift).collect();
            let [mut even, mut odd] = [Histogram::default(), Histogram::default()];
            for (index, &value) in values.iter().enumerate() {
                if index % 2 == 0 { &mut even } else { &mut odd }.add(value);
            }
            even.merge(&odd);
            values.sort_unstable();
            for (found, percent) in even.quantiles().unwrap().values().into_iter().zip([50, 90, 99]) {
                let exact = values[(values.len() * percent).div_ceil(100) - 1];
                prop_assert!(found.abs_diff(exact) <= exact / 256, "{found} for {exact}");
            }
        }
    }

    #[test]
    fn equal_values_give_that_value() {
        let mut histogram = Histogram::default();
        histogram.add(131_072);
        assert_eq!(histogram.quantiles().unwrap().values(), [131_072; 3]);
    }

    #[test]
    fn nothing_has_no_quantiles() {
        assert_eq!(Histogram::default().quantiles(), None);
    }
}
