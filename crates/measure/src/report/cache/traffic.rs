//! What some requests found in the cache, and what that did to their time to first token.

use serde::Serialize;

use crate::report::read::Trace;
use crate::report::stats::{Histogram, Quantiles, share};

/// The bands of a prompt's cached share, by which TTFT is grouped.
pub const HIT_SHARES: [&str; 5] = ["0%", "0-25%", "25-50%", "50-75%", "75-100%"];

/// What some requests found in the cache.
#[derive(Default, Serialize)]
pub struct Traffic {
    pub requests: u64,
    pub prompt_tokens: u64,
    /// Those that were cached, a KV connector's share included.
    pub cached_tokens: u64,
    /// Cached tokens over prompt tokens.
    pub hit_rate: Option<f64>,
    /// Cached blocks evicted to make room for them.
    pub evicted_blocks: u64,
    /// Times that one of them lost its blocks.
    pub preemptions: u64,
    /// One for each of [`HIT_SHARES`].
    pub by_hit_share: Vec<Band>,
}

/// The requests with about the same share of their prompt cached.
#[derive(Serialize)]
pub struct Band {
    /// One of [`HIT_SHARES`].
    pub hit_share: &'static str,
    pub requests: u64,
    /// Their lengths, without which their TTFTs cannot be compared.
    pub prompt_tokens: Option<Quantiles>,
    pub ttft_us: Option<Quantiles>,
}

/// The requests so far.
#[derive(Default)]
pub struct TrafficTally {
    totals: Traffic,
    prompt_tokens: [Histogram; HIT_SHARES.len()],
    ttft_us: [Histogram; HIT_SHARES.len()],
}

impl TrafficTally {
    pub fn add(&mut self, row: &Trace) {
        let prompt = u64::from(row.prompt_tokens);
        let cached = u64::from(row.observed_effective_cached_tokens);
        self.totals.requests += 1;
        self.totals.prompt_tokens += prompt;
        self.totals.cached_tokens += cached;
        self.totals.evicted_blocks += u64::from(row.evicted_blocks);
        self.totals.preemptions += u64::from(row.preemptions);
        let band = (4 * cached).div_ceil(prompt.max(1)) as usize;
        self.prompt_tokens[band].add(prompt);
        if let Some(seconds) = row.ttft_s {
            self.ttft_us[band].add((seconds * 1e6) as u64);
        }
    }

    pub fn summary(self) -> Traffic {
        let bands = HIT_SHARES.iter().zip(&self.prompt_tokens).zip(&self.ttft_us);
        let by_hit_share = bands.map(|((hit_share, lengths), times)| Band {
            hit_share,
            requests: lengths.len(),
            prompt_tokens: lengths.quantiles(),
            ttft_us: times.quantiles(),
        });
        Traffic {
            hit_rate: share(self.totals.cached_tokens, self.totals.prompt_tokens),
            by_hit_share: by_hit_share.collect(),
            ..self.totals
        }
    }
}
