//! Hit rate against capacity: the trace's requests, at their real times, through a modelled pool.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::pool::{BlockId, Pool};
use super::workload::{MAX_BLOCKS, Request, Workload};
use crate::measure::report::stats::share;
use crate::term::table::count;

/// The capacities that every curve has, in quarters of the traced one.
const QUARTERS: [u64; 10] = [1, 2, 3, 4, 5, 6, 8, 12, 16, 32];

/// How far the model may be from the server, at the traced capacity, before the curve is doubted.
const TOLERANCE: f64 = 0.02;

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

/// The prediction for one capacity.
#[derive(Serialize)]
pub struct Point {
    /// As vLLM's `num_gpu_blocks`.
    pub capacity_blocks: u64,
    /// Cached tokens over prompt tokens, for clients' requests.
    pub hit_rate: f64,
    pub evicted_blocks: u64,
}

impl Curve {
    /// Replays `workload`, or says why that would mislead.
    pub fn predict(
        workload: &Workload,
        traced: u64,
        block_size: u64,
        extra: &[u64],
    ) -> Result<Self, &'static str> {
        if let Some(reason) = workload.unusable {
            return Err(reason);
        }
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
            let replay = Replay::run(workload, &events, capacity_blocks, block_size);
            Point {
                capacity_blocks,
                hit_rate: rate(replay.hit_blocks),
                evicted_blocks: replay.pool.evictions,
            }
        };

        let longest =
            workload.requests.iter().map(|request| request.total_blocks).max().unwrap_or(0);
        let smallest = u64::from(longest) + workload.rules.reserved_blocks;
        let spread = QUARTERS.iter().map(|quarters| traced * quarters / 4);
        let capacities: BTreeSet<u64> = spread.chain(extra.iter().copied()).collect();
        let mut curve = Self {
            measured_hit_rate: rate(
                live().map(|request| u64::from(request.measured_hit_blocks)).sum(),
            ),
            unlimited_hit_rate: point(u64::MAX).hit_rate,
            points: capacities.range(smallest..).copied().map(point).collect(),
            caveats: Vec::new(),
        };
        if extra.iter().any(|&capacity| capacity < smallest) {
            curve.caveats.push(format!(
                "Under {} blocks, the longest request does not fit.",
                count(smallest)
            ));
        }
        curve.add_caveats(workload, traced);
        Ok(curve)
    }

    fn add_caveats(&mut self, workload: &Workload, traced: u64) {
        let own = self.points.iter().find(|point| point.capacity_blocks == traced);
        let error = own.map_or(0.0, |point| (point.hit_rate - self.measured_hit_rate).abs());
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
            self.caveats.push(format!(
                "Requests with no row, whose blocks the replay cannot see: {}.",
                count(missing)
            ));
        }
    }
}

/// What a request does to the pool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    /// Takes its hits, and new blocks for the rest of its prompt.
    Admit,
    /// Takes the blocks for its answer. vLLM takes them one by one; halfway is right on average.
    Grow,
    /// Releases everything.
    Finish,
}

/// Every action with its request's index, in the order that they happened.
fn timeline(requests: &[Request]) -> Vec<(Action, u32)> {
    let actions = [Action::Admit, Action::Grow, Action::Finish];
    let mut events: Vec<_> = (0..requests.len() as u32)
        .flat_map(|index| actions.map(|action| (action, index)))
        .collect();
    events.sort_unstable_by_key(|&(action, index)| {
        let Request { admitted_ns, finished_ns, ordinal, .. } = requests[index as usize];
        // Ties are in order of admission for admissions, and in the rows' order for the rest.
        match action {
            Action::Admit => (admitted_ns, action, ordinal),
            Action::Grow => (admitted_ns.midpoint(finished_ns), action, index.into()),
            Action::Finish => (finished_ns, action, index.into()),
        }
    });
    events
}

/// One pass through the timeline, at one capacity.
struct Replay<'a> {
    workload: &'a Workload,
    block_size: u64,
    pool: Pool,
    /// The blocks of each running request. The first is the next to finish.
    running: BTreeMap<u32, Vec<BlockId>>,
    cache_resets: u32,
    hit_blocks: u64,
}

impl<'a> Replay<'a> {
    fn run(
        workload: &'a Workload,
        events: &[(Action, u32)],
        capacity: u64,
        block_size: u64,
    ) -> Self {
        let pool = Pool::new(capacity, workload.distinct_blocks(), workload.rules);
        let mut replay = Self {
            workload,
            block_size,
            pool,
            running: BTreeMap::new(),
            cache_resets: 0,
            hit_blocks: 0,
        };
        for &(action, index) in events {
            match action {
                Action::Admit => replay.admit(index),
                Action::Grow => replay.grow(index),
                Action::Finish => replay.finish(index),
            }
        }
        replay
    }

    fn admit(&mut self, index: u32) {
        let request = &self.workload.requests[index as usize];
        if request.cache_resets > self.cache_resets {
            self.cache_resets = request.cache_resets;
            self.pool.reset();
        }
        let contents = &self.workload.contents[request.contents.clone()];
        let prompt_tokens = u64::from(request.prompt_tokens);
        // The last token is always computed, for its logits.
        let hittable =
            contents.iter().take((prompt_tokens.saturating_sub(1) / self.block_size) as usize);
        let mut held: Vec<BlockId> =
            hittable.map_while(|&content| self.pool.hit(content)).collect();
        let hits = held.len();
        if !request.is_replay {
            self.hit_blocks += hits as u64;
        }
        // In a cache too small for all that ran together, this request would have had to wait.
        let needed = (request.prompt_blocks as usize).saturating_sub(hits);
        while self.pool.available() < needed as u64
            && let Some(&next) = self.running.keys().next()
        {
            self.finish(next);
        }
        held.extend((0..needed).map_while(|_| self.pool.allocate()));
        // vLLM caches a prompt's blocks when it schedules them, so the next request can hit them.
        let full = (prompt_tokens / self.block_size) as usize;
        for (&id, &content) in held.iter().zip(contents).take(full).skip(hits) {
            self.pool.fill(id, content);
        }
        self.running.insert(index, held);
    }

    fn grow(&mut self, index: u32) {
        let total = self.workload.requests[index as usize].total_blocks as usize;
        if let Some(held) = self.running.get_mut(&index) {
            held.extend((held.len()..total).map_while(|_| self.pool.allocate()));
        }
    }

    fn finish(&mut self, index: u32) {
        // There may have been no room halfway.
        self.grow(index);
        let Some(held) = self.running.remove(&index) else {
            return;
        };
        let request = &self.workload.requests[index as usize];
        let contents = &self.workload.contents[request.contents.clone()];
        let in_prompt = (u64::from(request.prompt_tokens) / self.block_size) as usize;
        for (&id, &content) in held.iter().zip(contents).skip(in_prompt) {
            self.pool.fill(id, content);
        }
        // Last block first, so that a prefix outlives what follows it.
        for &id in held.iter().rev() {
            self.pool.release(id);
        }
    }
}
