//! What a replay needs from a trace, stored compactly and up to a limit.

use std::collections::HashMap;
use std::ops::Range;

use super::pool::{Content, Rules};
use crate::measure::report::read::Trace;

/// The most blocks that all the traces of a report may store. Rows are in order of finishing and
/// a replay needs order of admission, so this is the one part of a report that is held whole.
pub const MAX_BLOCKS: u64 = 8_000_000;

/// What a stored request costs besides its blocks, in blocks.
const REQUEST_COST: u64 = 8;

/// How much of [`MAX_BLOCKS`] is spent.
#[derive(Default)]
pub struct Budget(u64);

/// One engine's requests.
#[derive(Default)]
pub struct Workload {
    /// The admitted requests, in order of finishing.
    pub requests: Vec<Request>,
    /// Their full blocks, joined.
    pub contents: Vec<Content>,
    /// A small number for each distinct hash, so that a replay indexes where it would hash.
    numbers: HashMap<u64, Content>,
    pub rules: Rules,
    /// Why no replay can be right.
    pub unusable: Option<&'static str>,
    /// Whether requests past the limit were left out.
    pub truncated: bool,
    /// The rows seen, and the highest ordinal among them. The gap is requests with no row.
    rows: u64,
    last_ordinal: u64,
}

/// One admitted request.
pub struct Request {
    /// Order of admission.
    pub ordinal: u64,
    pub admitted_ns: u64,
    /// When its blocks were released.
    pub finished_ns: u64,
    /// Where its full blocks are in [`Workload::contents`].
    pub contents: Range<usize>,
    pub prompt_tokens: u32,
    /// The blocks that it took on admission.
    pub prompt_blocks: u32,
    /// The blocks that it had at the end.
    pub total_blocks: u32,
    /// Its hit in the local cache, on the real server.
    pub measured_hit_blocks: u32,
    /// Resets of the cache before its admission.
    pub cache_resets: u32,
    /// Whether the readiness gate sent it. It fills the cache, and counts in no rate.
    pub is_replay: bool,
}

impl Workload {
    pub fn add(&mut self, row: &Trace, budget: &mut Budget) {
        self.rows += 1;
        self.last_ordinal = self.last_ordinal.max(row.ordinal);
        let Some(admitted_ns) = row.admitted_unix_ns else {
            return;
        };
        if row.kv_groups.as_ref().is_some_and(|groups| groups.len() > 1) {
            self.unusable =
                Some("the model has several KV cache groups, and the replay models one");
            return;
        }
        let Some(hashes) = row.hashes() else {
            self.unusable = Some(
                "the trace has no block hashes; they need prefix caching on, and VPATCH_TRACE_HASHES unset",
            );
            return;
        };
        let total_blocks = row.allocated_blocks.max(hashes.len() as u32);
        let cost = u64::from(total_blocks) + REQUEST_COST;
        self.truncated |= budget.0 + cost > MAX_BLOCKS;
        if self.truncated {
            return;
        }
        budget.0 += cost;

        self.rules = Rules::of(&row.vllm_version, &row.engine);
        let start = self.contents.len();
        for hash in hashes {
            let next = self.numbers.len() as Content;
            self.contents.push(*self.numbers.entry(hash).or_insert(next));
        }
        self.requests.push(Request {
            ordinal: row.ordinal,
            admitted_ns,
            finished_ns: row.finished_unix_ns.max(admitted_ns),
            contents: start..self.contents.len(),
            prompt_tokens: row.prompt_tokens,
            // A request that was aborted during its prefill never took them all.
            prompt_blocks: row.prompt_allocated_blocks.min(total_blocks),
            total_blocks,
            measured_hit_blocks: row.initial_raw_kv_contiguous_hit_blocks,
            cache_resets: row.cache_resets,
            is_replay: row.replay,
        });
    }

    pub fn distinct_blocks(&self) -> usize {
        self.numbers.len()
    }

    /// Requests that used the cache and have no row: still running, dropped, or before a rotation.
    pub fn missing_requests(&self) -> u64 {
        self.last_ordinal.saturating_sub(self.rows)
    }
}
