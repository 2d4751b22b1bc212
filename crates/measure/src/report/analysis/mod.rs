//! Follows the caches of many engines through a stream of trace rows, and gives each request its
//! [`Outcome`]: why its tokens missed, and what other capacities would have given it.
//!
//! ```text
//! rows ─► queue (order of admission) ─► attribution ─► Outcome
//!                                        ├─ engine: its settings, and `recency`, the eviction order
//!                                        └─ domain: the `blocks` and `chunks` that engines can share
//! ```
//!
//! Memory is bounded. Past a budget, a domain keeps only a sample of the hashes.

mod attribution;
mod blocks;
mod capacities;
mod causes;
mod chunks;
mod domain;
mod engine;
mod estimate;
mod layout;
mod outcome;
mod patterns;
mod queue;
mod recency;
mod sampling;
mod walk;

use std::collections::HashMap;

use self::attribution::Attributor;
pub use self::capacities::{Capacities, Prediction};
pub use self::causes::{Cause, Misses, Span};
use self::domain::{Domain, Hashing};
pub use self::engine::Engine;
pub use self::outcome::{Divergence, Evidence, Outcome};
pub use self::patterns::Pattern;
use self::queue::Queue;
use super::read::TraceRow;

/// The smallest block that vLLM's usual attention kernels take.
pub const SMALL_BLOCK: u32 = 16;

/// The most that all domains together remember. Each is just under a doubling of its table.
const MAX_BLOCKS: usize = 7_000_000;
const MAX_CHUNKS: usize = 3_500_000;
const MAX_REQUESTS: usize = 1_000_000;

/// A row, with where it comes from.
pub struct Arrival {
    /// The caller's number for its engine. They count from 0.
    pub engine: usize,
    /// Engines can be one server only if their logs have the same number here.
    pub folder: usize,
    /// The caller's own, which comes back in the [`Outcome`].
    pub tag: usize,
    pub row: Box<TraceRow>,
}

#[derive(Default)]
pub struct Analysis {
    pub engines: Vec<Engine>,
    /// The engines of each server: those that a request could have gone to.
    pub servers: Vec<Vec<usize>>,
    /// For each folder, its latest server.
    latest: HashMap<usize, usize>,
    /// Whether all engines are one server, whenever they ran.
    is_one_server: bool,
    domains: Vec<Domain>,
    places: HashMap<(usize, Hashing), usize>,
    extra_capacities: Vec<u64>,
    queue: Queue,
    attributor: Attributor,
    /// The hashes and requests since the budget was last checked.
    unchecked: usize,
}

impl Analysis {
    /// Hit rates are also predicted at `extra_capacities`.
    pub fn new(extra_capacities: &[u64]) -> Self {
        Self { extra_capacities: extra_capacities.to_vec(), ..Self::default() }
    }

    pub fn of_one_server() -> Self {
        Self { is_one_server: true, ..Self::default() }
    }

    /// Takes a row. Its outcome comes later, once the rows that were admitted before it are in.
    pub fn push(&mut self, arrival: Arrival, take: &mut impl FnMut(&Outcome)) {
        if self.engines.len() <= arrival.engine {
            self.engines.resize_with(arrival.engine + 1, Engine::default);
        }
        let engine = &mut self.engines[arrival.engine];
        engine.read(&arrival.row);
        engine.late_rows += u64::from(self.queue.is_late(&arrival.row));
        self.queue.push(arrival);
        while let Some(arrival) = self.queue.pop_if_full() {
            self.analyse(arrival, take);
        }
    }

    /// Gives the outcomes of the requests that were admitted up to `time_ns`.
    pub fn advance(&mut self, time_ns: u64, take: &mut impl FnMut(&Outcome)) {
        while let Some(arrival) = self.queue.pop_until(time_ns) {
            self.analyse(arrival, take);
        }
    }

    /// Forgets the blocks and chunks that no request has used since `time_ns`.
    pub fn forget_before(&mut self, time_ns: u64) {
        self.domains.iter_mut().for_each(|domain| domain.forget_before(time_ns, &mut self.engines));
    }

