//! Where prompts diverge: the prefixes that several requests share, and then continue differently.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

use crate::report::analysis::{Analysis, Divergence, Outcome};
use crate::report::read::HexId;

/// How many prefixes of a server are reported, and how many are kept meanwhile.
const MAX_PREFIXES: usize = 10;
const MAX_KEPT: usize = 20_000;

/// A prefix, and what follows it in clients' prompts.
#[derive(Clone, Default, Serialize)]
pub struct Prefix {
    /// The tokens in its whole blocks. The prompts diverge within the next block.
    pub shared_tokens: u32,
    pub requests: u64,
    /// How many different blocks follow it, on all engines together. The report calls them variants.
    pub branches: u64,
    /// Requests with no whole block after it.
    pub ending: u64,
    /// The uncached tokens after it, in the requests that shared no more with any earlier one.
    pub uncached_tokens_after: u64,
    /// The last of those requests.
    pub example: Option<HexId>,
}

#[derive(Default)]
pub struct Prefixes {
    /// By domain and last block, with the first divergence there.
    all: HashMap<(usize, Option<u64>), (Prefix, Divergence)>,
    requests: u64,
}

impl Prefixes {
    pub fn add(&mut self, outcome: &Outcome) {
        self.requests += 1;
        let Some(at) = outcome.divergence.filter(|at| at.earlier_requests > 0) else { return };
        // A conversation's next turn only extends the one before, which is not a divergence.
        let key = (at.domain, at.last_block);
        if at.earlier_requests == 1 && !at.was_continued && at.continues {
            return;
        }
        // Until now, every prompt with this prefix continued as the first one did.
        let (branches, ending) = (at.was_continued.into(), (!at.was_continued).into());
        let new = || (Prefix { branches, ending, ..Prefix::default() }, at);
        let (prefix, _) = self.all.entry(key).or_insert_with(new);
        let uncached =
            outcome.row.prompt_tokens.saturating_sub(outcome.cached_tokens.max(at.shared_tokens));
        prefix.shared_tokens = at.shared_tokens;
        prefix.requests = u64::from(at.earlier_requests) + 1;
        prefix.branches += u64::from(at.continues);
        prefix.ending += u64::from(!at.continues);
        prefix.uncached_tokens_after += u64::from(uncached);
        prefix.example = outcome.row.request_id_sha256.0;
        if self.all.len() > MAX_KEPT {
            let mut weights = Vec::from_iter(self.all.values().map(|(prefix, _)| prefix.weight()));
            let middle = *weights.select_nth_unstable(MAX_KEPT / 2).1;
            self.all.retain(|_, (prefix, _)| prefix.weight() > middle);
        }
    }

    /// Those that matter most, by the tokens that they could save and that follow them. Unless
    /// these are all of the server's requests, only those up to the last divergence are counted.
    pub fn summary(&self, analysis: &Analysis, is_whole: bool) -> Vec<Prefix> {
        let is_fork = |(prefix, at): &&(Prefix, Divergence)| {
            prefix.branches > 1 || (prefix.ending > 1 && at.last_block.is_some())
        };
        let counted = self.all.values().filter(is_fork).map(|(prefix, first)| {
            let in_period = (prefix.requests + 1)
                .saturating_sub(first.earlier_requests.into())
                .clamp(1, self.requests);
            let all = analysis.requests_with(first).unwrap_or(prefix.requests);
            (
                Prefix { requests: if is_whole { all } else { in_period }, ..prefix.clone() },
                first.last_block,
            )
        });
        let ranked = counted.sorted_by_key(|(prefix, hash)| (Reverse(prefix.weight()), *hash));
        ranked.take(MAX_PREFIXES).map(|(prefix, _)| prefix).collect()
    }
}

impl Prefix {
    fn weight(&self) -> u64 {
        self.requests.saturating_sub(1) * u64::from(self.shared_tokens) + self.uncached_tokens_after
    }
}
