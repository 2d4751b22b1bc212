//! Timestamps that can be compared with the server's logs, and never go backwards.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

/// The wall clock is read once, so that an NTP step during a run cannot distort a duration.
static ORIGIN: LazyLock<(Duration, Instant)> =
    LazyLock::new(|| (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now()));

/// Nanoseconds since 1970.
pub fn now_ns() -> u64 {
    let (wall, monotonic) = *ORIGIN;
    (wall + monotonic.elapsed()).as_nanos() as u64
}

pub fn seconds_between(start_ns: u64, end_ns: u64) -> f64 {
    end_ns.saturating_sub(start_ns) as f64 / 1e9
}
