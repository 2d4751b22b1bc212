//! What each cause implies, what a change would gain, and which change would gain most.

use serde::Serialize;

use super::CacheSummary;
use super::causes::{Cause, Misses};
use super::curve::QUARTERS;
use super::prefixes::Prefix;
use super::tally::{AdviceInputs, SMALL_BLOCK};
use common::table::{count, counted, percent};

/// A gain under this share of the prompt tokens is not worth a change.
const MIN_GAIN: f64 = 0.01;

/// The advised cache size is the smallest that gives this share of the largest size's gain.
const ENOUGH_GAIN: f64 = 0.8;

/// The gain from rewording prompts cannot be computed, since every hash after a difference differs.
/// To rank it among the other changes, it is assumed to gain this share of the tokens that follow.
const REWORDING_SHARE: f64 = 0.2;

/// What one cause implies.
#[derive(Serialize)]
pub struct Advice {
    pub cause: Cause,
    pub text: String,
    /// What the change would add to the hit rate, where that can be computed.
    pub gain: Option<f64>,
    /// Ranks the advice. It is `gain`, or else an estimate of it.
    #[serde(skip)]
    priority: f64,
}

/// One server's caches, taken together.
pub struct Adviser<'a> {
    pub caches: &'a [&'a CacheSummary],
    pub misses: Misses,
    pub prompt_tokens: u64,
}

impl Advice {
    fn with_gain(cause: Cause, text: String, gain: f64) -> Self {
        Self { cause, text, gain: Some(gain), priority: gain }
    }

    fn without_gain(cause: Cause, text: &str) -> Self {
        Self { cause, text: text.to_owned(), gain: None, priority: 0.0 }
    }

    /// The one that would help most, if any would help enough.
    pub fn best(all: &[Self]) -> Option<&Self> {
        let worthwhile = all.iter().filter(|advice| advice.priority >= MIN_GAIN);
        worthwhile.max_by(|a, b| a.priority.total_cmp(&b.priority))
    }
}

