//! Goes through one request's blocks: what was known of each, and who holds it from now on.

use super::blocks::Uses;
use super::capacities::Stretch;
use super::causes::Cause;
use super::domain::Domain;
use super::engine::Engine;
use super::recency::{Holder, HolderId};
use super::sampling::mixed;
use crate::report::read::TraceRow;

/// A block of the prompt.
pub struct Step {
    pub position: u32,
    pub hash: u64,
    /// Why it would miss. `None` if no engine has had it.
    pub cause: Option<Cause>,
    pub is_elsewhere: bool,
}

/// The last block of a prefix that earlier requests have had.
#[derive(Clone, Copy)]
pub struct Shared {
    pub blocks: u32,
    pub hash: Option<u64>,
    pub uses: Uses,
    /// The last request that had it, on this engine if any has.
    pub holder: Option<HolderId>,
    pub latest: Option<HolderId>,
}

/// What a walk has found. Its lists are used again for the next.
pub struct Walk {
    /// The blocks from the first that missed on.
    pub steps: Vec<Step>,
    /// The prefix that this engine has had.
    pub stretches: Vec<Stretch>,
    /// The prefix that any engine has had, and that any client's prompt has.
    pub known: Shared,
    pub prompted: Shared,
    /// The position of the first block that no client's prompt has had.
    pub first_new: Option<u32>,
    /// How many blocks change hands, and from whom. `None` is for new ones.
    moves: Vec<(Option<HolderId>, u64, bool)>,
}

const NOTHING: Shared = Shared {
    blocks: 0,
    hash: None,
    uses: Uses { requests: 0, is_continued: false },
    holder: None,
    latest: None,
};

impl Default for Walk {
    fn default() -> Self {
        let (steps, stretches, moves) = Default::default();
        Self { steps, stretches, known: NOTHING, prompted: NOTHING, first_new: None, moves }
    }
}

impl Walk {
    /// Walks `row` of the engine at `own`. Its blocks before `hittable` could hit.
    pub fn run(
        &mut self,
        engines: &mut [Engine],
        own: usize,
        domain: &mut Domain,
        row: &TraceRow,
        hittable: u32,
    ) {
        let Domain { holders, blocks, .. } = domain;
        let (now_ns, size, sample) = (row.time_ns(), row.block_size.get(), blocks.sample);
        let (id, request) = (holders.len() as HolderId, Holder::of(row, own));
        let in_prompt = request.full_blocks.min(row.prompt_tokens / size);
        let first_missed = row.observed_effective_cached_tokens / size;
        engines[own].recency.release_until(now_ns, holders);
        holders.push(request.clone());
        self.start(Shared { uses: blocks.root, ..NOTHING });
        if !row.replay {
            blocks.root.add(in_prompt > 0);
        }

        let (mut is_known, mut is_hit, mut first_hash) = (true, true, None);
        // The holder of the block before, and the distance that this one has if it is the same.
        let mut run: Option<(HolderId, Option<u64>)> = None;
        let kept = row.blocks().map(|(position, hash)| (position, mixed(hash)));
        for (position, hash) in kept.filter(|&(_, hash)| sample.keeps(hash)) {
            let is_in_prompt = position < in_prompt;
            let continues = (is_in_prompt && !row.replay).then_some(position + 1 < in_prompt);
            let outlasts = |old: &HolderId| {
                let old = &holders[*old as usize];
                old.finished_ns > request.finished_ns && old.cache_resets >= request.cache_resets
            };
            let choose = |old: Option<HolderId>| old.filter(outlasts).unwrap_or(id);
            let known = blocks.touch((hash, own as u32), holders, continues, choose);
            if known.own != Some(id) && !known.own.as_ref().is_some_and(outlasts) {
                self.note_move(known.own, sample.rate(), position >= hittable);
            }
            if let Some(other) = known.others[0] {
                engines[own].shares_blocks = true;
                engines[holders[other as usize].engine as usize].shares_blocks = true;
            }
            if !is_in_prompt {
                continue;
            }
            first_hash.get_or_insert(hash);
            let (holder, latest) = (known.own.or(known.latest), known.latest);
            let shared =
                Shared { blocks: position + 1, hash: Some(hash), uses: known.uses, holder, latest };
            is_known &= latest.is_some();
            self.known = if is_known { shared } else { self.known };
            if self.first_new.is_none() && known.uses.requests > 0 {
                self.prompted = shared;
            } else {
                self.first_new.get_or_insert(position);
            }

            let (mut cause, mut is_elsewhere) = (latest.and(Some(Cause::FirstSeen)), false);
            if position >= first_missed {
                for other in known.others.into_iter().flatten() {
                    let engine = &mut engines[holders[other as usize].engine as usize];
                    engine.recency.release_until(now_ns, holders);
                    is_elsewhere |= engine.has_cached(row, position, &holders[other as usize]);
                }
                cause = if is_elsewhere { Some(Cause::OtherEngine) } else { cause };
            }
            is_hit &= position < hittable && known.own.is_some();
            if let Some(old) = known.own {
                let (engine, holder) = (&engines[own], &holders[old as usize]);
                let same = run.filter(|&(last, _)| last == old).map(|(_, distance)| distance);
                let distance = same.unwrap_or_else(|| engine.recency.distance(holder));
                run = Some((old, distance.map(|before| before + sample.rate())));
                let middle = distance.map_or(0, |before| before + sample.rate().div_ceil(2));
                let why = engine.cause(row, position, holder, middle);
                let is_unwritten = distance.is_none() && position >= holder.prompt_tokens / size;
                is_hit &= why != Cause::Reset && !is_unwritten;
                if is_hit {
                    let was_evicted = why == Cause::Evicted && position >= first_missed;
                    self.extend(
                        same.is_some(),
                        Stretch { distance, blocks: sample.rate(), was_evicted },
                    );
                }
                cause = Some(why);
            }
            if position >= first_missed {
                self.steps.push(Step { position, hash, cause, is_elsewhere });
            }
        }
        self.hand_over(&mut engines[own], holders, id);
        engines[own].count(&request, first_hash);
    }

