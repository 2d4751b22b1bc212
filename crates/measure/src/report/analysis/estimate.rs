//! Shares a request's missed tokens out between causes, where only a sample of its hashes is known.
//!
//! One request's estimates are unbiased and rough, and may be negative or more than it missed. What
//! does not fit is carried over to its engine's next requests. So the tokens always add up, no
//! count ever falls, and the sums are still unbiased.

use super::causes::Cause;
use super::patterns::Pattern;

/// No more is carried than this many samples stand for, so that an error does not outlast its cause.
const MOST_SAMPLES: i64 = 32;

#[derive(Default)]
pub struct Carry {
    pub causes: [i64; Cause::ALL.len()],
    pub patterns: [i64; Pattern::ALL.len()],
    pub elsewhere: i64,
    /// The hit of a trace that no engine wrote, in blocks.
    pub simulated: i64,
    /// The latest pattern that was certain, and its place.
    pub latest: Option<(Pattern, u32)>,
}

/// Takes as much of `carried` as fits in `room`. One sample stands for `stride` tokens.
pub fn take(carried: &mut i64, room: u32, stride: i64) -> u32 {
    let taken = (*carried).clamp(0, room.into());
    *carried = (*carried - taken).clamp(-MOST_SAMPLES * stride, MOST_SAMPLES * stride);
    taken as u32
}
