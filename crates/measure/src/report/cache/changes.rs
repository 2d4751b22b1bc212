//! The tokens of `prefix_changed` by pattern, and where in the prompts each pattern is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::report::analysis::Pattern;

/// The most places that are kept for a pattern. Past that, neighbours are merged.
const MAX_PLACES: usize = 256;

/// A pattern's place leaves out this share of its tokens at each end.
const OUTLIERS: f64 = 0.1;

/// By chance, text that moves about leaves some prompts that look like another pattern. So these
/// take over one in their midst, if they have this many times its tokens.
const ABSORBING: [(Pattern, u64); 2] = [(Pattern::Reordered, 2), (Pattern::Passages, 1)];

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

    /// Gives `major` the tokens of each other pattern in its midst, if it has `factor` times as many.
    fn absorb(&mut self, major: Pattern, factor: u64, precision: u32) {
        let places = &self.0[major as usize];
        let Some((&first, &last)) = places.keys().next().zip(places.keys().next_back()) else {
            return;
        };
        let zone = first.saturating_sub(precision)..=last.saturating_add(precision);
        let weight: u64 = places.values().sum();
        for minor in Pattern::ALL.into_iter().filter(|&one| one != major && one != Pattern::Answer)
        {
            let within = self.0[minor as usize].range(zone.clone());
            let within = Vec::from_iter(within.map(|(&at, &tokens)| (at, tokens)));
            if within.iter().map(|(_, tokens)| tokens * factor).sum::<u64>() <= weight {
                for (at, tokens) in within {
                    self.0[minor as usize].remove(&at);
                    self.add(major, tokens, at);
                }
            }
        }
    }

    /// The costliest first. A place is known to within `precision` tokens.
    pub fn summary(&self, precision: u32) -> Vec<Change> {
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
            let to_token = place(1.0 - OUTLIERS)? + u64::from(precision) - 1;
            Some(Change { pattern, tokens, from_token: place(OUTLIERS)?, to_token })
        };
        let mut settled = self.clone();
        ABSORBING.into_iter().for_each(|(major, factor)| settled.absorb(major, factor, precision));
        let mut all = Vec::from_iter(Pattern::ALL.into_iter().zip(&settled.0).filter_map(of));
        all.sort_by_key(|change| Reverse(change.tokens));
        all
    }
}
