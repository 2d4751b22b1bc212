//! Replays a trace's requests, at their real times, through the model of the block pool.

use std::collections::BTreeMap;

use super::pool::{BlockId, Pool, hittable_blocks};
use super::workload::{StoredRequest, Workload};

/// What a request does to the pool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// Takes its hits, and new blocks for the rest of its prompt.
    Admit,
    /// Takes the blocks for its answer. vLLM takes them one by one; halfway is right on average.
    Grow,
    /// Releases everything.
    Finish,
}

/// One request's action.
#[derive(Clone, Copy)]
pub struct PoolEvent {
    pub time_ns: u64,
    pub action: Action,
    /// The request's index in its workload.
    pub index: u32,
}

/// Every event, in the order that they happened.
pub fn timeline(requests: &[StoredRequest]) -> Vec<PoolEvent> {
    let events = |(index, &StoredRequest { admitted_ns, finished_ns, .. })| {
        [
            PoolEvent { time_ns: admitted_ns, action: Action::Admit, index },
            PoolEvent { time_ns: admitted_ns.midpoint(finished_ns), action: Action::Grow, index },
            PoolEvent { time_ns: finished_ns, action: Action::Finish, index },
        ]
    };
    let mut events = Vec::from_iter((0..).zip(requests).flat_map(events));
    // Ties are in order of admission for admissions, and in the rows' order for the rest.
    events.sort_unstable_by_key(|&PoolEvent { time_ns, action, index }| match action {
        Action::Admit => (time_ns, action, requests[index as usize].ordinal),
        Action::Grow | Action::Finish => (time_ns, action, index.into()),
    });
    events
}

/// One pass through the timeline, at one capacity.
pub struct Replay<'a> {
    workload: &'a Workload,
    pub pool: Pool,
    /// The blocks of each running request. The first is the next to finish.
    running: BTreeMap<(u64, u32), Vec<BlockId>>,
    pub cache_resets: u32,
    /// The blocks that clients' requests have hit.
    pub hit_blocks: u64,
}

impl<'a> Replay<'a> {
    pub fn new(workload: &'a Workload, capacity: u64) -> Self {
        let pool = Pool::new(capacity, workload.contents.len(), workload.rules);
        Self { workload, pool, running: BTreeMap::new(), cache_resets: 0, hit_blocks: 0 }
    }

    pub fn play(&mut self, PoolEvent { action, index, .. }: PoolEvent) {
        match action {
            Action::Admit => self.admit(index),
            Action::Grow => self.grow(index),
            Action::Finish => self.finish(index),
        }
    }

    fn key(&self, index: u32) -> (u64, u32) {
        (self.workload.requests[index as usize].finished_ns, index)
    }

    fn admit(&mut self, index: u32) {
        let request = &self.workload.requests[index as usize];
        if request.cache_resets > self.cache_resets {
            self.cache_resets = request.cache_resets;
            self.pool.reset();
        }
        let prompt = self.workload.prompt_of(request);
        let hittable = hittable_blocks(request.prompt_tokens, self.workload.block_size);
        let hittable = prompt.iter().take(hittable as usize);
        let mut held: Vec<BlockId> =
            hittable.map_while(|&content| self.pool.hit(content)).collect();
        let hits = held.len();
        if !request.is_replay {
            self.hit_blocks += hits as u64;
        }
        // In a cache too small for all that ran together, this request would have had to wait.
        let needed = (request.prompt_blocks as usize).saturating_sub(hits);
        while self.pool.available() < needed as u64
            && let Some(&(_, next)) = self.running.keys().next()
        {
            self.finish(next);
        }
        held.extend((0..needed).map_while(|_| self.pool.allocate()));
        // vLLM caches a prompt's blocks when it schedules them, so the next request can hit them.
        for (&id, &content) in held.iter().zip(prompt).skip(hits) {
            self.pool.fill(id, content);
        }
        self.running.insert(self.key(index), held);
    }

    fn grow(&mut self, index: u32) {
        let total = self.workload.requests[index as usize].total_blocks as usize;
        if let Some(held) = self.running.get_mut(&self.key(index)) {
            held.extend((held.len()..total).map_while(|_| self.pool.allocate()));
        }
    }

    fn finish(&mut self, index: u32) {
        // The pool may have had no room at its `Grow` event.
        self.grow(index);
        let Some(held) = self.running.remove(&self.key(index)) else {
            return;
        };
        let request = &self.workload.requests[index as usize];
        let in_prompt = self.workload.prompt_of(request).len();
        for (&id, &content) in held.iter().zip(self.workload.blocks_of(request)).skip(in_prompt) {
            self.pool.fill(id, content);
        }
        // Last block first, so that a prefix outlives what follows it.
        for &id in held.iter().rev() {
            self.pool.release(id);
        }
    }
}
