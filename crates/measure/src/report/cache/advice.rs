//! What each cause implies, what a change would gain, and which change would gain most.
//!
//! A gain is always a share of the misses that its advice addresses, and so can never exceed them.

use serde::Serialize;

use super::CacheSummary;
use super::changes::Change;
use super::curve::Point;
use super::tally::Tally;
use crate::report::analysis::{Cause, Engine, Pattern, SMALL_BLOCK};
use common::table::{count, counted, figure, percent};

/// A gain under this share of the prompt tokens is not worth a change.
const MIN_GAIN: f64 = 0.01;

/// The advised cache size is the smallest that gives this share of the largest size's gain.
const ENOUGH_GAIN: f64 = 0.8;

/// To rank a change whose gain the trace cannot give, it is assumed to gain this share of the
/// tokens that are at stake.
const ASSUMED_SHARE: f64 = 0.2;

/// What one cause implies.
#[derive(Serialize)]
pub struct Advice {
    pub cause: Cause,
    /// For `prefix_changed`, which has advice for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Pattern>,
    pub text: String,
    /// The missed tokens that it addresses.
    pub tokens: u64,
    /// What the change would add to the hit rate, where that can be computed.
    pub gain: Option<f64>,
    /// Ranks the advice. It is `gain`, or else an estimate of it.
    #[serde(skip)]
    priority: f64,
}

/// One server's engines, taken together.
pub struct Adviser<'a> {
    pub tally: &'a Tally,
    pub cache: &'a CacheSummary,
    pub engines: &'a [&'a Engine],
    pub changes: &'a [Change],
}

impl Advice {
    /// The one that would help most, if any would help enough.
    pub fn best(all: &[Self]) -> Option<&Self> {
        let worthwhile = all.iter().filter(|advice| advice.priority >= MIN_GAIN);
        worthwhile.max_by(|a, b| a.priority.total_cmp(&b.priority))
    }

    fn with_gain(self, gain: f64) -> Self {
        Self { gain: Some(gain), priority: gain, ..self }
    }

    fn ranked(self, priority: f64) -> Self {
        Self { priority, ..self }
    }
}