impl Adviser<'_> {
    /// Advice for each cause that has any token.
    pub fn advise(&self) -> Vec<Advice> {
        let is_present = |&cause: &Cause| {
            self.misses[cause] > 0
                || (cause == Cause::OtherEngine && self.sum(|inputs| inputs.elsewhere_tokens) > 0)
        };
        Cause::ALL.into_iter().filter(is_present).map(|cause| self.on(cause)).collect()
    }

    fn on(&self, cause: Cause) -> Advice {
        match cause {
            Cause::FirstSeen => self.on_new_text(),
            Cause::Evicted => self.on_capacity(),
            Cause::Reset => self.at_most(
                cause,
                "Reset the cache less often. /reset_prefix_cache, sleep and new weights empty it",
            ),
            Cause::InFlight => self.at_most(
                cause,
                "Send one request with a new prefix first, and the others after its first token",
            ),
            Cause::OtherEngine => self.on_routing(),
            Cause::KvGroup => {
                let kinds = self.caches.iter().flat_map(|cache| &cache.inputs.held_back);
                let kind = kinds.max_by_key(|&(_, tokens)| tokens).map_or("", |(kind, _)| kind);
                let change = format!(
                    "Keep more checkpoints of the {kind} group, which lacked its state where \
                     another group had the prefix. See --prefix-cache-retention-interval, or \
                     --mamba-cache-mode in older releases"
                );
                self.at_most(cause, &change)
            }
            Cause::PartialBlock => self.on_block_size(),
            Cause::Unexplained => Advice::without_gain(
                cause,
                "The trace shows no reason for these. Requests with prompt_logprobs skip the cache, \
                 EAGLE drafts compute the last block again, and an abort leaves blocks unhashed.",
            ),
        }
    }

    /// Where nearly all prompts diverge at one place, something in their template may vary.
    fn on_new_text(&self) -> Advice {
        let prefixes =
            self.caches.iter().flat_map(|cache| cache.prefixes.iter().map(move |p| (cache, p)));
        let diverging = prefixes
            .filter(|(_, prefix)| prefix.branches > 2 && 2 * prefix.branches > prefix.requests);
        let Some((cache, prefix)) = diverging.clone().max_by_key(|(_, p)| p.uncached_tokens_after)
        else {
            return Advice::without_gain(Cause::FirstSeen, "New text, which no cache can hold.");
        };
        let alike = diverging.filter(|(_, other)| other.shared_tokens == prefix.shared_tokens);
        let sum = |field: fn(&Prefix) -> u64| alike.clone().map(|(_, other)| field(other)).sum();
        let at_stake = self.share(sum(|prefix| prefix.uncached_tokens_after));
        let text = format!(
            "Look at tokens {} to {}: {} diverge into {} variants there, and {} of all prompt tokens \
             follow. If a time, an id or a cache_salt varies there, ahead of fixed text, move it \
             to the end. Otherwise this is new text, which no cache can hold.",
            count(prefix.shared_tokens.into()),
            count(u64::from(prefix.shared_tokens) + u64::from(cache.block_size) - 1),
            counted(sum(|prefix| prefix.requests), "prompt"),
            count(sum(|prefix| prefix.branches)),
            percent(at_stake),
        );
        Advice { cause: Cause::FirstSeen, text, gain: None, priority: REWORDING_SHARE * at_stake }
    }

    fn on_capacity(&self) -> Advice {
        let gain_at = |quarters: u64| -> Option<(u64, f64)> {
            let gains = self.caches.iter().filter(|cache| cache.live.requests > 0).map(|cache| {
                let curve = cache.capacity_curve.as_ref()?;
                let traced = u64::from(cache.capacity_blocks);
                let gain = curve.at(traced * quarters / 4)? - curve.at(traced)?;
                Some(gain * self.share(cache.live.prompt_tokens))
            });
            Some((quarters, gains.sum::<Option<f64>>()?))
        };
        let larger =
            Vec::from_iter(QUARTERS.into_iter().filter(|&size| size > 4).filter_map(gain_at));
        let most = larger.iter().map(|&(_, gain)| gain).fold(0.0, f64::max);
        let is_enough = |&(_, gain): &(u64, f64)| gain > 0.0 && gain >= ENOUGH_GAIN * most;
        let Some((quarters, gain)) = larger.into_iter().find(is_enough) else {
            return self.at_most(Cause::Evicted, "Give the cache more blocks");
        };
        let traced = self.caches.iter().map(|cache| cache.capacity_blocks).max().unwrap_or(0);
        let (traced, wanted) = (u64::from(traced), u64::from(traced) * quarters / 4);
        let doubled = if quarters > 8 { gain_at(8) } else { None };
        let doubled = doubled.map(|(_, gain)| format!(", and doubling alone {:.1}", gain * 100.0));
        let text = format!(
            "Give {} {} more blocks, {} in all. That is predicted to add {}{}.",
            if self.caches.len() == 1 { "the cache" } else { "each engine" },
            count(wanted - traced),
            count(wanted),
            points(gain),
            doubled.unwrap_or_default(),
        );
        Advice::with_gain(Cause::Evicted, text, gain)
    }

    /// The gain may be higher still: engines that stop holding the same blocks have more room.
    fn on_routing(&self) -> Advice {
        let tokens = self.sum(|inputs| inputs.elsewhere_tokens);
        let gain = self.share(tokens);
        let mut text = format!(
            "Use sticky routing: send requests that share a prefix to one engine, with a \
             cache-aware router or the X-data-parallel-rank header. That would add roughly {}.",
            points(gain)
        );
        if tokens > self.misses[Cause::OtherEngine] {
            text += " That includes blocks that one engine had lost and another still had.";
        }
        Advice::with_gain(Cause::OtherEngine, text, gain)
    }

    fn on_block_size(&self) -> Advice {
        let cause = Cause::PartialBlock;
        let size = self.caches.iter().map(|cache| cache.block_size).max().unwrap_or(0);
        let requests: u64 = self.caches.iter().map(|cache| cache.live.requests).sum();
        let short = self.sum(|inputs| inputs.short_prompts);
        let is_hybrid = self.caches.iter().any(|cache| cache.is_hybrid);
        let flag =
            if is_hybrid { "--prefix-match-unit, where vLLM has it," } else { "--block-size" };
        let tokens = count(size.into());
        if 2 * short > requests {
            let which = if short == requests {
                "Every prompt is".to_owned()
            } else {
                format!("{} of {} prompts are", count(short), count(requests))
            };
            let mut text = format!(
                "{which} shorter than a block of {tokens} tokens, or just as long, and such a \
                 prompt cannot hit."
            );
            if size > SMALL_BLOCK {
                text += &format!(" A smaller {flag} would let them.");
            }
            let priority =
                if size > SMALL_BLOCK || short == requests { self.misses[cause] } else { 0 };
            return Advice { cause, text, gain: None, priority: self.share(priority) };
        }
        let gain = self.share(self.sum(|inputs| inputs.small_block_gain));
        if gain == 0.0 {
            let text = "Only whole blocks hit, and a prompt's last token is always computed.";
            return Advice::without_gain(cause, text);
        }
        let text = format!(
            "Use a {flag} of {SMALL_BLOCK} in place of {tokens}, since only whole blocks hit. That \
             would add roughly {}.",
            points(gain)
        );
        Advice::with_gain(cause, text, gain)
    }

    fn at_most(&self, cause: Cause, change: &str) -> Advice {
        let gain = self.share(self.misses[cause]);
        let text = format!("{change}. That would add up to {}.", points(gain));
        Advice::with_gain(cause, text, gain)
    }

    fn sum(&self, field: fn(&AdviceInputs) -> u64) -> u64 {
        self.caches.iter().map(|cache| field(&cache.inputs)).sum()
    }

    fn share(&self, tokens: u64) -> f64 {
        tokens as f64 / self.prompt_tokens.max(1) as f64
    }
}

fn points(gain: f64) -> String {
    format!("{:.1} points to the hit rate", gain * 100.0)
}
