//! Finds the JSON row in a line of a log.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::rows::{BadLine, Row, TRACE_OPENING};
use super::step_line;

/// The prefix of a trace row on a server's standard output.
const TRACE_PREFIX: &str = "[BI100_CACHE_TRACE] ";

/// How every row of a recorder begins.
const OPENING: &[u8] = br#"{"version":1,"kind":""#;

pub struct FoundRow<'a> {
    pub row: Row,
    /// The part of the line that is the row's JSON.
    pub text: &'a [u8],
}

/// Finds the row in `line`: alone, behind the trace's prefix, or behind a time or a pod's name.
pub fn find_row(line: &[u8]) -> Result<FoundRow<'_>, BadLine> {
    static PREFIX: LazyLock<Finder> = LazyLock::new(|| Finder::new(TRACE_PREFIX));

    // `Row::parse` would find it too, but this way a plain step log skips the searches below.
    if let Some(step) = step_line::parse(line) {
        return Ok(FoundRow { row: Row::Step(step), text: line });
    }
    if line.starts_with(TRACE_OPENING)
        && let Ok(row) = Row::parse(line)
    {
        return Ok(FoundRow { row, text: line });
    }
    if let Some(at) = PREFIX.find(line) {
        let rest = &line[at + TRACE_PREFIX.len()..];
        if PREFIX.find(rest).is_some() {
            return Err(BadLine::Invalid("several rows are on this one line".to_owned()));
        }
        return first_row(rest).map_err(BadLine::into_ours);
    }
    // A `[` directly before the `{` starts an array, which may hold any number of rows.
    let start = memchr::memchr(b'{', line).filter(|&at| !line[..at].trim_ascii().ends_with(b"["));
    let text = &line[start.ok_or_else(BadLine::not_an_object)?..];
    match Row::parse(text) {
        Ok(row) => Ok(FoundRow { row, text }),
        Err(bad_line) if text.starts_with(OPENING) => Err(bad_line.into_ours()),
        // After other text, it may be a server's log message that quotes some JSON.
        Err(BadLine::Invalid(cause)) if text.len() < line.len() => Err(BadLine::Foreign(cause)),
        Err(bad_line) => Err(bad_line),
    }
}

/// Reads the row that `text` starts with. A colour code or another process's output may follow it.
fn first_row(text: &[u8]) -> Result<FoundRow<'_>, BadLine> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>();
    let text = values.next().ok_or(BadLine::CutOff { is_ours: true })??.get().as_bytes();
    Ok(FoundRow { row: Row::parse(text)?, text })
}
