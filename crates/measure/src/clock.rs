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

/// A time as `--since` takes it: in UTC, or for a trace that counts from its own start, as that long.
pub fn moment(time_ns: u64) -> String {
    const YEAR_S: u64 = 365 * 24 * 3600;
    match time_ns / 1_000_000_000 {
        seconds @ ..YEAR_S => format!("{seconds}s"),
        seconds => {
            humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
                .to_string()
        }
    }
}
