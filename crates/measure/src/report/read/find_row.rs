//! Where in a line its row is.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::rows::{Reject, Row};
use super::step_line;

/// What stands before a trace row on a server's standard output.
const TRACE_PREFIX: &str = "[BI100_CACHE_TRACE] ";

/// How every row of a recorder begins.
const OPENING: &[u8] = br#"{"version":1,"kind":""#;

/// A row, and how it stood in its line.
pub struct Found<'a> {
    pub row: Row,
    /// Its JSON.
    pub text: &'a [u8],
}

/// Finds the row in `line`: alone, behind the trace's prefix, or behind a time or a pod's name.
pub fn find_row(line: &[u8]) -> Result<Found<'_>, Reject> {
    static PREFIX: LazyLock<Finder> = LazyLock::new(|| Finder::new(TRACE_PREFIX));

    // `Row::parse` would find it too. This spares a plain step log the searches below.
    if let Some(step) = step_line::parse(line) {
        return Ok(Found { row: Row::Step(step), text: line });
    }
    if let Some(at) = PREFIX.find(line) {
        let rest = &line[at + TRACE_PREFIX.len()..];
        if PREFIX.find(rest).is_some() {
            return Err(Reject::Invalid("several rows are on this one line".to_owned()));
        }
        return first_row(rest).map_err(Reject::into_ours);
    }
    // A `[` directly before it is an array's, which may hold any number of rows.
    let start = memchr::memchr(b'{', line).filter(|&at| !line[..at].trim_ascii().ends_with(b"["));
    let text = &line[start.ok_or_else(Reject::not_an_object)?..];
    match Row::parse(text) {
        Ok(row) => Ok(Found { row, text }),
        Err(reject) if text.starts_with(OPENING) => Err(reject.into_ours()),
        // Behind other text, it may be a message of the server's that quotes some JSON.
        Err(Reject::Invalid(cause)) if text.len() < line.len() => Err(Reject::Foreign(cause)),
        Err(reject) => Err(reject),
    }
}

/// Reads the row that `text` starts with. A colour code or another process's output may follow it.
fn first_row(text: &[u8]) -> Result<Found<'_>, Reject> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>();
    let text = values.next().ok_or(Reject::CutOff { is_ours: true })??.get().as_bytes();
    Ok(Found { row: Row::parse(text)?, text })
}
