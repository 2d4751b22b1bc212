//! Parsers for flag values, each with the limit that its help states.

use std::time::{Duration, SystemTime};

use clap::builder::RangedU64ValueParser;
pub use common::flag::{number, seconds};
use serde_json::{Map, Value};

/// The longest prompt or answer that `sweep` and `probe` ask for.
pub const MAX_TOKENS: u64 = 500_000;

/// A whole number from 1 to `most`.
pub fn count(most: u64) -> RangedU64ValueParser {
    RangedU64ValueParser::new().range(1..=most)
}

pub fn utc_time(text: &str) -> Result<SystemTime, String> {
    humantime::parse_rfc3339_weak(text)
        .map_err(|_| "expected a UTC time such as 2030-01-31T18:00:00Z".to_owned())
}

/// Nanoseconds since 1970, from a UTC time, or from seconds as `date +%s` gives them.
pub fn moment(text: &str) -> Result<u64, String> {
    let seconds = text.trim().trim_end_matches('s').parse().ok();
    let since_1970 = match seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(duration) => duration,
        None => utc_time(text.trim())?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default(),
    };
    since_1970
        .as_nanos()
        .try_into()
        .map_err(|_| "expected seconds since 1970, or a UTC time".into())
}

pub fn json_object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text)
        .map_err(|error| format!(r#"expected a JSON object such as '{{"key": 1}}': {error}"#))
}
