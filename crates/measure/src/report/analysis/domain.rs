//! The engines of one server whose hashes can be compared, and what they have had.

use super::blocks::Blocks;
use super::chunks::Chunks;
use super::engine::Engine;
use super::recency::{Holder, HolderId};
use super::sampling::Sample;
use crate::report::read::{HexId, TraceRow};

/// To save memory, this many neighbours become one, among all but the latest quarter of requests.
const MERGED: usize = 4;

/// What must be the same for two rows' hashes to be comparable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hashing {
    key: Option<HexId>,
    sample: u32,
    block_size: u32,
}

impl Hashing {
    pub fn of(row: &TraceRow) -> Option<Self> {
        let (key, sample, block_size) = (row.hash_key_id.0, row.sample(), row.block_size.get());
        (row.has_hashes() && row.admitted_unix_ns.is_some()).then_some(Self {
            key,
            sample,
            block_size,
        })
    }
}

pub struct Domain {
    pub index: usize,
    pub hashing: Hashing,
    pub engines: Vec<usize>,
    pub holders: Vec<Holder>,
    pub blocks: Blocks,
    pub chunks: Chunks,
}

impl Domain {
    pub fn new(index: usize, hashing: Hashing) -> Self {
        let sample = Sample::new(hashing.sample);
        let (blocks, chunks) = (Blocks::new(sample), Chunks::new(sample));
        Self { index, hashing, engines: Vec::new(), holders: Vec::new(), blocks, chunks }
    }

    /// Keeps half of the blocks, each of which then stands for twice as many.
    pub fn thin_blocks(&mut self, engines: &mut [Engine]) {
        self.blocks.sample.halve();
        self.rebuild(engines, Vec::from_iter((0..self.holders.len() as HolderId).map(Some)));
    }

    /// Lets old requests that ended one after another share a holder. Their blocks stay known.
    pub fn merge_old_requests(&mut self, engines: &mut [Engine]) {
        let mut heirs = self.heirs(|holder| holder.blocks > 0);
        for released in self.engines.iter().map(|&engine| &engines[engine].recency.released) {
            let left = released.iter().filter(|&&id| heirs[id as usize].is_some());
            let left = Vec::from_iter(left.map(|&id| id as usize));
            for group in left[..left.len() * 3 / 4].chunks(MERGED) {
                let (&heir, older) = group.split_last().expect("a chunk is not empty");
                for &id in older.iter().rev() {
                    if self.holders[id].cache_resets != self.holders[heir].cache_resets {
                        break;
                    }
                    heirs[id] = Some(heir as HolderId);
                    self.holders[heir].stale += self.holders[id].stale;
                    self.holders[heir].is_merged = true;
                }
            }
        }
        self.rebuild(engines, heirs);
    }

    pub fn forget_before(&mut self, time_ns: u64, engines: &mut [Engine]) {
        for &engine in &self.engines {
            engines[engine].recency.release_until(time_ns, &mut self.holders);
        }
        self.chunks.forget_before(time_ns);
        self.rebuild(
            engines,
            self.heirs(|holder| holder.blocks > 0 && holder.finished_ns >= time_ns),
        );
    }

    /// Each holder's own id, if it is running or `is_kept`.
    fn heirs(&self, is_kept: impl Fn(&Holder) -> bool) -> Vec<Option<HolderId>> {
        let heir =
            |(id, holder): (_, &Holder)| (holder.slot.is_none() || is_kept(holder)).then_some(id);
        (0..).zip(&self.holders).map(heir).collect()
    }

    /// Gives each holder's blocks to its heir, which may be itself or nobody, and counts them anew.
    fn rebuild(&mut self, engines: &mut [Engine], heirs: Vec<Option<HolderId>>) {
        let (mut places, mut count) = (Vec::with_capacity(heirs.len()), 0);
        self.holders.retain(|_| {
            let is_kept = heirs[places.len()] == Some(places.len() as HolderId);
            places.push(count);
            count += HolderId::from(is_kept);
            is_kept
        });
        let new_ids = Vec::from_iter(heirs.into_iter().map(|heir| Some(places[heir? as usize])));
        let new_id = |id: HolderId| new_ids[id as usize];
        let mut counts = vec![0_u32; self.holders.len()];
        self.blocks.retain(|id| new_id(id).inspect(|&id| counts[id as usize] += 1));
        for (holder, count) in self.holders.iter_mut().zip(counts) {
            holder.blocks = holder.stale + u64::from(count) * self.blocks.sample.rate();
        }
        for &engine in &self.engines {
            engines[engine].recency.rebuild(&mut self.holders, new_id);
        }
    }
}
