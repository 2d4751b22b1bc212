//! Predicts the hit rate at other cache capacities, by replaying the trace at each.

use std::collections::BTreeSet;

use serde::Serialize;

use super::replay::{Replay, timeline};
use super::workload::{MAX_BLOCKS, Workload};
use crate::report::stats::share;
use common::table::count;

/// The capacities that every curve has, in quarters of the traced one.
pub const QUARTERS: [u64; 10] = [1, 2, 3, 4, 5, 6, 8, 12, 16, 32];

/// The report warns if the predicted and measured hit rates differ by more than this.
const TOLERANCE: f64 = 0.02;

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
    pub points: Vec<Prediction>,
    pub caveats: Vec<String>,
}

#[derive(Serialize)]
pub struct Prediction {
    /// As vLLM's `num_gpu_blocks`.
    pub capacity_blocks: u64,
    /// Cached tokens over prompt tokens, for clients' requests.
    pub hit_rate: f64,
    pub evicted_blocks: u64,
}

impl Curve {
    /// Replays `workload`, or says why that would mislead.
    pub fn predict(workload: &Workload, extra: &[u64]) -> Result<Self, &'static str> {
        if workload.is_hybrid {
            return Err("the model has several KV cache groups, and the replay models one");
        }
        if workload.lacks_hashes {
            return Err(NO_HASHES);
        }
        let traced = u64::from(workload.capacity_blocks);
        let block_size = u64::from(workload.block_size);
        let live = || workload.requests.iter().filter(|request| !request.is_replay);
        let prompt_tokens = live().map(|request| u64::from(request.prompt_tokens)).sum();
        if prompt_tokens == 0 {
            return Err(if workload.truncated {
                "the limit on stored blocks was reached; report on this trace alone"
            } else {
                "the trace has no client's request"
            });
        }
        let rate =
            |blocks: u64| share(blocks.saturating_mul(block_size), prompt_tokens).unwrap_or(0.0);
        let events = timeline(&workload.requests);
        let point = |capacity_blocks| {
            let mut replay = Replay::new(workload, capacity_blocks);
            events.iter().for_each(|&event| replay.play(event));
            let (hit_rate, evicted_blocks) = (rate(replay.hit_blocks), replay.pool.evictions);
            Prediction { capacity_blocks, hit_rate, evicted_blocks }
        };

        let longest = workload.requests.iter().map(|request| request.total_blocks).max();
        let smallest = u64::from(longest.unwrap_or(0)) + workload.rules.reserved_blocks;
        let spread = QUARTERS.map(|quarters| quarters * traced / 4).into_iter();
        let capacities: BTreeSet<u64> = spread.chain(extra.iter().copied()).collect();
        let measured_hits = live().map(|request| u64::from(request.measured_hit_blocks)).sum();
        let mut curve = Self {
            measured_hit_rate: rate(measured_hits),
            unlimited_hit_rate: point(u64::MAX).hit_rate,
            points: capacities.range(smallest..).copied().map(point).collect(),
            caveats: Vec::new(),
        };
        if extra.iter().any(|&capacity| capacity < smallest) {
            let blocks = count(smallest);
            curve.caveats.push(format!("Under {blocks} blocks, the longest request does not fit."));
        }
        curve.add_caveats(workload, traced);
        Ok(curve)
    }

    /// The predicted hit rate at one of the curve's capacities.
    pub fn at(&self, capacity_blocks: u64) -> Option<f64> {
        let point = self.points.iter().find(|point| point.capacity_blocks == capacity_blocks)?;
        Some(point.hit_rate)
    }

    fn add_caveats(&mut self, workload: &Workload, traced: u64) {
        let error = self.at(traced).map_or(0.0, |rate| (rate - self.measured_hit_rate).abs());
        if error > TOLERANCE {
            self.caveats.push(format!(
                "At the traced capacity the model is {:.1} points from the server, so do not rely on it here.",
                error * 100.0
            ));
        }
        if workload.truncated {
            self.caveats.push(format!(
                "Only the first {} requests were replayed: a report stores at most {} blocks.",
                count(workload.requests.len() as u64),
                count(MAX_BLOCKS)
            ));
        }
        if let missing @ 1.. = workload.missing_requests() {
            let caveat = "Requests with no row, whose blocks the replay cannot see";
            self.caveats.push(format!("{caveat}: {}.", count(missing)));
        }
    }
}
