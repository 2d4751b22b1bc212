//! Timestamps that join with the server's logs, and subtract safely.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

/// The wall clock is read once, so that an NTP step in mid-run cannot bend a duration.
static ORIGIN: LazyLock<(Duration, Instant)> =
    LazyLock::new(|| (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now()));

/// Nanoseconds since 1970. Never goes backwards.
pub fn now_ns() -> u64 {
    let (wall, monotonic) = *ORIGIN;
    (wall + monotonic.elapsed()).as_nanos() as u64
}

/// The seconds from one timestamp to a later one.
pub fn seconds_between(start_ns: u64, end_ns: u64) -> f64 {
    end_ns.saturating_sub(start_ns) as f64 / 1e9
}
