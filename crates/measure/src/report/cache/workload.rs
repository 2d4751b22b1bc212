//! What a replay needs from a trace, stored compactly and up to a limit.

use std::ops::Range;

use super::causes::Span;
use super::contents::{ContentId, ContentIds};
use super::pool::PoolRules;
use crate::report::read::{HexId, TraceRow};
use crate::report::stats::widen;

/// The most blocks that all the traces of a report may store. Rows are in order of finishing and
/// a replay needs order of admission, so this is the one part of a report that is held whole.
pub const MAX_BLOCKS: u64 = 8_000_000;

/// The memory that a stored request takes besides its blocks, counted in blocks.
const REQUEST_COST: u64 = 8;

/// How much of [`MAX_BLOCKS`] is spent.
#[derive(Default)]
pub struct BlockBudget(u64);

/// One engine's requests.
#[derive(Default)]
pub struct Workload {
    pub block_size: u32,
    pub capacity_blocks: u32,
    pub rules: PoolRules,
    /// The admitted requests, in the order of their rows.
    pub requests: Vec<StoredRequest>,
    /// The full blocks of all the requests, one request after another.
    blocks: Vec<ContentId>,
    pub contents: ContentIds,
    /// Whether the model has several KV cache groups.
    pub is_hybrid: bool,
    /// Whether requests were left out, for having no hashes or for being past the limit.
    pub lacks_hashes: bool,
    pub truncated: bool,
    /// From the first admission to the last release.
    pub span_ns: Option<(u64, u64)>,
    /// The rows seen, and their least and greatest ordinal.
    rows: u64,
    ordinals: Option<(u64, u64)>,
}

pub struct StoredRequest {
    pub id: Option<HexId>,
    /// Order of admission.
    pub ordinal: u64,
    pub admitted_ns: u64,
    /// When its prompt had been computed.
    pub first_token_ns: u64,
    /// When its blocks were released.
    pub finished_ns: u64,
    /// Where its full blocks are in [`Workload::blocks`].
    blocks: Range<u32>,
    pub prompt_tokens: u32,
    pub cached_tokens: u32,
    /// The uncached tokens whose cause its own row does not give.
    pub unattributed: Range<u32>,
    /// The blocks that it took on admission.
    pub prompt_blocks: u32,
    /// The blocks that it had at the end.
    pub total_blocks: u32,
    /// The blocks that it hit in the real server's local cache.
    pub measured_hit_blocks: u32,
    pub evicted_blocks: u32,
    /// Resets of the cache before its admission.
    pub cache_resets: u32,
    pub was_preempted: bool,
    /// Whether the readiness gate sent it. It fills the cache, but is left out of hit rates.
    pub is_replay: bool,
}

impl Workload {
    /// Takes a row and its unattributed `tokens`. Returns its index in `requests`, if it is stored.
    pub fn add(&mut self, row: &TraceRow, tokens: Span, budget: &mut BlockBudget) -> Option<usize> {
        (self.block_size, self.capacity_blocks) = (row.block_size.get(), row.capacity_blocks);
        self.rows += 1;
        widen(&mut self.ordinals, row.ordinal, row.ordinal);
        let admitted_ns = row.admitted_unix_ns?;
        let finished_ns = row.finished_unix_ns.max(admitted_ns);
        widen(&mut self.span_ns, admitted_ns, finished_ns);
        self.is_hybrid |= row.kv_groups.as_ref().is_some_and(|groups| groups.len() > 1);
        let Some(hashes) = row.hashes() else {
            self.lacks_hashes = true;
            return None;
        };
        let total_blocks = row.allocated_blocks.max(hashes.len() as u32);
        let cost = u64::from(total_blocks) + REQUEST_COST;
        self.truncated |= budget.0 + cost > MAX_BLOCKS;
        if self.truncated {
            return None;
        }
        budget.0 += cost;

        self.rules = PoolRules::of(&row.vllm_version, &row.engine);
        let start = self.blocks.len() as u32;
        self.blocks.extend(hashes.map(|hash| self.contents.number(hash)));
        let prefill_s = row.ttft_s.map(|ttft_s| ttft_s - row.time_in_queue_s.unwrap_or(0.0));
        let after_admission = |seconds: f64| admitted_ns.saturating_add((seconds * 1e9) as u64);
        self.requests.push(StoredRequest {
            id: row.request_id(),
            ordinal: row.ordinal,
            admitted_ns,
            first_token_ns: prefill_s.map_or(finished_ns, after_admission),
            finished_ns,
            blocks: start..self.blocks.len() as u32,
            prompt_tokens: row.prompt_tokens,
            cached_tokens: row.observed_effective_cached_tokens,
            unattributed: tokens.from..tokens.to,
            // A request that was aborted during its prefill never took them all.
            prompt_blocks: row.prompt_allocated_blocks.min(total_blocks),
            total_blocks,
            measured_hit_blocks: row.initial_raw_kv_contiguous_hit_blocks,
            evicted_blocks: row.evicted_blocks,
            cache_resets: row.cache_resets,
            was_preempted: row.preemptions > 0,
            is_replay: row.replay,
        });
        Some(self.requests.len() - 1)
    }

    /// A request's full blocks, those of its answer too.
    pub fn blocks_of(&self, request: &StoredRequest) -> &[ContentId] {
        &self.blocks[request.blocks.start as usize..request.blocks.end as usize]
    }

    /// The full blocks of a request's prompt.
    pub fn prompt_of(&self, request: &StoredRequest) -> &[ContentId] {
        let blocks = self.blocks_of(request);
        &blocks[..blocks.len().min((request.prompt_tokens / self.block_size) as usize)]
    }

    /// Whether any block is in both, which proves that their hashes can be compared.
    pub fn shares_with(&self, other: &Self) -> bool {
        let mut firsts = self.requests.iter().filter_map(|request| self.blocks_of(request).first());
        firsts.any(|&first| other.contents.translate(&self.contents, first).is_some())
    }

    /// Requests that were admitted before the trace's first.
    pub fn earlier_requests(&self) -> u64 {
        self.ordinals.map_or(0, |(first, _)| first.saturating_sub(1))
    }

    /// Requests that used the cache and have no row: still running, dropped, or before a rotation.
    pub fn missing_requests(&self) -> u64 {
        self.ordinals.map_or(0, |(_, last)| last.saturating_sub(self.rows))
    }
}

impl StoredRequest {
    /// A key that sorts the requests of all engines by admission.
    pub fn admission_order(&self) -> (u64, u64) {
        (self.admitted_ns, self.ordinal)
    }
}
