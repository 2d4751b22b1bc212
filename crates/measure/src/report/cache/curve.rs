//! The hit rate at other cache capacities.

use itertools::Itertools;
use serde::Serialize;

use super::tally::Tally;
use crate::report::analysis::{Capacities, Engine};
use common::table::count;

/// The report warns if the predicted and measured hit rates differ by more than this.
const TOLERANCE: f64 = 0.02;

/// Past eight times the traced capacity, the curve ends once it is this close to its limit.
const FLAT: f64 = 0.001;
const EIGHT_TIMES: usize = 9;

pub const NO_HASHES: &str =
    "the trace has no block hashes; they need prefix caching on, and VPATCH_TRACE_HASHES unset";

/// The hit rate that other capacities would have given to the same requests.
#[derive(Serialize)]
pub struct Curve {
    /// What the server's own cache gave these requests. The point at its capacity should agree.
    pub measured_hit_rate: f64,
    /// What a cache that never evicts would give.
    pub unlimited_hit_rate: f64,
    /// By rising capacity. A capacity too small for the longest request is left out.
    pub points: Vec<Point>,
    pub caveats: Vec<String>,
}

#[derive(Serialize)]
pub struct Point {
    /// As vLLM's `num_gpu_blocks`. For several engines it is their mean.
    pub capacity_blocks: u64,
    /// On all of one engine's workers, where the trace gives a block's size.
    pub capacity_gib: Option<f64>,
    /// Cached tokens over prompt tokens, for clients' requests.
    pub hit_rate: f64,
    pub evicted_blocks: u64,
    /// The share of the evicted tokens that it would have kept.
    #[serde(skip)]
    pub regained: f64,
}

impl Curve {
    /// That of the `tally` of these `engines`, or why it would mislead. `extra` are the user's capacities.
    pub fn of(tally: &Tally, engines: &[&Engine], extra: &[u64]) -> Result<Self, &'static str> {
        if engines.iter().any(|engine| engine.is_hybrid) {
            return Err("the model has several KV cache groups, and the prediction models one");
        } else if engines.iter().any(|engine| engine.lacks_hashes) {
            return Err(NO_HASHES);
        }
        let unlimited = tally.predictions.last().filter(|_| tally.live.prompt_tokens > 0);
        let unlimited = unlimited.ok_or("the trace has no client's request")?;
        let is_simulated = engines[0].capacity_blocks == 0;
        let traced = if is_simulated { unlimited } else { &tally.predictions[Capacities::TRACED] };
        let rate = |tokens: u64| tokens as f64 / tally.live.prompt_tokens as f64;
        let measured_hit_rate = rate(tally.live.cached_tokens - tally.live.connector_tokens);
        // A sample has too many or too few blocks of a popular prefix, which hit at any capacity.
        let is_sampled = tally.evidence.sample > 1;
        let error = measured_hit_rate - rate(traced.hits);
        let hit_rate = |hits| (rate(hits) + if is_sampled { error } else { 0.0 }).clamp(0.0, 1.0);

        let block_bytes = engines.iter().find_map(|engine| {
            let info = engine.info.as_ref()?;
            Some(info.bytes_per_block? as f64 * info.workers.unwrap_or(1) as f64)
        });
        let point = |index: usize| {
            let all = engines.iter().map(|engine| engine.capacities.blocks[index]).sum::<u64>();
            let (capacity_blocks, own) = (all / engines.len() as u64, tally.predictions[index]);
            Point {
                capacity_blocks,
                capacity_gib: block_bytes
                    .map(|bytes| capacity_blocks as f64 * bytes / f64::from(1 << 30)),
                hit_rate: hit_rate(own.hits),
                evicted_blocks: own.evictions,
                regained: own.regained.saturating_sub(traced.regained) as f64
                    / unlimited.regained.max(1) as f64,
            }
        };
        let multiples = Capacities::QUARTERS.len();
        let is_flat = |&index: &usize| rate(unlimited.hits - tally.predictions[index].hits) < FLAT;
        let last = (EIGHT_TIMES..multiples).find(is_flat).unwrap_or(multiples - 1);
        let points = (0..=last).chain(multiples..multiples + extra.len()).map(point);
        let smallest = tally.longest_blocks + engines[0].reserved_blocks;
        let points = points.filter(|point| point.capacity_blocks >= smallest);
        let points = points.sorted_by_key(|point| point.capacity_blocks);

        let mut caveats = Vec::new();
        if extra.iter().any(|&capacity| capacity < smallest) {
            caveats.push(format!(
                "Under {} blocks, the longest request does not fit.",
                count(smallest)
            ));
        }
        if error.abs() > TOLERANCE && !is_sampled {
            caveats.push(format!(
                "At the traced capacity the model is {:.1} points from the server, so do not rely on it here.",
                error.abs() * 100.0
            ));
        }
        if let missing @ 1.. =
            engines.iter().map(|engine| engine.missing_requests()).fold(0, u64::saturating_add)
        {
            let caveat = "Requests with no row, whose blocks the model cannot see";
            caveats.push(format!("{caveat}: {}.", count(missing)));
        }
        Ok(Self {
            measured_hit_rate,
            unlimited_hit_rate: hit_rate(unlimited.hits),
            points: points.dedup_by(|a, b| a.capacity_blocks == b.capacity_blocks).collect(),
            caveats,
        })
    }

    /// The predicted hit rate at one of the curve's capacities.
    pub fn at(&self, capacity_blocks: u64) -> Option<f64> {
        let is_it = |point: &&Point| point.capacity_blocks.abs_diff(capacity_blocks) <= 1;
        self.points.iter().rfind(is_it).map(|point| point.hit_rate)
    }
}
