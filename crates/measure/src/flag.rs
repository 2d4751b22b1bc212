//! Parsers for flag values, each with the limit that its help states.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use clap::builder::RangedU64ValueParser;
use serde_json::{Map, Value};

/// The longest prompt or answer that `sweep` and `probe` ask for.
pub const MAX_TOKENS: u64 = 500_000;

/// A week: longer than any experiment, and far from overflowing a count of nanoseconds.
const MAX_SECONDS: f64 = 604_800.0;

/// A whole number from 1 to `most`.
pub fn count(most: u64) -> RangedU64ValueParser {
    RangedU64ValueParser::new().range(1..=most)
}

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

pub fn utc_time(text: &str) -> Result<SystemTime, String> {
    humantime::parse_rfc3339_weak(text)
        .map_err(|_| "expected a UTC time such as 2030-01-31T18:00:00Z".to_owned())
}

pub fn json_object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text)
        .map_err(|error| format!(r#"expected a JSON object such as '{{"key": 1}}': {error}"#))
}
