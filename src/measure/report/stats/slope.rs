//! The trend of a time against cache size, by Theil's method.
//!
//! Least squares would be wrong here twice over. The first steps of a server are very slow and its
//! cache is then empty, so a few outliers would decide the sign. And load often rises while the
//! cache fills. So steps are paired only with steps of the same batch, each pair gives a slope, and
//! the answer is their median.

use serde::Serialize;

use super::Merge;

/// The most observations that a [`Sample`] keeps.
const SAMPLE_SIZE: usize = 256;

/// Fewer pairs than this cannot give a 95% interval.
const MIN_PAIRS: usize = 8;

/// A uniform sample of a stream, the same on every run.
pub struct Sample<T> {
    /// One observation in 2^`level` is kept: those whose ticket ends in that many zero bits.
    level: u32,
    kept: Vec<(u32, T)>,
}

impl<T> Default for Sample<T> {
    fn default() -> Self {
        Self { level: 0, kept: Vec::new() }
    }
}

impl<T: Copy> Sample<T> {
    /// Offers an observation. `ticket` must be random, and the observation is made only if kept.
    pub fn offer(&mut self, ticket: u32, observation: impl FnOnce() -> T) {
        if ticket.trailing_zeros() >= self.level {
            self.kept.push((ticket, observation()));
            while self.kept.len() > SAMPLE_SIZE {
                self.thin_to(self.level + 1);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.kept.iter().map(|&(_, observation)| observation)
    }

    fn thin_to(&mut self, level: u32) {
        self.level = level;
        self.kept.retain(|(ticket, _)| ticket.trailing_zeros() >= level);
    }
}

impl<T: Copy> Merge for Sample<T> {
    fn merge(&mut self, other: &Self) {
        self.thin_to(self.level.max(other.level));
        for &(ticket, observation) in &other.kept {
            self.offer(ticket, || observation);
        }
    }
}

/// Pairs the lower half of `sorted` with the upper half, so that no observation is used twice
/// and the two of a pair are far apart.
pub fn pairs<T>(sorted: &[T]) -> impl Iterator<Item = (&T, &T)> {
    sorted.iter().zip(&sorted[sorted.len().div_ceil(2)..])
}

/// A median slope and its 95% interval.
#[derive(Clone, Copy, Serialize)]
pub struct Slope {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
    pub pairs: usize,
}

impl Slope {
    /// Summarises the slopes of independent pairs, if there are enough.
    pub fn of(slopes: impl Iterator<Item = f64>) -> Option<Self> {
        let mut slopes = Vec::from_iter(slopes);
        let pairs = slopes.len();
        if pairs < MIN_PAIRS {
            return None;
        }
        slopes.sort_unstable_by(f64::total_cmp);
        // The sign test: how many slopes fall below the true median is binomial.
        let outside = ((pairs as f64 - 1.96 * (pairs as f64).sqrt()) / 2.0) as usize - 1;
        let (low, high) = (slopes[outside], slopes[pairs - 1 - outside]);
        Some(Self { estimate: super::median(slopes)?, low, high, pairs })
    }
}
