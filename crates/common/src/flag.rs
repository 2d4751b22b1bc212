//! Parsers for the numbers that flags take.

use std::ops::RangeInclusive;
use std::time::Duration;

/// A week: longer than any experiment, and far from overflowing a count of nanoseconds.
const MAX_SECONDS: f64 = 604_800.0;

/// A number in `range`, which leaves out NaN and the infinities.
pub fn number(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    number(0.001..=MAX_SECONDS)(text).map(Duration::from_secs_f64)
}
