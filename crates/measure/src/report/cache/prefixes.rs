//! Where prompts diverge: the prefixes that several requests share, and then continue differently.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::contents::ContentId;
use super::workload::Workload;
use crate::report::read::HexId;

/// How many prefixes of a cache are reported.
const MAX_PREFIXES: usize = 10;

/// A prefix, and what follows it in clients' prompts.
#[derive(Default, Serialize)]
pub struct Prefix {
    /// The tokens in its whole blocks. The prompts diverge within the next block.
    pub shared_tokens: u32,
    pub requests: u64,
    /// How many different blocks follow it. The report calls them variants.
    pub branches: u64,
    /// Requests with no whole block after it.
    pub ending: u64,
    /// The uncached tokens after it, in the requests that shared no more with any earlier one.
    pub uncached_tokens_after: u64,
    /// The last of those requests.
    pub example: Option<HexId>,
}

/// How many clients' prompts have a block, and whether any of them has another block after it.
#[derive(Clone, Copy, Default)]
struct BlockUse {
    requests: u32,
    is_continued: bool,
}

impl Prefix {
    /// The prefixes that matter most, by the tokens that they could save and that follow them.
    pub fn of(workload: &Workload) -> Vec<Self> {
        let mut requests = Vec::from_iter(workload.requests.iter().filter(|r| !r.is_replay));
        requests.sort_unstable_by_key(|request| request.admission_order());
        // The last is the empty prefix, which every prompt has.
        let root = workload.contents.len() as ContentId;
        let mut uses = vec![BlockUse::default(); root as usize + 1];
        let mut prefixes = HashMap::<ContentId, Self>::new();
        for request in requests {
            let prompt = workload.prompt_of(request);
            let is_shared = |&&content: &&ContentId| uses[content as usize].requests > 0;
            let depth = prompt.iter().take_while(is_shared).count();
            let last = prompt[..depth].last().copied().unwrap_or(root);
            let before = uses[last as usize];
            if before.requests > 0 {
                let shared_tokens = depth as u32 * workload.block_size;
                // Until now, every prompt with this prefix continued as the first one did.
                let prefix = prefixes.entry(last).or_insert(Self {
                    shared_tokens,
                    branches: before.is_continued.into(),
                    ending: (!before.is_continued).into(),
                    ..Self::default()
                });
                prefix.branches += u64::from(depth < prompt.len());
                prefix.ending += u64::from(depth == prompt.len());
                let uncached = request.prompt_tokens - request.cached_tokens.max(shared_tokens);
                prefix.uncached_tokens_after += u64::from(uncached);
                prefix.example = request.id;
            }
            for (depth, &content) in [root].iter().chain(prompt).enumerate() {
                uses[content as usize].requests += 1;
                uses[content as usize].is_continued |= depth < prompt.len();
            }
        }
        // A conversation's next turn only extends the one before, which is not a divergence.
        prefixes.retain(|&last, prefix| prefix.branches > 1 || (prefix.ending > 1 && last != root));
        let mut prefixes = Vec::from_iter(prefixes);
        for (last, prefix) in &mut prefixes {
            prefix.requests = uses[*last as usize].requests.into();
        }
        prefixes.sort_unstable_by_key(|(last, prefix)| (Reverse(prefix.weight()), *last));
        prefixes.into_iter().take(MAX_PREFIXES).map(|(_, prefix)| prefix).collect()
    }

    fn weight(&self) -> u64 {
        (self.requests - 1) * u64::from(self.shared_tokens) + self.uncached_tokens_after
    }
}
