//! The cache sizes at which an engine's hits are predicted.

use itertools::chain;

use crate::report::read::TraceRow;

/// What one request, or many, would have got at one capacity. It is all in blocks.
#[derive(Clone, Copy, Default)]
pub struct Prediction {
    pub hits: u64,
    /// Those of the hits that the real server missed by eviction.
    pub regained: u64,
    pub evictions: u64,
}

/// Blocks that follow each other in a prompt, and in the order of eviction.
#[derive(Clone, Copy)]
pub struct Stretch {
    /// The distance of the block before the first. `None` if a running request holds them.
    pub distance: Option<u64>,
    pub blocks: u64,
    pub was_evicted: bool,
}

/// The multiples of the traced capacity, then the user's own, then no limit.
#[derive(Clone, Default)]
pub struct Capacities {
    /// As vLLM's `num_gpu_blocks`.
    pub blocks: Vec<u64>,
    /// How many blocks are cached at each.
    cached: Vec<u64>,
}

impl Capacities {
    /// The multiples, in quarters.
    pub const QUARTERS: [u64; 19] =
        [1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384];

    /// The index of the traced capacity.
    pub const TRACED: usize = 3;

    /// For a trace that has no capacity, that is taken to be this many tokens.
    const ASSUMED_TOKENS: u64 = 1_024_000;

    pub(super) fn new(row: &TraceRow, extra: &[u64]) -> Self {
        let traced = match row.capacity_blocks {
            0 => Self::ASSUMED_TOKENS / u64::from(row.block_size.get()),
            blocks => blocks.into(),
        };
        let multiples = Self::QUARTERS.map(|quarters| quarters * traced / 4);
        let blocks = Vec::from_iter(chain!(multiples, extra.iter().copied(), [u64::MAX]));
        Self { cached: vec![0; blocks.len()], blocks }
    }

    pub(super) fn reset(&mut self) {
        self.cached.fill(0);
    }

    /// What each capacity gives a request that has had `stretches` here before, and ends with
    /// `full_blocks`. No cached block can be in the `reserved` ones, and none is in the `empty` ones.
    pub(super) fn predict(
        &mut self,
        stretches: &[Stretch],
        full_blocks: u64,
        [reserved, empty]: [u64; 2],
        predictions: &mut Vec<Prediction>,
    ) {
        let each = self.blocks.iter().zip(&mut self.cached).map(|(capacity, cached)| {
            let (room, mut prediction) = (capacity.saturating_sub(reserved), Prediction::default());
            for &Stretch { distance, blocks, was_evicted } in stretches {
                let hits = distance.map_or(blocks, |far| room.saturating_sub(far).min(blocks));
                prediction.hits += hits;
                prediction.regained += if was_evicted { hits } else { 0 };
                if hits < blocks {
                    break;
                }
            }
            let wanted = (*cached + full_blocks).saturating_sub(prediction.hits);
            *cached = wanted.min(room.saturating_sub(empty));
            Prediction { evictions: wanted - *cached, ..prediction }
        });
        predictions.extend(each);
    }
}
