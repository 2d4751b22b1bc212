//! Bounds on input, far above real use. `docs/guarantees.md` states them for users.

use std::fmt::Display;
use std::io::{self, Read};

use super::error::{Case, Error, Result};

const MIB: usize = 1 << 20;

/// Bytes in a file of the package, before and after its edits.
pub const FILE: usize = 16 * MIB;
/// Bytes in all the files that one run edits in a package.
pub const ALL_FILES: usize = 256 * MIB;
/// Bytes in a file of saved state. No run within the other limits writes as much.
pub const SAVED: usize = 4 * ALL_FILES;
/// Bytes in a manifest or a lock file.
pub const MANIFEST: usize = 8 * MIB;
/// Bytes in all the manifests, diffs and source files of one run.
pub const ALL_INPUT: usize = 64 * MIB;
/// Lines in one diff.
pub const DIFF_LINES: usize = 2_000_000;
/// Edits and hunks in one run; also matches of one edit.
pub const EDITS: usize = 50_000;
/// Bytes in a regular expression.
pub const REGEX: usize = 4096;
/// Bytes in a regular expression once compiled.
pub const REGEX_COMPILED: usize = 4 * MIB;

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
    format!("{what} is larger than the limit of {} MiB", limit / MIB)
}
