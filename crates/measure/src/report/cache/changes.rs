//! The tokens of `prefix_changed` by pattern, and where in the prompts each pattern is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::report::analysis::Pattern;

/// The most places that are kept for a pattern. Past that, neighbours are merged.
const MAX_PLACES: usize = 256;

/// A pattern's place leaves out this share of its tokens at each end.
const OUTLIERS: f64 = 0.1;

/// Reordered parts take over a pattern in their midst if they have this many times its tokens.
const OUTWEIGHS: u64 = 5;

/// For each pattern, its tokens by the first token of the block that differed.
#[derive(Clone, Default)]
pub struct Changes([BTreeMap<u32, u64>; Pattern::ALL.len()]);

/// One pattern in a server's prompts.
#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub pattern: Pattern,
    pub tokens: u64,
    /// Most prompts differ from earlier ones within these tokens.
    pub from_token: u64,
    pub to_token: u64,
}

impl Changes {
    pub fn add(&mut self, pattern: Pattern, tokens: u64, at: u32) {
        let places = &mut self.0[pattern as usize];
        let nearest = places.range(..=at).next_back().or(places.first_key_value());
        let at = nearest.filter(|_| places.len() >= MAX_PLACES).map_or(at, |(&place, _)| place);
        *places.entry(at).or_default() += tokens;
    }

    pub fn merge(&mut self, other: &Self) {
        for (pattern, places) in Pattern::ALL.into_iter().zip(&other.0) {
            places.iter().for_each(|(&at, &tokens)| self.add(pattern, tokens, at));
        }
    }

    /// Now and then, reordered parts leave a prompt that looks like another pattern. So where they
    /// far outweigh one, it counts as theirs.
    fn settled(&self, block_size: u32) -> Self {
        let (mut settled, reordered) = (self.clone(), &self.0[Pattern::Reordered as usize]);
        let Some((&first, &last)) = reordered.keys().next().zip(reordered.keys().next_back())
        else {
            return settled;
        };
        let zone = first.saturating_sub(block_size)..=last.saturating_add(block_size);
        for pattern in [Pattern::VaryingValue, Pattern::History, Pattern::Passages] {
            let within = self.0[pattern as usize].range(zone.clone());
            let tokens: u64 = within.clone().map(|(_, tokens)| tokens).sum();
            if tokens * OUTWEIGHS <= reordered.values().sum() {
                for (&at, &tokens) in within {
                    settled.0[pattern as usize].remove(&at);
                    settled.add(Pattern::Reordered, tokens, at);
                }
            }
        }
        settled
    }

    /// The costliest first.
    pub fn summary(&self, block_size: u32) -> Vec<Change> {
        let of = |(pattern, places): (_, &BTreeMap<u32, u64>)| {
            let tokens: u64 = places.values().sum();
            let place = |share: f64| {
                let mut sum = 0;
                let (&at, _) = places.iter().find(|&(_, &more)| {
                    sum += more;
                    sum as f64 >= share * tokens as f64
                })?;
                Some(u64::from(at))
            };
            let to_token = place(1.0 - OUTLIERS)? + u64::from(block_size) - 1;
            Some(Change { pattern, tokens, from_token: place(OUTLIERS)?, to_token })
        };
        let settled = self.settled(block_size);
        let mut all = Vec::from_iter(Pattern::ALL.into_iter().zip(&settled.0).filter_map(of));
        all.sort_by_key(|change| Reverse(change.tokens));
        all
    }
}
