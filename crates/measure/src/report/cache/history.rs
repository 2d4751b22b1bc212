//! One engine's cache during a replay: which request last held each block, and whether it was lost.

use super::causes::Cause;
use super::contents::ContentId;
use super::replay::{Action, PoolEvent, Replay};
use super::workload::{StoredRequest, Workload};

/// In `holders`, a block that no request has had yet.
const NOBODY: u32 = u32::MAX;

/// An engine's state after the events that have been replayed so far.
pub struct History<'a> {
    workload: &'a Workload,
    /// A replay at the capacity that the server had.
    replay: Replay<'a>,
    /// For each content, the request that releases it last, of those admitted so far.
    holders: Vec<u32>,
    admitted: BlockTotals,
    finished: BlockTotals,
    /// For each request, the value of `finished` when it released its blocks.
    finished_by: Vec<BlockTotals>,
    /// How many blocks requests had taken when the server first evicted one. This is less than the
    /// capacity if something that has no rows also fills the cache.
    blocks_at_first_eviction: Option<u64>,
    /// The `cache_resets` of each request that is not yet admitted, with the next one last.
    resets_ahead: Vec<u32>,
}

/// Sums over some requests.
#[derive(Clone, Copy, Default)]
struct BlockTotals {
    blocks: u64,
    evictions: u64,
}

impl<'a> History<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        let mut resets_ahead = Vec::from_iter(workload.requests.iter().map(|r| r.cache_resets));
        resets_ahead.sort_unstable_by(|a, b| b.cmp(a));
        Self {
            workload,
            replay: Replay::new(workload, workload.capacity_blocks.into()),
            holders: vec![NOBODY; workload.contents.len()],
            admitted: BlockTotals::default(),
            finished: BlockTotals::default(),
            finished_by: vec![BlockTotals::default(); workload.requests.len()],
            blocks_at_first_eviction: None,
            resets_ahead,
        }
    }

    pub fn play(&mut self, event: PoolEvent) {
        self.replay.play(event);
        let requests = &self.workload.requests;
        let request = &requests[event.index as usize];
        let (blocks, evictions) = (request.total_blocks, request.evicted_blocks);
        match event.action {
            Action::Admit => {
                self.resets_ahead.pop();
                self.admitted.blocks += u64::from(blocks);
                self.admitted.evictions += u64::from(evictions);
                if evictions > 0 {
                    self.blocks_at_first_eviction.get_or_insert(self.admitted.blocks);
                }
                for &content in self.workload.blocks_of(request) {
                    let holder = &mut self.holders[content as usize];
                    if *holder == NOBODY
                        || requests[*holder as usize].finished_ns <= request.finished_ns
                    {
                        *holder = event.index;
                    }
                }
            }
            Action::Grow => {}
            Action::Finish => {
                // Its own evictions came before this moment, but its blocks are only now released.
                self.finished.evictions += u64::from(evictions);
                self.finished_by[event.index as usize] = self.finished;
                self.finished.blocks += u64::from(blocks);
            }
        }
    }

    /// Why `request`, about to be admitted, misses the block at `position`. `None` if no request
    /// has had that block here.
    pub fn cause(&self, request: &StoredRequest, position: u32, block: ContentId) -> Option<Cause> {
        let index = self.holders[block as usize] as usize;
        let holder = self.workload.requests.get(index)?;
        let now_ns = request.admitted_ns;
        let is_running = holder.finished_ns > now_ns;
        let is_in_answer = position >= holder.prompt_tokens / self.workload.block_size;
        let is_computing = position >= holder.measured_hit_blocks
            && (is_in_answer || now_ns <= holder.first_token_ns);
        Some(if holder.cache_resets < request.cache_resets {
            Cause::Reset
        } else if is_running && is_computing {
            Cause::InFlight
        } else if is_running {
            if holder.was_preempted { Cause::Evicted } else { Cause::Unexplained }
        } else if !self.replay.pool.has(block) || self.may_have_evicted(self.finished_by[index]) {
            Cause::Evicted
        } else {
            Cause::Unexplained
        })
    }

    /// Whether the server can have evicted a block since `then`, though the model still has it.
    ///
    /// A block is evicted only after every other has been used. Half of them are enough here, as
    /// the model cannot see lookahead slots, sliding windows, and requests with no row.
    fn may_have_evicted(&self, then: BlockTotals) -> bool {
        let capacity = self.workload.capacity_blocks.into();
        let room = self.blocks_at_first_eviction.unwrap_or(u64::MAX).min(capacity);
        self.admitted.evictions > then.evictions && self.admitted.blocks - then.blocks >= room / 2
    }

    /// How many leading `blocks` of a request to `owner`, which has seen `resets`, are cached here.
    pub fn cached_prefix(&self, owner: &Workload, blocks: &[ContentId], resets: u32) -> usize {
        // A server resets all its engines at once, but each one's rows show it only at its next
        // admission.
        let seen_here = self.replay.cache_resets;
        if resets > seen_here && self.resets_ahead.last() != Some(&seen_here) {
            return 0;
        }
        let translate = |&theirs| self.workload.contents.translate(&owner.contents, theirs);
        let ours = blocks.iter().map_while(translate);
        ours.take_while(|&content| self.replay.pool.has(content)).count()
    }
}
