//! What a sweep's client saw while the cache filled.

use std::collections::BTreeMap;

use serde::Serialize;

use super::stats::{Bins, Histogram, Merge};
use crate::sweep::rows::SweepRow;

/// The most distinct `error` values that are told apart. A sweep writes a handful.
const MAX_ERROR_KINDS: usize = 32;

/// One sweep.
#[derive(Default, Serialize)]
pub struct Summary {
    /// All requests, including the dropped and the failed ones.
    pub requests: u64,
    pub errors: BTreeMap<String, u64>,
    /// The most requests that an arrival found in flight.
    pub inflight_max: u64,
    /// From when a request was due until it was sent.
    pub send_lateness_us: Histogram,
    /// Over all answered requests.
    #[serde(flatten)]
    pub all: Latency,
    /// By order of arrival. Empty bins are left out.
    pub bins: Vec<Bin>,
}

/// The latency of some answered requests.
#[derive(Clone, Default, Serialize)]
pub struct Latency {
    pub ttft_us: Histogram,
    /// Each request's mean time for each token after the first.
    pub time_per_token_us: Histogram,
}

/// The requests in one range of `req_id`.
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
    summary: Summary,
    by_arrival: Bins<Latency>,
}

impl Tally {
    pub fn add(&mut self, row: &SweepRow) {
        let Summary { requests, errors, inflight_max, send_lateness_us, .. } = &mut self.summary;
        let micros = |start_ns: u64, end_ns: u64| end_ns.saturating_sub(start_ns) / 1000;
        *requests += 1;
        *inflight_max = row.inflight_at_send.max(*inflight_max);
        if let Some(due_ns) = row.t_due_ns {
            send_lateness_us.add(micros(due_ns, row.t_send_ns));
        }
        if let Some(error) = &row.error {
            let has_room = errors.len() < MAX_ERROR_KINDS || errors.contains_key(error);
            *errors.entry(if has_room { error } else { "other" }.to_owned()).or_default() += 1;
        } else if let Some((first_ns, last_ns)) = row.t_first_token_ns.zip(row.t_last_token_ns) {
            let latency = self.by_arrival.at(row.req_id);
            latency.ttft_us.add(micros(row.t_send_ns, first_ns));
            if let Some(tokens @ 2..) = row.completion_tokens {
                latency.time_per_token_us.add(micros(first_ns, last_ns) / (tokens - 1));
            }
        }
    }

    pub fn summary(mut self) -> Summary {
        for (ids, latency) in self.by_arrival.iter().filter(|(_, bin)| bin.ttft_us.len() > 0) {
            let (req_id_from, req_id_to) = ids.into_inner();
            self.summary.all.merge(latency);
            self.summary.bins.push(Bin { req_id_from, req_id_to, latency: latency.clone() });
        }
        self.summary
    }
}

impl Merge for Latency {
    fn merge(&mut self, other: &Self) {
        self.ttft_us.merge(&other.ttft_us);
        self.time_per_token_us.merge(&other.time_per_token_us);
    }
}
