//! What the analysis says of one request.

use super::capacities::Prediction;
use super::causes::{Misses, Span};
use super::engine::Engine;
use super::patterns::Pattern;
use super::recency::Holder;
use super::sampling::Spread;
use crate::report::read::TraceRow;

pub struct Outcome<'a> {
    pub tag: usize,
    pub engine_index: usize,
    pub engine: &'a Engine,
    pub row: &'a TraceRow,
    /// The row's own, or for a trace that no engine wrote, what a cache with no limit would give.
    pub cached_tokens: u32,
    pub connector_tokens: u32,
    /// Its uncached tokens, in order. Where hashes are sampled, the sizes are rough estimates.
    pub spans: &'a [Span],
    pub misses: Misses,
    /// The tokens of `prefix_changed` by pattern, with the first token of the block that differs.
    pub changes: &'a [(Pattern, u32, u32)],
    pub evidence: Evidence,
    /// One for each of its engine's capacities, if it has hashes.
    pub predictions: &'a [Prediction],
    /// For a client's request, where its prompt leaves those before it.
    pub divergence: Option<Divergence>,
    /// The earlier request that shared most with it, and their common tokens.
    pub closest: Option<(&'a Holder, u32)>,
}

/// What the advice needs besides the causes. It is in tokens, and adds up over requests.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// Uncached tokens, of any cause, that another engine had at that moment.
    pub elsewhere: u64,
    /// What small blocks would gain. Without fingerprints it is a guess.
    pub small_block_gain: u64,
    /// With no fingerprints: what followed the place where a prompt left its own conversation.
    pub rewritten: u64,
    /// Unexplained misses that are just one block at the end of a known prefix.
    pub one_block_short: u64,
    /// One hash in this many was analysed, at the least.
    pub sample: u64,
    /// For the error of the sample: the missed tokens that were known by block, and by chunk.
    pub spreads: [Spread; 2],
}

#[derive(Clone, Copy)]
pub struct Divergence {
    pub domain: usize,
    /// The hash of the shared prefix's last block. `None` if it is empty.
    pub last_block: Option<u64>,
    pub shared_tokens: u32,
    /// The clients' prompts that had the prefix before, and whether any had a block after it.
    pub earlier_requests: u32,
    pub was_continued: bool,
    /// Whether this one has.
    pub continues: bool,
}

impl Evidence {
    pub fn merge(&mut self, other: &Self) {
        self.elsewhere += other.elsewhere;
        self.small_block_gain += other.small_block_gain;
        self.rewritten += other.rewritten;
        self.one_block_short += other.one_block_short;
        self.sample = self.sample.max(other.sample);
        self.spreads.iter_mut().zip(&other.spreads).for_each(|(own, other)| own.merge(other));
    }
}
