//! Gives each uncached token of a request its cause.

use super::SMALL_BLOCK;
use super::capacities::Prediction;
use super::causes::{Cause, Misses, Span};
use super::chunks::{Moves, Repeat};
use super::domain::Domain;
use super::engine::Engine;
use super::estimate::{Carry, take};
use super::layout::Layout;
use super::outcome::{Divergence, Evidence, Outcome};
use super::patterns::{Fork, Pattern};
use super::walk::{Step, Walk};
use crate::report::read::TraceRow;

/// The chunk across a passage's edge has other text too, and so is unknown. On average this many
/// of its tokens are the passage's.
const EDGE_TOKENS: u32 = 16;

/// Where reordered parts meet, up to this many tokens are in chunks that no other order has.
const SEAM_TOKENS: u32 = 128;

/// No more prompts than this share a prefix that is one conversation's own.
const CONVERSATION_REQUESTS: u32 = 32;

/// Its lists are used again for each request.
#[derive(Default)]
pub struct Attributor {
    walk: Walk,
    repeats: Vec<Repeat>,
    moves: Moves,
    spans: Vec<Span>,
    changes: Vec<(Pattern, u32, u32)>,
    predictions: Vec<Prediction>,
    evidence: Evidence,
}

impl Attributor {
    /// `domain` is `None` if the row has no hashes.
    pub fn attribute<'a>(
        &'a mut self,
        engines: &'a mut [Engine],
        own: usize,
        mut domain: Option<&'a mut Domain>,
        row: &'a TraceRow,
        tag: usize,
    ) -> Outcome<'a> {
        self.spans.clear();
        self.changes.clear();
        self.predictions.clear();
        self.evidence = Evidence::default();
        let (size, mut cached) = (row.block_size.get(), row.observed_effective_cached_tokens);
        if row.admitted_unix_ns.is_some() {
            engines[own].admit(row);
            if let Some(domain) = &mut domain {
                let hittable = row.prompt_tokens.saturating_sub(1) / size;
                self.walk.run(engines, own, domain, row, hittable);
                if row.is_simulated {
                    cached = self.simulated_hit(&mut engines[own].carry, domain, hittable) * size;
                }
            }
            self.find_causes(&mut engines[own], domain.as_deref_mut(), row, cached);
        }
        let (walk, domain) = (&self.walk, domain.map(|domain| &*domain));
        let closest = domain.and_then(|domain| {
            Some((&domain.holders[walk.known.holder? as usize], walk.known.blocks * size))
        });
        let divergence = domain.filter(|_| !row.replay).map(|domain| Divergence {
            domain: domain.index,
            last_block: walk.prompted.hash,
            shared_tokens: self.shared_tokens(domain, row, walk.prompted.blocks),
            earlier_requests: walk.prompted.uses.requests,
            was_continued: walk.prompted.uses.is_continued,
            continues: walk.first_new.is_some(),
        });
        let mut misses = Misses::default();
        self.spans.iter().for_each(|&span| misses.add(span));
        Outcome {
            tag,
            engine_index: own,
            engine: &engines[own],
            row,
            cached_tokens: cached,
            connector_tokens: row.connector_tokens(),
            spans: &self.spans,
            misses,
            changes: &self.changes,
            evidence: self.evidence,
            predictions: &self.predictions,
            divergence,
            closest,
        }
    }

    /// The blocks that a cache with no limit would hit.
    fn simulated_hit(&self, carry: &mut Carry, domain: &Domain, hittable: u32) -> u32 {
        let blocks: u64 = self.walk.stretches.iter().map(|stretch| stretch.blocks).sum();
        carry.simulated += blocks as i64;
        take(&mut carry.simulated, hittable, domain.blocks.sample.rate() as i64)
    }

    /// A sample gives the end of a prefix only roughly, but the hit is exact.
    fn shared_tokens(&self, domain: &Domain, row: &TraceRow, blocks: u32) -> u32 {
        let (size, is_sampled) = (row.block_size.get(), domain.blocks.sample.rate() > 1);
        let hit = row.initial_raw_kv_contiguous_hit_blocks.min(row.prompt_tokens / size);
        size * if is_sampled { blocks.max(hit) } else { blocks }
    }

    fn find_causes(
        &mut self,
        engine: &mut Engine,
        domain: Option<&mut Domain>,
        row: &TraceRow,
        cached: u32,
    ) {
        let (layout, size) = (Layout::of(row, cached, engine), row.block_size.get());
        layout.before.into_iter().for_each(|span| self.push(span));
        let (mut measured_gain, mut sample) = (None, 1);
        if let Some(domain) = domain {
            let room = [engine.reserved_blocks, engine.recency.empty_blocks()];
            let full_blocks = row.full_blocks().into();
            engine.capacities.predict(
                &self.walk.stretches,
                full_blocks,
                room,
                &mut self.predictions,
            );
            self.repeats.clear();
            self.moves = domain.chunks.touch(row, layout.open.from, &mut self.repeats);
            let chunk_rate = if row.has_chunks() { domain.chunks.sample.rate() } else { 1 };
            sample = domain.blocks.sample.rate().max(chunk_rate);
            if sample == 1 {
                measured_gain = self.count(engine, domain, row, &layout);
            } else {
                self.estimate(engine, domain, row, layout.open);
            }
            self.suspect(domain, row, layout.open);
        } else {
            self.push(layout.open);
        }
        layout.after.into_iter().for_each(|span| self.push(span));

        // After a hit, the shared text ends somewhere in the next block: on average, halfway.
        let unit =
            engine.info.as_ref().and_then(|info| info.prefix_match_unit).map_or(size, u32::from);
        let guess = if cached > 0 {
            unit.min(row.prompt_tokens - cached).saturating_sub(SMALL_BLOCK) / 2
        } else {
            0
        };
        let gain = measured_gain.unwrap_or(guess);
        self.evidence.small_block_gain = if unit > SMALL_BLOCK { gain.into() } else { 0 };
        self.evidence.sample = sample;
    }

    /// With every hash. Returns what small blocks would gain, if there are fingerprints to tell.
    fn count(
        &mut self,
        engine: &Engine,
        domain: &Domain,
        row: &TraceRow,
        layout: &Layout,
    ) -> Option<u32> {
        let (open, size, steps) =
            (layout.open, row.block_size.get(), std::mem::take(&mut self.walk.steps));
        let (mut from, mut is_elsewhere) = (open.from, true);
        for &Step { position, cause, is_elsewhere: is_there, .. } in &steps {
            let to = ((position + 1) * size).clamp(from, open.to);
            let cause = match cause {
                None => break,
                Some(Cause::Unexplained) if layout.may_drop_block && from == open.from => {
                    Cause::Speculative
                }
                Some(cause) => cause,
            };
            is_elsewhere &= is_there || to == from;
            self.evidence.elsewhere += u64::from(if is_elsewhere { to - from } else { 0 });
            self.push(Span { from, to, cause });
            from = to;
        }
        // A request that was aborted has no more hashes. What follows a new block is new.
        let is_new = steps.last().is_some_and(|last| last.cause.is_none());
        self.walk.steps = steps;
        if !is_new && row.full_blocks() < row.prompt_tokens / size {
            self.push(Span { from, ..open });
            return row.has_chunks().then_some(0);
        }

        // Text that goes on as before, into the block that differs, missed only for the block's size.
        let mut same_to = from;
        let mut same = self.repeats.iter().skip_while(|one| one.end <= from);
        while let Some(next) = same.next().filter(|one| one.is_in_place() && one.start <= same_to) {
            same_to = next.end.min(row.prompt_tokens.saturating_sub(1));
        }
        let mut gain = 0;
        if same_to - from.min(same_to) < size {
            gain = if from == open.from && same_to > from {
                (same_to - from + EDGE_TOKENS).min(size - 1) / SMALL_BLOCK * SMALL_BLOCK
            } else {
                0
            };
            self.push(Span { from, to: same_to.clamp(from, open.to), cause: Cause::PartialBlock });
        } else if domain.engines.len() > 1 && !engine.shares_blocks {
            // The same text has other hashes here, as with another seed. Nothing in it has changed.
            self.repeats.clear();
        }
        let fork = from;
        from = self.spans.last().map_or(from, |last| last.to.max(from));
        self.repeats.retain(|one| one.tokens_within(from, open.to) > 0);
        let pattern = (!self.repeats.is_empty()).then(|| self.pattern(domain, row, fork));
        let seam = if pattern == Some(Pattern::Reordered) { SEAM_TOKENS } else { 0 };
        let mut changed = 0;
        for index in 0..self.repeats.len() {
            let touches = |a: usize, b: usize| {
                self.repeats.get(a).zip(self.repeats.get(b)).is_some_and(|(a, b)| a.end == b.start)
            };
            let is_passage = touches(index.wrapping_sub(1), index) || touches(index, index + 1);
            let (one, edge) = (&self.repeats[index], if is_passage { EDGE_TOKENS } else { 0 });
            let start = one.start.saturating_sub(edge).clamp(from, open.to);
            let start = if start - from <= seam { from } else { start };
            let to = one.end.saturating_add(edge).clamp(start, open.to);
            self.push(Span { from, to: start, cause: Cause::FirstSeen });
            self.push(Span { from: start, to, cause: Cause::PrefixChanged });
            (changed, from) = (changed + to - start, to);
        }
        self.push(Span { from, to: open.to, cause: Cause::FirstSeen });
        self.changes
            .extend(pattern.filter(|_| changed > 0).map(|pattern| (pattern, changed, fork)));
        row.has_chunks().then_some(gain)
    }

    /// With a sample of the hashes.
    fn estimate(&mut self, engine: &mut Engine, domain: &Domain, row: &TraceRow, open: Span) {
        let (size, carry, spreads) =
            (row.block_size.get(), &mut engine.carry, &mut self.evidence.spreads);
        let (rate, chunk_rate) = (domain.blocks.sample.rate(), domain.chunks.sample.rate());
        let stride = rate.max(chunk_rate) as i64 * i64::from(size.max(32));
        // A cause goes on behind its last sample for as far as samples are apart, on average.
        let overhang = (rate as i64 - 1) * i64::from(size);
        let (mut from, mut known, mut first_new) = (open.from, 0, open.to);
        for step in self.walk.steps.iter().filter(|step| (step.position + 1) * size > open.from) {
            let to = ((step.position + 1) * size).min(open.to);
            let Some(cause) = step.cause.filter(|_| to > from) else {
                first_new = (step.position * size).min(open.to);
                break;
            };
            // After the first, the overhang of the sample before has covered its start.
            let tokens = i64::from(to - from) + if from == open.from { overhang } else { 0 };
            carry.causes[cause as usize] += tokens;
            carry.elsewhere += if step.is_elsewhere { rate as i64 * i64::from(size) } else { 0 };
            spreads[0].add(step.hash, size, rate);
            (known, from) = (known + tokens, to);
        }

        // Known blocks are known text too. So the changed text is all that is known, less those.
        let fork = from;
        let start = if rate == 1 { fork } else { open.from };
        let mut changed = if rate == 1 || !row.has_chunks() { 0 } else { -known };
        for one in &self.repeats {
            changed += i64::from(one.tokens_within(start, open.to)) * chunk_rate as i64;
            spreads[1].add(one.hash, one.tokens_within(start, open.to), chunk_rate);
        }
        let is_changed =
            |one: &Repeat| one.start >= first_new || (one.start >= fork && !one.is_in_place());
        self.repeats.retain(|one| is_changed(one) && one.start < open.to);
        if !self.repeats.is_empty() {
            carry.latest = Some((self.pattern(domain, row, fork), fork));
        }
        if let Some((pattern, _)) = carry.latest {
            carry.patterns[pattern as usize] += changed;
        }

        self.evidence.elsewhere = take(&mut carry.elsewhere, open.to - open.from, stride).into();
        from = open.from;
        for cause in Cause::ALL.into_iter().filter(|&cause| cause != Cause::FirstSeen) {
            let to = from + take(&mut carry.causes[cause as usize], open.to - from, stride);
            self.push(Span { from, to, cause });
            from = to;
        }
        for pattern in Pattern::ALL {
            let tokens = take(&mut carry.patterns[pattern as usize], open.to - from, stride);
            let latest = carry.latest.filter(|&(latest, _)| latest == pattern);
            self.changes
                .extend((tokens > 0).then(|| (pattern, tokens, latest.map_or(fork, |(_, at)| at))));
            self.push(Span { from, to: from + tokens, cause: Cause::PrefixChanged });
            from += tokens;
        }
        carry.causes[Cause::FirstSeen as usize] = 0;
        self.push(Span { from, to: open.to, cause: Cause::FirstSeen });
    }

    fn pattern(&self, domain: &Domain, row: &TraceRow, at: u32) -> Pattern {
        let known = self.walk.known;
        let fork = Fork {
            at,
            block_size: row.block_size.get(),
            previous: known.latest.map(|id| &domain.holders[id as usize]),
            requests: known.uses.requests,
            rate: domain.chunks.sample.rate(),
            moves: self.moves,
        };
        Pattern::of(&fork, &self.repeats)
    }

    /// Signs of causes that a trace with no fingerprints, or no settings, cannot show.
    fn suspect(&mut self, domain: &Domain, row: &TraceRow, open: Span) {
        let (size, known) = (row.block_size.get(), self.walk.known);
        let mut unexplained = self.spans.iter().filter(|span| span.cause == Cause::Unexplained);
        if let (Some(only), None) = (unexplained.next(), unexplained.next())
            && only.tokens() == u64::from(size)
            && only.to == known.blocks * size
        {
            self.evidence.one_block_short = size.into();
        }
        let fork = (known.blocks * size).max(open.from);
        if let Some(previous) = known.latest.map(|id| &domain.holders[id as usize])
            && !row.has_chunks()
            && known.uses.requests <= CONVERSATION_REQUESTS
            && self.walk.first_new.is_some()
        {
            let new = self.spans.iter().filter(|span| span.cause == Cause::FirstSeen);
            let left = previous.prompt_tokens.min(open.to).saturating_sub(fork);
            let left = if left > 2 * size { u64::from(left) } else { 0 };
            self.evidence.rewritten = left.min(new.map(|span| span.tokens()).sum());
        }
    }

    fn push(&mut self, span: Span) {
        match self.spans.last_mut() {
            _ if span.from >= span.to => {}
            Some(last) if last.cause == span.cause => last.to = span.to,
            _ => self.spans.push(span),
        }
    }
}
