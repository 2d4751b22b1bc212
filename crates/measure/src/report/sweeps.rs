//! What a sweep's client saw while the cache filled.

use std::collections::BTreeMap;

use serde::Serialize;

use super::stats::{Bins, Histogram, Merge, Quantiles};
use crate::sweep::rows::Request;

/// The most distinct `error` values that are told apart. A sweep writes a handful.
const MAX_ERROR_KINDS: usize = 32;

/// One sweep.
#[derive(Serialize)]
pub struct Summary {
    /// Every arrival, dropped and failed ones too.
    pub requests: u64,
    pub errors: BTreeMap<String, u64>,
    /// The most requests that an arrival found in flight.
    pub inflight_max: u64,
    /// From when a request was due until it was sent.
    pub send_lateness_us: Option<Quantiles>,
    /// Over all answered requests.
    #[serde(flatten)]
    pub all: Latency,
    /// By order of arrival. Empty bins are left out.
    pub bins: Vec<Bin>,
}

/// The latency of some answered requests.
#[derive(Serialize)]
pub struct Latency {
    pub ttft_us: Option<Quantiles>,
    /// Each request's mean time for a later token.
    pub time_per_token_us: Option<Quantiles>,
}

/// A stretch of arrivals.
#[derive(Serialize)]
pub struct Bin {
    pub req_id_from: u64,
    pub req_id_to: u64,
    #[serde(flatten)]
    pub latency: Latency,
}

/// One sweep so far.
#[derive(Default)]
pub struct Tally {
    requests: u64,
    errors: BTreeMap<String, u64>,
    inflight_max: u64,
    lateness: Histogram,
    by_arrival: Bins<Cell>,
}

#[derive(Default)]
struct Cell {
    ttft: Histogram,
    per_token: Histogram,
}

impl Tally {
    pub fn add(&mut self, row: &Request) {
        let micros = |start_ns: u64, end_ns: u64| end_ns.saturating_sub(start_ns) / 1000;
        self.requests += 1;
        self.inflight_max = self.inflight_max.max(row.inflight_at_send);
        if let Some(due_ns) = row.t_due_ns {
            self.lateness.add(micros(due_ns, row.t_send_ns));
        }
        if let Some(error) = &row.error {
            let has_room = self.errors.len() < MAX_ERROR_KINDS || self.errors.contains_key(error);
            *self.errors.entry(if has_room { error } else { "other" }.to_owned()).or_default() += 1;
        } else if let Some((first_ns, last_ns)) = row.t_first_token_ns.zip(row.t_last_token_ns) {
            let cell = self.by_arrival.at(row.req_id);
            cell.ttft.add(micros(row.t_send_ns, first_ns));
            if let Some(tokens @ 2..) = row.completion_tokens {
                cell.per_token.add(micros(first_ns, last_ns) / (tokens - 1));
            }
        }
    }

    pub fn summary(self) -> Summary {
        let mut whole = Cell::default();
        let mut bins = Vec::new();
        for (ids, cell) in self.by_arrival.iter().filter(|(_, cell)| cell.ttft.len() > 0) {
            whole.merge(cell);
            bins.push(Bin {
                req_id_from: *ids.start(),
                req_id_to: *ids.end(),
                latency: cell.latency(),
            });
        }
        Summary {
            requests: self.requests,
            errors: self.errors,
            inflight_max: self.inflight_max,
            send_lateness_us: self.lateness.quantiles(),
            all: whole.latency(),
            bins,
        }
    }
}

impl Cell {
    fn latency(&self) -> Latency {
        Latency { ttft_us: self.ttft.quantiles(), time_per_token_us: self.per_token.quantiles() }
    }
}

impl Merge for Cell {
    fn merge(&mut self, other: &Self) {
        self.ttft.merge(&other.ttft);
        self.per_token.merge(&other.per_token);
    }
}
