//! Bounds on input, far above real use. `docs/guarantees.md` states them for users.

pub use common::limit::{check, exceeded, read};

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
/// Series within series.
pub const SERIES_DEPTH: usize = 100;
/// Bytes in a regular expression.
pub const REGEX: usize = 4096;
/// Bytes in a regular expression once compiled.
pub const REGEX_COMPILED: usize = 4 * MIB;
