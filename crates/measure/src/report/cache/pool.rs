//! A model of vLLM's block pool.
//!
//! Blocks that no request holds wait in one queue, still cached. New blocks come from its front,
//! which evicts what they held; released ones join its back, and a hit takes one out again.

use super::contents::ContentId;

pub type BlockId = u32;

/// The queue is a ring through block 0, which also stands for "no block".
const HEAD: BlockId = 0;

/// The most blocks of a prompt that can hit. Its last token is always computed, for its logits, and
/// so is the rest of that token's block.
pub fn hittable_blocks(prompt_tokens: u32, block_size: u32) -> u32 {
    prompt_tokens.saturating_sub(1) / block_size
}

/// Where releases of vLLM differ.
#[derive(Clone, Copy, Default)]
pub struct PoolRules {
    /// V1 keeps one block back as a placeholder.
    pub reserved_blocks: u64,
    /// Whether a released block with nothing cached is reused before any is evicted. In V1 before
    /// 0.24 it joined the back of the queue, and so took up room.
    reuses_empty_first: bool,
}

impl PoolRules {
    /// The rules for a row's `vllm_version` and `engine`. An unknown version counts as recent.
    pub fn of(version: &str, engine: &str) -> Self {
        let minor =
            version.strip_prefix("0.").and_then(|rest| rest.split('.').next()?.parse().ok());
        let is_v1 = engine != "v0";
        Self {
            reserved_blocks: is_v1.into(),
            reuses_empty_first: !is_v1 || !minor.is_some_and(|minor: u32| (1..24).contains(&minor)),
        }
    }
}

#[derive(Clone, Copy)]
struct Block {
    content: ContentId,
    holders: u32,
    previous: BlockId,
    next: BlockId,
}

impl Block {
    const NOTHING: ContentId = ContentId::MAX;
    const NEW: Self = Self { content: Self::NOTHING, holders: 0, previous: HEAD, next: HEAD };
}

/// The blocks of one cache.
pub struct Pool {
    rules: PoolRules,
    /// Blocks are created on first use, so a huge capacity costs only what the trace fills.
    blocks: Vec<Block>,
    never_used: u64,
    queued: u64,
    /// Which block holds each content.
    cached: Vec<BlockId>,
    /// How many cached blocks have been reused.
    pub evictions: u64,
}

impl Pool {
    /// An empty cache of `capacity` blocks, for contents below `distinct`.
    pub fn new(capacity: u64, distinct: usize, rules: PoolRules) -> Self {
        Self {
            rules,
            blocks: vec![Block::NEW],
            never_used: capacity.saturating_sub(rules.reserved_blocks),
            queued: 0,
            cached: vec![HEAD; distinct],
            evictions: 0,
        }
    }

    pub fn available(&self) -> u64 {
        self.never_used + self.queued
    }

    pub fn has(&self, content: ContentId) -> bool {
        self.cached[content as usize] != HEAD
    }

    /// Acquires the block with this content, if it is cached.
    pub fn hit(&mut self, content: ContentId) -> Option<BlockId> {
        let id = self.has(content).then(|| self.cached[content as usize])?;
        if self.block(id).holders == 0 {
            self.dequeue(id);
        }
        self.block(id).holders += 1;
        Some(id)
    }

    /// Acquires an empty block, unless every block is in use.
    pub fn allocate(&mut self) -> Option<BlockId> {
        let id = if self.never_used > 0 {
            self.never_used -= 1;
            self.blocks.push(Block::NEW);
            (self.blocks.len() - 1) as BlockId
        } else {
            let id = (self.queued > 0).then(|| self.block(HEAD).next)?;
            self.dequeue(id);
            self.evictions += u64::from(self.forget(id));
            id
        };
        self.block(id).holders = 1;
        Some(id)
    }

    /// Caches a held block. If another has the same content, this newer one is the one to hit.
    pub fn fill(&mut self, id: BlockId, content: ContentId) {
        self.block(id).content = content;
        self.cached[content as usize] = id;
    }

    pub fn release(&mut self, id: BlockId) {
        self.block(id).holders -= 1;
        if self.block(id).holders > 0 {
            return;
        }
        let goes_first = self.rules.reuses_empty_first && self.block(id).content == Block::NOTHING;
        let previous = if goes_first { HEAD } else { self.block(HEAD).previous };
        let next = self.block(previous).next;
        self.link(previous, id);
        self.link(id, next);
        self.queued += 1;
    }

    /// Empties the cache, as `/reset_prefix_cache` does.
    pub fn reset(&mut self) {
        for id in 1..self.blocks.len() {
            self.forget(id as BlockId);
        }
    }

    /// Drops a block's content, and says whether it had any.
    fn forget(&mut self, id: BlockId) -> bool {
        let content = std::mem::replace(&mut self.block(id).content, Block::NOTHING);
        if self.cached.get(content as usize) == Some(&id) {
            self.cached[content as usize] = HEAD;
        }
        content != Block::NOTHING
    }

    fn dequeue(&mut self, id: BlockId) {
        let Block { previous, next, .. } = *self.block(id);
        self.link(previous, next);
        self.queued -= 1;
    }

    fn link(&mut self, first: BlockId, second: BlockId) {
        self.block(first).next = second;
        self.block(second).previous = first;
    }

    fn block(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id as usize]
    }
}
