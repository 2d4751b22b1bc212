//! What some requests found in the cache, and what that did to their time to first token.

use serde::Serialize;

use crate::report::analysis::Outcome;
use crate::report::stats::{Histogram, Merge, share};

/// The bands of a prompt's cached share, by which TTFT is grouped.
pub const HIT_SHARES: [&str; 5] = ["0%", "0-25%", "25-50%", "50-75%", "75-100%"];

/// What some requests found in the cache.
#[derive(Clone, Default, Serialize)]
pub struct Traffic {
    pub requests: u64,
    pub prompt_tokens: u64,
    /// Those that were cached, a KV connector's share included.
    pub cached_tokens: u64,
    pub connector_tokens: u64,
    /// Cached tokens over prompt tokens.
    pub hit_rate: Option<f64>,
    /// Cached blocks evicted to make room for them.
    pub evicted_blocks: u64,
    /// Times that one of them lost its blocks.
    pub preemptions: u64,
    pub by_hit_share: Bands,
}

/// One band for each of [`HIT_SHARES`].
#[derive(Clone, Serialize)]
pub struct Bands(pub [Band; HIT_SHARES.len()]);

/// The requests with about the same share of their prompt cached.
#[derive(Clone, Default, Serialize)]
pub struct Band {
    pub hit_share: &'static str,
    pub requests: u64,
    /// Their lengths, without which their TTFTs cannot be compared.
    pub prompt_tokens: Histogram,
    pub ttft_us: Histogram,
}

impl Default for Bands {
    fn default() -> Self {
        Self(HIT_SHARES.map(|hit_share| Band { hit_share, ..Band::default() }))
    }
}

impl Traffic {
    pub fn merge(&mut self, other: &Self) {
        self.requests += other.requests;
        self.prompt_tokens += other.prompt_tokens;
        self.cached_tokens += other.cached_tokens;
        self.connector_tokens += other.connector_tokens;
        self.hit_rate = share(self.cached_tokens, self.prompt_tokens);
        self.evicted_blocks += other.evicted_blocks;
        self.preemptions += other.preemptions;
        for (own, other) in self.by_hit_share.0.iter_mut().zip(&other.by_hit_share.0) {
            own.requests += other.requests;
            own.prompt_tokens.merge(&other.prompt_tokens);
            own.ttft_us.merge(&other.ttft_us);
        }
    }

    pub fn add(&mut self, outcome: &Outcome) {
        let row = outcome.row;
        let (prompt, cached) = (u64::from(row.prompt_tokens), u64::from(outcome.cached_tokens));
        self.connector_tokens += u64::from(outcome.connector_tokens);
        self.requests += 1;
        self.prompt_tokens += prompt;
        self.cached_tokens += cached;
        self.hit_rate = share(self.cached_tokens, self.prompt_tokens);
        self.evicted_blocks += u64::from(row.evicted_blocks);
        self.preemptions += u64::from(row.preemptions);
        let band = &mut self.by_hit_share.0[(4 * cached).div_ceil(prompt.max(1)) as usize];
        band.requests += 1;
        band.prompt_tokens.add(prompt);
        if let Some(seconds) = row.ttft_s {
            band.ttft_us.add((seconds * 1e6) as u64);
        }
    }
}
