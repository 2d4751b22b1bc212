//! The sums over the outcomes of one engine, or of several.

use std::collections::BTreeMap;

use super::changes::Changes;
use super::traffic::Traffic;
use crate::report::analysis::{Cause, Evidence, Misses, Outcome, Prediction};
use crate::report::read::LogFile;

/// The most kinds of KV cache group that are told apart. A model has two or three.
const MAX_GROUP_KINDS: usize = 16;

#[derive(Clone, Default)]
pub struct Tally {
    /// The index and the label's length of the log with the shortest one. That is the current file.
    pub log: Option<(usize, usize)>,
    pub never_admitted: u64,
    pub live: Traffic,
    pub replayed: Traffic,
    /// All that follows is of clients' requests.
    pub misses: Misses,
    pub changes: Changes,
    pub evidence: Evidence,
    /// Requests with no block that could hit, and those with a `cache_salt`.
    pub short_prompts: u64,
    pub salted: u64,
    /// For each kind of KV cache group, the tokens that missed because only other groups had them.
    pub held_back: BTreeMap<String, u64>,
    /// For each capacity, in tokens. The evictions are in blocks, and count the gate's too.
    pub predictions: Vec<Prediction>,
    /// The blocks of the longest request.
    pub longest_blocks: u64,
}

impl Tally {
    pub fn add(&mut self, outcome: &Outcome, log: &LogFile) {
        let row = outcome.row;
        if self.log.is_none_or(|(_, length)| log.label.len() < length) {
            self.log = Some((log.index, log.label.len()));
        }
        if row.admitted_unix_ns.is_none() {
            self.never_admitted += 1;
            return;
        }
        let size = if row.replay { 0 } else { row.block_size.get().into() };
        self.add_predictions(outcome.predictions, size);
        self.longest_blocks = self.longest_blocks.max(row.allocated_blocks.into());
        if row.replay {
            return self.replayed.add(outcome);
        }
        self.live.add(outcome);
        self.misses.merge(&outcome.misses);
        self.evidence.merge(&outcome.evidence);
        outcome
            .changes
            .iter()
            .for_each(|&(pattern, tokens, at)| self.changes.add(pattern, tokens.into(), at));
        self.short_prompts += u64::from(row.prompt_tokens <= row.block_size.get());
        self.salted += u64::from(row.salted);
        let groups = row.kv_groups.iter().flatten().filter(|group| group.hit_tokens.is_some());
        if let Some(group) = groups.min_by_key(|group| group.hit_tokens) {
            self.hold_back(&group.kind, outcome.misses[Cause::KvGroup]);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.never_admitted += other.never_admitted;
        self.live.merge(&other.live);
        self.replayed.merge(&other.replayed);
        self.misses.merge(&other.misses);
        self.changes.merge(&other.changes);
        self.evidence.merge(&other.evidence);
        self.short_prompts += other.short_prompts;
        self.salted += other.salted;
        other.held_back.iter().for_each(|(kind, &tokens)| self.hold_back(kind, tokens));
        self.add_predictions(&other.predictions, 1);
        self.longest_blocks = self.longest_blocks.max(other.longest_blocks);
    }

    fn add_predictions(&mut self, predictions: &[Prediction], tokens_each: u64) {
        if self.predictions.len() < predictions.len() {
            self.predictions.resize(predictions.len(), Prediction::default());
        }
        for (sum, one) in self.predictions.iter_mut().zip(predictions) {
            sum.hits = sum.hits.saturating_add(one.hits.saturating_mul(tokens_each));
            sum.regained = sum.regained.saturating_add(one.regained.saturating_mul(tokens_each));
            sum.evictions += one.evictions;
        }
    }

    fn hold_back(&mut self, kind: &str, tokens: u64) {
        if tokens > 0
            && (self.held_back.len() < MAX_GROUP_KINDS || self.held_back.contains_key(kind))
        {
            *self.held_back.entry(kind.to_owned()).or_default() += tokens;
        }
    }
}
