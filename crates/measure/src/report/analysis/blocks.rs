//! For each block's hash, the request that holds it on each engine.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::recency::{Holder, HolderId};
use super::sampling::{Sample, mixed};

const NOBODY: HolderId = HolderId::MAX;

/// How many clients' prompts have had a block, and whether any of them had another after it.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub requests: u32,
    pub is_continued: bool,
}

impl Uses {
    pub fn add(&mut self, is_continued: bool) {
        self.requests = self.requests.saturating_add(1);
        self.is_continued |= is_continued;
    }
}

struct Block {
    hash: u64,
    /// On the two engines that had it last, the latest first. Any others are in `overflow`.
    holders: [HolderId; 2],
    requests: u32,
    is_continued: bool,
    has_overflow: bool,
}

struct Overflow {
    hash: u64,
    engine: u32,
    holder: HolderId,
}

/// What was known of a block before a request used it.
#[derive(Default)]
pub struct Known {
    pub own: Option<HolderId>,
    pub others: [Option<HolderId>; 2],
    /// Whichever of them used it last.
    pub latest: Option<HolderId>,
    pub uses: Uses,
}

/// The hashes here are [`mixed`].
pub struct Blocks {
    pub sample: Sample,
    table: HashTable<Block>,
    overflow: HashTable<Overflow>,
    /// The empty prefix, which every prompt has.
    pub root: Uses,
}

fn overflow_key(hash: u64, engine: u32) -> u64 {
    mixed(hash.wrapping_add(engine.into()))
}

impl Blocks {
    pub fn new(sample: Sample) -> Self {
        Self { sample, table: HashTable::new(), overflow: HashTable::new(), root: Uses::default() }
    }

    pub fn len(&self) -> usize {
        self.table.len() + self.overflow.len()
    }

    pub fn has(&self, hash: u64) -> bool {
        self.table.find(hash, |block| block.hash == hash).is_some()
    }

    /// With `None`, those of the empty prefix.
    pub fn requests_with(&self, hash: Option<u64>) -> Option<u64> {
        let Some(hash) = hash else { return Some(self.root.requests.into()) };
        Some(self.table.find(hash, |block| block.hash == hash)?.requests.into())
    }

    /// A request on `engine` uses a block. `choose` is given the block's holder there, and returns
    /// the new one. If this counts as a use by a client's prompt, `continues` tells how it goes on.
    pub fn touch(
        &mut self,
        (hash, engine): (u64, u32),
        holders: &[Holder],
        continues: Option<bool>,
        choose: impl FnOnce(Option<HolderId>) -> HolderId,
    ) -> Known {
        let new = || Block {
            hash,
            holders: [NOBODY; 2],
            requests: 0,
            is_continued: false,
            has_overflow: false,
        };
        let entry = self.table.entry(hash, |block| block.hash == hash, |block| block.hash);
        let block = entry.or_insert_with(new).into_mut();
        let [first, second] = block.holders.map(|id| (id != NOBODY).then_some(id));
        let engine_of = |id: HolderId| holders[id as usize].engine;
        let mut uses = Uses { requests: block.requests, is_continued: block.is_continued };
        let mut known = Known { own: None, others: [first, second], latest: first, uses };
        if first.map(engine_of) == Some(engine) {
            (known.own, known.others) = (first, [second, None]);
        } else if second.map(engine_of) == Some(engine) {
            (known.own, known.others) = (second, [first, None]);
        } else {
            let is_own = |one: &Overflow| (one.hash, one.engine) == (hash, engine);
            if block.has_overflow
                && let Ok(own) = self.overflow.find_entry(overflow_key(hash, engine), is_own)
            {
                known.own = Some(own.remove().0.holder);
            }
            if let Some(holder) = second {
                let (engine, key) =
                    (engine_of(holder), |one: &Overflow| overflow_key(one.hash, one.engine));
                let is_it = |one: &Overflow| (one.hash, one.engine) == (hash, engine);
                let entry: Entry<_> = self.overflow.entry(overflow_key(hash, engine), is_it, key);
                entry.insert(Overflow { hash, engine, holder });
                block.has_overflow = true;
            }
        }
        block.holders = [choose(known.own), known.others[0].unwrap_or(NOBODY)];
        continues.into_iter().for_each(|continues| uses.add(continues));
        (block.requests, block.is_continued) = (uses.requests, uses.is_continued);
        known
    }

    /// Drops the blocks that the sample no longer keeps. `keep` is called for each holder of each
    /// other block, and gives its new id, or `None` if it is forgotten.
    pub fn retain(&mut self, mut keep: impl FnMut(HolderId) -> Option<HolderId>) {
        let sample = self.sample;
        self.table.retain(|block| {
            let holders =
                block.holders.into_iter().filter(|&id| id != NOBODY && sample.keeps(block.hash));
            let mut kept = holders.filter_map(&mut keep);
            block.holders = [kept.next(), kept.next()].map(|id| id.unwrap_or(NOBODY));
            block.holders[0] != NOBODY
        });
        self.overflow.retain(|one| {
            let is_kept = self.table.find(one.hash, |block| block.hash == one.hash).is_some();
            is_kept && keep(one.holder).map(|id| one.holder = id).is_some()
        });
        // What is removed leaves marks, which would make a table grow before it is full.
        self.table.shrink_to(self.table.len(), |block| block.hash);
    }
}
