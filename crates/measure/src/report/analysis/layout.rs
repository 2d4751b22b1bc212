//! The causes that a row and its engine's settings give by themselves.

use super::causes::{Cause, Span};
use super::engine::Engine;
use crate::report::read::TraceRow;

/// A prompt's uncached tokens in parts, any of which may be empty.
pub struct Layout {
    /// What another KV group had, and the block that speculative decoding drops.
    pub before: [Span; 2],
    /// What could have hit and did not. Its causes depend on other requests.
    pub open: Span,
    /// What never can.
    pub after: [Span; 2],
    /// Whether the engine drops a block, and that is not among `before`.
    pub may_drop_block: bool,
}

impl Layout {
    pub fn of(row: &TraceRow, cached: u32, engine: &Engine) -> Self {
        let (prompt, size, info) = (row.prompt_tokens, row.block_size.get(), engine.info.as_ref());
        let span = |from, to, cause| Span { from, to, cause };
        if engine.has_caching_off() {
            let nothing = span(prompt, prompt, Cause::PartialBlock);
            let before = [span(cached, prompt, Cause::CachingOff), nothing];
            return Self { before, open: nothing, after: [nothing; 2], may_drop_block: false };
        }
        // The last token is always computed, for its logits, and so is the rest of its block.
        let unit = info.and_then(|info| info.prefix_match_unit).map_or(size, u32::from);
        let up_to_last = |tokens: u32| (prompt.saturating_sub(tokens) / unit * unit).max(cached);
        let lookahead = info.and_then(|info| info.hash_lookahead_tokens).unwrap_or(0);
        let (hittable, hashed) = (up_to_last(1), up_to_last(lookahead.max(1)));

        let best_group = row.kv_groups.iter().flatten().filter_map(|group| group.hit_tokens).max();
        let offered = best_group.unwrap_or(0).clamp(cached, hashed);
        let drops = info.and_then(|info| info.speculative_dropped_blocks).unwrap_or(0);
        // With no hit at all, only the hashes can tell whether there was a block to drop.
        let has_dropped = offered > 0 && row.connector_tokens() == 0;
        let dropped = if has_dropped { drops.saturating_mul(unit) } else { 0 };
        let first_open = offered.saturating_add(dropped).min(hashed);
        Self {
            before: [
                span(cached, offered, Cause::KvGroup),
                span(offered, first_open, Cause::Speculative),
            ],
            open: span(first_open, hashed, Cause::Unexplained),
            after: [
                span(hashed, hittable, Cause::Speculative),
                span(hittable, prompt, Cause::PartialBlock),
            ],
            may_drop_block: drops > 0 && !has_dropped,
        }
    }
}