    /// How many clients' prompts have had the prefix that `divergence` follows, if that is still known.
    pub fn requests_with(&self, divergence: &Divergence) -> Option<u64> {
        self.domains[divergence.domain].blocks.requests_with(divergence.last_block)
    }

    /// Whether the two engines have a prompt's first block in common.
    pub fn share_a_block(&self, first: &Engine, second: &Engine) -> bool {
        let theirs = second.domain.map(|domain| &self.domains[domain].blocks);
        first.first_blocks.iter().any(|&hash| theirs.is_some_and(|blocks| blocks.has(hash)))
    }

    fn analyse(
        &mut self,
        Arrival { engine, folder, tag, row }: Arrival,
        take: &mut impl FnMut(&Outcome),
    ) {
        if self.engines[engine].server.is_none() {
            self.join_server(engine, folder, &row);
        }
        let server = self.engines[engine].server.unwrap_or_default();
        // An engine's log may go on in another folder, as from `before/` to `after/`.
        if self.engines[engine].folder.replace(folder) != Some(folder) {
            self.latest.insert(folder, server);
        }
        let domain = self.domain_of(engine, server, &row).map(|place| &mut self.domains[place]);
        take(&self.attributor.attribute(&mut self.engines, engine, domain, &row, tag));
        self.unchecked += 1 + row.stored_bytes() / 8;
        if self.unchecked > 1 << 16 {
            self.unchecked = 0;
            self.keep_to_budget();
        }
    }

    /// An engine joins its folder's latest server if they run at the same time, or if that server
    /// has no engine of its data-parallel rank. So a restart begins a new one.
    fn join_server(&mut self, engine: usize, folder: usize, row: &TraceRow) {
        let can_join = |&server: &usize| {
            let mut others = self.servers[server].iter().map(|&other| &self.engines[other]);
            self.is_one_server
                || others.clone().any(|other| row.time_ns() <= other.last_ns())
                || others.all(|other| other.dp_rank != row.dp_rank)
        };
        let server = self.latest.get(&folder).copied().filter(can_join).unwrap_or_else(|| {
            self.servers.push(Vec::new());
            self.servers.len() - 1
        });
        self.latest.insert(folder, server);
        for &other in &self.servers[server] {
            if self.engines[other].dp_rank == row.dp_rank {
                (self.engines[other].is_replica, self.engines[engine].is_replica) = (true, true);
            }
        }
        self.servers[server].push(engine);
        self.engines[engine].server = Some(server);
        self.engines[engine].capacities = Capacities::new(row, &self.extra_capacities);
    }

    /// `None` if the row has no hashes, or none that can be compared with its engine's earlier ones.
    fn domain_of(&mut self, engine: usize, server: usize, row: &TraceRow) -> Option<usize> {
        let (own, hashing) = (&mut self.engines[engine], Hashing::of(row)?);
        let place = *own.domain.get_or_insert_with(|| {
            let place = *self.places.entry((server, hashing)).or_insert_with(|| {
                self.domains.push(Domain::new(self.domains.len(), hashing));
                self.domains.len() - 1
            });
            self.domains[place].engines.push(engine);
            place
        });
        (self.domains[place].hashing == hashing).then_some(place)
    }

    fn keep_to_budget(&mut self) {
        let domains = &mut self.domains;
        while let Some(domain) = largest_over(domains, MAX_BLOCKS, |one| one.blocks.len()) {
            domain.thin_blocks(&mut self.engines);
        }
        while let Some(domain) = largest_over(domains, MAX_CHUNKS, |one| one.chunks.len()) {
            domain.chunks.thin();
        }
        if let Some(domain) = largest_over(domains, MAX_REQUESTS, |one| one.holders.len()) {
            domain.merge_old_requests(&mut self.engines);
        }
    }
}

/// The largest domain, if all together are over the `budget`.
fn largest_over(
    domains: &mut [Domain],
    budget: usize,
    size: fn(&Domain) -> usize,
) -> Option<&mut Domain> {
    let total: usize = domains.iter().map(size).sum();
    domains.iter_mut().max_by_key(|domain| size(domain)).filter(|_| total > budget)
}
