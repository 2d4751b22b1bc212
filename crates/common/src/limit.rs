//! Refuses input that is past a limit in bytes.

use std::fmt::Display;
use std::io::{self, Read};

use crate::{Case, Error, Result};

/// Reads to the end, or gives `None` as soon as there are more than `limit` bytes.
pub fn read(reader: impl Read, size_hint: u64, limit: usize) -> io::Result<Option<Vec<u8>>> {
    if size_hint > limit as u64 {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(size_hint as usize + 1);
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// Refuses a size that is past `limit`, as this `case` of error.
pub fn check(size: usize, limit: usize, case: Case, what: impl Display) -> Result<()> {
    if size > limit { Err(Error::new(case, exceeded(what, limit))) } else { Ok(()) }
}

/// The message for something that is past one of the limits in bytes.
pub fn exceeded(what: impl Display, limit: usize) -> String {
    format!("{what} is larger than the limit of {} MiB", limit >> 20)
}