    fn start(&mut self, root: Shared) {
        self.steps.clear();
        self.stretches.clear();
        (self.known, self.prompted, self.first_new) = (root, root, None);
    }

    fn extend(&mut self, follows: bool, next: Stretch) {
        match self.stretches.last_mut() {
            Some(last) if follows && last.was_evicted == next.was_evicted => {
                last.blocks += next.blocks
            }
            _ => self.stretches.push(next),
        }
    }

    fn note_move(&mut self, from: Option<HolderId>, blocks: u64, is_computed_again: bool) {
        match self.moves.last_mut() {
            Some((last, count, again)) if (*last, *again) == (from, is_computed_again) => {
                *count += blocks
            }
            _ => self.moves.push((from, blocks, is_computed_again)),
        }
    }

    /// This comes last, so that every distance is as it was when the request was admitted.
    fn hand_over(&mut self, engine: &mut Engine, holders: &mut [Holder], id: HolderId) {
        engine.recency.admit(id, &holders[id as usize]);
        for (from, blocks, is_computed_again) in self.moves.drain(..) {
            match from.map(|from| &mut holders[from as usize]) {
                // vLLM keeps both copies.
                Some(old) if is_computed_again => old.stale += blocks,
                Some(old) => engine.recency.add(old, -(blocks as i64)),
                None => {}
            }
            engine.recency.add(&mut holders[id as usize], blocks as i64);
        }
    }
}

impl Holder {
    fn of(row: &TraceRow, engine: usize) -> Self {
        let (admitted_ns, finished_ns, full_blocks) =
            (row.time_ns(), row.ended_ns(), row.full_blocks());
        let prefill_s = row.ttft_s.map(|ttft_s| ttft_s - row.time_in_queue_s.unwrap_or(0.0));
        let after_admission = |seconds: f64| admitted_ns.saturating_add((seconds * 1e9) as u64);
        Self {
            engine: engine as u32,
            slot: None,
            blocks: 0,
            stale: 0,
            empty: row.allocated_blocks.saturating_sub(full_blocks),
            full_blocks,
            prompt_tokens: row.prompt_tokens,
            hit_blocks: row.initial_raw_kv_contiguous_hit_blocks,
            untaken: row.allocated_blocks.saturating_sub(row.prompt_allocated_blocks) / 2,
            evicted_blocks: row.evicted_blocks,
            cache_resets: row.cache_resets,
            admitted_ns,
            first_token_ns: prefill_s.map_or(finished_ns, after_admission),
            finished_ns,
            was_preempted: row.preemptions > 0,
            is_replay: row.replay,
            is_merged: false,
            id: row.request_id_sha256.0,
            ordinal: row.ordinal,
            finished_by: Default::default(),
        }
    }
}
