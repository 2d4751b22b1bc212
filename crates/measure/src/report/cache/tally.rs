//! One engine's trace as it streams in, and the causes that a row gives by itself.

use std::collections::BTreeMap;

use super::causes::{Cause, Misses, Span};
use super::explain::{Explanation, MAX_EXPLAINED};
use super::pool::hittable_blocks;
use super::traffic::Traffic;
use super::workload::{BlockBudget, Workload};
use crate::report::read::TraceRow;

/// The smallest block that vLLM's usual attention kernels take.
pub const SMALL_BLOCK: u32 = 16;

/// The most kinds of KV cache group that are told apart. A model has two or three.
const MAX_GROUP_KINDS: usize = 16;

/// One engine's trace so far.
#[derive(Default)]
pub struct Tally {
    pub never_admitted: u64,
    pub live: Traffic,
    pub replayed: Traffic,
    pub workload: Workload,
    /// Clients' misses. Those whose cause depends on other rows are unexplained until the end.
    pub misses: Misses,
    pub inputs: AdviceInputs,
    /// The rows of `--request`.
    pub explained: Vec<Explanation>,
}

/// What the advice needs besides the misses. All of it is of clients' requests.
#[derive(Default)]
pub struct AdviceInputs {
    /// Requests with no block that could hit.
    pub short_prompts: u64,
    /// The tokens that blocks of [`SMALL_BLOCK`] may be expected to gain.
    pub small_block_gain: u64,
    /// For each kind of KV cache group, the tokens that missed because only other groups had them.
    pub held_back: BTreeMap<String, u64>,
    /// Uncached tokens, of any cause, that another engine had at that moment.
    pub elsewhere_tokens: u64,
}

impl Tally {
    pub fn add(&mut self, row: &TraceRow, should_explain: bool, budget: &mut BlockBudget) {
        let spans @ [held_back, unattributed, _] = spans(row);
        match row.admitted_unix_ns {
            None => self.never_admitted += 1,
            Some(_) if row.replay => self.replayed.add(row),
            Some(_) => {
                self.live.add(row);
                spans.into_iter().for_each(|span| self.misses.add(span));
                self.inputs.add(row, held_back);
            }
        }
        let stored = self.workload.add(row, unattributed, budget);
        if should_explain && self.explained.len() < MAX_EXPLAINED {
            self.explained.push(Explanation::new(row, spans, stored));
        }
    }
}

impl AdviceInputs {
    fn add(&mut self, row: &TraceRow, held_back: Span) {
        let (block, cached) = (row.block_size.get(), row.observed_effective_cached_tokens);
        self.short_prompts += u64::from(row.prompt_tokens <= block);
        if cached > 0 {
            // Its shared text ends somewhere in the next block: on average, halfway.
            let next_block = block.min(row.prompt_tokens - cached);
            self.small_block_gain += u64::from(next_block.saturating_sub(SMALL_BLOCK) / 2);
        }
        let groups = row.kv_groups.iter().flatten().filter(|group| group.hit_tokens.is_some());
        if let Some(group) = groups.min_by_key(|group| group.hit_tokens)
            && held_back.tokens() > 0
            && (self.held_back.len() < MAX_GROUP_KINDS || self.held_back.contains_key(&group.kind))
        {
            *self.held_back.entry(group.kind.clone()).or_default() += held_back.tokens();
        }
    }
}

/// A prompt's uncached tokens in three parts, any of which may be empty: what another KV group
/// had, what could have hit and did not, and what never can.
fn spans(row: &TraceRow) -> [Span; 3] {
    let (prompt, cached) = (row.prompt_tokens, row.observed_effective_cached_tokens);
    let size = row.block_size.get();
    let hittable = (hittable_blocks(prompt, size) * size).max(cached);
    let best_group = row.kv_groups.iter().flatten().filter_map(|group| group.hit_tokens).max();
    let offered = best_group.unwrap_or(0).clamp(cached, hittable);
    [
        Span { from: cached, to: offered, cause: Cause::KvGroup },
        Span { from: offered, to: hittable, cause: Cause::Unexplained },
        Span { from: hittable, to: prompt, cause: Cause::PartialBlock },
    ]
}
