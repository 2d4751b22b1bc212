//! How often did the prefix cache hit, why did it miss, and what would help?
//!
//! ```text
//! rows ─► tally ─► workload ─┬─► curve (a replay for each capacity) ──────────┐
//!                            ├─► prefixes ────────────────────────────────────┼─► advice
//!                            └─► servers ─► attribution (history) ─► causes ──┘
//! ```

mod advice;
mod attribution;
mod causes;
mod caveats;
mod contents;
mod curve;
mod explain;
mod history;
mod pool;
mod prefixes;
mod replay;
mod servers;
mod tally;
mod traffic;
mod workload;

use std::mem;

use serde::Serialize;

use self::advice::{Advice, Adviser};
pub use self::causes::Cause;
use self::causes::Misses;
use self::curve::Curve;
use self::explain::ClosestRequest;
pub use self::explain::{Explanation, RequestId};
use self::prefixes::Prefix;
use self::tally::AdviceInputs;
pub use self::tally::Tally;
pub use self::traffic::HIT_SHARES;
use self::traffic::Traffic;
pub use self::workload::BlockBudget;
use super::series::Series;
use super::stats::share;
use common::table::counted;

/// The part of the report that comes from cache traces.
#[derive(Serialize)]
pub struct TraceReport {
    pub caches: Vec<Series<CacheSummary>>,
    pub servers: Vec<ServerSummary>,
    /// The rows of `--request`.
    pub requests: Vec<Explanation>,
}

/// One engine's cache.
#[derive(Serialize)]
pub struct CacheSummary {
    pub block_size: u32,
    pub capacity_blocks: u32,
    /// Requests that ended in the queue, and so never used the cache.
    pub never_admitted: u64,
    /// Clients' requests.
    pub live: Traffic,
    /// The readiness gate's requests, which would distort the others' figures.
    pub replayed: Traffic,
    /// The uncached tokens of clients' requests.
    pub misses: Misses,
    pub prefixes: Vec<Prefix>,
    pub capacity_curve: Option<Curve>,
    pub no_curve_because: Option<&'static str>,
    #[serde(skip)]
    is_hybrid: bool,
    #[serde(skip)]
    inputs: AdviceInputs,
}

/// The clients' requests to engines that served together.
#[derive(Serialize)]
pub struct ServerSummary {
    pub label: String,
    /// The labels of its engines' caches.
    pub caches: Vec<String>,
    pub requests: u64,
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub hit_rate: Option<f64>,
    pub misses: Misses,
    pub advice: Vec<Advice>,
    /// The cause whose advice would help most.
    pub best_advice: Option<Cause>,
    pub caveats: Vec<String>,
}

impl TraceReport {
    /// `capacities` are extra points on each capacity curve.
    pub fn of(mut traces: Vec<Series<Tally>>, capacities: &[u64]) -> Self {
        let groups = servers::group(&traces);
        let requests = groups.iter().flat_map(|places| find_causes(&mut traces, places)).collect();
        let caveats =
            |places: &Vec<usize>| caveats::of(&servers::engines(&traces, places), &traces);
        let caveats = Vec::from_iter(groups.iter().map(caveats));
        let summary =
            |Series { name, data }| Series { name, data: CacheSummary::of(data, capacities) };
        let caches = Vec::from_iter(traces.into_iter().map(summary));
        let servers = groups.iter().zip(caveats).map(|(places, caveats)| {
            ServerSummary::of(&Vec::from_iter(places.iter().map(|&place| &caches[place])), caveats)
        });
        Self { servers: servers.collect(), caches, requests }
    }
}

/// Finds the causes of the unattributed tokens of the server whose engines are at the indexes
/// `places`, and returns its rows of `--request`.
fn find_causes(traces: &mut [Series<Tally>], places: &[usize]) -> Vec<Explanation> {
    let take = |&place: &usize| {
        let tally = &mut traces[place].data;
        (tally.misses, 0, mem::take(&mut tally.explained))
    };
    let mut results = Vec::from_iter(places.iter().map(take));
    let engines = servers::engines(traces, places);
    attribution::attribute(&engines, |found| {
        let (misses, elsewhere_tokens, rows) = &mut results[found.engine];
        if !engines[found.engine].workload.requests[found.index].is_replay {
            found.spans.iter().for_each(|&span| misses.explain(span));
            *elsewhere_tokens += u64::from(found.elsewhere_tokens);
        }
        if let Some(row) = rows.iter_mut().find(|row| row.stored == Some(found.index)) {
            row.explain(&found.spans);
        }
    });
    let mut explained = Vec::new();
    for (engine, (.., rows)) in engines.iter().zip(&mut results) {
        explained.extend(rows.drain(..).map(|row| Explanation {
            cache: engine.name.label.clone(),
            closest: row.stored.and_then(|index| ClosestRequest::find(&engines, engine, index)),
            ..row
        }));
    }
    for (&place, (misses, elsewhere_tokens, _)) in places.iter().zip(results) {
        let tally = &mut traces[place].data;
        (tally.misses, tally.inputs.elsewhere_tokens) = (misses, elsewhere_tokens);
    }
    explained
}

impl CacheSummary {
    fn of(tally: Tally, capacities: &[u64]) -> Self {
        let Tally { never_admitted, live, replayed, workload, misses, inputs, .. } = tally;
        let curve = Curve::predict(&workload, capacities);
        Self {
            block_size: workload.block_size,
            capacity_blocks: workload.capacity_blocks,
            never_admitted,
            live,
            replayed,
            misses,
            prefixes: Prefix::of(&workload),
            no_curve_because: curve.as_ref().err().copied(),
            capacity_curve: curve.ok(),
            is_hybrid: workload.is_hybrid,
            inputs,
        }
    }
}

impl ServerSummary {
    fn of(engines: &[&Series<CacheSummary>], caveats: Vec<String>) -> Self {
        let caches = Vec::from_iter(engines.iter().map(|engine| &engine.data));
        let sum = |field: fn(&Traffic) -> u64| caches.iter().map(|cache| field(&cache.live)).sum();
        let prompt_tokens = sum(|live| live.prompt_tokens);
        let cached_tokens = sum(|live| live.cached_tokens);
        let missed = |cause| caches.iter().map(|cache| cache.misses[cause]).sum();
        let misses = Misses(Cause::ALL.map(missed));
        let advice = Adviser { caches: &caches, misses, prompt_tokens }.advise();
        let first = &engines[0].name;
        Self {
            label: match engines.len() {
                1 => first.label.clone(),
                many if engines.iter().all(|engine| engine.name.run == first.run) => {
                    format!("{} ({many} engines)", first.run)
                }
                many => format!("{} and {}", first.label, counted(many as u64 - 1, "more engine")),
            },
            caches: engines.iter().map(|engine| engine.name.label.clone()).collect(),
            requests: sum(|live| live.requests),
            prompt_tokens,
            cached_tokens,
            hit_rate: share(cached_tokens, prompt_tokens),
            misses,
            best_advice: Advice::best(&advice).map(|advice| advice.cause),
            advice,
            caveats,
        }
    }
}
