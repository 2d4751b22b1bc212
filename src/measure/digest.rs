//! The hashes that stand in for text in every saved row.

use crate::hash::Sha256;

/// The SHA-256 of `text`, as 64 hex digits.
pub fn sha256(text: impl AsRef<[u8]>) -> String {
    Sha256::of(text).to_string()
}

/// The first `digits` hex digits of the SHA-256 of `text`.
pub fn short_sha256(text: impl AsRef<[u8]>, digits: usize) -> String {
    let mut hash = sha256(text);
    hash.truncate(digits);
    hash
}
