//! SHA-256, in the spellings that state files and RECORD use, and git's hash of a file.

use std::{fmt, io};

use base64::Engine;
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use serde::{Deserialize, Serialize};

/// A SHA-256 digest; 64 hex digits as text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Sha256([u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::finish(Context::new(&SHA256), bytes.as_ref())
    }

    fn finish(mut hasher: Context, rest: &[u8]) -> Self {
        hasher.update(rest);
        Self(hasher.finish().as_ref().try_into().expect("a SHA-256 has 32 bytes"))
    }

    pub fn of_reader(mut reader: impl io::Read) -> io::Result<Self> {
        let (mut hasher, mut buffer) = (Context::new(&SHA256), [0; 32 << 10]);
        while let length @ 1.. = reader.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        Ok(Self::finish(hasher, &[]))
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

/// Hashes a text after each edit, without going over the part above the edit again.
#[derive(Clone, Default)]
pub struct Rehasher {
    /// The hasher as it was after each stride of the last text.
    checkpoints: Vec<Context>,
}

impl Rehasher {
    const STRIDE: usize = 2048;

    /// The first `unchanged` bytes are those of the last call.
    pub fn hash(&mut self, bytes: &[u8], unchanged: usize) -> Sha256 {
        self.checkpoints.truncate(unchanged / Self::STRIDE);
        let mut hasher = self.checkpoints.last().cloned().unwrap_or_else(|| Context::new(&SHA256));
        let mut strides = bytes[self.checkpoints.len() * Self::STRIDE..].chunks_exact(Self::STRIDE);
        for stride in &mut strides {
            hasher.update(stride);
            self.checkpoints.push(hasher.clone());
        }
        Sha256::finish(hasher, strides.remainder())
    }
}

/// The name that git gives a file with these bytes.
pub fn git_blob_id(bytes: &[u8]) -> String {
    let mut hasher = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    hasher.update(format!("blob {}\0", bytes.len()).as_bytes());
    hasher.update(bytes);
    hex(hasher.finish().as_ref())
}

fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex(&self.0))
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
