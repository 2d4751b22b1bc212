//! SHA-256, in the spellings that state files and RECORD use.

use std::{fmt, io};

use base64::Engine;
use serde::{Deserialize, Serialize};
use sha2::Digest;

/// Bytes to read at a time. A small buffer, used again, is cheaper than fresh pages for each file.
pub const BUFFER: usize = 32 << 10;

/// A SHA-256 digest; 64 hex digits as text.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Sha256([u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    pub fn of_reader(mut reader: impl io::BufRead) -> io::Result<Self> {
        let mut hasher = sha2::Sha256::new();
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        Ok(Self(hasher.finalize().into()))
    }

    /// The hash column of a RECORD row.
    pub fn for_record(&self) -> String {
        format!("sha256={}", base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(self.0))
    }

    /// Enough digits for a person to tell two digests apart.
    pub fn short(&self) -> String {
        format!("{self:.12}")
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
        f.pad(&self.0.iter().flat_map(|b| [digit(b >> 4), digit(b & 15)]).collect::<String>())
    }
}

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Sha256> for String {
    fn from(hash: Sha256) -> Self {
        hash.to_string()
    }
}

impl TryFrom<String> for Sha256 {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let digits: Option<Vec<u32>> = text.trim().chars().map(|c| c.to_digit(16)).collect();
        match digits {
            Some(d) if d.len() == 64 => {
                Ok(Self(std::array::from_fn(|i| (d[2 * i] * 16 + d[2 * i + 1]) as u8)))
            }
            _ => Err(format!("`{text}` is not a SHA-256 of 64 hex digits")),
        }
    }
}
