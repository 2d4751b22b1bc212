//! The hit rate and its causes over time, and the moments at which it changed.

use std::collections::BTreeMap;
use std::mem;

use serde::Serialize;

use crate::report::analysis::{Cause, Misses, Outcome};
use crate::report::stats::share;

/// Intervals are a second long, doubled as often as it takes to have no more than this.
const MAX_INTERVALS: u64 = 512;
const SECOND_NS: u64 = 1_000_000_000;

/// A change is at least this large, this many standard errors, and has this many requests on each side.
const MIN_CHANGE: f64 = 0.08;
const MIN_ERRORS: f64 = 4.0;
const MIN_REQUESTS: u64 = 10;
const MAX_CHANGES: usize = 8;

/// The clients' requests that were admitted in some stretch of time.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Interval {
    /// The first and the last admission.
    pub from_unix_ns: u64,
    pub to_unix_ns: u64,
    pub requests: u64,
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub connector_tokens: u64,
    pub hit_rate: Option<f64>,
    pub misses: Misses,
    /// The sums of p², pc and c², for prompts of p tokens with c cached.
    #[serde(skip)]
    products: [f64; 3],
}

#[derive(Default)]
pub struct Timeline {
    doublings: u32,
    intervals: BTreeMap<u64, Interval>,
}

impl Timeline {
    pub fn add(&mut self, outcome: &Outcome) {
        let (time_ns, prompt, cached) =
            (outcome.row.time_ns(), outcome.row.prompt_tokens, outcome.cached_tokens);
        let [p, c] = [prompt, cached].map(f64::from);
        self.intervals.entry((time_ns / SECOND_NS) >> self.doublings).or_default().merge(
            &Interval {
                from_unix_ns: time_ns,
                to_unix_ns: time_ns,
                requests: 1,
                prompt_tokens: prompt.into(),
                cached_tokens: cached.into(),
                connector_tokens: outcome.connector_tokens.into(),
                hit_rate: None,
                misses: outcome.misses,
                products: [p * p, p * c, c * c],
            },
        );
        while self.intervals.len() as u64 > MAX_INTERVALS {
            self.doublings += 1;
            for (index, interval) in mem::take(&mut self.intervals) {
                self.intervals.entry(index / 2).or_default().merge(&interval);
            }
        }
    }

    /// The intervals that have a request.
    pub fn intervals(&self) -> Vec<Interval> {
        self.intervals.values().copied().collect()
    }

    /// The stretches between the moments at which the hit rate changed. Of the neighbours that do
    /// not differ, the most alike are merged, until all do.
    pub fn phases(&self) -> Vec<Interval> {
        let mut phases = self.intervals();
        loop {
            let is_over = |index: usize| !phases[index].differs_from(&phases[index + 1]);
            let pairs = 0..phases.len().saturating_sub(1);
            let cost = |&index: &usize| phases[index].merging_cost(&phases[index + 1]);
            let cheapest = |a: &usize, b: &usize| cost(a).total_cmp(&cost(b));
            let alike = pairs.clone().filter(|&index| is_over(index)).min_by(cheapest);
            let Some(index) =
                alike.or(pairs.min_by(cheapest).filter(|_| phases.len() > MAX_CHANGES + 1))
            else {
                return phases;
            };
            let next = phases.remove(index + 1);
            phases[index].merge(&next);
        }
    }
}

impl Interval {
    pub fn merge(&mut self, other: &Self) {
        let from = if self.requests == 0 { u64::MAX } else { self.from_unix_ns };
        self.from_unix_ns = from.min(other.from_unix_ns);
        self.to_unix_ns = self.to_unix_ns.max(other.to_unix_ns);
        self.requests += other.requests;
        self.prompt_tokens += other.prompt_tokens;
        self.cached_tokens += other.cached_tokens;
        self.connector_tokens += other.connector_tokens;
        self.hit_rate = share(self.cached_tokens, self.prompt_tokens);
        self.misses.merge(&other.misses);
        self.products.iter_mut().zip(other.products).for_each(|(own, other)| *own += other);
    }

    /// The share of its prompt tokens that missed for `cause`.
    pub fn share_of(&self, cause: Cause) -> f64 {
        share(self.misses[cause], self.prompt_tokens).unwrap_or(0.0)
    }

    pub fn rate(&self) -> f64 {
        self.hit_rate.unwrap_or(0.0)
    }

    /// The cause that has moved most against the hit rate since `before`, and by how much.
    pub fn main_difference(&self, before: &Self) -> (Cause, f64) {
        let direction = if self.rate() < before.rate() { 1.0 } else { -1.0 };
        let differences =
            Cause::ALL.map(|cause| (cause, self.share_of(cause) - before.share_of(cause)));
        let by_size = |a: &(_, f64), b: &(_, f64)| (direction * a.1).total_cmp(&(direction * b.1));
        differences.into_iter().max_by(by_size).expect("there are causes")
    }

    /// That of its hit rate, were its requests drawn again.
    fn variance(&self) -> f64 {
        let ([pp, pc, cc], rate) = (self.products, self.rate());
        (cc - 2.0 * rate * pc + rate * rate * pp).max(0.0) / (self.prompt_tokens as f64).powi(2)
    }

    fn differs_from(&self, other: &Self) -> bool {
        let difference = (self.rate() - other.rate()).abs();
        self.requests.min(other.requests) >= MIN_REQUESTS
            && difference >= MIN_CHANGE
            && difference >= MIN_ERRORS * (self.variance() + other.variance()).sqrt()
    }

    /// Ward's criterion: what merging the two adds to the squared error.
    fn merging_cost(&self, other: &Self) -> f64 {
        let (own, theirs) = (self.requests as f64, other.requests as f64);
        own * theirs / (own + theirs) * (self.rate() - other.rate()).powi(2)
    }
}
