//! Equal bins over an axis whose end is not known in advance.

use std::ops::RangeInclusive;

/// Enough to show a curve, and few enough that each has rows for a p99.
const BINS: usize = 16;

pub trait Merge: Default {
    fn merge(&mut self, other: &Self);
}

/// Bins from zero. When a value falls past the last, neighbours merge and the width doubles.
#[derive(Default)]
pub struct Bins<T> {
    width_log2: u32,
    bins: [T; BINS],
}

impl<T: Merge> Bins<T> {
    pub fn at(&mut self, x: u64) -> &mut T {
        while x >> self.width_log2 >= BINS as u64 {
            self.widen();
        }
        &mut self.bins[(x >> self.width_log2) as usize]
    }

    /// How much of the axis a bin covers.
    pub fn width(&self) -> u64 {
        1 << self.width_log2
    }

    /// Each bin, with its range of the axis.
    pub fn iter(&self) -> impl Iterator<Item = (RangeInclusive<u64>, &T)> {
        let width = self.width();
        (0..).zip(&self.bins).map(move |(index, bin)| {
            let start = index * width;
            (start..=start + (width - 1), bin)
        })
    }

    fn widen(&mut self) {
        self.width_log2 += 1;
        for (index, narrow) in std::mem::take(&mut self.bins).iter().enumerate() {
            self.bins[index / 2].merge(narrow);
        }
    }
}