impl Adviser<'_> {
    /// Advice for each cause that has any token.
    pub fn advise(&self) -> Vec<Advice> {
        let is_present = |&cause: &Cause| {
            self.tally.misses[cause] > 0
                || (cause == Cause::OtherEngine && self.tally.evidence.elsewhere > 0)
        };
        Cause::ALL.into_iter().filter(is_present).flat_map(|cause| self.on(cause)).collect()
    }

    fn on(&self, cause: Cause) -> Vec<Advice> {
        vec![match cause {
            Cause::PrefixChanged => {
                return self.changes.iter().map(|one| self.on_change(one)).collect();
            }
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
                let kinds = self.tally.held_back.iter();
                let kind = kinds.max_by_key(|&(_, tokens)| tokens).map_or("", |(kind, _)| kind);
                let change = format!(
                    "Keep more checkpoints of the {kind} group, which lacked its state at a known \
                     prefix. See --prefix-cache-retention-interval, or --mamba-cache-mode in older \
                     releases"
                );
                self.at_most(cause, &change)
            }
            Cause::Window => self.at_most(
                cause,
                "Keep the sliding window at more places, with --prefix-cache-retention-interval. \
                 These prefixes were known, but the window at their end was not kept",
            ),
            Cause::Speculative => self.at_most(
                cause,
                "Speculative decoding (EAGLE or MTP) computes the end of each hit again. Use a \
                 smaller block, or vLLM 0.35 or later, which drops none",
            ),
            Cause::CachingOff => {
                let text = "Turn prefix caching on, with --enable-prefix-caching. It is off, so the trace cannot tell what would hit.";
                self.plain(cause, text).ranked(self.share(self.tally.misses[cause]))
            }
            Cause::PartialBlock => self.on_block_size(),
            Cause::Unexplained => self.on_unexplained(),
        }]
    }

    fn on_change(&self, &Change { pattern, tokens, from_token, to_token }: &Change) -> Advice {
        let place = format!("tokens {} to {}", count(from_token), count(to_token));
        let (change, gain) = match pattern {
            Pattern::VaryingValue => (
                format!(
                    "A value varies at {place}, ahead of text that stays the same. If it is a time, an id or a name, move it to the end of the prompt"
                ),
                true,
            ),
            Pattern::Reordered => (
                format!(
                    "Parts of the prompt come in a changing order, from {place}. Sort the tools or documents there, and serialise them in one way"
                ),
                true,
            ),
            Pattern::History => (
                format!(
                    "Conversations rewrite or trim their history, at {place}. Only append to it, and compact it rarely and in large steps"
                ),
                true,
            ),
            Pattern::Answer => (
                format!(
                    "Answers come back changed in the next turn, at {place}. Send each back as it was generated, and see whether the chat template drops its reasoning"
                ),
                true,
            ),
            Pattern::Passages => (
                format!(
                    "The same passages recur behind different text, from {place}. Put the most used ones first, in a fixed order"
                ),
                false,
            ),
        };
        let share = self.share(tokens);
        let outcome = if gain { "That would add roughly" } else { "At stake are" };
        let advice =
            self.plain(Cause::PrefixChanged, format!("{change}. {outcome} {}.", points(share)));
        let advice = Advice { pattern: Some(pattern), tokens, ..advice };
        if gain { advice.with_gain(share) } else { advice.ranked(ASSUMED_SHARE * share) }
    }

    /// Without fingerprints, new text cannot be told from what follows a change. There are signs.
    fn on_new_text(&self) -> Advice {
        let (tally, mut signs) = (self.tally, Vec::new());
        let missed = tally.misses[Cause::FirstSeen];
        if self.engines.iter().all(|engine| !engine.has_chunks) {
            let rewritten = self.share(tally.evidence.rewritten);
            signs.extend((ASSUMED_SHARE * rewritten >= MIN_GAIN).then(|| {
                let text = format!(
                    "Prompts leave the one before them in its middle, as when conversations rewrite \
                     or trim their history, and {} of all prompt tokens follow. If so, only append to it.",
                    percent(rewritten)
                );
                (rewritten, text)
            }));
            signs.extend(self.on_fork(missed));
        }
        if 2 * tally.salted > tally.live.requests {
            let text = "Most requests have a cache_salt, and share blocks only with those that have the same.";
            signs.push((0.0, text.into()));
        }
        signs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let priority = signs.first().map_or(0.0, |&(at_stake, _)| ASSUMED_SHARE * at_stake);
        let end = if signs.is_empty() { "New text," } else { "Otherwise this is new text," };
        let text = String::from_iter(signs.iter().map(|(_, text)| format!("{text} ")));
        self.plain(Cause::FirstSeen, format!("{text}{end} which no cache can hold."))
            .ranked(priority)
    }

    /// The first place in the table of prefixes where prompts go several ways.
    fn on_fork(&self, missed: u64) -> Option<(f64, String)> {
        let (prefix, size) =
            (self.cache.prefixes.iter().find(|one| one.branches > 2)?, self.cache.block_size);
        let at_stake = self.share(prefix.uncached_tokens_after.min(missed));
        let mut text = format!(
            "Look at tokens {} to {}: {} diverge into {} variants there, and {} of all prompt tokens \
             follow. If a time, an id or the order of parts varies there, ahead of fixed text, mend that.",
            count(prefix.shared_tokens.into()),
            count(u64::from(prefix.shared_tokens) + u64::from(size) - 1),
            counted(prefix.requests, "prompt"),
            count(prefix.branches),
            percent(at_stake),
        );
        if prefix.shared_tokens == 0 && size > 4 * SMALL_BLOCK {
            let (size, flag) = (count(size.into()), self.block_flag());
            text += &format!(
                " A shared prefix that is shorter than a block of {size} tokens cannot hit either: see {flag}."
            );
        }
        Some((at_stake, text))
    }

    fn on_capacity(&self) -> Advice {
        let (cause, traced) = (Cause::Evicted, u64::from(self.cache.capacity_blocks));
        let all = self.cache.capacity_curve.iter().flat_map(|curve| &curve.points);
        let larger = all.filter(|point| point.capacity_blocks > traced);
        let most = larger.clone().map(|point| point.regained).fold(0.0, f64::max);
        let is_enough =
            |point: &&Point| point.regained > 0.0 && point.regained >= ENOUGH_GAIN * most;
        let Some(wanted) = larger.clone().find(is_enough) else {
            return self.at_most(cause, "Give the cache more blocks");
        };
        let gain = |point: &Point| point.regained * self.share(self.tally.misses[cause]);
        let doubled = larger.clone().find(|point| point.capacity_blocks >= 2 * traced);
        let doubled = doubled.filter(|point| point.capacity_blocks < wanted.capacity_blocks);
        let text = format!(
            "Give {} {} more blocks, {} in all{}{}. That is predicted to add {}{}.",
            if self.engines.len() == 1 { "the cache" } else { "each engine" },
            count(wanted.capacity_blocks - traced),
            count(wanted.capacity_blocks),
            wanted.capacity_gib.map(|gib| format!(" ({} GiB)", figure(gib))).unwrap_or_default(),
            if wanted.capacity_blocks > 2 * traced { ", or offload as many" } else { "" },
            points(gain(wanted)),
            doubled
                .map(|one| format!(", and doubling alone {:.1}", gain(one) * 100.0))
                .unwrap_or_default(),
        );
        self.plain(cause, text).with_gain(gain(wanted))
    }

    /// The gain may be higher still: engines that stop holding the same blocks have more room.
    fn on_routing(&self) -> Advice {
        let misses = self.tally.misses;
        let known =
            [Cause::OtherEngine, Cause::Evicted, Cause::Reset, Cause::InFlight, Cause::Unexplained];
        let tokens =
            self.tally.evidence.elsewhere.min(known.map(|cause| misses[cause]).iter().sum());
        let mut text = format!(
            "Use sticky routing: send requests that share a prefix to one engine, with a \
             cache-aware router or the X-data-parallel-rank header. That would add roughly {}.",
            points(self.share(tokens))
        );
        if tokens > misses[Cause::OtherEngine] {
            text += " That includes blocks that one engine had lost and another still had.";
        }
        Advice { tokens, ..self.plain(Cause::OtherEngine, text) }.with_gain(self.share(tokens))
    }

    fn on_block_size(&self) -> Advice {
        let (cause, tally, flag) = (Cause::PartialBlock, self.tally, self.block_flag());
        let unit = self.cache.engine_info.as_ref().and_then(|info| info.prefix_match_unit);
        let size = unit.map_or(self.cache.block_size, u32::from);
        let (requests, short, tokens) =
            (tally.live.requests, tally.short_prompts, count(size.into()));
        let gain = self.share(tally.evidence.small_block_gain.min(tally.misses[cause]));
        // With fingerprints, the gain is measured.
        let is_guess =
            tally.evidence.sample > 1 || self.engines.iter().all(|engine| !engine.has_chunks);
        if is_guess && unit.is_none() && 2 * short > requests {
            let which = match short == requests {
                true => "Every prompt is".to_owned(),
                false => format!("{} of {} prompts are", count(short), count(requests)),
            };
            let mut text = format!(
                "{which} shorter than a block of {tokens} tokens, or just as long, and such a \
                 prompt cannot hit."
            );
            if size > SMALL_BLOCK {
                text += &format!(" If they start alike, a smaller {flag} would let them.");
            }
            let at_stake =
                if size > SMALL_BLOCK || short == requests { tally.misses[cause] } else { 0 };
            return self.plain(cause, text).ranked(ASSUMED_SHARE * self.share(at_stake));
        } else if gain == 0.0 {
            return self.plain(
                cause,
                "Only whole blocks hit, and a prompt's last token is always computed.",
            );
        }
        let text = format!(
            "Use a {flag} of {SMALL_BLOCK} in place of {tokens}, if the attention backend takes it, since \
             only whole blocks hit. That would add roughly {}.",
            points(gain)
        );
        self.plain(cause, text).with_gain(gain)
    }

    /// A trace with no settings may still show signs of them.
    fn on_unexplained(&self) -> Advice {
        let (cause, tally) = (Cause::Unexplained, self.tally);
        let lacks_settings = self.cache.engine_info.is_none();
        let lacks_hashes = self.engines.iter().any(|engine| engine.lacks_hashes);
        let share = self.share(tally.misses[cause]);
        if lacks_settings && lacks_hashes && tally.live.cached_tokens == 0 {
            let text = "Nothing hits and nothing is hashed, so prefix caching seems to be off. Turn it on with --enable-prefix-caching.";
            self.plain(cause, text).ranked(share)
        } else if lacks_hashes {
            self.plain(cause, "The trace has no hashes to tell these by.")
        } else if lacks_settings && 2 * tally.evidence.one_block_short > tally.misses[cause] {
            let text = format!(
                "Hits are one block short, as with speculative decoding by EAGLE or MTP before vLLM \
                 0.35. A smaller block or a later release would add up to {}.",
                points(share)
            );
            self.plain(cause, text).ranked(share)
        } else {
            let text = "The trace shows no reason for these. Requests with prompt_logprobs skip the cache, and an abort leaves blocks unhashed.";
            self.plain(cause, text)
        }
    }

    fn block_flag(&self) -> &'static str {
        let is_hybrid = self.engines.iter().any(|engine| engine.is_hybrid);
        if is_hybrid { "--prefix-match-unit" } else { "--block-size" }
    }

    fn plain(&self, cause: Cause, text: impl Into<String>) -> Advice {
        let tokens = self.tally.misses[cause];
        Advice { cause, pattern: None, text: text.into(), tokens, gain: None, priority: 0.0 }
    }

    fn at_most(&self, cause: Cause, change: &str) -> Advice {
        let gain = self.share(self.tally.misses[cause]);
        self.plain(cause, format!("{change}. That would add up to {}.", points(gain)))
            .with_gain(gain)
    }

    fn share(&self, tokens: u64) -> f64 {
        tokens as f64 / self.tally.live.prompt_tokens.max(1) as f64
    }
}

fn points(gain: f64) -> String {
    format!("{:.1} points to the hit rate", gain * 100.0)
}
