//! The order in which vLLM evicts one engine's blocks, for every capacity at once.
//!
//! A block that no request holds waits in a queue, still cached, and new blocks come from that
//! queue's front. So a block survives for as long as it and all blocks that were used since fit in
//! the cache. Their number is its *distance*. Each block belongs to the request that releases it
//! last, its [`Holder`], so distances are sums over requests.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::report::read::HexId;

/// An index into a domain's holders.
pub type HolderId = u32;

/// A request, for as long as some blocks are still its own.
#[derive(Clone)]
pub struct Holder {
    pub engine: u32,
    /// Its place in the order of release, once it has ended.
    pub slot: Option<u32>,
    /// The blocks that are still its own, `stale` ones included.
    pub blocks: u64,
    /// Those that take up room, and that no request can hit.
    pub stale: u64,
    /// Its blocks that are not full.
    pub empty: u32,
    pub full_blocks: u32,
    pub prompt_tokens: u32,
    /// The blocks that it hit in the real server's local cache.
    pub hit_blocks: u32,
    /// Half of those for its answer. vLLM takes them one by one, so on average it lacks these.
    pub untaken: u32,
    pub evicted_blocks: u32,
    pub cache_resets: u32,
    pub admitted_ns: u64,
    pub first_token_ns: u64,
    pub finished_ns: u64,
    pub was_preempted: bool,
    pub is_replay: bool,
    /// Whether it also stands for older requests, which were merged into it to save memory.
    pub is_merged: bool,
    pub id: Option<HexId>,
    pub ordinal: u64,
    /// Its engine's totals over the requests that had ended before it.
    pub finished_by: Totals,
}

/// Sums over some requests.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub blocks: u64,
    pub evictions: u64,
}

#[derive(Default)]
pub struct Recency {
    /// Whether a released block with nothing cached is reused before any is evicted.
    pub reuses_empty_first: bool,
    /// The requests that have ended, oldest first, and a Fenwick tree of their blocks.
    pub released: Vec<HolderId>,
    tree: Vec<u64>,
    released_blocks: u64,
    running: BinaryHeap<Reverse<(u64, HolderId)>>,
    held_blocks: u64,
    untaken_blocks: u64,
    held_empty: u64,
    /// Empty blocks at the queue's front. They have made room once, which stays lost until reused.
    spare: u64,
    finished: Totals,
}

impl Recency {
    /// A request takes its blocks. It gets those with a hash through [`add`](Self::add).
    pub fn admit(&mut self, id: HolderId, holder: &Holder) {
        let new =
            (holder.full_blocks.saturating_sub(holder.hit_blocks)).saturating_add(holder.empty);
        self.spare = self.spare.saturating_sub(new.into());
        self.held_empty += u64::from(holder.empty);
        self.untaken_blocks += u64::from(holder.untaken);
        self.running.push(Reverse((holder.finished_ns, id)));
    }

    /// Ends the requests that have finished by `now_ns`.
    pub fn release_until(&mut self, now_ns: u64, holders: &mut [Holder]) {
        while let Some(&Reverse((finished_ns, id))) = self.running.peek()
            && finished_ns <= now_ns
        {
            self.running.pop();
            let holder = &mut holders[id as usize];
            let empty = u64::from(holder.empty);
            self.held_blocks -= holder.blocks;
            self.held_empty -= empty;
            self.untaken_blocks -= u64::from(holder.untaken);
            if self.reuses_empty_first {
                self.spare += empty;
            } else {
                (holder.blocks, holder.stale) = (holder.blocks + empty, holder.stale + empty);
            }
            // Its own evictions came before this moment, but its blocks are only now released.
            self.finished.evictions += u64::from(holder.evicted_blocks);
            holder.finished_by = self.finished;
            self.finished.blocks += u64::from(holder.full_blocks) + empty;
            self.append(id, holder);
        }
    }

    /// The blocks that are in use, or were released later than those of `holder`. Its own come
    /// next, from the start of its prompt. `None` while it runs, as no capacity evicts them then.
    pub fn distance(&self, holder: &Holder) -> Option<u64> {
        let later = self.released_blocks - self.sum_before(holder.slot? as usize + 1);
        Some(later + (self.held_blocks + self.empty_blocks()).saturating_sub(self.untaken_blocks))
    }

    /// The blocks that have taken the place of cached ones, and hold nothing.
    pub fn empty_blocks(&self) -> u64 {
        self.held_empty + self.spare
    }

    /// Gives `holder` blocks, or with a negative number takes them away.
    pub fn add(&mut self, holder: &mut Holder, blocks: i64) {
        holder.blocks = holder.blocks.wrapping_add_signed(blocks);
        let Some(slot) = holder.slot else {
            self.held_blocks = self.held_blocks.wrapping_add_signed(blocks);
            return;
        };
        self.released_blocks = self.released_blocks.wrapping_add_signed(blocks);
        let mut index = slot as usize;
        while let Some(node) = self.tree.get_mut(index) {
            *node = node.wrapping_add_signed(blocks);
            index |= index + 1;
        }
    }

    /// Takes up holders that have new ids and new counts of blocks. `new_id` is `None` for one that
    /// is gone, and the same for neighbours that were merged.
    pub fn rebuild(
        &mut self,
        holders: &mut [Holder],
        new_id: impl Fn(HolderId) -> Option<HolderId>,
    ) {
        let running =
            self.running.drain().filter_map(|Reverse((ns, id))| Some(Reverse((ns, new_id(id)?))));
        self.running = Vec::from_iter(running).into();
        self.held_blocks = self.running.iter().map(|one| holders[one.0.1 as usize].blocks).sum();
        let mut released = Vec::from_iter(self.released.drain(..).filter_map(new_id));
        released.dedup();
        (self.released, self.tree, self.released_blocks) = (Vec::new(), Vec::new(), 0);
        released.into_iter().for_each(|id| self.append(id, &mut holders[id as usize]));
    }

    fn append(&mut self, id: HolderId, holder: &mut Holder) {
        let slot = self.tree.len();
        let covered = self.released_blocks - self.sum_before(slot & (slot + 1));
        self.tree.push(covered + holder.blocks);
        self.released.push(id);
        self.released_blocks += holder.blocks;
        holder.slot = Some(slot as u32);
    }

    fn sum_before(&self, mut end: usize) -> u64 {
        let mut sum = 0;
        while end > 0 {
            sum += self.tree[end - 1];
            end &= end - 1;
        }
        sum
    }
}
