//! Statistics of a stream, in memory that does not grow with its length.

mod bins;
mod histogram;
mod slope;

pub use self::bins::{Bins, Merge};
pub use self::histogram::{Histogram, Quantiles};
pub use self::slope::{Sample, Slope, pairs};

/// The median of `values`, if there are any.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(values[(values.len() - 1) / 2].midpoint(*upper))
}

/// `part` over `whole`, unless that is zero.
pub fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
