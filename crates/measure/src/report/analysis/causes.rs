//! Why a token of a prompt was not cached.

use std::ops::Index;

use serde::{Serialize, Serializer};

/// Each uncached token has exactly one. `docs/misses.md` defines them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    FirstSeen,
    PrefixChanged,
    Evicted,
    Reset,
    InFlight,
    OtherEngine,
    KvGroup,
    Window,
    Speculative,
    CachingOff,
    PartialBlock,
    Unexplained,
}

impl Cause {
    pub const ALL: [Self; 12] = [
        Self::FirstSeen,
        Self::PrefixChanged,
        Self::Evicted,
        Self::Reset,
        Self::InFlight,
        Self::OtherEngine,
        Self::KvGroup,
        Self::Window,
        Self::Speculative,
        Self::CachingOff,
        Self::PartialBlock,
        Self::Unexplained,
    ];

    /// Its name in tables and on the page.
    pub fn name(self) -> &'static str {
        match self {
            Self::FirstSeen => "never seen before",
            Self::PrefixChanged => "prefix changed",
            Self::Evicted => "evicted",
            Self::Reset => "lost in a reset",
            Self::InFlight => "still being computed",
            Self::OtherEngine => "on another engine",
            Self::KvGroup => "held back by a KV group",
            Self::Window => "outside a sliding window",
            Self::Speculative => "speculative decoding",
            Self::CachingOff => "caching is off",
            Self::PartialBlock => "partial last block",
            Self::Unexplained => "unexplained",
        }
    }
}

/// Tokens of one prompt, from `from` up to but not including `to`, that missed for one cause.
#[derive(Clone, Copy, Serialize)]
pub struct Span {
    pub from: u32,
    pub to: u32,
    pub cause: Cause,
}

impl Span {
    pub fn tokens(self) -> u64 {
        (self.to - self.from).into()
    }
}

/// Tokens by cause. In JSON it is an object with every cause as a key.
#[derive(Clone, Copy, Default)]
pub struct Misses(pub [u64; Cause::ALL.len()]);

impl Misses {
    pub fn add(&mut self, span: Span) {
        self.0[span.cause as usize] += span.tokens();
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
    }
}

impl Index<Cause> for Misses {
    type Output = u64;

    fn index(&self, cause: Cause) -> &u64 {
        &self.0[cause as usize]
    }
}

impl Serialize for Misses {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Cause::ALL.iter().zip(self.0))
    }
}
