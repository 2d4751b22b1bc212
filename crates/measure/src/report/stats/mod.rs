//! Statistics of a stream, in memory that does not grow with its length.

mod bins;
mod histogram;
mod sample;
mod slope;

pub use self::bins::{Bins, Merge};
pub use self::histogram::{Histogram, Quantiles};
pub use self::sample::Sample;
pub use self::slope::{ComparableSteps, Point, Slope};

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}

/// The value with this `share` of the others below it. Between two, it is their middle.
fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let place = values.len().checked_sub(1)? as f64 * share;
    let mut at = |index: f64| *values.select_nth_unstable_by(index as usize, f64::total_cmp).1;
    Some(at(place.floor()).midpoint(at(place.ceil())))
}

/// `part` divided by `whole`, unless `whole` is zero.
pub fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Extends a (minimum, maximum) pair to cover `from` and `to`.
pub fn widen(range: &mut Option<(u64, u64)>, from: u64, to: u64) {
    let (least, most) = range.unwrap_or((from, to));
    *range = Some((least.min(from), most.max(to)));
}
